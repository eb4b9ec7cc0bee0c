// Stacks merged by their common beginnings. Nodes are numbers that index flat arrays, and a parent
// always comes before its children, so every pass is a loop and no depth overflows the call stack.

const ROOT = 0;

class Tree {
  /** `ownWidths` is the room that each node takes beside its children. */
  constructor(parent, frame, ownWidths) {
    Object.assign(this, { parent, frame, size: parent.length, width: Float64Array.from(ownWidths) });
    for (let node = this.size - 1; node > ROOT; node--) this.width[parent[node]] += this.width[node];
    this.listChildren();
  }

  /** `stackAt(index)` gives a stack's frames, and `widths[index]` the room that it takes. */
  static ofStacks(rootFrame, stackAt, widths) {
    const nodes = new NodeTable(rootFrame);
    const lastNodes = Int32Array.from(widths, (_, index) => {
      let node = ROOT;
      for (const frame of stackAt(index)) node = nodes.child(node, frame);
      return node;
    });
    const ownWidths = new Float64Array(nodes.size);
    lastNodes.forEach((node, index) => (ownWidths[node] += widths[index]));
    return new Tree(nodes.parent.subarray(0, nodes.size), nodes.frame.subarray(0, nodes.size), ownWidths);
  }

  /** A node without width is nobody's child. */
  listChildren() {
    const { size, parent, width } = this;
    this.firstChild = new Int32Array(size + 1);
    for (let node = 1; node < size; node++) if (width[node] > 0) this.firstChild[parent[node] + 1]++;
    for (let node = 0; node < size; node++) this.firstChild[node + 1] += this.firstChild[node];
    const next = this.firstChild.slice();
    this.childList = new Int32Array(size);
    for (let node = 1; node < size; node++) if (width[node] > 0) this.childList[next[parent[node]]++] = node;
    this.isSorted = new Uint8Array(size);
  }

  /** Widest first. Most nodes are never drawn, so they are sorted when they are first asked for. */
  children(node) {
    const children = this.childList.subarray(this.firstChild[node], this.firstChild[node + 1]);
    if (!this.isSorted[node]) children.sort((left, right) => this.width[right] - this.width[left] || left - right);
    this.isSorted[node] = 1;
    return children;
  }

  /** The part of a node's width that none of its children has. */
  ownWidth(node) {
    const rest = this.children(node).reduce((rest, child) => rest - this.width[child], this.width[node]);
    // A time range has fractional widths, whose rounding errors would pass for a cost.
    return rest > this.width[node] * 1e-12 ? rest : 0;
  }

  /** From the root to `node`. */
  lineage(node) {
    const nodes = [];
    for (; node !== NONE; node = this.parent[node]) nodes.push(node);
    return nodes.reverse();
  }

  /** The node that is as far as this tree goes along `frames`, which start below the root. */
  follow(frames) {
    let node = ROOT;
    for (const frame of frames) {
      const child = this.children(node).find((child) => this.frame[child] === frame);
      if (child === undefined) break;
      node = child;
    }
    return node;
  }

  /** The nodes with a marked frame that have no such node above them, widest first. */
  outermost(isMarked) {
    const { size, parent, frame, width } = this;
    const [isCovered, nodes] = [new Uint8Array(size), []];
    for (let node = 1; node < size; node++) {
      isCovered[node] = isCovered[parent[node]] || isMarked[frame[node]];
      if (isCovered[node] && !isCovered[parent[node]] && width[node] > 0) nodes.push(node);
    }
    return nodes.sort((left, right) => width[right] - width[left]);
  }

  /** The frames that `follow` takes to `node`. */
  framesTo(node) {
    return this.lineage(node).slice(1).map((node) => this.frame[node]);
  }

  /** Each node's width that has a marked frame at or beyond the node, counted once however many. */
  markedWidth(isMarked) {
    const { parent, frame, width } = this;
    const marked = (this.marked ??= new Float64Array(this.size)).fill(0);
    for (let node = this.size - 1; node > ROOT; node--) {
      if (isMarked[frame[node]]) marked[node] = width[node];
      else if (marked[node] === 0) continue;
      marked[parent[node]] += marked[node];
    }
    return marked;
  }
}

/** Finds a node by its parent and frame. With millions of nodes a Map is many times slower. */
class NodeTable {
  constructor(rootFrame) {
    this.size = 1;
    this.parent = Int32Array.of(NONE);
    this.frame = Int32Array.of(rootFrame);
    this.grow();
  }

  child(parent, frame) {
    if (this.size === this.parent.length) this.grow();
    const slot = this.slotOf(parent, frame);
    if (this.slots[slot] === ROOT) {
      this.parent[this.size] = parent;
      this.frame[this.size] = frame;
      this.slots[slot] = this.size++;
    }
    return this.slots[slot];
  }

  /** The root is nobody's child, so its number marks a free slot. */
  slotOf(parent, frame) {
    const mask = this.slots.length - 1;
    const hash = Math.imul(Math.imul(parent, 0x9e3779b1) ^ frame, 0x85ebca6b);
    for (let slot = (hash ^ (hash >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const node = this.slots[slot];
      if (node === ROOT || (this.parent[node] === parent && this.frame[node] === frame)) return slot;
    }
  }

  grow() {
    for (const field of ["parent", "frame"]) {
      const larger = new Int32Array(this.size * 4);
      larger.set(this[field]);
      this[field] = larger;
    }
    this.slots = new Int32Array(this.size * 8);
    for (let node = 1; node < this.size; node++) this.slots[this.slotOf(this.parent[node], this.frame[node])] = node;
  }
}
