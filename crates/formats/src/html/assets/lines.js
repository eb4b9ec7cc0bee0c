// A function's costly lines in the selection, with their text.

const MOST_LINES = 8;

/** By line number, the self and the total. A line counts once for a stack, however often it is in it. */
function costsOfLines({ profile, shown, value, path }, index) {
  const { parent, line, byAggregate, functions, numbers } = profile.lines;
  const costs = new Map();
  if (!functions.includes(index)) return costs;
  const seen = new Set();
  for (const aggregate of shown) {
    const isLeaf = profile.frameFunction[profile.pathFrame[path[aggregate]]] === index;
    seen.clear();
    for (let step = byAggregate[aggregate]; step !== NONE; step = parent[step]) {
      const number = numbers[line[step]];
      if (functions[line[step]] !== index || seen.has(number)) continue;
      const sides = costs.get(number) ?? costs.set(number, [0, 0]).get(number);
      if (isLeaf && seen.size === 0) sides[SELF] += value[aggregate];
      sides[TOTAL] += value[aggregate];
      seen.add(number);
    }
  }
  return costs;
}

/** Nothing for a function whose lines are not known. */
function lineTable(selection, index) {
  const costs = costsOfLines(selection, index);
  if (costs.size === 0) return [];
  const { texts, context, isTextWithheld } = selection.profile.lines;
  const text = new Map(texts.find(([itsFunction]) => itsFunction === index)?.[1]);
  const costliest = [...costs.keys()].sort((left, right) => costs.get(right)[TOTAL] - costs.get(left)[TOTAL]).slice(0, MOST_LINES);
  const around = [...text.keys()].filter((number) => costliest.some((costly) => Math.abs(costly - number) <= context));
  const numbers = [...new Set([...costliest, ...around])].sort((left, right) => left - right);
  const indent = Math.min(...numbers.map((number) => text.get(number)?.search(/\S/) ?? -1).filter((column) => column >= 0));
  const rows = numbers.map((number, position) => {
    const shares = (costs.get(number) ?? [0, 0]).map((cost) => element("td.figure", cost > 0 ? percentText(cost, selection.total) : ""));
    const row = element("tr", ...shares, element("td.figure.muted", String(number)), element("td.source", element("code", text.get(number)?.slice(indent) ?? "")));
    row.classList.toggle("costliest", number === costliest[0]);
    row.classList.toggle("after-gap", position > 0 && numbers[position - 1] < number - 1);
    return row;
  });
  const note = isTextWithheld ? [element("p.muted", "This report was made without the text of lines.")] : [];
  const head = element("tr", ...["Self", "Total", "Line"].map((title) => element("th.figure", title)), element("th"));
  return [Object.assign(element("table", element("thead", head), element("tbody", ...rows)), { id: "lines" }), ...note];
}
