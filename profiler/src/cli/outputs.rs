//! Which files to write, in which formats.

use std::io::{self, IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use sampler_formats::{FileFormat, Format, write_recording};
use sampler_profile::view::View;
use sampler_system::files::{Caller, Destination, save_elsewhere};

use super::fresh_names::fresh_files;
use super::{Failure, values};
use crate::ui::Messages;

#[derive(clap::Args)]
#[group(id = "outputs")]
#[command(next_help_heading = "Output")]
pub struct Arguments {
    /// Write here (repeatable); the ending picks the format: .pb.gz, .html, .svg, .folded, .txt, and the others of --format. `-` is standard output
    #[arg(short, long = "output", value_name = "FILE")]
    pub output: Vec<PathBuf>,
    /// The format of the one output, whatever its name
    #[arg(long, value_parser = values::choice::<Format>())]
    pub format: Option<Format>,
}

pub struct Outputs<F = Format> {
    list: Vec<(PathBuf, F, Destination)>,
    caller: Option<Caller>,
    /// The format that holds a whole recording whatever the view, if there is one to keep.
    whole: Option<F>,
}

impl Arguments {
    /// The outputs that were named, each with its format.
    pub fn named(&self) -> Result<Vec<(PathBuf, Format)>, Failure> {
        check_format_option(self.format.is_some(), &self.output)?;
        let format_of = |path| {
            self.format
                .or_else(|| Format::of(path))
                .map_or_else(|| for_a_stream(path, Format::FOLDED), Ok)
                .map_err(|failure| Failure::usage(format_args!("{failure}, or give --format")))
        };
        self.output.iter().map(|path| Ok((path.clone(), format_of(path)?))).collect()
    }

    /// Standard output if it is free and not a terminal, and else new files named after `subject`.
    pub fn defaults_for(&self, subject: &str, is_stdout_free: bool) -> Vec<(PathBuf, Format)> {
        let format = self.format.unwrap_or(Format::FOLDED);
        if is_stdout_free && !stdout().is_terminal() {
            return vec![("-".into(), format)];
        }
        let formats = if format == Format::PPROF { &[format][..] } else { &[format, Format::PPROF] };
        fresh_files(subject, formats)
    }
}

/// For a name with no known ending, which only a stream may have.
pub fn for_a_stream<F: FileFormat>(path: &Path, format: F) -> Result<F, Failure> {
    let is_stream = path.as_os_str() == "-"
        || path.starts_with("/dev/fd")
        || path.metadata().is_ok_and(|file| !file.is_file())
        || path.parent() == Some(Path::new("/dev"));
    is_stream.then_some(format).ok_or_else(|| {
        let endings: Vec<_> = F::ALL.iter().flat_map(|format| format.endings()).copied().collect();
        Failure::usage(format_args!(
            "cannot tell the format of {} from its name; end it in one of {}",
            path.display(),
            endings.join(" ")
        ))
    })
}

pub fn check_format_option(is_given: bool, outputs: &[PathBuf]) -> Result<(), Failure> {
    if is_given && outputs.len() > 1 {
        return Err(Failure::usage(
            "--format goes with one output only; give each --output an ending that names its format",
        ));
    }
    Ok(())
}

impl Outputs {
    pub fn open(wanted: Vec<(PathBuf, Format)>, caller: Option<&Caller>) -> Result<Self, Failure> {
        for (path, format) in &wanted {
            format.check().map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
        }
        Self::open_unchecked(wanted, caller)
    }

    pub fn keeping_everything(self) -> Self {
        Self { whole: Some(Format::PPROF), ..self }
    }

    pub fn need_timeline(&self) -> bool {
        self.list.iter().any(|(_, format, _)| format.needs_timeline)
    }

    pub fn write(self, view: &View<'_>, messages: Messages) -> Result<(), Failure> {
        let whole = self.whole;
        self.write_each(
            |format, out| {
                if whole == Some(format) { write_recording(view.unsplit, out) } else { format.write(view, out) }
            },
            messages,
        )
    }
}

impl<F: FileFormat> Outputs<F> {
    pub fn open_unchecked(wanted: Vec<(PathBuf, F)>, caller: Option<&Caller>) -> Result<Self, Failure> {
        let none = Self { list: Vec::new(), caller: caller.cloned(), whole: None };
        wanted.into_iter().try_fold(none, |outputs, (path, format)| outputs.and(path, format))
    }

    pub fn and(mut self, path: PathBuf, format: F) -> Result<Self, Failure> {
        let destination = Destination::open(&path, self.caller.as_ref())
            .map_err(|error| anyhow!("cannot write {}: {error}; choose another place with --output", path.display()))?;
        self.list.push((path, format, destination));
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn use_standard_output(&self) -> bool {
        self.list.iter().any(|(_, _, destination)| destination.is_standard_output())
    }

    /// Writes every output. One that fails is saved elsewhere, and so is the whole recording.
    pub fn write_each(
        self,
        write: impl Fn(F, &mut dyn Write) -> io::Result<()>,
        messages: Messages,
    ) -> Result<(), Failure> {
        let (mut failed, mut recording) = (Vec::new(), None);
        for (path, format, destination) in self.list {
            let (is_named, is_file) =
                (!destination.is_standard_output(), matches!(destination, Destination::Renamed { .. }));
            match destination.write(|out| write(format, out)) {
                Ok(()) if is_named => {
                    messages.status(format_args!("Wrote {}", path.display()));
                    recording = recording.or((is_file && self.whole == Some(format)).then_some(path));
                }
                Ok(()) => {}
                Err(error) => failed.push((path, format, error)),
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        let rescue = |format: F| save_elsewhere(format.ending(), self.caller.as_ref(), |out| write(format, out));
        // The recording is rescued first, since space may be short and the other outputs can be made from it.
        let recording = recording.or_else(|| rescue(self.whole?));
        let mut sentences = Vec::new();
        for (path, format, error) in failed {
            sentences.push(format!("cannot write {}: {error}", path.display()));
            if self.whole != Some(format) {
                sentences.extend(rescue(format).map(|spare| format!("it is saved as {} instead", spare.display())));
            }
        }
        sentences.push(match recording {
            Some(path) => format!("the whole recording is in {}, which `sampler report` converts", path.display()),
            None => "free some space, or choose another output".to_owned(),
        });
        Err(Failure::new(1, sentences.join("; ")))
    }
}
