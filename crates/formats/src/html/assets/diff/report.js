// The state of a comparison's report, and what each change of it makes stale.

const VIEWS = [["flame", "Flame"], ["icicle", "Icicle"]];
const WIDTHS = [[BOTH, "Both"], [BASE, "Base"], [NEW, "New"]];

class ComparisonReport {
  constructor(comparison) {
    this.comparison = comparison;
    this.theme = new Theme(() => this.change({ isDark: this.theme.isDark }));
    new Keys(this, (key) => this.actionOf(key));
    this.marks = {
      view: segments(byId("views"), VIEWS, (view) => this.change({ view })),
      widths: segments(byId("widths"), WIDTHS, (widths) => this.change({ widths })),
      finding: showFindings(comparison, (finding) => this.showFinding(finding)),
      chosen: (chosen) => this.table.mark(chosen),
    };
    this.table = new Table(byId("functions"), {
      choose: (chosen) => this.reveal(comparison.pathOf(chosen), { chosen }),
      sort: (order) => this.change({ order }),
    });
    this.graph = new Graph({
      zoom: (node) => this.zoomTo(node),
      inspect: (node) => this.zoomTo(node),
      point: (box, pointer) => showPointed(box && describeChange(comparison, box), pointer),
    });
    const fields = {
      view: choiceField(VIEWS), widths: indexField(["base", "new", "both"]), zoom: zoomField(comparison), query: TEXT_FIELD, order: TEXT_FIELD,
      chosen: functionField(comparison), finding: indexField(comparison.findings.map((_, index) => String(index + 1))),
    };
    const defaults = { view: "flame", widths: BOTH, zoom: [], query: "", order: "#", chosen: NONE, finding: NONE };
    this.state = {};
    this.address = new Address(fields, defaults, (state) => this.change({ ...state, isDark: this.theme.isDark }));
    this.address.follow();
  }

  change(changes) {
    const before = this.state;
    // A finding or a row is marked for as long as the zoom is its own.
    const unmarked = changes.zoom && { finding: NONE, chosen: NONE };
    const state = (this.state = { ...before, ...unmarked, ...changes });
    const changed = (field) => state[field] !== before[field];
    if (changed("isDark")) this.colouring = colouringByVerdict(this.theme, this.comparison);
    if (changed("order")) this.table.set(comparisonColumns(this.comparison), [...this.comparison.functions.keys()], state.order);
    if (changed("query") || changed("order")) this.applySearch(state.query);
    for (const [field, mark] of Object.entries(this.marks)) if (changed(field)) mark(state[field]);
    this.showGraph();
    this.address.write(state);
  }

  applySearch(query) {
    const { comparison, table } = this;
    const search = (this.search = query.trim() ? new Search(comparison, query) : null);
    if (byId("search").value !== query) byId("search").value = query;
    table.list((row) => !search || search.functions[row], Infinity);
    byId("functions").ariaBusy = false;
    const [listed, all] = [table.listed.length, comparison.functions.length].map(countText);
    byId("function-count").textContent = `${listed === all ? all : `${listed} of ${all}`} · ${comparison.unit}`;
  }

  showGraph() {
    const { comparison, state, search, theme, colouring } = this;
    const tree = comparison.trees[state.widths];
    const noteOf = (node) => (comparison.verdict[node] === "unclear" ? "" : comparison.signedFigure(comparison.changeOf(node)));
    this.scene = {
      tree, theme, colouring, noteOf, frames: comparison.frames, growsUp: state.view === "flame", zoom: tree.follow(state.zoom),
      marks: search && { frames: search.frames, widths: tree.markedWidth(search.frames) },
    };
    this.graph.show(this.scene);
    byId("empty").hidden = tree.width[ROOT] > 0;
    showCrumbs(this.scene, comparison.sidesText(comparison.costsOf(this.scene.zoom)), (node) => this.zoomTo(node));
    showMatched(search, this.scene);
  }

  zoomTo(node) {
    this.change({ zoom: this.scene.tree.framesTo(node) });
  }

  showFinding(finding) {
    this.reveal(this.comparison.findings[finding].path, { finding });
  }

  /** Goes back to both sides' widths if the side that is shown lacks the path. */
  reveal(zoom, mark) {
    const { tree } = this.scene;
    const isThere = tree.lineage(tree.follow(zoom)).length > zoom.length;
    this.change({ zoom, widths: isThere ? this.state.widths : BOTH, ...mark });
    byId("picture").scrollIntoView({ block: "nearest" });
    this.graph.moveTo(this.graph.placeOf(this.scene.zoom));
  }

  actionOf(key) {
    const { state, comparison: { findings } } = this;
    if (VIEWS[key - 1]) return () => this.change({ view: VIEWS[key - 1][0] });
    return {
      Escape: () => this.change(state.query ? { query: "" } : { zoom: [] }),
      n: findings.length > 0 && (() => this.showFinding((state.finding + 1) % findings.length)),
      w: () => this.change({ widths: (state.widths + 1) % WIDTHS.length }),
    }[key];
  }
}

await openPage((data) => {
  const comparison = new Comparison(data);
  showSummary(comparison);
  new ComparisonReport(comparison);
});
