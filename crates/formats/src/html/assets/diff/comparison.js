// The embedded comparison, which comparison.rs describes, and its figures as text.

const [BASE, NEW, BOTH] = [0, 1, 2];

class Comparison {
  constructor({ summary, findings, functions, nodes }) {
    Object.assign(this, summary, { findings, functions, verdict: nodes.verdict, own: nodes.own });
    functions.forEach((entry, index) => Object.assign(entry, splitLabel(entry.label, entry.name), { function: index }));
    this.frames = [...functions, { function: NONE, label: "all", title: "all", detail: "" }];
    this.rootFrame = functions.length;
    const parent = Int32Array.from(nodes.back, (back, node) => (node === ROOT ? NONE : node - back));
    const frame = Int32Array.from(nodes.function).fill(this.rootFrame, ROOT, ROOT + 1);
    // The larger side, so that neither removed nor added code can vanish.
    const larger = this.own[BASE].map((cost, node) => Math.max(cost, this.own[NEW][node]));
    /** They differ only in their widths. */
    this.trees = [...this.own, larger].map((widths) => new Tree(parent, frame, widths));
  }

  /** A node's cost with all that it calls, on each side. */
  costsOf(node) {
    return [BASE, NEW].map((side) => this.trees[side].width[node]);
  }

  changeOf(node) {
    const [base, now] = this.costsOf(node);
    return now - base;
  }

  /** Sums in another order differ by rounding errors, which would pass for a change. */
  isNothing(cost) {
    return Math.abs(cost) <= 1e-13 * Math.max(...this.total.costs);
  }

  /** The frames from the root to where a function changed most. */
  pathOf(index) {
    const { frame, width } = this.trees[BOTH];
    const outranks = (node, other) =>
      (Math.abs(this.changeOf(node)) - Math.abs(this.changeOf(other)) || width[node] - width[other]) > 0;
    let best = ROOT;
    frame.forEach((itsFrame, node) => itsFrame === index && (best === ROOT || outranks(node, best)) && (best = node));
    return this.trees[BOTH].framesTo(best);
  }

  /** For a column, where a count goes without its unit. */
  figure(cost) {
    if (this.isNothing(cost)) return "0";
    if (this.unit === "seconds") return cost < 1e-9 ? `${THREE_DIGITS.format(cost * 1e9)} ns` : timeText(cost * 1e9);
    if (this.unit === "bytes") return bytesText(cost);
    if (this.unit === "percent") return percentText(cost, 100);
    return cost < 100 ? THREE_DIGITS.format(cost) : countText(cost);
  }

  signedFigure(change) {
    return (this.isNothing(change) ? "" : change > 0 ? "+" : "−") + this.figure(Math.abs(change));
  }

  withUnit(figure) {
    return ["seconds", "bytes", "percent"].includes(this.unit) ? figure : `${figure} ${this.unit}`;
  }

  sidesText(costs) {
    return this.withUnit(costs.map((cost) => this.figure(cost)).join(" → "));
  }
}
