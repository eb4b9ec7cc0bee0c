//! The `sampler` command.

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    sampler_profiler::run(std::env::args_os()).unwrap_or_else(|failure| {
        let _ = writeln!(std::io::stderr(), "sampler: error: {failure}");
        failure.exit_code()
    })
}
