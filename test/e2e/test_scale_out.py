"""Shards, and a second fabric."""

import shutil

from rig.exporter import Daemon, run_once
from rig.simulator import Fabric
from rig.topologies import fat_tree, switch_guid, switch_id


def test_shards_are_disjoint_and_complete():
    def of_devices(samples):
        return {key for key in samples.keys() if key[0].startswith(("infiniband_switch", "infiniband_hca", "infiniband_sm", "infiniband_finding_"))}

    with Fabric(fat_tree(18, 12, rates={(3, 2): "1xEDR", (5, 9): "1xEDR"})) as fabric:
        whole = of_devices(run_once("--collector.hca", fabric=fabric))
        shards = [run_once("--collector.hca", f"--fabric.shard={number}/3", fabric=fabric) for number in (1, 2, 3)]
    parts = [of_devices(shard) for shard in shards]
    assert all(parts) and set().union(*parts) == whole and sum(map(len, parts)) == len(whole)
    assert [len(shard.select("infiniband_sm_info")) for shard in shards] == [1, 0, 0]
    assert sum(shard.value("infiniband_findings", check="link_degraded") for shard in shards) == 2


def test_only_local_ports_can_be_named(fabric):
    with Daemon(fabric=fabric) as daemon:
        assert len(daemon.scrape("?device=ibsim0&port=1").series["infiniband_switch_info"]) == 6
        assert daemon.log().count("discovered the fabric") == 1
        for query in "device=mlx5_9", "device=ibsim0&port=2", "device=../ibsim0", "port=x":
            assert daemon.get(f"/metrics?{query}")[0].status == 400


def test_a_second_fabric(fabric, tmp_path):
    """One process can attach to one simulator only, so the tools carry the choice of device to the right one."""
    with Fabric(fat_tree(3, 4)) as second:
        second.set_counters(switch_id(1), 1, SymbolErrorCounter=7)
        for tool in "ibnetdiscover", "perfquery":
            choose = f'if [ "$1 $2 $3 $4" = "-C ibsim1 -P 1" ]; then shift 4; export IBSIM_SOCKNAME={second.env["IBSIM_SOCKNAME"]}; fi'
            (tmp_path / tool).write_text(f'#!/bin/sh\n{choose}\nexec {tool} "$@"\n')
            (tmp_path / tool).chmod(0o755)
        of_the_host = ["--collector.lldp", "--lldp.lldpcli-path=true"]  # Only the first fabric has such a source.
        with Daemon(f"--ibnetdiscover.path={tmp_path}/ibnetdiscover", f"--perfquery.path={tmp_path}/perfquery", *of_the_host, fabric=fabric) as daemon:
            assert daemon.get("/metrics?device=ibsim1")[0].status == 400
            adapters = fabric.dir / f"sys-{daemon.process.pid}/sys/class/infiniband"
            shutil.copytree(adapters / "ibsim0", adapters / "ibsim1")
            main, other = daemon.scrape(), daemon.scrape("?device=ibsim1&port=1")
    assert [len(samples.series["infiniband_switch_info"]) for samples in (main, other)] == [6, 3]
    assert [samples.value("infiniband_switch_port_symbol_error_total", guid=switch_guid(1), port=1) for samples in (main, other)] == [0, 7]
    assert not other.select("infiniband_exporter_collect_errors", collector="host")
