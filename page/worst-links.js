// The links of a period, worst first.

import { urlOf, use } from "./api.js";
import { chart } from "./chart.js";
import { choices, form, pager } from "./controls.js";
import { badge, card, code, h, loadBar, loaded, muted, notice, switchedOff, table } from "./dom.js";
import { compact, count, localTime } from "./format.js";
import { PERIODS, countPlot, historyView, lightPlot } from "./link-history.js";
import { jobLinks, keyOf, linkName, placeLink } from "./links.js";
import { isOn } from "./model.js";
import { gapsNote, watchedFrom } from "./time.js";

const LINKS_SHOWN = 25;
const ORDERS = {
  worst: "worst",
  downs: "link-downs",
  errors: "errors",
  light: "light",
  days: "days left",
  load: "load",
  name: "name",
};

/** @type {(value: Child, plot?: Plot) => Child} */
const withChart = (value, plot) =>
  value != null &&
  h(
    "div",
    { class: "trend" },
    plot && plot.series[0].points.length > 0 && chart({ ...plot, isSmall: true }),
    h("span", {}, value),
  );

/** @type {(record: LinkRecord, answer: LinkRecords, now: number, since: string) => Child[]} */
function recordRow(record, answer, now, since) {
  const { receive_dbm_last: dbm, days_to_limit: days, state } = record;
  return [
    [placeLink(record, linkName(record), since), state && state !== "up" && [" ", badge("unknown", state)]],
    withChart(record.downs ?? "not read", countPlot(record, answer, now, "downs")),
    withChart(compact(record.errors) ?? "not read", countPlot(record, answer, now, "errors")),
    withChart(dbm == null ? null : `${dbm.toFixed(1)} dBm`, lightPlot(record, answer, now)),
    days != null && Math.ceil(days),
    loadBar(record.load),
    record.serial_number && code(record.serial_number),
    jobLinks(record.jobs),
  ];
}

/** @type {(route: Route, answer: LinkRecords, now: number) => Child} */
function listView(route, answer, now) {
  const { links, total } = answer;
  const headings = [
    "Link",
    "#Link-downs",
    "#Errors",
    "#Weakest light",
    "#Days left",
    "#Highest load",
    "Serial number",
    "Jobs",
  ];
  return [
    table(
      headings,
      links.map((record) => recordRow(record, answer, now, route.parameters.get("since") ?? "")),
      links.map(keyOf),
    ),
    pager(route, total, LINKS_SHOWN),
    total === 1
      ? historyView(answer, now)
      : [muted(`${count(total, "link")} seen since ${localTime(watchedFrom(answer) ?? now)}.`), gapsNote(answer)],
  ];
}

/** @type {(model: Model, route: Route) => Child} */
export function worstLinksView(model, route) {
  if (model.report.dump) return notice("Worst links", "A dump is one moment, and has no history.");
  if (!isOn(model, "state.directory"))
    return card("Worst links", null, switchedOff("a record of each link", "--state.directory"));
  const [match, since, sort, offset] = ["match", "since", "sort", "offset"].map(
    (name) => route.parameters.get(name) ?? "",
  );
  const records = use("api/v1/links", { match, since, sort, offset, worst: String(LINKS_SHOWN), history: "1" });
  const download = h(
    "a",
    { href: urlOf("api/v1/links", { match, since, sort, format: "csv" }).href, download: "links.csv" },
    "Download as CSV",
  );
  return card(
    "Worst links",
    download,
    form(route, { match: ["At", "A place or a serial number"] }, "Filter"),
    h(
      "div",
      { class: "card-head" },
      choices(route, "since", "Period", PERIODS),
      choices(route, "sort", "Sort by", ORDERS),
    ),
    loaded(records, (answer) => listView(route, answer, model.loadedAt)),
  );
}
