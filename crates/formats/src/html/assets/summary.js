// The summary that the page opens on. It is of the whole run, whatever is selected below.

/** `find(function)` leads into the graph. */
function showSummary({ summary: { heading, places, remarks } }, find) {
  byId("summary").hidden = places.length + remarks.length === 0;
  byId("overall").textContent = places.length > 0 ? heading : "";
  const row = (index, ...parts) =>
    element("li", index === null ? element("div", ...parts) : Object.assign(element("button", ...parts), { onclick: () => find(index) }));
  for (const { cost, text, detail, isSource, function: index } of places) {
    const more = detail && element(isSource ? "code.muted" : "span.muted", detail);
    byId("findings").append(row(index, element("b.figure", cost), element("span.text", element("span", text), more)));
  }
  for (const { text, function: index } of remarks) byId("findings").append(row(index, element("span.remark", text)));
}
