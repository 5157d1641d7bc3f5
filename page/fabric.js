// The overview, and search results.

import { TYPES } from "./device.js";
import { badge, bitRate, card, compact, count, deviceLink, h, loadBar, muted, table } from "./dom.js";
import { findingsCard } from "./findings.js";
import { hostView } from "./host.js";
import { mapCard } from "./map.js";
import { search, worst } from "./model.js";

const FINDINGS_SHOWN = 6;
const LINKS_SHOWN = 8;
const HITS_SHOWN = 100;

function topLinks(model, title, measure, headings, cells) {
  const measured = model.links.flatMap((link) => link.ends).filter((end) => end[measure] != null);
  const top = measured.filter((end) => end[measure] > 0).sort((a, b) => b[measure] - a[measure]).slice(0, LINKS_SHOWN);
  const rows = top.map((end) => [deviceLink(end.device, end.port), end.peer && deviceLink(end.peer.device), ...cells(end)]);
  const nothing = muted(measured.length ? "None." : "Rates take two readings; the next comes in a moment.");
  return card(title, null, rows.length ? table(["From", "To", ...headings], rows) : nothing);
}

export function overview(model) {
  const findings = findingsCard(model.report, FINDINGS_SHOWN);
  if (!model.devices.size) {
    const { reason } = model.report.skipped.find(({ check }) => check === "device_unresponsive") ?? {};
    return [findings, card("Fabric", null, muted(`There is no map${reason ? `, as ${reason}` : ""}.`)), hostView(model)];
  }
  return [
    findings,
    model.switches.length > 0 && mapCard(model),
    h("div", { class: "pair" },
      topLinks(model, "Busiest links", "load", ["#Sending", "#Load"], (end) => [bitRate(end.sent_bytes_per_second), loadBar(end.load)]),
      topLinks(model, "Most congested links", "wait_ticks_per_second", ["#Wait, ticks/s"], (end) => [compact(end.wait_ticks_per_second)])),
  ];
}

export function searchView(model, query) {
  const hits = search(model, query);
  const rows = hits.slice(0, HITS_SHOWN).map((device) => {
    const peer = device.type === "SW" ? null : [...device.ends.values()][0]?.peer;
    const tone = worst(device.findings);
    return [deviceLink(device), TYPES[device.type], h("code", {}, device.guid), device.lid?.toString(),
      peer && deviceLink(peer.device, peer.port), tone && badge(tone, count(device.findings.length, "finding"))];
  });
  return card(`${count(hits.length, "device")} for “${query}”`, hits.length > HITS_SHOWN && muted(`The first ${HITS_SHOWN}`),
    rows.length > 0 && table(["Name", "Type", "GUID", "LID", "Cabled to", "Findings"], rows));
}
