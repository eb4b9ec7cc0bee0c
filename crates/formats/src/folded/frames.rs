//! What a frame's spelling tells of it.

use rustc_hash::FxHashSet;
use sampler_profile::names::module_of_unnamed;
use sampler_profile::{Function, Language, Mapping};

/// How perf's and async-profiler's files mark compiled, inlined and interpreted frames, which are
/// all the one function.
const TIERS: [&str; 4] = ["_[j]", "_[i]", "_[0]", "_[1]"];
const PYTHON_ENDINGS: [&str; 3] = [".py", ".pyw", ".pyc"];

#[derive(Clone, Copy, Default)]
pub struct Spelling<'a> {
    pub name: &'a str,
    file: &'a str,
    module: &'a str,
    pub language: Language,
    pub line: u32,
}

impl Spelling<'_> {
    pub fn function(&self) -> Function {
        let [name, file, module] = [self.name, self.file, self.module].map(str::to_owned);
        Function { name, file, mapping: Mapping::at(module), language: self.language, ..Function::default() }
    }

    pub fn in_kernel(self) -> Self {
        Self { name: self.name, module: "[kernel]", language: Language::Kernel, ..Self::default() }
    }
}

pub fn spell_all<'a>(frames: impl Iterator<Item = &'a str> + Clone) -> Vec<Spelling<'a>> {
    // A script need not end in `.py`.
    let modules = frames.clone().filter(|frame| frame.starts_with("<module> ("));
    let scripts = modules.filter_map(|frame| Some(split_place(frame)?.1)).collect();
    frames.map(|frame| spell(frame, &scripts)).collect()
}

fn spell<'a>(text: &'a str, scripts: &FxHashSet<&str>) -> Spelling<'a> {
    let before = |mark: &str| text.strip_suffix(mark).filter(|name| !name.is_empty());
    let plain = Spelling { name: TIERS.into_iter().find_map(before).unwrap_or(text), ..Spelling::default() };
    if let Some(name) = before("_[k]") {
        return Spelling { name, ..plain }.in_kernel();
    }
    if let Some(module) = module_of_unnamed(text) {
        return Spelling { module, ..plain };
    }
    let Some((name, file, line)) = split_place(plain.name) else { return plain };
    let is_python = is_python_file(file) || scripts.contains(file);
    match line {
        _ if is_python => Spelling { name, file, line: line.unwrap_or(0), language: Language::Python, ..plain },
        Some(line @ 1..) => Spelling { name, file, line, ..plain },
        None if file.ends_with(".so") || file.contains(".so.") => Spelling { name, module: file, ..plain },
        _ => plain,
    }
}

pub fn is_python_file(file: &str) -> bool {
    PYTHON_ENDINGS.iter().any(|ending| file.ends_with(ending)) || file.starts_with('<') && file.ends_with('>')
}

/// The parts of `name (file)` or `name (file:line)`. A name or a file may hold parentheses too.
fn split_place(text: &str) -> Option<(&str, &str, Option<u32>)> {
    let inner = text.strip_suffix(')')?;
    let mut depth = 1;
    let opening = inner.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    })?;
    let (name, place) = (inner[..opening].strip_suffix(' ')?, &inner[opening + 1..]);
    let with_line = place.rsplit_once(':').and_then(|(file, line)| Some((name, file, Some(line.parse().ok()?))));
    with_line.or(Some((name, place, None)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_frame() {
        use Language::{Kernel, Native, Python};
        let cases = [
            ("A.f (my (old) app.py:12)", ("A.f", "my (old) app.py", "", Python, 12)),
            ("<module> (tool)", ("<module>", "tool", "", Python, 0)),
            ("main (tool:3)", ("main", "tool", "", Python, 3)),
            ("f (<frozen os>)", ("f", "<frozen os>", "", Python, 0)),
            ("deflate (deflate.c:7)", ("deflate", "deflate.c", "", Native, 7)),
            ("read (libc.so.6)", ("read", "", "libc.so.6", Native, 0)),
            ("[libz.so+0x10]", ("[libz.so+0x10]", "", "libz.so", Native, 0)),
            ("vfs_read_[k]", ("vfs_read", "", "[kernel]", Kernel, 0)),
            ("java/util/Map.get_[i]", ("java/util/Map.get", "", "", Native, 0)),
            ("operator() (int)", ("operator() (int)", "", "", Native, 0)),
        ];
        for (found, (text, expected)) in spell_all(cases.iter().map(|case| case.0)).into_iter().zip(cases) {
            assert_eq!((found.name, found.file, found.module, found.language, found.line), expected, "{text}");
        }
    }
}
