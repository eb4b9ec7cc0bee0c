// flame.js FILE STEP...: the picture with no script, and then after each `click:NAME`, `hover:NAME`,
// `type:TEXT` or `press:KEY`.
"use strict";
const { pathToFileURL } = require("url");

function look() {
  const words = (id) => document.getElementById(id)?.textContent ?? "";
  const shown = [...document.querySelectorAll("#frames > g")].filter((group) => group.getClientRects().length);
  const frames = shown.map((group) => {
    const [name, details] = group.querySelector("title").textContent.split("\n");
    const [box, text] = ["rect", "text"].map((tag) => group.querySelector(tag));
    const { x, y, width } = box.getBoundingClientRect();
    const overflows = Boolean(text?.textContent) && text.getBoundingClientRect().right > x + width;
    const colour = getComputedStyle(box).fill.match(/\d+/g).map(Number);
    return { name, details, x, y, width, colour, overflows, label: text?.textContent ?? "" };
  });
  const tags = [...new Set([...document.querySelectorAll("*")].map((element) => element.localName))].sort();
  const texts = ["title", "facts", "remark", "legend", "status", "matched"].map((id) => [id, words(id)]);
  return { frames, tags, ...Object.fromEntries(texts) };
}

require("./browser").drive(async (open, [file, ...steps]) => {
  const address = pathToFileURL(file).href;
  const looks = [await (await open(address, { javaScriptEnabled: false })).evaluate(look)];
  const page = await open(address);
  for (const step of steps) {
    const [, verb, what] = step.match(/^(\w+):(.*)$/s);
    if (verb === "type" || verb === "press") {
      await page.keyboard[verb](what);
    } else {
      const { x, y, width } = (await page.evaluate(look)).frames.find((frame) => frame.name === what);
      await page.mouse[verb === "click" ? "click" : "move"](x + width / 2, y + 8);
    }
    looks.push(await page.evaluate(look));
  }
  return looks;
});
