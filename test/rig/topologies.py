"""Fabrics in ibnetdiscover's format, which ibsim loads."""

from __future__ import annotations

import gzip
import random
from collections.abc import Callable, Collection, Mapping
from itertools import product
from pathlib import Path

SWITCH_GUID = 0x0002C90300100000
HCA_GUID = 0x0002C90300800000


def switch_id(index: int) -> str:
    return f"S-{SWITCH_GUID + index:016x}"


def hca_id(index: int) -> str:
    return f"H-{HCA_GUID + 4 * index:016x}"


def switch_guid(index: int) -> str:
    return f"{SWITCH_GUID + index:#018x}"


def hca_guid(index: int, port: int = 1) -> str:
    """ibsim derives a port's GUID from its node's."""
    return f"{HCA_GUID + 4 * index + port:#018x}"


def hca_gid(index: int) -> str:
    """Its link-local GID, as sysfs spells it."""
    return "fe80:0000:0000:0000:" + ":".join(hca_guid(index)[at : at + 4] for at in range(2, 18, 4))


class Cabling:
    """A fabric, one cable at a time. Clients attach at host 0."""

    def __init__(self) -> None:
        self._nodes: dict[str, tuple[str, int, list[str]]] = {}

    def add_switch(self, index: int, name: str, ports: int) -> str:
        self._nodes[switch_id(index)] = (name, ports, [])
        return switch_id(index)

    def add_host(self, index: int, name: str, ports: int = 1) -> str:
        self._nodes[hca_id(index)] = (name, ports, [])
        return hca_id(index)

    def add_router(self, index: int, name: str, ports: int = 1) -> str:
        node = "R" + hca_id(index)[1:]
        self._nodes[node] = (name, ports, [])
        return node

    def connect(self, first: str, first_port: int, second: str, second_port: int, rate: str = "4xEDR") -> None:
        for node, port, peer, peer_port in (first, first_port, second, second_port), (second, second_port, first, first_port):
            own_lid = "lid 0 lmc 0 " if not node.startswith("S") else ""
            self._nodes[node][2].append(f'[{port}]\t"{peer}"[{peer_port}]\t# {own_lid}"{self._nodes[peer][0]}" lid 0 {rate}\n')

    def text(self) -> str:
        records = []
        for node in sorted(self._nodes, key=lambda node: (node != hca_id(0), node.startswith("H"), node)):
            name, ports, cables = self._nodes[node]
            guid = f"0x{node[2:]}"
            if node.startswith("S"):
                head = f'devid=0xcf08\nsysimgguid={guid}\nswitchguid={guid}\nSwitch\t{ports} "{node}"\t# "{name}" enhanced port 0 lid 0 lmc 0'
            elif node.startswith("R"):
                head = f'devid=0xc839\nsysimgguid={guid}\nrtguid={guid}\nRt\t{ports} "{node}"\t# "{name}"'
            else:
                head = f'devid=0x1017\nsysimgguid={guid}\ncaguid={guid}\nCa\t{ports} "{node}"\t# "{name}"'
            records.append(f"vendid=0x2c9\n{head}\n{''.join(cables)}")
        return "\n".join(records)


def fat_tree(switches: int = 6, radix: int = 8, rates: dict[tuple[int, int], str] | None = None) -> str:
    """Two thirds of the switches are leaves, with hosts on their lower ports. `rates` is keyed by leaf and port."""
    spines = max(1, switches // 3)
    leaves, half = switches - spines, radix // 2
    rates = rates or {}
    cabling = Cabling()
    for index in range(switches):
        cabling.add_switch(index, f"leaf{index:04d}" if index < leaves else f"spine{index - leaves:04d}", radix)
    for host in range(leaves * half):
        leaf, port = host // half, host % half + 1
        cabling.add_host(host, f"node{host:05d} mlx5_0")
        cabling.connect(switch_id(leaf), port, hca_id(host), 1, rates.get((leaf, port), "4xEDR"))
    free = [(leaves + spine, port) for port in range(1, radix + 1) for spine in range(spines)]
    uplinks = [(leaf, port) for leaf in range(leaves) for port in range(half + 1, radix + 1)]
    if spines > half:  # Shuffled uplinks keep the diameter small at any size.
        random.Random(1).shuffle(free)
        uplinks.sort(key=lambda uplink: uplink[1])
    for (leaf, up), (spine, down) in zip(uplinks, free):
        cabling.connect(switch_id(leaf), up, switch_id(spine), down, rates.get((leaf, up), "4xEDR"))
    return cabling.text()


def rail_pod(
    hosts: int = 16,
    groups: int = 1,
    moved: Mapping[tuple[int, int], int | None] | None = None,
    name_of: Callable[[int, int], str] = "gpu{:03d} mlx5_{}".format,
    without_uplinks: Collection[tuple[int, int]] = (),
) -> str:
    """Each group has eight leaves, one for each rail, with two uplinks to each of four spines. A head node is at leaf 0.

    Hosts count from 1. `moved` gives a host's rail another leaf, or none. `without_uplinks` has leaves and ports.
    """
    cabling, leaves = Cabling(), 8 * groups
    for index in range(leaves + 4):
        cabling.add_switch(index, f"leaf{index}" if index < leaves else f"spine{index - leaves}", 64)
    cabling.connect(switch_id(0), 40, cabling.add_host(0, "head mlx5_0"), 1)
    for leaf, uplink in product(range(leaves), range(8)):
        if (leaf, 21 + uplink) not in without_uplinks:
            cabling.connect(switch_id(leaf), 21 + uplink, switch_id(leaves + uplink // 2), 1 + 2 * leaf + uplink % 2)
    moved = moved or {}
    for host, rail in product(range(1, hosts * groups + 1), range(8)):
        group, port = (host - 1) // hosts, (host - 1) % hosts + 1
        if (target := moved.get((host, rail), 8 * group + rail)) is not None:
            is_free = target // 8 == group and (host, target % 8) in moved or target == 8 * group + rail
            cabling.connect(switch_id(target), port if is_free else 41 + port, cabling.add_host(8 * host + rail, name_of(host, rail)), 1)
    return cabling.text()


def ring(switches: int) -> str:
    """Each switch has one host. The links are QDR, since ibdmchk knows no faster ones."""
    cabling = Cabling()
    for index in range(switches):
        cabling.connect(cabling.add_switch(index, f"ring{index}", 4), 1, cabling.add_host(index, f"node{index} mlx5_0"), 1, "4xQDR")
    for index in range(switches):
        cabling.connect(switch_id(index), 2, switch_id((index + 1) % switches), 3, "4xQDR")
    return cabling.text()


def tangle(seed: int) -> str:
    """A random fabric, with routers, adapters of two ports, and cables from a switch to itself."""
    chance, cabling = random.Random(seed), Cabling()
    switches = [cabling.add_switch(index, f"switch{index}", 24) for index in range(chance.randint(2, 20))]
    free = {switch: chance.sample(range(1, 25), 24) for switch in switches}

    def socket(among: list[str]) -> tuple[str, int]:
        switch = chance.choice([switch for switch in among if free[switch]])
        return switch, free[switch].pop()

    rates = ["4xEDR", "4xFDR", "4xFDR10", "4xQDR", "4xSDR", "4xHDR"]
    for index in range(1, len(switches)):
        cabling.connect(*socket(switches[:index]), *socket([switches[index]]), chance.choice(rates))
    for _ in range(2 * len(switches)):
        cabling.connect(*socket(switches), *socket(switches), chance.choice(rates))
    for index in range(3 * len(switches)):
        ports = chance.randint(1, 2)
        node = (cabling.add_router if index % 7 == 6 else cabling.add_host)(index, f"node{index} mlx5_0", ports)
        for port in range(1, ports + 1):
            cabling.connect(*socket(switches), node, port, chance.choice(rates))
    return cabling.text()


def read_topology(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")
