// The switches in tiers. A small fabric shows names and every link. A large one shows a square for each switch, in
// groups by cabling, and draws only faulty links and those of the switch that is pointed at.

import { MARKS, card, count, deviceUrl, h, muted, nameOf } from "./dom.js";
import { byName, isFault, worst } from "./model.js";

const MOST_NAMED_IN_A_TIER = 10;
const MOST_FAULTY_LINES = 300;

/** Splits a tier into sets of switches that reach each other through the tier `via`. */
function connectedSets(members, via) {
  const seen = new Set();
  return members.flatMap((start) => {
    if (seen.has(start)) return [];
    const reached = new Set([start]);
    for (const device of reached) {
      seen.add(device);
      for (const peer of device.neighbours) if (peer.tier === (device.tier === via ? start.tier : via)) reached.add(peer);
    }
    return [members.filter((device) => reached.has(device))];
  });
}

function groupsOf(members, tier) {
  const useful = [tier - 1, tier + 1].map((via) => connectedSets(members, via)).find((sets) => sets.length > 1 && sets.length <= members.length / 2);
  return useful ?? [members];
}

function tierName(tier, top) {
  if (top === 0) return "Switches";
  return ["Leaf", "Spine", "Core"][tier] ?? `Tier ${tier + 1}`;
}

const hostCount = (device) => [...device.ends.values()].filter((end) => end.peer?.device.type === "CA" && end.link.state === "active").length;

function describe(device) {
  const findings = device.findings.length ? `, ${count(device.findings.length, "finding")}` : "";
  if (device.state === "vanished") return `${nameOf(device)}: vanished${findings}`;
  return `${nameOf(device)}: LID ${device.lid}, ${count(hostCount(device), "adapter")}, cabled to ${count(device.neighbours.size, "switch", "switches")}${findings}`;
}

function nodeOf(device, dense) {
  const tone = isFault(worst(device.findings)) ? worst(device.findings) : device.state === "present" ? null : "unknown";
  const attributes = { class: `node ${tone ?? ""}`, href: deviceUrl(device.guid), tabindex: -1, "aria-label": describe(device) };
  if (dense) return h("a", attributes, MARKS[tone]);
  const note = device.state !== "present" ? device.state : hostCount(device) > 0 && count(hostCount(device), "adapter");
  return h("a", attributes, tone && `${MARKS[tone]} `, h("bdi", {}, nameOf(device)), note && h("small", {}, note));
}

/** The map is one stop for the Tab key; the arrow keys move within it. */
function enableArrowKeys(map) {
  const rows = [...map.querySelectorAll(".tier")].map((tier) => [...tier.querySelectorAll(".node")]);
  let stop = rows[0][0];
  stop.tabIndex = 0;
  map.addEventListener("focusin", ({ target }) => {
    stop.tabIndex = -1;
    (stop = target).tabIndex = 0;
  });
  map.addEventListener("keydown", (event) => {
    const row = rows.findIndex((nodes) => nodes.includes(event.target));
    const column = rows[row].indexOf(event.target);
    const inRow = (other) => other?.[Math.floor((column / rows[row].length) * other.length)];
    const next = { ArrowLeft: rows[row][column - 1], ArrowRight: rows[row][column + 1], ArrowUp: inRow(rows[row - 1]), ArrowDown: inRow(rows[row + 1]) }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

export function mapCard(model) {
  const tiers = [];
  for (const device of [...model.switches].sort((a, b) => byName(a.name, b.name))) (tiers[device.tier] ??= []).push(device);
  const dense = tiers.some((members) => members.length > MOST_NAMED_IN_A_TIER);
  const nodes = new Map(model.switches.map((device) => [device, nodeOf(device, dense)]));
  const group = (members) => h("div", { class: "group", "--columns": Math.min(60, Math.ceil(members.length / Math.ceil(Math.sqrt(members.length / 6)))) }, members.map((device) => nodes.get(device)));
  const rows = tiers.map((members, tier) =>
    h("div", { class: "tier" },
      h("h3", {}, tierName(tier, tiers.length - 1), h("span", {}, count(members.length, "switch", "switches"))),
      h("div", { class: "groups" }, (dense ? groupsOf(members, tier) : [members]).map(group))));
  const wires = h("svg", { "aria-hidden": "true" });
  const map = h("div", { class: `map ${dense ? "dense" : ""}` }, wires, rows.reverse());
  const hint = "Point at a switch, or use the arrow keys, to see its links. Open it to see its ports.";
  const caption = h("p", { class: "caption" }, hint);

  const between = model.links.filter(({ ends }) => ends.length === 2 && ends.every((end) => nodes.has(end.device)));
  const toneOf = (link) => (isFault(worst(link.findings)) ? worst(link.findings) : link.state === "active" ? null : "unknown");
  const faulty = between.filter(toneOf).slice(0, MOST_FAULTY_LINES);
  let chosen = null;

  function draw() {
    const origin = map.getBoundingClientRect();
    const line = (from, to, style) => {
      const [a, b] = [from, to].map((device) => nodes.get(device).getBoundingClientRect());
      const [x1, x2] = [a, b].map((box) => box.left + box.width / 2 - origin.left);
      const edge = (box, other) => (other.top > box.bottom ? box.bottom : other.bottom < box.top ? box.top : box.top + box.height / 2) - origin.top;
      return h("line", { x1, y1: edge(a, b), x2, y2: edge(b, a), class: style });
    };
    const linesOf = (device, style) => [...device.neighbours].map((peer) => line(device, peer, style));
    wires.replaceChildren(
      ...(dense ? [] : model.switches.flatMap((device) => linesOf(device))),
      ...(chosen ? linesOf(chosen, "chosen") : []),
      ...faulty.map((link) => line(link.ends[0].device, link.ends[1].device, `faulty ${toneOf(link)}`)));
  }

  function choose(device) {
    chosen = device;
    for (const [other, node] of nodes) {
      node.classList.toggle("chosen", other === device);
      node.classList.toggle("neighbour", Boolean(device?.neighbours.has(other)));
    }
    caption.textContent = device ? describe(device) : hint;
    draw();
  }

  for (const [device, node] of nodes) {
    for (const event of ["mouseenter", "focus"]) node.addEventListener(event, () => choose(device));
  }
  map.addEventListener("mouseleave", () => choose(null));
  const resizes = new ResizeObserver(() => (map.isConnected ? draw() : resizes.disconnect()));
  resizes.observe(map);
  enableArrowKeys(map);
  return card("Map", muted(`${MARKS.warning} warning \u2003 ${MARKS.critical} critical \u2003 ╍╍ faulty link`), map, caption);
}
