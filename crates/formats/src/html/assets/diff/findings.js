// The words of a comparison: its result, its findings, and what is said of a frame.

const MOST_PATH_FRAMES = 8;

function showSummary(comparison) {
  const { names, total } = comparison;
  const title = names.join(" → ");
  document.title = `${title} · sampler`;
  Object.assign(byId("title"), { textContent: title, title });
  byId("subtitle").textContent = `Comparison of ${comparison.event}`;
  const [base, now] = total.costs.map((cost) => comparison.withUnit(comparison.figure(cost)));
  for (const [term, value] of [["base", base], ["new", now]]) {
    byId("headline").append(element("div", element("dt", term), element("dd", value)));
  }
  const [headline, ...further] = comparison.headlines;
  byId("overall").textContent = headline;
  byId("overall").after(...[...further, ...comparison.remarks].map((line) => element("p", line)));
  byId("method").append(...[comparison.basis, ...comparison.sensitivity].map((line) => element("p", line)));
  byId("notices").append(...comparison.warnings.map((warning) => element("p.notice", `Warning: ${warning}`)));
  byId("legend").append(...legendOfVerdicts(comparison));
}

/** Returns a function that marks one finding as chosen. */
function showFindings(comparison, choose) {
  const buttons = comparison.findings.map(({ text, path, verdict }, index) => {
    const titles = path.slice(-MOST_PATH_FRAMES).map((frame) => comparison.frames[frame].title);
    if (path.length > titles.length) titles.unshift("…");
    const parts = [verdictElement(comparison, "span", verdict), element("span.text", text), element("span.path.muted", titles.join(" › "))];
    return Object.assign(element("button", ...parts), { onclick: () => choose(index) });
  });
  for (const button of buttons) byId("findings").append(element("li", button));
  return (chosen) => buttons.forEach((button, index) => (button.ariaCurrent = index === chosen));
}

/** As `describeBox` does for one profile. */
function describeChange(comparison, { node, rest }) {
  const sum = (costOf) => [BASE, NEW].map((side) => [...(rest ?? [node])].reduce((sum, node) => sum + costOf(node, side), 0));
  const costs = sum((node, side) => comparison.costsOf(node)[side]);
  const change = costs[NEW] - costs[BASE];
  const relative = !comparison.isNothing(change) && costs[BASE] > 0 && ` (${change > 0 ? "+" : "−"}${percentText(Math.abs(change), costs[BASE])})`;
  const facts = [
    ["Change", comparison.withUnit(comparison.signedFigure(change)) + (relative || "")],
    ["Base", comparison.withUnit(comparison.figure(costs[BASE]))],
    ["New", comparison.withUnit(comparison.figure(costs[NEW]))],
  ];
  if (rest) return { title: plural(rest.length, "narrow frame"), kind: "unclear", origin: "Click to zoom to the widest", facts };
  const [own, verdict] = [sum((node, side) => comparison.own[side][node]), comparison.verdict[node]];
  facts.push(
    ["Self", own.some((cost) => cost > 0) && comparison.sidesText(own)],
    ["Verdict", meaningOf(comparison, verdict)],
  );
  const frame = comparison.frames[comparison.trees[BOTH].frame[node]];
  return { title: frame.label, kind: verdict, origin: originOf(frame), facts };
}
