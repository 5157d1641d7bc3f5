// The search box and its results. The exporter reads places, as it does for the commands; parts of names are found here.

import { use } from "./api.js";
import { inParts } from "./controls.js";
import { TYPES, deviceBadge } from "./device.js";
import { badge, card, code, element, link, loaded, muted, table } from "./dom.js";
import { byName } from "./format.js";
import { jobsTable } from "./jobs.js";
import { cableLink, deviceLink, linkName, nameOf, placeLink, suggestions, viewUrl } from "./links.js";
import { isOn, stateWords, toneOf, whyNoFabric } from "./model.js";
import { redraw, route } from "./navigation.js";

const HITS_SHOWN = 100;
const box = /** @type {HTMLInputElement} */ (element("#search"));
let opensFirstHit = false;

/** @typedef {{device: Device, port?: number | null, planned?: string}} Hit */

/** The likeliest first: a LID, a place that the exporter knows, and then parts of names and GUIDs. @type {(model: Model, query: string, places: Places["places"]) => Hit[]} */
function hitsFor({ devices, report }, query, places) {
  const text = query.toLowerCase();
  const digits = text.replace(/^0x/, "").replaceAll(":", "");
  const lid = Number(/^(?:lid[ -]?)?([1-9]\d*)$/.exec(text)?.[1]);
  const all = [...devices.values()];
  const at = (/** @type {{guid: string, port: number | null}} */ { guid, port }, planned = "") => {
    const device = devices.get(guid);
    return device ? [{ device, port, planned }] : [];
  };
  const whole = (/** @type {Device[]} */ list) => list.map((device) => ({ device, port: null }));
  // A host that is not plugged in is known only as the peer of a finding.
  const unplugged = [...report.findings, ...report.silenced].filter(
    ({ peer, peer_guid: guid }) => !devices.has(guid) && peer.toLowerCase().includes(text),
  );
  const hits = [
    ...whole(all.filter((device) => device.lid === lid)),
    ...places.flatMap((place) => at(place)),
    ...unplugged.flatMap((finding) => at(finding, finding.peer)),
    ...whole(all.filter(({ name }) => name.toLowerCase().includes(text)).sort((a, b) => byName(a.name, b.name))),
    ...whole(all.filter(({ guid }) => digits.length >= 4 && guid.includes(digits))),
  ];
  return [...new Map(hits.map((hit) => [`${hit.device.guid}/${hit.port}`, hit])).values()];
}

/** @type {(hit: Hit) => Child[]} */
function hitRow({ device, port, planned }) {
  const end = port ? device.ends.get(port) : device.type === "SW" ? undefined : [...device.ends.values()][0];
  const peer = end?.peer;
  const onMap = device.type === "SW" ? device : peer?.device;
  const state = !port ? deviceBadge(device) : end ? badge(toneOf(end.link), stateWords(end.link)) : "empty";
  return [
    port ? cableLink(device, port) : deviceLink(device),
    TYPES[device.type],
    code(device.guid),
    device.lid,
    peer ? deviceLink(peer.device, peer.port) : planned && `${planned}, by the plan`,
    state,
    onMap && link(viewUrl("", { show: onMap.guid }), "Show"),
  ];
}

/** @type {(model: Model, query: string, answer: Places) => Child} */
function nothingFound(model, query, answer) {
  const [, name, port] = /^(.+?)(?:\/| port )(\d+)$/i.exec(query.toLowerCase()) ?? [];
  const device = model.topology.devices.find((each) =>
    [each.name, nameOf(each), each.guid].some((text) => text.toLowerCase() === name),
  );
  if (answer.note) return muted(`Nothing was searched for: ${answer.note}.`);
  if (device) return muted(deviceLink(device), ` has no port ${port}.`);
  return [
    muted(
      model.devices.size
        ? "No name, GUID, LID, serial number or running job matches."
        : `Only this host was searched, as ${whyNoFabric(model)}.`,
    ),
    suggestions(answer.suggestions, (q) => viewUrl("search", { q })),
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function searchView(model, { parameters }) {
  const query = (parameters.get("q") ?? "").trim();
  if (document.activeElement !== box) box.value = query;
  if (!query)
    return card(
      "Search",
      null,
      muted("Type a name, a hostlist, a GUID, lid:43, leaf0003/7, a cable's serial number or a job's number."),
    );
  /** @type {Resource<Places>} */
  const found = use("api/v1/places", { match: query });
  /** @type {Resource<Jobs>} */
  const running = isOn(model, "collector.slurm") ? use("api/v1/jobs") : { data: { jobs: [], note: "" } };
  const places = found.data?.places ?? [];
  const jobs = running.data?.jobs.filter(({ id }) => id === query.replace(/^job[ :]*/i, "")) ?? [];
  const adapters = places
    .filter(({ device }) => device)
    .map(({ device }) => [link(viewUrl("host", { device }), device), "This host's adapter"]);
  const rows = [...adapters, ...hitsFor(model, query, places).map(hitRow)];
  const serials = (found.data?.serial_numbers ?? []).map((cable) => [
    cable.is_in_place
      ? placeLink(cable, cable.serial_number)
      : link(viewUrl("links", { match: cable.serial_number, since: "90d" }), cable.serial_number),
    `${cable.is_in_place ? "At" : "Was at"} ${linkName(cable)}`,
  ]);
  if (opensFirstHit && [found, running].every(({ data, error }) => data || error)) {
    opensFirstHit = false;
    setTimeout(() => /** @type {HTMLElement | null} */ (document.querySelector("main td a"))?.click());
  }
  return card(
    `Results for “${query}”`,
    null,
    jobsTable(jobs),
    inParts("hits", rows, HITS_SHOWN, (part) =>
      table(["Name", "Type", "GUID", "LID", "Cabled to", "State", "Map"], part),
    ),
    table(["Cable", "Where"], serials),
    loaded(found, (answer) => rows.length + jobs.length + serials.length === 0 && nothingFound(model, query, answer)),
  );
}

/** @returns {void} */
export function setUpSearch() {
  box.addEventListener("input", () => {
    // One entry in the history for a whole search.
    history[route().view === "search" ? "replaceState" : "pushState"](
      null,
      "",
      box.value ? viewUrl("search", { q: box.value }) : "#/",
    );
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
    if (event.key !== "/" || event.target instanceof HTMLInputElement || event.target instanceof HTMLTextAreaElement)
      return;
    event.preventDefault();
    box.select();
    box.focus();
  });
}
