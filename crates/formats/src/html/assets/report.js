// The report's state, and what each change of it makes stale.

/** The table waits for a pause in typing, so that the graph can answer each key at once. */
const TYPING_PAUSE_MS = 150;

class Report {
  constructor(profile) {
    const { event, mode, byThread, sortsByTotal, chosen } = profile.start;
    this.profile = profile;
    this.theme = new Theme(() => this.change({ isDark: this.theme.isDark }));
    this.controls = new Controls(this);
    this.strip = new Strip(profile, this.theme, (range) => this.change({ range }));
    this.table = new Table(byId("functions"), sortsByTotal ? "Total" : "Self", (chosen) => this.change({ chosen }));
    this.graph = new Graph({
      zoom: (node) => this.zoomTo(node),
      inspect: (node) => this.inspect(node),
      point: (box, pointer) => showPointed(box && describeBox(this.scene, this.selection, box), pointer),
    });
    this.state = {};
    this.change({
      event, mode, byThread, chosen, side: sortsByTotal ? TOTAL : SELF, thread: NONE, range: null,
      view: "flame", zoom: [], query: "", isDark: this.theme.isDark,
    });
  }

  change(changes) {
    const before = this.state;
    const state = (this.state = { ...before, ...changes });
    const changed = (...fields) => fields.some((field) => state[field] !== before[field]);
    const isNewSelection = changed("event", "mode", "thread", "range");
    const isTurned = (state.view === "inverted") !== (before.view === "inverted");
    if (isTurned) state.zoom = [];
    if (changed("query")) this.search = state.query ? new Search(state.query, this.profile) : null;
    if (isNewSelection) {
      this.selection = new Selection(this.profile, state);
      this.totals = new Totals(this.selection);
      byId("legend").replaceChildren(...legendByKind(this.selection));
      showEmptyState(this.selection);
    }
    this.controls.show(state, changed);
    if (isNewSelection || changed("isDark")) this.strip.show(this.selection, state);
    this.showGraph(isNewSelection || isTurned || changed("byThread"), changed("query"));
    if (isNewSelection || changed("side")) this.table.set(functionColumns(this.totals, state.side), this.totals.functions);
    if (isNewSelection || changed("side")) this.listFunctions();
    else if (changed("query")) this.listFunctionsSoon();
    if (isNewSelection || changed("chosen")) this.showChosen();
  }

  showGraph(isNewTree, isNewSearch) {
    const { state, search, theme, selection } = this;
    const { frames } = this.profile;
    const isInverted = state.view === "inverted";
    const tree = isNewTree ? selection.tree({ inverted: isInverted, byThread: state.byThread }) : this.scene.tree;
    const marks = isNewTree || isNewSearch
      ? search && { frames: search.frames, widths: tree.markedWidth(search.frames) }
      : this.scene.marks;
    const before = this.scene;
    this.scene = {
      tree, frames, marks, theme, isInverted, growsUp: state.view === "flame", zoom: tree.follow(state.zoom),
      colouring: colouringByKind(theme, tree, frames), noteOf: (node) => percentText(tree.width[node], tree.width[ROOT]),
    };
    this.graph.show(this.scene);
    if (isNewTree || this.scene.zoom !== before.zoom) {
      showCrumbs(this.scene, zoomText(this.scene, selection.event), (node) => this.zoomTo(node));
    }
    showMatched(search, this.scene);
  }

  listFunctionsSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.listFunctions(), TYPING_PAUSE_MS);
    byId("functions").ariaBusy = true;
  }

  listFunctions() {
    const { search, table, totals } = this;
    byId("functions").ariaBusy = false;
    table.list((row) => !search || search.functions[row], this.profile.start.top ?? Infinity);
    const [listed, all] = [table.listed.length, totals.functions.length];
    const { name, unit } = totals.selection.event;
    const count = listed === all ? countText(all) : `${countText(listed)} of ${countText(all)}`;
    byId("function-count").textContent = `${count} · ${unit === "samples" && name !== unit ? `samples of ${name}` : name}`;
    byId("figures").hidden = this.profile.functions.length === 0;
  }

  /** Until one is chosen, the table's first function stands in. */
  showChosen() {
    const chosen = this.state.chosen ?? this.table.listed[0];
    this.table.mark(chosen);
    showNeighbours(this.totals, chosen, {
      choose: (chosen) => this.change({ chosen }),
      find: (query) => {
        this.change({ query });
        scrollTo(0, 0);
      },
    });
  }

  /** The zoom is kept as frames, so that it outlasts a change of event, thread or range. */
  zoomTo(node) {
    const { tree } = this.scene;
    this.change({ zoom: tree.lineage(node).slice(1).map((node) => tree.frame[node]) });
  }

  inspect(node) {
    const chosen = this.profile.frameFunction[this.scene.tree.frame[node]];
    if (chosen === NONE) return;
    this.change({ chosen });
    byId("neighbours").scrollIntoView({ block: "nearest" });
  }
}

await openPage((data) => {
  const profile = new Profile(data);
  showFacts(profile);
  new Report(profile);
});
