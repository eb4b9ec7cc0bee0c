// The menus that filter and split by labels.

const MOST_VALUES = 1000;
const LABEL_TITLES = { tid: "thread", thread: "thread name", pid: "process", process: "process name" };

const labelTitle = ({ key }) => (Object.hasOwn(LABEL_TITLES, key) ? LABEL_TITLES[key] : key);

/** A filter is a list of [label, value], with each label at most once. */
const filterField = ({ labels }) => ({
  write: (where) => where.map(([label, value]) => `${labels[label].key}=${labels[label].values[value].text}`).join("\n"),
  read: (text) => text.split("\n").map((pair) => {
    const label = labels.findIndex(({ key }) => pair.startsWith(`${key}=`));
    return [label, labels[label]?.values.findIndex(({ text }) => pair === `${labels[label].key}=${text}`) ?? NONE];
  }).filter(([, value]) => value !== NONE),
});

const splitField = ({ labels }) => ({
  write: (label) => labels[label]?.key ?? "",
  read: (text) => labels.findIndex(({ key }, index) => index > 0 && key === text),
});

class LabelMenus {
  constructor(report) {
    this.report = report;
    this.offered = [...report.profile.labels.entries()].filter(([, label]) => label.isOffered);
    const splits = this.offered.filter(([, { key }]) => key !== "process");
    byId("by").append(new Option("No split", NONE), ...splits.map(([index, label]) => new Option(`Split by ${labelTitle(label)}`, index)));
    byId("by").hidden = splits.length === 0;
    byId("by").onchange = ({ target }) => report.change({ by: Number(target.value) });
    byId("where").hidden = this.offered.length === 0;
    byId("where").onchange = ({ target: { value } }) => {
      const chosen = JSON.parse(value);
      report.change({ where: chosen ? [...this.without(chosen[0]), chosen] : [] });
    };
  }

  without(label) {
    return this.report.state.where.filter(([other]) => other !== label);
  }

  show({ event, where, by }, changed) {
    if (changed("event")) this.listValues(event);
    if (changed("by")) byId("by").value = by;
    if (!changed("event", "where")) return;
    byId("where").value = JSON.stringify(where.at(-1) ?? null);
    const { labels } = this.report.profile;
    const chips = where.map(([label, value]) => {
      const chip = element("button.chip", `Only ${labels[label].values[value].title} ×`);
      return Object.assign(chip, { title: "Remove this filter", onclick: () => this.report.change({ where: this.without(label) }) });
    });
    byId("chips").replaceChildren(...chips);
  }

  /** Each label's costliest values first, with their shares of the event. */
  listValues(event) {
    const { aggregates, labels } = this.report.profile;
    const bySet = new Float64Array(labels[0].bySet.length);
    aggregates.event.forEach((itsEvent, aggregate) => itsEvent === event && (bySet[aggregates.labelSet[aggregate]] += aggregates.value[aggregate]));
    const whole = bySet.reduce((sum, cost) => sum + cost, 0);
    const groups = this.offered.map(([index, label]) => {
      const costs = label.values.map((_, value) => [value, 0]);
      label.bySet.forEach((values, set) => new Set(values).forEach((value) => (costs[value][1] += bySet[set])));
      const costliest = costs.sort((left, right) => right[1] - left[1]).slice(0, MOST_VALUES);
      const group = element("optgroup", ...costliest.map(([value, cost]) =>
        new Option(`${label.values[value].title} · ${percentText(cost, whole)}`, JSON.stringify([index, value]))));
      group.label = `Only one ${labelTitle(label)}${costs.length > MOST_VALUES ? ` (the costliest of ${countText(costs.length)})` : ""}`;
      return group;
    });
    byId("where").replaceChildren(new Option("All samples", "null"), ...groups);
  }
}
