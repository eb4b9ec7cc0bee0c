// The frames and functions that a page marks, and the way from one match to the next.

class Search {
  /** `profile` may be a comparison. With `only`, just that function is marked, whatever else has its name. */
  constructor(profile, text, only = NONE) {
    const { functions, frames, rootFrame } = profile;
    // Only a line or an address gives a frame more to match than its function has.
    const others = [...frames.keys()].filter((index) => index !== rootFrame && frames[index].label !== functions[frames[index].function]?.label);
    const { matches, isLiteral } = only === NONE
      ? findMatches(text, [...functions, ...others.map((index) => frames[index])])
      : { matches: functions.map((_, index) => index === only) };
    this.isLiteral = isLiteral;
    this.functions = Uint8Array.from(matches.slice(0, functions.length));
    this.frames = Uint8Array.from(frames, (frame) => this.functions[frame.function] ?? 0);
    others.filter((_, position) => matches[functions.length + position]).forEach((index) => {
      this.frames[index] = 1;
      if (frames[index].function !== NONE) this.functions[frames[index].function] = 1;
    });
  }

  /** The next of the tree's matches, widest first, or with a `step` of -1 the one before. */
  next(tree, step) {
    if (tree !== this.tree) Object.assign(this, { tree, nodes: tree.outermost(this.frames), position: step > 0 ? -1 : 0 });
    this.position = (this.position + step + this.nodes.length) % this.nodes.length;
    return this.nodes[this.position];
  }
}

function showMatched(search, { tree, marks }) {
  const hasMatch = marks?.widths[ROOT] > 0;
  const share = hasMatch ? `${percentText(marks.widths[ROOT], tree.width[ROOT])} matched${search.isLiteral ? " as plain text" : ""}` : "No match";
  byId("matched").value = search ? share : "";
  byId("next-match").hidden = !hasMatch;
  byId("next-match").textContent = hasMatch && search.tree === tree ? `${search.position + 1} of ${countText(search.nodes.length)} ›` : "Next ›";
}

/** Brings a report's next match into view. */
function goToMatch(report, step) {
  const node = report.search?.next(report.scene.tree, step);
  if (node === undefined) return;
  report.graph.reveal(node);
  showMatched(report.search, report.scene);
}
