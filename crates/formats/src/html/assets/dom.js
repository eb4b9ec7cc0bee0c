// Making elements. Every string goes in as a text node, so a name can never become markup.

const byId = (id) => document.getElementById(id);

/** `tag` may end in classes, as in `td.figure`. A child that is null or false is left out. */
function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

function linkButton(text, onclick) {
  return Object.assign(element("button.link", text), { onclick });
}

/** A list of [term, value], without those that have no value. */
function factList(facts) {
  const list = element("dl.facts");
  for (const [term, value] of facts) if (value) list.append(element("dt", term), element("dd", value));
  return list;
}

/** Fills `group` with a button for each [value, title]. Returns a function that marks one as chosen. */
function segments(group, choices, choose) {
  const buttons = choices.map(([value, title]) =>
    Object.assign(element("button", title), { onclick: () => choose(value) }));
  group.replaceChildren(...buttons);
  group.hidden = choices.length < 2;
  return (chosen) => buttons.forEach((button, index) => (button.ariaPressed = choices[index][0] === chosen));
}

/** A copy of `devicePixelRatio`, which is too slow to read for every frame. */
let density = 1;

/** Clears a canvas and gives it one pixel for each of the screen's. Drawing is in CSS pixels. */
function freshContext(canvas, width, height, background) {
  density = devicePixelRatio;
  const [across, down] = [width, height].map((length) => Math.round(length * density));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(density, 0, 0, density, 0, 0);
  context.fillStyle = background;
  context.fillRect(0, 0, width + 1, height + 1);
  return context;
}

const snapToPixel = (length) => Math.round(length * density) / density;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
