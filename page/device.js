// One switch or adapter: its ports as a front panel, and as a table.

import { answerCard, exactName, forgottenHere } from "./answer.js";
import { choices, urlWith } from "./controls.js";
import { MARKS, badge, card, code, facts, h, link, loadBar, muted, notice, switchedOff, table } from "./dom.js";
import { findingRows } from "./findings.js";
import { bitRate, compact, count, percent, waitShare } from "./format.js";
import { cableLink, cableUrl, deviceLink, nameOf, viewUrl } from "./links.js";
import { findDevice, hostEnds, isLost, reads, stateOf, stateWords, toneOf, whyNoFabric, worst } from "./model.js";

export const TYPES = { SW: "Switch", CA: "Adapter", RT: "Router" };

/** What fits on a port. @type {Record<string, string>} */
const SHORT_STATES = { initializing: "init", silent: "mute", unknown: "n/a" };

/** @type {Record<string, string>} */
const LEGENDS = {
  state:
    "A dashed port is empty. One that is down has had a cable, or should have one. “init” waits for the subnet manager, “mute” has a peer that does not answer, and “n/a” was not read.",
  load: "The share of its rate that each port sends. A dash is a port without two readings.",
  errors: "The errors of both ends within the findings' window. A dash is a port without two readings.",
};

/**
 * Each gives a port's tone or share, and the text that says the same without colour.
 * @type {Record<string, (end?: End) => {tone?: Tone, share?: number, text: string}>}
 */
const COLOURINGS = {
  state(end) {
    if (!end) return { tone: "unknown", text: "empty" };
    const tone = toneOf(end.link);
    const word = SHORT_STATES[stateOf(end.link)] ?? stateOf(end.link);
    return { tone, text: tone === "unknown" ? word : `${MARKS[tone]} ${word}` };
  },
  load: (end) => (end?.load == null ? { tone: "unknown", text: "–" } : { share: end.load, text: percent(end.load) }),
  errors: (end) => ({
    tone: end?.link.errors == null ? "unknown" : end.link.errors ? "warning" : "ok",
    text: compact(end?.link.errors) ?? "–",
  }),
};

/** @type {(device: Device) => Child} */
export function deviceBadge(device) {
  if (isLost(device)) return badge("critical", device.state === "silent" ? "silent" : "lost");
  const tone = worst(device.findings);
  return tone && badge(tone, count(device.findings.length, "finding"));
}

/** What to show in place of a device that is not known. @type {(model: Model, guid: string) => Child} */
export function noSuchDevice(model, guid) {
  if (!guid) return notice("Which device?", "The address names none. Search for one, or choose one on the map.");
  if (forgottenHere()) return notice("Forgotten", `The exporter no longer expects ${guid} on the fabric.`);
  return model.devices.size
    ? notice(
        "Unknown device",
        `The fabric has no device with the port GUID ${guid}. `,
        link(viewUrl("search", { q: guid }), "Search for it"),
      )
    : notice("The fabric was not read", `Nothing is known of ${guid}, as ${whyNoFabric(model)}.`);
}

/** @type {(end?: End) => Child} */
const peerOf = (end) => end?.peer && deviceLink(end.peer.device, end.peer.port);

/** @type {(device: Device, number: number) => Child[]} */
function portRow(device, number) {
  const end = device.ends.get(number);
  const label = device.port_labels?.[number];
  if (!end) return [number, label, h("span", { class: "muted" }, "empty")];
  return [
    link(cableUrl(device.guid, number), number),
    label,
    badge(toneOf(end.link), stateWords(end.link)),
    peerOf(end),
    end.link.rate,
    bitRate(end.sent_bytes_per_second),
    bitRate(end.peer?.sent_bytes_per_second),
    loadBar(end.load),
    waitShare(end.wait_share),
    compact(end.link.errors),
  ];
}

/** @type {(device: Device, numbers: number[], route: Route) => Child} */
function frontPanel(device, numbers, route) {
  const { parameters } = route;
  const selected = Number(parameters.get("port"));
  const colouring = Object.keys(COLOURINGS).find((name) => name === parameters.get("colour")) ?? "state";

  const socket = (/** @type {number} */ number) => {
    const end = device.ends.get(number);
    const { tone, share, text } = COLOURINGS[colouring](end);
    const title = `Port ${number}${device.port_labels?.[number] ? ` (label ${device.port_labels[number]})` : ""}: ${text}${end?.peer ? `, to ${nameOf(end.peer.device)}` : ""}`;
    const isSelected = number === selected && "true";
    return h(
      "a",
      {
        class: `port ${tone ?? ""} ${end ? "" : "vacant"}`,
        href: urlWith(route, { port: String(number) }),
        title,
        "aria-label": title,
        "aria-current": isSelected,
        "data-reveal": isSelected,
        style: share != null && `--share: ${percent(share)}`,
      },
      device.port_labels?.[number] ?? number,
      h("small", {}, text),
    );
  };
  const colourings = choices(route, "colour", "Show", { state: "State", load: "Load", errors: "Errors" });
  const end = device.ends.get(selected);
  const details = () =>
    facts({
      Port: selected,
      Label: device.port_labels?.[selected],
      State: end ? stateWords(end.link) : "empty",
      Peer: peerOf(end),
      Rate: end?.link.rate,
      Sending: bitRate(end?.sent_bytes_per_second),
      Receiving: bitRate(end?.peer?.sent_bytes_per_second),
      "Recent errors": compact(end?.link.errors),
      Cable: end && link(cableUrl(device.guid, selected), "All about it"),
    });
  return card(
    "Front panel",
    colourings,
    h("div", { class: "scroll" }, h("div", { class: "panel" }, numbers.map(socket))),
    muted(h("small", {}, LEGENDS[colouring])),
    numbers.includes(selected)
      ? details()
      : muted(
          parameters.has("port")
            ? `It has no port ${parameters.get("port")}; its ports are 1 to ${numbers.length}.`
            : "Choose a port to see its peer.",
        ),
  );
}

/** @type {(model: Model, device: Device) => Child} */
function healthCard(model, { hardware }) {
  const isRead = reads(model, "switch_hardware");
  if (!hardware)
    return card(
      "Health",
      null,
      isRead
        ? muted("This switch has not reported its temperature, fans or power.")
        : switchedOff("temperature, fans and power", "--collector.hardware"),
    );
  const status = (/** @type {string} */ text) => text && badge(text === "OK" ? "ok" : "warning", text);
  const speeds = Object.values(hardware.fan_rpm);
  return card(
    "Health",
    null,
    facts({
      Temperature:
        hardware.celsius != null &&
        `${hardware.celsius} °C${hardware.limit_celsius ? `, limit ${hardware.limit_celsius}` : ""}`,
      Fans: status(hardware.fan_status),
      "Slowest fan": speeds.length > 0 && `${Math.min(...speeds)} rpm`,
      ...Object.fromEntries(
        Object.entries(hardware.power_supplies).map(([name, text]) => [`Power supply ${name}`, status(text)]),
      ),
      Model: hardware.part_number,
      "Serial number": hardware.serial_number,
      Firmware: hardware.firmware,
    }),
  );
}

/** @type {(model: Model, route: Route) => Child} */
export function deviceView(model, route) {
  const { subject } = route;
  const device = findDevice(model, subject);
  if (!device) return noSuchDevice(model, subject);
  const isSwitch = device.type === "SW";
  const cabled = [...device.ends.keys()].sort((a, b) => a - b);
  const numbers = isSwitch
    ? Array.from({ length: device.ports ?? Math.max(0, ...cabled) }, (_, index) => index + 1)
    : cabled;
  const lost = hostEnds(device).flatMap(({ peer, port }) =>
    peer && isLost(peer.device) ? [[deviceLink(peer.device), cableLink(device, port), badge("critical", "lost")]] : [],
  );
  const switches = [...device.ends.values()].flatMap(({ peer }) =>
    !isSwitch && peer && isLost(peer.device) ? peer.device.findings.filter(({ port }) => !port) : [],
  );
  const silenced = model.report.silenced.filter(
    ({ guid, peer_guid: peer }) => device.guid === guid || device.guid === peer,
  );
  return [
    card(
      [h("bdi", {}, nameOf(device)), " ", isLost(device) && deviceBadge(device)],
      h(
        "nav",
        {},
        link(viewUrl("timeline", { match: device.guid }), "Timeline"),
        isSwitch
          ? link(viewUrl("", { show: device.guid }), "On the map")
          : link(viewUrl("path", { from: nameOf(device) }), "Path from here"),
      ),
      facts({ Type: TYPES[device.type], GUID: code(device.guid), LID: device.lid }),
      findingRows([...switches, ...device.findings, ...silenced]),
    ),
    lost.length > 0 &&
      card(
        `${count(lost.length, "adapter is", "adapters are")} lost`,
        null,
        table(["Adapter", "Was at", "State"], lost),
      ),
    isSwitch && frontPanel(device, numbers, route),
    isSwitch && device.state !== "vanished" && healthCard(model, device),
    card(
      "Ports",
      !isSwitch &&
        !reads(model, "adapter_counters") &&
        muted("As the switch counts them; its own counters need ", code("--collector.hca")),
      table(
        [
          "Port",
          "Label",
          "State",
          "Peer",
          "Rate",
          "#Sending",
          "#Receiving",
          "#Load",
          "#Time spent waiting",
          "#Recent errors",
        ],
        numbers.map((number) => portRow(device, number)),
      ),
    ),
    answerCard(model, exactName(model, device), silenced),
  ];
}
