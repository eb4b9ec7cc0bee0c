//! `sampler events`: what a CPU can sample, and how a name is encoded.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use sampler_formats::text::printable;
use sampler_sources::events::{
    CpuId, Encoding, Entry, Event, Kind, Machine, NoPmu, Preset, UnknownName, catalog, resolve,
};
use serde::Serialize;

use super::Failure;
use super::print::print;
use crate::ui::Messages;

#[derive(clap::Args)]
pub struct Arguments {
    /// An event, to show its encoding, or a word to search names and descriptions for
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show the events that this preset picks
    #[arg(long, value_name = "P", value_parser = super::values::choice::<Preset>())]
    preset: Option<Preset>,
    /// Print JSON; each NAME must then be an event
    #[arg(long)]
    json: bool,
    /// Encode for this CPU, such as AuthenticAMD-25-1-1 or GenuineIntel-6-8F
    #[arg(long, value_name = "ID")]
    cpuid: Option<CpuId>,
    /// Read the PMUs from this folder, which stands for /sys
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,
}

/// One event on one PMU.
#[derive(Serialize)]
struct Opened<'a> {
    name: &'a str,
    pmu: &'a str,
    r#type: u32,
    config: u64,
    config1: u64,
    precise_ip: u8,
    #[serde(skip_serializing_if = "is_default")]
    config2: u64,
    #[serde(skip_serializing_if = "is_default")]
    exclude_user: bool,
    #[serde(skip_serializing_if = "is_default")]
    exclude_kernel: bool,
    #[serde(skip_serializing_if = "is_default")]
    period: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    freq: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    cpus: Option<&'a [u32]>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let machine = Machine::described(arguments.cpuid, arguments.sysfs.as_deref())?;
    let messages = Messages { quiet: false };
    let refusal = |error: anyhow::Error| {
        if arguments.sysfs.is_none() && error.is::<NoPmu>() {
            return anyhow!("{error:#}; to see encodings all the same, give --cpuid, such as AuthenticAMD-25-1-1");
        }
        error
    };
    let preset = arguments.preset.map(|preset| preset.events(&machine).map_err(refusal));
    let mut events = preset.transpose()?.unwrap_or_default();
    let mut words = Vec::new();
    for name in &arguments.names {
        match resolve(name, &machine) {
            Ok(resolved) => events.extend(resolved),
            Err(error) => {
                let may_search = error.is::<UnknownName>() && !arguments.json;
                if !may_search || !catalog(&machine).iter().any(|entry| mentions(entry, name)) {
                    return Err(refusal(error).into());
                }
                words.push(name);
            }
        }
    }
    events.iter().flat_map(|event| &event.notices).for_each(|notice| messages.note(notice));

    let opened: Vec<_> =
        events.iter().flat_map(|event| event.encodings.iter().map(|encoding| Opened::new(event, encoding))).collect();
    let mut listed = Vec::new();
    if events.is_empty() || !words.is_empty() {
        listed = catalog(&machine);
        listed.retain(|entry| words.is_empty() || words.iter().any(|word| mentions(entry, word)));
        if let Some(reason) = machine.missing_pmu() {
            messages.note(reason);
        }
    }

    print(|out| match arguments.json {
        true if opened.is_empty() => write_json(&listed, out),
        true => write_json(&opened, out),
        false => write_encodings(&opened, out).and_then(|()| write_list(&listed, &machine, out)),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn mentions(entry: &Entry, word: &str) -> bool {
    [&entry.name, &entry.description].iter().any(|text| text.to_lowercase().contains(&word.to_lowercase()))
}

impl<'a> Opened<'a> {
    fn new(event: &'a Event, encoding: &'a Encoding) -> Self {
        Self {
            name: &event.name,
            pmu: &encoding.pmu,
            r#type: encoding.type_,
            config: encoding.config,
            config1: encoding.config1,
            precise_ip: encoding.precise_ip,
            config2: encoding.config2,
            exclude_user: !event.in_user,
            exclude_kernel: !event.in_kernel,
            period: event.period,
            freq: event.frequency,
            cpus: encoding.cpus.as_deref(),
        }
    }
}

fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

fn write_encodings(opened: &[Opened<'_>], out: &mut dyn Write) -> io::Result<()> {
    let width = opened.iter().map(|event| event.name.len()).max().unwrap_or(0).min(80);
    for event in opened {
        let extras = [
            (event.config1 != 0).then(|| format!(" config1={:#x}", event.config1)),
            (event.config2 != 0).then(|| format!(" config2={:#x}", event.config2)),
            (event.precise_ip != 0).then(|| format!(" precise_ip={}", event.precise_ip)),
            event.exclude_user.then(|| " exclude_user".to_owned()),
            event.exclude_kernel.then(|| " exclude_kernel".to_owned()),
            event.period.map(|period| format!(" period={period}")),
            event.freq.map(|hz| format!(" freq={hz}")),
            event.cpus.map(|cpus| format!(" cpus={}", as_ranges(cpus))),
        ];
        let extras: String = extras.into_iter().flatten().collect();
        let Opened { pmu, r#type, config, .. } = event;
        writeln!(out, "{:width$}  pmu={pmu} type={type} config={config:#x}{extras}", printable(event.name))?;
    }
    Ok(())
}

fn as_ranges(cpus: &[u32]) -> String {
    let runs = cpus.chunk_by(|left, right| left + 1 == *right).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

fn write_list(entries: &[Entry], machine: &Machine, out: &mut dyn Write) -> io::Result<()> {
    let width = entries.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
    for (index, group) in entries.chunk_by(|left, right| left.kind == right.kind).enumerate() {
        let kind = group[0].kind;
        let heading = match kind {
            Kind::Software => "Software events".to_owned(),
            Kind::Hardware => "Generic hardware events, of which a CPU has most".to_owned(),
            Kind::Cache => "Generic cache events, of which a CPU has some".to_owned(),
            Kind::Sysfs => "Events that the kernel names for this CPU".to_owned(),
            Kind::Vendor => format!("Events of {}", machine.cpu_name()),
        };
        let caveat =
            if kind != Kind::Software && machine.missing_pmu().is_some() { " (unavailable: no PMU)" } else { "" };
        writeln!(out, "{}{heading}{caveat}:", if index == 0 { "" } else { "\n" })?;
        for entry in group {
            writeln!(out, "  {:width$}  {}", printable(&entry.name), printable(&entry.description))?;
        }
    }
    Ok(())
}
