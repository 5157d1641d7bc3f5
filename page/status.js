// The banner. It is green only for a verdict that is whole and fresh.

import { Refusal } from "./api.js";
import { MARKS, element, facts, h, link, listed } from "./dom.js";
import { age, count, localTime } from "./format.js";
import { deviceLink } from "./links.js";

export const REFRESH_MS = 15_500; // Just past the age at which the exporter sweeps again.

const PATIENCE_MS = 12_500; // A refresh that takes longer is overdue.
const OLDEST_READING_S = 300;

/** The exporter decides the status. The counts only put it into words. @type {(verdict: Verdict) => string} */
export function statusWords({ status, findings, silenced }) {
  if (status === "unknown") return "Cannot tell";
  const hidden = silenced.filter(({ severity }) => severity !== "info").length;
  if (status === "ok") return hidden ? `Healthy, but for ${hidden} silenced` : "Healthy";
  const [critical, warnings] = ["critical", "warning"].map(
    (severity) => findings.filter((finding) => finding.severity === severity).length,
  );
  const counts = [critical && `${critical} critical`, warnings && count(warnings, "warning")]
    .filter(Boolean)
    .join(", ");
  return status === "critical" && !critical ? "Broken" : counts;
}

/** @type {(subject: string) => string} */
export const subjectWords = (subject) => subject.replaceAll("_", " ");

/** @type {(skip: Skip) => boolean} */
export const awaitsSecondReading = ({ code }) => code === "one_reading";

/** Why what is shown may not be true any more. @type {(model: Model | undefined, connection: Connection) => [Tone, string] | undefined} */
function staleness(model, { failure, askedAt }) {
  if (failure instanceof Refusal) return ["critical", "The exporter refuses this request"];
  if (failure) return ["critical", `${model ? "Stale: the" : "The"} exporter does not answer`];
  if (!model) return undefined;
  if (askedAt && Date.now() - askedAt > PATIENCE_MS) return ["critical", "Stale: the exporter does not answer"];
  if (Date.now() - model.loadedAt > REFRESH_MS + PATIENCE_MS)
    return ["unknown", askedAt ? "Refreshing…" : "Paused while this tab is hidden"];
  return !model.report.dump && model.report.age_seconds > OLDEST_READING_S
    ? ["critical", "Stale: the readings are old"]
    : undefined;
}

/** @type {(dump: Dump) => Child} */
const dumpBand = ({ file, time_source: source, taken_at: time }) =>
  h(
    "p",
    { class: "problem info dump" },
    h("strong", {}, "This is a dump, not the live fabric: "),
    h("bdi", {}, file),
    `, ${source === "dump" ? "taken" : "last changed"} ${localTime(time)}.`,
  );

/** @type {(model: Model) => Record<string, Child>} */
function summary({ report, topology, switches, links, devices }) {
  const masters = topology.subnet_managers.filter(({ state }) => state === "master");
  return {
    "Master subnet manager": masters.length
      ? listed(masters.map((master) => deviceLink(devices.get(master.guid) ?? master)))
      : topology.managers_read && "none",
    Fabric: devices.size
      ? `${count(switches.length, "switch", "switches")}, ${count(links.length, "link")}`
      : "not read",
    "Seen through": topology.local_device,
    "Not checked": report.not_checked.length > 0 && link("#/findings", report.not_checked.map(subjectWords).join(", ")),
    "Waiting for": !report.dump && report.skipped.some(awaitsSecondReading) && link("#/findings", "a second reading"),
  };
}

/**
 * @param {Model | undefined} model The last one that could be had.
 * @param {Connection} connection
 */
export function showStatus(model, connection) {
  const { failure } = connection;
  const stale = staleness(model, connection);
  /** @type {[Tone, string] | undefined} */
  const last = model && [model.report.status, statusWords(model.report)];
  const [tone, words] = stale ?? last ?? /** @type {[Tone, string]} */ (["unknown", "Reading the fabric…"]);
  const dump = model?.report.dump;
  document.title = [dump && "Dump", words, model?.about.host, "InfiniBand exporter"].filter(Boolean).join(" · ");
  document.body.classList.toggle("stale", Boolean(stale));
  const details = stale
    ? { Cause: failure instanceof Refusal && failure.message, "Last verdict": last?.[1] }
    : model && summary(model);
  const dataAge = model && !dump && age(Date.now() - model.loadedAt + model.report.age_seconds * 1000);
  m.render(element("#status"), [
    dump && dumpBand(dump),
    h(
      "div",
      { class: `banner ${tone}` },
      h("h1", { "aria-live": "polite" }, `${MARKS[tone]} ${words}`),
      facts({ ...details, "Age of the data": dataAge }),
    ),
  ]);
}
