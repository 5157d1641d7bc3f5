// Lists of findings, and of what was not checked.

import { badge, card, code, h, link, listed, muted, table } from "./dom.js";
import { count, localTime } from "./format.js";
import { jobLinks, placeLink } from "./links.js";
import { awaitsSecondReading, statusWords } from "./status.js";

const MOST_LISTED = 1000;

/** @type {(findings: Finding[]) => Child} */
export function findingRows(findings) {
  const row = (/** @type {Finding} */ finding) => {
    const { check, severity, silence, jobs, exposure } = finding;
    return h("div", { class: "finding", key: [check, finding.guid, finding.port, finding.device, finding.guid || finding.device ? "" : finding.summary, "netdev" in finding && finding.netdev].join() },
      silence ? h("span", { class: "badge unknown" }, "silenced") : badge(severity, severity),
      placeLink(finding, finding.summary),
      h("a", { class: "runbook", href: `#/runbook/${check}` }, "Runbook: ", code(check)),
      muted(silence ? ["Silenced", silence.until && ` until ${localTime(silence.until)}`, silence.comment && `: ${silence.comment}`] : inline(finding.advice),
        " ", h("small", {}, `Since ${localTime(finding.since)}`, exposure && ` · ${exposure}`, jobs?.length ? [jobs.length > 1 ? " · jobs " : " · job ", jobLinks(jobs)] : null)));
  };
  return findings.length > 0 && h("div", { class: "findings" }, findings.map(row));
}

/** Markdown's code and bold text; of a link, only its words. @type {(text: string, flags?: Record<string, string>) => Child} */
export function inline(text, flags = {}) {
  return text.replace(/\[([^\]]+)\]\([^)]+\)/g, "$1").split(/(`[^`]+`|\*\*[^*]+\*\*)/).map((part) => {
    if (part.startsWith("**")) return h("strong", {}, inline(part.slice(2, -2), flags));
    if (!part.startsWith("`")) return part;
    const value = part.startsWith("`--") && flags[part.slice(3, -1)];
    return value && !["true", "false"].includes(value) ? [h("strong", {}, value), " (", code(part.slice(1, -1)), ")"] : code(part.slice(1, -1));
  });
}

/** @type {(verdict: Verdict) => Child} */
export const statusBadge = (verdict) => badge(verdict.status, statusWords(verdict));

/** @type {(verdict: Pick<Verdict, "doubts">) => Child} */
export const doubtRows = ({ doubts }) => doubts.map((doubt) => h("p", { class: "problem unknown" }, doubt));

/** @type {(skipped: Skip[]) => Child[][]} */
function skippedRows(skipped) {
  return [...new Map(skipped.map((skip) => [skip.reason, skip])).values()].map((skip) => {
    const { reason, flag } = skip;
    const step = awaitsSecondReading(skip) ? "Wait; the second comes within half a minute." : flag && ["Start the exporter with ", code(flag)];
    return [listed(skipped.filter((entry) => entry.reason === reason).map(({ check }) => link(`#/runbook/${check}`, code(check)))), reason, step];
  });
}

/** What keeps the verdict from being whole. @type {(report: Report) => Child} */
export function doubtsCard(report) {
  const waiting = skippedRows(report.skipped.filter(awaitsSecondReading));
  return (report.doubts.length > 0 || waiting.length > 0) && card("Faults may be unseen", report.doubts.length > 0 && link("#/runbook/no_data", "What to do"),
    doubtRows(report), table(["Not checked", "Why", "Next"], waiting));
}

/** @type {(report: Verdict, limit: number) => Child} */
export function findingsCard({ findings, conclusive, silenced }, limit) {
  const rest = [findings.length > limit && `All ${count(findings.length, "finding")}`, silenced.length > 0 && `${silenced.length} silenced`].filter(Boolean).join(", ");
  return (findings.length > 0 || conclusive) && card("Findings", rest && link("#/findings", rest), findingRows(findings.slice(0, limit)) || muted("The checks that ran found nothing."));
}

/** @type {(model: Model) => Child} */
export function findingsView({ report }) {
  const skipped = table(["Checks", "Why", "Next"], skippedRows(report.skipped.filter((skip) => !awaitsSecondReading(skip))));
  const list = (/** @type {string} */ title, /** @type {Finding[]} */ findings) =>
    findings.length > 0 && card(title, findings.length > MOST_LISTED && muted(`The first ${MOST_LISTED} of ${findings.length}`), findingRows(findings.slice(0, MOST_LISTED)));
  return [doubtsCard(report), list("Findings", report.findings) || findingsCard(report, 0), list("Silenced", report.silenced),
    report.notes.length > 0 && card("Notes", null, report.notes.map((note) => h("p", {}, note))), skipped && card("Checks that did not run", null, skipped)];
}
