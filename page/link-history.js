// One link's light, errors and link-downs over time.

import { use } from "./api.js";
import { chart } from "./chart.js";
import { choices } from "./controls.js";
import { card, h, loaded, muted, switchedOff, table } from "./dom.js";
import { count, localTime, ratio, toDbm } from "./format.js";
import { isOn } from "./model.js";
import { weakestLane } from "./optics.js";
import { DAY_MS, HOUR_MS, gapsNote, watchedFrom } from "./time.js";

export const PERIODS = { "7d": "7 days", "24h": "24 hours", "30d": "30 days", "90d": "90 days" };

const LONGEST_FORECAST_DAYS = 30;
const NEAR_LIMIT_DB = 2;

/** The time that a chart covers, and in it the middle of each period. @type {(record: LinkRecord, watch: Watch, now: number) => Timed} */
function timed({ history = [] }, watch, now) {
  const watched = Date.parse(watchedFrom(watch) ?? "") || now;
  const periods = history.map((period) => {
    const start = Date.parse(period.time);
    return { ...period, x: (Math.max(start, watched) + Math.min(now, start + period.hours * HOUR_MS)) / 2 };
  });
  periods.sort((a, b) => a.x - b.x);
  return { from: Math.min(watched, now - HOUR_MS, periods[0]?.x ?? now), to: now, periods };
}

/** @type {(record: LinkRecord, watch: Watch, now: number, key: "downs" | "errors") => Plot} */
export function countPlot(record, watch, now, key) {
  const { from, to, periods } = timed(record, watch, now);
  const label = key === "downs" ? "Link-downs" : "Errors";
  const points = periods.flatMap((period) => (period[key] ? [{ x: period.x, y: period[key] }] : []));
  return {
    from,
    to,
    unit: label,
    description: `${label}: ${record[key]}`,
    series: [{ label, points, style: "bars", colour: key === "downs" ? "critical" : "warning" }],
  };
}

/** With the module's limit and the forecast, where they are known. @type {(record: LinkRecord, watch: Watch, now: number) => Plot | undefined} */
export function lightPlot(record, watch, now) {
  const { receive_dbm_last: latest, days_to_limit: days } = record;
  if (latest == null) return undefined;
  const { from, periods } = timed(record, watch, now);
  const points = periods.flatMap(({ x, receive_dbm_last: y }) => (y == null ? [] : [{ x, y }]));
  if (record.state === "up") points.push({ x: now, y: latest });
  /** @type {Series[]} */
  const series = [{ label: "Weakest lane", points, style: "line", colour: "accent" }];
  let description = `Light: ${latest.toFixed(1)} dBm`;
  let to = now;
  const low = weakestLane(record.ends ?? [])?.low;
  if (low != null) {
    const limit = toDbm(low);
    description += `, limit ${limit.toFixed(1)} dBm`;
    if (days) {
      const ahead = Math.min(days, LONGEST_FORECAST_DAYS);
      to += ahead * DAY_MS;
      description += `, reached in about ${count(Math.ceil(days), "day")}`;
      series.push({
        label: "Forecast",
        points: [
          { x: now, y: latest },
          { x: to, y: latest + ((limit - latest) * ahead) / days },
        ],
        style: "dashes",
        colour: "warning",
      });
    }
    // A limit that is far away would flatten the line.
    const lowest = Math.min(...series.flatMap((each) => each.points.map(({ y }) => y)));
    if (lowest - limit < NEAR_LIMIT_DB)
      series.push({
        label: "The module's limit",
        points: [from, to].map((x) => ({ x, y: limit })),
        style: "dashes",
        colour: "critical",
      });
  }
  return { from, to, unit: "dBm", description, series };
}

/** What a vendor asks for, beside the modules' own data. @type {(record: LinkRecord) => Child} */
function datedValues({ history = [] }) {
  const rows = history.map((period) => [
    h("time", {}, localTime(period.time)),
    period.hours,
    period.receive_dbm_last?.toFixed(2),
    ratio(period.symbol_ber),
    period.celsius?.toFixed(0),
    period.errors,
    period.downs,
  ]);
  const headings = ["From", "#Hours", "#Light, dBm", "#Symbol BER", "#°C", "#Errors", "#Link-downs"];
  return (
    rows.length > 0 && h("details", {}, h("summary", {}, "The values by date, for a ticket"), table(headings, rows))
  );
}

/** @type {(answer: LinkRecords, now: number) => Child} */
export function historyView(answer, now) {
  const [record] = answer.links;
  if (!record) return muted("No link has been seen here.");
  const figure = (/** @type {Plot | undefined} */ plot) =>
    plot && h("figure", {}, h("figcaption", {}, plot.description), plot.series[0].points.length > 0 && chart(plot));
  const counts =
    record.errors == null
      ? muted("Its counters are not read.")
      : [figure(countPlot(record, answer, now, "errors")), figure(countPlot(record, answer, now, "downs"))];
  return [
    record.fault_follows &&
      h(
        "p",
        { class: "problem warning" },
        record.fault_follows === "cable"
          ? "The fault has moved with the cable."
          : "The fault has stayed with the port.",
      ),
    h("div", { class: "figures" }, figure(lightPlot(record, answer, now)), counts),
    muted(
      `Since ${localTime(watchedFrom(answer) ?? now)}.`,
      record.reboot_downs ? ` ${count(record.reboot_downs, "link-down")} in reboots left out.` : "",
    ),
    datedValues(record),
    gapsNote(answer),
  ];
}

/** @type {(model: Model, route: Route, match: string) => Child} */
export function historyCard(model, route, match) {
  if (model.report.dump) return null;
  if (!isOn(model, "state.directory"))
    return card("Over time", null, switchedOff("its light, errors and link-downs over time", "--state.directory"));
  const records = use("api/v1/links", { match, since: route.parameters.get("since") ?? "" });
  return card(
    "Over time",
    choices(route, "since", "Period", PERIODS),
    loaded(records, (answer) => historyView(answer, model.loadedAt)),
  );
}
