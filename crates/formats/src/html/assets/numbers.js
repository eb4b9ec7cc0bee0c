// Figures as text.

const WHOLE_NUMBER = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

const countText = (count) => WHOLE_NUMBER.format(count);
const plural = (count, noun) => `${countText(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;

function percentText(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

function timeText(time) {
  const nanoseconds = Math.round(time);
  const units = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
  const [size, unit] = units.find(([size]) => nanoseconds >= size * 0.9995) ?? units[0];
  return `${nanoseconds >= 1e12 ? countText(nanoseconds / size) : THREE_DIGITS.format(nanoseconds / size)} ${unit}`;
}

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = units.findIndex((_, power) => bytes < 999.5 * 1024 ** power || power === units.length - 1);
  return `${THREE_DIGITS.format(power === 0 ? Math.round(bytes) : bytes / 1024 ** power)} ${units[power]}`;
}

/** A weight, in the event's own unit. */
const weightText = (event, weight) => (event.isTime ? timeText : event.unit === "bytes" ? bytesText : countText)(weight);

/** A value, in the unit that folded stacks have, for a column whose title gives that unit. */
function valueText(event, value) {
  if (event.unit === "bytes") return bytesText(value);
  return event.isTime && event.unit !== "samples" ? timeText(value * event.weightOfOne) : countText(value);
}

/** A value with its unit. */
function amountText(event, value) {
  if (event.unit === "samples") return plural(value, "sample");
  const unit = event.isTime || event.unit === "bytes" ? "" : event.unit === "count" ? event.name : event.unit;
  return `${valueText(event, value)} ${unit}`.trim();
}
