// Joins the topology and the findings into what the views need.

/** @type {Tone[]} */
const BY_SEVERITY = ["critical", "warning", "info"];
const TOP_LINKS = 8;

/** @type {(findings: Finding[]) => Tone | undefined} */
export const worst = (findings) => BY_SEVERITY.find((tone) => findings.some(({ severity }) => severity === tone));
/** Warning or critical. @type {(findings: Finding[]) => Tone | undefined} */
export const faultOf = (findings) => worst(findings.filter(({ severity }) => severity !== "info"));
/** @type {(link: Link) => Tone} */
export const toneOf = (link) =>
  worst(link.findings) ?? (link.state !== "active" ? "unknown" : link.bouncedAt ? "info" : "ok");
/** @type {(link: Link) => string} */
export const stateOf = (link) => (link.state === "active" ? "up" : link.state);
/** @type {(link: Link) => string} */
export const stateWords = (link) =>
  [stateOf(link), link.bouncedAt && "bounced", link.silenced.length && "silenced"].filter(Boolean).join(", ");
/** @type {(model: Model, flag: string) => boolean} */
export const isOn = (model, flag) => model.about.flags[flag] === "true";

/** Whether the diagnosis reads a subject, with or without its collector. @type {(model: Model, subject: string) => boolean} */
export const reads = (model, subject) => model.about.reads.includes(subject);
/** @type {(device: Device) => End[]} */
export const hostEnds = (device) => [...device.ends.values()].filter((end) => end.peer?.device.type === "CA");

/** It has gone, or so has every switch that leads to it. @type {(device: Device) => boolean} */
export function isLost(device) {
  const isCutOff = (/** @type {End} */ end) => end.link.state === "down" || end.peer?.device.state !== "present";
  return (
    device.state !== "present" ||
    (device.type !== "SW" && device.ends.size > 0 && [...device.ends.values()].every(isCutOff))
  );
}

/** Why there is no fabric to show. @type {(model: Model) => string} */
export const whyNoFabric = ({ topology }) => topology.note;

/** @type {(model: Model, guid: string) => Device | undefined} */
export const findDevice = (model, guid) =>
  model.devices.get(`0x${guid.toLowerCase().replace(/^0x/, "").padStart(16, "0")}`);

/**
 * @param {Link} link
 * @param {Map<string, Device>} devices
 */
function attach(link, devices) {
  link.findings = [];
  link.silenced = [];
  link.ends = link.ends.filter((end) => devices.has(end.guid));
  link.ends.forEach((end, index) => {
    Object.assign(end, { device: devices.get(end.guid), link, peer: link.ends[1 - index] });
    // An end sends what its peer receives. That figure is there if it is the newer one.
    end.sent_bytes_per_second = end.peer?.received_bytes_per_second ?? end.sent_bytes_per_second;
    if (end.sent_bytes_per_second != null && link.bytes_per_second)
      end.load = Math.min(1, end.sent_bytes_per_second / link.bytes_per_second);
    if (end.recent_errors != null) link.errors = (link.errors ?? 0) + end.recent_errors;
    if (!end.device.ends.has(end.port)) end.device.ends.set(end.port, end);
  });
}

/** Gives switches that share a name the shortest end of their GUIDs that tells them apart. @type {(switches: Device[]) => void} */
function tagNamesakes(switches) {
  /** @type {Map<string, Device[]>} */
  const byName = new Map();
  for (const device of switches) byName.set(device.name, [...(byName.get(device.name) ?? []), device]);
  for (const namesakes of [...byName.values()].filter(({ length }) => length > 1)) {
    const length =
      [6, 8, 10].find(
        (digits) => new Set(namesakes.map(({ guid }) => guid.slice(-digits))).size === namesakes.length,
      ) ?? 16;
    for (const device of namesakes) device.tag = device.guid.slice(-length);
  }
}

/** The link of a finding, and that with which it is crossed. @type {(finding: Finding, devices: Map<string, Device>, own?: Link) => Link[]} */
function linksOf(finding, devices, own) {
  const partners = finding.cable_fault === "crossed" ? (finding.also_at ?? []) : [];
  const crossed = partners.flatMap((guid) => [...(devices.get(guid)?.ends.values() ?? [])].map(({ link }) => link));
  return [...new Set([...(own ? [own] : []), ...crossed])];
}

/**
 * @param {Topology} topology
 * @param {Report} report
 * @param {Host} host
 * @param {About} about
 * @param {FabricEvent[]} bounces Of the last day, oldest first.
 * @returns {Model}
 */
export function buildModel(topology, report, host, about, bounces) {
  const devices = new Map(
    topology.devices.map((device) => [device.guid, Object.assign(device, { ends: new Map(), findings: [] })]),
  );
  // An XDR switch is on the map once, and a finding can be at any of its chips.
  const chips = new Map(topology.devices.flatMap((device) => (device.chips ?? []).map((chip) => [chip, device])));
  const { links } = topology;
  for (const link of links) attach(link, devices);
  for (const finding of [...report.findings, ...report.silenced]) {
    const device = /** @type {Device | undefined} */ (devices.get(finding.guid) ?? chips.get(finding.guid));
    if (finding.peer && finding.port && device && !device.ends.has(finding.port)) {
      // Only the plan knows this cable.
      const ends = [
        { guid: finding.guid, port: finding.port },
        { guid: finding.peer_guid, port: finding.peer_port },
      ];
      links.push(/** @type {Link} */ ({ state: "down", ends }));
      attach(links[links.length - 1], devices);
    }
    const marked = linksOf(finding, devices, device?.ends.get(finding.port ?? 0)?.link);
    for (const link of marked) (finding.silence ? link.silenced : link.findings).push(finding);
    if (finding.silence) continue;
    for (const touched of new Set(
      marked.length ? marked.flatMap(({ ends }) => ends.map((end) => end.device)) : [device],
    ))
      touched?.findings.push(finding);
  }
  for (const { guid, port, time } of bounces) {
    const link = /** @type {Device | undefined} */ (devices.get(guid))?.ends.get(port ?? 0)?.link;
    if (link) link.bouncedAt = time;
  }
  const switches = topology.devices.filter((device) => device.type === "SW");
  tagNamesakes(switches);
  for (const device of switches)
    device.neighbours = new Set(
      [...device.ends.values()].flatMap(({ peer }) => (peer?.device.type === "SW" ? [peer.device] : [])),
    );
  for (const device of switches.filter(({ tier }) => tier === null)) {
    // A vanished switch that was cabled to a leaf stood above it; any other stood below its neighbours.
    const lowest = Math.min(...[...device.neighbours].map(({ tier }) => tier ?? Infinity));
    device.tier = hostEnds(device).length > 0 || !Number.isFinite(lowest) ? 0 : lowest === 0 ? 1 : lowest - 1;
  }
  const ends = links.flatMap((link) => link.ends);
  const top = (/** @type {"load" | "wait_share"} */ key) =>
    ends
      .filter((end) => end[key])
      .sort((a, b) => (b[key] ?? 0) - (a[key] ?? 0))
      .slice(0, TOP_LINKS);
  return {
    about,
    report,
    topology,
    adapters: host.devices,
    ownCables: host.cables,
    usersUnseen: host.users_unseen,
    devices,
    switches,
    links,
    busiest: top("load"),
    congested: top("wait_share"),
    hasRates: ends.some((end) => end.load != null),
    unknownWaits: ends.filter(
      (end) => end.link.state === "active" && end.recent_errors != null && end.wait_share == null,
    ).length,
    loadedAt: Date.now(),
  };
}
