// Slurm's running jobs, and what can hurt each.

import { use } from "./api.js";
import { inParts } from "./controls.js";
import { badge, card, code, facts, h, link, loaded, muted, notice, switchedOff, table } from "./dom.js";
import { doubtRows, findingRows, statusBadge } from "./findings.js";
import { bitRate, count } from "./format.js";
import { jobLink, viewUrl } from "./links.js";
import { mapCard } from "./map.js";
import { isOn } from "./model.js";
import { DOWNS, eventRows } from "./timeline.js";

const JOBS_SHOWN = 300;

/** @type {Status[]} */
const WORST_LAST = ["ok", "unknown", "warning", "critical"];

/** A fault comes before a remark, and one at the job's own hosts before one on its paths. @type {(finding: Finding) => number} */
const remoteness = ({ severity, exposure }) => (severity === "info" ? 2 : 0) + (exposure === "path" ? 1 : 0);

/** @type {(job: Job) => Child} */
function jobBadge(job) {
  const parts = Object.entries({ direct: "direct", path: "on its paths", subnet: "in the subnet" }).map(
    ([how, words]) => {
      const number = job.findings.filter(
        ({ exposure, severity }) => exposure === how && (how !== "subnet" || severity !== "info"),
      ).length;
      return number && `${number} ${words}`;
    },
  );
  const words = parts.filter(Boolean).join(", ");
  return words && job.status !== "unknown" ? badge(job.status, words) : statusBadge(job);
}

/** @type {(jobs: Job[]) => Child} */
export const jobsTable = (jobs) =>
  table(
    ["Job", "Name", "User", "Nodes", "Sends", "Findings"],
    jobs.map((job) => [
      jobLink(job.id),
      h("bdi", {}, job.name),
      job.user,
      code(job.nodes),
      bitRate(job.transmit_bytes_per_second),
      jobBadge(job),
    ]),
    jobs.map(({ id }) => id),
  );

/** @type {(traffic: Traffic) => string[]} */
const ratesOf = (traffic) =>
  [traffic.transmit_bytes_per_second, traffic.receive_bytes_per_second].map((rate) => bitRate(rate) ?? "unknown");

/** @type {(job: Job) => Child} */
function trafficCard(job) {
  const rows = job.rails.map((rail) => [
    h("bdi", {}, rail.rail),
    rail.ports,
    ...ratesOf(rail),
    rail.remark && badge("info", rail.remark),
  ]);
  const all = ["All", job.rails.reduce((sum, { ports }) => sum + ports, 0), ...ratesOf(job), ""];
  return card(
    "Traffic",
    null,
    table(["Rail", "Ports", "Sends", "Receives", "Remark"], rows.length > 1 ? [...rows, all] : rows),
  );
}

/** @type {(model: Model, job: Job) => Child} */
function jobView(model, job) {
  /** @type {Resource<Places>} */
  const hosts = use("api/v1/places", { job: job.id });
  const ends = (hosts.data?.places ?? []).flatMap(({ guid }) => [...(model.devices.get(guid)?.ends.values() ?? [])]);
  const switches = new Set(ends.flatMap(({ peer }) => (peer ? [peer.device] : [])));
  return [
    card(
      `Job ${job.id}`,
      link(viewUrl("timeline", { job: job.id }), "Its timeline"),
      facts({
        Status: statusBadge(job),
        Name: h("bdi", {}, job.name),
        User: job.user,
        Nodes: code(job.nodes),
        "Not on the fabric": job.missing_nodes && badge("warning", job.missing_nodes),
      }),
      doubtRows(job),
      findingRows([...[...job.findings].sort((a, b) => remoteness(a) - remoteness(b)), ...job.silenced]) ||
        (job.status === "ok" && muted("No finding touches it.")),
    ),
    loaded(
      use("api/v1/events", { job: job.id, type: DOWNS }),
      (/** @type {Events} */ { events }) =>
        events.length > 0 && card("Its links that went down", null, eventRows(events, 10)),
    ),
    job.rails.length > 0 && trafficCard(job),
    loaded(hosts, () =>
      mapCard(
        model,
        `Its ${count(ends.length, "adapter")}, at ${count(switches.size, "switch", "switches")}`,
        switches,
        false,
      ),
    ),
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function jobsView(model, { parameters }) {
  if (!isOn(model, "collector.slurm"))
    return card("Jobs", null, switchedOff("Slurm's jobs, and the faults that touch them", "--collector.slurm"));
  const id = parameters.get("id");
  return loaded(use("api/v1/jobs"), (/** @type {Jobs} */ { jobs, jobs_known: areKnown, note }) => {
    if (!areKnown) return card("Jobs", null, doubtRows({ doubts: [note] }));
    const chosen = jobs.find((job) => job.id === id);
    if (id)
      return chosen
        ? jobView(model, chosen)
        : notice(`Job ${id}`, "Not running. ", link(viewUrl("timeline", { job: id }), "See what happened to it"));
    const weight = (/** @type {Job} */ job) =>
      job.findings.reduce(
        (sum, { exposure }) => sum + (exposure === "direct" ? 1000 : 1),
        WORST_LAST.indexOf(job.status) * 1e9,
      );
    return card(
      count(jobs.length, "running job"),
      jobs.length > 1 && muted("Those that are hurt most come first"),
      note && h("p", { class: "problem unknown" }, note),
      inParts(
        "jobs",
        [...jobs].sort((a, b) => weight(b) - weight(a)),
        JOBS_SHOWN,
        jobsTable,
      ),
    );
  });
}
