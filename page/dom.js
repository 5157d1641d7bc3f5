// Building blocks, on Mithril. A string child always becomes a text node: nothing on this page is ever parsed as markup.

import { reasonOf } from "./api.js";
import { percent } from "./format.js";

export const MARKS = { ok: "✓", info: "●", warning: "▲", critical: "✕", unknown: "?" };

/**
 * @param {string} tag
 * @param {Attributes} attributes Those that are null, undefined or false are left out.
 * @param {Child[]} children
 * @returns {VNode}
 */
export const h = (tag, attributes, ...children) =>
  m(
    tag,
    Object.fromEntries(Object.entries(attributes).filter(([, value]) => value != null && value !== false)),
    children,
  );

/** @type {(selector: string) => HTMLElement} */
export const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @type {(...text: Child[]) => VNode} */
export const muted = (...text) => h("p", { class: "muted" }, text);
/** @type {(text: string) => VNode} */
export const code = (text) => h("code", {}, text);
/** @type {(href: string, ...text: Child[]) => VNode} */
export const link = (href, ...text) => h("a", { href }, text);
/** @type {(tone: Tone, text: string) => VNode} */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, `${MARKS[tone]} ${text}`);
/** @type {(parts: Child[]) => Child} */
export const listed = (parts) => parts.map((part, index) => [index > 0 && ", ", part]);
/** @type {(title: Child, aside: Child, ...body: Child[]) => VNode} */
export const card = (title, aside, ...body) =>
  h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, title), aside), body);
/** @type {(title: string, ...text: Child[]) => VNode} */
export const notice = (title, ...text) => card(title, link("#/", "Back to the fabric"), muted(text));
/** @type {(what: string, flag: string) => VNode} */
export const switchedOff = (what, flag) => muted(`For ${what}, start the exporter with `, code(flag), ".");
/** @type {(share?: number | null) => Child} */
export const loadBar = (share) =>
  share == null
    ? null
    : [h("span", { class: "bar", style: `--share: ${percent(share)}` }), h("span", { class: "share" }, percent(share))];

/**
 * @template Data
 * @param {Resource<Data>} resource
 * @param {(data: Data) => Child} view
 * @returns {Child}
 */
export function loaded({ data, error }, view) {
  if (error) return h("p", { class: "problem warning", role: "alert" }, reasonOf(error));
  return data === undefined ? muted("Loading…") : view(data);
}

/**
 * @param {Record<string, Child>} pairs Terms without a value are left out.
 * @returns {VNode}
 */
export function facts(pairs) {
  const entry = (/** @type {[string, Child]} */ [term, value]) =>
    value != null && value !== "" && value !== false && h("div", {}, h("dt", {}, term), h("dd", {}, value));
  return h("dl", { class: "facts" }, Object.entries(pairs).map(entry));
}

/**
 * Mithril needs each key once, so one that repeats gets a number.
 * @param {string[]} keys
 * @returns {string[]}
 */
export function uniqueKeys(keys) {
  const uses = new Map();
  return keys.map((key) => `${key} ${uses.set(key, (uses.get(key) ?? 0) + 1).get(key)}`);
}

/**
 * On a phone each row becomes a block, with the headings beside the values. Columns without any value are left out.
 * @param {string[]} headings One that starts with "#" is that of a column of numbers.
 * @param {Child[][]} rows
 * @param {string[]} [keys] For rows that can change places, so that the focus stays with its row.
 * @returns {Child}
 */
export function table(headings, rows, keys) {
  const isEmpty = (/** @type {Child} */ cell) => cell == null || cell === "" || cell === false;
  const columns = headings
    .map((heading, index) => ({ index, label: heading.replace(/^#/, ""), isNumber: heading.startsWith("#") }))
    .filter(({ index }) => rows.some((row) => !isEmpty(row[index])));
  const cells = (/** @type {Child[]} */ row) =>
    columns.map(({ index, label, isNumber }) => {
      const classes = [isNumber && "number", isEmpty(row[index]) && "empty"].filter(Boolean).join(" ");
      return h("td", { class: classes, "data-label": label }, isEmpty(row[index]) ? "–" : row[index]);
    });
  const rowKeys = keys && uniqueKeys(keys);
  const head = h(
    "tr",
    {},
    columns.map(({ label, isNumber }) => h("th", { scope: "col", class: isNumber && "number" }, label)),
  );
  const body = rows.map((row, index) => h("tr", { key: rowKeys?.[index] }, cells(row)));
  return rows.length > 0 && h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}
