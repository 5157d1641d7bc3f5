// This host's adapters, bonds and RoCE settings.

import { badge, card, code, facts, h, link, muted, table } from "./dom.js";
import { findingRows } from "./findings.js";
import { bitRate } from "./format.js";
import { cableUrl } from "./links.js";

const STATES = ["unknown", "down", "initializing", "armed", "active"];
const PHYSICAL_STATES = ["", "Sleep", "Polling", "Disabled", "Training", "", "Recovering", "Phy Test"];

/** @type {(list: number[] | null) => string} */
const priorities = (list) => (list === null ? "not told" : list.length === 8 ? "all" : list.join(", ") || "off");

/** A port that carries no data may be down. @type {(port: LocalPort) => Child} */
function stateBadge({ state_id: id, physical_state_id: physical, role }) {
  const state = STATES[id] ?? "unknown";
  const tone = state === "active" ? "ok" : state === "unknown" || role !== "data" ? "unknown" : "critical";
  return badge(tone, [state, PHYSICAL_STATES[physical]].filter(Boolean).join(", "));
}

/** @type {(bond: Bond) => Child} */
function bondTable(bond) {
  const rows = bond.members.map(({ netdev, up, active }) => [netdev, active ? badge("ok", "carries traffic") : up === false ? badge("warning", "down") : badge("unknown", "up, idle")]);
  return [h("h3", {}, [`Bond ${bond.name}`, bond.mode, bitRate(bond.bytes_per_second)].filter(Boolean).join(", ")), table(["Member", "State"], rows)];
}

/** @type {(port: number, roce: Roce) => Child} */
function roceTable(port, roce) {
  const rows = roce.links.map((each) => [each.netdev, each.mtu, each.trust, priorities(each.pfc), priorities(each.ecn_np), priorities(each.ecn_rp)]);
  return [h("h3", {}, `RoCE on port ${port}, priority ${roce.priority ?? "unknown"}`), table(["Interface", "MTU", "Trust", "PFC", "ECN notification", "ECN reaction"], rows)];
}

/** @type {(model: Model, adapter: Adapter) => Child} */
function adapterView(model, adapter) {
  const speed = adapter.pcie_transfers_per_second;
  const rows = adapter.ports.map((port) => [port.port, stateBadge(port), port.role, port.link_layer, bitRate(port.bytes_per_second), port.netdev,
    port.guid && code(port.guid), port.lid, port.mtu, model.devices.has(port.guid) && link(cableUrl(port.guid, port.port), "Open")]);
  return [
    table(["Port", "State", "Role", "Link layer", "Rate", "Interface", "GUID", "LID", "MTU", "Cable"], rows),
    facts({ Model: adapter.hca_type, Firmware: adapter.firmware, PCIe: adapter.pcie_lanes && `x${adapter.pcie_lanes}${speed ? ` at ${speed / 1e9} GT/s` : ""}` }),
    adapter.ports.map((port) => [port.bond && bondTable(port.bond), port.roce && roceTable(port.port, port.roce)]),
  ];
}

/** An adapter that has gone is known by its finding alone. @type {(model: Model, route: Route) => Child} */
export function hostView(model, { parameters }) {
  const { findings } = model.report;
  const names = new Set([...model.adapters, ...findings].map(({ device }) => device).filter(Boolean));
  const wanted = parameters.get("device");
  const cards = [...names].map((name) => {
    const adapter = model.adapters.find(({ device }) => device === name);
    return h("div", { class: name === wanted && "marked", "data-reveal": name === wanted },
      card(name, null, findingRows(findings.filter(({ device }) => device === name)), adapter && adapterView(model, adapter)));
  });
  const lack = !names.size ? "No RDMA device was read on this host." : wanted && !names.has(wanted) && `This host has no adapter ${wanted}.`;
  return [lack && card("This host", null, muted(lack)), cards];
}
