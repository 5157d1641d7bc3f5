// From a crashed job's log to the cable.

import { Refusal, send } from "./api.js";
import { field, submitted } from "./controls.js";
import { badge, card, code, facts, h, link, loaded, muted } from "./dom.js";
import { doubtRows, findingRows } from "./findings.js";
import { localTime } from "./format.js";
import { linkName, nameOf, placeLink, viewUrl } from "./links.js";
import { inline } from "./markdown.js";
import { redraw } from "./navigation.js";
import { HOUR_MS, momentOf } from "./time.js";
import { eventRows } from "./timeline.js";

const LONGEST_LOG_BYTES = 4 * 1024 * 1024;
const NETWORK_CAUSES = ["link", "adapter"];
/** @type {Record<string, string>} */
const TIME_SOURCES = {
  at: "what you gave",
  log: "the log",
  job: "the job's end",
  now: "the clock, since the log has none",
};

/** The log stays out of the URL, and so out of the browser's history. @type {Resource<Explanation> | undefined} */
let answer;
let pasted = "";

/** The reader's offset from UTC at that time, such as +01:00. @type {(time: string | number) => string} */
function zoneAt(time) {
  const ahead = -new Date(time).getTimezoneOffset();
  const parts = [Math.floor(Math.abs(ahead) / 60), Math.abs(ahead) % 60];
  return (ahead < 0 ? "-" : "+") + parts.map((part) => String(part).padStart(2, "0")).join(":");
}

/** @type {(log: Blob, values: Record<string, string>, zone?: string) => Resource<Explanation>} */
function explain(log, values, zone) {
  const { job, nodes, at } = values;
  if (log.size === 0 && !job && !nodes)
    return { error: new Refusal("Paste the job's output, choose its file, or name the job.") };
  if (log.size > LONGEST_LOG_BYTES)
    return {
      error: new Refusal(
        "The page takes 4 MiB at most. The command “infiniband_exporter explain” reads a log of any size.",
      ),
    };
  const parameters = { job, nodes, at: momentOf(at), zone: zone ?? zoneAt(Date.now()) };
  /** @type {Resource<Explanation>} */
  const result = send("api/v1/explain", parameters, { method: "POST", body: log }, () => {
    // Daylight saving time may have begun or ended since.
    const then = zoneAt(result.data?.time ?? Date.now());
    if (!zone && then !== parameters.zone && answer === result) answer = explain(log, values, then);
  });
  return result;
}

/** @type {(suspect: Suspect) => Child} */
function suspectCard(suspect) {
  const name = suspect.port || suspect.device ? linkName(suspect) : nameOf(suspect);
  return card(
    ["Suspect: ", placeLink(suspect, name)],
    suspect.serial_number && muted("Cable ", code(suspect.serial_number)),
    findingRows(suspect.findings),
    eventRows(suspect.events, 5),
  );
}

/** @type {(explanation: Explanation) => Child} */
function explanationView(explanation) {
  const { cause, confidence, first_error: error, time } = explanation;
  const tone = NETWORK_CAUSES.includes(cause) ? "critical" : cause === "unknown" ? "unknown" : "info";
  const [since, until] = [-1, 1].map((hours) => new Date(Date.parse(time) + hours * HOUR_MS).toISOString());
  return [
    h(
      "div",
      {
        class: `verdict ${tone}`,
        role: "status",
        oncreate: (/** @type {VNode} */ { dom }) => dom.querySelector("h2")?.scrollIntoView({ block: "center" }),
      },
      card(
        explanation.summary,
        link(viewUrl("timeline", { since, until }), "The timeline of those hours"),
        h("p", {}, inline(explanation.advice)),
        facts({
          Cause: badge(tone, cause),
          Confidence: confidence,
          Time: `${localTime(time)}, from ${TIME_SOURCES[explanation.time_source] ?? explanation.time_source}`,
          Host: error && [error.host, error.device].filter(Boolean).join(" "),
          Peer: error && (error.peer_host || error.peer),
        }),
        error && [
          h("h3", {}, `The first error, in line ${error.line_number}`),
          h("pre", { class: "wrapped" }, error.line),
        ],
        explanation.unplaced_lines.length > 0 && [
          h("h3", {}, "The last lines with errors that are not known here"),
          h("pre", { class: "wrapped" }, explanation.unplaced_lines.join("\n")),
        ],
        doubtRows(explanation),
      ),
    ),
    explanation.suspects.map(suspectCard),
  ];
}

/** @type {() => Child} */
export function explainView() {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    const values = submitted(event);
    const file = /** @type {HTMLFormElement} */ (event.target).file.files[0];
    answer = explain(file ?? new Blob([pasted]), values);
    redraw();
  };
  // What was given last counts, so typing drops a file that was chosen earlier.
  const oninput = (/** @type {InputEvent & {target: HTMLTextAreaElement}} */ { target }) => {
    pasted = target.value;
    /** @type {HTMLFormElement} */ (target.form).file.value = "";
  };
  const oncreate = (/** @type {VNode} */ { dom }) => Object.assign(dom, { value: pasted });
  return [
    card(
      "Explain a crash",
      muted("The exporter neither stores nor logs what you send"),
      h(
        "form",
        { onsubmit },
        h(
          "label",
          { class: "whole" },
          "The output of the job",
          h("textarea", { name: "log", rows: 7, spellcheck: "false", oninput, oncreate }),
        ),
        h("label", {}, "Or its file", h("input", { type: "file", name: "file" })),
        field("job", "Job", "optional"),
        field("nodes", "Or its hosts", "gpu[01-64]"),
        field("at", "Time of the crash", "from the log"),
        h("button", { type: "submit" }, "Explain"),
      ),
    ),
    answer && loaded(answer, explanationView),
  ];
}
