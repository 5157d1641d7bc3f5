"""A whole discovery beside ibnetdiscover, and beside as many bare SMPs. The fabrics need no subnet manager."""

from __future__ import annotations

import re
import subprocess

from rig import BINARY, BUILD
from rig.exporter import Samples
from rig.ports import Ports
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, switch_guid

from . import Figures, medians, timed

RUNONCE = ["--exporter.runonce", "--exporter.output=out.prom", "--exporter.lockfile=lock"]


def discover(fabric: Fabric, env: dict[str, str], *flags: str) -> tuple[float, float]:
    """Seconds by the exporter's own metric, and the peak MiB of it or its child."""
    result = fabric.run(["/usr/bin/time", "--format=%M", BINARY, *RUNONCE, *flags], env=env, stderr=subprocess.PIPE, stdout=subprocess.PIPE, capture_output=False)
    seconds = Samples((fabric.dir / "out.prom").read_text()).value("infiniband_exporter_collector_duration_seconds", collector="ibnetdiscover-runonce")
    assert seconds and "discovered the fabric" in result.stderr, result.stderr
    return seconds, int(re.findall(r"\d+", result.stderr)[-1]) / 1024


def beside_ibnetdiscover(topology: str, rounds: int) -> Figures:
    with Fabric(topology, subnet_manager=False) as fabric:
        wire = Wire(fabric)
        mib = discover(fabric, wire.env, "--log.level=debug")[1]
        counts = wire.counts()
        figures = medians(
            rounds,
            native_s=lambda: discover(fabric, fabric.env, "--log.level=debug")[0],
            ibnetdiscover_s=timed(lambda: fabric.run(["ibnetdiscover", "-o", "8"]).check_returncode()),
            bare_smps_s=lambda: float(fabric.run([str(BUILD / "test/madfloor"), "8"], input="0 1\n" * counts["smp"]).stdout.split()[0]),
        )
        library_mib = discover(fabric, fabric.env, "--log.level=debug", "--fabric.discovery=libibnetdisc")[1]
    return figures | {"smps": counts["smp"], "peak_smps": counts["peak_smps"], "us_per_smp": 1e6 * figures["native_s"] / counts["smp"], "mib": mib, "libibnetdisc_mib": library_mib}


def with_a_hung_switch() -> Figures:
    with Fabric(fat_tree(96, 64), subnet_manager=False) as fabric:
        ports = Ports(fabric, hca_guid(0))

        def measure(is_hung: bool) -> float:
            ports.hang(switch_guid(64), is_hung)
            return discover(fabric, ports.env, "--log.level=debug")[0]

        return medians(3, healthy_s=lambda: measure(False), hung_s=lambda: measure(True)) | {"peak_smps_while_hung": ports.wire.counts()["peak_smps"]}


def at_all_sizes(selene: str) -> Figures:
    figures = with_a_hung_switch()
    for name, topology, rounds in ("109", fat_tree(109, 36), 7), ("250", fat_tree(250, 40), 7), ("selene", selene, 5), ("2500", fat_tree(2500, 40), 3):
        figures |= {f"{name}_{key}": value for key, value in beside_ibnetdiscover(topology, rounds).items()}
    return figures
