// Where things lead.

import { h, link, listed } from "./dom.js";

const JOBS_NAMED = 8;

/** Empty parameters are left out. @type {(view: string, parameters: Record<string, string>) => string} */
export const viewUrl = (view, parameters) =>
  `#/${view}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;
/** @type {(guid: string, port?: number | null) => string} */
export const deviceUrl = (guid, port) => `#/device/${guid}${port ? `?port=${port}` : ""}`;
/** @type {(guid: string, port: number) => string} */
export const cableUrl = (guid, port) => `#/cable/${guid}/${port}`;
/** @type {(host: string) => string} */
export const hostUrl = (host) => viewUrl("hosts", { host });
/** @type {(device: Named) => string} */
export const nameOf = (device) => device.display_name || device.name || device.guid;
/** For a narrow box. Of devices with one name, only the end of the GUID differs. @type {(device: Device) => string} */
export const shortNameOf = (device) => (device.tag ? `…${device.tag}` : nameOf(device));
/** With what the front panel shows, where that is not the number. @type {(port: number | null, label?: string) => string} */
export const portText = (port, label) => `port ${port}${label ? ` (label ${label})` : ""}`;
/** @type {(device: Named, port: number) => string} */
export const portOf = (device, port) => portText(port, device.port_labels?.[port] ?? device.port_label);
/** @type {(device: Named, port?: number | null) => VNode} */
export const deviceLink = (device, port) =>
  link(deviceUrl(device.guid, port), h("bdi", {}, nameOf(device)), port ? ` ${portOf(device, port)}` : "");
/** @type {(device: Named, port: number) => VNode} */
export const cableLink = (device, port) =>
  link(cableUrl(device.guid, port), h("bdi", {}, nameOf(device)), ` ${portOf(device, port)}`);
/** @type {(id: string) => VNode} */
export const jobLink = (id) => link(viewUrl("jobs", { id }), id);
/** @type {(ids?: string[]) => Child} */
export function jobLinks(ids = []) {
  const rest = ids.slice(JOBS_NAMED);
  const more =
    rest.length > 0 && h("details", {}, h("summary", {}, `and ${rest.length} more`), listed(rest.map(jobLink)));
  return ids.length > 0 && [listed(ids.slice(0, JOBS_NAMED).map(jobLink)), more];
}

/** Each job that these events name, once. @type {(events: FabricEvent[]) => Child} */
export const jobLinksOf = (events) => jobLinks([...new Set(events.flatMap(({ jobs }) => jobs))]);

/** Names one port of a switch or an adapter, here or on the fabric. @type {(place: Place) => string} */
export const keyOf = (place) => [place.guid, place.port, place.device, place.netdev].join();

/** Both ends of a link, as in "leaf0001 port 2 to node00005 mlx5_0". @type {(place: Place) => string} */
export function linkName(place) {
  const near = place.device
    ? [place.host ?? (place.name || "This host's"), place.device, place.netdev].filter(Boolean).join(" ")
    : `${nameOf(place)} ${portText(place.port, place.port_label)}`;
  return place.peer ? `${near} to ${place.peer_display_name ?? place.peer}` : near;
}

/** Names that the exporter knows, for one that it does not. @type {(names: string[] | undefined, urlFor: (name: string) => string) => Child} */
export const suggestions = (names = [], urlFor) =>
  names.length > 0 &&
  h("p", {}, "Did you mean ", listed(names.map((name) => link(urlFor(name), h("bdi", {}, name)))), "?");

/**
 * The text of a finding or an event, as a link to its adapter, cable or device.
 * @param {{guid: string, port: number | null, device?: string, host?: string} | null} place
 * @param {string} text
 * @param {string} [since] The period that a cable's charts are to show.
 * @returns {VNode}
 */
export function placeLink(place, text, since) {
  const { guid, port, device, host } = place ?? {};
  // A host that only a log names has no GUID, and no page.
  const href = host
    ? guid && hostUrl(host)
    : device
      ? viewUrl("host", { device })
      : guid && (port ? cableUrl(guid, port) + (since ? `?${new URLSearchParams({ since })}` : "") : deviceUrl(guid));
  const [, where, what = ""] = /^(.*?(?:: |$))(.*)/s.exec(text) ?? [];
  return h(href ? "a" : "span", { class: "summary", href: href || null }, where, h("span", {}, what));
}

/** The form that silences just this finding. @type {(finding: Finding) => string} */
export function silenceUrl({ guid, port, device, host, check }) {
  const match =
    host || device ? [host, device].filter(Boolean).join(" ") : [guid, guid && port].filter(Boolean).join("/");
  return viewUrl("silences", { match, checks: check });
}
