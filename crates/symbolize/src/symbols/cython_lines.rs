//! Maps lines of the C file that Cython wrote to lines of its source.
//!
//! Cython puts a comment such as `/* "kern.pyx":7` before the code of each statement.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sampler_profile::intern::{Interner, intern};

use super::{DebugFiles, cython};

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_SOURCES: usize = 256;
const SOURCE_ENDINGS: [&str; 4] = [".pyx", ".pxd", ".pxi", ".py"];

#[derive(Default)]
pub(super) struct CythonLines {
    /// The line at which each function is defined, and its C name. In order.
    functions: Vec<(u32, String)>,
    /// From which line on the code belongs to which source and line, if to any. In order.
    origins: Vec<(u32, Option<(u32, u32)>)>,
    sources: Vec<String>,
}

impl CythonLines {
    /// Empty if the C file is missing, or was written after the module was built.
    pub fn read(c_file: &str, files: &DebugFiles<'_>) -> Self {
        let modified = |file: &File| file.metadata().and_then(|facts| facts.modified()).ok();
        let built = files.open_in_target(files.module_path()).as_ref().and_then(modified);
        let Some(file) = files.open_in_target(Path::new(c_file)).filter(|file| modified(file) <= built) else {
            return Self::default();
        };
        let mut lines = Self::parse(BufReader::new(file.take(MAX_FILE_BYTES)));
        // A path is relative to the top of the package, or to where Cython ran.
        for source in &mut lines.sources {
            let beside = Path::new(c_file).with_file_name(source.rsplit('/').next().unwrap_or_default());
            let above = Path::new(c_file).ancestors().skip(1).take(16).map(|folder| folder.join(&*source));
            if let Some(path) = above.chain([beside]).find(|path| files.open_in_target(path).is_some()) {
                *source = path.to_string_lossy().into_owned();
            }
        }
        lines
    }

    fn parse(text: impl BufRead) -> Self {
        let (mut lines, mut sources) = (Self::default(), Interner::<String>::default());
        for (line, number) in text.split(b'\n').map_while(Result::ok).zip(1..) {
            let Ok(line) = str::from_utf8(&line) else { continue };
            if let Some((source, origin)) = marker(line) {
                // The others are Cython's own templates, such as `(tree fragment)`.
                let is_file =
                    SOURCE_ENDINGS.iter().any(|ending| source.ends_with(ending)) && sources.len() < MAX_SOURCES;
                lines.origins.push((number, is_file.then(|| (intern(&mut sources, source), origin))));
            } else if let Some(name) = defined_function(line) {
                // No comment of its own comes before a module's top level.
                if name.starts_with("__pyx_pymod_") {
                    lines.origins.push((number, None));
                }
                lines.functions.push((number, name.to_owned()));
            }
        }
        Self { sources: sources.into_iter().collect(), ..lines }
    }

    /// `None` also if that line is not within the C function `function`: the file is then from another build.
    pub fn origin(&self, function: &str, line: u32) -> Option<(&str, u32)> {
        last_at(&self.functions, line).filter(|name| *name == function)?;
        let (source, line) = (*last_at(&self.origins, line)?)?;
        Some((&self.sources[source as usize], line))
    }
}

fn last_at<T>(entries: &[(u32, T)], line: u32) -> Option<&T> {
    Some(&entries[..entries.partition_point(|entry| entry.0 <= line)].last()?.1)
}

fn marker(line: &str) -> Option<(&str, u32)> {
    let (source, number) = line.trim().strip_prefix("/* \"")?.rsplit_once("\":")?;
    Some((source, number.parse().ok()?))
}

/// A definition starts in the first column. A prototype counts too, as it only comes just before one or far above.
fn defined_function(line: &str) -> Option<&str> {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let line = Some(line).filter(|line| line.starts_with(is_in_name))?;
    let before_parentheses = line.match_indices('(').take(4).map(|(at, _)| &line[..at]);
    before_parentheses
        .filter_map(|text| text.rsplit(|character| !is_in_name(character)).next())
        .find(|name| name.starts_with(cython::PREFIX))
}
