// The overview.

import { card, h, loadBar, muted, table } from "./dom.js";
import { doubtsCard, findingsCard } from "./findings.js";
import { bitRate, count, waitShare } from "./format.js";
import { hostView } from "./host.js";
import { cableLink, deviceLink } from "./links.js";
import { mapCard } from "./map.js";
import { findDevice, whyNoFabric } from "./model.js";

const FINDINGS_SHOWN = 6;

/** @type {(model: Model, route: Route) => Child} */
export function overview(model, route) {
  const verdict = [doubtsCard(model.report), findingsCard(model.report, FINDINGS_SHOWN)];
  if (!model.devices.size) return [verdict, card("Fabric", null, muted(`There is no map, as ${whyNoFabric(model)}.`)), model.adapters.length > 0 && hostView(model, route)];
  /** @type {(title: string, ends: End[], headings: string[], cells: (end: End) => Child[], unknown?: number) => Child} */
  const topLinks = (title, ends, headings, cells, unknown = 0) => card(title, null,
    table(["From", "To", ...headings], ends.map((end) => [cableLink(end.device, end.port), end.peer && deviceLink(end.peer.device), ...cells(end)]))
    || (!unknown && muted(model.hasRates ? "None." : "Rates take two readings; the next comes in a moment.")),
    unknown > 0 && muted(`Unknown for ${count(unknown, "port")}, whose counter is missing or stuck at its maximum.`));
  const shown = findDevice(model, route.parameters.get("show") ?? "");
  return [
    verdict,
    mapCard(model, "Map", new Set(shown && [shown])),
    h("div", { class: "pair" },
      topLinks("Busiest links", model.busiest, ["#Sending", "#Load"], (end) => [bitRate(end.sent_bytes_per_second), loadBar(end.load)]),
      topLinks("Most congested links", model.congested, ["#Time spent waiting"], (end) => [waitShare(end.wait_share)], model.unknownWaits)),
  ];
}
