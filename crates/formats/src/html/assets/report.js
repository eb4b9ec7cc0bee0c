// The report's state, and what each change of it makes stale.

/** The table waits for a pause in typing, so that the graph can answer each key at once. */
const TYPING_PAUSE_MS = 150;

const rangeField = {
  write: (range) => range?.map((time) => (time / 1e9).toFixed(6)).join("-") ?? "",
  read(text) {
    const [from, to] = text.split("-").map((seconds) => seconds * 1e9);
    return from < to ? [from, to] : undefined;
  },
};

class Report {
  constructor(profile) {
    const { event, frames, by, sortsByTotal, chosen } = profile.start;
    this.profile = profile;
    this.theme = new Theme(() => this.change({ isDark: this.theme.isDark }));
    this.controls = new Controls(this);
    this.strip = new Strip(profile, this.theme, (range) => this.change({ range }));
    this.table = new Table(byId("functions"), { choose: (chosen) => this.change({ chosen }), sort: (order) => this.change({ order }) });
    this.graph = new Graph({
      zoom: (node) => this.zoomTo(node),
      inspect: (node) => this.inspect(node),
      point: (box, pointer) => showPointed(box && describeBox(this.scene, this.selection, box), pointer),
    });
    // The summary's figures are those of the view in which the page opens.
    showSummary(profile, (index) => this.find(index, { event, frames, where: [], range: null }));
    const namesOf = (list, field) => indexField(list.map((each) => each[field]));
    const fields = {
      view: choiceField(VIEWS), event: namesOf(profile.events, "name"), frames: namesOf(profile.modes, "name"),
      where: filterField(profile), by: splitField(profile), range: rangeField, zoom: zoomField(profile),
      query: TEXT_FIELD, only: functionField(profile), chosen: functionField(profile), order: TEXT_FIELD, side: indexField(["self", "total"]),
    };
    const defaults = {
      view: "flame", event, frames, where: [], by: by ?? NONE, range: null, zoom: [], query: "", only: NONE,
      chosen: chosen ?? NONE, order: sortsByTotal ? "Total" : "Self", side: sortsByTotal ? TOTAL : SELF,
    };
    this.state = {};
    this.address = new Address(fields, defaults, (state) => this.change({ ...state, isDark: this.theme.isDark }));
    this.address.follow();
  }

  change(changes) {
    const before = this.state;
    const state = (this.state = { ...before, ...("query" in changes && { only: NONE }), ...changes });
    const changed = (...fields) => fields.some((field) => state[field] !== before[field]);
    const [isNewSelection, isNewSearch] = [changed("event", "frames", "where", "range"), changed("query", "only")];
    const isTurned = (state.view === "inverted") !== (before.view === "inverted");
    if (isNewSearch) this.search = state.query.trim() ? new Search(this.profile, state.query, state.only) : null;
    if (isNewSelection) {
      this.selection = new Selection(this.profile, state);
      this.totals = new Totals(this.selection);
      byId("legend").replaceChildren(...legendByKind(this.selection));
      showEmptyState(this.selection);
    }
    if (isTurned && !changes.zoom) state.zoom = [];
    // The zoom is carried from where it was made, so that a way through frames that lack it loses nothing.
    if (changed("zoom")) this.zoomed = state;
    else if (changed("frames", "by")) state.zoom = this.selection.carryZoom(this.zoomed, state);
    this.controls.show(state, changed);
    if (isNewSelection || isNewSearch || changed("isDark", "by")) this.strip.show(this.selection, state, this.search);
    this.showGraph(isNewSelection || isTurned || changed("by"), isNewSearch);
    if (isNewSelection || changed("side", "order")) {
      this.table.set(functionColumns(this.totals, state.side), this.totals.functions, state.order);
      this.listFunctions();
    } else if (isNewSearch) this.listFunctionsSoon();
    if (isNewSelection || changed("chosen")) this.showChosen();
    this.address.write(state);
  }

  showGraph(isNewTree, isNewSearch) {
    const { state, search, theme, selection } = this;
    const { frames } = this.profile;
    const isInverted = state.view === "inverted";
    const tree = isNewTree ? selection.tree(state) : this.scene.tree;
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

  /** Until one is chosen, the summary's first function stands in, or the table's. */
  showChosen() {
    const isThere = (index) => this.totals.value[TOTAL][index] > 0;
    const chosen = this.state.chosen === NONE ? [this.profile.summary.places[0]?.function, this.table.listed[0]].find(isThere) : this.state.chosen;
    this.table.mark(chosen);
    showNeighbours(this.totals, chosen, { choose: (chosen) => this.change({ chosen }), find: (index) => this.find(index) });
  }

  /** Marks one function, shows its panel, and brings its widest frame into view. */
  find(index, changes) {
    this.change({ ...changes, query: this.profile.functions[index].label, only: index, chosen: index });
    this.search.tree = null;
    goToMatch(this, 1);
  }

  /** The zoom is kept as frames, so that it outlasts a change of event, label or range. */
  zoomTo(node) {
    this.change({ zoom: this.scene.tree.framesTo(node) });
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
