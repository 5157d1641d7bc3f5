"""Made-up access registers for ibsim's devices (see registers.c), and NVIDIA's own tools to read them with."""

from __future__ import annotations

import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from math import log10
from pathlib import Path

from . import BUILD, CACHE
from .simulator import Fabric

PPCNT, PDDR, PPHCR, PLIB, PMLP = 0x5008, 0x5031, 0x503E, 0x500A, 0x5002
MGIR, MSGI, MTMP, MFCR, MFSM, FORE, MSPS = 0x9020, 0x9021, 0x900A, 0x9001, 0x9003, 0x9007, 0x900D
NO_METHOD, NO_REGISTER, BAD_INDEX, SILENCE = 0x0C, 0x14, 0x1C, 0xFFFF
QUANTUM, SWITCH_IB_2 = 0xD2F0, 0xCF08
ACTIVE, OPTICAL, COPPER, UNPLUGGED = 1, 2, 3, 4
QSFP28, OSFP = 0, 8
TWO_HOURS_OF_BITS = 1_530_000_000_000_000
ALL = ("--collector.phy", "--collector.cable", "--collector.hardware")
MSTFLINT = CACHE / "mstflint"


class Body:
    def __init__(self, base: int = 0) -> None:
        self.data, self._base = bytearray(440), base

    def put(self, at: int, data: bytes) -> Body:
        for index, byte in enumerate(data, self._base + at):
            self.data[index] |= byte
        return self

    def bits(self, at: int, lowest: int, value: int) -> Body:
        return self.put(at, (value << lowest).to_bytes(4, "big"))

    def numbers(self, at: int, size: int, *values: int) -> Body:
        return self.put(at, b"".join((value % 256**size).to_bytes(size, "big") for value in values))


def page() -> Body:
    return Body(8)


def row(register: int, body: Body | None = None, mask: int = 0, value: int = 0, lid: int = 0, status: int = 0) -> bytes:
    return struct.pack("QQHHI", mask, value, lid, register, status) + (body or Body()).data


def local_port(port: int) -> int:
    return 2 * port - 1


@dataclass(frozen=True)
class At:
    """One port of one device; 0 stands for all."""

    lid: int = 0
    port: int = 0

    def rows(self, register: int, body: Body, mask: int, value: int) -> bytes:
        indexes = [self.port << 48 | 1 << 46, local_port(self.port) << 48] if self.port else [0]
        return b"".join(row(register, body, mask | (0xFFC0 << 40 if self.port else 0), value | index, self.lid) for index in indexes)

    def group(self, number: int, body: Body) -> bytes:
        return self.rows(PPCNT, body, 0x3F << 32, number << 32)

    def bit_errors(self, symbol: int = 0, effective: int = 0, lanes: Sequence[int] = (5500,) * 4, bits: int = TWO_HOURS_OF_BITS, minutes: int = 120) -> bytes:
        body = page().numbers(0, 8, minutes * 60_000, bits, symbol, sum(lanes), *lanes).numbers(0x7C, 8, effective)
        for at, errors in (0x60, sum(lanes)), (0x64, effective), (0x68, symbol):
            coefficient, magnitude = map(int, f"{errors / bits:.0e}".split("e-")) if errors else (15, 255)
            body.bits(at, 0, coefficient).bits(at, 8, magnitude)
        return self.group(0x16, body)

    def histogram(self, *codewords: int) -> bytes:
        return self.group(0x23, page().numbers(0, 8, *codewords))

    def retransmissions(self, codewords: int, rejected: int = 0) -> bytes:
        """The port sent `codewords` again, and asked its peer to do so for `rejected`."""
        return self.group(0x22, page().numbers(0, 8, 281 * 10**9, rejected, 0, 281 * 10**9, codewords))

    def fall(self, blame: int, local: int, remote: int = 0) -> bytes:
        return self.rows(PDDR, page().numbers(0, 4, blame, local, remote), 0xFF, 6)

    def lanes(self, *lanes: int) -> bytes:
        body = Body().bits(0, 0, len(lanes)).numbers(4, 4, *(lane << 16 for lane in lanes))
        return row(PMLP, body, 0xFF << 48 if self.port else 0, local_port(self.port) << 48 if self.port else 0, self.lid)

    def module(
        self,
        serial: bytes = b"MT2001FT00001",
        vendor: bytes = b"Mellanox",
        kind: int = OPTICAL,
        form: int = QSFP28,
        length: int = 30,
        celsius: int = 47,
        millivolts: int = 3275,
        received: Sequence[int] = (1000, 500, 2000, 1000),
        sent: Sequence[int] = (1100, 1200, 1300, 1400),
        bias: Sequence[int] = (3500, 3600, 3700, 3800),
        has_microwatts: bool = True,
    ) -> bytes:
        """Light is in microwatts, and bias in steps of two microamperes."""

        def body(rx: Sequence[int], tx: Sequence[int], limits: Sequence[int]) -> Body:
            text = page().bits(4, 28, kind).bits(4, 24, 1).numbers(5, 1, length, form).put(0x14, vendor.ljust(16) + b"MMA1T00-HS".ljust(16)).put(0x3C, serial.ljust(16))
            if kind in (COPPER, UNPLUGGED):
                return text
            text.numbers(0x4C, 2, celsius * 256, millivolts * 10).numbers(0x50, 2, *rx).numbers(0x60, 2, *tx).numbers(0x70, 2, *bias)
            return text.numbers(0x80, 2, 80 * 256, -10 * 256, 35000, 31000, *limits, 4250, 2746).numbers(0x96, 2, 850).numbers(0x9E, 1, 0x1F)

        microwatts = (received, sent, (3467, 47, 3467, 72))
        dbm = [[round(10 * log10(max(power, 0.1) / 1000)) for power in powers] for powers in microwatts]
        return self.rows(PDDR, body(*microwatts), 0x600000FF, 0x20000003) * has_microwatts + self.rows(PDDR, body(*dbm), 0xFF, 3)

    def chip(self, model: int = QUANTUM, uptime: int = 987654, firmware: Sequence[int] = (27, 2012, 1010), psid: bytes = b"MT_0000000063") -> bytes:
        technology = 3 if model == QUANTUM else 1
        body = Body().numbers(0, 2, 0xA0, model).bits(4, 16, 80).bits(4, 11, technology).numbers(0x1C, 4, uptime).put(0x30, psid).numbers(0x44, 4, *firmware)
        return row(MGIR, body, lid=self.lid) + row(0x5027, Body().bits(0, 24, technology), lid=self.lid)

    def serial_numbers(self, serial: bytes = b"MT2001X00001", part: bytes = b"MQM8790-HS2F") -> bytes:
        return row(MSGI, Body().put(0, serial).put(0x20, part), lid=self.lid)

    def temperature(self, celsius: float = 53.5) -> bytes:
        return row(MTMP, Body().numbers(6, 2, int(celsius * 8), 0, 61 * 8, 0, 105 * 8, 0, 95 * 8), lid=self.lid)

    def fan(self, number: int, rpm: int) -> bytes:
        return row(MFSM, Body().numbers(6, 2, rpm), 0xFF << 56 if number else 0, number << 56, self.lid)

    def supplies(self, *states: int) -> bytes:
        body = Body()
        for index, state in enumerate(states):
            body.numbers(0x50 * index, 4, state, 2, 1 << 31 | 154).put(0x50 * index + 0x10, b"MT2001PSU001")
        return row(MSPS, body, lid=self.lid)


def healthy() -> bytes:
    """HDR switches without a fault. The rows of a fault go before these."""
    every = At()
    bins = Body().bits(0, 28, 1).bits(4, 16, 16).numbers(0x10, 4, *(number << 16 | number for number in range(16)))
    rows = every.bit_errors() + every.histogram(281 * 10**9, 20_000, 1000) + every.retransmissions(0) + every.module() + row(PPHCR, bins)
    rows += every.lanes(0, 1, 2, 3) + every.chip() + every.serial_numbers() + every.temperature() + every.fan(0, 6543)
    rows += every.supplies(0x50000010, 0x50000010) + row(MFCR, Body().bits(4, 16, 0x1FFE)) + row(FORE)
    rows += b"".join(row(PLIB, Body().bits(0, 0, port), 0xFF << 48, local_port(port) << 48) for port in range(1, 41)) + row(PLIB)
    # Only mstlink asks for the rest: it wants an InfiniBand port that is up.
    is_up = Body().bits(0, 0, 1).bits(0, 8, 1)
    rows += row(PDDR, page().bits(0, 20, 1).bits(4, 24, 3).bits(4, 8, 7).numbers(0x14, 2, 4, 0x40).numbers(0x1C, 2, 7), 0xFF, 0)
    rows += row(0x5004, Body().bits(0, 0, 1).numbers(0x10, 2, 7, 0x7F).numbers(0x1C, 2, 7, 0x7F).numbers(0x28, 2, 4, 0x40))
    rows += row(0x5006, is_up) + row(0x5012, is_up) + row(0x9100, Body().bits(4, 0, 40))
    return rows + b"".join(map(row, (PPCNT, PDDR, 0x5023, 0x5018, 0x5036, 0x5037, 0x507F, 0x907F, 0x504A, 0x6002, 0x9014, 0x9009)))


@dataclass(frozen=True)
class Sent:
    lid: int
    in_flight: int
    mad: bytes

    @property
    def register(self) -> int:
        """0 for GeneralInfo."""
        return int.from_bytes(self.mad[20:24], "big")


class Registers:
    """Commands that run with `env=registers.env` find these rows, and then the healthy ones."""

    def __init__(self, fabric: Fabric, *faults: bytes, env: dict[str, str] | None = None, key: int = 0, logs: bool = True) -> None:
        home, env = Path(tempfile.mkdtemp(dir=fabric.dir)), env or fabric.env
        self._fabric, self._table, self._log = fabric, home / "table", home / "log"
        self._log.touch()
        self.env = {**env, "LD_PRELOAD": f"{BUILD / 'test/libregisters.so'}:{env['LD_PRELOAD']}", "REGISTER_TABLE": str(self._table), "REGISTER_KEY": str(key)}
        if logs:
            self.env["REGISTER_LOG"] = str(self._log)
        self.set(*faults)

    def set(self, *faults: bytes) -> None:
        self._table.with_suffix(".new").write_bytes(b"".join(faults) + healthy())
        self._table.with_suffix(".new").replace(self._table)

    def sent(self) -> list[Sent]:
        data = self._log.read_bytes()
        return [Sent(*fields) for fields in struct.iter_unpack("HH256s", data[: len(data) // 260 * 260])]

    def tool(self, name: str, lid: int, *arguments: str, chip: int = 0x24D) -> str:
        [loader] = MSTFLINT.glob("usr/lib/*/ld-linux*")
        command = [str(loader), "--library-path", str(loader.parent), str(MSTFLINT / "usr/bin" / name), "-d", f"lid-{lid}", *arguments]
        env = {**self.env, "REGISTER_DATA": str(MSTFLINT / "usr/share/mstflint"), "REGISTER_CHIP": str(chip)}
        result: subprocess.CompletedProcess[str] = self._fabric.run(command, env=env)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
