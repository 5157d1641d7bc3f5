// The hosts whose daemons this one watches.

import { answerCard } from "./answer.js";
import { use } from "./api.js";
import { form, inParts } from "./controls.js";
import { badge, card, code, facts, h, link, loaded, muted, switchedOff, table } from "./dom.js";
import { doubtRows, findingRows } from "./findings.js";
import { count } from "./format.js";
import { cableUrl, hostUrl, viewUrl } from "./links.js";

const HOSTS_SHOWN = 200;

/** @type {(host: Member) => string} */
const ageOf = ({ age_seconds: age }) => (age === null ? "Never" : `${Math.round(age)} s ago`);

/** The worst finding, or else the first doubt. @type {(host: Member) => string} */
function reasonOf({ findings, doubts }) {
  const faults = findings.filter(({ severity }) => severity !== "info").map(({ summary }) => summary);
  const reasons = [...faults, ...doubts, ...findings.slice(faults.length).map(({ summary }) => summary)];
  return reasons.length > 1 ? `${reasons[0]}, and ${reasons.length - 1} more` : (reasons[0] ?? "");
}

/** @type {(hosts: Member[]) => Child} */
const hostsTable = (hosts) =>
  table(
    ["Host", "Status", "Why", "Answered"],
    hosts.map((host) => [
      link(hostUrl(host.host), h("bdi", {}, host.host)),
      badge(host.status, host.status),
      reasonOf(host),
      ageOf(host),
    ]),
    hosts.map(({ url }) => url),
  );

/** @type {(model: Model, ports: MemberPort[]) => Child} */
function portsTable(model, ports) {
  const rows = ports.map((port) => [
    port.device,
    port.port,
    port.netdev,
    badge(port.state === "up" ? "ok" : "critical", port.state),
    port.rate,
    h(
      "bdi",
      {},
      [port.peer_display_name ?? port.peer, port.peer_port_label ?? port.peer_port].filter(Boolean).join(" "),
    ),
    port.serial_number && code(port.serial_number),
    model.devices.has(port.guid) && link(cableUrl(port.guid, port.port ?? 1), "Open"),
  ]);
  return table(["Adapter", "Port", "Interface", "State", "Rate", "Switch", "Serial number", "Cable"], rows);
}

/** @type {(model: Model, host: Member) => Child} */
function memberView(model, host) {
  const silenced = model.report.silenced.filter((finding) => [finding.host, finding.faulty_host].includes(host.host));
  const ownPage = /^https?:\/\//i.test(host.url) ? host.url : `http://${host.url}`;
  return [
    card(
      h("bdi", {}, host.host),
      h(
        "nav",
        {},
        link(viewUrl("timeline", { match: host.host }), "Timeline"),
        link(`${ownPage.replace(/\/$/, "")}/#/host`, "Its own page"),
      ),
      facts({ Status: badge(host.status, host.status), Answered: ageOf(host) }),
      doubtRows(host),
      findingRows([...host.findings, ...silenced]),
      portsTable(model, host.ports ?? []) || muted("It has reported no data port."),
    ),
    answerCard(model, host.host, silenced),
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function hostsView(model, route) {
  const name = route.parameters.get("host");
  if (name)
    return loaded(use("api/v1/hosts", { host: name }), (/** @type {Members} */ { hosts }) =>
      memberView(model, hosts[0]),
    );
  return loaded(use("api/v1/hosts"), (/** @type {Members} */ { hosts }) => {
    if (!hosts.length)
      return card("Hosts", null, switchedOff("every host's own adapters and findings", "--cluster.url"));
    const wanted = (route.parameters.get("q") ?? "").toLowerCase();
    const textOf = (/** @type {Member} */ host) =>
      [
        host.host,
        host.status,
        ...host.doubts,
        ...host.findings.map(({ check, summary }) => `${check} ${summary}`),
      ].join(" ");
    const shown = hosts.filter((host) => textOf(host).toLowerCase().includes(wanted));
    return card(
      count(hosts.length, "host"),
      muted("The worst come first"),
      form(route, { q: ["Search", "Part of a name, a check or a status"] }, "Filter"),
      inParts("members", shown, HOSTS_SHOWN, hostsTable) || muted(`No host has “${wanted}”.`),
    );
  });
}
