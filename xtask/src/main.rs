//! Development tasks, run as `cargo xtask TASK`. Each installs what it needs, and says so.

mod command;
mod ebpf;
mod install;
mod rustc_wrapper;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Development tasks for sampler")]
enum Task {
    /// Compile the eBPF programs into the committed object
    BuildEbpf {
        /// Write nothing, and fail if the committed object is stale
        #[arg(long)]
        check: bool,
    },
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::BuildEbpf { check } => ebpf::build(check),
    }
}

fn main() -> ExitCode {
    let outcome = if rustc_wrapper::is_requested() {
        rustc_wrapper::exec()
    } else {
        run(Task::parse())
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
