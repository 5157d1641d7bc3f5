"""Gives the simulator's ports M_Keys, and lets them hang (see wire.c)."""

from __future__ import annotations

import re
import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .simulator import Fabric, Wire

PORT = struct.Struct("Qii256i")


class Ports:
    """Commands that run with `env=ports.env` find them so. `folder` is the subnet manager's cache."""

    def __init__(self, fabric: Fabric, own_guid: str) -> None:
        listing = fabric.run(["ibnetdiscover", "-o", "8", "--ports"]).stdout
        rows = re.findall(r"^\w+ +(\d+) +(\d+) (\S+) +\S+ +\S+ - \w+ +\d+ +(\d+) (\S+)", listing, re.M)
        self._cables = [(guid, int(port), peer, int(peer_port)) for _, port, guid, peer_port, peer in rows]
        lids = {own_guid: 0} | {guid: int(lid) for lid, _, guid, _, _ in rows}
        self._index = {guid: index for index, guid in enumerate(lids)}
        peers = {guid: [-1] * 256 for guid in lids}
        for guid, port, peer, _ in self._cables:
            peers[guid][port] = self._index[peer]
        self.guids = list(lids)
        self.folder = Path(tempfile.mkdtemp(dir=fabric.dir))
        self._table = self.folder / "ports"
        self._table.write_bytes(b"".join(PORT.pack(0, 0, lid, *peers[guid]) for guid, lid in lids.items()))
        self.wire = Wire(fabric)
        self.env = {**self.wire.env, "WIRE_PORTS": str(self._table)}
        self.flag = f"--fabric.m-key-file={self.folder}/guid2mkey"

    def _write(self, guid: str, offset: int, data: bytes) -> None:
        with open(self._table, "r+b") as table:
            table.seek(self._index[guid] * PORT.size + offset)
            table.write(data)

    def hang(self, guid: str, is_hung: bool = True) -> None:
        self._write(guid, 8, struct.pack("i", is_hung))

    def lock(self, keys: Mapping[str, int]) -> None:
        for guid, key in keys.items():
            self._write(guid, 0, struct.pack("Q", key))

    def write_files(self, keys: Mapping[str, int]) -> None:
        """As OpenSM does: an empty line after each, and by renaming."""
        neighbors = "".join(f"{guid}:{port} {peer}:{peer_port}\n\n" for guid, port, peer, peer_port in self._cables)
        for name, text in ("neighbors", neighbors), ("guid2mkey", "".join(f"{guid} {key:#018x}\n\n" for guid, key in keys.items())):
            (self.folder / "new").write_text(text)
            (self.folder / "new").replace(self.folder / name)
