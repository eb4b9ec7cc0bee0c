// The theme, and the colours of frames.
//
// A colouring gives the graph `paint(node)`, a fill and an ink, with a `faded` pair for a frame in
// the background, and perhaps a `sign` for its name. The graph knows nothing else of what colours mean.

const KINDS = { python: "Python", native: "Native", kernel: "Kernel", unknown: "No symbol", group: "No frame" };

/** OKLCH lightness, chroma and hue, and how far a name may turn the hue. */
const FAMILIES = {
  light: {
    python: [0.8, 0.092, 252, -9], native: [0.84, 0.118, 72, 12], kernel: [0.82, 0.11, 162, -8],
    unknown: [0.87, 0.006, 80, 0], group: [0.925, 0.014, 262, 0],
  },
  dark: {
    python: [0.71, 0.11, 254, -9], native: [0.77, 0.12, 68, 12], kernel: [0.735, 0.11, 164, -8],
    unknown: [0.45, 0.008, 260, 0], group: [0.32, 0.024, 262, 0],
  },
};
const SHADES = 12;

class Theme {
  /** Follows the system until it is switched. */
  constructor(onChange) {
    const system = matchMedia("(prefers-color-scheme: dark)");
    this.onChange = onChange;
    this.set(system.matches);
    system.onchange = () => this.isDark !== system.matches && !this.isChosen && this.flip(false);
  }

  flip(isChosen = true) {
    this.isChosen = isChosen;
    this.set(!this.isDark);
    this.onChange();
  }

  set(isDark) {
    this.isDark = isDark;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    const style = getComputedStyle(document.body);
    this.font = style.fontFamily;
    for (const name of ["ink", "muted", "line", "card", "accent", "match"]) {
      this[name] = style.getPropertyValue(`--${name}`);
    }
    const families = Object.entries(FAMILIES[isDark ? "dark" : "light"]);
    this.shades = Object.fromEntries(families.map(([kind, family]) => [kind, this.shadesOf(family)]));
  }

  shadesOf([lightness, chroma, hue, turn]) {
    return Array.from({ length: SHADES }, (_, shade) => {
      // Lightness rises with the turn, because a dark yellow is muddy.
      const along = Math.floor(shade / 2) / 2.5 - 1;
      const lighter = turn === 0 ? 0 : along * 0.03 + (shade % 2) * 0.022;
      return this.paint(lightness + lighter, chroma, hue + along * turn);
    });
  }

  paint(lightness, chroma, hue) {
    const ink = lightness > 0.6 ? oklch(0.23, chroma * 0.45, hue) : oklch(0.9, chroma, hue);
    const faded = { fill: oklch(this.isDark ? 0.29 : 0.95, chroma * 0.13, hue), ink: this.muted };
    return { fill: oklch(lightness, chroma, hue), ink, faded };
  }
}

/** As sRGB in hex, which a canvas parses several times faster than `oklch()`. */
function oklch(lightness, chroma, hue) {
  const probe = (oklch.probe ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true }));
  probe.fillStyle = `oklch(${lightness} ${chroma} ${hue})`;
  probe.fillRect(0, 0, 1, 1);
  const [red, green, blue] = probe.getImageData(0, 0, 1, 1).data;
  return `#${((red << 16) | (green << 8) | blue).toString(16).padStart(6, "0")}`;
}

/** A family for each kind of frame, and a shade by name, so a function looks the same everywhere. */
function colouringByKind(theme, tree, frames) {
  return {
    paint(node) {
      const frame = frames[tree.frame[node]];
      return theme.shades[frame.kind][(frame.shade ??= (hashOf(frame.title) >>> 8) % SHADES)];
    },
  };
}

function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash >>> 0;
}

/** The kinds that the selection has, each with its share as the leaf. */
function legendByKind(selection) {
  const shares = new Map();
  for (const aggregate of selection.shown) {
    const kind = selection.leafKind(aggregate);
    shares.set(kind, (shares.get(kind) ?? 0) + selection.value[aggregate]);
  }
  const item = (kind, name, value, title) => {
    const share = element("b", percentText(value, selection.total));
    return Object.assign(element("li", element(`span.dot.${kind}`), name, share), { title });
  };
  const items = Object.keys(KINDS).filter((kind) => shares.has(kind)).map((kind) =>
    item(kind, KINDS[kind], shares.get(kind), "The share of stacks that end in this kind of frame"));
  const frames = [];
  const isTruncated = (aggregate) => selection.profile.frameFunction[selection.framesOf(aggregate, frames).at(-1)] === NONE;
  const truncated = selection.shown.filter(isTruncated).reduce((sum, aggregate) => sum + selection.value[aggregate], 0);
  if (truncated > 0) items.push(item("unknown", "Truncated", truncated, "The share of stacks that miss their root"));
  return items;
}
