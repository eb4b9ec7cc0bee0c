// What a search matches. The HTML reports and the SVGs share this, so a search means the same in all.

/**
 * Says for each entry whether it matches. An entry has a `label`, and perhaps a `module` and a `file`.
 * Text that occurs as it is, such as `operator()`, is not taken for a regular expression.
 */
function findMatches(typed, entries) {
  const text = typed.trim().replace(/[^\S ]/g, " ");
  const isExact = /[A-Z]/.test(text.replace(/\\./g, ""));
  // A project's folder is part of all its paths, so a word must not match that.
  const matching = (test) => entries.map((entry) => namesOf(entry).some(test) || (text.includes("/") && test(entry.file ?? "")));
  const wanted = isExact ? text : text.toLowerCase();
  const literal = matching((name) => (isExact ? name : name.toLowerCase()).includes(wanted));
  const pattern = !literal.includes(true) && compilePattern(text, isExact ? "" : "i");
  return { matches: pattern ? matching(pattern) : literal, isLiteral: !pattern && /[\\^$*+?([{|]/.test(text) };
}

/** The ways in which a page writes a frame. */
function namesOf(entry) {
  if (entry.names) return entry.names;
  const [, title, detail] = entry.label.match(/^(.*?)(?:_\[k\]| \((.*)\))?$/s);
  const places = [...new Set([detail, entry.module, entry.file?.split("/").pop()])].filter(Boolean);
  return (entry.names = [entry.label, title, ...places.flatMap((place) => [place, `${title} ${place}`, `${title} (${place})`])]);
}

/**
 * A test for a regular expression, or null if the text is none, is huge, or looks back or ahead.
 * The browser's own engine backtracks, which for `.*.*zz` takes minutes. This reads each letter once.
 */
function compilePattern(text, flags) {
  let start;
  try {
    new RegExp(text);
    start = patternStates(text, flags);
  } catch {
    return null;
  }
  // A step is the states that wait for a letter, and what came before: nothing, a word's letter or another.
  const steps = new Map();
  const stepOf = (states, before) => {
    const key = before + states.map(({ id }) => id).sort();
    if (steps.size > 5000) steps.clear();
    return steps.get(key) ?? steps.set(key, { states, before, after: new Map() }).get(key);
  };
  const advance = ({ states, before }, letter) => {
    const [reached, passed, kind] = [new Set([start, ...states]), new Set(), letter && (/\w/.test(letter) ? "w" : " ")];
    for (const { letters, forks, holds } of reached) {
      if (!forks) return true;
      if (letters ? letter && letters.test(letter) : !holds || holds(before, kind)) forks.forEach((fork) => (letters ? passed : reached).add(fork));
    }
    return stepOf([...passed], kind);
  };
  return (name) => {
    let step = stepOf([], "");
    for (let index = 0; index <= name.length && step !== true; index++) {
      const letter = name.charAt(index);
      step = step.after.get(letter) ?? step.after.set(letter, advance(step, letter)).get(letter);
    }
    return step === true;
  };
}

/** Thompson's construction. Each part of the pattern is a function from the state after it to its first state. */
function patternStates(text, flags) {
  const tokens = text.match(/\\u\w{4}|\\x\w\w|\\.|\[(?:\\.|[^\]\\])*\]|\(\?:|(?:[*+?]|\{\d+,?\d*\})\??|./gs);
  const isEdge = (before, next) => (before === "w") !== (next === "w");
  const places = { "^": (before) => !before, $: (_, next) => !next, "\\b": isEdge, "\\B": (...both) => !isEdge(...both) };
  let count = 0;
  const state = (forks, more) => {
    if (count > 300) throw new Error("too long");
    return { id: count++, forks, ...more };
  };
  const atom = (token) => {
    if (/^(\?|\\[1-9k])/.test(token)) throw new Error("needs backtracking");
    if (token[0] === "(") return choice();
    return (next) => state([next], places[token] ? { holds: places[token] } : { letters: new RegExp(token, flags) });
  };
  const repeated = (part) => {
    const bounds = { "*": "{0,}", "+": "{1,}", "?": "{0,1}" }[tokens[0]?.[0]] ?? tokens[0];
    const [, least, comma, most] = bounds?.match(/^\{(\d+)(,?)(\d*)\}/) ?? [];
    if (!least) return part;
    tokens.shift();
    return (next) => {
      let first = state([next]);
      if (comma && !most) first.forks.push(part(first));
      for (let times = Number(least); times < most; times++) first = state([part(first), next]);
      for (let times = 0; times < least; times++) first = part(first);
      return first;
    };
  };
  const choice = () => {
    const options = [[]];
    for (let token; (token = tokens.shift()) && token !== ")"; ) {
      if (token === "|") options.push([]);
      else options.at(-1).push(repeated(atom(token)));
    }
    return (next) => state(options.map((parts) => parts.reduceRight((after, part) => part(after), next)));
  };
  return choice()(state(null));
}
