//! What a module tells about its file format.

use std::io::{self, Write};
use std::path::Path;

use sampler_profile::view::View;
use sampler_profile::{Choice, Profile};

/// A format that a profile can be written in.
#[derive(Clone, Copy)]
pub struct Format {
    /// Its name for `--format`, and its line in the help.
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    pub(crate) endings: &'static [&'static str],
    /// The options that change it, beside those that choose stacks and frames. Any other is refused.
    pub options: &'static [&'static str],
    /// The options that it follows even when they are not given.
    pub implied_options: &'static [&'static str],
    pub needs_timeline: bool,
    /// Whether it shows whole stacks, and not just functions and their callers.
    pub shows_stacks: bool,
    pub(crate) check: fn() -> io::Result<()>,
    pub(crate) write: fn(&View<'_>, &mut dyn Write) -> io::Result<()>,
    pub(crate) reader: Option<Reader>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reader {
    /// A text format gets UTF-8 with no byte-order mark, and is asked after the binary ones.
    pub is_text: bool,
    /// Both functions get the whole unpacked file. Errors and notes need not name it.
    pub recognizes: fn(&[u8]) -> bool,
    pub read: fn(&[u8], &mut Vec<String>) -> anyhow::Result<Profile>,
}

impl Format {
    /// The first ending is the one that new files get.
    pub(crate) const fn new(
        name: &'static str,
        help: &'static str,
        endings: &'static [&'static str],
        write: fn(&View<'_>, &mut dyn Write) -> io::Result<()>,
    ) -> Self {
        let (options, implied_options) = (&[], &[]);
        Self {
            name,
            help,
            endings,
            options,
            implied_options,
            needs_timeline: false,
            shows_stacks: false,
            check: || Ok(()),
            write,
            reader: None,
        }
    }

    /// Fails if a program that writing needs is missing.
    pub fn check(self) -> io::Result<()> {
        (self.check)()
    }

    pub fn write(self, view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
        (self.write)(view, out)
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A format of a profile or of a comparison, which the ending of a file's name picks.
pub trait FileFormat: Choice {
    fn endings(self) -> &'static [&'static str];

    fn ending(self) -> &'static str {
        self.endings()[0]
    }

    /// The format with the longest ending that the file's name has.
    fn of(path: &Path) -> Option<Self> {
        let mut name = path.file_name()?.to_string_lossy().to_lowercase();
        // Valgrind's own names end in a pid.
        if name.starts_with("callgrind.out") && Self::ending_in(&name).is_none() {
            name += ".callgrind";
        }
        Self::ending_in(&name)
    }

    fn ending_in(name: &str) -> Option<Self> {
        let all = Self::ALL.iter().flat_map(|&format| format.endings().iter().map(move |ending| (format, ending)));
        all.filter(|(_, ending)| name.ends_with(*ending)).max_by_key(|(_, ending)| ending.len()).map(|pair| pair.0)
    }
}

impl FileFormat for Format {
    fn endings(self) -> &'static [&'static str] {
        self.endings
    }
}
