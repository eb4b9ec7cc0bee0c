// The columns of the function table, and one function's panel.

const MOST_NEIGHBOURS = 200;

function shareCell(kind, part, whole) {
  const cell = element(`td.figure.share.${kind}`, percentText(part, whole));
  cell.style.setProperty("--share", `${(100 * part) / (whole || 1)}%`);
  return cell;
}

/** Whether events get columns. A lone event's would mostly repeat Self and Total. */
const hasEventColumns = ({ events }) => events.length > 1 || (events[0].isCounted && events[0].weightOfOne > 1);

/** `side` picks between self and total for the events' columns and the ratios. */
function functionColumns(totals, side) {
  const { profile, event, total } = totals.selection;
  const { functions } = profile;
  const figure = (title, key, text) => ({ title, key, cell: (row) => element("td.figure", text(key(row))) });
  const costs = ["Self", "Total"].flatMap((title, side) => {
    const key = (row) => totals.value[side][row];
    const share = { title: "", cell: (row) => shareCell(functions[row].kind, key(row), total) };
    return [figure(title, key, (value) => valueText(event, value)), share];
  });
  const name = nameColumn(functions);
  if (!hasEventColumns(profile)) return [name, ...costs];
  const events = profile.events.map((event, index) =>
    figure(event.name, (row) => totals.weight[index][side][row], (weight) => weightText(event, weight)))
    .filter((_, index) => !profile.events[index].isDerived);
  const ratios = profile.ratios.map((ratio) =>
    figure(ratio.name, (row) => totals.ratio(ratio, side, row), (value) => (Number.isNaN(value) ? "–" : value.toFixed(2))));
  return [name, ...costs, ...events, ...ratios];
}

/** `on` has `choose(function)` and `find(function)`. */
function showNeighbours(totals, index, on) {
  const { profile, event, total } = totals.selection;
  const entry = profile.functions[index];
  if (!entry) return byId("neighbours").replaceChildren(element("p.none", "Choose a function to see its callers."));
  const [own, whole] = totals.value.map((values) => values[index]);
  const about = element(
    "div.about",
    element("h2", element(`span.dot.${entry.kind}`), entry.title),
    element("p.muted", originOf(entry)),
    element(
      "p",
      `${percentText(own, total)} self · ${percentText(whole, total)} total · `,
      linkButton("Find in the graph", () => on.find(index)),
    ),
  );
  const lists = totals.neighbours(index).flatMap((rows, position) => {
    const columns = [
      { title: ["Callers", "Callees"][position], isName: true, cell: ([other]) => nameCell(profile.functions[other]) },
      { title: "", cell: ([, value]) => element("td.figure", valueText(event, value)) },
      { title: "Share", cell: ([, value]) => element("td.figure.muted", percentText(value, whole)) },
    ];
    const lines = rows.slice(0, MOST_NEIGHBOURS).map((row) => choosableRow(columns, row, ([other]) => on.choose(other)));
    const head = element("thead", element("tr", ...columns.map((column) => columnHeading(column, column.title))));
    const listed = rows.reduce((sum, [, value]) => sum + value, 0);
    const notes = [
      rows.length > lines.length && `and ${countText(rows.length - lines.length)} more`,
      ...explainSum(position === 0, listed, own, whole),
    ];
    return [element("table.calls", head, element("tbody", ...lines)), ...notes.filter(Boolean).map((note) => element("p.none", note))];
  });
  byId("neighbours").replaceChildren(about, ...lineTable(totals.selection, index), ...lists);
}

/** Says what, beside the `listed` callers or callees, makes up a function's total. */
function explainSum(isCallers, listed, own, whole) {
  const excess = listed + (isCallers ? 0 : own) - whole;
  const isOver = excess > 0.0005 * whole;
  return [
    !isCallers && own > 0 && `${percentText(own, whole)} is in the function itself.`,
    isOver && `These add up to ${percentText(whole + excess, whole)}, because it is recursive: a stack that has it several times counts for each of its ${isCallers ? "callers" : "callees"}.`,
    isCallers && excess < -0.0005 * whole && `${percentText(-excess, whole)} has no caller that is shown.`,
  ];
}
