// Joins the topology and the findings into what the views need.

const RANK = { info: 1, warning: 2, critical: 3 };

export const worst = (findings) => findings.reduce((tone, { severity }) => (RANK[severity] > (RANK[tone] ?? 0) ? severity : tone), null);
export const isFault = (tone) => tone === "warning" || tone === "critical";

/** Cables that only the expected topology knows. A finding names the far end, but not its port. */
function missingLinks({ devices, links }, { findings }) {
  const known = new Set(links.flatMap(({ ends }) => ends.map(({ guid, port }) => `${guid}/${port}`)));
  return findings.filter(({ check, guid, port }) => check === "link_missing" && !known.has(`${guid}/${port}`)).map(({ guid, port, peer }) => {
    const named = devices.filter(({ name }) => name === peer);
    return { state: "down", ends: [{ guid, port }, ...(named.length === 1 ? [{ guid: named[0].guid }] : [])] };
  });
}

/**
 * A device gains `ends`, a Map from port number to that end of a link, and `findings`. An end gains `device`, `link`,
 * `peer` (the other end, if known) and `load`. A link gains `findings`.
 */
export function buildModel(topology, report, host) {
  const devices = new Map(topology.devices.map((device) => [device.guid, Object.assign(device, { ends: new Map(), findings: [] })]));
  const links = [];
  for (const link of [...topology.links, ...missingLinks(topology, report)]) {
    link.findings = [];
    link.ends = link.ends.filter((end) => devices.has(end.guid));
    link.ends.forEach((end, index) => {
      Object.assign(end, { device: devices.get(end.guid), link, peer: link.ends[1 - index] });
      if (end.sent_bytes_per_second != null && link.bytes_per_second) end.load = Math.min(1, end.sent_bytes_per_second / link.bytes_per_second);
      if (end.port) end.device.ends.set(end.port, end);
    });
    links.push(link);
  }
  for (const finding of report.findings) {
    const device = devices.get(finding.guid);
    const link = device?.ends.get(finding.port)?.link;
    link?.findings.push(finding);
    for (const touched of new Set(link ? link.ends.map((end) => end.device) : [device])) touched?.findings.push(finding);
  }
  const switches = [...devices.values()].filter((device) => device.type === "SW");
  for (const device of switches) {
    device.neighbours = new Set([...device.ends.values()].map((end) => end.peer?.device).filter((peer) => peer?.type === "SW"));
  }
  for (const device of switches.filter(({ tier }) => tier === null)) {
    // A vanished switch that was cabled to a leaf stood above it; any other stood below its neighbours.
    const lowest = Math.min(...[...device.neighbours].map(({ tier }) => tier ?? Infinity));
    device.tier = lowest === 0 ? 1 : Number.isFinite(lowest) ? lowest - 1 : 0;
  }
  return { ...topology, devices, links, switches, report, host, readAt: Date.now() - report.age_seconds * 1000 };
}

export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function search(model, query) {
  const text = query.trim().toLowerCase();
  const digits = text.replace(/^0x/, "").replaceAll(":", "");
  const lid = Number(text.replace(/^lid[ -]?/, ""));
  const rank = (device) => {
    const name = device.name.toLowerCase();
    if (name === text || (lid > 0 && device.lid === lid)) return 1;
    return name.includes(text) ? 2 : digits.length >= 4 && device.guid.includes(digits) ? 3 : 0;
  };
  const hits = [...model.devices.values()].map((device) => [rank(device), device]).filter(([order]) => order);
  return hits.sort(([a, first], [b, second]) => a - b || byName(first.name, second.name)).map(([, device]) => device);
}
