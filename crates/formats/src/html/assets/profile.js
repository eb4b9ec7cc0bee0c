// The embedded data, which data.rs describes, and the part of it that is selected.

class Profile {
  constructor(data) {
    Object.assign(this, data);
    const parentsOf = ({ back }) => Int32Array.from(back, (steps, path) => (steps === 0 ? NONE : path - steps));
    [this.pathParent, this.pathFrame] = [parentsOf(data.paths), Int32Array.from(data.paths.last)];
    Object.assign(this.lines, { parent: parentsOf(data.lines.paths), line: data.lines.paths.last });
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
      return { function: index, kind: entry.kind, module: entry.module, file: entry.file, label, ...splitLabel(label, entry.name) };
    });
    this.addGroupFrames();
    this.frameFunction = Int32Array.from(this.frames, (frame) => frame.function);

    let time = 0;
    this.timedSamples.time = Float64Array.from(data.timedSamples.stepMicroseconds, (step) => (time += step * 1000));
    this.duration = Math.max(data.run.duration_seconds * 1e9, time + 1);
  }

  /** The root and the labels' values are drawn as frames too. The first label is the process's name. */
  addGroupFrames() {
    const addFrame = (detail, title) => this.frames.push({ function: NONE, kind: "group", label: title, title, detail }) - 1;
    this.rootFrame = addFrame("", "all");
    for (const label of this.labels) {
      const detail = label.key === "process" ? label.key : labelTitle(label);
      const frames = label.values.map(({ title }) => addFrame(detail, title));
      const lacking = label.key === "process" ? [] : [addFrame("", `no ${detail}`)];
      label.framesBySet = label.bySet.map((values) => (values.length > 0 ? values.map((value) => frames[value]).reverse() : lacking));
    }
  }

  /** The frames of an aggregate's path, leaf first, written over `frames`. */
  framesOf(path, frames) {
    let depth = 0;
    for (; path !== NONE; path = this.pathParent[path]) frames[depth++] = this.pathFrame[path];
    frames.length = depth;
    return frames;
  }

  /** An aggregate's frames in the order in which a state's graph has them, written over `frames`. */
  stackOf(aggregate, { frames: mode, by, view }, frames = []) {
    const set = this.aggregates.labelSet[aggregate];
    this.framesOf(this.modes[mode].paths[aggregate], frames);
    if (by !== NONE) frames.push(...this.labels[by].framesBySet[set]);
    frames.push(...this.labels[0].framesBySet[set]);
    return view === "inverted" ? frames : frames.reverse();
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
  constructor(profile, { event, frames: mode, where, range }) {
    const { aggregates, labels } = profile;
    const passesBySet = labels[0].bySet.map((_, set) => where.every(([label, value]) => labels[label].bySet[set].includes(value)));
    this.hasLabels = (aggregate) => passesBySet[aggregates.labelSet[aggregate]];
    Object.assign(this, { profile, eventIndex: event, event: profile.events[event], path: profile.modes[mode].paths });
    for (const field of ["value", "weight", "samples"]) this[field] = Float64Array.from(aggregates[field]);
    if (range) this.keepRange(range);
    /** The aggregates of the event that is shown. */
    this.shown = [];
    this.total = 0;
    aggregates.event.forEach((itsEvent, aggregate) => {
      if (!this.hasLabels(aggregate)) {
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
    return this.profile.framesOf(this.path[aggregate], frames);
  }

  leafKind(aggregate) {
    const path = this.path[aggregate];
    return path === NONE ? "group" : this.profile.frames[this.profile.pathFrame[path]].kind;
  }

  tree(state) {
    const { profile, shown, value } = this;
    const frames = [];
    return Tree.ofStacks(profile.rootFrame, (index) => profile.stackOf(shown[index], state, frames), shown.map((aggregate) => value[aggregate]));
  }

  /**
   * The zoom of the state `from`, in the graph of the state `to`, which has other frames or another split.
   * It follows the costliest stack in the zoom, as far as the last of the zoom's frames that both have.
   */
  carryZoom(from, to) {
    const { profile, value } = this;
    const frames = [];
    let costliest = NONE;
    for (const aggregate of from.zoom.length > 0 ? this.shown : []) {
      if (value[aggregate] <= value[costliest]) continue;
      profile.stackOf(aggregate, from, frames);
      if (from.zoom.every((frame, depth) => frames[depth] === frame)) costliest = aggregate;
    }
    const stack = costliest === NONE ? [] : profile.stackOf(costliest, to);
    const inBoth = new Set(stack);
    let depth = 0;
    for (const frame of from.zoom) if (inBoth.has(frame)) depth = stack.indexOf(frame, depth) + 1 || depth;
    return stack.slice(0, depth);
  }
}
