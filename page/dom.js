// Building blocks. A string child always becomes a text node: nothing on this page is ever parsed as markup.

export const MARKS = { ok: "✓", info: "●", warning: "▲", critical: "✕", unknown: "?" };

/** Attributes that are null, undefined or false are left out; those that start with "--" are CSS variables. */
export function h(tag, attributes = {}, ...children) {
  const isSvg = tag === "svg" || tag === "line";
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

export const muted = (...text) => h("p", { class: "muted" }, text);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, `${MARKS[tone]} ${text}`);

export function card(title, aside, ...body) {
  return h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, title), aside), body);
}

/** `pairs` maps a term to its value; those without a value are left out. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null && value !== "");
  return h("dl", { class: "facts" }, known.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))));
}

/** A heading that starts with "#" is that of a column of numbers. */
export function table(headings, rows) {
  const style = (column) => ({ class: headings[column].startsWith("#") && "number" });
  const head = h("tr", {}, headings.map((text, column) => h("th", { scope: "col", ...style(column) }, text.replace("#", ""))));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, column) => h("td", style(column), cell ?? "–"))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

export function bitRate(bytesPerSecond) {
  if (bytesPerSecond == null) return null;
  const [unit, size] = [["Gb/s", 1e9], ["Mb/s", 1e6], ["kb/s", 1e3]].find(([, size]) => bytesPerSecond * 8 >= size) ?? ["b/s", 1];
  return `${Number(((bytesPerSecond * 8) / size).toPrecision(3))} ${unit}`;
}

export const loadBar = (share) => share == null ? null : [h("span", { class: "bar", "--share": percent(share) }), h("span", { class: "share" }, percent(share))];

export const deviceUrl = (guid, port) => `#/device/${guid}${port ? `?port=${port}` : ""}`;
export const nameOf = (device) => device.name || device.guid;
export const deviceLink = (device, port) => h("a", { href: deviceUrl(device.guid, port) }, h("bdi", {}, nameOf(device)), port && ` port ${port}`);
