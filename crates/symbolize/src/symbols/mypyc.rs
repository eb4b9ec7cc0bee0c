//! The symbols of Python functions that mypyc compiled.
//!
//! mypyc turns a generator or an inner function into a class, whose name joins the function's own name and
//! those around it with `_`. Only the module's other functions tell where each of those names ends.

use std::collections::BTreeSet;

use super::calls::Layer;

pub(super) const BODY: &str = "CPyDef_";
const ENTRY: &str = "CPyPy_";
const MAX_SPLITS: usize = 32;

/// The [`dotted`] names of a module's functions.
pub(super) type Functions = BTreeSet<String>;

/// Three underscores stand for a dot, unless `3_` follows: then they are the name's own.
pub(super) fn dotted(path: &str) -> String {
    path.split("___3_").map(|part| part.replace("___", ".")).collect::<Vec<_>>().join("___")
}

/// `calc.Mill.grind` of `CPyDef_calc___Mill___grind`. The module is there only if several were compiled together.
pub(super) fn demangle<'a>(symbol: &str, functions: impl FnOnce() -> &'a Functions) -> Option<(String, Layer)> {
    let (name, layer) = match symbol.strip_prefix(BODY) {
        Some(path) => (dotted(path), Layer::Body),
        None => (dotted(symbol.strip_prefix(ENTRY)?), Layer::Entry),
    };
    if let Some(module) = name.strip_suffix("__top_level__") {
        return Some((format!("{module}<module>"), layer));
    }
    let class = match name.rsplit_once('.') {
        Some((class, "__call__")) => class.strip_suffix("_obj").zip(Some(layer)),
        Some((class, "__mypyc_generator_helper__")) => class.strip_suffix("_gen").zip(Some(layer)),
        Some((class, "__next__" | "send" | "throw")) => class.strip_suffix("_gen").zip(Some(layer.max(Layer::Wrapper))),
        _ => None,
    };
    let original = class.and_then(|(class, layer)| Some((function_of(class, functions())?, layer)));
    Some(original.unwrap_or((name, layer)))
}

/// `Mill.each` of `each_Mill`, and `Mill.each.inner` of `inner_each_Mill`.
fn function_of(class: &str, functions: &Functions) -> Option<String> {
    let (module, joined) = class.split_at(class.rfind('.').map_or(0, |dot| dot + 1));
    let known = |joined: &str| {
        let methods = splits(joined).map(|(method, class)| format!("{module}{class}.{method}"));
        methods.chain([format!("{module}{joined}")]).find(|name| functions.contains(name))
    };
    known(joined).or_else(|| {
        let (name, outer) = splits(joined).find_map(|(name, outer)| Some((name, known(outer)?)))?;
        Some(format!("{outer}.{}", if name.starts_with("__mypyc_lambda__") { "<lambda>" } else { name }))
    })
}

fn splits(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('_').take(MAX_SPLITS).map(|(at, _)| (&text[..at], &text[at + 1..]))
}
