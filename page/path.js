// The way between two hosts, hop by hop.

import { use } from "./api.js";
import { form, urlWith } from "./controls.js";
import { badge, card, facts, h, link, loadBar, loaded, muted, notice } from "./dom.js";
import { doubtRows, findingRows, statusBadge } from "./findings.js";
import { compact, waitShare } from "./format.js";
import { cableUrl, deviceLink, keyOf, portText, suggestions } from "./links.js";
import { whyNoFabric, worst } from "./model.js";

/** @type {(hop: Hop) => Child} */
function hopView(hop) {
  return [
    h(
      "li",
      { class: `hop ${worst(hop.findings) ?? ""}` },
      h(
        "div",
        {},
        link(
          cableUrl(hop.guid, hop.port ?? 0),
          `${portText(hop.port, hop.port_label)} → ${portText(hop.peer_port, hop.peer_port_label)}`,
        ),
        hop.rate,
        h("span", {}, loadBar(hop.load)),
        hop.wait_share ? h("span", {}, `waits ${waitShare(hop.wait_share)} of the time`) : null,
        hop.recent_errors ? h("span", {}, `${compact(hop.recent_errors)} errors`) : null,
        hop.bottleneck && badge("warning", "bottleneck"),
      ),
      hop.findings.map((finding) => h("p", {}, finding.summary)),
    ),
    h("li", { class: "stop" }, deviceLink({ guid: hop.peer_guid, name: hop.peer_display_name ?? hop.peer })),
  ];
}

/** @type {(path: Path) => Child} */
function pathCard(path) {
  const elsewhere = findingRows(path.alternatives.flatMap(({ findings }) => findings));
  return card(
    [h("bdi", {}, path.from), " to ", h("bdi", {}, path.to)],
    path.shortest_paths > 1 && muted(`By the tables; adaptive routing may use any of ${path.shortest_paths}`),
    h(
      "ol",
      { class: "path" },
      h("li", { class: "stop" }, deviceLink({ guid: path.from_guid, name: path.from })),
      path.hops.map(hopView),
    ),
    path.problem && h("p", { class: "problem critical" }, `It ends in ${path.problem}`),
    elsewhere && [h("h3", {}, "On other shortest paths"), elsewhere],
  );
}

/** Those that count for the status, and that no hop shows. @type {(paths: Paths) => Finding[]} */
function findingsBeside({ paths, findings }) {
  const idOf = (/** @type {Finding} */ finding) => `${finding.check},${keyOf(finding)}`;
  const shown = new Set(
    paths.flatMap(({ hops, alternatives }) => [...hops, ...alternatives].flatMap((hop) => hop.findings.map(idOf))),
  );
  return findings.filter((finding) => finding.severity !== "info" && !shown.has(idOf(finding)));
}

/** @type {(model: Model, route: Route) => Child} */
export function pathView(model, route) {
  if (!model.devices.size) return notice("Path", `None can be traced, as ${whyNoFabric(model)}.`);
  const [from, to] = ["from", "to"].map((name) => route.parameters.get(name) ?? "");
  /** @type {Resource<Paths> | undefined} */
  const traced = from && to ? use("api/v1/path", { from, to }) : undefined;
  const swap = traced && link(urlWith(route, { from: to, to: from }), "⇄ Swap");
  const corrections =
    traced?.error &&
    Object.entries({ from, to }).map(([end, match]) =>
      suggestions(use("api/v1/places", { match }).data?.suggestions, (name) => urlWith(route, { [end]: name })),
    );
  const answers = (/** @type {Paths} */ paths) => [
    facts({
      Status: statusBadge(paths),
      ...Object.fromEntries(
        paths.ends.map((end) => [
          end.name,
          end.answers
            ? `answers in ${(end.round_trip_seconds * 1000).toFixed(2)} ms`
            : badge("critical", "does not answer"),
        ]),
      ),
    }),
    doubtRows(paths),
    findingRows(findingsBeside(paths)),
  ];
  return [
    card(
      "Path",
      null,
      form(route, { from: ["From", "node00009"], to: ["To", "node00030"] }, "Trace", swap),
      traced ? loaded(traced, answers) : muted("Name two hosts or adapters, to see the way there and back."),
      corrections,
    ),
    h("div", { class: "pair" }, traced?.data?.paths.map(pathCard)),
  ];
}
