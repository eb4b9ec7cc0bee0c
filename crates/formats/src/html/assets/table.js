// A sortable table of any rows. A column has a `title`, a `width` in pixels unless it takes the
// rest, `cell(row)`, and `key(row)` to sort by. One with `isText` starts from A and not the largest.

/** Rows are made as they are scrolled to, so that a search does not wait for thousands. */
const ROWS_AT_ONCE = 24;
const LEAST_NAME_WIDTH = 220;

class Table {
  constructor(table, sortedBy, choose) {
    Object.assign(this, { table, sortedBy, choose, isReversed: false });
    const box = table.parentElement;
    box.onscroll = () => box.scrollTop + 1.3 * box.clientHeight > box.scrollHeight && this.addRows();
  }

  set(columns, rows) {
    const sorted = columns.find((column) => column.title === this.sortedBy) ?? columns.find((column) => !column.isText);
    const sign = (sorted.isText ? 1 : -1) * (this.isReversed ? -1 : 1);
    // A row without a figure goes last in either order.
    const keyed = rows.map((row) => [sorted.key(row), row]);
    keyed.sort(([left], [right]) =>
      Number.isNaN(left) - Number.isNaN(right) || (left < right ? -sign : left > right ? sign : 0));
    Object.assign(this, { columns, rows, sorted: keyed.map(([, row]) => row) });
    const headings = columns.map((column) => {
      const heading = columnHeading(column, column.key ? linkButton(column.title, () => this.sort(column)) : column.title);
      if (column === sorted) heading.ariaSort = sign > 0 ? "ascending" : "descending";
      return heading;
    });
    this.table.style.minWidth = `${columns.reduce((sum, { width }) => sum + (width ?? LEAST_NAME_WIDTH), 0)}px`;
    this.table.replaceChildren(element("thead", element("tr", ...headings)), element("tbody"));
  }

  sort(column) {
    this.isReversed = column.title === this.sortedBy && !this.isReversed;
    this.sortedBy = column.title;
    this.set(this.columns, this.rows);
    this.list(this.passes, this.most);
    this.table.querySelector("[aria-sort] button").focus();
  }

  /** Shows the first `most` rows that pass. */
  list(passes, most) {
    Object.assign(this, { passes, most, listed: this.sorted.filter(passes).slice(0, most) });
    this.table.tBodies[0].replaceChildren();
    this.addRows();
    this.table.parentElement.scrollTop = 0;
  }

  addRows() {
    const body = this.table.tBodies[0];
    for (const row of this.listed.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
      const line = choosableRow(this.columns, row, this.choose);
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

function columnHeading({ isText, width, title }, content) {
  const heading = element(isText ? "th" : "th.figure", content);
  if (width) heading.style.width = `${width}px`;
  return Object.assign(heading, { title });
}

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
  const cell = element("td", element(`span.dot.${entry.kind}`), element("bdi", entry.title), detail);
  return Object.assign(cell, { title: `${entry.label}\n${originOf(entry)}` });
}
