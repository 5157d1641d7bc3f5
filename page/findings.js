// Lists of findings, and of what was not checked.

import { inParts } from "./controls.js";
import { badge, card, code, h, link, listed, muted, table, uniqueKeys } from "./dom.js";
import { count, localTime } from "./format.js";
import { jobLinks, keyOf, placeLink, silenceUrl } from "./links.js";
import { inline } from "./markdown.js";
import { awaitsSecondReading, statusWords, subjectWords } from "./status.js";

const FINDINGS_SHOWN = 100;
const SILENCED_ON_THE_OVERVIEW = 3;

/** @type {(silence: Silence) => Child} */
export const silenceWords = ({ until, by, comment }) => [
  "Silenced",
  by && ` by ${by}`,
  until && ` until ${localTime(until)}`,
  comment && `: ${comment}`,
];

/** @type {(finding: Finding, key: string) => VNode} */
function findingRow(finding, key) {
  const { check, severity, silence, jobs = [], pods = [], exposure } = finding;
  return h(
    "div",
    { class: "finding", key },
    silence ? h("span", { class: "badge unknown" }, "silenced") : badge(severity, severity),
    placeLink(finding, finding.summary),
    h("a", { class: "runbook", href: `#/runbook/${check}` }, "Runbook: ", code(check)),
    h(
      "div",
      { class: "muted" },
      silence ? silenceWords(silence) : inline(finding.advice),
      " ",
      h(
        "small",
        {},
        `Since ${localTime(finding.since)}`,
        exposure && ` · ${exposure}`,
        jobs.length > 0 && [jobs.length > 1 ? " · jobs " : " · job ", jobLinks(jobs)],
        pods.length > 0 && ` · ${pods.length > 1 ? "pods" : "pod"} ${pods.join(", ")}`,
        !silence && [" · ", link(silenceUrl(finding), "Silence")],
      ),
    ),
  );
}

/** @type {(findings: Finding[], name?: string) => Child} */
export function findingRows(findings, name = "findings") {
  return inParts(name, findings, FINDINGS_SHOWN, (part) => {
    const keys = uniqueKeys(part.map((finding) => `${finding.check},${keyOf(finding)}`));
    return h(
      "div",
      { class: "findings" },
      part.map((finding, index) => findingRow(finding, keys[index])),
    );
  });
}

/** @type {(verdict: Verdict) => Child} */
export const statusBadge = (verdict) => badge(verdict.status, statusWords(verdict));

/** @type {(verdict: Pick<Verdict, "doubts">) => Child} */
export const doubtRows = ({ doubts }) => doubts.map((doubt) => h("p", { class: "problem unknown" }, doubt));

/** @type {(skipped: Skip[], dump?: Dump) => Child[][]} */
function skippedRows(skipped, dump) {
  return [...new Map(skipped.map((skip) => [skip.reason, skip])).values()].map((skip) => {
    const { reason, flag } = skip;
    const step =
      awaitsSecondReading(skip) && !dump ? "Wait for the next one." : flag && ["Start the exporter with ", code(flag)];
    return [
      listed(
        skipped.filter((entry) => entry.reason === reason).map(({ check }) => link(`#/runbook/${check}`, code(check))),
      ),
      reason,
      step,
    ];
  });
}

/** What keeps the verdict from being whole. @type {(report: Report) => Child} */
export function doubtsCard(report) {
  const waiting = report.dump ? [] : skippedRows(report.skipped.filter(awaitsSecondReading));
  return (
    (report.doubts.length > 0 || waiting.length > 0) &&
    card(
      "Faults may be unseen",
      report.doubts.length > 0 && link("#/runbook/no_data", "What to do"),
      doubtRows(report),
      table(["Not checked", "Why", "Next"], waiting),
    )
  );
}

/** @type {(report: Verdict, limit: number) => Child} */
export function findingsCard({ findings, conclusive, silenced }, limit) {
  const rest = [
    findings.length > limit && `All ${count(findings.length, "finding")}`,
    silenced.length > 0 && `${silenced.length} silenced`,
  ]
    .filter(Boolean)
    .join(", ");
  const shown = [...findings.slice(0, limit), ...silenced.slice(0, Math.min(limit, SILENCED_ON_THE_OVERVIEW))];
  const nothing =
    findings.length === 0 &&
    conclusive &&
    muted(`The checks that ran found nothing${silenced.length ? " that is not silenced" : ""}.`);
  return (
    (shown.length > 0 || conclusive) && card("Findings", rest && link("#/findings", rest), nothing, findingRows(shown))
  );
}

/** @type {(report: Report) => Child} */
function coverageCard({ coverage }) {
  const rows = coverage
    .map((row) => ({ subject: row.subject, counts: [row.read, row.unread, row.unsupported, row.switched_off] }))
    .filter(({ counts }) => counts.some(Boolean))
    .map(({ subject, counts }) => [subjectWords(subject), ...counts.map((number) => number.toLocaleString("en"))]);
  return (
    rows.length > 0 &&
    card("What was read", null, table(["Subject", "#Read", "#Unread", "#Unsupported", "#Switched off"], rows))
  );
}

/** @type {(model: Model) => Child} */
export function findingsView({ report }) {
  const lasting = report.skipped.filter((skip) => report.dump || !awaitsSecondReading(skip));
  const inPart = report.skipped_in_part.map(({ check, reason }) => [
    link(`#/runbook/${check}`, code(check)),
    `In part: ${reason}`,
  ]);
  const skipped = table(["Checks", "Why", "Next"], [...skippedRows(lasting, report.dump), ...inPart]);
  const list = (/** @type {string} */ title, /** @type {Finding[]} */ findings) =>
    findings.length > 0 && card(title, null, findingRows(findings, title));
  return [
    doubtsCard(report),
    list("Findings", report.findings) || findingsCard(report, 0),
    list("Silenced", report.silenced),
    report.notes.length > 0 &&
      card(
        "Notes",
        null,
        report.notes.map((note) => h("p", {}, note)),
      ),
    coverageCard(report),
    skipped && card("Checks that did not run", null, skipped),
  ];
}
