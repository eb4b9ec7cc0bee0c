// The graph's canvas: scrolling, pointing and the keyboard's cursor. The canvas is only as tall as
// its window, and stays put while an empty element of the full height scrolls behind it.

const ROWS_ALWAYS_SHOWN = 22;

class Graph {
  /** `on` has `zoom(node)`, `inspect(node)` and `point(box, pointerEvent)`. */
  constructor(on) {
    Object.assign(this, { on, canvas: byId("graph"), scroller: byId("scroller"), painter: new BoxPainter() });
    this.canvas.onpointermove = (event) => this.point(this.placeAt(event), event);
    // The page may have scrolled from under a resting mouse, to follow the keyboard's cursor.
    this.canvas.onpointerleave = () => this.isByMouse && this.point(null);
    this.canvas.onblur = () => this.point(null);
    this.canvas.onclick = (event) => this.act(this.placeAt(event), event.shiftKey ? on.inspect : on.zoom);
    this.scroller.onscroll = () => {
      if (this.scroller.scrollTop === this.scrolled) return;
      this.scrolled = this.scroller.scrollTop;
      this.draw();
    };
    new ResizeObserver(() => this.isResized() && this.arrange()).observe(this.scroller);
    // Moving to a screen of another density changes no size.
    addEventListener("resize", () => this.scene && this.draw());
  }

  /** `scene` is what `BoxPainter` needs, with `zoom`, and `growsUp` for a flame graph. */
  show(scene) {
    const before = this.scene;
    this.scene = scene;
    if (scene.tree !== before?.tree) {
      // A thin tower, such as a program's imports, is left to scrolling.
      const rows = layOut(scene.tree, ROOT, this.scroller.clientWidth);
      const labelled = rows.findLastIndex((row) => row.some((box) => box.width > 2 * NARROWEST_LABEL));
      const needed = Math.min(rows.length, Math.max(ROWS_ALWAYS_SHOWN, labelled + 6));
      this.scroller.style.setProperty("--needed", `${needed * ROW_HEIGHT}px`);
      // The root is at the foot of a flame graph, and is to be on the first screen.
      if (!before) this.scroller.style.setProperty("--above", `${this.scroller.getBoundingClientRect().top + scrollY}px`);
    }
    if (["tree", "zoom", "growsUp"].some((field) => scene[field] !== before?.[field])) this.arrange();
    else this.draw();
  }

  isResized() {
    return this.scene && (this.width !== this.scroller.clientWidth || this.height !== this.scroller.clientHeight);
  }

  arrange() {
    const { tree, zoom } = this.scene;
    this.height = this.scroller.clientHeight;
    // A scroll bar that comes or goes changes the width, so that may take a second try.
    for (let tries = 0; tries === 0 || (tries < 2 && this.isResized()); tries++) {
      this.width = this.scroller.clientWidth;
      this.rows = layOut(tree, zoom, this.width);
      this.extent = Math.max(this.height, this.rows.length * ROW_HEIGHT);
      byId("extent").style.height = `${this.extent}px`;
      this.canvas.style.height = `${this.height}px`;
    }
    this.zoomDepth = tree.lineage(zoom).length - 1;
    const fromRoot = Math.max(0, this.zoomDepth - 2) * ROW_HEIGHT;
    this.scrollTo(this.scene.growsUp ? this.extent - this.height - fromRoot : fromRoot);
    this.cursor = null;
    this.on.point(null);
    this.draw();
  }

  /** The position is remembered, because asking for it makes the browser lay the page out. */
  scrollTo(top) {
    this.scroller.scrollTop = top;
    this.scrolled = this.scroller.scrollTop;
  }

  topOf(depth) {
    return (this.scene.growsUp ? this.extent - (depth + 1) * ROW_HEIGHT : depth * ROW_HEIGHT) - this.scrolled;
  }

  depthAt(y) {
    const fromTop = y + this.scrolled;
    return Math.floor((this.scene.growsUp ? this.extent - fromTop : fromTop) / ROW_HEIGHT);
  }

  draw() {
    const context = freshContext(this.canvas, this.width, this.height, this.scene.theme.card);
    context.font = `12px ${this.scene.theme.font}`;
    // A canvas has no switch for ligatures, but any spacing turns them off.
    context.letterSpacing = "0.01px";
    const ends = [this.depthAt(0), this.depthAt(this.height)];
    const last = Math.min(this.rows.length - 1, Math.max(...ends));
    for (let depth = Math.max(0, Math.min(...ends)); depth <= last; depth++) {
      this.painter.drawRow(context, this.scene, this.rows[depth], this.topOf(depth));
    }
    if (this.cursor) this.painter.outline(context, this.cursor.box, this.topOf(this.cursor.depth), this.scene.theme.ink);
  }

  /** The box and its depth, or null. */
  placeAt({ offsetX, offsetY }) {
    const depth = this.depthAt(offsetY);
    const box = this.rows[depth]?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
    return box ? { box, depth } : null;
  }

  point(place, event) {
    const hasMoved = place?.box !== this.cursor?.box;
    this.cursor = place;
    this.isByMouse = event instanceof Event;
    this.canvas.style.cursor = place ? "pointer" : "";
    if (hasMoved) this.draw();
    this.on.point(place?.box, event);
  }

  act(place, action) {
    if (place) action(place.box.node);
  }

  /** Moves the cursor for an arrow key. The first press puts it on the zoomed frame. */
  move(key) {
    this.moveTo(this.cursor ? this.neighbour(key) : this.placeOf(this.scene.zoom));
  }

  /** Its box is undefined if the node is not drawn. */
  placeOf(node) {
    const depth = this.scene.tree.lineage(node).length - 1;
    return { box: this.rows[depth]?.find((box) => box.node === node && !box.rest), depth };
  }

  /** Puts the cursor on a node. If that has no box that can be read, it first zooms as little as gives it one. */
  reveal(node) {
    const { tree } = this.scene;
    const { box } = this.placeOf(node);
    if (!box || box.isAbove || box.width < 2 * NARROWEST_LABEL) {
      this.on.zoom(tree.lineage(node).find((outer) => tree.width[outer] <= 8 * tree.width[node]));
    }
    byId("picture").scrollIntoView({ block: "nearest" });
    this.moveTo(this.placeOf(node), this.height / 3);
  }

  /** Scrolls the graph and then the page, so that the cursor is in view, `margin` from the graph's edges. */
  moveTo(place, margin = 0) {
    this.canvas.focus({ preventScroll: true });
    if (!place.box) return;
    const inGraph = this.topOf(place.depth);
    this.scrollTo(this.scrolled + inGraph - clamp(inGraph, margin, this.height - ROW_HEIGHT - margin));
    const edges = this.scroller.getBoundingClientRect();
    const inWindow = edges.top + this.topOf(place.depth);
    const top = clamp(inWindow, ROW_HEIGHT, innerHeight - 2 * ROW_HEIGHT);
    scrollBy(0, inWindow - top);
    this.cursor = null;
    this.point(place, { clientX: edges.left + place.box.x, clientY: top + ROW_HEIGHT / 2 });
  }

  neighbour(key) {
    const { box, depth } = this.cursor;
    const { tree, growsUp } = this.scene;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) return { box: this.rows[depth][this.rows[depth].indexOf(box) + step], depth };
    if ((key === "ArrowUp") === growsUp) {
      return { box: this.rows[depth + 1]?.find(({ node }) => tree.parent[node] === box.node), depth: depth + 1 };
    }
    return { box: this.rows[depth - 1]?.find(({ node }) => node === tree.parent[box.node]), depth: depth - 1 };
  }
}
