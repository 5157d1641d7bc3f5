// Times as people type them, and the time for which an answer holds.

import { h, listed } from "./dom.js";
import { localTime } from "./format.js";

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const GAPS_NAMED = 3;

/** @type {(text: string) => boolean} */
export const isMoment = (text) => /^\d{4}-.*Z$/.test(text) && !Number.isNaN(Date.parse(text));

/**
 * Turns a date or a clock time of the browser's zone into a moment that means the same everywhere. Other text, such
 * as "24h", is left for the exporter to read.
 * @param {string} text
 * @param {string} [after] A clock time is the first one after this moment. Without it, it is the latest that has passed.
 * @returns {string}
 */
export function momentOf(text, after = "") {
  const [, day, clock] = /^(\d{4}-\d\d-\d\d)?[ T]?(\d\d?:\d\d(?::\d\d)?)?$/.exec(text) ?? [];
  if (!day && !clock) return text;
  const anchor = isMoment(after) ? Date.parse(after) : Date.now();
  const moment = new Date(`${day ?? localTime(anchor).slice(0, 10)}T${(clock ?? "00:00").replace(/^\d:/, "0$&")}`);
  if (!day && isMoment(after) && moment.getTime() <= anchor) moment.setDate(moment.getDate() + 1);
  if (!day && !isMoment(after) && moment.getTime() > anchor) moment.setDate(moment.getDate() - 1);
  return Number.isNaN(moment.getTime()) ? text : moment.toISOString();
}

/** The first moment of an answer's period at which the exporter was watching. @type {(watch: Watch) => string | null} */
export function watchedFrom({ since, watched_since: first, gaps }) {
  return since && gaps[0]?.from !== since ? since : since ? gaps[0].to : first;
}

/** Says when nobody was watching, so that an empty list is not taken for a quiet time. @type {(watch: Watch) => Child} */
export function gapsNote({ gaps }) {
  const spans = gaps.map(({ from, to }) => `from ${localTime(from)} to ${localTime(to)}`).reverse();
  const rest = spans.slice(GAPS_NAMED);
  return (
    gaps.length > 0 &&
    h(
      "div",
      { class: "problem unknown" },
      "Nobody was watching ",
      listed(spans.slice(0, GAPS_NAMED)),
      ".",
      rest.length > 0 && h("details", {}, h("summary", {}, `And ${rest.length} more`), listed(rest)),
    )
  );
}
