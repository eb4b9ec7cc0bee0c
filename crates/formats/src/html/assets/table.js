// A sortable table of any rows. A column has a `title`, `cell(row)`, and `key(row)` to sort by. One with `isText`
// starts from A and not the largest. The one with `isName` takes the room that is left, and stays in view.

/** Rows are made as they are scrolled to, so that a search does not wait for thousands. */
const ROWS_AT_ONCE = 24;

class Table {
  /** `on` has `choose(row)` and `sort(order)`. An order is a column's title, after a `-` if it is reversed. */
  constructor(table, on) {
    Object.assign(this, { table, on });
    const box = table.parentElement;
    box.onscroll = () => box.scrollTop + 1.3 * box.clientHeight > box.scrollHeight && this.addRows();
  }

  set(columns, rows, order) {
    const sorted = columns.find(({ title, key }) => key && [title, `-${title}`].includes(order)) ?? columns.find((column) => !column.isText);
    const sign = (sorted.isText ? 1 : -1) * (order === `-${sorted.title}` ? -1 : 1);
    // A row without a figure goes last in either order.
    const keyed = rows.map((row) => [sorted.key(row), row]);
    keyed.sort(([left], [right]) =>
      Number.isNaN(left) - Number.isNaN(right) || (left < right ? -sign : left > right ? sign : 0));
    Object.assign(this, { columns, sorted: keyed.map(([, row]) => row) });
    const sort = ({ title }) => {
      this.on.sort(order === title ? `-${title}` : title);
      this.table.querySelector("[aria-sort] button").focus();
    };
    const headings = columns.map((column) => {
      const heading = columnHeading(column, column.key ? linkButton(column.title, () => sort(column)) : column.title);
      if (column === sorted) heading.ariaSort = sign > 0 ? "ascending" : "descending";
      return heading;
    });
    this.table.replaceChildren(element("thead", element("tr", ...headings)), element("tbody"));
  }

  /** Shows the first `most` rows that pass. */
  list(passes, most) {
    this.listed = this.sorted.filter(passes).slice(0, most);
    this.table.tBodies[0].replaceChildren();
    this.addRows();
    this.table.parentElement.scrollTop = 0;
  }

  addRows() {
    const body = this.table.tBodies[0];
    for (const row of this.listed.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
      const line = choosableRow(this.columns, row, this.on.choose);
      line.tabIndex = body.rows.length === 0 ? 0 : -1;
      line.ariaCurrent = row === this.chosen;
      body.append(line);
    }
  }

  mark(chosen) {
    this.chosen = chosen;
    [...this.table.tBodies[0].rows].forEach((line, index) => (line.ariaCurrent = this.listed[index] === chosen));
  }
}

const columnHeading = ({ isText, isName }, content) => element(isName ? "th.name" : isText ? "th" : "th.figure", content);

function choosableRow(columns, row, choose) {
  const line = element("tr", ...columns.map((column) => column.cell(row)));
  line.tabIndex = 0;
  line.onclick = () => choose(row);
  line.onkeydown = (event) => {
    if (event.key === "Enter") choose(row);
    else if (event.key === "ArrowDown") line.nextSibling?.focus();
    else if (event.key === "ArrowUp") line.previousSibling?.focus();
    else return;
    event.preventDefault();
  };
  return line;
}

function nameCell(entry) {
  const detail = element("span.muted", `\u2002${entry.detail || (entry.kind === "native" ? entry.module : "")}`);
  const cell = element("td.name", element("div", element(`span.dot.${entry.kind}`), element("bdi", entry.title), detail));
  return Object.assign(cell, { title: `${entry.label}\n${originOf(entry)}` });
}

const nameColumn = (functions) =>
  ({ title: "Function", isText: true, isName: true, key: (row) => functions[row].title, cell: (row) => nameCell(functions[row]) });
