//! Shell completions and man pages, made from the same definitions as `--help`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::Failure;
use super::print::print;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will load them
    shell: Shell,
}

#[derive(clap::Args)]
pub struct Pages {
    /// Where to write a page for each subcommand
    folder: PathBuf,
}

pub fn print_completions(arguments: &Completions, all: &Command) -> Result<ExitCode, Failure> {
    // The generators offer hidden subcommands too.
    let mut public = Command::new("sampler")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()));
    // They also panic if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut public, "sampler", &mut script);
    print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_pages(Pages { folder }: &Pages, all: Command) -> Result<ExitCode, Failure> {
    let mut all = all.disable_help_subcommand(true);
    all.build();
    fs::create_dir_all(folder)
        .and_then(|()| write_pages_of(&all, folder))
        .with_context(|| format!("cannot write the pages to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages_of(command: &Command, folder: &Path) -> io::Result<()> {
    Man::new(command.clone()).source(concat!("sampler ", env!("CARGO_PKG_VERSION"))).generate_to(folder)?;
    let mut public = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    public.try_for_each(|subcommand| write_pages_of(subcommand, folder))
}
