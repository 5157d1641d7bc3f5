// Loads the data, and shows the view that the URL names.

import { deviceView } from "./device.js";
import { h } from "./dom.js";
import { overview, searchView } from "./fabric.js";
import { banner, findingsView, runbookView } from "./findings.js";
import { hostView } from "./host.js";
import { buildModel } from "./model.js";

const REFRESH_MS = 15500; // Just past the age at which the exporter sweeps again.

const main = document.querySelector("main");
const searchBox = document.querySelector("#search");
let model = null;
let runbook = "";

function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, subject] = path.split("/");
  return { view, subject, parameters: new URLSearchParams(query) };
}

function viewFor({ view, subject, parameters }) {
  if (view === "device") return deviceView(model, subject, parameters);
  if (view === "search") return searchView(model, parameters.get("q") ?? "");
  if (view === "findings") return findingsView(model);
  if (view === "runbook") return runbookView(model, runbook, subject);
  return view === "host" ? hostView(model) : overview(model);
}

/** Replaces what `parent` holds. The keyboard's focus stays on the link that it was on. */
function replace(parent, content) {
  const links = (href) => [...parent.querySelectorAll("a")].filter((link) => link.href === href);
  const { href } = document.activeElement;
  const position = links(href).indexOf(document.activeElement);
  parent.replaceChildren(...h("div", {}, content).childNodes);
  if (position >= 0) (links(href)[position] ?? main).focus({ preventScroll: true });
}

function render() {
  if (!model) return;
  const current = route();
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${current.view}` ? "page" : null;
  }
  if (document.activeElement !== searchBox) searchBox.value = current.parameters.get("q") ?? "";
  replace(main, viewFor(current));
}

function showAge() {
  const age = document.querySelector("#age");
  if (!age) return;
  const seconds = Math.round((Date.now() - model.readAt) / 1000);
  age.textContent = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
}

async function load(path) {
  const response = await fetch(new URL(path + location.search, location.origin + location.pathname));
  if (!response.ok) throw new Error(`${response.status}: ${await response.text()}`);
  return path.startsWith("api/") ? response.json() : response.text();
}

async function refresh() {
  let error = null;
  try {
    // The first request starts a sweep if one is due, and the others then describe that same sweep.
    const report = await load("api/v1/findings");
    const [topology, host, text] = await Promise.all([load("api/v1/topology"), load("api/v1/host"), runbook || load("page/findings.md")]);
    runbook = text;
    model = buildModel(topology, report, host);
  } catch (caught) {
    error = caught;
  }
  replace(document.querySelector("#status"), banner(model, error));
  showAge();
  render();
  setTimeout(refreshWhenVisible, REFRESH_MS);
}

function refreshWhenVisible() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshWhenVisible, { once: true });
  else refresh();
}

function setUpTheme() {
  const button = document.querySelector("#theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    const theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
    document.documentElement.dataset.theme = theme;
    button.textContent = theme === "dark" ? "Light" : "Dark";
    button.ariaLabel = `${button.textContent} theme`;
  };
  button.addEventListener("click", () => {
    localStorage.setItem("theme", button.textContent.toLowerCase());
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

function setUpSearch() {
  searchBox.addEventListener("input", () => {
    const url = searchBox.value ? `#/search?${new URLSearchParams({ q: searchBox.value })}` : "#/";
    // One entry in the history for a whole search.
    history[route().view === "search" ? "replaceState" : "pushState"](null, "", url);
    render();
  });
  searchBox.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter" || route().view !== "search") return;
    searchBox.blur();
    main.querySelector("td a")?.click();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox) return;
    event.preventDefault();
    searchBox.select();
    searchBox.focus();
  });
}

addEventListener("hashchange", ({ oldURL, newURL }) => {
  render();
  const path = (url) => new URL(url).hash.split("?")[0];
  if (path(oldURL) !== path(newURL)) scrollTo(0, 0);
});
setInterval(showAge, 1000);
setUpTheme();
setUpSearch();
refresh();
