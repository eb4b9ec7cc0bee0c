//! Development tasks, run as `cargo xtask TASK`. Each installs what it needs, and says so.

mod bench;
mod command;
mod cpu;
mod demo;
mod dist;
mod ebpf;
mod folded;
mod fuzz;
mod install;
mod lint;
mod python_layouts;
mod rustc_wrapper;
mod test;
mod toolbox;
mod vm;
mod wheel;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Development tasks for sampler")]
enum Task {
    /// Build sampler and profile a small Python program with it
    Demo,
    /// Run the unit tests, then as root the end-to-end tests and those of the Python package
    Test {
        /// Run only the tests whose name holds one of these
        filter: Vec<String>,
    },
    /// Build the Python package's wheel, and print its path
    Wheel,
    /// Build the .deb, the wheel and the static program, and print their paths
    Dist {
        /// Only for this CPU, and not for both
        #[arg(long)]
        cpu: Option<cpu::Cpu>,
    },
    /// Check recordings on Debian's kernels, in QEMU
    Vm {
        /// Boot only this guest. `pmu` is all of those with a simulated PMU
        #[arg(value_parser = clap::builder::PossibleValuesParser::new(vm::names()))]
        name: Option<String>,
        /// Run only these checks
        #[arg(long, value_name = "CHECK", value_delimiter = ',')]
        only: Vec<String>,
        /// Run every check on the older kernels too, and not only the core ones
        #[arg(long, conflicts_with = "only")]
        all_checks: bool,
        /// Boot nothing, and judge again the recordings that a failed run kept in this folder
        #[arg(long, value_name = "DIR")]
        kept: Option<std::path::PathBuf>,
    },
    /// Measure cost and completeness beside perf and py-spy
    Bench {
        /// `--rounds N`, and the parts to run: sample, own, waits, scale, stacks, diff, html, files, python, concurrency, soak [default: all but soak]
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Fuzz the parsers
    Fuzz {
        /// Only this target, such as elf or pprof
        target: Option<String>,
        /// CPU time for each target
        #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Run rustfmt, clippy, cargo-deny, ruff and mypy
    Lint,
    /// Compile the eBPF programs into the committed object
    BuildEbpf {
        /// Write nothing, and fail if the committed object is stale
        #[arg(long)]
        check: bool,
    },
    /// Generate the table of CPython's layouts from each version's headers
    PythonLayouts {
        /// Write nothing, and fail if the committed table is stale
        #[arg(long)]
        check: bool,
    },
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Test { filter } => test::run(&filter),
        Task::Wheel => wheel::build(cpu::Cpu::THIS).map(|path| println!("{}", path.display())),
        Task::Dist { cpu } => dist::run(cpu),
        Task::Vm { name, only, all_checks, kept } => {
            let selection = match (all_checks, only.is_empty()) {
                (true, _) => vm::Selection::All,
                (false, true) => vm::Selection::Default,
                (false, false) => vm::Selection::Named(only),
            };
            vm::run(name.as_deref(), &selection, kept.as_deref())
        }
        Task::Bench { arguments } => bench::run(&arguments),
        Task::Fuzz { target, seconds } => fuzz::run(target.as_deref(), seconds),
        Task::Lint => lint::run(),
        Task::BuildEbpf { check } => ebpf::build(check),
        Task::PythonLayouts { check } => python_layouts::generate(check),
    }
}

fn main() -> ExitCode {
    let outcome = if rustc_wrapper::is_requested() { rustc_wrapper::exec() } else { run(Task::parse()) };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
