// All silences, and the form for a new one.

import { allSilences, endingOf, exactName, outcomeView, placesOf, silenceForm } from "./answer.js";
import { card, code, h, loaded, muted, notice, table } from "./dom.js";
import { localTime } from "./format.js";

/** @type {(model: Model, silences: Silence[]) => Child} */
function listView(model, silences) {
  const rows = silences.map((silence) => [
    h("bdi", {}, placesOf(silence)),
    silence.checks.join(", ") || "all",
    silence.until ? h("time", {}, localTime(silence.until)) : "further notice",
    silence.by,
    h("span", { class: "wrapped" }, silence.comment),
    model.report.silenced.filter(
      (finding) => finding.silence?.id === silence.id && finding.silence.line === silence.line,
    ).length,
    silence.id && code(silence.id),
    endingOf(model, silence, silence.match),
  ]);
  const headings = ["Places", "Checks", "Until", "By", "Why", "#Findings", "Id", "End"];
  return (
    table(
      headings,
      rows,
      silences.map(({ id, line }) => id || String(line)),
    ) || muted("Nothing is silenced.")
  );
}

/** @type {(model: Model, route: Route) => Child} */
export function silencesView(model, { parameters }) {
  if (model.report.dump)
    return notice("Silences", "A dump is judged as it is. To leave a check out, use --findings.ignore.");
  // A finding's link has a GUID, and a name is easier to read.
  const match = (parameters.get("match") ?? "").replace(/^0x[0-9a-f]{16}/, (guid) => {
    const device = model.devices.get(guid);
    return device ? exactName(model, device) : guid;
  });
  return [
    card(
      "New silence",
      null,
      silenceForm(model, { match, checks: parameters.get("checks") ?? "" }, false),
      outcomeView(),
    ),
    card(
      "Silences",
      null,
      loaded(allSilences(), ({ silences }) => listView(model, silences)),
    ),
  ];
}
