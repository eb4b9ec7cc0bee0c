//! The source lines of functions, each with its cost.

pub(crate) mod annotate;
mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::totals::percent;
use sampler_profile::view::{Options, View};

use self::files::text;
pub(crate) use self::files::{recorded_text, shortened};
use super::table::describe;
use super::text::printable;

/// Lines shown on each side of one that has a cost.
pub(crate) const CONTEXT: u32 = 2;

/// Self and total, by line. Line 0 stands for those that are not known.
type Costs = BTreeMap<u64, [u64; 2]>;

pub(super) fn write(view: &View<'_>, pattern: &Regex, out: &mut dyn Write) -> io::Result<()> {
    let options = Options { lines: true, addresses: false, ..view.options.clone() };
    let view = View::new(view.profile, &options);
    let (whole, mut last_read) = (view.total(), None);
    for (function, costs) in costs_by_line(&view, pattern) {
        let path = &view.function(function).file;
        let (_, text) = match last_read.take() {
            Some((last, text)) if last == path => last_read.insert((path, text)),
            _ => last_read.insert((path, text(view.profile, path))),
        };
        write!(out, "\nsource of {}", describe(&view, function))?;
        match text {
            _ if path.is_empty() => writeln!(out)?,
            Ok(_) => writeln!(out, " in {}", printable(path))?,
            Err(reason) => writeln!(out, " in {} (no text: {reason})", printable(path))?,
        }
        let lines: Vec<_> = text.as_deref().unwrap_or_default().lines().collect();
        let text_of = |number: u64| lines.get(number.checked_sub(1)? as usize);
        let around = costs
            .keys()
            .filter(|&&line| line > 0)
            .flat_map(|line| line.saturating_sub(CONTEXT.into())..=line + u64::from(CONTEXT));
        let numbers: BTreeSet<_> =
            around.filter(|&line| text_of(line).is_some()).chain(costs.keys().copied()).collect();
        writeln!(out, "{:>9} {:>6} {:>9} {:>6} {:>6}", "self", "%", "total", "%", "line")?;
        for number in numbers {
            let cells =
                costs.get(&number).map(|costs| costs.map(|cost| format!("{cost:>9} {:>6.1}", percent(cost, whole))));
            let [own, total] = cells.unwrap_or_default();
            let shown = shortened(text_of(number).unwrap_or(&""));
            let number = if number == 0 { "?".to_owned() } else { number.to_string() };
            let row = format!("{own:>16} {total:>16} {number:>6}  {shown}");
            writeln!(out, "{}", row.trim_end())?;
        }
    }
    Ok(())
}

/// For each function that matches, with the costliest first.
fn costs_by_line(view: &View<'_>, pattern: &Regex) -> Vec<(u32, Costs)> {
    let mut functions: FxHashMap<_, _> = view.matching(pattern).map(|function| (function, Costs::new())).collect();
    let mut counted = FxHashSet::default();
    for (stack, value) in &view.stacks {
        counted.clear();
        for (depth, frame) in stack.frames.iter().rev().enumerate() {
            if let Some(costs) = functions.get_mut(&frame.function).filter(|_| counted.insert(*frame)) {
                let [own, total] = costs.entry(frame.detail).or_default();
                *own += if depth == 0 { *value } else { 0 };
                *total += value;
            }
        }
    }
    let mut functions: Vec<_> = functions.into_iter().filter(|(_, costs)| !costs.is_empty()).collect();
    functions.sort_by_cached_key(|(function, costs)| {
        (std::cmp::Reverse(costs.values().map(|[_, total]| *total).max()), *function)
    });
    functions
}
