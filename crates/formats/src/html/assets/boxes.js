// Where a tree's frames go, and how they are drawn. The work is bounded by the pixels, not the tree.

const ROW_HEIGHT = 22;
const NARROWEST_BOX = 1.5;
const NARROWEST_LABEL = 30;
const LABEL_MARGIN = 6;

/**
 * Rows of boxes from the root on, with `zoom` at the full width. Siblings too narrow to draw share
 * one box, so that their cost does not look like their parent's own: it has them as `rest`.
 */
function layOut(tree, zoom, fullWidth) {
  const scale = fullWidth / tree.width[zoom];
  const rows = tree.lineage(zoom).map((node) => [{ node, x: 0, width: fullWidth, isAbove: node !== zoom }]);
  for (;;) {
    const row = [];
    for (const parent of rows.at(-1)) {
      if (parent.rest) continue;
      const children = tree.children(parent.node);
      let x = parent.x;
      for (let index = 0; index < children.length; index++) {
        const node = children[index];
        const width = tree.width[node] * scale;
        if (width < NARROWEST_BOX) {
          const rest = children.subarray(index);
          const width = rest.reduce((sum, node) => sum + tree.width[node], 0) * scale;
          if (width >= NARROWEST_BOX / 2) row.push({ node, x, width, rest });
          break;
        }
        row.push({ node, x, width });
        x += width;
      }
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

class BoxPainter {
  constructor() {
    this.letterWidths = new Map();
  }

  /** `scene` has the tree, its frames, the colouring, the theme, any search's marks, and `noteOf(node)`. */
  drawRow(context, scene, row, y) {
    const { tree, frames, colouring, theme, marks } = scene;
    const [top, height] = [snapToPixel(y), snapToPixel(ROW_HEIGHT - 1)];
    let lastFill;
    for (const box of row) {
      const { node, rest } = box;
      const isMatch = marks && (rest ? rest.some((node) => marks.widths[node] > 0) : marks.frames[tree.frame[node]]);
      const usual = colouring.paint(node, rest);
      const paint = (marks ? !isMatch : box.isAbove || rest) ? usual.faded : usual;
      const left = snapToPixel(box.x);
      const gap = box.width > 4 ? 1 : box.width > 2.5 ? 0.5 : 0;
      const width = Math.max(1 / density, snapToPixel(box.x + box.width - gap) - left);
      if (paint.fill !== lastFill) context.fillStyle = lastFill = paint.fill;
      if (width < 12) {
        context.fillRect(left, top, width, height);
        continue;
      }
      context.beginPath();
      context.roundRect(left, top, width, height, 3);
      context.fill();
      if (width < NARROWEST_LABEL) continue;
      context.fillStyle = lastFill = rest && !isMatch ? theme.muted : paint.ink;
      const text = rest ? { title: `${countText(rest.length)} more`, detail: "" } : frames[tree.frame[node]];
      const label = usual.sign && !rest ? { title: `${usual.sign} ${text.title}`, detail: text.detail } : text;
      this.drawLabel(context, label, rest ? "" : scene.noteOf(node), left + LABEL_MARGIN, top + 14.5, width - 2 * LABEL_MARGIN);
    }
  }

  /** The name, and then as room allows its file and a note. */
  drawLabel(context, { title, detail }, note, x, y, room) {
    const name = this.fit(context, title, room + LABEL_MARGIN / 2);
    context.fillText(name.text, x, y);
    if (name.text !== title) return;
    let used = name.width + 7;
    context.globalAlpha = 0.66;
    const file = this.fit(context, detail, room - used);
    if (detail && file.text === detail) {
      context.fillText(detail, x + used, y);
      used += file.width;
    }
    if (room - used > Math.max(64, 7.5 * note.length)) {
      context.textAlign = "right";
      context.fillText(note, x + room, y);
      context.textAlign = "left";
    }
    context.globalAlpha = 1;
  }

  /** Cuts text to a width. Adding up letters is far cheaper than measuring each candidate. */
  fit(context, text, room) {
    const widthOf = (letter) => {
      if (!this.letterWidths.has(letter)) this.letterWidths.set(letter, context.measureText(letter).width);
      return this.letterWidths.get(letter);
    };
    const roomIfCut = room - widthOf("…");
    let [width, kept] = [0, 0];
    for (const letter of text) {
      width += widthOf(letter);
      if (width > room) return { text: kept > 1 ? `${text.slice(0, kept)}…` : "", width: room };
      if (width <= roomIfCut) kept += letter.length;
    }
    return { text, width };
  }

  outline(context, box, y, colour) {
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    context.beginPath();
    context.roundRect(box.x + 0.75, y + 0.75, Math.max(1, box.width - 2.5), ROW_HEIGHT - 2.5, 2.5);
    context.stroke();
  }
}
