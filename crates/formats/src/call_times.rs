//! How long each call of a span or traced function took, as plain text.

use std::io::{self, Write};

use sampler_profile::view::View;

use crate::text::printable;

/// For a view of the traced calls. Those that took longest in all come first.
pub(super) fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let spreads = view.profile.markers.spreads();
    let totals =
        sampler_profile::totals::totals(view).into_iter().map(|row| (row.total, view.function(row.function())));
    let mut rows: Vec<_> = totals
        .filter_map(|(total, function)| Some((total, function, spreads.get(&(&*function.name, &*function.file))?)))
        .collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    if !rows.is_empty() {
        writeln!(out, "\nmilliseconds for each call, with its awaits")?;
        writeln!(out, "{:>9} {:>10} {:>10} {:>10} {:>10}  function", "count", "mean", "median", "p99", "max")?;
    }
    for (_, function, spread) in rows {
        write!(out, "{:>9}", spread.calls)?;
        let times = [spread.mean_seconds, spread.median_seconds, spread.p99_seconds, spread.max_seconds];
        times.iter().try_for_each(|seconds| write!(out, " {:>10.3}", seconds * 1e3))?;
        writeln!(out, "  {}", printable(&function.name))?;
    }
    Ok(())
}
