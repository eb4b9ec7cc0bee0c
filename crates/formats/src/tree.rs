//! The call tree as text, with the costliest branches first.

use std::cmp::Reverse;
use std::io::{self, Write};

use sampler_profile::totals::percent;
use sampler_profile::view::View;

use super::rows::Rows;
use super::text::printable;

/// Deeper than this, the indentation starts again and the depth is given as a number.
const MOST_INDENTS: usize = 50;

struct Branch<'a> {
    holds: Holds<'a>,
    depth: usize,
    total: u64,
}

enum Holds<'a> {
    /// Those that share their first `depth + 1` names.
    Rows(&'a [(Vec<u32>, u64)]),
    /// So many branches that are each too small to show.
    SmallBranches(usize),
}

pub(super) fn write(view: &View<'_>, cutoff_percent: f64, out: &mut dyn Write) -> io::Result<()> {
    let Rows { display_names, rows } = Rows::new(view, |text| printable(text).into_owned());
    let whole = view.total();
    let is_small = |branch: &Branch<'_>| percent(branch.total, whole) < cutoff_percent;
    let width = whole.to_string().len().max(9);
    writeln!(out, "{:>width$} {:>6} {:>width$} {:>6}  call tree", "self", "%", "total", "%")?;
    let mut pending = children(&rows, 0, is_small);
    while let Some(Branch { holds, depth, total }) = pending.pop() {
        let (own, display_name) = match holds {
            Holds::Rows(rows) => {
                pending.extend(children(rows, depth + 1, is_small));
                let (first, value) = &rows[0];
                (Some(if first.len() == depth + 1 { *value } else { 0 }), display_names[first[depth] as usize].clone())
            }
            Holds::SmallBranches(count) => (None, format!("({count} more, each below {cutoff_percent}%)")),
        };
        match own {
            Some(own) => write!(out, "{own:>width$} {:>6.1}", percent(own, whole))?,
            None => write!(out, "{:width$} {:6}", "", "")?,
        }
        let indent = "  ".repeat(depth % MOST_INDENTS);
        let level = if depth < MOST_INDENTS { String::new() } else { format!("[{depth}] ") };
        writeln!(out, " {total:>width$} {:>6.1}  {indent}{level}{display_name}", percent(total, whole))?;
    }
    Ok(())
}

/// The one to show first comes last.
fn children<'a>(rows: &'a [(Vec<u32>, u64)], depth: usize, is_small: impl Fn(&Branch<'_>) -> bool) -> Vec<Branch<'a>> {
    let groups = rows.chunk_by(|left, right| left.0.get(depth) == right.0.get(depth));
    let branches = groups.filter(|rows| rows[0].0.len() > depth).map(|rows| Branch {
        holds: Holds::Rows(rows),
        depth,
        total: rows.iter().map(|row| row.1).sum(),
    });
    let (small, mut shown): (Vec<_>, Vec<_>) = branches.partition(is_small);
    shown.sort_by_key(|branch| Reverse(branch.total));
    if !small.is_empty() {
        shown.push(Branch {
            holds: Holds::SmallBranches(small.len()),
            depth,
            total: small.iter().map(|branch| branch.total).sum(),
        });
    }
    shown.reverse();
    shown
}
