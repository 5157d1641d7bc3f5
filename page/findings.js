// The status banner, lists of findings, and the runbook.

import { MARKS, badge, card, count, deviceLink, deviceUrl, facts, h, muted, table } from "./dom.js";

function verdict({ findings, conclusive }) {
  const [critical, warnings] = ["critical", "warning"].map((severity) => findings.filter((finding) => finding.severity === severity).length);
  const words = [critical && `${critical} critical`, warnings && count(warnings, "warning")].filter(Boolean).join(", ");
  if (words) return [critical ? "critical" : "warning", words];
  return conclusive ? ["ok", "Healthy"] : ["unknown", "Cannot tell"];
}

/** With `error`, the model is the last one that could be had, if any. */
export function banner(model, error) {
  const [tone, words] = error ? ["unknown", "The exporter does not answer"] : verdict(model.report);
  document.title = `${words} · InfiniBand exporter`;
  const masters = model?.subnet_managers.filter(({ state }) => state === "master") ?? [];
  const hasFabric = model?.devices.size > 0;
  const seesManagers = model && !model.report.skipped.some(({ check }) => check === "sm_missing");
  return h("div", { class: `banner ${tone}` },
    h("h1", {}, `${MARKS[tone]} ${words}`),
    facts({
      "Error": error?.message,
      "Master subnet manager": masters.length ? masters.map((master, index) => [index ? ", " : "", deviceLink(master)]) : seesManagers ? "none" : null,
      "Fabric": hasFabric ? `${count(model.switches.length, "switch", "switches")}, ${count(model.links.length, "link")}` : model && "not read",
      "Seen through": model?.local_device,
      "Age of the data": model && h("span", { id: "age" }),
    }));
}

export function findingRows(findings) {
  return findings.map((finding) => {
    const href = finding.device ? "#/host" : finding.guid && deviceUrl(finding.guid, finding.port);
    return h("div", { class: "finding" },
      badge(finding.severity, finding.severity),
      href ? h("a", { class: "summary", href }, finding.summary) : h("span", { class: "summary" }, finding.summary),
      h("a", { href: `#/runbook/${finding.check}`, title: "Open the runbook" }, h("code", {}, finding.check)),
      muted(finding.advice));
  });
}

export function findingsCard({ findings }, limit) {
  const more = findings.length > limit && h("a", { href: "#/findings" }, `All ${findings.length.toLocaleString("en")} findings`);
  return card("Findings", more, findings.length ? findingRows(findings.slice(0, limit)) : muted("Nothing was found."));
}

export function findingsView({ report }) {
  const reasons = new Map();
  for (const { check, reason } of report.skipped) reasons.set(reason, [...(reasons.get(reason) ?? []), check]);
  const rows = [...reasons].map(([reason, checks]) => [reason, h("code", {}, checks.join(", "))]);
  const doubts = report.doubts.length > 0 && card("Faults may be unseen", null, report.doubts.map((doubt) => h("p", {}, doubt)));
  return [findingsCard(report, Infinity), doubts, rows.length > 0 && card("Checks that did not run", null, table(["Why", "Checks"], rows))];
}

/** One section of docs/findings.md. Its paragraphs use only `code` and **bold**. */
export function runbookView(model, markdown, name) {
  const section = markdown.split(/^#+ /m).find((text) => text.startsWith(`${name}\n`));
  if (!section) return card("Runbook", null, muted("The runbook has no such entry."));
  const inline = (text) => text.split(/(`[^`]+`|\*\*[^*]+\*\*)/).map((part) =>
    part.startsWith("`") ? h("code", {}, part.slice(1, -1)) : part.startsWith("**") ? h("strong", {}, part.slice(2, -2)) : part);
  const paragraphs = section.trim().split("\n\n").slice(1).map((text) => h("p", {}, inline(text)));
  const current = model.report.findings.filter(({ check }) => check === name);
  return [card(`Runbook: ${name}`, null, h("div", { class: "prose" }, paragraphs)), current.length > 0 && findingsCard({ findings: current }, 100)];
}
