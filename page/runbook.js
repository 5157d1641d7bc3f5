// One section of docs/findings.md, with this exporter's values beside its flags.

import { use } from "./api.js";
import { card, h, loaded, notice, table } from "./dom.js";
import { findingRows, inline } from "./findings.js";

/** @type {(block: string, flags: Record<string, string>) => Child} */
function blockView(block, flags) {
  if (block.startsWith("- ")) return h("ul", {}, block.slice(2).split("\n- ").map((item) => h("li", {}, inline(item, flags))));
  if (!block.startsWith("|")) return h("p", {}, inline(block, flags));
  const [headings, , ...rows] = block.split("\n").map((line) => line.split("|").slice(1, -1).map((cell) => cell.trim()));
  return table(headings, rows.map((row) => row.map((cell) => inline(cell, flags))));
}

/** @type {(model: Model, route: Route) => Child} */
export function runbookView({ report, about }, { subject }) {
  return loaded(use("page/findings.md"), (/** @type {string} */ markdown) => {
    const section = markdown.split(/^#+ /m).find((text) => text.startsWith(`${subject}\n`));
    if (!section) return notice("Runbook", `The runbook has no entry “${subject}”.`);
    const current = findingRows(report.findings.filter(({ check }) => check === subject).slice(0, 100));
    return [card(`Runbook: ${subject}`, null, h("div", { class: "prose" }, section.trim().split("\n\n").slice(1).map((block) => blockView(block, about.flags)))),
      current && card("Findings", null, current)];
  });
}
