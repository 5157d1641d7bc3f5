// The JSON of docs/api.md, and what model.js adds to it.

type Tone = "ok" | "info" | "warning" | "critical" | "unknown";
type Child = VNode | string | number | boolean | null | undefined | Child[];
type Attributes = Record<string, unknown>;
interface VNode {
  dom: HTMLElement;
}
declare const m: {
  (tag: string, attributes: Attributes, children: Child[]): VNode;
  render(parent: Element, content: Child): void;
};

interface Token {
  type: string;
  raw: string;
  text: string;
  href: string;
  tokens?: Token[];
  items: Token[];
  header: Token[];
  rows: Token[][];
}
declare const marked: { lexer(text: string): Token[]; Lexer: { lexInline(text: string): Token[] } };
declare const Chart: {
  new (canvas: HTMLElement, configuration: object): unknown;
  getChart(canvas: HTMLElement): { destroy(): void } | undefined;
};

interface Point {
  x: number;
  y: number;
}
interface Series {
  label: string;
  points: Point[];
  style: "line" | "dashes" | "bars";
  colour: string;
}
interface Plot {
  description: string;
  series: Series[];
  from: number;
  to: number;
  unit: string;
  isSmall?: boolean;
}

/** `askedAt` is set while a refresh is under way. */
interface Connection {
  failure?: Error;
  askedAt?: number;
}
interface Route {
  view: string;
  subject: string;
  detail: string;
  parameters: URLSearchParams;
}
interface Resource<Data> {
  data?: Data;
  error?: Error;
}

interface Named {
  guid: string;
  name: string;
  display_name?: string;
  port_label?: string;
  port_labels?: Record<string, string>;
}
interface Place extends Named {
  port: number | null;
  peer: string;
  peer_guid: string;
  peer_port: number | null;
  device: string;
  netdev: string;
  peer_display_name?: string;
  peer_port_label?: string;
  host?: string;
}
interface MemberPort extends Place {
  state: string;
  rate: string;
  serial_number?: string;
}
interface Member {
  host: string;
  url: string;
  status: Status;
  findings: Finding[];
  doubts: string[];
  age_seconds: number | null;
  ports?: MemberPort[];
}
interface Members {
  hosts: Member[];
}
interface Dump {
  file: string;
  taken_at: string;
  time_source: "dump" | "file";
}
interface Finding extends Place {
  faulty_host?: string;
  check: string;
  cable_fault?: string;
  severity: Tone;
  summary: string;
  advice: string;
  since: string;
  jobs?: string[];
  pods?: string[];
  exposure?: string;
  silence?: Silence;
  also_at?: string[];
  whole_host?: boolean;
}
interface Silence {
  id: string;
  match: string;
  checks: string[];
  line: number | null;
  until: string;
  comment: string;
  by: string;
}
type Status = "ok" | "warning" | "critical" | "unknown";
interface Verdict {
  status: Status;
  findings: Finding[];
  silenced: Finding[];
  conclusive: boolean;
  doubts: string[];
}
interface Skip {
  check: string;
  reason: string;
  code: string;
  flag: string;
}
interface Coverage {
  subject: string;
  read: number;
  unread: number;
  unsupported: number;
  switched_off: number;
}
interface Report extends Verdict {
  coverage: Coverage[];
  not_checked: string[];
  skipped: Skip[];
  skipped_in_part: { check: string; reason: string }[];
  notes: string[];
  age_seconds: number;
  dump?: Dump;
}
interface About {
  host: string;
  version: string;
  flags: Record<string, string>;
  reads: string[];
  overrides: string[];
  state_directory: string;
}

interface Hardware {
  part_number: string;
  serial_number: string;
  firmware: string;
  celsius: number | null;
  limit_celsius: number | null;
  fan_status: string;
  fan_rpm: Record<string, number>;
  power_supplies: Record<string, string>;
}
interface Device extends Named {
  type: "SW" | "CA" | "RT";
  state: string;
  lid: number | null;
  ports: number | null;
  tier: number;
  host?: string;
  hardware?: Hardware;
  chips?: string[];
  tag?: string;
  ends: Map<number, End>;
  findings: Finding[];
  neighbours: Set<Device>;
}
interface End {
  guid: string;
  port: number;
  sent_bytes_per_second?: number;
  received_bytes_per_second?: number;
  wait_share?: number;
  recent_errors?: number;
  device: Device;
  link: Link;
  peer?: End;
  load?: number;
}
interface Link {
  state: string;
  rate?: string;
  bytes_per_second?: number;
  ends: End[];
  findings: Finding[];
  silenced: Finding[];
  errors?: number;
  bouncedAt?: string;
}
interface Topology {
  note: string;
  managers_read: boolean;
  local_device: string;
  subnet_managers: { guid: string; name: string; state: string }[];
  devices: Device[];
  links: Link[];
}

interface Bond {
  name: string;
  mode: string;
  bytes_per_second: number | null;
  members: { netdev: string; up: boolean | null; active: boolean | null }[];
}
interface Roce {
  priority: number | null;
  links: {
    netdev: string;
    mtu: number | null;
    trust: string | null;
    pfc: number[] | null;
    ecn_np: number[] | null;
    ecn_rp: number[] | null;
  }[];
}
interface LocalPort {
  port: number;
  role: string;
  state_id: number;
  physical_state_id: number;
  link_layer: string;
  bytes_per_second: number | null;
  netdev: string;
  guid: string;
  lid: string | null;
  mtu: number | null;
  bond: Bond | null;
  roce: Roce | null;
}
interface Adapter {
  device: string;
  hca_type: string;
  firmware: string;
  pcie_lanes: number | null;
  pcie_transfers_per_second: number | null;
  ports: LocalPort[];
  users: { job: string; pod: string; queue_pairs: number | null; contexts: number | null }[] | null;
}

interface Host {
  devices: Adapter[];
  users_unseen: string;
  cables: Cable[];
}

interface Model {
  about: About;
  report: Report;
  topology: Topology;
  adapters: Adapter[];
  ownCables: Cable[];
  usersUnseen: string;
  devices: Map<string, Device>;
  switches: Device[];
  links: Link[];
  busiest: End[];
  congested: End[];
  hasRates: boolean;
  unknownWaits: number;
  loadedAt: number;
}

interface Monitor {
  values: number[];
  low: number | null;
  high: number | null;
  idle_lanes?: number[];
}
interface Lane {
  number: number;
  value: number;
  low: number | null;
  isIdle: boolean;
  isOutside: boolean;
}
interface CableEnd extends Named {
  port: number;
  device?: string;
  netdev?: string;
  vendor: string;
  part_number: string;
  serial_number: string;
  firmware: string;
  celsius?: Monitor;
  volts?: Monitor;
  receive_watts?: Monitor;
  transmit_watts?: Monitor;
  phy?: {
    raw_ber: number | null;
    effective_ber: number | null;
    symbol_ber: number | null;
    fec_highest_bin: number | null;
    fec?: string;
  };
}
interface Cable {
  type: string;
  length_meters: number | null;
  rate: string;
  state: "up" | "down";
  ends: CableEnd[];
}
interface Cables {
  cables: Cable[];
  total: number;
  note: string;
}
interface Step {
  action: string;
  at: Place | null;
  summary: string;
  label: string;
  serial_number: string;
  order: string;
}
interface WorkList {
  work: Step[];
  status: Status;
  doubts: string[];
  has_plan: boolean;
}

/** The period of an answer, and the parts of it in which nobody was watching. */
interface Watch {
  since: string | null;
  watched_since: string | null;
  gaps: Gap[];
}
interface Gap {
  from: string;
  to: string;
}
interface FabricEvent extends Place {
  time: string;
  type: string;
  check: string;
  summary: string;
  jobs: string[];
  pods?: string[];
}
interface Events extends Watch {
  events: FabricEvent[];
  truncated: boolean;
  until: string;
}
interface LinkValues {
  downs: number | null;
  reboot_downs: number | null;
  errors: number | null;
  receive_dbm_last: number | null;
  symbol_ber: number | null;
  celsius: number | null;
  load: number | null;
  jobs: string[];
}
interface Period extends LinkValues {
  time: string;
  hours: number;
}
interface Timed {
  from: number;
  to: number;
  periods: (Period & { x: number })[];
}
interface LinkRecord extends Place, LinkValues {
  state: string;
  days_to_limit: number | null;
  serial_number: string;
  history?: Period[];
  ends?: CableEnd[];
  fault_follows?: string;
}
interface LinkRecords extends Watch {
  links: LinkRecord[];
  total: number;
}

interface Suspect extends Place {
  serial_number: string;
  findings: Finding[];
  events: FabricEvent[];
}
interface Explanation {
  cause: string;
  confidence: string;
  summary: string;
  advice: string;
  time: string;
  time_source: string;
  suspects: Suspect[];
  unplaced_lines: string[];
  doubts: string[];
  first_error: {
    line: string;
    line_number: number;
    host: string;
    device: string;
    peer: string;
    peer_host: string;
  } | null;
}
interface NamedPort extends Verdict {
  jobs: { id: string; exposure: string }[];
  jobs_known: boolean;
}
interface Places {
  places: ({ guid: string; port: number | null; device: string } & Partial<NamedPort>)[];
  serial_numbers?: (Place & { serial_number: string; is_in_place: boolean })[];
  suggestions: string[];
  note: string;
}
interface Traffic {
  transmit_bytes_per_second: number | null;
  receive_bytes_per_second: number | null;
}
interface Job extends Verdict, Traffic {
  rails: (Traffic & { rail: string; ports: number; remark: string })[];
  id: string;
  user: string;
  name: string;
  nodes: string;
  missing_nodes: string;
}
interface Jobs {
  jobs: Job[];
  jobs_known: boolean;
  note: string;
}
interface Hop extends Place {
  rate: string;
  load: number | null;
  wait_share: number | null;
  recent_errors: number | null;
  bottleneck: boolean;
  findings: Finding[];
}
interface Path {
  from: string;
  to: string;
  from_guid: string;
  problem: string;
  hops: Hop[];
  shortest_paths: number;
  alternatives: Hop[];
}
interface Paths extends Verdict {
  paths: Path[];
  ends: { name: string; answers: boolean; round_trip_seconds: number }[];
}
