"""sysfs trees for the host collectors."""

from __future__ import annotations

from pathlib import Path

LINK_LOCAL = "fe80:0000:0000:0000:0202:c9ff:fe00:0001"
ROUTABLE = "0000:0000:0000:0000:0000:ffff:c000:0201"


def write_tree(root: Path, files: dict[str, object]) -> str:
    """Returns the flag that points the exporter at it."""
    root.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return f"--path.sysfs={root}"


def under(directory: str, files: dict[str, object]) -> dict[str, object]:
    return {f"{directory}/{name}": text for name, text in files.items()}


def adapter(name: str, port: dict[str, object] | None = None, device: dict[str, object] | None = None) -> dict[str, object]:
    """A healthy InfiniBand adapter, but for the files given."""
    ports: dict[str, object] = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "200 Gb/sec (4X HDR)", "link_layer": "InfiniBand", "lid": "0x1f"}
    pcie: dict[str, object] = {f"{kind}_link_{what}": text for kind in ("current", "max") for what, text in (("speed", "16.0 GT/s PCIe"), ("width", 16))}
    files: dict[str, object] = {"fw_ver": "20.39.1002", "node_type": "1: CA", **under("device", pcie), **under("ports/1", {**ports, **(port or {})})}
    return under(f"class/infiniband/{name}", {**files, **(device or {})})


def roce_adapter(name: str, netdev: str, port: dict[str, object] | None = None) -> dict[str, object]:
    """A healthy RoCE adapter under MLNX_OFED, with ECN on everywhere."""
    files: dict[str, object] = {"link_layer": "Ethernet", "gids/4": "0000:" * 7 + "0000"}
    for index, gid in enumerate([LINK_LOCAL, LINK_LOCAL, ROUTABLE, ROUTABLE]):
        kind = "RoCE v2" if index % 2 else "IB/RoCE v1"
        files |= {f"gids/{index}": gid, f"gid_attrs/types/{index}": kind, f"gid_attrs/ndevs/{index}": netdev}
    ecn = {f"ecn/roce_{role}/enable/{priority}": 1 for role in ("np", "rp") for priority in range(8)}
    return adapter(name, {**files, **(port or {})}) | under(f"class/net/{netdev}", {"mtu": 4200, **ecn})
