// Building elements. A string always becomes a text node, so recorded text is never read as markup.

const UNSEEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Control characters and changes of writing direction are spelled out, since they could disguise a command. */
function visible(text) {
  return text.replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : `⟨U+${code.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}

/** `h("p.muted", {title: "…"}, children…)`. Attributes are optional. False or empty children are dropped. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, ...rest);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child instanceof Node ? child : visible(String(child)));
  }
  return element;
}

/** One element for each content. */
function elements(selector, contents) {
  return contents.map((content) => h(selector, content));
}

function labelled(label, content) {
  return h("div.part", label && h("div.label", label), content);
}

function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

function link(label, onclick) {
  return h("button.link", { type: "button", onclick }, label);
}

function badge(label, tone = "plain") {
  return h(`span.badge.${tone}`, label);
}

function picker(label, names, chosen, choose) {
  const options = names.map((name, index) => h("option", { selected: index === chosen ? "" : null }, name));
  return h("select", { "aria-label": label, onchange: (event) => choose(event.target.selectedIndex) }, options);
}

/** The first column names the row, and the others are numbers. */
function table(caption, columns, rows) {
  const line = ([name, ...cells]) => h("tr", h("th", { scope: "row" }, name), elements("td", cells));
  const names = columns.map((name) => h("th", { scope: "col" }, name));
  return h("div.table", h("table", h("caption", caption), h("thead", h("tr", names)), h("tbody", rows.map(line))));
}

/** Names with their values. Empty ones are left out. */
function facts(values) {
  const pairs = Object.entries(values).map(([name, value]) => value && h("div", h("dt", name), h("dd", value)));
  return h("dl.facts", pairs);
}

function meter(share) {
  const width = `${100 * clamp(share || 0, 0, 1)}%`;
  return h("span.meter", { "aria-hidden": true }, h("span", { style: { width } }));
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

function greatest(items, measure) {
  return items.reduce((most, item) => Math.max(most, measure(item) ?? 0), 0);
}

function sum(items, measure) {
  return items.reduce((total, item) => total + (measure(item) ?? 0), 0);
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

/** The index of the first item after `from`, in that direction, that passes. It is -1 if there is none. */
function nextIndex(items, from, direction, passes) {
  for (let index = from + direction; index >= 0 && index < items.length; index += direction) {
    if (passes(items[index], index)) return index;
  }
  return -1;
}

let announcement;

/** Says something for a moment, on the screen and to a screen reader. */
function announce(words) {
  const status = fill(document.getElementById("status"), words);
  clearTimeout(announcement);
  announcement = setTimeout(() => fill(status), 2500);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    announce("Copied.");
  } catch {
    announce("The browser does not allow copying here. Select the text instead.");
  }
}
