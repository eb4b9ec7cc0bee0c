//! End-to-end tests: each runs the real `sampler` binary on a real target with a known answer.

mod addresses;
mod bad_input;
mod bench;
mod counters;
mod damaged_files;
mod debug_data;
mod depth;
mod diff;
mod disassembly;
mod doctor;
mod ending;
mod events;
mod fixtures;
mod formats;
mod frames;
mod graphs;
mod health;
mod hostile_names;
mod html;
mod jit;
mod languages;
mod linkers;
mod mappings;
mod namespaces;
mod outputs;
mod processes;
mod python;
mod rates;
mod real_programs;
mod recordings;
mod report;
mod scope;
mod split;
mod sudo;
mod terminal;
mod threads;
mod top;
mod viewers;
mod views;
mod waits;

use std::process::ExitCode;

fn main() -> ExitCode {
    sampler_tests::run_suite([
        ("addresses", addresses::tests()),
        ("bad_input", bad_input::tests()),
        ("bench", bench::tests()),
        ("counters", counters::tests()),
        ("damaged_files", damaged_files::tests()),
        ("debug_data", debug_data::tests()),
        ("depth", depth::tests()),
        ("diff", diff::tests()),
        ("doctor", doctor::tests()),
        ("ending", ending::tests()),
        ("events", events::tests()),
        ("formats", formats::tests()),
        ("frames", frames::tests()),
        ("graphs", graphs::tests()),
        ("health", health::tests()),
        ("hostile_names", hostile_names::tests()),
        ("html", html::tests()),
        ("jit", jit::tests()),
        ("languages", languages::tests()),
        ("linkers", linkers::tests()),
        ("mappings", mappings::tests()),
        ("namespaces", namespaces::tests()),
        ("outputs", outputs::tests()),
        ("processes", processes::tests()),
        ("python", python::tests()),
        ("rates", rates::tests()),
        ("real_programs", real_programs::tests()),
        ("recordings", recordings::tests()),
        ("report", report::tests()),
        ("scope", scope::tests()),
        ("split", split::tests()),
        ("sudo", sudo::tests()),
        ("terminal", terminal::tests()),
        ("threads", threads::tests()),
        ("top", top::tests()),
        ("viewers", viewers::tests()),
        ("views", views::tests()),
        ("waits", waits::tests()),
    ])
}
