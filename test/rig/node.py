"""A whole node's sysfs, with its PCI tree and links, for the node check."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .sysfs import LINK_LOCAL, write_tree

Files = dict[str, object]

ERROR_COUNTERS = ["symbol_error", "port_rcv_errors", "link_error_recovery", "link_downed", "port_xmit_discards"]
DOWN: Files = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}
UNUSED: Files = {"counters/port_xmit_data": 0, "counters/port_rcv_data": 0}
NEVER_UP: Files = DOWN | UNUSED | {"lid": "0xffff"}
ETHERNET_CLASS: Files = {"class": "0x020000"}
EFA: Files = ETHERNET_CLASS | {"vendor": "0x1d0f", "device": "0xefa1"}


def pcie(speed: int = 32, lanes: int = 16, top_speed: int | None = None, most_lanes: int = 16) -> Files:
    files: Files = {"current_link_speed": f"{speed}.0 GT/s PCIe", "max_link_speed": f"{top_speed or speed}.0 GT/s PCIe"}
    return files | {"current_link_width": lanes, "max_link_width": most_lanes}


def address_of(number: int) -> str:
    return f"0000:{0x10 + number:02x}:00.0"


class Node:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.flag = write_tree(root, {})
        self.verbs = 0

    def link(self, name: Path, target: Path) -> None:
        name.parent.mkdir(parents=True, exist_ok=True)
        name.symlink_to(os.path.relpath(target, name.parent))

    def function(self, path: str, files: Files | None = None, driver: str | None = "mlx5_core") -> Path:
        """`path` names the bridges too, from the root down."""
        home = self.root / "devices/pci0000:00" / path
        write_tree(home, {"vendor": "0x15b3", "device": "0x1021", "class": "0x020700", **pcie(), **(files or {})})
        self.link(self.root / "bus/pci/devices" / home.name, home)
        if driver:
            self.link(home / "driver", self.root / "bus/pci/drivers" / driver)
        return home

    def bridge(self, path: str, link: Files) -> None:
        self.function(path, {"vendor": "0x1000", "class": "0x060400", **link}, "pcieport")

    def adapter(self, name: str, function: Path, ports: list[Files], board: str = "RAIL", verbs: bool = True) -> None:
        home = function / "infiniband" / name
        write_tree(home, {"node_type": "1: CA", "board_id": board})
        for number, port in enumerate(ports, 1):
            write_tree(home / f"ports/{number}", port)
        self.link(home / "device", function)
        self.link(self.root / "class/infiniband" / name, home)
        if verbs:
            self.verbs += 1
            write_tree(self.root / f"class/infiniband_verbs/uverbs{self.verbs}", {"ibdev": name})

    def netdev(self, name: str, function: Path, files: Files | None = None) -> None:
        write_tree(function / "net" / name, {"type": 1, "mtu": 9000, "dev_port": 0, "carrier_down_count": 1, **(files or {})})
        self.link(self.root / "class/net" / name, function / "net" / name)

    def infiniband(self, number: int, port: Files | None = None, function: Path | None = None, board: str = "RAIL", verbs: bool = True) -> None:
        files: Files = {"link_layer": "InfiniBand", "lid": hex(number + 2), "gids/0": f"fe80:0000:0000:0000:0002:c903:0bad:{number + 1:04x}"}
        self.adapter(f"mlx5_{number}", function or self.function(address_of(number)), [busy_port() | files | (port or {})], board, verbs)

    def roce(self, number: int, port: Files | None = None, function: Path | None = None, board: str = "RAIL", address: bool = True) -> None:
        function = function or self.function(address_of(number), ETHERNET_CLASS)
        files: Files = {"link_layer": "Ethernet"}
        for index, gid in enumerate([LINK_LOCAL] + address * [f"0000:0000:0000:0000:0000:ffff:c000:02{number:02x}"]):
            files |= {f"gids/{index}": gid, f"gid_attrs/types/{index}": "RoCE v2", f"gid_attrs/ndevs/{index}": f"eth{number}"}
        self.netdev(f"eth{number}", function)
        self.adapter(f"mlx5_{number}", function, [busy_port() | files | (port or {})], board)

    def beside_gpus(self, number: int, files: Files | None = None, per_switch: int = 1) -> Path:
        """The function of an adapter that shares a PCIe switch with a GPU, or with several GPUs and as many adapters."""
        switch = number // per_switch
        upstream = f"0000:00:{switch + 1:02x}.0/0000:{0x40 + switch:02x}:00.0"
        to_adapter, to_gpu = (f"{upstream}/0000:{0x50 + switch:02x}:{2 * number + side:02x}.0" for side in (0, 1))
        for path in ([upstream.split("/")[0], upstream] if number % per_switch == 0 else []) + [to_adapter, to_gpu]:
            self.bridge(path, pcie())
        self.function(f"{to_gpu}/0000:{0x60 + number:02x}:00.0", {"vendor": "0x10de", "class": "0x030200"}, "nvidia")
        return self.function(f"{to_adapter}/{address_of(number)}", files)

    def efa(self, number: int) -> None:
        function = self.function(address_of(number), EFA, "efa")
        port: Files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "Unknown", "rate": "100 Gb/sec (4X EDR)"}
        counters = "tx_bytes", "rx_drops", "rdma_write_wr_err", "impaired_remote_conn_events"
        self.adapter(f"rdmap{number}s0", function, [port | {f"hw_counters/{name}": 0 for name in counters}], "")
        write_tree(self.root / f"class/infiniband/rdmap{number}s0/hw_counters", {"no_completion_cmds": 0, "cmds_err": 3})

    def ipoib(self, adapter: str, name: str, files: Files) -> None:
        function = (self.root / "class/infiniband" / adapter / "device").resolve()
        self.netdev(name, function, {"type": 32, "mode": "datagram", "pkey": "0xffff", "flags": "0x1003", "carrier": 1, "carrier_up_count": 1} | files)

    def rails(self, count: int = 8, changes: dict[int, Files] | None = None) -> None:
        for number in range(count):
            self.infiniband(number, (changes or {}).get(number))

    def switchdev(self, ports: int) -> None:
        function = self.function(address_of(0), ETHERNET_CLASS)
        self.adapter("mlx5_0", function, [{"state": "4: ACTIVE", "link_layer": "Ethernet"}] * ports)
        self.netdev("pf0", function, {"phys_port_name": "p0"})
        for number in range(ports - 1):
            self.netdev(f"eth{number}", function, {"phys_port_name": f"pf0vf{number}"})

    def set(self, name: str, files: Files) -> None:
        write_tree(self.root / f"class/infiniband/{name}/ports/1", files)

    def remove(self, name: str) -> Path:
        """Takes the RDMA device away, and returns its PCI function."""
        entry = self.root / "class/infiniband" / name
        function = (entry / "device").resolve()
        entry.unlink()
        shutil.rmtree(function / "infiniband")
        return function

    def reboot(self) -> None:
        shutil.rmtree(self.root)
        self.root.mkdir()


def busy_port() -> Files:
    files: Files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)"}
    return files | {f"counters/{name}": 0 for name in ERROR_COUNTERS} | dict.fromkeys(UNUSED, 10**12)
