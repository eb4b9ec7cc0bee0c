//! Tells an interpreter's release, from each of the places that may give it away.

use std::fmt;

use super::layouts::VERSIONS;

#[derive(Clone, Copy)]
pub struct Release {
    pub(super) major: u8,
    pub(super) minor: u8,
    pub free_threaded: bool,
}

/// An interpreter with no known layout.
pub enum Unsupported {
    /// With its release, if that could be told.
    CPython(Option<Release>),
    PyPy,
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Python {}.{}{}", self.major, self.minor, if self.free_threaded { "t" } else { "" })
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CPython(Some(release)) => write!(formatter, "this build of {release}")?,
            Self::CPython(None) => write!(formatter, "this build of Python")?,
            Self::PyPy => write!(formatter, "PyPy")?,
        }
        let minors = VERSIONS.iter().map(|version| version.minor);
        let (oldest, newest) = (minors.clone().min().unwrap_or(0), minors.max().unwrap_or(0));
        write!(formatter, " is not supported, so its stacks have native frames only")?;
        if matches!(self, Self::PyPy) {
            write!(formatter, ", and may end in the code that its JIT made")?;
        }
        write!(formatter, "; use a release of CPython 3.{oldest} to 3.{newest}")
    }
}

pub(super) fn release_in_table(table: &[u8]) -> Option<Release> {
    let rest = table.strip_prefix(b"xdebugpy")?;
    Some(Release { free_threaded: *rest.get(8)? != 0, ..release_in_constant(rest)? })
}

pub(super) fn release_in_constant(version_hex: &[u8]) -> Option<Release> {
    let &[_, _, minor, major] = version_hex.first_chunk()?;
    Some(Release { major, minor, free_threaded: false })
}

/// The interpreter holds the ending of its extension modules' names, such as `.cpython-39-…`.
pub(super) fn release_in_strings(strings: &[u8]) -> Option<Release> {
    let strings = &strings[..strings.len().min(64 << 20)];
    memchr::memmem::find_iter(strings, b".cpython-3").find_map(|at| {
        let digits: String =
            strings[at + 10..].iter().take(2).map(|&byte| char::from(byte)).take_while(char::is_ascii_digit).collect();
        Some(Release { major: 3, minor: digits.parse().ok()?, free_threaded: false })
    })
}

pub(super) fn release_in_name(file_name: &str) -> Option<Release> {
    let (major, rest) = file_name.split_once("python")?.1.split_once('.')?;
    let minor = rest.split(|character: char| !character.is_ascii_digit()).next()?;
    Some(Release { major: major.parse().ok()?, minor: minor.parse().ok()?, free_threaded: false })
}
