// Each function's figures in a selection. These follow profile/totals.rs and profile/columns.rs.

const [SELF, TOTAL] = [0, 1];

class Totals {
  constructor(selection) {
    const { profile } = selection;
    const pair = () => [SELF, TOTAL].map(() => new Float64Array(profile.functions.length));
    this.selection = selection;
    this.exact = selection.event.exact;
    /** By side and then function. The other two are first by event. */
    this.value = pair();
    this.weight = profile.events.map(pair);
    this.samples = profile.events.map(pair);
    if (this.exact) this.copyExactFigures();
    else this.addUpStacks();
    // A weight of the shown event that rounds to no sample earns no row.
    const others = this.weight.filter((_, event) => event !== selection.eventIndex);
    const occurs = (index) => this.value[TOTAL][index] > 0 || others.some((sides) => sides[TOTAL][index] > 0);
    // This order settles ties, whether the table is sorted by self or by total.
    const cost = (index) => this.value[SELF][index] + this.value[TOTAL][index];
    this.functions = [...profile.functions.keys()].filter(occurs).sort((left, right) => cost(right) - cost(left));
  }

  addUpStacks() {
    const { profile, eventIndex, value, weight, samples } = this.selection;
    const lastCountedIn = new Int32Array(profile.functions.length).fill(NONE);
    const frames = [];
    profile.aggregates.event.forEach((event, aggregate) => {
      if (weight[aggregate] === 0) return;
      const add = (side, index) => {
        if (event === eventIndex) this.value[side][index] += value[aggregate];
        this.weight[event][side][index] += weight[aggregate];
        this.samples[event][side][index] += samples[aggregate];
      };
      this.selection.framesOf(aggregate, frames);
      for (let depth = 0; depth < frames.length; depth++) {
        const index = profile.frameFunction[frames[depth]];
        if (index === NONE || lastCountedIn[index] === aggregate) continue;
        lastCountedIn[index] = aggregate;
        add(TOTAL, index);
        if (depth === 0) add(SELF, index);
      }
    });
  }

  /** A file of caller edges has exact figures, where its stacks are an estimate. */
  copyExactFigures() {
    this.selection.profile.events.forEach((event, eventIndex) => {
      for (const [index, ...sides] of event.exact.totals) {
        sides.forEach((value, side) => {
          if (event === this.selection.event) this.value[side][index] = value;
          this.weight[eventIndex][side][index] = value * event.weightOfOne;
        });
      }
    });
  }

  /** NaN where samples are too few for it to mean anything. */
  ratio({ dividend, divisor, factor }, side, index) {
    const samples = Math.min(this.samples[dividend][side][index], this.samples[divisor][side][index]);
    if (samples < this.selection.profile.fewestSamples) return NaN;
    return (factor * this.weight[dividend][side][index]) / (this.weight[divisor][side][index] || NaN);
  }

  /** A function's callers and its callees, each a list of [function, value], most first. */
  neighbours(index) {
    const [callers, callees] = [new Map(), new Map()];
    this.forEachCall(index, (caller, callee, value) => {
      if (callee === index) callers.set(caller, (callers.get(caller) ?? 0) + value);
      if (caller === index) callees.set(callee, (callees.get(callee) ?? 0) + value);
    });
    return [callers, callees].map((values) => [...values].sort((left, right) => right[1] - left[1]));
  }

  /** Visits at least the calls from and to a function, each once for a stack that has it. */
  forEachCall(index, visit) {
    if (this.exact) return this.exact.calls.forEach((call) => visit(...call));
    const { profile, shown, value } = this.selection;
    const [frames, seen] = [[], new Set()];
    for (const aggregate of shown) {
      this.selection.framesOf(aggregate, frames);
      if (seen.size > 0) seen.clear();
      for (let depth = 1; depth < frames.length; depth++) {
        const caller = profile.frameFunction[frames[depth]];
        const callee = profile.frameFunction[frames[depth - 1]];
        if (caller === NONE || (caller !== index && callee !== index)) continue;
        const key = caller === index ? callee : -1 - caller;
        if (!seen.has(key)) visit(caller, callee, value[aggregate]);
        seen.add(key);
      }
    }
  }
}
