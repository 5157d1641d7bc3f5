// Keeps the data fresh, and shows the view that the URL names.

import { load, refreshResources, urlOf, withResources } from "./api.js";
import { cableView } from "./cable.js";
import { cablesView } from "./cables.js";
import { deviceView } from "./device.js";
import { element, h, link, notice } from "./dom.js";
import { explainView } from "./explain.js";
import { overview } from "./fabric.js";
import { findingsView } from "./findings.js";
import { hostView } from "./host.js";
import { hostsView } from "./hosts.js";
import { jobsView } from "./jobs.js";
import { buildModel } from "./model.js";
import { onRedraw, redraw, route, show } from "./navigation.js";
import { pathView } from "./path.js";
import { railsView } from "./rails.js";
import { runbookView } from "./runbook.js";
import { searchView, setUpSearch } from "./search.js";
import { silencesView } from "./silences.js";
import { REFRESH_MS, showStatus } from "./status.js";
import { timelineView } from "./timeline.js";
import { worstLinksView } from "./worst-links.js";

/** @type {Map<string, (model: Model, route: Route) => Child>} */
const VIEWS = new Map(
  Object.entries({
    "": overview,
    findings: findingsView,
    silences: silencesView,
    timeline: timelineView,
    path: pathView,
    jobs: jobsView,
    cables: cablesView,
    host: hostView,
    hosts: hostsView,
    device: deviceView,
    cable: cableView,
    search: searchView,
    runbook: runbookView,
    links: worstLinksView,
    rails: railsView,
    explain: explainView,
  }),
);
const TABS = {
  "": "Fabric",
  findings: "Findings",
  silences: "Silences",
  explain: "Explain a crash",
  links: "Worst links",
  timeline: "Timeline",
  path: "Path",
  hosts: "Hosts",
  jobs: "Jobs",
  rails: "Rails",
  cables: "Cables",
  host: "This host",
};

/** @type {Model | undefined} */
let model;
/** @type {Connection} */
const connection = {};
let nextRefresh = 0;

/** @returns {void} */
function render() {
  const current = route();
  const tabs = Object.entries(TABS).map(([view, name]) =>
    h("a", { href: `#/${view}`, "aria-current": view === current.view && "page" }, name),
  );
  m.render(element("header nav"), [tabs, link(urlOf("metrics").href, "Metrics")]);
  showStatus(model, connection);
  const known = model;
  if (!known) return;
  element("#host").textContent = known.about.host;
  const view = VIEWS.get(current.view);
  show(
    withResources(() =>
      view ? view(known, current) : notice("No such view", `This page has no view “${current.view}”.`),
    ),
  );
}

/** @returns {Promise<void>} */
async function refresh() {
  connection.askedAt ??= Date.now();
  try {
    // The first request starts a sweep if one is due, and the others then describe that same sweep.
    const report = await load("api/v1/findings");
    const [topology, host, about] = await Promise.all(
      ["topology", "host", "exporter"].map((name) => load(`api/v1/${name}`)),
    );
    const bounces = await load("api/v1/events", { since: "24h", type: "link_bounced" }).catch(() => ({ events: [] }));
    model = buildModel(topology, report, host, about, bounces.events);
    connection.failure = undefined;
    refreshResources();
  } catch (error) {
    connection.failure = /** @type {Error} */ (error);
  }
  connection.askedAt = undefined;
  clearTimeout(nextRefresh);
  nextRefresh = setTimeout(refreshWhenVisible, REFRESH_MS);
  redraw();
}

/** @returns {void} */
function refreshWhenVisible() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshWhenVisible, { once: true });
  else refresh();
}

/** @returns {void} */
function setUpTheme() {
  const button = element("#theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem("theme") ?? (system.matches ? "dark" : "light")) === "dark";
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light" : "Dark";
    button.ariaLabel = `${button.textContent} theme`;
    redraw(); // Charts hold their colours themselves.
  };
  button.addEventListener("click", () => {
    localStorage.setItem("theme", isDark() ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

onRedraw(render);
addEventListener("exporter-changed", refresh);
setInterval(() => showStatus(model, connection), 1000);
setUpTheme();
setUpSearch();
refresh();
