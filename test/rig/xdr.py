"""An XDR fabric in ibnetdiscover's format: two leaves with four hosts each, and two spines. Each switch is four chips."""

from __future__ import annotations

from collections.abc import Collection
from itertools import product

PLANES = range(1, 5)
SWITCHES = ["leaf1", "leaf2", "spine1", "spine2"]


def chip_id(switch: str, plane: int) -> str:
    return f"S-{0x0002C90300200000 + 0x100 * SWITCHES.index(switch) + 0x20 * (plane - 1):016x}"


def host_id(number: int) -> str:
    return f"H-{0x0002C90300900000 + 8 * number:016x}"


def xdr_fabric(without: Collection[tuple[str, int, int]] = (), dead_chip: str = "", rate: str = "1xXDR", has_ring: bool = True) -> str:
    """`without` has links by leaf, port and plane. Hosts are at ports 1 to 4, and uplinks from port 73 on."""
    names = {host_id(number): f"gpu{number} mlx5_0" for number in range(1, 9)}
    names |= {chip_id(switch, plane): f"MF0;{switch}:Q3400_RA/U{plane}" for switch, plane in product(SWITCHES, PLANES)}
    links = [(chip_id(switch, plane), 145, chip_id(switch, plane % 4 + 1), 146, "1xHDR") for switch, plane in product(SWITCHES, PLANES) if has_ring]
    for (position, leaf), plane, step in product(enumerate(SWITCHES[:2]), PLANES, range(4)):
        uplink = (73 + step, chip_id(SWITCHES[2 + step // 2], plane), 1 + 2 * position + step % 2)
        for port, peer, peer_port in (1 + step, host_id(1 + 4 * position + step), plane), uplink:
            if (leaf, port, plane) not in without and (has_ring or plane == 1):
                links.append((chip_id(leaf, plane), port, peer, peer_port, rate))

    def end(node: str, port: int) -> str:
        return f"[{port}]" + (f"({node[2:]}) " if node.startswith("H") else "")

    lids = {node: lid for lid, node in enumerate(names, 1)}
    cables: dict[str, list[str]] = {node: [] for node in names}
    for first, first_port, second, second_port, speed in (link for link in links if dead_chip not in link):
        for node, port, peer, peer_port in (first, first_port, second, second_port), (second, second_port, first, first_port):
            own = f"lid {lids[node]} lmc 0 " if node.startswith("H") else ""
            cables[node].append(f'{end(node, port)}\t"{peer}"{end(peer, peer_port)}\t# {own}"{names[peer]}" lid {lids[peer]} {speed}\n')
    records = []
    for node in (node for node in names if cables[node]):
        guid = int(node[2:], 16)
        if node.startswith("H"):
            head = f'devid=0x1023\nsysimgguid={guid:#x}\ncaguid={guid:#x}\nCa\t4 "{node}"\t# "{names[node]}"'
        else:
            head = f'devid=0xd2f4\nsysimgguid={guid & ~0xFF:#x}\nswitchguid={guid:#x}\nSwitch\t149 "{node}"\t# "{names[node]}" enhanced port 0 lid {lids[node]} lmc 0'
        records.append(f"vendid=0x2c9\n{head}\n{''.join(cables[node])}")
    return "\n".join(records)
