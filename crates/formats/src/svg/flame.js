// Zoom and search. All that it knows is in the picture: each frame's place, and its tooltip.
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
    const [label, details, module, file] = title.textContent.split("\n");
    frames.set(group, { group, box, text, label, details, module, file, depth, start, width, end: start + width });
  }
  const root = frames.get(graph.firstElementChild);
  const firstRows = (picture.viewBox.baseVal.height - sizes.header - sizes.footer) / sizes.row;
  let [zoomed, found, position] = [root, [], -1];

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

  // The rows that are worth showing in the zoom.
  function rowsOfZoom() {
    const filled = [];
    for (const frame of frames.values()) {
      if (overlap(frame, zoomed)) filled[frame.depth] = (filled[frame.depth] ?? 0) + overlap(frame, zoomed);
    }
    return Math.max(firstRows, filled.filter((width, row) => row < sizes.fewest || width >= sizes.thin * zoomed.width).length);
  }

  // Gives the picture the rows from `first` on.
  function resize(first, rows) {
    const floor = sizes.header + rows * sizes.row;
    graph.parentNode.setAttribute("transform", `translate(0 ${floor})`);
    graph.setAttribute("transform", `translate(0 ${first * sizes.row})`);
    picture.viewBox.baseVal.height = floor + sizes.footer;
    picture.setAttribute("height", floor + sizes.footer);
    document.getElementById("paper").setAttribute("height", floor + sizes.footer - 1);
  }

  // With no target, goes back to the rows with which the picture opened. A target stays where it is in the window.
  function zoom(target) {
    const before = target?.box.getBoundingClientRect();
    zoomed = target ?? root;
    const [scale, first, rows] = [span / zoomed.width, ...(target ? [0, rowsOfZoom()] : [sizes.first, firstRows])];
    resize(first, rows);
    cut.classList.toggle("hidden", Boolean(target));
    for (const frame of frames.values()) {
      const isShown = frame.depth >= first && frame.depth < first + rows && overlap(frame, zoomed) > 0;
      const isBelow = frame.depth < zoomed.depth;
      frame.group.classList.toggle("hidden", !isShown);
      frame.group.classList.toggle("below", isShown && isBelow);
      if (!isShown) continue;
      const x = left + (isBelow ? 0 : (frame.start - zoomed.start) * scale);
      const width = isBelow ? span : frame.width * scale;
      frame.box.setAttribute("x", x);
      frame.box.setAttribute("width", width - Math.min(width / 4, 0.75));
      const name = fit((frame.group.dataset.sign ?? "") + frame.label, Math.floor((width - 2 * padding) / column));
      if (name) frame.text ??= add(frame.group, "text", { y: +frame.box.getAttribute("y") + 12.5 });
      frame.text?.setAttribute("x", x + padding);
      frame.text?.replaceChildren(name);
    }
    const isInView = before?.height > 0 && before.top >= 0 && before.bottom <= innerHeight;
    scrollTo(0, target ? scrollY + target.box.getBoundingClientRect().top - (isInView ? before.top : innerHeight / 2) : 0);
    showMatched();
  }

  function search() {
    const all = [...frames.values()].slice(1);
    const matches = input.value.trim() ? findMatches(input.value, all).matches : [];
    [found, position] = [[], -1];
    all.forEach((frame, index) => {
      frame.group.classList.toggle("match", matches[index] ?? false);
      // A match that stands on another is already counted.
      if (matches[index] && frame.start >= (found.at(-1)?.end ?? 0)) found.push(frame);
    });
    found.sort((one, other) => other.width - one.width);
    showMatched();
  }

  function showMatched() {
    const query = input.value.trim();
    const [inAll, inZoom] = [root, zoomed].map((whole) => found.reduce((sum, frame) => sum + overlap(frame, whole), 0));
    const share = (part, whole) => `${((100 * part) / whole.width).toFixed(2)}%`;
    let words = `${graph.dataset.partial === "true" ? "At least " : ""}${share(inAll, root)} matched`;
    if (zoomed !== root) words += `, ${share(inZoom, zoomed)} of the zoom`;
    graph.classList.toggle("searching", query !== "");
    matched.textContent = query ? words : zoomed === root ? "Click a frame to zoom" : "Esc to zoom out";
  }

  function describe(frame) {
    const room = Math.floor(span / column) - (frame?.details.length ?? 0) - 3;
    status.textContent = frame ? `${fit(frame.label, room)} · ${frame.details}` : "";
    legend.classList.toggle("hidden", Boolean(frame));
  }

  const right = left + span;
  const cut = document.getElementById("cut");
  if (cut.textContent) add(cut, "tspan", { class: "link" }).append(" Show them");
  const matched = add(picture, "text", { id: "matched", class: "quiet", x: right - 190, y: 33, "text-anchor": "end" });
  const holder = add(picture, "foreignObject", { x: right - 180, y: 16, width: 180, height: 28 });
  const hints = { placeholder: "Search (/), next (Enter)", "aria-label": "Search", spellcheck: "false" };
  const input = add(holder, "input", hints, "http://www.w3.org/1999/xhtml");
  const frameOf = (event) => frames.get(event.target.parentNode);

  input.addEventListener("input", search);
  graph.addEventListener("click", (event) => zoom(frameOf(event)));
  cut.addEventListener("click", () => zoom(root));
  graph.addEventListener("mouseover", (event) => describe(frameOf(event)));
  graph.addEventListener("mouseleave", () => describe());
  picture.ownerDocument.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      input.value = "";
      input.blur();
      search();
      zoom();
    } else if (event.key === "Enter" && found.length > 0) {
      zoom(found[(position = (position + 1) % found.length)]);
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
