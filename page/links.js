// Where things lead.

import { h, link, listed } from "./dom.js";

/** @type {(view: string, parameters: Record<string, string>) => string} */
export const viewUrl = (view, parameters) => `#/${view}?${new URLSearchParams(parameters)}`;
/** @type {(guid: string, port?: number | null) => string} */
export const deviceUrl = (guid, port) => `#/device/${guid}${port ? `?port=${port}` : ""}`;
/** @type {(guid: string, port: number) => string} */
export const cableUrl = (guid, port) => `#/cable/${guid}/${port}`;
/** @type {(device: Named) => string} */
export const nameOf = (device) => device.display_name || device.name || device.guid;
/** With what the front panel shows, where that is not the number. @type {(port: number | null, label?: string) => string} */
export const portText = (port, label) => `port ${port}${label ? ` (label ${label})` : ""}`;
/** @type {(device: Named, port: number) => string} */
export const portOf = (device, port) => portText(port, device.port_labels?.[port] ?? device.port_label);
/** @type {(device: Named, port?: number | null) => VNode} */
export const deviceLink = (device, port) => link(deviceUrl(device.guid, port), h("bdi", {}, nameOf(device)), port ? ` ${portOf(device, port)}` : "");
/** @type {(device: Named, port: number) => VNode} */
export const cableLink = (device, port) => link(cableUrl(device.guid, port), h("bdi", {}, nameOf(device)), ` ${portOf(device, port)}`);
/** @type {(id: string) => VNode} */
export const jobLink = (id) => link(viewUrl("jobs", { id }), id);
/** @type {(ids?: string[]) => Child} */
export const jobLinks = (ids = []) => ids.length > 0 && [listed(ids.slice(0, 8).map(jobLink)), ids.length > 8 && ` and ${ids.length - 8} more`];

/**
 * The text of a finding or an event, as a link to its adapter, cable or device.
 * @param {{guid: string, port: number | null, device?: string} | null} place
 * @param {string} text
 * @returns {VNode}
 */
export function placeLink(place, text) {
  const { guid, port, device } = place ?? {};
  const href = device ? viewUrl("host", { device }) : guid && (port ? cableUrl(guid, port) : deviceUrl(guid));
  const [, where, what = ""] = /^(.*?(?:: |$))(.*)/s.exec(text) ?? [];
  return h(href ? "a" : "span", { class: "summary", href: href || null }, where, h("span", {}, what));
}
