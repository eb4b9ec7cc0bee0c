// The embedded data, which format/html/data.rs describes, and the part of it that is selected.

class Profile {
  constructor(data) {
    Object.assign(this, data);
    this.pathParent = Int32Array.from(data.paths.back, (back, path) => (back === 0 ? NONE : path - back));
    this.pathFrame = Int32Array.from(data.paths.frame);
    this.paths = null;
    for (const entry of this.functions) {
      if (/^\[.*\]$/.test(entry.name)) entry.kind = "unknown";
      Object.assign(entry, splitLabel(entry.label, entry.name));
    }
    this.frames = data.frames.map(([index, label]) => {
      if (index === NONE) return { function: NONE, kind: "unknown", label, title: label, detail: "" };
      const entry = this.functions[index];
      label ??= entry.label;
      return { function: index, kind: entry.kind, label, ...splitLabel(label, entry.name) };
    });
    this.addGroupFrames();
    this.frameFunction = Int32Array.from(this.frames, (frame) => frame.function);

    let time = 0;
    this.moments.time = Float64Array.from(data.moments.stepMicroseconds, (step) => (time += step * 1000));
    this.duration = Math.max(data.run.duration_seconds * 1e9, time + 1);
  }

  /** The root, processes and threads are drawn as frames too. Those of one name share a frame. */
  addGroupFrames() {
    const known = new Map();
    const frameOf = (detail, title) => {
      const key = `${detail} ${title}`;
      if (!known.has(key)) known.set(key, this.frames.push({ function: NONE, kind: "group", label: title, title, detail }) - 1);
      return known.get(key);
    };
    this.rootFrame = frameOf("", "all");
    for (const thread of this.threads) {
      thread.processFrame = thread.process ? frameOf("process", thread.process) : NONE;
      thread.frame = thread.name ? frameOf("thread", thread.name) : NONE;
    }
  }

  /** Calls `visit(tally, start, length, weight)` for each moment. Only a time has a length. */
  forEachMoment(visit) {
    const { time, tally, weight } = this.moments;
    for (let index = 0; index < time.length; index++) {
      const isTime = this.events[this.tallies.event[tally[index]]].isTime;
      visit(tally[index], time[index], isTime ? weight[index] : 0, weight[index]);
    }
  }
}

/** The samples that pass the switches. `value`, `weight`, `samples` and `path` are by tally. */
class Selection {
  constructor(profile, { event, mode, thread, range }) {
    const { tallies } = profile;
    Object.assign(this, { profile, eventIndex: event, event: profile.events[event], path: profile.modes[mode].paths });
    for (const field of ["value", "weight", "samples"]) this[field] = Float64Array.from(tallies[field]);
    if (range) this.keepRange(range);
    /** The tallies of the event that is shown. */
    this.shown = [];
    this.total = 0;
    tallies.event.forEach((itsEvent, tally) => {
      if (thread !== NONE && tallies.thread[tally] !== thread) {
        this.value[tally] = this.weight[tally] = this.samples[tally] = 0;
      } else if (itsEvent === event && this.value[tally] > 0) {
        this.shown.push(tally);
        this.total += this.value[tally];
      }
    });
  }

  /** A stretch of time that crosses the range's edge counts for its part inside. */
  keepRange([from, to]) {
    const { tallies, events, duration } = this.profile;
    if (to >= duration) to = Infinity;
    this.weight.fill(0);
    this.profile.forEachMoment((tally, start, length, weight) => {
      if (length > 0) this.weight[tally] += Math.max(0, Math.min(to, start + length) - Math.max(from, start));
      else if (start >= from && start < to) this.weight[tally] += weight;
    });
    this.weight.forEach((weight, tally) => {
      this.samples[tally] *= weight / (tallies.weight[tally] || 1);
      this.value[tally] = weight / (events[tallies.event[tally]].weightOfOne || 1);
    });
  }

  /** The frames of a tally's stack, leaf first, written over `frames`. */
  framesOf(tally, frames) {
    const { pathParent, pathFrame } = this.profile;
    let depth = 0;
    for (let path = this.path[tally]; path !== NONE; path = pathParent[path]) frames[depth++] = pathFrame[path];
    frames.length = depth;
    return frames;
  }

  leafKind(tally) {
    const path = this.path[tally];
    return path === NONE ? "group" : this.profile.frames[this.profile.pathFrame[path]].kind;
  }

  /** The tree of the shown stacks, from their roots or, if `inverted`, from their leaves. */
  tree({ inverted, byThread }) {
    const { threads, tallies, rootFrame } = this.profile;
    const frames = [];
    const stackAt = (index) => {
      const thread = threads[tallies.thread[this.shown[index]]];
      this.framesOf(this.shown[index], frames);
      if (byThread && thread.frame !== NONE) frames.push(thread.frame);
      if (thread.processFrame !== NONE) frames.push(thread.processFrame);
      return inverted ? frames : frames.reverse();
    };
    return Tree.ofStacks(rootFrame, stackAt, this.shown.map((tally) => this.value[tally]));
  }
}
