// What happened, newest first.

import { use } from "./api.js";
import { choices, form, inParts, urlWith } from "./controls.js";
import { card, code, h, link, loaded, muted, switchedOff, table } from "./dom.js";
import { count, localTime } from "./format.js";
import { jobLinksOf, keyOf, placeLink } from "./links.js";
import { isOn } from "./model.js";
import { gapsNote, isMoment, momentOf, watchedFrom } from "./time.js";

const ROWS_SHOWN = 200;
const FEWEST_IN_A_FLOOD = 8;
const LONGEST_PAUSE_IN_A_FLOOD_MS = 300_000;

export const DOWNS = "link_down,link_bounced";

/**
 * Many events of one type that follow each other closely become one group. Every other event is a group of its own.
 * @param {FabricEvent[]} events Oldest first.
 * @returns {FabricEvent[][]} Newest first.
 */
function foldFloods(events) {
  /** @type {FabricEvent[][]} */
  const runs = [];
  /** @type {Map<string, FabricEvent[]>} */
  const runOfType = new Map();
  for (const event of [...events].reverse()) {
    const run = runOfType.get(event.type);
    if (run && Date.parse(run[run.length - 1].time) - Date.parse(event.time) <= LONGEST_PAUSE_IN_A_FLOOD_MS) {
      run.push(event);
    } else {
      runs.push([event]);
      runOfType.set(event.type, runs[runs.length - 1]);
    }
  }
  const groups = runs.flatMap((run) => (run.length >= FEWEST_IN_A_FLOOD ? [run] : run.map((event) => [event])));
  return groups.sort(([a], [b]) => Date.parse(b.time) - Date.parse(a.time));
}

/** A group is known by its oldest event, since it grows at the other end. @type {(group: FabricEvent[]) => string} */
function groupKey(group) {
  const oldest = group[group.length - 1];
  return [oldest.time, oldest.type, keyOf(oldest)].join();
}

/** @type {(group: FabricEvent[]) => Child[]} */
function groupRow(group) {
  const [latest] = group;
  const line = (/** @type {FabricEvent} */ event) =>
    h("p", {}, h("time", {}, localTime(event.time)), " ", placeLink(event, event.summary));
  const what =
    group.length === 1
      ? placeLink(latest, latest.summary)
      : h(
          "details",
          {},
          h("summary", {}, `${count(group.length, "event")} since ${localTime(group[group.length - 1].time)}`),
          inParts(groupKey(group), group, 50, (part) => part.map(line)),
        );
  const pods = [...new Set(group.flatMap((event) => event.pods ?? []))];
  return [h("time", {}, localTime(latest.time)), code(latest.type), what, [jobLinksOf(group), " ", pods.join(", ")]];
}

/** @type {(events: FabricEvent[], size: number) => Child} */
export const eventRows = (events, size) =>
  inParts("events", foldFloods(events), size, (groups) =>
    table(["Time", "Event", "What", "Jobs"], groups.map(groupRow), groups.map(groupKey)),
  );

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
    eventRows(events, ROWS_SHOWN) || nothingSeen(answer, nothing),
    truncated && link(urlWith(route, { since: answer.since ?? "", until: events[0].time }), "Older events"),
    gapsNote(answer),
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function timelineView(model, route) {
  const [match, typedSince, typedUntil, job, type] = ["match", "since", "until", "job", "type"].map(
    (name) => route.parameters.get(name) ?? "",
  );
  const since = momentOf(typedSince);
  const until = momentOf(typedUntil, since);
  // The URL gets the moments, so that it shows the same to someone in another zone, or tomorrow.
  if (since !== typedSince || until !== typedUntil) location.replace(urlWith(route, { since, until }));
  const shown = (/** @type {string} */ text) => (isMoment(text) ? localTime(text) : text);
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
