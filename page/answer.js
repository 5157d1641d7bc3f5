// Silence and forget. Without the admin routes, the page gives the command or the file's entry to copy.

import { send } from "./api.js";
import { copyable, field, submitted } from "./controls.js";
import { card, code, h, loaded, muted } from "./dom.js";
import { silenceWords } from "./findings.js";
import { isOn } from "./model.js";
import { redraw } from "./navigation.js";
import { DAY_MS } from "./time.js";

const FORGET = "After a repair, forget its past. A fault that is still there is found again.";

/** The latest request, and the place that it was about. @type {{match: string, result: Resource<unknown>, words: string} | undefined} */
let latest;

/** @type {(text: string) => string} */
const quoted = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** A name is used only if it is plain, and no other device has it. @type {(model: Model, device: Device) => string} */
export function exactName(model, device) {
  const isPlain =
    /^[a-z][\w .-]*$/i.test(device.name) &&
    model.topology.devices.filter(({ name }) => name === device.name).length === 1;
  return isPlain ? device.name : device.guid;
}

/** @type {(match: string, words: string, method: string, path: string, parameters: Record<string, string>) => void} */
function change(match, words, method, path, parameters) {
  latest = {
    match,
    words,
    result: send(path, parameters, { method }, () => dispatchEvent(new Event("exporter-changed"))),
  };
  redraw();
}

/** @type {(match: string, silenced: Finding[]) => Child} */
function adminView(match, silenced) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    const values = submitted(event);
    if (event.submitter?.dataset.action === "forget")
      change(match, "Its past is forgotten.", "POST", "api/v1/forget", { match, comment: values.comment });
    else change(match, "It is silenced.", "POST", "api/v1/silences", { match, ...values });
  };
  const ending = (/** @type {Silence} */ silence) => {
    const onclick = () => change(match, "The silence has ended.", "DELETE", "api/v1/silences", { id: silence.id });
    return h("p", {}, silenceWords(silence), " ", h("button", { type: "button", onclick }, "End"));
  };
  // A silence of the file has no id, and is ended in the file.
  const silences = new Map(silenced.flatMap(({ silence }) => (silence?.id ? [[silence.id, silence]] : [])));
  const own = latest?.match === match ? latest : undefined;
  return [
    h(
      "form",
      { onsubmit },
      field("comment", "Why", "RMA 8813"),
      field("for", "For", "4h", "1d"),
      h("button", { type: "submit" }, "Silence"),
      h("button", { type: "submit", "data-action": "forget" }, "Forget"),
    ),
    own && loaded(own.result, () => h("p", { class: "problem ok", role: "status" }, own.words)),
    h("div", { class: "prose" }, [...silences.values()].map(ending)),
    muted("A silenced finding is still listed, and does not count for the status. ", FORGET),
  ];
}

/** @type {(match: string, directory: string) => Child} */
function commandsView(match, directory) {
  const place = `${quoted(match)} --state.directory=${quoted(directory)}`;
  return [
    muted("To silence it for a day, run this on the exporter's host, as a user who may write that directory."),
    copyable(`infiniband_exporter silence ${place} --for=1d --comment='being repaired'`),
    muted(FORGET),
    copyable(`infiniband_exporter forget ${place}`),
  ];
}

/** @type {(match: string, now: number) => Child} */
function entryView(match, now) {
  const until = new Date(now + DAY_MS).toISOString().slice(0, 13);
  return [
    muted(
      "To silence it for a day, add this to the file of ",
      code("--findings.silences"),
      ", and reload the exporter.",
    ),
    copyable(`- match: ${JSON.stringify(match)}\n  until: ${until}:00:00Z\n  comment: being repaired\n`),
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
  const body = isOn(model, "web.enable-admin-api")
    ? adminView(match, findings)
    : directory
      ? commandsView(match, directory)
      : entryView(match, model.loadedAt);
  return card("Silence or forget", null, body);
}
