// Forms, and the ways to sort a list and to reach the rest of it.

import { h, link, muted } from "./dom.js";
import { viewUrl } from "./links.js";
import { redraw } from "./navigation.js";

/**
 * The present view's URL, with some parameters changed. An empty value removes one.
 * @param {Route} route
 * @param {Record<string, string>} changes
 * @returns {string}
 */
export function urlWith({ view, subject, detail, parameters }, changes) {
  return viewUrl([view, subject, detail].filter(Boolean).join("/"), { ...Object.fromEntries(parameters), ...changes });
}

/**
 * Its value is set once, so that a refresh does not undo what is being typed.
 * @type {(name: string, label: string, example: string, value?: string) => VNode}
 */
export function field(name, label, example, value = "") {
  const oncreate = (/** @type {VNode} */ { dom }) => Object.assign(dom, { value });
  return h(
    "label",
    {},
    label,
    h("input", { name, placeholder: example, autocomplete: "off", autocapitalize: "off", oncreate }),
  );
}

/** The texts of a form that is being submitted. @type {(event: SubmitEvent) => Record<string, string>} */
export function submitted(event) {
  event.preventDefault();
  const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim()]));
}

/**
 * A form whose fields are parameters of the view.
 * @param {Route} route
 * @param {Record<string, [string, string, string?]>} fields The label, an example, and the text if not the URL's.
 * @param {string} action
 * @param {Child} [beside]
 * @returns {Child}
 */
export function form(route, fields, action, beside) {
  const onsubmit = (/** @type {SubmitEvent} */ event) =>
    (location.hash = urlWith(route, { ...submitted(event), offset: "" }));
  const inputs = Object.entries(fields).map(([name, [label, example, text]]) =>
    field(name, label, example, text ?? route.parameters.get(name) ?? ""),
  );
  // Each URL gets a new form. Mithril would recycle an earlier one, with its typed text, if it had no hook.
  return [
    h(
      "form",
      { key: String(route.parameters), onsubmit, oncreate() {} },
      inputs,
      h("button", { type: "submit" }, action),
      beside,
    ),
  ];
}

/**
 * Links that each give one parameter a value. The first is the usual one.
 * @param {Route} route
 * @param {string} parameter
 * @param {string} label
 * @param {Record<string, string>} options The words for each value.
 * @returns {VNode}
 */
export function choices(route, parameter, label, options) {
  const current = route.parameters.get(parameter) ?? Object.keys(options)[0];
  const links = Object.entries(options).map(([value, words]) =>
    h(
      "a",
      { href: urlWith(route, { [parameter]: value, offset: "" }), "aria-current": value === current && "true" },
      words,
    ),
  );
  return h("nav", { class: "choices", "aria-label": label }, h("span", {}, label), links);
}

/**
 * For a list that the exporter serves in parts, by the parameter `offset`.
 * @type {(route: Route, total: number, size: number) => Child}
 */
export function pager(route, total, size) {
  const offset = Number(route.parameters.get("offset"));
  if (!offset && total <= size) return null;
  const step = (/** @type {number} */ to, /** @type {string} */ words) =>
    link(urlWith(route, { offset: to > 0 ? String(to) : "" }), words);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    offset > 0 && step(Math.min(offset, total) - size, "Previous"),
    muted(
      offset < total ? `${offset + 1} to ${Math.min(total, offset + size)} of ${total}` : `There are only ${total}.`,
    ),
    offset + size < total && step(offset + size, "Next"),
  );
}

/** How many entries of a list were asked for, by URL and name. @type {Map<string, number>} */
const lengths = new Map();

/**
 * The start of a long list, and a button for more of it.
 * @template Entry
 * @param {string} name Tells the lists of one view apart.
 * @param {Entry[]} entries
 * @param {number} size
 * @param {(part: Entry[]) => Child} view
 * @returns {Child}
 */
export function inParts(name, entries, size, view) {
  const key = `${location.hash} ${name}`;
  const shown = lengths.get(key) ?? size;
  const onclick = () => {
    lengths.set(key, shown + Math.max(size, 100));
    redraw();
  };
  const more = h("button", { type: "button", class: "more", onclick }, `Show more (${shown} of ${entries.length})`);
  return entries.length > 0 && [view(entries.slice(0, shown)), entries.length > shown && more];
}

/** @type {(text: string) => VNode} */
export function copyable(text) {
  // The clipboard is closed to a page that came by plain HTTP, so the text is selected too.
  const onclick = (/** @type {MouseEvent} */ { currentTarget }) => {
    getSelection()?.selectAllChildren(/** @type {Node} */ (/** @type {Node} */ (currentTarget).previousSibling));
    if (navigator.clipboard) navigator.clipboard.writeText(text).catch(() => {});
    else document.execCommand("copy");
  };
  return h("div", { class: "copyable" }, h("pre", {}, text), h("button", { type: "button", onclick }, "Copy"));
}
