// The columns of the function table, and one function's callers and callees.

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
  const isWide = !hasEventColumns(profile);
  const figure = (title, key, text) => {
    const width = clamp(title.length * 7 + 36, 92, 220);
    return { title, width, key, cell: (row) => element("td.figure", text(key(row))) };
  };
  const costs = ["Self", "Total"].flatMap((title, side) => {
    const key = (row) => totals.value[side][row];
    const share = { title: "", width: isWide ? 150 : 104, cell: (row) => shareCell(functions[row].kind, key(row), total) };
    return [figure(title, key, (value) => valueText(event, value)), share];
  });
  const name = { title: "Function", isText: true, key: (row) => functions[row].title, cell: (row) => nameCell(functions[row]) };
  if (isWide) return [name, ...costs];
  const events = profile.events.map((event, index) =>
    figure(event.name, (row) => totals.weight[index][side][row], (weight) => weightText(event, weight)));
  const ratios = profile.ratios.map((ratio) =>
    figure(ratio.name, (row) => totals.ratio(ratio, side, row), (value) => (Number.isNaN(value) ? "–" : value.toFixed(2))));
  return [name, ...costs, ...events, ...ratios];
}

/** `on` has `choose(function)` and `find(pattern)`. */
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
      linkButton("Find in the graph", () => on.find(`^${escapePattern(entry.title)}$`)),
    ),
  );
  const lists = totals.neighbours(index).flatMap((rows, position) => {
    const columns = [
      { title: ["Callers", "Callees"][position], isText: true, cell: ([other]) => nameCell(profile.functions[other]) },
      { title: "", width: 84, cell: ([, value]) => element("td.figure", valueText(event, value)) },
      { title: "Share", width: 78, cell: ([, value]) => element("td.figure.muted", percentText(value, whole)) },
    ];
    const lines = rows.slice(0, MOST_NEIGHBOURS).map((row) => choosableRow(columns, row, ([other]) => on.choose(other)));
    const head = element("thead", element("tr", ...columns.map((column) => columnHeading(column, column.title))));
    const note = rows.length === 0 ? "None" : rows.length > lines.length && `and ${countText(rows.length - lines.length)} more`;
    return [element("table", head, element("tbody", ...lines)), note ? element("p.none", note) : ""];
  });
  byId("neighbours").replaceChildren(about, ...lists);
}
