// The columns of a comparison's function table. A row is a function's index, which is also its rank.

function comparisonColumns(comparison) {
  const { functions } = comparison;
  const largest = Math.max(...comparison.total.costs);
  const ofCost = (field, word, title) => {
    const changeOf = (row) => functions[row][field];
    const figure = (title, key, text) => {
      const width = Math.max(6.5 * title.length + 22, 8 * text(largest).length + 16);
      return { title, width, key, cell: (row) => element("td.figure", text(key(row))) };
    };
    const sides = ["Base", "New"].map((side, index) =>
      figure(`${side} ${word}`, (row) => changeOf(row).costs[index], (cost) => comparison.figure(cost)));
    const change = figure(`${title} change`, (row) => changeOf(row).amount, (change) => comparison.signedFigure(change));
    const interval = {
      title: comparison.isExact ? "" : "95% interval",
      width: comparison.isExact ? 12 : Math.max(142, 16 * comparison.signedFigure(largest).length + 30),
      cell(row) {
        const text = comparison.isExact ? "" : changeOf(row).interval.map((end) => comparison.signedFigure(end)).join(" to ");
        return Object.assign(element("td.figure.muted", text), { title: text });
      },
    };
    const verdict = {
      title: `By ${word}`,
      width: 82,
      isText: true,
      key: (row) => Object.keys(VERDICTS).indexOf(changeOf(row).verdict),
      cell: (row) => verdictElement("td", changeOf(row).verdict),
    };
    return [...sides, change, interval, verdict];
  };
  const rankWidth = 36 + 7 * String(functions.length).length;
  return [
    { title: "#", width: rankWidth, isText: true, key: (row) => row, cell: (row) => element("td.muted", String(row + 1)) },
    { title: "Function", isText: true, key: (row) => functions[row].title, cell: (row) => nameCell(functions[row]) },
    ...ofCost("own", "self", "Self"),
    ...ofCost("total", "total", "Total"),
  ];
}
