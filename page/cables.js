// The work list and the inventory.

import { urlOf, use } from "./api.js";
import { choices, form, inParts, pager } from "./controls.js";
import { badge, card, code, h, loaded, muted, notice, switchedOff, table } from "./dom.js";
import { count, light } from "./format.js";
import { cableLink, deviceLink, nameOf, placeLink } from "./links.js";
import { whyNoFabric } from "./model.js";
import { weakestLane } from "./optics.js";

const CABLES_SHOWN = 200;
const ORDERS = {
  name: "place",
  light: "light",
  length: "length",
  vendor: "vendor",
  part: "part",
  serial: "serial number",
};

/** @type {(name: string, parameters: Record<string, string>) => Child} */
const download = (name, parameters) =>
  h("a", { href: urlOf("api/v1/cables", { ...parameters, format: "csv" }).href, download: name }, "Download as CSV");

/** @type {(list: WorkList) => Child} */
function workView({ work, status, doubts, has_plan: hasPlan }) {
  const row = (/** @type {Step} */ step) => [
    h("strong", {}, step.action),
    placeLink(step.at, step.summary),
    step.label,
    step.serial_number && code(step.serial_number),
    step.order,
  ];
  const steps = inParts("work", work, 50, (part) =>
    table(["Step", "Cable", "Label", "Serial number", "To order"], part.map(row)),
  );
  return [
    steps || muted(status === "ok" ? "Nothing to do." : `No cable needs work, but the status is ${status}.`),
    doubts.map((doubt) => h("p", { class: "problem unknown" }, `The list may lack steps: ${doubt}`)),
    !hasPlan && switchedOff("missing and misplaced cables", "--fabric.expected-topology"),
  ];
}

/** @type {(cable: Cable) => Child[]} */
function cableRow({ ends, rate, state, type, length_meters: meters }) {
  const [near, far] = ends;
  const both = (/** @type {"vendor" | "part_number" | "serial_number"} */ key) =>
    [...new Set(ends.map((end) => end[key]))].filter(Boolean).join(" / ");
  const lane = weakestLane(ends);
  const ownEnds = () => [
    placeLink(near, near.name),
    h("bdi", {}, [nameOf(far), far.port_label].filter(Boolean).join(" ")),
  ];
  return [
    ...(near.device ? ownEnds() : [cableLink(near, near.port), deviceLink(far, far.port)]),
    state === "down" ? state : rate,
    type,
    meters != null && `${meters} m`,
    both("vendor"),
    both("part_number"),
    both("serial_number"),
    lane && (lane.isOutside ? badge("warning", light(lane.value)) : light(lane.value)),
  ];
}

/** @type {(route: Route, list: Cables) => Child} */
function inventoryView(route, { cables, total, note }) {
  const up = cables.filter(({ state }) => state === "up").length;
  const headings = ["From", "To", "Rate", "Type", "#Length", "Vendor", "Part", "Serial number", "#Weakest light"];
  return [
    choices(route, "sort", "Sort by", ORDERS),
    pager(route, total, CABLES_SHOWN) ??
      muted(`${count(up, "cable")} that ${up === 1 ? "is" : "are"} up${up < total ? `, and ${total - up} down` : ""}.`),
    note && muted(`Not all is known: ${note}.`),
    table(
      headings,
      cables.map(cableRow),
      cables.map(({ ends: [near] }) => [near.guid, near.name, near.port].join()),
    ),
    pager(route, total, CABLES_SHOWN),
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function cablesView(model, route) {
  if (!model.devices.size && !model.ownCables.length)
    return notice("Cables", `None is known, as ${whyNoFabric(model)}.`);
  const [match, sort, offset] = ["match", "sort", "offset"].map((name) => route.parameters.get(name) ?? "");
  return [
    card("Cables", null, form(route, { match: ["At", "leaf0003, or node[010-041]"] }, "Filter")),
    card(
      "Work list",
      download("work-list.csv", { match, work_list: "1" }),
      loaded(use("api/v1/cables", { match, work_list: "1" }), workView),
    ),
    card(
      "Inventory",
      download("cables.csv", { match, sort, all: "1" }),
      loaded(use("api/v1/cables", { match, sort, offset, all: "1", limit: String(CABLES_SHOWN) }), (list) =>
        inventoryView(route, list),
      ),
    ),
  ];
}
