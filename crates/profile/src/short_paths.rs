//! Shortens source paths for display, without making two files look like one.

use rustc_hash::{FxHashMap, FxHashSet};

/// Each takes a pass over all paths, so past this many the whole path is shown.
const MOST_PARENTS: usize = 32;

/// The name of each path: a Python library's path within its library folder, any other file's
/// name, and then as many parent folders as it takes to tell it from the rest.
/// With `keeps_relative`, relative paths count as names already, as those of a folded file are.
pub fn shorten<'a>(paths: impl Iterator<Item = &'a str>, keeps_relative: bool) -> FxHashMap<&'a str, &'a str> {
    let first_guess = |path: &'a str| if keeps_relative && !path.starts_with('/') { path } else { shortest(path) };
    let mut short_paths: FxHashMap<_, _> = paths.map(|path| (path, first_guess(path))).collect();
    let mut parents = 0;
    loop {
        parents += 1;
        let mut seen = FxHashSet::default();
        let shared: FxHashSet<&str> =
            short_paths.values().copied().filter(|short_path| !seen.insert(*short_path)).collect();
        if shared.is_empty() {
            return short_paths;
        }
        for (path, short_path) in short_paths.iter_mut().filter(|(_, short_path)| shared.contains(**short_path)) {
            *short_path = if parents > MOST_PARENTS { path } else { with_parent(path, short_path) };
        }
    }
}

/// A Python library's path within its folder of libraries.
pub fn in_package(path: &str) -> Option<&str> {
    let installed = ["/site-packages/", "/dist-packages/"].into_iter().find_map(|folder| path.rsplit_once(folder));
    let standard = || ["/lib/python3", "/lib64/python3"].into_iter().find_map(|folder| path.rsplit_once(folder));
    installed.or_else(|| standard()?.1.split_once('/')).map(|(_, within)| within)
}

fn shortest(path: &str) -> &str {
    match (in_package(path), path.rsplit_once('/')) {
        (Some(within), _) => within,
        _ if path.starts_with('<') => path,
        (_, Some((_, name @ ("__init__.py" | "__main__.py" | "mod.rs")))) => with_parent(path, name),
        (_, Some((_, name))) => name,
        _ => path,
    }
}

fn with_parent<'a>(path: &'a str, short_path: &str) -> &'a str {
    let folders = &path[..path.len() - short_path.len()];
    &path[folders.strip_suffix('/').and_then(|folders| folders.rfind('/')).map_or(0, |slash| slash + 1)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_short_and_distinct() {
        let cases = [
            ("/srv/app.py", "app.py"),
            ("/srv/shop/util.py", "shop/util.py"),
            ("/srv/mail/util.py", "mail/util.py"),
            ("util.py", "util.py"),
            ("/util.py", "/util.py"),
            ("/srv/shop/__init__.py", "shop/__init__.py"),
            ("/usr/lib/python3.11/json/decoder.py", "json/decoder.py"),
            ("/env/lib/python3.12/site-packages/numpy/core.py", "numpy/core.py"),
            ("<frozen importlib._bootstrap>", "<frozen importlib._bootstrap>"),
        ];
        assert_eq!(shorten(cases.iter().map(|case| case.0), false), cases.into_iter().collect());
    }
}
