//! Which files to write, in which formats.

use std::cell::LazyCell;
use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::Failure;
use super::caller::Caller;
use super::destination::Destination;
use crate::format::{ENDINGS, Format};
use crate::profile::view::{Options, View};
use crate::ui::Messages;

#[derive(clap::Args)]
#[group(id = "outputs")]
#[command(next_help_heading = "Output")]
pub struct Arguments {
    /// Write here (repeatable); the ending picks the format: .pb.gz, .html, .svg, .folded, .txt, and the others of --format. `-` is standard output
    #[arg(short, long = "output", value_name = "FILE")]
    pub output: Vec<PathBuf>,
    /// The format of the one output, whatever its name
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

pub struct Outputs {
    list: Vec<(PathBuf, Format, Destination)>,
    caller: Option<Caller>,
    /// Whether a recording is written whole, whatever the view.
    keeps_everything: bool,
}

impl Arguments {
    /// The outputs that were named, each with its format.
    pub fn named(&self) -> Result<Vec<(PathBuf, Format)>, Failure> {
        check_format_option(self.format.is_some(), &self.output)?;
        let format_of = |path: &PathBuf| {
            let is_stream = path.as_os_str() == "-"
                || path.starts_with("/dev/fd")
                || path.metadata().is_ok_and(|file| !file.is_file())
                || path.parent() == Some(Path::new("/dev"));
            self.format.or_else(|| Format::of(path)).or(is_stream.then_some(Format::Folded)).ok_or_else(|| {
                let endings: Vec<_> = ENDINGS.iter().map(|(ending, _)| *ending).collect();
                Failure::usage(format_args!(
                    "cannot tell the format of {} from its name; end it in one of {}, or give --format",
                    path.display(),
                    endings.join(" ")
                ))
            })
        };
        self.output.iter().map(|path| Ok((path.clone(), format_of(path)?))).collect()
    }

    /// Standard output if it is free and not a terminal, and else new files named after `subject`.
    pub fn defaults_for(&self, subject: &str, is_stdout_free: bool) -> Vec<(PathBuf, Format)> {
        let format = self.format.unwrap_or(Format::Folded);
        if is_stdout_free && !stdout().is_terminal() {
            return vec![("-".into(), format)];
        }
        let formats = if format == Format::Pprof { &[format][..] } else { &[format, Format::Pprof] };
        fresh_names(Path::new(""), subject, formats)
    }
}

pub fn check_format_option(is_given: bool, outputs: &[PathBuf]) -> Result<(), Failure> {
    if is_given && outputs.len() > 1 {
        return Err(Failure::usage(
            "--format goes with one output only; give each --output an ending that names its format",
        ));
    }
    Ok(())
}

pub fn fit_for_a_name(subject: &str) -> String {
    subject
        .chars()
        .take(40)
        .map(|character| if character.is_alphanumeric() || "._-".contains(character) { character } else { '_' })
        .collect()
}

/// Names that differ only in their endings.
pub fn fresh_names(folder: &Path, subject: &str, formats: &[Format]) -> Vec<(PathBuf, Format)> {
    let subject = fit_for_a_name(subject);
    let time = jiff::Zoned::now().strftime("%Y%m%d-%H%M%S").to_string();
    let names = |extra: &str| -> Vec<_> {
        let ending = |format| ENDINGS.iter().find(|(_, known)| *known == format).map_or("", |(ending, _)| ending);
        formats
            .iter()
            .map(|&format| (folder.join(format!("sampler-{subject}-{time}{extra}{}", ending(format))), format))
            .collect()
    };
    let is_free = |names: &Vec<(PathBuf, Format)>| names.iter().all(|(path, _)| path.symlink_metadata().is_err());
    Some(names("")).filter(is_free).unwrap_or_else(|| names(&format!("-{}", std::process::id())))
}

impl Outputs {
    pub fn open(wanted: Vec<(PathBuf, Format)>, caller: Option<&Caller>) -> Result<Self, Failure> {
        for (path, format) in &wanted {
            format.check().map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
        }
        let open = |(path, format): (PathBuf, Format)| match Destination::open(&path, caller) {
            Ok(destination) => Ok((path, format, destination)),
            Err(error) => Err(anyhow!("cannot write {}: {error}; choose another place with --output", path.display())),
        };
        Ok(Self {
            list: wanted.into_iter().map(open).collect::<Result<_, _>>()?,
            caller: caller.cloned(),
            keeps_everything: false,
        })
    }

    pub fn keeping_everything(self) -> Self {
        Self { keeps_everything: true, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn need_timeline(&self) -> bool {
        self.list.iter().any(|(_, format, _)| format.needs_timeline())
    }

    pub fn use_standard_output(&self) -> bool {
        self.list.iter().any(|(_, _, destination)| destination.is_standard_output())
    }

    /// Writes every output. One that fails is saved in the temporary folder instead.
    pub fn write(self, view: &View<'_>, messages: Messages) -> Result<(), Failure> {
        let (mut failures, plain) = (Vec::new(), Options::default());
        let whole = LazyCell::new(|| View::new(view.profile, &plain));
        for (path, format, destination) in self.list {
            let view = if self.keeps_everything && format == Format::Pprof { &whole } else { view };
            let is_named = !destination.is_standard_output();
            match destination.write(|out| format.write(view, out)) {
                Ok(()) if is_named => messages.status(format_args!("Wrote {}", path.display())),
                Ok(()) => {}
                Err(error) => {
                    let (spare, _) = fresh_names(&std::env::temp_dir(), "rescued", &[format]).remove(0);
                    let rescued = Destination::open(&spare, self.caller.as_ref())
                        .and_then(|spare| spare.write(|out| format.write(view, out)));
                    let remedy = if rescued.is_ok() {
                        format!("it is saved as {} instead", spare.display())
                    } else {
                        "free some space, or choose another output".to_owned()
                    };
                    failures.push(format!("cannot write {}: {error}; {remedy}", path.display()));
                }
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(Failure::new(1, failures.join("; "))) }
    }
}
