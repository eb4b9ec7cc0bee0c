//! A first pass over a perf.data file, for what must be known before its samples can be counted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use linux_perf_data::linux_perf_event_reader::{
    EventRecord, HardwareEventId, Mmap2FileId, PerfEventType, SampleFormat, SamplingPolicy, SoftwareCounterType,
};
use linux_perf_data::{AttributeDescription, DsoKey, PerfFile};
use rustc_hash::FxHashMap;
use sampler_profile::{Role, Run};
use sampler_record::SampledEvent;

use super::file::Records;

const MOST_EVENTS: usize = 200;
/// Such a mapping has the runtime address of a kernel symbol in place of its offset, and that symbol after this.
const KERNEL_MAPPING: &[u8] = b"[kernel.kallsyms]";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallGraphs {
    None,
    FramePointers,
    Dwarf,
}

pub struct Event {
    /// Among the file's events, some of which may have no samples.
    pub index_in_file: usize,
    pub sampled: SampledEvent,
    /// The weight of a sample that does not give its own.
    pub period: u64,
    pub samples: u64,
}

pub struct Survey {
    pub events: Vec<Event>,
    pub call_graphs: CallGraphs,
    /// Known only once it has been replayed.
    pub has_kernel_frames: bool,
    pub lost: u64,
    pub throttled: u64,
    pub first_ns: u64,
    pub last_ns: u64,
    pub run: Run,
    pub is_of_this_cpu: bool,
    pub build_ids: FxHashMap<PathBuf, Vec<u8>>,
    pub kernel_build_id: Option<Vec<u8>>,
    /// A symbol, and where it was.
    pub kernel_anchor: Option<(Vec<u8>, u64)>,
}

pub fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl Survey {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let mut records = Records::of(bytes)?;
        let mut survey = Self::of_header(records.header());
        let mut weights = vec![0u64; survey.events.len()];
        records.for_each(|index, _, record| match record {
            EventRecord::Sample(sample) => {
                let Some(event) = survey.events.get_mut(index) else { return };
                (event.samples, weights[index]) =
                    (event.samples + 1, weights[index].saturating_add(sample.period.unwrap_or(event.period)));
                let time_ns = sample.timestamp.unwrap_or(0);
                (survey.first_ns, survey.last_ns) = (survey.first_ns.min(time_ns), survey.last_ns.max(time_ns));
            }
            EventRecord::Lost(lost) => survey.lost = survey.lost.saturating_add(lost.count),
            EventRecord::Throttle(_) => survey.throttled += 1,
            // perf gives the process that it starts this name until that runs the command.
            EventRecord::Comm(comm) => survey.run.is_whole_command |= *comm.name.as_slice() == *b"perf-exec",
            EventRecord::Mmap(map) => survey.note_kernel(&map.path.as_slice(), map.page_offset),
            EventRecord::Mmap2(map) => {
                let (path, id) =
                    (map.path.as_slice(), if let Mmap2FileId::BuildId(id) = map.file_id { Some(id) } else { None });
                survey.note_kernel(&path, map.page_offset);
                if path.starts_with(KERNEL_MAPPING) {
                    survey.kernel_build_id = survey.kernel_build_id.take().or(id);
                } else {
                    survey.build_ids.extend(id.map(|id| (path_of(&path), id)));
                }
            }
            _ => {}
        })?;
        let fits = |weight: &u64| i64::try_from(*weight).is_ok() && survey.last_ns < 1 << 62 && survey.lost < 1 << 48;
        ensure!(weights.iter().all(fits), super::file::DAMAGED);
        let clock = survey.events.iter().position(|event| event.sampled.role == Role::CpuTime);
        survey.run.cpu_seconds = clock.map_or(0.0, |clock| weights[clock] as f64 / 1e9);
        survey.events.retain(|event| event.samples > 0);
        ensure!(!survey.events.is_empty(), "this perf.data file has no samples; record for longer, with `perf record`");
        ensure!(survey.events.len() <= MOST_EVENTS, "it has samples of over {MOST_EVENTS} events; record fewer");
        survey.tell_events_apart();
        let formats = survey
            .events
            .iter()
            .map(|event| records.header().event_attributes()[event.index_in_file].attr.sample_format);
        let all = formats.fold(SampleFormat::empty(), SampleFormat::union);
        survey.call_graphs =
            if all.contains(SampleFormat::STACK_USER | SampleFormat::REGS_USER) && survey.is_of_this_cpu {
                CallGraphs::Dwarf
            } else if all.contains(SampleFormat::CALLCHAIN) {
                CallGraphs::FramePointers
            } else {
                CallGraphs::None
            };
        Ok(survey)
    }

    fn of_header(header: &PerfFile) -> Self {
        let text = |field: Result<Option<&str>, _>| field.ok().flatten().unwrap_or_default().to_owned();
        let mut build_ids = header.build_ids().unwrap_or_default();
        let run = Run {
            host: text(header.hostname()),
            cpu: text(header.cpu_desc()),
            kernel: text(header.os_release()),
            recorder: format!("perf {}", text(header.perf_version())).trim_end().to_owned(),
            ..Run::default()
        };
        Self {
            events: header.event_attributes().iter().enumerate().map(event_of).collect(),
            call_graphs: CallGraphs::None,
            has_kernel_frames: false,
            lost: 0,
            throttled: 0,
            first_ns: u64::MAX,
            last_ns: 0,
            run,
            is_of_this_cpu: ["", std::env::consts::ARCH].contains(&&*text(header.arch())),
            kernel_build_id: build_ids.remove(&DsoKey::Kernel).map(|kernel| kernel.build_id),
            build_ids: build_ids.into_values().map(|file| (path_of(&file.path), file.build_id)).collect(),
            kernel_anchor: None,
        }
    }

    fn note_kernel(&mut self, path: &[u8], address: u64) {
        if let Some(symbol) = path.strip_prefix(KERNEL_MAPPING) {
            self.kernel_anchor = Some((symbol.to_vec(), address));
        }
    }

    fn tell_events_apart(&mut self) {
        for index in 1..self.events.len() {
            let (earlier, rest) = self.events.split_at_mut(index);
            if earlier.iter().any(|event| event.sampled.name == rest[0].sampled.name) {
                rest[0].sampled.name += &format!("#{}", index + 1);
            }
        }
    }
}

fn event_of((index_in_file, description): (usize, &AttributeDescription)) -> Event {
    let role = match description.attr.type_ {
        PerfEventType::Hardware(HardwareEventId::CpuCycles, _) => Role::Cycles,
        PerfEventType::Hardware(HardwareEventId::Instructions, _) => Role::Instructions,
        PerfEventType::Software(SoftwareCounterType::CpuClock | SoftwareCounterType::TaskClock) => Role::CpuTime,
        _ => Role::Other,
    };
    let name = description.name.clone().unwrap_or_else(|| format!("event {}", index_in_file + 1));
    // perf adds modifiers of its own, as in `cycles:P`. Without them the event compares with that of a recording.
    let name = if role == Role::Other { &name } else { name.split(':').next().unwrap_or_default() }.to_owned();
    let period = if let SamplingPolicy::Period(period) = description.attr.sampling_policy { period.get() } else { 1 };
    Event { index_in_file, sampled: SampledEvent { name, role, is_precise: false }, period, samples: 0 }
}
