"""A made-up RoCE host: its sysfs, what its drivers tell by netlink, and what lldpd has heard."""

from __future__ import annotations

import json
import os
import struct
from pathlib import Path

from . import BUILD
from .node import DOWN, Node
from .sysfs import write_tree

PHYSICAL = ["--no-collector.switch", "--collector.cable", "--collector.phy", "--collector.lldp"]
RS_FEC = 50
Pages = dict[int, bytes]


def qsfp28(serial: str, received: tuple[int, ...] = (900, 910, 920, 930), celsius: int = 41) -> Pages:
    """An SFF-8636 module for 100 m of fibre. Light is in µW, and its limit is 47."""
    page, limits = bytearray(256), bytearray(256)
    page[0], page[128], page[130], page[146], page[220] = 0x11, 0x11, 0x0C, 50, 0x0C
    struct.pack_into(">hxxH", page, 22, celsius * 256, 33000)
    struct.pack_into(">12H", page, 34, *(10 * lane for lane in received), *[3500] * 4, *[10000] * 4)
    for at, text in (148, "Mellanox"), (168, "MMA1B00-C100D"), (196, serial):
        page[at : at + 16] = text.encode().ljust(16)
    for at, high, low in (128, 80 * 256, 0), (144, 36000, 30000), (176, 30000, 470), (184, 5000, 1500), (192, 30000, 700):
        struct.pack_into(">HH", limits, at, high, low)
    return {0: bytes(page), 3: bytes(limits)}


def attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def named(host: str) -> list[str]:
    """A launcher that gives a command a host name of its own."""
    return ["unshare", "--user", "--map-root-user", "--uts", "sh", "-c", f'hostname {host} && exec "$@"', "sh"]


class RoceHost:
    """Adapter N is mlx5_N with ethN. It starts healthy, at port swp`slot` of leafN, with PFC on priority 3 at both ends."""

    def __init__(self, home: Path, adapters: int = 2, slot: int = 1) -> None:
        self.home, self.node = home, Node(home / "sys")
        self.heard: dict[int, object] = {}
        lldpcli = home / "lldpcli"
        lldpcli.write_text(f"#!/bin/sh\nexec cat {home}/neighbors\n")
        lldpcli.chmod(0o755)
        self.flags = [*PHYSICAL, self.node.flag, f"--lldp.lldpcli-path={lldpcli}"]
        self.env = {**os.environ, "LD_PRELOAD": str(BUILD / "test/libethernet.so"), "ETHERNET_PORTS": str(home)}
        for number in range(adapters):
            gids = {"gids/0": f"fe80:0000:0000:0000:0202:c9ff:fe00:{slot:02x}{number:02x}", "gids/1": f"0000:0000:0000:0000:0000:ffff:0a{number:02x}:00{slot:02x}"}
            self.node.roce(number, {"rate": "100 Gb/sec (4X EDR)", **gids})
            self.restore(number)
            self.plug(number, qsfp28(f"MT{slot:03d}FT{number:05d}"))
            self.count(number)
            self._write(number, "dcb", attribute(13, attribute(2, struct.pack("BB134x", 8, 1 << 3))))
            self.hear(number, f"leaf{number}", f"swp{slot}")

    def _replace(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".new").write_bytes(data)
        path.with_suffix(".new").replace(path)

    def _write(self, number: int, name: str, data: bytes) -> None:
        self._replace(self.home / f"eth{number}" / name, data)

    def plug(self, number: int, pages: Pages) -> None:
        for page, data in pages.items():
            self._write(number, f"page{page:02x}", data)

    def count(self, number: int, corrected_bits: int = 0, uncorrected_blocks: int = 0) -> None:
        totals = attribute(3, struct.pack("Q", uncorrected_blocks)) + attribute(4, struct.pack("Q", corrected_bits))
        self._write(number, "fec", attribute(4, struct.pack("I", RS_FEC)) + attribute(5, totals))

    def stop_pfc(self, number: int) -> None:
        self._write(number, "dcb", attribute(13, attribute(2, struct.pack("BB134x", 8, 0))))

    def hear(self, number: int, switch: str | None, port: str = "", pfc: int | None = 1 << 3, frame: int = 9216, local: str | None = None) -> None:
        """None is silence. With `local`, the port's id is of that type, and this is its description."""
        tlvs = [] if pfc is None else [{"unknown-tlv": [{"oui": "00,80,C2", "subtype": "11", "len": "2", "value": f"08,{pfc:02X}"}]}]
        chassis, ports = {"name": [{"value": switch}]}, {"id": [{"type": "ifname" if local is None else "local", "value": port}], "descr": [{"value": local or ""}], "mfs": [{"value": str(frame)}]}
        self.heard[number] = switch and {"name": f"eth{number}", "via": "LLDP", "chassis": [chassis], "port": [ports], "unknown-tlvs": tlvs}
        self._replace(self.home / "neighbors", json.dumps({"lldp": [{"interface": list(filter(None, self.heard.values()))}]}).encode())

    def cut(self, number: int, state: int = 4, substate: int = 0) -> None:
        """The reason is ethtool's extended state. 4 is a port without a cable."""
        self._write(number, "state", attribute(5, bytes([state])) + attribute(6, bytes([substate])))
        write_tree(self.node.root / f"class/net/eth{number}", {"carrier": 0, "operstate": "down"})
        self.node.set(f"mlx5_{number}", {**DOWN, "phys_state": "3: Disabled"})
        self.hear(number, None)

    def restore(self, number: int) -> None:
        write_tree(self.node.root / f"class/net/eth{number}", {"carrier": 1, "operstate": "up", "speed": 100000})
        self.node.set(f"mlx5_{number}", {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "100 Gb/sec (4X EDR)"})
