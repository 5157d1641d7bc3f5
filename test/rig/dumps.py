"""Files in the form of ibdiagnet's db_csv, with the columns that the exporter reads."""

from __future__ import annotations

import itertools
import random
import re
from collections import defaultdict
from collections.abc import Callable

from .simulator import Fabric

QUANTUM, QUANTUM_2, CONNECTX_7, AGGREGATION_NODE = 54000, 54002, 4129, 0xCF09
ADAPTER, SWITCH, ROUTER = 1, 2, 3
M_KEY, SM_KEY = "0x00000000feedc0de", "0x000000005ec2e7aa"
WIDTHS = {"1x": 1, "4x": 2, "2x": 16}
SPEEDS = {"SDR": 1, "DDR": 2, "QDR": 4, "FDR": 0x100, "EDR": 0x200, "HDR": 0x400, "NDR": 0x800}
ERRORS = (
    "SymbolErrorCounter LinkErrorRecoveryCounter LinkDownedCounter PortRcvErrors PortRcvRemotePhysicalErrors PortRcvSwitchRelayErrors PortXmitDiscards "
    "PortXmitConstraintErrors PortRcvConstraintErrors LocalLinkIntegrityErrors ExcessiveBufferOverrunErrors VL15Dropped PortXmitWait"
).split()
TRAFFIC = [f"Port{way}{what}Extended" for way in ("Xmit", "Rcv") for what in ("Data", "Pkts")]
COUNTERS = [*ERRORS, *TRAFFIC, *(f"{name}Ext" for name in ERRORS)]
End = tuple[int, int]
Row = dict[str, object]


class Dump:
    """Ends are pairs of a node's GUID and a port. `totals` and `rises` hold the counters that are not 0."""

    def __init__(self) -> None:
        self.sections: dict[str, list[Row]] = defaultdict(list)
        self.sections["RUN_INFO"].append({"Date": '"2026-01-15 12:00:00 UTC +0000"', "Args": f'"--m_key {M_KEY}"'})
        self.totals: dict[End, Row] = {}
        self.rises: dict[End, Row] = {}
        self._types: dict[int, int] = {}
        self._lids = itertools.count(1)

    def add_node(self, guid: int, name: str, kind: int = ADAPTER, ports: int = 1, model: int = CONNECTX_7, system: int = 0) -> int:
        self._types[guid] = kind
        self.sections["NODES"].append({"NodeDesc": f'"{name}"', "NumPorts": ports, "NodeType": kind, "NodeGUID": hex(guid), "DeviceID": model, "SystemImageGUID": hex(system or guid)})
        if kind == SWITCH:
            self.add_port((guid, 0), "4xSDR", "4xSDR")
        return guid

    def add_manager(self, guid: int) -> None:
        self.add("SM_INFO", (guid, int(self._types[guid] != SWITCH)), Sm_Key=SM_KEY, ActCount=1, SmState=3, Priority=15)

    def add(self, section: str, end: End, **cells: object) -> None:
        self.sections[section].append({"NodeGUID": hex(end[0]), "PortGUID": self._port_guid(end), "PortNumber": end[1], **cells})

    def connect(self, first: End, second: End, rate: str = "4xNDR", enabled: str = "4xNDR") -> None:
        self.sections["LINKS"].append({"NodeGuid1": hex(first[0]), "PortNum1": first[1], "NodeGuid2": hex(second[0]), "PortNum2": second[1]})
        for end in first, second:
            self.add_port(end, rate, enabled)
            self.totals[end], self.rises[end] = {}, {}

    def remove(self, guid: int, port: int | None = None) -> None:
        """Takes the cable out of a port, or the whole node away."""
        cables = [((int(str(row["NodeGuid1"]), 16), row["PortNum1"]), (int(str(row["NodeGuid2"]), 16), row["PortNum2"]), row) for row in self.sections["LINKS"]]
        for *ends, row in cables:
            if any(end[0] == guid and port in (None, end[1]) for end in ends):
                self.sections["LINKS"].remove(row)
                self.sections["PORTS"] = [row for row in self.sections["PORTS"] if (int(str(row["NodeGuid"]), 16), row["PortNum"]) not in ends]
                self.totals, self.rises = ({end: row for end, row in counters.items() if end not in ends} for counters in (self.totals, self.rises))
        if port is None:
            self.sections["NODES"] = [row for row in self.sections["NODES"] if row["NodeGUID"] != hex(guid)]

    def take_at(self, date: str) -> None:
        self.sections["RUN_INFO"][0]["Date"] = f'"{date} UTC +0000"'

    def set_firmware(self, guid: int, minor: int, board: str = "MT_0000000577") -> None:
        self.sections["NODES_INFO"].append({"NodeGUID": hex(guid), "FWInfo_Extended_Major": 31, "FWInfo_Extended_Minor": minor, "FWInfo_Extended_SubMinor": 1000, "FWInfo_PSID": board})

    def text(self) -> str:
        for section, counters in ("PM_INFO", self.totals), ("PM_DELTA", self.rises):
            self.sections[section] = []
            for end, values in counters.items():
                self.add(section, end, **(dict.fromkeys(COUNTERS, 0) | values))
        lines = ["# INDEX_TABLE offset: 0, line: 0"]
        for name, rows in self.sections.items():
            if rows:
                lines += [f"START_{name}", ",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows), f"END_{name}", ""]
        index = [f"{name}, 0, 0, 0, {len(rows)}" for name, rows in self.sections.items() if rows]
        return "\n".join([*lines, "START_INDEX_TABLE", "Name, Offset, Size, Line, Rows", *index, "END_INDEX_TABLE", ""])

    def _port_guid(self, end: End) -> str:
        return hex(end[0] if self._types[end[0]] == SWITCH else end[0] + end[1])

    def add_port(self, end: End, rate: str, enabled: str) -> None:
        rows = self.sections["PORTS"]
        lid = 0 if self._types[end[0]] == SWITCH and end[1] else next(self._lids)
        widths, speeds = WIDTHS[enabled[:2]] | 1, SPEEDS[enabled[2:]] | 1
        rows.append(
            {"NodeGuid": hex(end[0]), "PortGuid": self._port_guid(end), "PortNum": end[1], "MKey": M_KEY, "LID": lid, "PortPhyState": 5, "PortState": 4}
            | {"LinkWidthActv": WIDTHS[rate[:2]], "LinkWidthSup": widths, "LinkWidthEn": widths}
            | {"LinkSpeedActv": SPEEDS[rate[2:]], "LinkSpeedSup": speeds, "LinkSpeedEn": speeds}
        )


def pod(leaves: int = 2, hosts: int = 4, name_of_leaf: Callable[[int], str] = "leaf{}".format, model: int = QUANTUM_2, rate: str = "4xNDR") -> Dump:
    """Leaf n has the GUID 0x1000 (n + 1), hosts on its first ports, and its spine on port 63 or, on a Quantum, 39."""
    dump, ports = Dump(), 65 if model == QUANTUM_2 else 41
    spines = [dump.add_node(0x10000000 + index, f"MF0;spine{index}:MQM9700/U1", SWITCH, ports, model) for index in range(leaves // 32 + 1)]
    dump.add_manager(spines[0])
    for lower, upper in zip(spines, spines[1:]):
        dump.connect((lower, 33), (upper, 34), rate, rate)
    for index in range(leaves):
        leaf = dump.add_node(0x1000 * (index + 1), name_of_leaf(index), SWITCH, ports, model)
        dump.connect((leaf, ports - 2), (spines[index // 32], index % 32 + 1), rate, rate)
        for port in range(1, hosts + 1):
            dump.connect((leaf, port), (dump.add_node(leaf + 16 * port, f"node{index * hosts + port} mlx5_0"), 1), rate, rate)
    return dump


def untidy() -> Dump:
    """Eight NDR leaves that all have the factory's name, below a director. Each of 24 hosts has eight rails, and gpu05 has two crossed."""
    dump, chance = Dump(), random.Random(1)
    guids = (0x02AB000000000000 + 0x100 * number for number in chance.sample(range(1, 1 << 20), 300))
    chips = [dump.add_node(next(guids), f"MF0;core:MCS8500/{slot}/U1", SWITCH, 41, QUANTUM, 0x02AB000000000001) for slot in ("L01", "L02", "L03", "L04", "S01", "S02")]
    leaves = [dump.add_node(next(guids), "Quantum-2 Mellanox Technologies", SWITCH, 65, QUANTUM_2) for _ in range(8)]
    dump.add_manager(chips[4])
    for (index, chip), (number, spine), link in itertools.product(enumerate(chips[:4]), enumerate(chips[4:]), range(8)):
        dump.connect((chip, 21 + 8 * number + link), (spine, 1 + 8 * index + link), "4xHDR", "4xHDR")
    for rail, leaf in enumerate(leaves):
        dump.set_firmware(leaf, 2014 if rail == 2 else 2012)
        dump.connect((leaf, 65), (dump.add_node(leaf + 8, "Mellanox Technologies Aggregation Node", model=AGGREGATION_NODE), 1))
        for link in range(8):
            dump.connect((leaf, 57 + link), (chips[link // 2], 1 + 2 * rail + link % 2), "4xHDR", "4xHDR")
        for host in range(1, 25):
            dump.connect((leaf, host), (dump.add_node(next(guids), f"gpu{host:02d} mlx5_{rail ^ (host == 5 and rail < 2)}"), 1))
    dump.connect((leaves[0], 40), (dump.add_node(next(guids), "MT4129 ConnectX7 Mellanox Technologies"), 1))
    for totals in dump.totals.values():
        totals.update(LinkDownedCounter=chance.randrange(40), PortXmitDiscards=chance.randrange(200), PortRcvSwitchRelayErrors=chance.randrange(900))
    dump.totals[leaves[3], 7]["PortRcvErrors"] = dump.rises[leaves[3], 7]["PortRcvErrors"] = 400
    return dump


def side_file(lines: list[str], date: str = "2026-01-15 12:00:00") -> str:
    """One of the files beside the db_csv, of the run at that date."""
    head = [f"# Running command : ibdiagnet --m_key {M_KEY}", f"# Running timestamp : {date} UTC +0000", ""]
    return "\n".join([*head, *lines, "", f"# File closed at : {date} UTC +0000", ""])


def cable_record(end: End, serial: str, received: str = "1.585 mW, 2.000 dBm", kind: str = "850 nm VCSEL") -> list[str]:
    """Of a switch's port. Its first lane receives that."""
    lanes = [f"RX{lane} Power: {power}" for lane, power in enumerate([received, "-999.999 mW, 0.000 dBm", "inf mW, 65533.000 dBm", "0.000 mW, 65496.000 dBm"], 1)]
    fields = ["Vendor: Example", "PN: EX-800", f"SN: {serial}", "Length: NA", f"Type: {kind}", "Temperature: 51C", *lanes, "RXPowerHighThresh: 5", "RXPowerLowThresh: 65529"]
    return ["-" * 55, f"Port={end[1]} Lid=0x0002 GUID={end[0]:#018x} Port Name=leaf Port=9/U1/P1/2/1", "-" * 55, *fields, ""]


def ratio_table(rows: dict[End, str]) -> list[str]:
    """The cells are the three ratios, with colons between."""
    header = "Ty : # : #IB : GUID : LID : Sta : PhysSta : LWA : LSA : Conn LID (#) : FEC mode : RTR : Raw BER : Effective BER : Symbol BER : Symbol Err : Effective Err : Node Desc"
    row = 'SW : 1/2/1 : {1} : {0:#018x} : 2 (0x2 ) : ACT : LINK UP : 4x : 100 : 16 (B24D0F0/0/0/1) : MLNX_RS_271_257_PLR : NO-RTR : {2} : : : "MF0;leaf:MQM9700/U1"'
    return [header, *(row.format(*end, cells) for end, cells in rows.items())]


def dump_of(fabric: Fabric, pause: Callable[[], object]) -> Dump:
    """Reads a simulated fabric with the standard tools, as ibdiagnet would. `pause` runs between the two readings of the counters."""
    dump = Dump()
    for kind, guid, ports, model, name in re.findall(r'^(Switch|Ca)\s*: (0x\w+) ports (\d+) devid (0x\w+) .*?"(.*)"', fabric.run(["ibnetdiscover", "--list"]).stdout, re.M):
        dump.add_node(int(guid, 16), name, SWITCH if kind == "Switch" else ADAPTER, int(ports), int(model, 16))
    lids = {}
    cables = r"^(SW|CA) +(\d+) +(\d+) (0x\w+) +(\d+x) +(\w+) - (SW|CA) +\d+ +(\d+) (0x\w+)"
    for kind, lid, port, guid, width, speed, peer_kind, peer_port, peer in re.findall(cables, fabric.run(["ibnetdiscover", "--ports"]).stdout, re.M):
        near = (int(guid, 16) - (kind == "CA") * int(port), int(port))
        far = (int(peer, 16) - (peer_kind == "CA") * int(peer_port), int(peer_port))
        lids[near] = lid
        if near < far:
            dump.connect(near, far, width + speed, "4xEDR")
    master = int(re.findall(r"sm guid (0x\w+)", fabric.run(["sminfo"]).stdout)[0], 16)
    dump.add_manager(master if (master, 1) in lids else master - 1)

    def read(end: End) -> dict[str, int]:
        lines = fabric.run(["perfquery", lids[end], str(end[1])]).stdout
        return {name: int(value) for name, value in re.findall(r"^(\w+):\.+(\d+)$", lines, re.M) if name in ERRORS}

    before = {end: read(end) for end in lids}
    pause()
    for end in lids:
        totals = read(end)
        dump.totals[end] = dict(totals)
        dump.rises[end] = {name: value - before[end][name] for name, value in totals.items()}
    return dump
