// This host's adapters, with their bonds, RoCE settings, optics and switches.

import { answerCard } from "./answer.js";
import { badge, card, code, facts, h, link, muted, switchedOff, table } from "./dom.js";
import { findingRows } from "./findings.js";
import { bitRate } from "./format.js";
import { cableUrl, nameOf, viewUrl } from "./links.js";
import { faultOf, isOn, worst } from "./model.js";
import { opticsView } from "./optics.js";

const MOST_IN_FULL = 3; // A host with more adapters gets a table, and details only where there is a reason.
const STATES = ["unknown", "down", "initializing", "armed", "active"];
const PHYSICAL_STATES = ["", "Sleep", "Polling", "Disabled", "Training", "", "Recovering", "Phy Test"];

/** @type {(list: number[] | null) => string} */
const priorities = (list) => (list === null ? "not reported" : list.length === 8 ? "all" : list.join(", ") || "off");

/** @type {(port: LocalPort) => string} */
const stateOf = (port) => STATES[port.state_id] ?? "unknown";

/** A port that carries no data may be down, and so may one that is silenced. @type {(port: LocalPort, isSilenced: boolean) => Child} */
function stateBadge(port, isSilenced) {
  const state = stateOf(port);
  const tone =
    state === "active" ? "ok" : state === "unknown" || port.role !== "data" || isSilenced ? "unknown" : "critical";
  return badge(
    tone,
    [state, PHYSICAL_STATES[port.physical_state_id], isSilenced && "silenced"].filter(Boolean).join(", "),
  );
}

/** @type {(model: Model, cable: Cable) => Child} */
function cableView(model, cable) {
  const [near, far] = cable.ends;
  const peer = nameOf(far) ? h("bdi", {}, nameOf(far)) : isOn(model, "collector.lldp") && "None was heard";
  return [
    h("h3", {}, `The cable of ${near.netdev || `port ${near.port}`}`),
    facts({ [cable.state === "down" ? "Last known switch" : "Switch"]: peer, "Its port": far.port_label ?? far.port }),
    opticsView(cable),
  ];
}

/** @type {(bond: Bond) => Child} */
function bondTable(bond) {
  const rows = bond.members.map(({ netdev, up, active }) => [
    netdev,
    active ? badge("ok", "carries traffic") : up === false ? badge("warning", "down") : badge("unknown", "up, idle"),
  ]);
  return [
    h("h3", {}, [`Bond ${bond.name}`, bond.mode, bitRate(bond.bytes_per_second)].filter(Boolean).join(", ")),
    table(["Member", "State"], rows),
  ];
}

/** @type {(port: number, roce: Roce) => Child} */
function roceTable(port, roce) {
  const rows = roce.links.map((each) => [
    each.netdev,
    each.mtu,
    each.trust,
    priorities(each.pfc),
    priorities(each.ecn_np),
    priorities(each.ecn_rp),
  ]);
  return [
    h("h3", {}, `RoCE on port ${port}, priority ${roce.priority ?? "unknown"}`),
    table(["Interface", "MTU", "Trust", "PFC", "ECN notification", "ECN reaction"], rows),
  ];
}

/** @type {(model: Model, users: NonNullable<Adapter["users"]>) => Child} */
function usersTable(model, users) {
  const rows = users.map(({ job, pod, queue_pairs: queuePairs, contexts }) => [
    job ? link(viewUrl("timeline", { job }), job) : !pod && "Other processes",
    pod,
    queuePairs,
    contexts,
  ]);
  return [
    h("h3", {}, "Used by"),
    rows.length > 0 && table(["Job", "Pod", "Queue pairs", "Contexts"], rows),
    model.usersUnseen
      ? muted(`Not all users can be seen: ${model.usersUnseen}.`)
      : !rows.length && muted("No process."),
  ];
}

/** @type {(model: Model, adapter: Adapter) => Child} */
function adapterView(model, adapter) {
  const speed = adapter.pcie_transfers_per_second;
  const silenced = model.report.silenced.filter(({ device, host }) => !host && device === adapter.device);
  // A port without a link still shows a nominal rate in sysfs.
  const rateOf = (/** @type {LocalPort} */ port) => stateOf(port) !== "down" && bitRate(port.bytes_per_second);
  const rows = adapter.ports.map((port) => [
    port.port,
    stateBadge(
      port,
      silenced.some((finding) => finding.port === port.port),
    ),
    port.role,
    port.link_layer,
    rateOf(port),
    port.netdev,
    port.guid && code(port.guid),
    port.lid && Number(port.lid),
    port.mtu,
    model.devices.has(port.guid) && link(cableUrl(port.guid, port.port), "Open"),
  ]);
  return [
    table(["Port", "State", "Role", "Link layer", "Rate", "Interface", "GUID", "LID", "MTU", "Cable"], rows),
    facts({
      Model: adapter.hca_type,
      Firmware: adapter.firmware,
      PCIe: adapter.pcie_lanes && `x${adapter.pcie_lanes}${speed ? ` at ${speed / 1e9} GT/s` : ""}`,
    }),
    adapter.users && usersTable(model, adapter.users),
    adapter.ports.map((port) => [port.bond && bondTable(port.bond), port.roce && roceTable(port.port, port.roce)]),
    model.ownCables.filter(({ ends }) => ends[0].device === adapter.device).map((cable) => cableView(model, cable)),
  ];
}

/** @type {(model: Model, names: string[], findings: Finding[]) => Child} */
function summaryTable(model, names, findings) {
  const rows = names.map((name) => {
    const adapter = model.adapters.find(({ device }) => device === name);
    const ports = adapter?.ports ?? [];
    const own = findings.filter((finding) => finding.device === name && !finding.silence);
    const each = (/** @type {(port: LocalPort) => string | null} */ textOf) =>
      [...new Set(ports.map(textOf))].filter(Boolean).join(", ");
    return [
      link(viewUrl("host", { device: name }), name),
      badge(
        worst(own) ?? (ports.some((port) => stateOf(port) === "active") ? "ok" : "unknown"),
        each(stateOf) || "missing",
      ),
      each(({ role }) => role),
      each((port) => (stateOf(port) === "down" ? "" : bitRate(port.bytes_per_second))),
      each(({ netdev }) => netdev),
      adapter?.firmware,
      own.map(({ check }) => check).join(", "),
    ];
  });
  return table(["Adapter", "State", "Role", "Rate", "Interface", "Firmware", "Findings"], rows, names);
}

/** An adapter that has gone is known by its finding alone. @type {(model: Model, route: Route) => Child} */
export function hostView(model, { parameters }) {
  const findings = [...model.report.findings, ...model.report.silenced].filter(({ host }) => !host);
  const faults = findings.filter((finding) => !finding.silence && faultOf([finding]));
  // Findings are worst first, so the faulty adapters come out on top.
  const names = new Set([...faults, ...model.adapters, ...findings].map(({ device }) => device).filter(Boolean));
  const wanted = parameters.get("device");
  const isLarge = names.size > MOST_IN_FULL;
  const isShown = (/** @type {string} */ name) =>
    !isLarge || name === wanted || faults.some(({ device }) => device === name);
  const cards = [...names].filter(isShown).map((name) => {
    const adapter = model.adapters.find(({ device }) => device === name);
    const own = findings.filter(({ device }) => device === name);
    const views = h(
      "nav",
      {},
      isOn(model, "state.directory") && link(viewUrl("links", { match: name }), "Over time"),
      link(viewUrl("timeline", { match: name }), "Timeline"),
      name !== wanted && link(viewUrl("host", { device: name }), "Silence or forget"),
    );
    return h(
      "div",
      { key: name, class: name === wanted ? "stack marked" : "stack", "data-reveal": name === wanted },
      card(name, views, findingRows(own), adapter && adapterView(model, adapter)),
      name === wanted && answerCard(model, name, own),
    );
  });
  const lack = !names.size
    ? "No RDMA device was read on this host."
    : wanted && !names.has(wanted) && `This host has no adapter ${wanted}.`;
  const ofTheHost = findingRows(findings.filter((finding) => finding.whole_host));
  const hints = model.adapters.some(({ ports }) => ports.some(({ roce }) => roce)) && [
    !isOn(model, "collector.cable") && switchedOff("each port's optics", "--collector.cable"),
    !isOn(model, "collector.lldp") && switchedOff("the switch behind each port", "--collector.lldp"),
  ];
  const summary = isLarge && summaryTable(model, [...names], findings);
  return [
    (lack || ofTheHost || summary) && card("This host", null, lack && muted(lack), ofTheHost, summary),
    cards,
    hints,
  ];
}
