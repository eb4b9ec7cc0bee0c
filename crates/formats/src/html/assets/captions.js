// The words around the graph: the breadcrumb, the tooltip, the status line and the empty state.

const MOST_CRUMBS = 7;

function showCrumbs({ tree, frames, zoom }, figures, zoomTo) {
  const lineage = tree.lineage(zoom);
  const shown = lineage.length > MOST_CRUMBS ? [ROOT, NONE, ...lineage.slice(2 - MOST_CRUMBS)] : lineage;
  const crumbs = shown.flatMap((node) => {
    const crumb = node === NONE ? "…" : linkButton(frames[tree.frame[node]].title, () => zoomTo(node));
    if (node === zoom) crumb.ariaCurrent = "location";
    return [element("i", "›"), crumb];
  });
  byId("crumbs").replaceChildren(...crumbs.slice(1), element("span", figures));
}

function zoomText({ tree, zoom }, event) {
  const share = zoom === ROOT ? "" : ` · ${percentText(tree.width[zoom], tree.width[ROOT])}`;
  return amountText(event, tree.width[zoom]) + share;
}

/** Where a function is from. */
const originOf = (entry) => [entry.module, entry.file].filter(Boolean).join(" · ");

/** A box's title, kind, origin and figures. */
function describeBox({ tree, frames, zoom, isInverted }, { profile, event }, { node, rest }) {
  const amount = (value) => `${percentText(value, tree.width[ROOT])} · ${amountText(event, value)}`;
  if (rest) {
    const facts = [["Total", amount(rest.reduce((sum, node) => sum + tree.width[node], 0))]];
    return { title: plural(rest.length, "narrow frame"), kind: "group", origin: "Click to zoom to the widest", facts };
  }
  const frame = frames[tree.frame[node]];
  const isInZoom = zoom !== ROOT && tree.width[node] < tree.width[zoom];
  const facts = [
    ["Total", amount(tree.width[node])],
    ["Self", !isInverted && frame.function !== NONE && amount(tree.ownWidth(node))],
    ["Of the zoom", isInZoom && percentText(tree.width[node], tree.width[zoom])],
    [event.name, event.unit === "samples" && event.weightOfOne > 1 && weightText(event, tree.width[node] * event.weightOfOne)],
  ];
  const origin = frame.function === NONE ? frame.detail : originOf(profile.functions[frame.function]);
  return { title: frame.label, kind: frame.kind, origin, facts };
}

/** In the status line, and beside `pointer`, a place in the window. */
function showPointed(description, pointer) {
  const tooltip = byId("tooltip");
  byId("status").textContent = description ? `${description.title} · ${description.facts[0][1]}` : byId("status").dataset.hint;
  tooltip.hidden = !description || !pointer;
  if (tooltip.hidden) return;
  const { title, kind, origin, facts } = description;
  const heading = element("h2", element(`span.dot.${kind}`), title.slice(0, 600));
  tooltip.replaceChildren(heading, element("p.muted", origin), factList(facts));
  const x = clamp(pointer.clientX + 14, 8, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
  const below = pointer.clientY + 18;
  const y = below + tooltip.offsetHeight < innerHeight ? below : pointer.clientY - tooltip.offsetHeight - 12;
  tooltip.style.translate = `${Math.round(x)}px ${Math.round(scrollY + Math.max(0, y))}px`;
}

function showEmptyState({ profile, total }) {
  const empty = byId("empty");
  empty.hidden = total > 0;
  [empty.firstChild.textContent, empty.lastChild.textContent] =
    profile.aggregates.event.length > 0 ? ["No samples in this selection", "Choose another event, label or time range."]
    : profile.filters.length > 0 ? ["No samples pass the filters", "Loosen them, and write the report again."]
    : ["No samples", "Record for longer, or use --mode wall for a program that mostly waits."];
}
