//! `sampler report`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::caller::Caller;
use super::outputs::Outputs;
use super::{Failure, outputs, view};
use crate::format::Format;
use crate::format::read::read_file;
use crate::profile::view::View;
use crate::ui::Messages;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A profile; `-` is standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Print only warnings and errors on standard error
    #[arg(short, long, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    outputs: outputs::Arguments,
    #[command(flatten)]
    view: view::Arguments,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let messages = Messages { quiet: arguments.quiet };
    let mut wanted = arguments.outputs.named()?;
    if wanted.is_empty() {
        wanted.push(("-".into(), arguments.outputs.format.unwrap_or(Format::Txt)));
    }
    let options = arguments.view.into_options()?;
    let outputs = Outputs::open(wanted, Caller::from_environment().as_ref())?;
    let mut notes = Vec::new();
    let profile = read_file(&arguments.file, &mut notes)?;
    notes.iter().for_each(|note| messages.note(note));
    view::check_shown(&options, &profile.events)?;
    outputs.write(&View::new(&profile, &options), messages).map(|()| ExitCode::SUCCESS)
}
