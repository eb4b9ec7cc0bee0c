// How a verdict looks. Its sign and its hatching say all that its colour does.

const VERDICTS = {
  slower: { sign: "▲", hue: 58 },
  new: { sign: "+", hue: 58, slant: 45 },
  faster: { sign: "▼", hue: 252 },
  gone: { sign: "−", hue: 252, slant: -45 },
  unclear: { meaning: "no clear change" },
};
/** From a small part of a frame's cost to half of it or more. */
const STRENGTHS = 5;

const signedWord = ({ words }, verdict) => `${VERDICTS[verdict].sign ?? ""} ${words[verdict] ?? verdict}`.trim();
const meaningOf = (comparison, verdict) => VERDICTS[verdict].meaning ?? signedWord(comparison, verdict);
const verdictElement = (comparison, tag, verdict) => element(`${tag}.verdict.${verdict}`, signedWord(comparison, verdict));

function colouringByVerdict(theme, comparison) {
  const paints = Object.fromEntries(Object.entries(VERDICTS).map(([verdict, look]) => [verdict, paintsOf(theme, look)]));
  return {
    paint(node, rest) {
      // Narrow frames that share a box may have changed in different ways.
      const verdict = rest ? "unclear" : comparison.verdict[node];
      const changed = Math.abs(comparison.changeOf(node)) / (Math.max(...comparison.costsOf(node)) || 1);
      return paints[verdict][Math.min(paints[verdict].length - 1, Math.floor(2 * changed * (STRENGTHS - 1)))];
    },
  };
}

/** The weakest first. */
function paintsOf(theme, { sign, hue, slant }) {
  if (!sign) return [theme.paint(theme.isDark ? 0.36 : 0.905, 0, 0)];
  const shade = (strength) => {
    const lightness = theme.isDark ? 0.8 - 0.08 * strength : 0.88 - 0.115 * strength;
    return { ...theme.paint(lightness, 0.06 + 0.08 * strength, hue), sign };
  };
  if (!slant) return Array.from({ length: STRENGTHS }, (_, step) => shade(step / (STRENGTHS - 1)));
  const [pale, deep] = [shade(-0.1), shade(0.85)];
  return [{ ...deep, fill: hatching(deep.fill, pale.fill, slant) }];
}

function hatching(stripe, gap, slant) {
  const tile = new OffscreenCanvas(16, 1).getContext("2d");
  [stripe, gap].forEach((fillStyle, half) => Object.assign(tile, { fillStyle }).fillRect(8 * half, 0, 8, 1));
  const pattern = tile.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().rotate(slant).scale(0.5));
  return pattern;
}

const legendOfVerdicts = (comparison) =>
  Object.keys(VERDICTS).map((verdict) => element("li", element(`span.dot.${verdict}`), meaningOf(comparison, verdict)));
