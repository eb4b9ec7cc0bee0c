// The embedded data, which format/html/data.rs describes, and the part of it that is selected.

class Profile {
  constructor(data) {
    Object.assign(this, data);
    this.pathParent = Int32Array.from(data.paths.back, (back, path) => (back === 0 ? NONE : path - back));
    this.pathFrame = Int32Array.from(data.paths.frame);
    this.paths = null;
    for (const entry of this.functions) {
      if (entry.kind === "label") entry.kind = "group";
      else if (/^\[.*\]$/.test(entry.name)) entry.kind = "unknown";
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
    this.timedSamples.time = Float64Array.from(data.timedSamples.stepMicroseconds, (step) => (time += step * 1000));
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

  /** Calls `visit(aggregate, start, length, weight)` for each timed sample. Only a time has a length. */
  forEachTimedSample(visit) {
    const { time, aggregate, weight } = this.timedSamples;
    for (let index = 0; index < time.length; index++) {
      const isTime = this.events[this.aggregates.event[aggregate[index]]].isTime;
      visit(aggregate[index], time[index], isTime ? weight[index] : 0, weight[index]);
    }
  }
}

/** The samples that pass the switches. `value`, `weight`, `samples` and `path` are by aggregate. */
class Selection {
  constructor(profile, { event, mode, thread, range }) {
    const { aggregates } = profile;
    Object.assign(this, { profile, eventIndex: event, event: profile.events[event], path: profile.modes[mode].paths });
    for (const field of ["value", "weight", "samples"]) this[field] = Float64Array.from(aggregates[field]);
    if (range) this.keepRange(range);
    /** The aggregates of the event that is shown. */
    this.shown = [];
    this.total = 0;
    aggregates.event.forEach((itsEvent, aggregate) => {
      if (thread !== NONE && aggregates.thread[aggregate] !== thread) {
        this.value[aggregate] = this.weight[aggregate] = this.samples[aggregate] = 0;
      } else if (itsEvent === event && this.value[aggregate] > 0) {
        this.shown.push(aggregate);
        this.total += this.value[aggregate];
      }
    });
  }

  /** A stretch of time that crosses the range's edge counts for its part inside. */
  keepRange([from, to]) {
    const { aggregates, events, duration } = this.profile;
    if (to >= duration) to = Infinity;
    this.weight.fill(0);
    this.profile.forEachTimedSample((aggregate, start, length, weight) => {
      if (length > 0) this.weight[aggregate] += Math.max(0, Math.min(to, start + length) - Math.max(from, start));
      else if (start >= from && start < to) this.weight[aggregate] += weight;
    });
    this.weight.forEach((weight, aggregate) => {
      this.samples[aggregate] *= weight / (aggregates.weight[aggregate] || 1);
      this.value[aggregate] = weight / (events[aggregates.event[aggregate]].weightOfOne || 1);
    });
  }

  /** The frames of an aggregate's stack, leaf first, written over `frames`. */
  framesOf(aggregate, frames) {
    const { pathParent, pathFrame } = this.profile;
    let depth = 0;
    for (let path = this.path[aggregate]; path !== NONE; path = pathParent[path]) frames[depth++] = pathFrame[path];
    frames.length = depth;
    return frames;
  }

  leafKind(aggregate) {
    const path = this.path[aggregate];
    return path === NONE ? "group" : this.profile.frames[this.profile.pathFrame[path]].kind;
  }

  /** The tree of the shown stacks, from their roots or, if `inverted`, from their leaves. */
  tree({ inverted, byThread }) {
    const { threads, aggregates, rootFrame } = this.profile;
    const frames = [];
    const stackAt = (index) => {
      const thread = threads[aggregates.thread[this.shown[index]]];
      this.framesOf(this.shown[index], frames);
      if (byThread && thread.frame !== NONE) frames.push(thread.frame);
      if (thread.processFrame !== NONE) frames.push(thread.processFrame);
      return inverted ? frames : frames.reverse();
    };
    return Tree.ofStacks(rootFrame, stackAt, this.shown.map((aggregate) => this.value[aggregate]));
  }
}
