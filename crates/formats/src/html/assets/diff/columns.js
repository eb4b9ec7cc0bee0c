// The columns of a comparison's function table. A row is a function's index, which is also its rank.

function comparisonColumns(comparison) {
  const { functions } = comparison;
  const ofCost = (field, word, title) => {
    const changeOf = (row) => functions[row][field];
    const figure = (title, key, text) => ({ title, key, cell: (row) => element("td.figure", text(key(row))) });
    const sides = ["Base", "New"].map((side, index) =>
      figure(`${side} ${word}`, (row) => changeOf(row).costs[index], (cost) => comparison.figure(cost)));
    const change = figure(`${title} change`, (row) => changeOf(row).amount, (change) => comparison.signedFigure(change));
    const interval = {
      title: comparison.isExact ? "" : "95% interval",
      cell: (row) => element("td.figure.muted", comparison.isExact ? "" : changeOf(row).interval.map((end) => comparison.signedFigure(end)).join(" to ")),
    };
    const verdict = {
      title: `By ${word}`,
      isText: true,
      key: (row) => Object.keys(VERDICTS).indexOf(changeOf(row).verdict),
      cell: (row) => verdictElement(comparison, "td", changeOf(row).verdict),
    };
    return [...sides, change, interval, verdict];
  };
  return [
    { title: "#", isText: true, key: (row) => row, cell: (row) => element("td.muted", String(row + 1)) },
    nameColumn(functions),
    ...ofCost("own", "self", "Self"),
    ...ofCost("total", "total", "Total"),
  ];
}
