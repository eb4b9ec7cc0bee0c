//! Per-function totals for a spreadsheet.

use std::io::{self, Write};

use super::extra_columns::ExtraColumns;
use super::text::printable;
use crate::profile::totals::{percent, totals};
use crate::profile::view::View;

pub(super) fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    // Built in memory, because the crate's errors would hide a closed pipe.
    let mut table = csv::Writer::from_writer(Vec::new());
    let extra = ExtraColumns::new(view);
    let titles = ["name", "file", "module", "self", "self_percent", "total", "total_percent"].map(String::from);
    let more = extra
        .titles()
        .into_iter()
        .flat_map(|title| ["self", "total"].map(|side| no_formula(&format!("{title} {side}"))));
    table.write_record(titles.into_iter().chain(more))?;
    let whole = view.total();
    for row in totals(view) {
        let function = view.function(row.function);
        let names = [&function.name, &function.file, function.module_name()].map(no_formula);
        let costs = [row.own, row.total].map(|cost| [cost.to_string(), format!("{:.2}", percent(cost, whole))]);
        table.write_record(names.iter().chain(costs.as_flattened()).chain(extra.cells(row.function).as_flattened()))?;
    }
    out.write_all(&table.into_inner().map_err(|error| error.into_error())?)
}

fn no_formula(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into_owned() }
}
