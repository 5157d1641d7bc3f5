// One section of docs/findings.md, with this exporter's values beside its flags.

import { use } from "./api.js";
import { card, code, h, loaded, notice } from "./dom.js";
import { findingRows } from "./findings.js";
import { blocks, sectionOf } from "./markdown.js";

/** @type {(about: About, section: Token[]) => Child} */
function sectionView({ flags, overrides }, section) {
  const withValue = (/** @type {string} */ text) => {
    const value = text.startsWith("--") && flags[text.slice(2)];
    return value && !["true", "false"].includes(value) ? [h("strong", {}, value), " (", code(text), ")"] : code(text);
  };
  const inForce = overrides.filter((flag) => section.some(({ raw }) => raw.includes(`\`--${flag}\``)));
  return h(
    "div",
    { class: "prose" },
    inForce.map((flag) =>
      h(
        "p",
        { class: "problem info" },
        "This exporter runs with ",
        code(`--${flag}=${flags[flag]}`),
        ". That is the limit in force, and not the default.",
      ),
    ),
    blocks(section, withValue),
  );
}

/** @type {(model: Model, route: Route) => Child} */
export function runbookView({ report, about }, { subject }) {
  return loaded(use("page/findings.md"), (/** @type {string} */ markdown) => {
    const section = sectionOf(markdown, subject);
    if (!section) return notice("Runbook", `The runbook has no entry “${subject}”.`);
    const current = findingRows(report.findings.filter(({ check }) => check === subject));
    return [card(`Runbook: ${subject}`, null, sectionView(about, section)), current && card("Findings", null, current)];
  });
}
