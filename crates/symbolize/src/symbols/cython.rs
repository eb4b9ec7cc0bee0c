//! The symbols of functions that Cython compiled.
//!
//! A symbol is a prefix, each scope as its length, its name and `_`, and then the function's name. A
//! `def` function has a counter before that name, which can look like a length: `4load_data` is the
//! function `load_data`, or the method `data` of the class `load`. Its Python entry point, which has the
//! next number, tells which.

use std::collections::BTreeSet;

use super::calls::Layer;

pub(super) const PREFIX: &str = "__pyx_";
pub(super) const ENTRY: &str = "__pyx_pw_";
const LAMBDA: &str = "__pyx_lambda_funcdef_";
const MAX_SCOPES: usize = 32;

/// The symbols of a module's entry points, each without [`ENTRY`].
pub(super) type Entries = BTreeSet<String>;

/// One way to read a symbol.
struct Reading<'a> {
    scopes: Vec<&'a str>,
    /// The scopes as the symbol has them.
    head: &'a str,
    counter: Option<u32>,
    name: &'a str,
}

impl Reading<'_> {
    fn path_to(&self, name: &str) -> String {
        let name = name.strip_prefix(LAMBDA).unwrap_or(name);
        self.scopes.iter().copied().chain([name]).collect::<Vec<_>>().join(".")
    }
}

fn split_number(text: &str) -> (Option<u32>, &str) {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (digits.parse().ok(), rest)
}

/// The one with the most scopes comes first.
fn readings(text: &str) -> Vec<Reading<'_>> {
    let (mut found, mut scopes, mut rest) = (Vec::new(), Vec::new(), text);
    while let (Some(length), after) = split_number(rest)
        && let Some((scope, after)) = after.split_at_checked(length as usize)
        && let Some(after) = after.strip_prefix('_').filter(|after| !after.is_empty() && scopes.len() < MAX_SCOPES)
    {
        scopes.push(scope);
        rest = after;
        let (counter, name) = split_number(rest);
        found.push(Reading { scopes: scopes.clone(), head: &text[..text.len() - rest.len()], counter, name });
    }
    found.reverse();
    found
}

/// A function with fused types has a copy for each, such as `__pyx_fuse_1_0__pyx_f_...`.
fn without_fusion(symbol: &str) -> &str {
    let is_index = |character: char| character.is_ascii_digit() || character == '_';
    let Some(rest) = symbol.strip_prefix("__pyx_fuse_") else { return symbol };
    let indexes = rest.len() - rest.trim_start_matches(is_index).len();
    &rest[indexes.saturating_sub(2)..]
}

/// `kern.Mill.grind` of `__pyx_f_4kern_4Mill_grind`. `None` for Cython's own helpers.
pub(super) fn demangle(symbol: &str, entries: &Entries) -> Option<(String, Layer)> {
    let symbol = without_fusion(symbol);
    if let Some(module) = symbol.strip_prefix("__pyx_pymod_exec_") {
        return Some((format!("{module}.<module>"), Layer::Body));
    }
    if let Some(rest) = symbol.strip_prefix(LAMBDA) {
        // Its scopes are in its own symbol, or else only in that of its entry point.
        let entry = entries.iter().find(|entry| entry.ends_with(symbol));
        let reading = readings(entry.map_or(rest, |entry| entry)).into_iter().next();
        return Some((reading.map_or_else(|| rest.to_owned(), |reading| reading.path_to(reading.name)), Layer::Body));
    }
    let (kind, rest) = symbol.strip_prefix(PREFIX)?.split_once('_')?;
    let readings = readings(rest);
    let greediest = readings.first()?;
    let (reading, layer) = match kind {
        "f" => (greediest, Layer::Body),
        "pw" => (readings.iter().find(|reading| reading.counter.is_some()).unwrap_or(greediest), Layer::Entry),
        "pf" => {
            let has_entry = |Reading { head, counter, name, .. }: &&Reading<'_>| {
                entries.contains(&format!("{head}{}{name}", u64::from(counter.unwrap_or(0)) + 1))
            };
            (readings.iter().find(has_entry).unwrap_or(greediest), Layer::Wrapper)
        }
        "getprop" => return Some((format!("{}.__get__", greediest.path_to(greediest.name)), Layer::Slot)),
        "setprop" => return Some((format!("{}.__set__", greediest.path_to(greediest.name)), Layer::Slot)),
        "gb" => return Some((greediest.path_to(generator_name(greediest, entries).unwrap_or("genexpr")), Layer::Body)),
        _ => return None,
    };
    // The wrappers of a fused `cpdef` function have its whole symbol for a name.
    let fused =
        without_fusion(reading.name).strip_prefix("__pyx_f_").and_then(|rest| self::readings(rest).into_iter().next());
    let reading = fused.as_ref().unwrap_or(reading);
    Some((reading.path_to(reading.name), layer))
}

/// A generator's body is only numbered. The function that makes it has the number before.
fn generator_name<'a>(body: &Reading<'_>, entries: &'a Entries) -> Option<&'a str> {
    let start = format!("{}{}", body.head, body.counter?.checked_sub(1)?);
    let mut candidates = entries.range(start.clone()..).take_while(|entry| entry.starts_with(&start));
    candidates.find_map(|entry| {
        let reading = readings(entry).into_iter().find(|reading| reading.counter.is_some())?;
        (reading.head == body.head && reading.name.len() + start.len() == entry.len()).then_some(reading.name)
    })
}
