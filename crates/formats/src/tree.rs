//! The call tree as text, with the costliest branches first.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashSet;
use sampler_profile::totals::percent;
use sampler_profile::view::View;

use super::rows::Rows;
use super::text::printable;

/// Deeper than this, the indentation starts again and the level is given as a number.
const MOST_INDENTS: usize = 50;
/// A shorter run of frames is not worth a line that says it is left out.
const FEWEST_PASSING_FRAMES: usize = 3;

/// The rows that share their first `depth + 1` names.
#[derive(Clone, Copy)]
struct Branch<'a> {
    rows: &'a [(Vec<u32>, u64)],
    depth: usize,
    total: u64,
}

enum Entry<'a> {
    Branch(Branch<'a>),
    /// So many branches that are each too small to show, and their total.
    Small(usize, u64),
    /// So many frames of libraries that only pass their cost on to this branch.
    Passing(usize, Branch<'a>),
}

struct Tree {
    whole: u64,
    cutoff_percent: f64,
    /// By name, whether it is a function that is not the user's own.
    is_library: Vec<bool>,
}

pub(super) fn write(view: &View<'_>, cutoff_percent: f64, out: &mut dyn Write) -> io::Result<()> {
    let Rows { display_names, rows } = Rows::new(view, |text| printable(text).into_owned());
    let (whole, is_own) = (view.total(), view.own_functions());
    let frames: FxHashSet<_> = view.stacks.keys().flat_map(|stack| stack.frames.iter().copied()).collect();
    let of_libraries = frames.into_iter().filter(|frame| {
        // A bare name in folded stacks may be anyone's.
        let function = view.function(frame.function);
        let has_origin = !function.file.is_empty() || !function.mapping.path.is_empty();
        has_origin && !is_own[frame.function as usize]
    });
    let library_names: FxHashSet<_> = of_libraries.map(|frame| view.display_name(frame)).collect();
    let is_library = display_names.iter().map(|name| library_names.contains(name.as_str())).collect();
    let tree = Tree { whole, cutoff_percent, is_library };

    let width = whole.to_string().len().max(9);
    writeln!(out, "{:>width$} {:>6} {:>width$} {:>6}  call tree", "self", "%", "total", "%")?;
    let mut pending: Vec<_> = tree.entries(&rows, 0).into_iter().map(|entry| (entry, 0)).collect();
    while let Some((entry, level)) = pending.pop() {
        let (own, total, text) = match entry {
            Entry::Branch(branch) => {
                pending.extend(tree.below(branch).into_iter().map(|entry| (entry, level + 1)));
                let (first, value) = &branch.rows[0];
                let own = if first.len() == branch.depth + 1 { *value } else { 0 };
                (Some(own), branch.total, display_names[branch.name()].clone())
            }
            Entry::Small(count, total) => (None, total, format!("({count} more, each below {cutoff_percent}%)")),
            Entry::Passing(count, branch) => {
                pending.push((Entry::Branch(branch), level + 1));
                (None, branch.total, format!("(through {count} frames)"))
            }
        };
        match own {
            Some(own) => write!(out, "{own:>width$} {:>6.1}", percent(own, whole))?,
            None => write!(out, "{:width$} {:6}", "", "")?,
        }
        let indent = "  ".repeat(level % MOST_INDENTS);
        let number = if level < MOST_INDENTS { String::new() } else { format!("[{level}] ") };
        writeln!(out, " {total:>width$} {:>6.1}  {indent}{number}{text}", percent(total, whole))?;
    }
    Ok(())
}

impl Branch<'_> {
    fn name(&self) -> usize {
        self.rows[0].0[self.depth] as usize
    }
}

impl Tree {
    fn is_small(&self, value: u64) -> bool {
        percent(value, self.whole) < self.cutoff_percent
    }

    /// The one to show first comes last.
    fn entries<'a>(&self, rows: &'a [(Vec<u32>, u64)], depth: usize) -> Vec<Entry<'a>> {
        let groups = rows.chunk_by(|left, right| left.0.get(depth) == right.0.get(depth));
        let branches = (groups.filter(|rows| rows[0].0.len() > depth)).map(|rows| Branch {
            rows,
            depth,
            total: rows.iter().map(|row| row.1).sum(),
        });
        let (small, mut shown): (Vec<_>, Vec<_>) = branches.partition(|branch| self.is_small(branch.total));
        shown.sort_by_key(|branch| Reverse(branch.total));
        let rest =
            (!small.is_empty()).then(|| Entry::Small(small.len(), small.iter().map(|branch| branch.total).sum()));
        shown.into_iter().map(Entry::Branch).chain(rest).rev().collect()
    }

    /// What a branch calls. Of a run of library frames that pass on all but a small part, the first and the last
    /// are shown: the one that the user called, and the one that does something.
    fn below<'a>(&self, branch: Branch<'a>) -> Vec<Entry<'a>> {
        let next = |last: &Branch<'a>| match self.entries(last.rows, last.depth + 1).pop() {
            Some(Entry::Branch(next)) if self.is_library[last.name()] && self.is_small(last.total - next.total) => {
                Some(next)
            }
            _ => None,
        };
        let last = std::iter::successors(Some(branch), next).last().unwrap_or(branch);
        match (last.depth - branch.depth).saturating_sub(1) {
            passing @ FEWEST_PASSING_FRAMES.. => vec![Entry::Passing(passing, last)],
            _ => self.entries(branch.rows, branch.depth + 1),
        }
    }
}
