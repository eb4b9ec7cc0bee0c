// The toolbar and the keys. Each only asks the report for a change of state.

const VIEWS = [["flame", "Flame"], ["icicle", "Icicle"], ["inverted", "Inverted"]];
const MODE_TITLES = { mixed: "Mixed", python: "Python", native: "Native", all: "All", own: "Own" };

class Controls {
  constructor(report) {
    const { profile } = report;
    const isMixed = profile.modes.some(({ name }) => name === "python");
    const modes = profile.modes.map(({ name }, index) => [index, name === "mixed" && !isMixed ? "All" : MODE_TITLES[name]]);
    const sides = hasEventColumns(profile) ? [[SELF, "Self"], [TOTAL, "Total"]] : [];
    this.report = report;
    this.labels = new LabelMenus(report);
    new Keys(report, (key) => this.actionOf(key));
    this.marks = {
      view: segments(byId("views"), VIEWS, (view) => report.change({ view })),
      frames: segments(byId("modes"), modes, (frames) => report.change({ frames })),
      side: segments(byId("sides"), sides, (side) => report.change({ side })),
    };
    profile.events.forEach(({ name }, index) => byId("event").add(new Option(name, index)));
    byId("event").hidden = profile.events.length < 2;
    byId("event").onchange = ({ target }) => report.change({ event: Number(target.value) });
  }

  show(state, changed) {
    for (const [field, mark] of Object.entries(this.marks)) if (changed(field)) mark(state[field]);
    if (byId("search").value !== state.query) byId("search").value = state.query;
    if (changed("event")) byId("event").value = state.event;
    this.labels.show(state, changed);
  }

  actionOf(key) {
    const { report } = this;
    const { state, profile, graph, scene } = report;
    if (VIEWS[key - 1]) return () => report.change({ view: VIEWS[key - 1][0] });
    return {
      Escape: () => report.change(state.query ? { query: "" } : scene.zoom !== ROOT ? { zoom: [] } : { range: null }),
      c: () => graph.act(graph.cursor, graph.on.inspect),
      e: () => report.change({ event: (state.event + 1) % profile.events.length }),
      f: () => report.change({ frames: (state.frames + 1) % profile.modes.length }),
      r: () => byId("strip").focus(),
    }[key];
  }
}
