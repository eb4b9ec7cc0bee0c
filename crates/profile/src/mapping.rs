//! A mapping is identified by its build id. Its path can differ from one container or host to the next,
//! and one path can hold different builds.

use rustc_hash::FxHashMap;

use super::names::with_module;
use super::{Function, Profile};

/// As many digits as tell builds apart at a glance.
const SHOWN_ID_CHARS: usize = 8;

/// A file of machine code that a target had mapped. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub path: String,
    /// The file's build id, or failing that a checksum.
    pub build_id: String,
}

impl Mapping {
    /// Whether its name is that of the Python interpreter, or of its library.
    pub fn is_python(&self) -> bool {
        let version = self.file_name().trim_start_matches("lib").strip_prefix("python");
        version.is_some_and(|version| version.is_empty() || version.starts_with('3'))
    }

    /// One whose build is not known.
    pub fn at(path: impl Into<String>) -> Self {
        Self { path: path.into(), build_id: String::new() }
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// By build id, the path under which each module was first seen.
#[derive(Clone, Default)]
pub(super) struct ModulePaths(FxHashMap<String, String>);

impl ModulePaths {
    /// Gives the function's module that first path.
    pub fn unify(&mut self, function: &mut Function) {
        match self.0.get(&function.mapping.build_id) {
            Some(path) if *path != function.mapping.path => {
                function.mapping.path.clone_from(path);
                if let Some(name) = with_module(&function.name, function.mapping.file_name()) {
                    function.name = name;
                }
            }
            None if !function.mapping.build_id.is_empty() => {
                _ = self.0.insert(function.mapping.build_id.clone(), function.mapping.path.clone())
            }
            _ => {}
        }
    }
}

/// Gives each build one path in all the profiles, which stay apart.
pub fn unify_paths<'a>(profiles: impl Iterator<Item = &'a mut Profile>) {
    let mut paths = ModulePaths::default();
    profiles.flat_map(|profile| &mut profile.functions).for_each(|function| paths.unify(function));
}

/// By build id, a mark such as `@1a2b3c4d` for each module that shares its file name with another build.
pub(super) fn build_marks(functions: &[Function]) -> FxHashMap<&str, String> {
    let (mut first_builds, mut marks) = (FxHashMap::default(), FxHashMap::default());
    for function in functions.iter().filter(|function| !function.mapping.build_id.is_empty()) {
        let first = *first_builds.entry(function.mapping.file_name()).or_insert(function.mapping.build_id.as_str());
        for id in [first, &function.mapping.build_id].into_iter().filter(|_| first != function.mapping.build_id) {
            marks.entry(id).or_insert_with(|| format!("@{id:.SHOWN_ID_CHARS$}"));
        }
    }
    marks
}
