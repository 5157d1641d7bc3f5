// What the modules at a cable's ends report about themselves.

import { badge, code, facts, h, muted } from "./dom.js";
import { light, percent, ratio, toDbm } from "./format.js";
import { nameOf, portOf } from "./links.js";

/** @type {(monitor: Monitor) => Lane[]} */
function lanesOf({ values, low, high, idle_lanes: idle = [] }) {
  return values.map((value, number) => {
    const isIdle = idle.includes(number);
    return {
      number,
      value,
      low,
      isIdle,
      isOutside: !isIdle && low != null && high != null && (value < low || value > high),
    };
  });
}

/** The lane in use that receives the least light. @type {(ends: CableEnd[]) => Lane | undefined} */
export function weakestLane(ends) {
  const lanes = ends.flatMap((end) => (end.receive_watts ? lanesOf(end.receive_watts) : []));
  return lanes.filter(({ isIdle }) => !isIdle).sort((a, b) => a.value - b.value)[0];
}

/**
 * Each lane as a dot between the module's own limits.
 * @param {string} name
 * @param {Monitor | undefined} monitor
 * @param {(value: number) => string} format
 * @param {(value: number) => number} [scale]
 * @returns {Child}
 */
function gauge(name, monitor, format, scale = (value) => value) {
  if (!monitor) return null;
  const { low, high } = monitor;
  const lanes = lanesOf(monitor);
  const reading = (/** @type {Lane} */ { number, value, isIdle, isOutside }) =>
    h(
      "span",
      { class: isOutside && "warning" },
      lanes.length > 1 && h("small", {}, `lane ${number} `),
      isIdle ? "unused" : format(value),
    );
  const head = [
    h("b", {}, name, " ", lanes.some(({ isOutside }) => isOutside) && badge("warning", "outside its limits")),
    h("div", { class: "lanes" }, lanes.map(reading)),
  ];
  if (low == null || high == null) return h("div", { class: "gauge" }, head);
  const position = (/** @type {number} */ value) =>
    Math.max(0, Math.min(1, 0.15 + (0.7 * (scale(value) - scale(low))) / (scale(high) - scale(low))));
  const dot = (/** @type {Lane} */ { value, isIdle, isOutside }) =>
    !isIdle && h("i", { class: isOutside ? "warning" : "ok", style: `left: ${percent(position(value))}` });
  return h(
    "div",
    { class: "gauge" },
    head,
    h("div", { class: "track" }, lanes.map(dot)),
    h("small", { class: "limits" }, h("span", {}, format(low)), h("span", {}, format(high))),
  );
}

/** @type {(end: CableEnd) => Child} */
function moduleView(end) {
  const title = end.device
    ? h("bdi", {}, end.netdev || end.device)
    : [h("bdi", {}, nameOf(end)), ` ${portOf(end, end.port)}`];
  return h(
    "div",
    { class: "module" },
    h("h3", {}, "At ", title),
    facts({
      Vendor: end.vendor,
      Part: end.part_number,
      "Serial number": end.serial_number && code(end.serial_number),
      "Firmware of its device": end.firmware,
    }),
    facts({
      FEC: end.phy?.fec,
      "Bit errors before FEC": ratio(end.phy?.raw_ber),
      "After FEC": ratio(end.phy?.effective_ber),
      "Highest FEC bin": end.phy?.fec_highest_bin,
    }),
    gauge("Received light", end.receive_watts, light, toDbm),
    gauge("Sent light", end.transmit_watts, light, toDbm),
    gauge("Temperature", end.celsius, (value) => `${Math.round(value)} °C`),
  );
}

/** @type {(cable: Cable) => Child} */
export function opticsView(cable) {
  const ends = cable.ends.filter((end) => end.phy || end.serial_number || end.vendor);
  if (!ends.length) return muted("No end has reported its module.");
  return [
    cable.state === "down" && muted("The link is down. These are the last known values."),
    facts({ Type: cable.type, Length: cable.length_meters != null && `${cable.length_meters} m` }),
    h("div", { class: "pair" }, ends.map(moduleView)),
  ];
}
