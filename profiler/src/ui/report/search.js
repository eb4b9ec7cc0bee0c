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
    this.frames = Uint8Array.from(profile.frames, matches);
    this.frames[profile.rootFrame] = 0;
    this.functions = Uint8Array.from(profile.functions, matches);
    profile.frameFunction.forEach((index, frame) => {
      if (index !== NONE && this.frames[frame]) this.functions[index] = 1;
    });
  }
}

const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
