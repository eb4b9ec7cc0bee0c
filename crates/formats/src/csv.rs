//! Per-function totals for a spreadsheet.

use std::io::{self, Write};

use sampler_profile::entries::{Entry, Grain};
use sampler_profile::totals::{percent, top_totals};
use sampler_profile::view::View;

use super::extra_columns::ExtraColumns;
use super::text::printable;
use crate::Format;

impl Format {
    pub const CSV: Self = Self {
        options: &["show", "lines", "addresses", "threads", "by", "sort", "top"],
        ..Self::new("csv", "Per-function totals, for a spreadsheet", &[".csv"], write)
    };
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    // Built in memory, because the crate's errors would hide a closed pipe.
    let mut table = csv::Writer::from_writer(Vec::new());
    let extra = ExtraColumns::new(view);
    let titles = ["name", "file", "module", "self", "self_percent", "total", "total_percent"].map(String::from);
    let more = extra
        .titles()
        .into_iter()
        .flat_map(|title| ["self", "total"].map(|side| no_formula(&format!("{title} {side}"))));
    let parts = [("line", view.options.lines), ("address", view.options.addresses), ("thread", view.shows_threads)];
    let part_titles = parts.iter().filter(|part| part.1).map(|part| part.0.to_owned());
    table.write_record(titles.into_iter().chain(more).chain(part_titles))?;
    let whole = view.total();
    for row in top_totals(view, Grain::Parts) {
        let function = view.function(row.function());
        let names =
            [&function.name, &function.file, &view.module_display_name(row.function())].map(|text| no_formula(text));
        let costs = [row.own, row.total].map(|cost| [cost.to_string(), format!("{:.2}", percent(cost, whole))]);
        let Entry { frame, thread } = row.entry;
        let cells = [view.line_of(frame).map(|line| line.to_string()), view.address_of(frame), thread.map(no_formula)];
        let cells = cells.into_iter().zip(parts).filter(|(_, part)| part.1).map(|(cell, _)| cell.unwrap_or_default());
        let figures = costs.into_iter().chain(extra.cells(row.entry)).flatten();
        table.write_record(names.into_iter().chain(figures).chain(cells))?;
    }
    out.write_all(&table.into_inner().map_err(|error| error.into_error())?)
}

fn no_formula(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into_owned() }
}
