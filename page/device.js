// One switch or adapter: its ports as a front panel, and as a table.

import { MARKS, badge, bitRate, card, compact, deviceLink, facts, h, loadBar, muted, nameOf, percent, table } from "./dom.js";
import { findingRows } from "./findings.js";
import { worst } from "./model.js";

export const TYPES = { SW: "Switch", CA: "Adapter", RT: "Router" };

function stateOf(end) {
  const tone = end && worst(end.link.findings);
  if (end?.link.state === "active") return { tone: tone ?? "ok", word: "up" };
  return { tone: tone ?? "unknown", word: end ? end.link.state : "empty" };
}

// Each gives a port's tone or share, and the text that says the same without colour.
const COLOURINGS = {
  state(end) {
    const { tone, word } = stateOf(end);
    return { tone, text: tone === "unknown" ? word.slice(0, 6) : `${MARKS[tone]} ${word.slice(0, 4)}` };
  },
  load: (end) => (end?.load == null ? { tone: "unknown", text: "–" } : { share: end.load, text: percent(end.load) }),
  errors(end) {
    if (end?.recent_errors == null) return { tone: "unknown", text: "–" };
    return { tone: end.recent_errors ? "warning" : "ok", text: compact(end.recent_errors) };
  },
};

const peerOf = (end) => (end?.peer ? deviceLink(end.peer.device, end.peer.port) : null);

function portFacts(number, end) {
  return facts({
    "Port": String(number),
    "State": stateOf(end).word,
    "Peer": peerOf(end),
    "Rate": end?.link.rate,
    "Sending": bitRate(end?.sent_bytes_per_second),
    "Receiving": bitRate(end?.peer?.sent_bytes_per_second),
    "Recent errors": end?.recent_errors?.toLocaleString("en"),
  });
}

function portRow(device, number) {
  const end = device.ends.get(number);
  const { tone, word } = stateOf(end);
  const wait = end?.wait_ticks_per_second;
  return [String(number), end ? badge(tone, word) : h("span", { class: "muted" }, word), peerOf(end), end?.link.rate,
    bitRate(end?.sent_bytes_per_second), loadBar(end?.load), wait == null ? null : compact(wait), end?.recent_errors?.toLocaleString("en")];
}

export function deviceView(model, guid, parameters) {
  const device = model.devices.get(guid);
  if (!device) return card("Unknown device", null, muted(`The fabric has no device ${guid}.`));
  const selected = Number(parameters.get("port")) || null;
  const colouring = Object.hasOwn(COLOURINGS, parameters.get("colour")) ? parameters.get("colour") : "state";
  const url = (changes) => `#/device/${guid}?${new URLSearchParams({ ...Object.fromEntries(parameters), ...changes })}`;
  const whole = device.type === "SW" && device.ports;
  const numbers = whole ? Array.from({ length: device.ports }, (_, index) => index + 1) : [...device.ends.keys()].sort((a, b) => a - b);

  const socket = (number) => {
    const end = device.ends.get(number);
    const { tone, share, text } = COLOURINGS[colouring](end);
    const title = `Port ${number}: ${text}${end?.peer ? `, to ${nameOf(end.peer.device)}` : ""}`;
    const attributes = { class: `port ${tone ?? ""}`, href: url({ port: number }), title, "aria-label": title, "aria-current": number === selected && "true" };
    return h("a", { ...attributes, "--share": share != null && percent(share) }, String(number), h("small", {}, text));
  };
  const choices = h("nav", { "aria-label": "Colour ports by" }, Object.keys(COLOURINGS).map((name) =>
    h("a", { href: url({ colour: name }), "aria-current": name === colouring && "true" }, name[0].toUpperCase() + name.slice(1))));

  return [
    card(h("bdi", {}, nameOf(device)), device.state !== "present" && badge("critical", device.state),
      facts({ Type: TYPES[device.type], GUID: h("code", {}, guid), LID: device.lid?.toString() }), findingRows(device.findings)),
    whole && card("Front panel", choices, h("div", { class: "scroll" }, h("div", { class: "panel" }, numbers.map(socket))),
      selected ? portFacts(selected, device.ends.get(selected)) : muted("Choose a port to see its peer.")),
    card("Ports", null, table(["Port", "State", "Peer", "Rate", "#Sending", "#Load", "#Wait, ticks/s", "#Recent errors"], numbers.map((number) => portRow(device, number)))),
  ];
}
