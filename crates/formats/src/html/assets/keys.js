// The search box, the header's buttons and the keys that every page with a graph has.

class Keys {
  /** `otherAction(key)` gives the page's own action for a key, if it has one. */
  constructor(report, otherAction) {
    Object.assign(this, { report, otherAction });
    byId("search").oninput = ({ target }) => report.change({ query: target.value });
    byId("next-match").onclick = () => goToMatch(report, 1);
    byId("theme").onclick = () => report.theme.flip();
    byId("show-help").onclick = () => byId("help").showModal();
    addEventListener("keydown", (event) => this.press(event));
  }

  press(event) {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
    const action = event.target === byId("search") ? this.actionInSearch(event.key) : this.actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  }

  startSearch() {
    byId("search").focus();
    byId("search").select();
  }

  actionInSearch(key) {
    if (key !== "Escape" && key !== "Enter") return null;
    return () => {
      if (key === "Escape") this.report.change({ query: "" });
      byId("graph").focus({ preventScroll: true });
    };
  }

  actionOf({ key, target }) {
    const { report } = this;
    const { graph, scene } = report;
    if (target.tagName === "SELECT") return null;
    const isOnGraph = [document.body, byId("graph"), byId("scroller")].includes(target);
    if (key.startsWith("Arrow")) return isOnGraph && (() => graph.move(key));
    const zoomTo = (node) => {
      report.zoomTo(node);
      if (isOnGraph) graph.moveTo(graph.placeOf(node));
    };
    return {
      Enter: isOnGraph && (() => graph.act(graph.cursor, zoomTo)),
      Backspace: () => zoomTo(Math.max(ROOT, scene.tree.parent[scene.zoom])),
      n: report.search ? () => goToMatch(report, 1) : undefined,
      N: () => goToMatch(report, -1),
      "/": () => this.startSearch(),
      "?": () => byId("help").showModal(),
      t: () => report.theme.flip(),
    }[key] ?? this.otherAction(key);
  }
}
