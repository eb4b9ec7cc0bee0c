//! Decides which functions of different runs are the same function.
//!
//! A function is its language, its plain name, its library, and as little of its file's path as
//! tells that file from others of the same name. Folders above that, versions of libraries and the
//! name of the executable do not count.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::intern::Interner;
use crate::names::{module_of_unnamed, without_suffixes};
use crate::own_code::is_installed;
use crate::view::{Frame, View};
use crate::{Function, Language, in_package};

pub struct Matched {
    /// By run, and then by that run's own index.
    pub ids: Vec<Vec<u32>>,
    pub functions: Vec<Identity>,
}

pub struct Identity {
    pub function: Function,
    pub display_name: String,
    /// Code of the system or of an installed package, which is not known to differ between the sides.
    pub is_library: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key<'a> {
    language: Language,
    name: String,
    library: &'a str,
    file: &'a str,
}

/// The first `base_runs` views are the base.
pub fn match_functions(views: &[View<'_>], base_runs: usize) -> Matched {
    let (depths, rebuilt) = (telling_depths(views), rebuilt_libraries(views));
    let mut keys = Interner::default();
    let mut ids: Vec<Vec<u32>> = Vec::new();
    for view in views {
        let functions = view.profile.functions.iter().map(|function| {
            let (library, file) = (library_of(function), function.file.as_str());
            let name = match module_of_unnamed(&function.name) {
                Some(module) if rebuilt.contains(library_name(module)) => {
                    format!("[{}]", Some(library_name(module)).filter(|name| !name.is_empty()).unwrap_or("program"))
                }
                _ => plain_name(function),
            };
            let file = in_package(file).unwrap_or_else(|| last_parts(file, depths[last_parts(file, 1)]));
            keys.insert_full(Key { language: function.language, name, library, file }).0 as u32
        });
        ids.push(functions.collect());
    }
    let twins = moved_functions(&keys, ids.split_at(base_runs).into());

    let (mut final_ids, mut functions) = (Interner::default(), Vec::new());
    // The new side comes first, so that its names and files are the ones shown.
    for (view, ids) in views.iter().zip(&mut ids).rev() {
        for (index, id) in ids.iter_mut().enumerate() {
            let (key, function) = (&keys[*id as usize], view.function(index as u32));
            let (place, is_first) = final_ids.insert_full(twins.get(id).copied().unwrap_or(*id));
            if is_first {
                let display_name = view.display_name(Frame { function: index as u32, detail: 0 }).replacen(
                    &function.name,
                    &key.name,
                    1,
                );
                let is_library = is_installed(function) && !rebuilt.contains(key.library);
                functions.push(Identity {
                    function: Function { name: key.name.clone(), ..function.clone() },
                    display_name,
                    is_library,
                });
            }
            *id = place as u32;
        }
    }
    Matched { ids, functions }
}

/// Other tools leave in hashes, offsets and the suffixes of a compiler's copies.
fn plain_name(function: &Function) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"::h[0-9a-f]{16}\b|\b\[[0-9a-f]{12,16}\]|\+0x[0-9a-f]+$|/0x[0-9a-f]{8,}| \[clone [^\]]*\]")
            .expect("a valid pattern")
    });
    if function.language == Language::Python {
        // Namesakes in one file are told apart by their lines, which any edit above them changes.
        function.name.split(" [line ").next().unwrap_or_default().to_owned()
    } else {
        without_suffixes(&NOISE.replace_all(&function.name, "")).to_owned()
    }
}

/// `libz` of `libz.so.1.2` or `libz-1a2b.so`. An executable's is empty.
fn library_name(module: &str) -> &str {
    let name = last_parts(module, 1);
    if name.contains(".so") { name.split(['.', '-']).next().unwrap_or_default() } else { "" }
}

fn library_of(function: &Function) -> &str {
    library_name(module_of_unnamed(&function.name).unwrap_or(&function.mapping.path))
}

fn last_parts(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}

/// For each file name, how many parts of a path it takes to tell such files apart within any run.
fn telling_depths<'a>(views: &[View<'a>]) -> FxHashMap<&'a str, usize> {
    let mut depths = FxHashMap::default();
    for view in views {
        let mut paths: Vec<_> = view.profile.functions.iter().map(|function| function.file.as_str()).collect();
        paths.retain(|path| in_package(path).is_none());
        // Paths with the longest common ending become neighbours.
        paths.sort_unstable_by(|left, right| left.rsplit('/').cmp(right.rsplit('/')));
        paths.dedup();
        for (index, path) in paths.iter().enumerate() {
            let shared = paths
                .get(index + 1)
                .map_or(0, |next| path.rsplit('/').zip(next.rsplit('/')).take_while(|(a, b)| a == b).count());
            let depth = depths.entry(last_parts(path, 1)).or_insert(1);
            *depth = (shared + 1).max(*depth);
        }
    }
    depths
}

/// The libraries that are not the same build in all runs. Without build ids, those that have little of
/// their unnamed code at the same addresses.
fn rebuilt_libraries<'a>(views: &[View<'a>]) -> FxHashSet<&'a str> {
    let has_ids =
        views.iter().all(|view| view.profile.functions.iter().any(|function| !function.mapping.build_id.is_empty()));
    let mut marks = FxHashMap::<&str, Vec<FxHashSet<&str>>>::default();
    for view in views {
        let identified = view.profile.functions.iter().filter(|function| !function.mapping.build_id.is_empty());
        let by_id =
            identified.map(|function| (library_name(&function.mapping.path), function.mapping.build_id.as_str()));
        let functions = view.profile.functions.iter().map(|function| function.name.as_str());
        let by_address = functions.filter_map(|name| Some((library_name(module_of_unnamed(name)?), name)));
        let mut of_run = FxHashMap::<_, FxHashSet<_>>::default();
        let mut add = |(library, mark)| _ = of_run.entry(library).or_default().insert(mark);
        if has_ids {
            by_id.for_each(&mut add)
        } else {
            by_address.for_each(&mut add)
        }
        of_run.into_iter().for_each(|(library, found)| marks.entry(library).or_default().push(found));
    }
    let differ = |left: &FxHashSet<&str>, right: &FxHashSet<&str>| {
        let (shared, fewer) = (left.intersection(right).count(), left.len().min(right.len()));
        if has_ids { shared < fewer } else { 2 * shared <= fewer }
    };
    marks
        .into_iter()
        .filter(|(_, runs)| runs.iter().any(|run| differ(run, &runs[0])))
        .map(|(library, _)| library)
        .collect()
}

/// Pairs each side's only unmatched function of a name, if its place is one that the other side
/// lacks: a script was renamed, or one build has no debug data. Gives the new id for the old.
fn moved_functions(keys: &Interner<Key<'_>>, sides: [&[Vec<u32>]; 2]) -> FxHashMap<u32, u32> {
    let ids = sides.map(|runs| runs.iter().flatten().copied().collect::<FxHashSet<u32>>());
    let files = [0, 1].map(|side| ids[side].iter().map(|&id| keys[id as usize].file).collect::<FxHashSet<_>>());
    let mut unmatched = FxHashMap::<_, [Vec<u32>; 2]>::default();
    for side in [0, 1] {
        for &id in ids[side].difference(&ids[1 - side]) {
            let key = &keys[id as usize];
            unmatched.entry((key.language, &key.name)).or_default()[side].push(id);
        }
    }
    let pair = |[old, new]: [Vec<u32>; 2]| {
        let (&[old], &[new]) = (&old[..], &new[..]) else { return None };
        let [before, after] = [old, new].map(|id| keys[id as usize].file);
        let are_both_unshared = !files[1].contains(before) && !files[0].contains(after);
        (are_both_unshared || before == after || before.is_empty() || after.is_empty()).then_some((old, new))
    };
    unmatched.into_values().filter_map(pair).collect()
}
