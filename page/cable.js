// All that is known of one cable.

import { use } from "./api.js";
import { noSuchDevice } from "./device.js";
import { badge, card, code, facts, h, link, listed, loadBar, loaded, muted, notice, switchedOff, table } from "./dom.js";
import { doubtRows, findingRows, statusBadge } from "./findings.js";
import { bitRate, compact, light, percent, ratio, waitShare } from "./format.js";
import { deviceLink, jobLink, nameOf, viewUrl, portOf } from "./links.js";
import { findDevice, isOn, stateOf, toneOf } from "./model.js";
import { eventsTable } from "./timeline.js";

const DAY_MS = 86_400_000;

/**
 * Each lane as a dot between the module's own limits.
 * @param {string} name
 * @param {Monitor | undefined} monitor
 * @param {(value: number) => string} format
 * @param {(value: number) => number} [scale]
 * @returns {Child}
 */
function gauge(name, monitor, format, scale = (value) => value) {
  if (!monitor) return null;
  const { values, low, high } = monitor;
  const text = h("span", {}, values.map(format).join(", ").replaceAll(" dBm,", ","));
  if (low == null || high == null) return h("div", { class: "gauge" }, h("b", {}, name), text);
  const isOutside = (/** @type {number} */ value) => value < low || value > high;
  const position = (/** @type {number} */ value) => Math.max(0, Math.min(1, 0.15 + (0.7 * (scale(value) - scale(low))) / (scale(high) - scale(low))));
  return h("div", { class: "gauge" }, h("b", {}, name, " ", values.some(isOutside) && badge("warning", "outside its limits")), text,
    h("div", { class: "track" }, values.map((value) => h("i", { class: isOutside(value) ? "warning" : "ok", style: `left: ${percent(position(value))}` }))),
    h("small", {}, h("span", {}, format(low)), h("span", {}, format(high))));
}

/** @type {(end: CableEnd) => Child} */
function moduleView(end) {
  const decibels = (/** @type {number} */ watts) => Math.log10(Math.max(watts, 1e-7));
  return h("div", { class: "module" }, h("h3", {}, "At ", h("bdi", {}, nameOf(end)), ` ${portOf(end, end.port)}`),
    facts({ "Vendor": end.vendor, "Part": end.part_number, "Serial number": end.serial_number && code(end.serial_number) }),
    facts({ "Bit errors before FEC": ratio(end.phy?.raw_ber), "After FEC": ratio(end.phy?.effective_ber), "Highest FEC bin": end.phy?.fec_highest_bin }),
    gauge("Received light", end.receive_watts, light, decibels), gauge("Sent light", end.transmit_watts, light, decibels),
    gauge("Temperature", end.celsius, (value) => `${Math.round(value)} °C`));
}

/** @type {(model: Model, match: string) => Child} */
function physicalCard(model, match) {
  const [hasCable, hasPhy] = ["collector.cable", "collector.phy"].map((flag) => isOn(model, flag));
  const view = (/** @type {Cables} */ { cables: [cable] }) => {
    const ends = cable?.ends.filter((end) => end.phy || end.serial_number || end.vendor) ?? [];
    if (!ends.length) return muted(cable ? "Neither end has told of its module yet." : "The link is down, and nothing is known of its cable.");
    return [cable.state === "down" && muted("The link is down. These are the last known values."), facts({ Type: cable.type, Length: cable.length_meters != null && `${cable.length_meters} m` }), h("div", { class: "pair" }, ends.map(moduleView))];
  };
  return card("Optics and bit errors", null, (hasCable || hasPhy) && loaded(use("api/v1/cables", { match }), view),
    !hasCable && switchedOff("light and serial numbers", "--collector.cable"), !hasPhy && switchedOff("bit errors", "--collector.phy"));
}

/** @type {(model: Model, match: string) => Child} */
function jobsCard(model, match) {
  const view = (/** @type {Places} */ { places }) => {
    if (!places[0]?.jobs_known) return muted("Unknown: the running jobs cannot be read.");
    const jobs = places[0].jobs ?? [];
    const exposed = (/** @type {string} */ how) => jobs.some(({ exposure }) => exposure === how) && listed(jobs.filter(({ exposure }) => exposure === how).map(({ id }) => jobLink(id)));
    return jobs.length ? facts({ "At their own hosts or switches": exposed("direct"), "On a path between their hosts": exposed("path") }) : muted("No running job uses it.");
  };
  return card("Jobs", null, isOn(model, "collector.slurm") ? loaded(use("api/v1/places", { match }), view) : switchedOff("jobs", "--collector.slurm"));
}

/** A name is used only if it is plain, and no other device has it. @type {(model: Model, device: Device, port: number) => Child} */
function silenceCard(model, device, port) {
  const isPlain = /^\w[\w .-]*$/.test(device.name) && model.topology.devices.filter(({ name }) => name === device.name).length === 1;
  const until = new Date(model.loadedAt + DAY_MS).toISOString().slice(0, 13);
  const entry = `- match: ${isPlain ? device.name : device.guid}/${port}\n  until: ${until}:00:00Z\n  comment: being repaired\n`;
  // The clipboard is closed to a page that came by plain HTTP, so the text is selected too.
  const onclick = () => {
    getSelection()?.selectAllChildren(/** @type {Node} */ (document.querySelector("main pre")));
    if (navigator.clipboard) navigator.clipboard.writeText(entry).catch(() => {});
    else document.execCommand("copy");
  };
  return card("Silence it for a day", h("button", { type: "button", onclick }, "Copy"), h("pre", {}, entry),
    muted("Add this to the file of ", code("--findings.silences"), ", and reload the exporter."));
}

/** @type {(model: Model, route: Route) => Child} */
export function cableView(model, { subject, detail }) {
  const device = findDevice(model, subject);
  if (!device) return noSuchDevice(model, subject);
  const port = Number(detail);
  if (!Number.isInteger(port) || port < 1 || port > (device.ports ?? 254)) return notice("No such port", deviceLink(device), ` has no port ${detail}.`);
  const end = device.ends.get(port);
  const match = `${device.guid}/${port}`;
  const isHere = (/** @type {Finding} */ finding) => (finding.guid === device.guid && finding.port === port) || (finding.peer_guid === device.guid && finding.peer_port === port);
  const findings = [...new Set([...(end?.link.findings ?? []), ...model.report.findings.filter(isHere), ...model.report.silenced.filter(isHere)])];
  const traffic = (end?.link.ends ?? []).filter((from) => from.sent_bytes_per_second != null).map((from) =>
    [h("bdi", {}, nameOf(from.device)), bitRate(from.sent_bytes_per_second), loadBar(from.load), waitShare(from.wait_share), compact(from.recent_errors)]);
  const tone = end ? toneOf(end.link) : "unknown";
  /** @type {Verdict | undefined} */
  const verdict = use("api/v1/places", { match }).data?.places[0];
  return [
    card("Cable", verdict && statusBadge(verdict),
      h("div", { class: `ends ${tone}` }, deviceLink(device, port),
        h("span", { class: `wire ${end?.link.state === "active" ? "" : "broken"}` }, badge(tone, end ? [stateOf(end.link), end.link.rate].filter(Boolean).join(", ") : "empty")),
        end?.peer ? deviceLink(end.peer.device, end.peer.port) : h("span", {}, findings.find(({ peer }) => peer)?.peer ?? "no known peer")),
      verdict && doubtRows(verdict), findingRows([...findings, ...(verdict?.findings ?? []).filter((finding) => !isHere(finding) && finding.severity !== "info")]), table(["End", "#Sending", "#Load", "#Time spent waiting", "#Errors that it counted"], traffic)),
    physicalCard(model, match),
    card("History", link(viewUrl("timeline", { match, since: "168h" }), "In the timeline"), eventsTable({ match, since: "168h" }, 20)),
    h("div", { class: "pair" }, jobsCard(model, match), silenceCard(model, device, port)),
  ];
}
