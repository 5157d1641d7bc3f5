// Silence and forget. Without the admin routes, the page gives the command or the file's entry to copy.

import { send, use } from "./api.js";
import { copyable, field, submitted } from "./controls.js";
import { card, code, h, link, loaded, muted } from "./dom.js";
import { silenceWords } from "./findings.js";
import { count } from "./format.js";
import { isOn } from "./model.js";
import { redraw } from "./navigation.js";
import { DAY_MS } from "./time.js";

const FORGET = "After a repair, forget its past. A fault that is still there is found again.";

/** @typedef {{action: "silence" | "end" | "forget", parameters: Record<string, string>}} Change */

const REQUESTS = {
  silence: { method: "POST", path: "api/v1/silences", done: "It is silenced." },
  end: { method: "DELETE", path: "api/v1/silences", done: "The silence has ended." },
  forget: { method: "POST", path: "api/v1/forget", done: "Its past is forgotten." },
};

/** The latest change, and the view in which it was asked for. It has a question until it is confirmed, and then a result.
 * @type {Change & {hash: string, question?: string, result?: Resource<{silences?: Silence[]}>} | undefined} */
let latest;

/** @type {(text: string) => string} */
const quoted = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** @type {(model: Model) => boolean} */
export const mayChange = (model) => isOn(model, "web.enable-admin-api");
/** @type {() => boolean} */
export const forgottenHere = () =>
  latest?.hash === location.hash && latest.action === "forget" && Boolean(latest.result?.data);
/** @type {() => Resource<{silences: Silence[]}>} */
export const allSilences = () => use("api/v1/silences");

/** A name is used only if it is plain, and no other device has it. @type {(model: Model, device: Device) => string} */
export function exactName(model, device) {
  const isPlain =
    /^[a-z][\w .-]*$/i.test(device.name) &&
    model.topology.devices.filter(({ name }) => name === device.name).length === 1;
  return isPlain ? device.name : device.guid;
}

/** With a question, it is sent only once that is confirmed. @type {(change: Change, question?: string) => void} */
function request({ action, parameters }, question) {
  const { method, path } = REQUESTS[action];
  const refresh = () => void dispatchEvent(new Event("exporter-changed"));
  const result = question ? undefined : send(path, parameters, { method }, refresh);
  latest = { action, parameters, hash: location.hash, question, result };
  redraw();
}

/** @type {(words: string, onclick: () => void, attributes?: Attributes) => VNode} */
const button = (words, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, words);

/** The question or the result of this view's latest change. @type {() => Child} */
export function outcomeView() {
  const change = latest;
  if (change?.hash !== location.hash) return null;
  if (change.result) {
    const standing = allSilences().data?.silences ?? [];
    const holds = (/** @type {Silence} */ { id }) => standing.some((silence) => silence.id === id);
    const done = h("p", { class: "problem ok", role: "status" }, REQUESTS[change.action].done);
    return loaded(change.result, ({ silences = [] }) => silences.every(holds) && done);
  }
  const cancel = () => {
    latest = undefined;
    redraw();
  };
  return h(
    "div",
    { class: "problem warning question", role: "alertdialog", "aria-label": change.question },
    h("p", {}, change.question),
    button("Yes", () => request(change)),
    button("Cancel", cancel, { oncreate: (/** @type {VNode} */ { dom }) => dom.focus() }),
  );
}

/** @type {(silence: Silence) => string} */
export const placesOf = ({ match }) => match || "every place";

/**
 * A button, a command, or the line of the file.
 * @param {Model} model
 * @param {Silence} silence
 * @param {string} match The place that the reader is looking at. A wider silence is ended only after a question.
 * @returns {Child}
 */
export function endingOf(model, silence, match) {
  const { id, line } = silence;
  if (!id) return h("span", { class: "muted" }, `To end it, remove line ${line} of the silences' file.`);
  if (!mayChange(model))
    return copyable(`infiniband_exporter silence --end=${id} --state.directory=${quoted(model.about.state_directory)}`);
  const hidden = model.report.silenced.filter((finding) => finding.silence?.id === id).length;
  const question = `This ends the whole silence of ${placesOf(silence)}, which hides ${count(hidden, "finding")}. End it?`;
  return button("End", () => request({ action: "end", parameters: { id } }, silence.match === match ? "" : question));
}

/** @type {(model: Model, match: string, checks: string) => Child} */
function instructions(model, match, checks) {
  const directory = model.about.state_directory;
  if (directory) {
    const scope =
      [match && quoted(match), checks && `--checks=${quoted(checks)}`].filter(Boolean).join(" ") || "PLACES";
    return [
      muted("To silence it for a day, run this on the exporter's host, as a user who may write that directory."),
      copyable(
        `infiniband_exporter silence ${scope} --state.directory=${quoted(directory)} --for=1d --comment='being repaired'`,
      ),
    ];
  }
  const lines = [
    (match || !checks) && `match: ${JSON.stringify(match || "PLACES")}`,
    checks && `checks: ${JSON.stringify(checks)}`,
    `until: ${new Date(model.loadedAt + DAY_MS).toISOString().slice(0, 13)}:00:00Z`,
    "comment: being repaired",
  ];
  return [
    muted(
      "To silence it for a day, add this to the file of ",
      code("--findings.silences"),
      ", and reload the exporter.",
    ),
    copyable(`- ${lines.filter(Boolean).join("\n  ")}\n`),
  ];
}

/**
 * @param {Model} model
 * @param {{match: string, checks: string}} scope
 * @param {boolean} isFixed Whether it is about one place, which can also be forgotten.
 * @returns {Child}
 */
export function silenceForm(model, { match, checks }, isFixed) {
  if (!mayChange(model)) return instructions(model, match, checks);
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    const values = submitted(event);
    if (event.submitter?.dataset.action !== "forget") request({ action: "silence", parameters: { match, ...values } });
    else
      request(
        { action: "forget", parameters: { match, comment: values.comment } },
        `Forget ${match}? What has vanished there is no longer missed, and its links start afresh.`,
      );
  };
  return [
    h(
      "form",
      { key: `${match} ${checks}`, onsubmit, oncreate() {} },
      !isFixed && [field("match", "Places", "leaf0003, or b08-*", match), field("checks", "Checks", "all", checks)],
      field("comment", "Why", "RMA 8813"),
      field("for", "For", "4h", "1d"),
      h("button", { type: "submit" }, "Silence"),
      isFixed && h("button", { type: "submit", "data-action": "forget" }, "Forget"),
    ),
  ];
}

/**
 * @param {Model} model
 * @param {string} match The place, as the commands take it.
 * @param {Finding[]} findings Those of the place, silenced or not.
 * @returns {Child}
 */
export function answerCard(model, match, findings) {
  if (model.report.dump) return null;
  const directory = model.about.state_directory;
  const silences = [
    ...findings.flatMap(({ silence }) => (silence ? [silence] : [])),
    ...(allSilences().data?.silences.filter((silence) => silence.match === match) ?? []),
  ];
  const row = (/** @type {Silence} */ silence) =>
    h(
      "div",
      {},
      h("p", {}, silenceWords(silence), silence.match !== match && ` (${placesOf(silence)})`),
      endingOf(model, silence, match),
    );
  return card(
    "Silence or forget",
    link("#/silences", "All silences"),
    silenceForm(model, { match, checks: "" }, true),
    !mayChange(model) &&
      directory && [
        muted(FORGET),
        copyable(`infiniband_exporter forget ${quoted(match)} --state.directory=${quoted(directory)}`),
      ],
    outcomeView(),
    h(
      "div",
      { class: "prose" },
      [...new Map(silences.map((silence) => [silence.id || silence.line, silence])).values()].map(row),
    ),
    mayChange(model) && muted("A silenced finding is still listed, and does not count for the status. ", FORGET),
  );
}
