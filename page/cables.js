// The work list and the inventory.

import { urlOf, use } from "./api.js";
import { card, code, form, h, loaded, muted, notice, switchedOff, table } from "./dom.js";
import { count, light } from "./format.js";
import { cableLink, deviceLink, placeLink } from "./links.js";
import { isOn, whyNoFabric } from "./model.js";

const CABLES_SHOWN = 200;

/** @type {(name: string, parameters: Record<string, string>) => Child} */
const download = (name, parameters) => h("a", { href: urlOf("api/v1/cables", { ...parameters, format: "csv" }).href, download: name }, "Download as CSV");

/** @type {(list: WorkList) => Child} */
function workView({ work, status, doubts, has_plan: hasPlan }) {
  const rows = work.map((step) => [h("strong", {}, step.action), placeLink(step.at, step.summary), step.label, step.serial_number && code(step.serial_number)]);
  return [table(["Step", "Cable", "Label", "Serial number"], rows) || muted(status === "ok" ? "Nothing to do." : `No cable needs work, but the status is ${status}.`),
    doubts.map((doubt) => h("p", { class: "problem unknown" }, `The list may lack steps: ${doubt}`)),
    !hasPlan && switchedOff("missing and misplaced cables", "--fabric.expected-topology")];
}

/** @type {(list: Cables) => Child} */
function inventoryView({ cables, total }) {
  const rows = cables.map(({ ends, rate, state, type, length_meters: meters }) => {
    const both = (/** @type {"vendor" | "part_number" | "serial_number"} */ key) => [...new Set(ends.map((end) => end[key]))].filter(Boolean).join(" / ");
    const watts = ends.flatMap((end) => end.receive_watts?.values ?? []);
    return [cableLink(ends[0], ends[0].port), deviceLink(ends[1], ends[1].port), state === "down" ? state : rate, type, meters != null && `${meters} m`,
      both("vendor"), both("part_number"), both("serial_number"), watts.length > 0 && light(Math.min(...watts))];
  });
  const up = cables.filter(({ state }) => state === "up").length;
  return [muted(total > cables.length ? `The first ${cables.length} of ${count(total, "cable")}; the download has all.` : `${count(up, "cable")} that ${up === 1 ? "is" : "are"} up${up < total ? `, and ${total - up} down` : ""}.`),
    table(["From", "To", "Rate", "Type", "#Length", "Vendor", "Part", "Serial number", "#Weakest light"], rows)];
}

/** @type {(model: Model, route: Route) => Child} */
export function cablesView(model, route) {
  if (!model.devices.size) return notice("Cables", `None is known, as ${whyNoFabric(model)}.`);
  const match = route.parameters.get("match") ?? "";
  return [
    card("Cables", null, form(route, { match: ["At", "leaf0003, or node[010-041]"] }, "Filter")),
    card("Work list", download("work-list.csv", { match, work_list: "1" }), loaded(use("api/v1/cables", { match, work_list: "1" }), workView)),
    card("Inventory", download("cables.csv", { match }), !isOn(model, "collector.cable") && switchedOff("serial numbers and light", "--collector.cable"),
      loaded(use("api/v1/cables", { match, limit: String(CABLES_SHOWN) }), inventoryView)),
  ];
}
