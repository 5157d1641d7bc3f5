// All that is known of one cable.

import { answerCard, exactName } from "./answer.js";
import { use } from "./api.js";
import { noSuchDevice } from "./device.js";
import { badge, card, facts, h, link, listed, loadBar, loaded, muted, notice, switchedOff, table } from "./dom.js";
import { doubtRows, findingRows, statusBadge } from "./findings.js";
import { bitRate, compact, localTime, waitShare } from "./format.js";
import { historyCard } from "./link-history.js";
import { deviceLink, jobLink, keyOf, nameOf, viewUrl } from "./links.js";
import { findDevice, isOn, reads, stateOf, toneOf } from "./model.js";
import { opticsView } from "./optics.js";
import { gapsNote } from "./time.js";
import { eventRows, nothingSeen } from "./timeline.js";

/** @type {(model: Model, match: string) => Child} */
function physicalCard(model, match) {
  const [hasCable, hasPhy] = ["optics", "bit_errors"].map(
    (subject) => reads(model, subject) || Boolean(model.report.dump),
  );
  const view = (/** @type {Cables} */ { cables: [cable] }) =>
    cable ? opticsView(cable) : muted("There is no link, and nothing is known of a cable.");
  return card(
    "Optics and bit errors",
    null,
    (hasCable || hasPhy) && loaded(use("api/v1/cables", { match }), view),
    !hasCable && switchedOff("light and serial numbers", "--collector.cable"),
    !hasPhy && switchedOff("bit errors", "--collector.phy"),
  );
}

/** @type {(model: Model, match: string) => Child} */
function jobsCard(model, match) {
  const view = (/** @type {Places} */ { places }) => {
    if (!places[0]?.jobs_known) return muted("Unknown: the running jobs cannot be read.");
    const jobs = places[0].jobs ?? [];
    const exposed = (/** @type {string} */ how) =>
      jobs.some(({ exposure }) => exposure === how) &&
      listed(jobs.filter(({ exposure }) => exposure === how).map(({ id }) => jobLink(id)));
    return jobs.length
      ? facts({ "At their own hosts or switches": exposed("direct"), "On a path between their hosts": exposed("path") })
      : muted("No running job uses it.");
  };
  return card(
    "Jobs",
    null,
    isOn(model, "collector.slurm")
      ? loaded(use("api/v1/places", { match }), view)
      : switchedOff("jobs", "--collector.slurm"),
  );
}

/** @type {(model: Model, match: string) => Child} */
function eventsCard(model, match) {
  if (model.report.dump) return null;
  const parameters = { match, since: "7d" };
  const view = (/** @type {Events} */ answer) => [
    eventRows(answer.events, 20) || nothingSeen(answer, "Nothing happened"),
    !isOn(model, "state.directory") && gapsNote(answer),
  ];
  return card(
    "Events",
    link(viewUrl("timeline", parameters), "In the timeline"),
    loaded(use("api/v1/events", parameters), view),
  );
}

/** @type {(model: Model, route: Route) => Child} */
export function cableView(model, route) {
  const { subject, detail } = route;
  const device = findDevice(model, subject);
  if (!device) return noSuchDevice(model, subject);
  const port = Number(detail);
  if (!Number.isInteger(port) || port < 1 || port > (device.ports ?? 254))
    return notice("No such port", deviceLink(device), ` has no port ${detail}.`);
  const end = device.ends.get(port);
  const match = `${device.guid}/${port}`;
  const isHere = (/** @type {Finding} */ finding) =>
    end?.link.findings.some((known) => known.check === finding.check && keyOf(known) === keyOf(finding)) ||
    (finding.guid === device.guid && finding.port === port) ||
    (finding.peer_guid === device.guid && finding.peer_port === port);
  const findings = [
    ...new Set([
      ...(end?.link.findings ?? []),
      ...(end?.link.silenced ?? []),
      ...model.report.findings.filter(isHere),
      ...model.report.silenced.filter(isHere),
    ]),
  ];
  const traffic = (end?.link.ends ?? [])
    .filter((from) => from.sent_bytes_per_second != null)
    .map((from) => [
      h("bdi", {}, nameOf(from.device)),
      bitRate(from.sent_bytes_per_second),
      loadBar(from.load),
      waitShare(from.wait_share),
      compact(from.recent_errors),
    ]);
  const tone = end ? toneOf(end.link) : "unknown";
  /** @type {Verdict | undefined} */
  const verdict = use("api/v1/places", { match }).data?.places[0];
  return [
    card(
      "Cable",
      verdict && statusBadge(verdict),
      h(
        "div",
        { class: `ends ${tone}` },
        deviceLink(device, port),
        h(
          "span",
          { class: `wire ${end?.link.state === "active" ? "" : "broken"}` },
          badge(tone, end ? [stateOf(end.link), end.link.rate].filter(Boolean).join(", ") : "empty"),
        ),
        end?.peer
          ? deviceLink(end.peer.device, end.peer.port)
          : h("span", {}, findings.find(({ peer }) => peer)?.peer ?? "no known peer"),
      ),
      end?.link.bouncedAt &&
        h(
          "p",
          { class: "problem info" },
          `It went down and came back, most recently at ${localTime(end.link.bouncedAt)}.`,
        ),
      verdict && doubtRows(verdict),
      findingRows([
        ...findings,
        ...(verdict?.findings ?? []).filter((finding) => !isHere(finding) && finding.severity !== "info"),
      ]),
      table(["End", "#Sending", "#Load", "#Time spent waiting", "#Errors that it counted"], traffic),
    ),
    physicalCard(model, match),
    historyCard(model, route, match),
    eventsCard(model, match),
    h(
      "div",
      { class: "pair" },
      jobsCard(model, match),
      answerCard(model, `${exactName(model, device)}/${port}`, findings),
    ),
  ];
}
