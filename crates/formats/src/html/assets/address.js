// Keeps a page's view in its address, so that reload, Back and a copied link work.
//
// A field has `write(value)`, and `read(text)`, which gives undefined for text that it does not know.
// Things go by their names and not their numbers, so a link still fits a report that was written again.

const TEXT_FIELD = { write: (text) => text, read: (text) => text };

/** For an index into `names`. */
const indexField = (names) => ({
  write: (index) => names[index] ?? "",
  read: (text) => (names.includes(text) ? names.indexOf(text) : undefined),
});

const choiceField = (choices) => ({ write: (choice) => choice, read: (text) => choices.find(([choice]) => choice === text)?.[0] });

const idOf = (entry) => (entry.id ??= hashOf(`${entry.label}\n${originOf(entry)}\n${entry.detail}`).toString(36));

const functionField = ({ functions }) => ({
  write: (index) => (functions[index] ? idOf(functions[index]) : ""),
  read: (text) => functions.findIndex((entry) => idOf(entry) === text),
});

const zoomField = ({ frames }) => ({
  write: (zoom) => zoom.map((frame) => (frames[frame] ? idOf(frames[frame]) : "")).join("."),
  read(text) {
    const indexes = new Map(frames.map((frame, index) => [idOf(frame), index]));
    return text.split(".").map((id) => indexes.get(id) ?? NONE);
  },
});

class Address {
  /** `show(state)` is called when the address changes. `defaults` has a value for each of `fields`. */
  constructor(fields, defaults, show) {
    Object.assign(this, { fields: Object.entries(fields), defaults, written: new URLSearchParams() });
    // In a frame, as in a notebook, the address and the history are the outer page's.
    this.isOwn = self === top;
    this.follow = () => {
      this.isFollowing = true;
      show(this.read());
      this.isFollowing = false;
    };
    addEventListener("popstate", this.follow);
  }

  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const known = this.fields.map(([name, { read }]) => [name, (given.has(name) ? read(given.get(name)) : null) ?? this.defaults[name]]);
    return Object.fromEntries(known);
  }

  write(state) {
    const before = this.written;
    const texts = this.fields.map(([name, { write }]) => [name, write(state[name]), write(this.defaults[name])]);
    this.written = new URLSearchParams(texts.filter(([, text, usual]) => text !== usual).map(([name, text]) => [name, text]));
    const changed = this.fields.map(([name]) => name).filter((name) => this.written.get(name) !== before.get(name)).join();
    if (!changed) return;
    // The letters of one search are one step back, and so are the moves of one range.
    const goesOn = changed === this.lastChanged && ["query", "range"].includes(changed) && this.written.has(changed);
    this.lastChanged = this.isFollowing ? "" : changed;
    if (this.isOwn && !this.isFollowing) history[goesOn ? "replaceState" : "pushState"](null, "", `#${this.written}`);
  }
}
