// Times as people type them, and the time for which an answer holds.

import { h, listed } from "./dom.js";
import { localTime } from "./format.js";

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const GAPS_NAMED = 3;

/** @type {(text: string) => boolean} */
export const isMoment = (text) => /^\d{4}-.*Z$/.test(text) && !Number.isNaN(Date.parse(text));

/** @type {Record<string, number>} */
const UNITS_MS = { s: 1000, m: 60_000, h: HOUR_MS, d: DAY_MS, w: 7 * DAY_MS };

/** In milliseconds, for such as "1h30m" or "2w ago". @type {(text: string) => number | undefined} */
function ageOf(text) {
  if (!/^(\d{1,6}[smhdw])+( ago)?$/i.test(text)) return undefined;
  return [...text.toLowerCase().matchAll(/(\d+)(\w)/g)].reduce(
    (sum, [, number, unit]) => sum + Number(number) * UNITS_MS[unit],
    0,
  );
}

/**
 * Turns an age, or a date or a clock time of the browser's zone, into a moment that means the same everywhere. Other
 * text is left for the exporter, which says what is wrong with it.
 * @param {string} text
 * @param {string} [after] A clock time is the first one after this moment. Without it, it is the latest that has passed.
 * @returns {string}
 */
export function momentOf(text, after = "") {
  const age = ageOf(text);
  if (age !== undefined) return age < Date.now() ? new Date(Date.now() - age).toISOString() : text;
  const [, date, clock] = /^(\d{4}[-/]\d\d?[-/]\d\d?)?(?:T| *)(\d\d?:\d\d(?::\d\d)?)?$/i.exec(text) ?? [];
  if (!date && !clock) return text;
  const anchor = isMoment(after) ? Date.parse(after) : Date.now();
  const [year, month, day] = (date ?? localTime(anchor).slice(0, 10)).split(/[-/]/).map(Number);
  const [hour, minute, second = 0] = (clock ?? "0:00").split(":").map(Number);
  const onDay = (/** @type {number} */ shift) => new Date(year, month - 1, day + shift, hour, minute, second);
  if (onDay(0).getMonth() !== month - 1 || hour > 23 || minute > 59 || second > 59) return text;
  const hasPassed = onDay(0).getTime() <= anchor;
  return onDay(date ? 0 : isMoment(after) ? Number(hasPassed) : -Number(!hasPassed)).toISOString();
}

/** The first moment of an answer's period at which the exporter was watching. @type {(watch: Watch) => string | null} */
export function watchedFrom({ since, watched_since: first, gaps }) {
  return since && gaps[0]?.from !== since ? since : since ? gaps[0].to : first;
}

/** @type {(gap: Gap) => string} */
export const spanOf = ({ from, to }) => `from ${localTime(from)} to ${localTime(to)}`;

/** Says when nobody was watching, the longest time first, so that an empty list is not taken for a quiet one. @type {(watch: Watch) => Child} */
export function gapsNote({ gaps }) {
  const length = (/** @type {Gap} */ { from, to }) => Date.parse(to) - Date.parse(from);
  const spans = [...gaps].sort((a, b) => length(b) - length(a)).map(spanOf);
  const rest = spans.slice(GAPS_NAMED);
  return (
    gaps.length > 0 &&
    h(
      "div",
      { class: "problem unknown" },
      "Nobody was watching ",
      listed(spans.slice(0, GAPS_NAMED)),
      ".",
      rest.length > 0 && h("details", {}, h("summary", {}, `And ${rest.length} shorter`), listed(rest)),
    )
  );
}
