// Activity over time, by the kind of the leaf frame or by a search's matches, on which a range is selected.

const BAR_PITCH = 5;
const BARS_HEIGHT = 40;
const KEY_STEPS = 20;

class Strip {
  /** `choose` gets [from, to] in nanoseconds, or null for the whole run. */
  constructor(profile, theme, choose) {
    Object.assign(this, { profile, theme, choose, canvas: byId("strip"), range: null });
    this.canvas.hidden = profile.timedSamples.time.length === 0;
    byId("activity").hidden = profile.aggregates.event.length === 0;
    byId("activity-note").textContent =
      this.canvas.hidden ? "This profile has no timeline, so there is no range to select"
      : profile.isSubsampled ? "The timeline was thinned, so a range's figures are estimates"
      : "Drag to select a time range";
    byId("whole-run").onclick = () => choose(null);
    this.canvas.onpointerdown = (event) => event.button === 0 && this.drag(event);
    this.canvas.onkeydown = (event) => this.press(event);
    new ResizeObserver(() => this.state && this.show(this.selection, this.state, this.search)).observe(this.canvas);
  }

  show(selection, state, search) {
    Object.assign(this, { selection, state, search, range: state.range, width: this.canvas.clientWidth });
    this.bars = this.measure();
    this.draw();
  }

  /** For each kind, the weight in each bar. A bar is wide enough to hold several timed samples. */
  measure() {
    const { profile, selection, state } = this;
    const isShown = (aggregate) => profile.aggregates.event[aggregate] === state.event && selection.hasLabels(aggregate);
    const isMatch = this.search && !this.canvas.hidden ? this.matcher() : () => false;
    const count = Math.ceil(clamp(profile.timedSamples.time.length / 4, 40, this.width / BAR_PITCH) || 1);
    const span = profile.duration / count;
    const bars = Object.fromEntries(["match", ...Object.keys(KINDS)].map((kind) => [kind, new Float64Array(count)]));
    profile.forEachTimedSample((aggregate, start, length, weight) => {
      if (!isShown(aggregate)) return;
      const weights = bars[isMatch(aggregate) ? "match" : selection.leafKind(aggregate)];
      let bar = Math.floor(start / span);
      if (length === 0) weights[bar] += weight;
      for (; length > 0 && bar < count && bar * span < start + length; bar++) {
        weights[bar] += Math.min(start + length, (bar + 1) * span) - Math.max(start, bar * span);
      }
    });
    return bars;
  }

  /** Tells whether an aggregate's stack has a frame that the search marks. */
  matcher() {
    const { profile, selection, state, search } = this;
    const byPath = new Uint8Array(profile.pathFrame.length);
    profile.pathFrame.forEach((frame, path) => (byPath[path] = search.frames[frame] || byPath[profile.pathParent[path]]));
    const groups = [profile.labels[0], profile.labels[state.by]].filter(Boolean);
    const bySet = groups[0].bySet.map((_, set) => groups.some(({ framesBySet }) => framesBySet[set].some((frame) => search.frames[frame])));
    return (aggregate) => byPath[selection.path[aggregate]] || bySet[profile.aggregates.labelSet[aggregate]];
  }

  draw() {
    const { range, width, theme, profile } = this;
    const seconds = (time) => (time / 1e9).toFixed(profile.duration < 1e9 ? 3 : 2);
    byId("range").textContent = range ? `${seconds(range[0])} s to ${seconds(range[1])} s` : "Activity";
    byId("whole-run").hidden = !range;
    if (this.canvas.hidden || width === 0) return;
    const context = freshContext(this.canvas, width, this.canvas.clientHeight, theme.card);
    const [left, right] = (range ?? [0, profile.duration]).map((time) => snapToPixel((time / profile.duration) * width));
    this.drawBars(context);
    this.drawAxis(context);
    if (!range) return;
    Object.assign(context, { fillStyle: theme.card, globalAlpha: 0.72 });
    context.fillRect(0, 0, left, BARS_HEIGHT);
    context.fillRect(right, 0, width - right, BARS_HEIGHT);
    Object.assign(context, { strokeStyle: theme.accent, globalAlpha: 1, lineWidth: 2 });
    context.beginPath();
    context.roundRect(left + 1, 1, Math.max(1, right - left - 2), BARS_HEIGHT, 3);
    context.stroke();
  }

  drawBars(context) {
    const layers = Object.entries(this.bars);
    const sums = layers[0][1].map((_, bar) => layers.reduce((sum, [, weights]) => sum + weights[bar], 0));
    const [scale, pitch] = [(BARS_HEIGHT - 3) / (Math.max(...sums) || 1), this.width / sums.length];
    const floors = new Float64Array(sums.length).fill(BARS_HEIGHT);
    for (const [kind, weights] of layers) {
      context.fillStyle = kind === "match" ? this.theme.match : this.search ? this.theme.line : this.theme.shades[kind][2].fill;
      weights.forEach((weight, bar) => {
        const [left, bottom] = [snapToPixel(bar * pitch), snapToPixel(floors[bar])];
        const top = snapToPixel((floors[bar] -= weight * scale));
        context.fillRect(left, top, snapToPixel((bar + 1) * pitch - 1) - left, bottom - top);
      });
    }
  }

  drawAxis(context) {
    const { width, theme, profile } = this;
    const least = (profile.duration * 90) / width;
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
    context.font = `10.5px ${theme.font}`;
    context.fillStyle = theme.line;
    context.fillRect(0, BARS_HEIGHT, width, 1);
    context.fillStyle = theme.muted;
    for (let time = 0, x = 0; x < width - 44; time += step, x = snapToPixel((time / profile.duration) * width)) {
      context.fillText(timeText(time), x, BARS_HEIGHT + 14);
    }
  }

  /** A click without a drag selects the whole run again. */
  drag(down) {
    const { canvas, profile } = this;
    const timeAt = ({ offsetX }) => clamp(offsetX / this.width, 0, 1) * profile.duration;
    const [start, startX] = [timeAt(down), down.clientX];
    const rangeTo = (event) =>
      Math.abs(event.clientX - startX) < 3 ? null : [Math.min(start, timeAt(event)), Math.max(start, timeAt(event))];
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => {
      this.range = rangeTo(event);
      this.draw();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
      this.choose(event.type === "pointerup" ? rangeTo(event) : this.state.range);
    };
  }

  press(event) {
    const { duration } = this.profile;
    const step = ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] * duration) / KEY_STEPS;
    if (!step) return;
    event.preventDefault();
    if (!this.range) return this.choose([0, 2 * Math.abs(step)]);
    const [from, to] = this.range;
    if (event.shiftKey) return this.choose([from, Math.min(duration, Math.max(to + step, from + Math.abs(step)))]);
    const shift = clamp(step, -from, duration - to);
    this.choose([from + shift, to + shift]);
  }
}
