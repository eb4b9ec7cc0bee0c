//! Checks that the source files still hold the text that the sampled code was made from.
//!
//! A recording stores a checksum of each file that does, so a report can tell whether the file that it
//! finds later, perhaps on another machine, is the one that the line numbers belong to.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashSet;
use sampler_profile::{LARGEST_SOURCE_BYTES, Sources};
use sampler_symbolize::binary::Root;
use sampler_symbolize::symbols::Resolved;
use sampler_system::files::Caller;

use super::{Snapshot, Symbolizer};
use crate::aggregation::RawFrame;
use crate::runtime::python::{Origin, PythonFunction};

/// Files beyond this many bytes in all get no checksum.
const MOST_READ_BYTES: u64 = 128 << 20;

/// Also takes the line numbers from Python functions that only borrow the name of their file.
pub fn check(snapshot: &mut Snapshot, symbolizer: &Symbolizer) -> Sources {
    let mut checker = Checker { sources: Sources::default(), unread_bytes: MOST_READ_BYTES };
    // The paths are the target's, so sudo must not lend root's rights to them.
    let _ = Caller::with_rights_of(Caller::from_environment().as_ref(), || {
        checker.check_python(&mut snapshot.stacks.python_functions.list);
        checker.check_native(snapshot, symbolizer);
        Ok(())
    });
    checker.sources
}

struct Checker {
    sources: Sources,
    unread_bytes: u64,
}

impl Checker {
    fn check_python(&mut self, functions: &mut [PythonFunction]) {
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        for function in functions.iter_mut().filter(|function| !function.code.file.starts_with('<')) {
            let (Origin { root, working_folder, .. }, file) = (&*function.origin, &function.code.file);
            let path = working_folder.as_deref().unwrap_or(Path::new("")).join(file);
            by_file.entry((file.clone(), path, root.as_ref().map(Arc::as_ptr))).or_default().push(function);
        }
        for ((file, path, _), mut functions) in by_file {
            let root = functions[0].origin.root.clone();
            let Some((text, modified)) = root.and_then(|root| self.read(&root, &path)) else { continue };
            let lines: Vec<_> =
                text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).split(|&byte| byte == b'\n').collect();
            let is_newer =
                |function: &PythonFunction| function.origin.started.is_some_and(|started| modified > started);
            let is_source = if functions.iter().any(|function| is_newer(function)) {
                // The program may have imported it before the change or after.
                functions.iter().all(|function| function.code.has_columns_of(&lines))
            } else {
                drop_foreign_lines(&mut functions, &lines)
            };
            self.sources.add(&file, is_source.then(|| Sources::checksum(&text)));
        }
    }

    fn check_native(&mut self, snapshot: &Snapshot, symbolizer: &Symbolizer) {
        let mut files = FxHashSet::default();
        for raw_frame in &snapshot.stacks.raw_frames {
            if let RawFrame::Native { module, address, sighting, .. } = *raw_frame
                && let Resolved::Named(frames) = symbolizer.get(module, address, sighting)
            {
                files.extend(frames.iter().map(|frame| (frame.file.as_str(), module)));
            }
        }
        for (file, module) in files {
            let module = &snapshot.modules[&module].module;
            let built = module.elf().and_then(|elf| elf.modified);
            if let Some((text, modified)) = module.root.as_ref().and_then(|root| self.read(root, Path::new(file))) {
                self.sources.add(file, built.is_none_or(|built| modified <= built).then(|| Sources::checksum(&text)));
            }
        }
    }

    /// A file's bytes, and when it was last written.
    fn read(&mut self, root: &Root, path: &Path) -> Option<(Vec<u8>, SystemTime)> {
        // A checksum is what lets a report show the text, so a target must not get one for another user's file.
        let file = path.is_absolute().then(|| root.open_for_user(path).ok())??;
        let facts = file.metadata().ok().filter(|facts| (1..=LARGEST_SOURCE_BYTES).contains(&facts.len()))?;
        self.unread_bytes = self.unread_bytes.checked_sub(facts.len())?;
        let mut text = Vec::new();
        file.take(facts.len()).read_to_end(&mut text).ok()?;
        Some((text, facts.modified().ok()?))
    }
}

/// A generator may compile its output under the name of its input. False if that is so of most of the functions.
fn drop_foreign_lines(functions: &mut [&mut PythonFunction], lines: &[&[u8]]) -> bool {
    let verdicts: Vec<_> = functions.iter().map(|function| function.code.starts_in(lines)).collect();
    let count = |wanted| verdicts.iter().filter(|&&verdict| verdict == Some(wanted)).count();
    let is_source = count(true) >= count(false);
    for (function, verdict) in functions.iter_mut().zip(&verdicts) {
        function.has_lines = is_source && *verdict != Some(false);
    }
    is_source
}
