// The search box and its results. The exporter reads places, as it does for the commands; parts of names are found here.

import { use } from "./api.js";
import { TYPES, deviceBadge } from "./device.js";
import { card, code, element, link, muted, table } from "./dom.js";
import { byName, count } from "./format.js";
import { jobsTable } from "./jobs.js";
import { cableLink, deviceLink, viewUrl } from "./links.js";
import { isOn, whyNoFabric } from "./model.js";
import { redraw, route } from "./navigation.js";

const HITS_SHOWN = 100;
const box = /** @type {HTMLInputElement} */ (element("#search"));
let opensFirstHit = false;

/** @type {(model: Model, query: string) => Device[]} */
function looseHits({ devices }, query) {
  const text = query.toLowerCase();
  const digits = text.replace(/^0x/, "").replaceAll(":", "");
  const lid = Number(text.replace(/^lid[ -]?/, ""));
  const all = [...devices.values()];
  return [
    ...all.filter(({ name }) => name.toLowerCase().includes(text)).sort((a, b) => byName(a.name, b.name)),
    ...all.filter((device) => lid > 0 && device.lid === lid),
    ...all.filter(({ guid }) => digits.length >= 4 && guid.includes(digits)),
  ];
}

/** @type {(device: Device, port?: number | null) => Child[]} */
function hitRow(device, port) {
  const peer = (port ? device.ends.get(port) : device.type === "SW" ? null : [...device.ends.values()][0])?.peer;
  const onMap = device.type === "SW" ? device : peer?.device;
  return [port ? cableLink(device, port) : deviceLink(device), TYPES[device.type], code(device.guid), device.lid, peer && deviceLink(peer.device, peer.port),
    deviceBadge(device), onMap && link(viewUrl("", { show: onMap.guid }), "Show")];
}

/** @type {(model: Model, route: Route) => Child} */
export function searchView(model, { parameters }) {
  const query = (parameters.get("q") ?? "").trim();
  if (document.activeElement !== box) box.value = query;
  if (!query) return card("Search", null, muted("Type a name, a hostlist, a GUID, lid:43, leaf0003/7 or a job's number."));
  /** @type {Resource<Places>} */
  const found = use("api/v1/places", { match: query });
  /** @type {Resource<Jobs>} */
  const running = isOn(model, "collector.slurm") ? use("api/v1/jobs") : { data: { jobs: [], note: "" } };
  const places = found.data?.places ?? [];
  const jobs = running.data?.jobs.filter(({ id }) => id === query.replace(/^job[ :]*/i, "")) ?? [];
  const named = places.filter(({ guid }) => model.devices.has(guid)).map(({ guid, port }) => ({ device: /** @type {Device} */ (model.devices.get(guid)), port }));
  const loose = [...new Set(looseHits(model, query))].filter((device) => !named.some((hit) => hit.device === device));
  const hits = [...named, ...loose.map((device) => ({ device, port: null }))];
  const rows = [
    ...places.filter(({ device }) => device).map(({ device }) => [link(viewUrl("host", { device }), device), "This host's adapter"]),
    ...hits.slice(0, HITS_SHOWN).map(({ device, port }) => hitRow(device, port)),
  ];
  if (opensFirstHit && [found, running].every(({ data, error }) => data || error)) {
    opensFirstHit = false;
    setTimeout(() => /** @type {HTMLElement | null} */ (document.querySelector("main td a"))?.click());
  }
  const nothing = !found.data ? "Searching…" : model.devices.size ? "No name, GUID, LID or job matches." : `Only this host was searched, as ${whyNoFabric(model)}.`;
  return card(`Results for “${query}”`, hits.length > HITS_SHOWN && muted(`The first ${HITS_SHOWN} of ${count(hits.length, "device")}`), jobsTable(jobs),
    table(["Name", "Type", "GUID", "LID", "Cabled to", "State", "Map"], rows) || (jobs.length === 0 && muted(nothing)));
}

/** @returns {void} */
export function setUpSearch() {
  box.addEventListener("input", () => {
    // One entry in the history for a whole search.
    history[route().view === "search" ? "replaceState" : "pushState"](null, "", box.value ? viewUrl("search", { q: box.value }) : "#/");
    redraw();
  });
  box.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter" || route().view !== "search") return;
    box.blur();
    opensFirstHit = true;
    redraw();
  });
  addEventListener("hashchange", () => (box.value = route().parameters.get("q") ?? ""));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    box.select();
    box.focus();
  });
}
