// What was recorded, and how well. None of it changes with the selection.

const MOST_NOTICES = 3;

function showFacts(profile) {
  const { run, health } = profile;
  const started = run.started_unix_ns > 0 && new Date(run.started_unix_ns / 1e6);
  const when = started && started.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  const tags = run.tags.map(({ key, value }) => (value === null ? key : `${key}=${value}`)).join(", ");
  const events = profile.events.map((event) => event.name).join(", ");
  const [whole, cpuTime] = [run.duration_seconds, run.cpu_seconds].map((time) => time > 0 && timeText(time * 1e9));
  const covered = (field) => run.coverage.reduce((sum, stretch) => sum + stretch[field], 0);
  const sampled = run.coverage ? timeText(covered("sampled_ns")) : whole;
  const entries = run.coverage && covered("entries") > 0 && countText(covered("entries"));
  const title = titleOf(run);
  document.title = `${title} · sampler`;
  byId("title").textContent = title;
  byId("subtitle").textContent = [events === "samples" ? "Sampled stacks" : events, when, run.cpu, tags].filter(Boolean).join(" · ");

  const isWhole = health && health.complete >= 0.99 * health.taken;
  const headline = [
    [sampled === whole ? "duration" : "sampled time", sampled],
    ["CPU time", cpuTime],
    ["samples", health && countText(health.taken)],
    ["complete stacks", health?.taken > 0 && percentText(health.complete, health.taken), isWhole ? ".good" : ".warn"],
  ];
  for (const [term, value, tone = ""] of headline) {
    if (value) byId("headline").append(element("div", element("dt", term), element(`dd${tone}`, value)));
  }

  fillCard("run", "Run", [
    ["Target", run.target], ["Command line", run.command_line.join(" ")], ["Events", events], ["Started", when],
    ["Duration", whole], ["Sampled time", sampled !== whole && sampled], ["Region entries", entries],
    ["CPU time", cpuTime], ["Host", run.host], ["CPU", run.cpu], ["Kernel", run.kernel],
    ["Tags", tags], ["Recorder", run.recorder],
  ]);
  fillCard("health", "Health", health ? healthFacts(health) : [["Not known", "This profile has no account of its samples."]]);
  showNotices(profile);
}

/** A command that was started says more than its executable, and reads better without folders. */
function titleOf({ target, command_line: words }) {
  if (!target.startsWith("/") || !words.includes("--")) return target || "Profile";
  return words.slice(words.indexOf("--") + 1).map((word) => word.replace(/^[\w./-]*\/(?=[\w.-]+$)/, "")).join(" ");
}

function fillCard(id, title, facts) {
  byId(id).append(element("div.title", element("h2", title)), factList(facts));
}

function healthFacts(health) {
  const shortfall = (term) => ({ samples, module, reason, remedy }) => [
    term,
    element("div", `${plural(samples, "sample")} in ${module}: ${reason}`, element("p.muted", `Remedy: ${remedy}`)),
  ];
  const ofEvent = ({ name, taken, expected, running_percent: running, scale }) => [
    name,
    `${plural(taken, "sample")} (${countText(expected)} expected)` +
      (running < 99.5 ? `; had a counter ${running.toFixed(0)}% of the time` : "") +
      (scale >= 1.005 ? `; counts scaled by ${scale.toFixed(2)}` : ""),
  ];
  const counts = (entries) => Object.entries(entries).map(([what, count]) => `${countText(count)} ${what}`).join(" · ");
  const { taken, complete, truncated, lost, waits } = health;
  return [
    ["Samples", counts({ taken, complete, truncated, lost })],
    ...health.events.map(ofEvent),
    ["Walked", counts({ "in the kernel": health.walked_in_kernel, "in user space": health.finished_on_host })],
    ["Throttled", plural(health.throttled, "time")],
    ["Waits", waits && counts(waits)],
    ...health.truncations.map(shortfall("Truncated")),
    ...health.unnamed.map(shortfall("Unnamed frames")),
    ...health.warnings.map((warning) => ["Warning", warning]),
  ];
}

function showNotices({ health, events, filters, isEstimate }) {
  const add = (tone, text) => byId("notices").append(element(`p.notice${tone}`, text));
  if (isEstimate) {
    const table = events[0].exact ? "The table's figures are exact." : "With frames left out, so is the table.";
    add("", `The graph is an estimate: this profile holds caller edges, not stacks. ${table}`);
  }
  const warnings = health?.warnings ?? [];
  warnings.slice(0, MOST_NOTICES).forEach((warning) => add("", `Warning: ${warning}`));
  if (warnings.length > MOST_NOTICES) add("", `${plural(warnings.length - MOST_NOTICES, "more warning")} under Health.`);
  if (filters.length > 0) add(".plain", `Filtered by ${filters.join(", ")}`);
}
