//! Per-function totals as plain text, for the terminal, and for `.txt` below the run's facts and health.

use std::io::{self, Write};

use indexmap::IndexMap;
use sampler_profile::entries::Grain;
use sampler_profile::totals::{calls, first_totals, percent};
use sampler_profile::view::{Frame, Sort, View};

use super::extra_columns::ExtraColumns;
use super::text::printable;
use super::{call_times, facts, health, source, tree};
use crate::Format;

impl Format {
    pub const TEXT: Self = Self {
        options: &[
            "show",
            "lines",
            "addresses",
            "threads",
            "by",
            "sort",
            "top",
            "callers",
            "callees",
            "source",
            "annotate",
            "tree",
            "tag",
        ],
        ..Self::new("txt", "Per-function totals, as a table", &[".txt"], write_report)
    };
}

/// A longer name pushes its own row aside, and not all the others.
const WIDEST_THREAD_CHARS: usize = 32;

fn write_report(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    facts::write(view, out)?;
    health::write(view.profile, out)?;
    view.profile.warnings().iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))?;
    writeln!(out)?;
    match view.options.tree_cutoff_percent {
        Some(cutoff) => tree::write(view, cutoff, out).and_then(|()| write_calls(view, out))?,
        None => write_totals(view, usize::MAX, out)?,
    }
    if view.profile.call_graph.is_some() {
        call_times::write(view, out)?;
    }
    view.options.source.iter().try_for_each(|pattern| source::write(view, pattern, out))?;
    view.options.annotate.iter().try_for_each(|pattern| source::annotate::write(view, pattern, out))
}

/// What the view's values are, such as `samples of cycles`.
pub(super) fn measure(view: &View<'_>) -> String {
    let (unit, event) = (view.unit(), &view.event.name);
    let text = match view.event.role {
        _ if unit == event || unit.is_empty() => event.clone(),
        role if role.is_memory() => format!("{event} {unit}"),
        _ => format!("{unit} of {event}"),
    };
    printable(&text).into_owned()
}

pub(super) fn describe(view: &View<'_>, function: u32) -> String {
    describe_frame(view, Frame { function, detail: 0 })
}

fn describe_frame(view: &View<'_>, frame: Frame) -> String {
    let (label, module) = (view.display_name(frame), view.module_display_name(frame.function));
    let text = if view.address_of(frame).is_some() {
        format!("{label}  in {}", view.function(frame.function).name)
    } else if label.contains(&module) && label.starts_with('[') || module.is_empty() || module.starts_with("[k") {
        label.into_owned()
    } else {
        format!("{label}  [{}]", module.trim_matches(['[', ']']))
    };
    printable(&text).into_owned()
}

/// At most `most` functions, and then the callers and callees that were asked for.
pub fn write_totals(view: &View<'_>, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (whole, extra) = (view.total(), ExtraColumns::new(view));
    let (side, side_name) = if view.options.sort == Sort::Own { (0, "self") } else { (1, "total") };
    let titles = ["self", "%", "total", "%"].map(String::from).into_iter();
    let mut lines = vec![(titles.chain(extra.titles()).collect::<Vec<_>>(), "thread".into(), "function".to_owned())];
    for row in first_totals(view, Grain::Parts, most) {
        let costs = [row.own, row.total].map(|cost| [cost.to_string(), format!("{:.1}", percent(cost, whole))]);
        let more = extra.cells(row.entry).into_iter().map(|mut sides| std::mem::take(&mut sides[side]));
        let thread = printable(row.entry.thread.unwrap_or_default());
        lines.push((costs.into_iter().flatten().chain(more).collect(), thread, describe_frame(view, row.entry.frame)));
    }
    let least = |column: usize| [9, 6, 9, 6].get(column).copied().unwrap_or(0);
    let widest =
        |column: usize| lines.iter().map(|(cells, ..)| cells[column].chars().count() + usize::from(column > 3)).max();
    let widths: Vec<_> = (0..lines[0].0.len()).map(|column| widest(column).unwrap_or(0).max(least(column))).collect();
    if widths.len() > 4 {
        writeln!(out, "{}; the columns after them give each event's {side_name} cost", measure(view))?;
    } else if view.unit() != "samples" {
        writeln!(out, "{}", measure(view))?;
    }
    let thread_width =
        lines.iter().map(|(_, thread, _)| thread.chars().count()).max().unwrap_or(0).min(WIDEST_THREAD_CHARS);
    for (cells, thread, function) in &lines {
        cells.iter().zip(&widths).try_for_each(|(cell, width)| write!(out, "{:>width$} ", printable(cell)))?;
        if view.shows_threads {
            write!(out, " {thread:thread_width$} ")?;
        }
        writeln!(out, " {function}")?;
    }
    write_calls(view, out)
}

/// What `--callers` and `--callees` ask for.
fn write_calls(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let whole = view.total();
    for (title, pattern, side) in [("callers", &view.options.callers, 1), ("callees", &view.options.callees, 0)] {
        let Some(pattern) = pattern else { continue };
        let mut is_named = vec![false; view.profile.functions.len()];
        view.matching(pattern).for_each(|function| is_named[function as usize] = true);
        let mut lists = IndexMap::<u32, Vec<(u32, u64)>>::new();
        for call in calls(view, |caller, callee| is_named[[caller, callee][side] as usize]) {
            let pair = [call.caller, call.callee];
            lists.entry(pair[side]).or_default().push((pair[1 - side], call.value));
        }
        for (function, list) in lists {
            writeln!(out, "\n{title} of {}", describe(view, function))?;
            for (other, value) in list {
                writeln!(out, "{value:>9} {:>6.1}  {}", percent(value, whole), describe(view, other))?;
            }
        }
    }
    Ok(())
}
