// The switches in tiers. A small fabric shows names and every link. A large one shows a square for each switch, and draws
// only faulty links and those of the switch that is pointed at. A phone lists the faulty links in place of any lines.

import { inParts } from "./controls.js";
import { MARKS, badge, card, h, link, muted } from "./dom.js";
import { count } from "./format.js";
import { cableUrl, deviceUrl, nameOf, portOf, shortNameOf } from "./links.js";
import { groupName, layoutOf } from "./map-layout.js";
import { faultOf, hostEnds } from "./model.js";
import { redraw } from "./navigation.js";

const MOST_FAULTY_LINES = 300;
const MOST_FAULTY_LISTED = 10;

// By GUID, since each refresh makes new devices.
let pointedAt = "";
let tabStop = "";
let cameFrom = "";
addEventListener("resize", redraw);

/** @type {(device: Device) => number} */
const hostCount = (device) => hostEnds(device).filter((end) => end.link.state === "active").length;
/** @type {(map: HTMLElement, device: Device) => HTMLElement} */
const nodeIn = (map, device) => /** @type {HTMLElement} */ (map.querySelector(`[data-guid="${device.guid}"]`));

/** @type {(device: Device) => string} */
function describe(device) {
  const findings = device.findings.length ? `, ${count(device.findings.length, "finding")}` : "";
  if (device.state === "vanished") return `${nameOf(device)}: vanished${findings}`;
  return `${nameOf(device)}: LID ${device.lid}, ${count(hostCount(device), "adapter")}, cabled to ${count(device.neighbours.size, "switch", "switches")}${findings}`;
}

/**
 * Up and down follow a cable. Left and right then choose among the other cables of the switch that was left.
 * @type {(model: Model, device: Device, key: string) => Device | undefined}
 */
function step(model, device, key) {
  const tier = (/** @type {number} */ number) =>
    layoutOf(model).tiers.find(({ members }) => members[0].tier === number)?.members ?? [];
  const origin = model.devices.get(cameFrom);
  if (key === "ArrowUp" || key === "ArrowDown") {
    const cabled = tier(device.tier + (key === "ArrowUp" ? 1 : -1)).filter((other) => device.neighbours.has(other));
    if (cabled.length) cameFrom = device.guid;
    return cabled.find((other) => other === origin) ?? cabled[0];
  }
  const peers = tier(device.tier).filter((other) => !origin?.neighbours.has(device) || origin.neighbours.has(other));
  return peers[peers.indexOf(device) + (key === "ArrowLeft" ? -1 : key === "ArrowRight" ? 1 : NaN)];
}

/** The lines and the tooltip need the nodes' places, and so come after the rest.
 * @type {(map: HTMLElement, lines: {from: Device, to: Device, style?: string}[], chosen?: Device) => void} */
function drawOver(map, lines, chosen) {
  const origin = map.getBoundingClientRect();
  const boxes = new Map(
    [...map.querySelectorAll(".node")].map((node) => [node.getAttribute("data-guid"), node.getBoundingClientRect()]),
  );
  const boxOf = (/** @type {Device} */ device) => /** @type {DOMRect} */ (boxes.get(device.guid));
  const middle = (/** @type {DOMRect} */ box) => box.left + box.width / 2 - origin.left;
  /** @type {(box: DOMRect, other: DOMRect) => number} */
  const edge = (box, other) =>
    (other.top > box.bottom ? box.bottom : other.bottom < box.top ? box.top : box.top + box.height / 2) - origin.top;
  m.render(
    /** @type {Element} */ (map.querySelector("svg")),
    lines.map(({ from, to, style }) => {
      const [a, b] = [boxOf(from), boxOf(to)];
      return h("line", { x1: middle(a), y1: edge(a, b), x2: middle(b), y2: edge(b, a), class: style });
    }),
  );
  const tooltip = /** @type {HTMLElement | null} */ (map.querySelector(".tooltip"));
  if (!chosen || !tooltip) return;
  tooltip.style.left = `${Math.max(0, Math.min(origin.width - tooltip.offsetWidth, middle(boxOf(chosen)) - tooltip.offsetWidth / 2))}px`;
  tooltip.style.top = `${boxOf(chosen).top - origin.top - tooltip.offsetHeight - 6}px`;
}

/** @type {(link: Link) => VNode} */
function faultyLinkRow({ ends: [from, to], findings }) {
  const name = `${nameOf(from.device)} ${portOf(from.device, from.port)} to ${nameOf(to.device)}`;
  return h("p", {}, badge(faultOf(findings) ?? "unknown", "link"), " ", link(cableUrl(from.guid, from.port), name));
}

/**
 * @param {Model} model
 * @param {string} title
 * @param {Set<Device>} marked
 * @param {boolean} [reveals] Whether the page scrolls to the marked switch.
 * @returns {Child}
 */
export function mapCard(model, title, marked, reveals = true) {
  if (!model.switches.length) return null;
  const { tiers, dense } = layoutOf(model);
  const chosen = model.devices.get(pointedAt) ?? (reveals ? [...marked].find(({ type }) => type === "SW") : undefined);
  const stop = model.devices.get(tabStop) ?? chosen ?? tiers[0].members[0];
  const point = (/** @type {string} */ guid) => {
    pointedAt = guid;
    requestAnimationFrame(redraw); // Focus can move in the middle of a rendering.
  };
  const node = (/** @type {Device} */ device) => {
    const tone = faultOf(device.findings) ?? (device.state === "present" ? undefined : "unknown");
    const note =
      device.state !== "present" ? device.state : hostCount(device) > 0 && count(hostCount(device), "adapter");
    const classes = [
      "node",
      tone,
      device === chosen && "chosen",
      chosen?.neighbours.has(device) && "neighbour",
      marked.has(device) && "marked",
    ];
    return h(
      "a",
      {
        class: classes.filter(Boolean).join(" "),
        href: deviceUrl(device.guid),
        tabindex: device === stop ? 0 : -1,
        "aria-label": describe(device),
        "data-guid": device.guid,
        "data-reveal": reveals && marked.has(device),
        // Not on entering, which also happens when the map appears under a pointer that is at rest.
        onmousemove: () => pointedAt !== device.guid && point(device.guid),
        onmouseleave: () => point(""),
        onfocus: () => point((tabStop = device.guid)),
        onblur: () => point(""),
      },
      dense
        ? tone && MARKS[tone]
        : [
            tone && `${MARKS[tone]} `,
            h("bdi", {}, shortNameOf(device)),
            [device.tag && device.name, note].map((text) => text && h("small", {}, text)),
          ],
    );
  };
  const group = (/** @type {Device[]} */ members) =>
    h(
      "div",
      { class: "group" },
      dense && h("h4", { title: groupName(members) }, groupName(members)),
      h(
        "div",
        {
          class: "nodes",
          style: `--columns: ${Math.min(60, Math.ceil(members.length / Math.ceil(Math.sqrt(members.length / 12))))}`,
        },
        members.map(node),
      ),
    );

  const faulty = model.links.filter(
    (each) =>
      (faultOf(each.findings) || each.state !== "active") &&
      each.ends.length === 2 &&
      each.ends.every((end) => end.device.type === "SW"),
  );
  const rank = (/** @type {Link} */ { findings }) => ["warning", "critical"].indexOf(faultOf(findings) ?? "");
  faulty.sort((a, b) => rank(b) - rank(a));
  const linesOf = (/** @type {Device} */ from, style = "") => [...from.neighbours].map((to) => ({ from, to, style }));
  const lines = [
    ...(dense ? [] : model.switches.flatMap((device) => linesOf(device))),
    ...(chosen ? linesOf(chosen, "chosen") : []),
    ...faulty.slice(0, MOST_FAULTY_LINES).map(({ ends, findings }) => ({
      from: ends[0].device,
      to: ends[1].device,
      style: `faulty ${faultOf(findings) ?? "unknown"}`,
    })),
  ];
  const draw = (/** @type {VNode} */ { dom }) => drawOver(dom, lines, chosen);
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const next =
      !event.altKey &&
      step(model, model.devices.get(/** @type {HTMLElement} */ (event.target).dataset.guid ?? "") ?? stop, event.key);
    if (!next) return;
    event.preventDefault();
    nodeIn(/** @type {HTMLElement} */ (event.currentTarget), next).focus();
  };
  return card(
    title,
    muted(
      `${MARKS.warning} warning \u2003 ${MARKS.critical} critical`,
      h("span", { class: "wide" }, " \u2003 ╍╍ faulty link \u2003 Arrow keys follow the cables"),
    ),
    h(
      "div",
      {
        class: `map ${dense ? "dense" : ""} ${marked.size && !reveals ? "dimmed" : ""}`,
        oncreate: draw,
        onupdate: draw,
        onkeydown,
      },
      h("svg", { "aria-hidden": "true", onbeforeupdate: () => false }),
      tiers.map(({ name, members, groups }) =>
        h(
          "div",
          { class: "tier" },
          h("h3", {}, name, h("span", {}, count(members.length, "switch", "switches"))),
          h("div", { class: "groups" }, groups.map(group)),
        ),
      ),
      chosen && h("p", { class: "tooltip", role: "tooltip" }, describe(chosen)),
    ),
    h(
      "div",
      { class: "narrow" },
      faulty.length > 0 && h("h3", {}, `${count(faulty.length, "faulty link")} between switches`),
      inParts("faulty links", faulty, MOST_FAULTY_LISTED, (part) => part.map(faultyLinkRow)),
    ),
  );
}
