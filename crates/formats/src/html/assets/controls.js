// The toolbar and the keys. Each only asks the report for a change of state.

const VIEWS = [["flame", "Flame"], ["icicle", "Icicle"], ["inverted", "Inverted"]];
const MODE_TITLES = { mixed: "Mixed", python: "Python", native: "Native", all: "All", own: "Own" };
const MOST_THREADS = 1000;

class Controls {
  constructor(report) {
    const { profile } = report;
    const modes = profile.modes.map(({ name }, index) => [index, MODE_TITLES[name]]);
    const sides = hasEventColumns(profile) ? [[SELF, "Self"], [TOTAL, "Total"]] : [];
    this.report = report;
    new Keys(report, (key) => this.actionOf(key));
    this.marks = {
      view: segments(byId("views"), VIEWS, (view) => report.change({ view })),
      mode: segments(byId("modes"), modes, (mode) => report.change({ mode })),
      side: segments(byId("sides"), sides, (side) => report.change({ side })),
    };
    profile.events.forEach(({ name }, index) => byId("event").add(new Option(name, index)));
    byId("event").hidden = profile.events.length < 2;
    byId("event").onchange = ({ target }) => report.change({ event: Number(target.value) });
    byId("thread").onchange = ({ target: { value } }) =>
      report.change({ byThread: value === "split", thread: /\d/.test(value) ? Number(value) : NONE });
  }

  show(state, changed) {
    for (const [field, mark] of Object.entries(this.marks)) if (changed(field)) mark(state[field]);
    if (byId("search").value !== state.query) byId("search").value = state.query;
    if (changed("event")) this.listThreads(state.event);
    if (!changed("event", "thread", "byThread")) return;
    byId("event").value = state.event;
    byId("thread").value = state.thread !== NONE ? state.thread : state.byThread ? "split" : "all";
  }

  /** The busiest first, each with its share of the event. */
  listThreads(event) {
    const { threads, aggregates } = this.report.profile;
    const values = new Map();
    let whole = 0;
    aggregates.thread.forEach((thread, aggregate) => {
      const value = aggregates.event[aggregate] === event ? aggregates.value[aggregate] : 0;
      values.set(thread, (values.get(thread) ?? 0) + value);
      whole += value;
    });
    const busiest = [...values].sort((left, right) => right[1] - left[1]).slice(0, MOST_THREADS);
    const options = busiest.map(([index, value]) => {
      const { name, process, tid } = threads[index];
      return new Option(`${name || process || "unnamed"}${tid ? ` (${tid})` : ""} · ${percentText(value, whole)}`, index);
    });
    const group = element("optgroup", ...options);
    group.label = values.size > MOST_THREADS ? `The busiest ${MOST_THREADS} of ${countText(values.size)}` : "One thread";
    byId("thread").replaceChildren(new Option("All threads", "all"), new Option("Split by thread", "split"), group);
    byId("thread").hidden = values.size < 2 && !this.report.profile.start.byThread;
  }

  actionOf(key) {
    const { report } = this;
    const { state, profile, graph, scene } = report;
    if (VIEWS[key - 1]) return () => report.change({ view: VIEWS[key - 1][0] });
    return {
      Escape: () => report.change(state.query ? { query: "" } : scene.zoom !== ROOT ? { zoom: [] } : { range: null }),
      c: () => graph.act(graph.cursor, graph.on.inspect),
      e: () => report.change({ event: (state.event + 1) % profile.events.length }),
      f: () => report.change({ mode: (state.mode + 1) % profile.modes.length }),
      r: () => byId("strip").focus(),
    }[key];
  }
}
