// A grid of hosts and their adapters. Each cell names the leaf, so a column of a sound rail reads the same all the way down.

import { form, inParts } from "./controls.js";
import { MARKS, card, h, muted, notice, table } from "./dom.js";
import { findingRows } from "./findings.js";
import { byName, count } from "./format.js";
import { cableUrl, deviceUrl, nameOf, shortNameOf } from "./links.js";
import { faultOf, stateWords, whyNoFabric } from "./model.js";

const HOSTS_SHOWN = 100;
const MOST_COLUMNS = 12;

/** @type {(finding: Finding) => boolean} */
const isOfRails = ({ cable_fault: fault }) => fault === "crossed" || fault === "absent";

/** @typedef {{href: string, text: string, note: string, tone?: Tone}} Cell */
/** @typedef {{name: string, cells: Map<string, Cell>, lack?: Finding}} RailHost */

/** @type {(findings: Finding[]) => {tone?: Tone, note?: string}} */
function faultIn(findings) {
  const faults = findings.filter((finding) => !finding.silence && faultOf([finding]));
  const words =
    faults.map(({ cable_fault: fault }) => (fault === "absent" ? "missing" : fault)).find(Boolean) ?? "faulty";
  return faults.length ? { tone: faultOf(faults), note: words } : {};
}

/** @type {(adapter: Device) => Cell} */
function cellOf(adapter) {
  const [end] = adapter.ends.values();
  if (!end?.peer) return { href: deviceUrl(adapter.guid), text: "no link", note: "", tone: "unknown" };
  const { device: leaf, port } = end.peer;
  const isUp = end.link.state === "active";
  return {
    href: cableUrl(leaf.guid, port),
    text: shortNameOf(leaf),
    note: isUp ? `port ${leaf.port_labels?.[port] ?? port}` : stateWords(end.link),
    tone: isUp ? undefined : "unknown",
    ...faultIn(end.link.findings),
  };
}

/** The hosts with several adapters, the faulty ones first. @type {(model: Model) => RailHost[]} */
function railHosts({ topology, report, devices }) {
  /** @type {Map<string, RailHost>} */
  const hosts = new Map();
  /** @type {(name: string, description: string, cell: Cell) => RailHost} */
  const add = (name, description, cell) => {
    const host = hosts.get(name) ?? { name, cells: new Map() };
    let rail = description.slice(name.length).trim();
    while (host.cells.has(rail)) rail += "′"; // A second port, or a name that repeats.
    host.cells.set(rail, cell);
    hosts.set(name, host);
    return host;
  };
  const ofRails = report.findings.filter(isOfRails);
  for (const adapter of topology.devices) {
    if (!adapter.host) continue;
    const related = ofRails.filter((finding) => finding.also_at?.includes(adapter.guid));
    const host = add(adapter.host, adapter.name, cellOf(adapter));
    host.lack ??= related.find((finding) => finding.cable_fault === "absent");
  }
  // Only the plan knows an adapter that was never plugged in.
  for (const finding of [...report.findings, ...report.silenced]) {
    const [name] = finding.peer.split(" ");
    if (finding.cable_fault !== "missing" || devices.has(finding.peer_guid) || !hosts.has(name)) continue;
    add(name, finding.peer, {
      href: cableUrl(finding.guid, finding.port ?? 0),
      text: nameOf(finding),
      note: "missing, silenced",
      tone: "unknown",
      ...faultIn([finding]),
    });
  }
  const isMarked = (/** @type {RailHost} */ host) =>
    Number(Boolean(host.lack) || [...host.cells.values()].some(({ tone }) => tone));
  return [...hosts.values()]
    .filter((host) => host.cells.size > 1 || host.lack)
    .sort((a, b) => isMarked(b) - isMarked(a) || byName(a.name, b.name));
}

/** @type {(cell: Cell) => VNode} */
const cellView = ({ href, text, note, tone }) =>
  h(
    "a",
    { href, title: text, class: `rail ${tone ?? ""}` },
    h("bdi", {}, text),
    h("small", {}, tone && tone !== "unknown" && `${MARKS[tone]} `, note),
  );

/** @type {(hosts: RailHost[]) => Child} */
function gridView(hosts) {
  const rails = [...new Set(hosts.flatMap(({ cells }) => [...cells.keys()]))].sort(byName);
  // Adapters that each have a name of their own make no columns.
  if (rails.length > MOST_COLUMNS) {
    return table(
      ["Host", "Adapters"],
      hosts.map(({ name, cells }) => [
        h("bdi", {}, name),
        h("div", { class: "groups" }, [...cells.values()].map(cellView)),
      ]),
    );
  }
  const isCommon = (/** @type {string} */ rail) =>
    2 * hosts.filter(({ cells }) => cells.has(rail)).length > hosts.length;
  const row = (/** @type {RailHost} */ { name, cells, lack }) => [
    h("bdi", {}, name),
    ...rails.map((rail) => {
      const cell = cells.get(rail);
      if (cell) return cellView(cell);
      return (
        lack &&
        isCommon(rail) &&
        cellView({ href: "#/runbook/rail_missing", text: "no adapter", note: "", ...faultIn([lack]) })
      );
    }),
  ];
  return table(
    ["Host", ...rails.map((rail) => rail || "Unnamed")],
    hosts.map(row),
    hosts.map(({ name }) => name),
  );
}

/** @type {(model: Model, route: Route) => Child} */
export function railsView(model, route) {
  if (!model.devices.size) return notice("Rails", `None is known, as ${whyNoFabric(model)}.`);
  const all = railHosts(model);
  if (!all.length)
    return notice("Rails", "No host has two adapters that are named after it, as in “gpu1 mlx5_0” and “gpu1 mlx5_1”.");
  const wanted = route.parameters.get("host") ?? "";
  const hosts = all.filter(({ name }) => name.toLowerCase().includes(wanted.toLowerCase()));
  const findings = findingRows(model.report.findings.filter(isOfRails));
  return [
    findings && card("Findings", null, findings),
    card(
      "Rails",
      muted(`${count(all.length, "host")} with several adapters, the faulty ones first`),
      form(route, { host: ["Host", "Part of its name"] }, "Filter"),
      inParts("hosts", hosts, HOSTS_SHOWN, gridView) || muted(`None of them has “${wanted}” in its name.`),
    ),
  ];
}
