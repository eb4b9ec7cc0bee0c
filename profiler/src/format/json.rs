//! `.totals.json`: the run, its health, and per-function totals.

use std::io::{self, Write};

use serde::Serialize;

use crate::profile::Language;
use crate::profile::health::Health;
use crate::profile::totals::totals;
use crate::profile::view::View;

#[derive(Serialize)]
struct Document<'a> {
    run: Run<'a>,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    event: &'a str,
    unit: &'a str,
    total: u64,
    complete: u64,
    truncated: u64,
    lost: u64,
    duration_seconds: f64,
    cpu_seconds: f64,
    health: &'a Health,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    file: &'a str,
    module: &'a str,
    kind: &'a str,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
}

pub(super) fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (run, health) = (&view.profile.run, &view.profile.health);
    let functions = totals(view).into_iter().map(|row| {
        let function = view.function(row.function);
        let kind = match function.language {
            Language::Native => "native",
            Language::Python => "python",
            Language::Kernel => "kernel",
        };
        Function {
            name: &function.name,
            file: &function.file,
            module: function.module_name(),
            kind,
            own: row.own,
            total: row.total,
        }
    });
    let run = Run {
        event: &run.event,
        unit: "samples",
        total: view.total(),
        complete: health.complete,
        truncated: health.truncated,
        lost: health.lost,
        duration_seconds: run.duration_seconds,
        cpu_seconds: run.cpu_seconds,
        health,
    };
    serde_json::to_writer_pretty(&mut *out, &Document { run, functions: functions.collect() })?;
    writeln!(out)
}
