// The banner. It is green only for a verdict that is whole and fresh.

import { Refusal } from "./api.js";
import { MARKS, element, facts, h, listed } from "./dom.js";
import { age, count, localTime } from "./format.js";
import { deviceLink } from "./links.js";

export const REFRESH_MS = 15_500; // Just past the age at which the exporter sweeps again.

const STALE_MS = 28_000; // Before a second refresh would be due.
const OLDEST_READING_S = 300;

/** The exporter decides the status. The counts only put it into words. @type {(verdict: Verdict) => string} */
export function statusWords({ status, findings }) {
  if (status === "ok" || status === "unknown") return status === "ok" ? "Healthy" : "Cannot tell";
  const [critical, warnings] = ["critical", "warning"].map((severity) => findings.filter((finding) => finding.severity === severity).length);
  const counts = [critical && `${critical} critical`, warnings && count(warnings, "warning")].filter(Boolean).join(", ");
  return status === "critical" && !critical ? "Broken" : counts;
}

/** @type {(skip: Skip) => boolean} */
export const awaitsSecondReading = ({ code }) => code === "one_reading";

/** @type {(report: Report) => [Tone, string]} */
function verdict(report) {
  return report.status === "ok" && report.skipped.some(awaitsSecondReading) ? ["unknown", "Not all is checked yet"] : [report.status, statusWords(report)];
}

/** Why what is shown may not be true any more. @type {(model?: Model, failure?: Error) => string | undefined} */
function staleness(model, failure) {
  if (failure) return failure instanceof Refusal ? "The exporter refuses this request" : `${model ? "Stale: the" : "The"} exporter does not answer`;
  if (model && Date.now() - model.loadedAt > STALE_MS) return "Stale: the exporter does not answer";
  return model && model.report.age_seconds > OLDEST_READING_S ? "Stale: the readings are old" : undefined;
}

/** @type {(model: Model) => Record<string, Child>} */
function summary({ topology, switches, links, devices }) {
  const masters = topology.subnet_managers.filter(({ state }) => state === "master");
  return {
    "Master subnet manager": masters.length ? listed(masters.map((master) => deviceLink(master))) : topology.managers_read && "none",
    "Fabric": devices.size ? `${count(switches.length, "switch", "switches")}, ${count(links.length, "link")}` : "not read",
    "Seen through": topology.local_device,
  };
}

/**
 * @param {Model} [model] The last one that could be had.
 * @param {Error} [failure] Of the latest refresh.
 */
export function showStatus(model, failure) {
  const stale = staleness(model, failure);
  const last = model && verdict(model.report);
  /** @type {[Tone, string]} */
  const [tone, words] = stale ? ["critical", stale] : last ?? ["unknown", "Reading the fabric…"];
  document.title = [words, model?.about.host, "InfiniBand exporter"].filter(Boolean).join(" · ");
  document.body.classList.toggle("stale", Boolean(stale));
  const details = stale ? { "Cause": failure instanceof Refusal && failure.message, "Last verdict": last?.[1] } : model && summary(model);
  const dump = model?.report.dump;
  const origin = dump ? { "A dump, not the live fabric": `${dump.file}, ${dump.time_source === "dump" ? "taken" : "last changed"} ${localTime(dump.taken_at)}` }
    : { "Age of the data": model && age(Date.now() - model.loadedAt + model.report.age_seconds * 1000) };
  m.render(element("#status"), h("div", { class: `banner ${tone}` },
    h("h1", { "aria-live": "polite" }, `${MARKS[tone]} ${words}`), facts({ ...details, ...origin })));
}
