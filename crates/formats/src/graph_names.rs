//! Names for formats whose readers take two functions of one name for the same function.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::Function;

use super::text::printable;

/// Each function's name. Those that share a name, and whose indexes have one `scope`, get their file
/// or library after it in brackets, and failing that a number.
pub(super) fn distinct_names<S: Hash + Eq>(functions: &[&Function], scope: impl Fn(usize) -> S) -> Vec<String> {
    let mut names: Vec<_> = functions.iter().map(|function| one_line(&function.name)).collect();
    let mut namesakes = FxHashMap::<_, Vec<usize>>::default();
    for (index, name) in names.iter().enumerate() {
        namesakes.entry((name.clone(), scope(index))).or_default().push(index);
    }
    let places: [fn(&Function) -> &str; 3] = [
        |function| function.file.rsplit('/').next().unwrap_or_default(),
        |function| &function.file,
        |function| function.mapping.file_name(),
    ];
    for group in namesakes.values().filter(|group| group.len() > 1) {
        let place = places.iter().find(|place| {
            let mut seen = FxHashSet::default();
            group.iter().all(|&index| seen.insert(printable(place(functions[index]))))
        });
        for (order, &index) in group.iter().enumerate() {
            match place.map(|place| printable(place(functions[index]))) {
                Some(place) if place.is_empty() => {}
                Some(place) => names[index] += &format!(" ({place})"),
                None => names[index] += &format!(" #{}", order + 1),
            }
        }
    }
    names
}

/// Takes off the place that [`distinct_names`] added.
pub(super) fn without_place<'a>(name: &'a str, file: &str, module: &str) -> &'a str {
    let split = name.strip_suffix(')').and_then(|name| name.rsplit_once(" ("));
    let is_place = |place: &str| !place.is_empty() && (file.ends_with(place) || module.ends_with(place));
    split.filter(|(_, place)| is_place(place)).map_or(name, |(name, _)| name)
}

/// Never empty, and with no space at either end.
pub(super) fn one_line(text: &str) -> String {
    Some(printable(text).trim()).filter(|text| !text.is_empty()).unwrap_or("???").to_owned()
}

pub(super) fn is_python_source(file: &str) -> bool {
    [".py", ".pyw"].iter().any(|ending| file.ends_with(ending))
        || ["<frozen ", "<string>", "<stdin>"].iter().any(|start| file.starts_with(start))
}
