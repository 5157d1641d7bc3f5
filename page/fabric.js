// The overview.

import { use } from "./api.js";
import { card, h, link, loadBar, loaded, muted, table } from "./dom.js";
import { doubtsCard, findingsCard } from "./findings.js";
import { bitRate, count, localTime, waitShare } from "./format.js";
import { hostView } from "./host.js";
import { cableLink, deviceLink, jobLinksOf, keyOf, linkName, placeLink, viewUrl } from "./links.js";
import { mapCard } from "./map.js";
import { findDevice, isOn, whyNoFabric } from "./model.js";
import { DOWNS, nothingSeen } from "./timeline.js";

const FINDINGS_SHOWN = 12;
const DOWN_LINKS_SHOWN = 5;

/** A link that goes down now and then looks healthy between its link-downs, and has no finding yet. One event can stand for several, which only the links' records count.
 * @type {(answer: Events, records?: LinkRecords) => Child} */
function downsView(answer, records) {
  /** @type {Map<string, FabricEvent[]>} */
  const byLink = new Map();
  for (const event of [...answer.events].reverse()) {
    if (!byLink.has(keyOf(event))) byLink.set(keyOf(event), []);
    byLink.get(keyOf(event))?.push(event);
  }
  const counts = new Map(records?.links.map((link) => [keyOf(link), (link.downs ?? 0) + (link.reboot_downs ?? 0)]));
  const timesOf = (/** @type {FabricEvent[]} */ downs) => Math.max(downs.length, counts.get(keyOf(downs[0])) ?? 0);
  const shown = [...byLink.values()].sort((a, b) => timesOf(b) - timesOf(a)).slice(0, DOWN_LINKS_SHOWN);
  const row = (/** @type {FabricEvent[]} */ downs) => [
    placeLink(downs[0], linkName(downs[0])),
    timesOf(downs),
    h("time", {}, localTime(downs[0].time)),
    jobLinksOf(downs),
  ];
  return [
    table(
      ["Link", records ? "#Link-downs" : "#Seen down", "Latest", "Jobs"],
      shown.map(row),
      shown.map(([latest]) => keyOf(latest)),
    ) || nothingSeen(answer, "No link went down"),
    byLink.size > shown.length &&
      muted(`These went down most often, of ${count(byLink.size, "link")}${answer.truncated ? " or more" : ""}.`),
  ];
}

/** @type {(model: Model) => Child} */
function downsCard(model) {
  const { report } = model;
  const parameters = { since: "24h", type: DOWNS };
  const recordsFor = (/** @type {Events} */ { events }) =>
    events.length > 0 && isOn(model, "state.directory")
      ? use("api/v1/links", { since: "24h", sort: "downs", worst: "100" }).data
      : undefined;
  return (
    !report.dump &&
    card(
      "Links that went down in the last 24 hours",
      link(viewUrl("timeline", parameters), "In the timeline"),
      loaded(use("api/v1/events", parameters), (answer) => downsView(answer, recordsFor(answer))),
    )
  );
}

/**
 * @param {Model} model
 * @param {string} title
 * @param {End[]} ends
 * @param {Record<string, (end: End) => Child>} columns
 * @param {number} [unknown] How many ports cannot be ranked.
 * @returns {Child}
 */
function topLinksCard(model, title, ends, columns, unknown = 0) {
  const row = (/** @type {End} */ end) => [
    cableLink(end.device, end.port),
    end.peer && deviceLink(end.peer.device),
    ...Object.values(columns).map((cell) => cell(end)),
  ];
  const nothing = model.hasRates
    ? "None between the last two readings."
    : "Rates take two readings; the next comes in a moment.";
  return card(
    title,
    null,
    table(
      ["From", "To", ...Object.keys(columns)],
      ends.map(row),
      ends.map(({ guid, port }) => `${guid}/${port}`),
    ) ||
      (!unknown && muted(nothing)),
    unknown > 0 && muted(`Unknown for ${count(unknown, "port")}, whose counter is missing or stuck at its maximum.`),
  );
}

/** @type {(model: Model, route: Route) => Child} */
export function overview(model, route) {
  const verdict = [doubtsCard(model.report), findingsCard(model.report, FINDINGS_SHOWN)];
  if (!model.devices.size) {
    return [
      verdict,
      card("Fabric", null, muted(`There is no map, as ${whyNoFabric(model)}.`)),
      model.adapters.length > 0 && [downsCard(model), hostView(model, route)],
    ];
  }
  const shown = findDevice(model, route.parameters.get("show") ?? "");
  return [
    verdict,
    downsCard(model),
    mapCard(model, "Map", new Set(shown && [shown])),
    !model.report.dump &&
      h(
        "div",
        { class: "pair" },
        topLinksCard(model, "Busiest links", model.busiest, {
          "#Sending": (end) => bitRate(end.sent_bytes_per_second),
          "#Load": (end) => loadBar(end.load),
        }),
        topLinksCard(
          model,
          "Most congested links",
          model.congested,
          { "#Time spent waiting": (end) => waitShare(end.wait_share) },
          model.unknownWaits,
        ),
      ),
  ];
}
