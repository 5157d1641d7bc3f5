// What happened, newest first.

import { use } from "./api.js";
import { card, code, form, h, loaded, muted, switchedOff, table } from "./dom.js";
import { count, localTime } from "./format.js";
import { jobLinks, placeLink } from "./links.js";
import { isOn } from "./model.js";

const EVENTS_SHOWN = 300;

/** @type {(parameters: Record<string, string>, limit: number) => Child} */
export function eventsTable(parameters, limit) {
  return loaded(use("api/v1/events", parameters), (/** @type {Events} */ { events, truncated }) => {
    const rows = events.slice(-limit).reverse().map((event) => [h("time", {}, localTime(event.time)), code(event.type), placeLink(event, event.summary), jobLinks(event.jobs)]);
    return [table(["Time", "Event", "What", "Jobs"], rows) || muted("Nothing happened in that time."),
      events.length > limit && muted(`The latest ${limit} of ${truncated ? "more than " : ""}${count(events.length, "event")}.`)];
  });
}

/**
 * The table shows the browser's time, and the exporter would read a bare time in its own zone.
 * @param {string} text
 * @returns {string}
 */
function inOurZone(text) {
  const [, day, clock] = /^(\d{4}-\d\d-\d\d)?[ T]?(\d\d?:\d\d(?::\d\d)?)?$/.exec(text) ?? [];
  if (!day && !clock) return text;
  const moment = new Date(`${day ?? localTime(Date.now()).slice(0, 10)}T${(clock ?? "00:00").replace(/^\d:/, "0$&")}`);
  if (!day && moment.getTime() > Date.now()) moment.setDate(moment.getDate() - 1);
  return Number.isNaN(moment.getTime()) ? text : moment.toISOString();
}

/** @type {(model: Model, route: Route) => Child} */
export function timelineView(model, route) {
  const [match, since, until, job] = ["match", "since", "until", "job"].map((name) => route.parameters.get(name) ?? "");
  return card("Timeline", muted(`Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`),
    form(route, { match: ["Place", "leaf0003/7"], since: ["Since", "24h, or 02:30"], until: ["Until", "now"], job: ["Job", "any"] }, "Filter"),
    eventsTable({ match, since: inOurZone(since) || (until || job ? "" : "24h"), until: inOurZone(until), job }, EVENTS_SHOWN),
    !isOn(model, "state.directory") && switchedOff("events from before a restart", "--state.directory"));
}
