// Zoom and search. All that it knows is in the picture: each frame's place, and its tooltip.
"use strict";
(() => {
  const picture = document.documentElement;
  const [graph, status, legend] = ["frames", "status", "legend"].map((id) => document.getElementById(id));
  if (!graph?.firstElementChild) return;
  const sizes = Object.fromEntries(Object.entries(graph.dataset).map(([key, value]) => [key, Number(value)]));
  const { left, width: span, column, padding } = sizes;

  // From left to right, each before those that stand on it.
  const frames = new Map();
  for (const group of graph.children) {
    const [depth, start, width] = group.dataset.at.split(" ").map(Number);
    const [title, box, text] = group.children;
    const [name, details] = title.textContent.split("\n");
    frames.set(group, { group, box, text, name, details, depth, start, width, end: start + width });
  }
  const root = frames.get(graph.firstElementChild);
  const firstRows = (picture.viewBox.baseVal.height - sizes.header - sizes.footer) / sizes.row;
  let zoomed = root;

  function add(parent, tag, attributes, space = picture.namespaceURI) {
    const element = parent.appendChild(document.createElementNS(space, tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  }

  function fit(text, columns) {
    let [used, kept] = [0, ""];
    for (const letter of text) {
      used += letter >= "\u2e80" ? 2 : 1;
      if (used > columns) return columns < 4 ? "" : kept + "…";
      if (used < columns) kept += letter;
    }
    return text;
  }

  const overlap = (one, other) => Math.max(0, Math.min(one.end, other.end) - Math.max(one.start, other.start));

  // Gives the picture the rows that are worth showing, and keeps the graph's foot where it was.
  function resize() {
    const filled = [];
    for (const frame of frames.values()) {
      if (overlap(frame, zoomed)) filled[frame.depth] = (filled[frame.depth] ?? 0) + overlap(frame, zoomed);
    }
    const rows = filled.filter((width, row) => row < sizes.fewest || width >= sizes.thin * zoomed.width).length;
    const floor = sizes.header + Math.max(rows, firstRows) * sizes.row;
    const [before, scrolled] = [picture.getBoundingClientRect().height, scrollY];
    graph.parentNode.setAttribute("transform", `translate(0 ${floor})`);
    picture.viewBox.baseVal.height = floor + sizes.footer;
    picture.setAttribute("height", floor + sizes.footer);
    document.getElementById("paper").setAttribute("height", floor + sizes.footer - 1);
    scrollTo(0, scrolled + picture.getBoundingClientRect().height - before);
    return Math.max(rows, firstRows);
  }

  function zoom(target) {
    zoomed = target;
    const [scale, rows] = [span / target.width, resize()];
    for (const frame of frames.values()) {
      const isShown = frame.depth < rows && overlap(frame, target) > 0;
      const isBelow = frame.depth < target.depth;
      frame.group.classList.toggle("hidden", !isShown);
      frame.group.classList.toggle("below", isShown && isBelow);
      if (!isShown) continue;
      const x = left + (isBelow ? 0 : (frame.start - target.start) * scale);
      const width = isBelow ? span : frame.width * scale;
      frame.box.setAttribute("x", x);
      frame.box.setAttribute("width", width - Math.min(width / 4, 0.75));
      const name = fit((frame.group.dataset.sign ?? "") + frame.name, Math.floor((width - 2 * padding) / column));
      if (name) frame.text ??= add(frame.group, "text", { y: +frame.box.getAttribute("y") + 12.5 });
      frame.text?.setAttribute("x", x + padding);
      frame.text?.replaceChildren(name);
    }
    search();
  }

  // Text that is no regular expression, such as `f(`, is looked for as it is.
  function matcher(query) {
    const isExact = query !== query.toLowerCase();
    const holds = (name) => (isExact ? name : name.toLowerCase()).includes(query);
    try {
      const pattern = new RegExp(query, isExact ? "" : "i");
      return (name) => holds(name) || pattern.test(name);
    } catch {
      return holds;
    }
  }

  function search() {
    const [query, matches] = [input.value, matcher(input.value)];
    let [inAll, inZoom, countedUntil] = [0, 0, 0];
    for (const frame of frames.values()) {
      const isMatch = query !== "" && frame !== root && matches(frame.name);
      frame.group.classList.toggle("match", isMatch);
      // A match that stands on another is already counted.
      if (!isMatch || frame.start < countedUntil) continue;
      inAll += frame.width;
      inZoom += overlap(frame, zoomed);
      countedUntil = frame.end;
    }
    const share = (part, whole) => `${((100 * part) / whole.width).toFixed(2)}%`;
    let words = `${graph.dataset.partial === "true" ? "At least " : ""}${share(inAll, root)} matched`;
    if (zoomed !== root) words += `, ${share(inZoom, zoomed)} of the zoom`;
    graph.classList.toggle("searching", query !== "");
    matched.textContent = query ? words : zoomed === root ? "Click a frame to zoom" : "Esc to zoom out";
  }

  function describe(frame) {
    const room = Math.floor(span / column) - (frame?.details.length ?? 0) - 3;
    status.textContent = frame ? `${fit(frame.name, room)} · ${frame.details}` : "";
    legend.classList.toggle("hidden", Boolean(frame));
  }

  const right = left + span;
  const matched = add(picture, "text", { id: "matched", class: "quiet", x: right - 190, y: 33, "text-anchor": "end" });
  const holder = add(picture, "foreignObject", { x: right - 180, y: 16, width: 180, height: 28 });
  const hints = { placeholder: "Search (press /)", "aria-label": "Search", spellcheck: "false" };
  const input = add(holder, "input", hints, "http://www.w3.org/1999/xhtml");
  const frameOf = (event) => frames.get(event.target.parentNode);

  input.addEventListener("input", search);
  graph.addEventListener("click", (event) => zoom(frameOf(event) ?? root));
  graph.addEventListener("mouseover", (event) => describe(frameOf(event)));
  graph.addEventListener("mouseleave", () => describe());
  picture.ownerDocument.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      input.value = "";
      input.blur();
      zoom(root);
    } else if (event.target !== input && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      input.focus();
    }
  });
  graph.classList.add("live");
  // In a window of its own it takes the window's width.
  picture.style.cssText = "width: 100%; height: auto";
  search();
})();
