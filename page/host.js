// This host's adapters, bonds and RoCE settings.

import { badge, bitRate, card, facts, h, muted, table } from "./dom.js";
import { findingRows } from "./findings.js";

const STATES = { 1: ["unknown", "down"], 2: ["warning", "initializing"], 3: ["warning", "armed"], 4: ["ok", "active"] };

const priorities = (list) => (list === null ? "not told" : list.length === 8 ? "all" : list.join(", ") || "off");

function bondTable(bond) {
  const state = ({ up, active }) => (active ? badge("ok", "carries traffic") : up === false ? badge("warning", "down") : badge("unknown", "up, idle"));
  return [h("h3", {}, [`Bond ${bond.name}`, bond.mode, bitRate(bond.bytes_per_second)].filter(Boolean).join(", ")),
    table(["Member", "State"], bond.members.map((member) => [member.netdev, state(member)]))];
}

function roceTable({ port, roce }) {
  const rows = roce.links.map((link) => [link.netdev, link.mtu?.toString(), link.trust, priorities(link.pfc), priorities(link.ecn_np), priorities(link.ecn_rp)]);
  return [h("h3", {}, `RoCE on port ${port}, priority ${roce.priority ?? "unknown"}`),
    table(["Interface", "MTU", "Trust", "PFC", "ECN notification", "ECN reaction"], rows)];
}

function adapterCard(adapter, findings) {
  const speed = adapter.pcie_transfers_per_second;
  const rows = adapter.ports.map((port) => [String(port.port), port.role, badge(...(STATES[port.state_id] ?? ["unknown", "unknown"])), port.link_layer,
    bitRate(port.bytes_per_second), port.netdev || null, port.guid ? h("code", {}, port.guid) : null, port.lid?.toString(), port.mtu?.toString()]);
  return card(adapter.device, null,
    facts({ Model: adapter.hca_type, Firmware: adapter.firmware, PCIe: adapter.pcie_lanes && `x${adapter.pcie_lanes}${speed ? ` at ${speed / 1e9} GT/s` : ""}` }),
    findingRows(findings.filter(({ device }) => device === adapter.device)),
    table(["Port", "Role", "State", "Link layer", "Rate", "Interface", "GUID", "LID", "MTU"], rows),
    adapter.ports.map((port) => [port.bond && bondTable(port.bond), port.roce && roceTable(port)]));
}

export function hostView({ host, report }) {
  if (!host.devices.length) return card("This host", null, muted("No RDMA device was read on this host."));
  return host.devices.map((adapter) => adapterCard(adapter, report.findings));
}
