"""Forwarding tables with planted faults."""

from __future__ import annotations

from .simulator import Fabric
from .topologies import hca_guid, switch_guid


def tables_with(fabric: Fabric, changes: dict[tuple[int, int], int], switches: int = 6) -> str:
    """The present tables of `fat_tree()`, as OpenSM's engine `file` takes them. `changes` has exit ports by switch and host."""
    lids, lines = fabric.lids(), []
    for index in range(switches):
        lines.append(f"Unicast lids [0x0-0xff] of switch Lid {lids[switch_guid(index)]} guid {switch_guid(index)} (x):")
        changed = {lids[hca_guid(host)]: port for (switch, host), port in changes.items() if switch == index}
        for line in fabric.run(["ibroute", "-n", str(lids[switch_guid(index)])]).stdout.splitlines():
            if line.startswith("0x"):
                lid, port = line.split()
                lines.append(f"{lid} {changed.get(int(lid, 16), int(port)):03d} : (Channel Adapter portguid {next(guid for guid in lids if lids[guid] == int(lid, 16))}: 'x')")
    return "\n".join(lines) + "\n"
