// What a search matches.

class Search {
  /** Text that is no regular expression, such as `operator(`, is looked for as it is. */
  constructor(text, profile) {
    const flags = /[A-Z]/.test(text.replace(/\\./g, "")) ? "" : "i";
    let pattern;
    try {
      pattern = new RegExp(text, flags);
    } catch {
      pattern = new RegExp(escapePattern(text), flags);
      this.isLiteral = true;
    }
    const matches = ({ title, label }) => pattern.test(title) || (label !== title && pattern.test(label));
    const { functions, frames, rootFrame } = profile;
    this.functions = new Uint8Array(functions.length);
    this.frames = new Uint8Array(frames.length);
    for (let index = 0; index < functions.length; index++) this.functions[index] = matches(functions[index]);
    for (let index = 0; index < frames.length; index++) {
      const frame = frames[index];
      // Only a line or an address gives a frame more to match than its function has.
      const isPlain = frame.function !== NONE && frame.label === functions[frame.function].label;
      this.frames[index] = isPlain ? this.functions[frame.function] : index !== rootFrame && matches(frame);
      if (this.frames[index] && frame.function !== NONE) this.functions[frame.function] = 1;
    }
  }
}

const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
