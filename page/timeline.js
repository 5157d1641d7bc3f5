// What happened, newest first.

import { use } from "./api.js";
import { choices, form, inParts, urlWith } from "./controls.js";
import { badge, card, code, h, link, loaded, muted, switchedOff, table } from "./dom.js";
import { count, localTime } from "./format.js";
import { jobLinksOf, keyOf, placeLink } from "./links.js";
import { isOn } from "./model.js";
import { gapsNote, isMoment, momentOf, spanOf, watchedFrom } from "./time.js";

const ROWS_SHOWN = 200;
const FEWEST_IN_A_FLOOD = 8;
const LONGEST_PAUSE_IN_A_FLOOD_MS = 300_000;

/** What the form shows, and the moment that it stands for. When summer time ends, a clock time comes twice. @type {Map<string, string>} */
let shownMoments = new Map();

export const DOWNS = "link_down,link_bounced";

/**
 * Many events of one type and check that follow each other closely become one group. Every other event is a group of its own.
 * @param {FabricEvent[]} events Oldest first.
 * @returns {FabricEvent[][]} Each is newest first.
 */
function foldFloods(events) {
  /** @type {FabricEvent[][]} */
  const runs = [];
  /** @type {Map<string, FabricEvent[]>} */
  const runOfType = new Map();
  for (const event of [...events].reverse()) {
    const run = runOfType.get(event.type + event.check);
    if (run && Date.parse(run[run.length - 1].time) - Date.parse(event.time) <= LONGEST_PAUSE_IN_A_FLOOD_MS) {
      run.push(event);
    } else {
      runs.push([event]);
      runOfType.set(event.type + event.check, runs[runs.length - 1]);
    }
  }
  return runs.flatMap((run) => (run.length >= FEWEST_IN_A_FLOOD ? [run] : run.map((event) => [event])));
}

/** A group is known by its oldest event, since it grows at the other end. @type {(group: FabricEvent[]) => string} */
function groupKey(group) {
  const oldest = group[group.length - 1];
  return [oldest.time, oldest.type, keyOf(oldest)].join();
}

/** @type {(group: FabricEvent[]) => Child[]} */
function groupRow(group) {
  const [latest] = group;
  const first = group[group.length - 1]; // It is mostly the cause of the others, as a switch that vanished is.
  const line = (/** @type {FabricEvent} */ event) =>
    h("p", {}, h("time", {}, localTime(event.time)), " ", placeLink(event, event.summary));
  const what =
    group.length === 1
      ? placeLink(latest, latest.summary)
      : h(
          "details",
          {},
          h(
            "summary",
            {},
            `${count(group.length, "event")} since ${localTime(first.time)}. The first: ${first.summary}`,
          ),
          inParts(groupKey(group), group, 50, (part) => part.map(line)),
        );
  const pods = [...new Set(group.flatMap((event) => event.pods ?? []))];
  return [h("time", {}, localTime(latest.time)), code(latest.type), what, [jobLinksOf(group), " ", pods.join(", ")]];
}

/** Newest first, with the times in which nobody was watching among them. @type {(events: FabricEvent[], size: number, gaps?: Gap[]) => Child} */
export function eventRows(events, size, gaps = []) {
  const gapRow = (/** @type {Gap} */ gap) => [
    h("time", {}, localTime(gap.to)),
    badge("unknown", "gap"),
    `Nobody was watching ${spanOf(gap)}.`,
  ];
  const rows = [
    ...foldFloods(events).map((group) => ({ time: group[0].time, key: groupKey(group), cells: () => groupRow(group) })),
    ...gaps.map((gap) => ({ time: gap.to, key: gap.to, cells: () => gapRow(gap) })),
  ].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  return inParts("events", rows, size, (part) =>
    table(
      ["Time", "Event", "What", "Jobs"],
      part.map(({ cells }) => cells()),
      part.map(({ key }) => key),
    ),
  );
}

/** Says for which time there is no event. @type {(answer: Events, words: string) => Child} */
export function nothingSeen(answer, words) {
  const from = watchedFrom(answer);
  if (!from || Date.parse(from) >= Date.parse(answer.until)) return muted("Nothing is known of that time.");
  const hasLaterGaps = answer.gaps.some((gap) => Date.parse(gap.from) >= Date.parse(from));
  return muted(
    `${words} from ${localTime(from)} to ${localTime(answer.until)}${hasLaterGaps ? ", while the exporter was watching" : ""}.`,
  );
}

/** @type {(route: Route, answer: Events) => Child} */
function answerView(route, answer) {
  const { events, truncated } = answer;
  const [type, job] = ["type", "job"].map((name) => route.parameters.get(name));
  const types = [...new Set([...(type ? [type] : []), ...events.map((event) => event.type)])].sort();
  const nothing = job ? `Nothing has touched job ${job}` : type ? "No such event was seen" : "Nothing happened";
  return [
    types.length > 0 &&
      choices(route, "type", "Type", { "": "all", ...Object.fromEntries(types.map((each) => [each, each])) }),
    events.length > 0 ? eventRows(events, ROWS_SHOWN, answer.gaps) : [nothingSeen(answer, nothing), gapsNote(answer)],
    truncated && link(urlWith(route, { since: answer.since ?? "", until: events[0].time }), "Older events"),
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function timelineView(model, route) {
  const [match, typedSince, typedUntil, job, type] = ["match", "since", "until", "job", "type"].map(
    (name) => route.parameters.get(name) ?? "",
  );
  const since = shownMoments.get(typedSince) ?? momentOf(typedSince);
  const until = shownMoments.get(typedUntil) ?? momentOf(typedUntil, since);
  // The URL gets the moments, so that it shows the same to someone in another zone, or tomorrow.
  if (since !== typedSince || until !== typedUntil) {
    location.replace(urlWith(route, { since, until }));
    return null;
  }
  const shown = (/** @type {string} */ text) => (isMoment(text) ? localTime(text) : text);
  shownMoments = new Map([since, until].filter(isMoment).map((moment) => [shown(moment), moment]));
  const events = use("api/v1/events", { match, since: since || (until || job ? "" : "24h"), until, job, type });
  return card(
    "Timeline",
    muted(`Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`),
    form(
      route,
      {
        match: ["Place", "leaf0003/7"],
        since: ["Since", "24h, or 02:30", shown(since)],
        until: ["Until", "now", shown(until)],
        job: ["Job", "any"],
      },
      "Filter",
    ),
    loaded(events, (answer) => answerView(route, answer)),
    !isOn(model, "state.directory") && switchedOff("events from before a restart", "--state.directory"),
  );
}
