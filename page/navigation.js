// URLs, and what is kept of a view when one leaves it.

const MOST_VIEWS_KEPT = 8;

/** @type {Map<string, {root: HTMLElement, restore?: () => void}>} */
const views = new Map();
let shownHash = "";
let awaitsReveal = false;
let render = () => {};

/** @param {() => void} callback */
export function onRedraw(callback) {
  render = callback;
  history.scrollRestoration = "manual";
  addEventListener("hashchange", callback);
}

/** @returns {void} */
export const redraw = () => render();

/** @returns {Route} */
export function route() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const [view, subject = "", detail = ""] = path.split("/");
  return { view, subject, detail, parameters: new URLSearchParams(query) };
}

/**
 * Returns what brings back the scroll positions, the focus and the selection, once the view is in the page again.
 * @param {HTMLElement} root
 * @returns {() => void}
 */
function remember(root) {
  // The banner above the view can grow or shrink meanwhile.
  const { top } = root.getBoundingClientRect();
  const isScrolled = scrollY > 0;
  const panels = [...root.querySelectorAll(".scroll")].map((panel) => ({ panel, left: panel.scrollLeft }));
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0, isCollapsed } = getSelection() ?? {};
  return () => {
    for (const { panel, left } of panels) panel.scrollLeft = left;
    if (!isCollapsed && anchorNode && focusNode && root.contains(anchorNode))
      getSelection()?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
    if (root.contains(focused)) focused.focus({ preventScroll: true });
    scrollTo(0, isScrolled ? scrollY + root.getBoundingClientRect().top - top : 0);
  };
}

/**
 * A rendering can move, reuse or replace the link that has the focus. The focus stays with where that link leads.
 * @param {HTMLElement} root
 * @param {Child} content
 */
function renderKeepingFocus(root, content) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const wasInside = root.contains(focused);
  const href = focused.getAttribute("href");
  const links = () => [...root.querySelectorAll("a")];
  const position = wasInside && href ? links().findIndex((link) => link === focused) : -1;
  m.render(root, content);
  if (position < 0 || (document.activeElement === focused && focused.getAttribute("href") === href)) return;
  const distance = (/** @type {HTMLElement} */ link) =>
    Math.abs(links().findIndex((other) => other === link) - position);
  const [nearest] = links()
    .filter((link) => link.getAttribute("href") === href)
    .sort((a, b) => distance(a) - distance(b));
  (nearest ?? links()[Math.min(position, links().length - 1)])?.focus({ preventScroll: true });
}

/**
 * Renders by difference. After a link was followed, the element with `data-reveal` is brought into view.
 * @param {Child} content
 */
export function show(content) {
  const hash = location.hash || "#/";
  const [path, shownPath] = [hash, shownHash].map((text) => text.split("?")[0]);
  const isReturn = hash !== shownHash && history.state === "visited" && views.has(path);
  const view = views.get(path) ?? { root: document.createElement("div") };
  const left = views.get(shownPath);
  const isRefresh = hash === shownHash;
  if (hash !== shownHash) {
    history.replaceState("visited", "");
    awaitsReveal = !isReturn;
    shownHash = hash;
  }
  if (path !== shownPath) {
    if (left) left.restore = remember(left.root);
    views.delete(path);
    views.set(path, view);
    for (const oldest of [...views.keys()].slice(0, -MOST_VIEWS_KEPT)) views.delete(oldest);
    document.querySelector("main")?.replaceChildren(view.root);
    scrollTo(0, 0);
  }
  (isRefresh ? renderKeepingFocus : m.render)(view.root, content);
  if (isReturn && path !== shownPath) view.restore?.();
  const marked = awaitsReveal && view.root.querySelector("[data-reveal]");
  if (!marked) return;
  awaitsReveal = false;
  marked.scrollIntoView({ block: "nearest", inline: "nearest" });
}
