"""A fabric that breaks and changes under the daemon."""

import signal
import time

from rig.exporter import Daemon, eventually, run_once
from rig.findings import NO_BACKGROUND
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid, switch_id

STATE = "infiniband_switch_port_state"
SYMBOL_ERRORS = "infiniband_switch_port_symbol_error_total"
DISCOVERIES = "infiniband_exporter_discoveries_total"


def ones(values):
    return {key for key, value in values.items() if value == 1}


def test_five_silent_switches():
    with Fabric(fat_tree(18, 12)) as fabric:
        silent, lids = {switch_guid(index) for index in (1, 3, 5, 7, 9)}, fabric.lids()
        linked = set(run_once(fabric=fabric).by(SYMBOL_ERRORS, "guid", "port"))
        wire = Wire(fabric, silent_lids=[lids[guid] for guid in silent])
        with Daemon(fabric=fabric, env=wire.env) as daemon:
            for _ in range(3):
                # Under this deadline, a switch that had held the others up would show in their status.
                samples = daemon.scrape(timeout_s=3)
                assert ones(samples.by("infiniband_switch_collect_timeout", "guid")) == silent
                assert set(samples.by(SYMBOL_ERRORS, "guid", "port")) == {port for port in linked if port[0] not in silent}
                assert samples.by("infiniband_switch_up", "guid") == {switch_guid(i): switch_guid(i) not in silent for i in range(18)}
                assert samples.value("infiniband_exporter_collect_timeouts", collector="switch") == 5
                assert samples.value("infiniband_up") == 1
            assert samples.value(DISCOVERIES) <= 2
            assert daemon.log().count("could not be read") == 1


def test_a_pulled_cable_and_its_return(fabric):
    place = {"guid": switch_guid(1), "port": 2}
    with Daemon(fabric=fabric) as daemon:
        assert daemon.scrape().value(STATE, **place) == 1
        fabric.console(f'Unlink "{switch_id(1)}"[2]')
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=1)
        for samples in daemon.scrape(), daemon.scrape_until(lambda samples: samples.value(DISCOVERIES) > 1):
            assert samples.value(STATE, **place) == 0
            for name in SYMBOL_ERRORS, "infiniband_switch_uplink_info", "infiniband_switch_port_rate_bytes_per_second":
                assert samples.value(name, **place) is None
        fabric.console(f'ReLink "{switch_id(1)}"[2]')
        daemon.scrape_until(lambda samples: samples.value(STATE, **place) == 1)
        daemon.scrape_until(lambda samples: samples.value("infiniband_switch_port_link_downed_total", **place) == 1)


def test_a_cable_pulled_before_the_first_scrape(fabric):
    with Daemon("--findings.interval=0", fabric=fabric) as daemon:
        eventually(lambda: daemon.get("/-/ready")[0].status == 200)
        fabric.console(f'Unlink "{switch_id(1)}"[2]')
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=1)
        daemon.scrape_until(lambda samples: samples.value(STATE, guid=switch_guid(1), port=2) == 0)


def test_no_storm_from_a_flapping_link_or_a_dead_switch(fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.console(f'Error "{switch_id(3)}" 100 18')
        started = time.monotonic()
        for flap in range(1, 61):
            fabric.set_counters(switch_id(1), 2, LinkDownedCounter=flap)
            samples = daemon.scrape()
            time.sleep(0.1)
        elapsed = time.monotonic() - started
    # The first, one for the switch, and then pauses of 1, 2, 4 ... seconds.
    assert 3 <= samples.value(DISCOVERIES) <= 3 + int(elapsed + 1).bit_length()


def test_an_hca_that_hung_during_discovery_is_found_before_the_ttl(fabric):
    fabric.console(f'Error "{hca_id(6)}" 100')
    with Daemon("--collector.hca", "--ibnetdiscover.cache-ttl=1h", fabric=fabric) as daemon:
        assert not daemon.scrape().select("infiniband_hca_info", guid=hca_guid(6))
        fabric.console(f'Error "{hca_id(6)}" 0')
        daemon.scrape_until(lambda samples: samples.select("infiniband_hca_info", guid=hca_guid(6)), timeout_s=60)


def test_swapped_lids_never_mix_up_counters(fabric):
    marks, lids = {switch_guid(1): 111, switch_guid(2): 222}, fabric.lids()
    for index in 1, 2:
        fabric.set_counters(switch_id(index), 1, SymbolErrorCounter=111 * index)

    def recovered(samples):
        seen = {guid: samples.value(SYMBOL_ERRORS, guid=guid, port=1) for guid in marks}
        assert all(seen[guid] in (None, mark) for guid, mark in marks.items()), seen
        return seen == marks and samples.value("infiniband_switch_info", guid=switch_guid(1), lid=lids[switch_guid(2)])

    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.stop_subnet_manager()
        fabric.console(f'Baselid "{switch_id(1)}"[0] {lids[switch_guid(2)]}', f'Baselid "{switch_id(2)}"[0] {lids[switch_guid(1)]}')
        fabric.start_subnet_manager()
        first = daemon.scrape()
        assert ones(first.by("infiniband_switch_collect_error", "guid")) == set(marks)
        assert not recovered(first)
        daemon.scrape_until(recovered)


def test_a_peer_that_ignores_node_info(fabric):
    fabric.console(f'Error "{hca_id(6)}" 100 17')
    samples = run_once("--collector.hca", fabric=fabric)
    assert len(samples.series[SYMBOL_ERRORS]) == 48
    assert len(samples.series["infiniband_hca_port_symbol_error_total"]) == 15
    assert set(samples.by("infiniband_switch_port_peer_silent", "switch", "port")) == {("leaf0001", "3")}
    assert ones(samples.by("infiniband_hca_collect_timeout", "guid")) == {hca_guid(6)}
    assert samples.value("infiniband_hca_up", guid=hca_guid(6), hca="node00006 mlx5_0") == 0
    assert samples.value("infiniband_exporter_collect_errors", collector="ibnetdiscover-runonce") == 1


def test_an_attribute_that_goes_unanswered_is_dropped(fabric):
    wire = Wire(fabric)
    with Daemon("--collector.switch.fec", *NO_BACKGROUND, fabric=fabric, env=wire.env) as daemon:  # ibsim has no FEC counters.
        for _ in range(3):
            before = wire.counts()["perf"]
            assert len(daemon.scrape().series[SYMBOL_ERRORS]) == 48
        assert wire.counts()["perf"] - before == 2 * 48


def test_what_vanished_is_remembered_and_then_forgotten(fabric):
    with Daemon("--collector.hca", "--ibnetdiscover.cache-ttl=0", "--fabric.forget-after=5s", fabric=fabric) as daemon:
        daemon.scrape()
        fabric.console(f'Unlink "{switch_id(3)}"')
        samples = daemon.scrape()
        assert samples.value("infiniband_switch_up", guid=switch_guid(3), switch="leaf0003") == 0
        assert samples.value("infiniband_hca_up", guid=hca_guid(12)) == 0
        assert not samples.select(SYMBOL_ERRORS, guid=switch_guid(3))
        samples = daemon.scrape_until(lambda samples: not samples.select("infiniband_switch_up", guid=switch_guid(3)))
        assert len(samples.series["infiniband_hca_up"]) == 12


def test_without_a_subnet_manager_nothing_is_queried_until_one_starts():
    with Fabric(fat_tree(), subnet_manager=False) as fabric:
        wire = Wire(fabric)
        with Daemon("--collector.hca", fabric=fabric, env=wire.env) as daemon:
            for _ in range(3):
                samples = daemon.scrape()
            assert samples.value("infiniband_up") == 0
            assert set(samples.by(STATE, "guid", "port").values()) == {0}
            assert wire.counts()["perf"] == 0
            assert daemon.log().count("level=warn") == 1
            fabric.start_subnet_manager()
            samples = daemon.scrape_until(lambda samples: len(samples.select(SYMBOL_ERRORS)) == 48)
            assert samples.value("infiniband_up") == 1


def test_the_daemon_outlives_a_frozen_fabric_and_its_own_cable(fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.simulator.send_signal(signal.SIGSTOP)
        samples = daemon.scrape(timeout_s=1)
        fabric.simulator.send_signal(signal.SIGCONT)
        assert samples.value("infiniband_up") == 0 and SYMBOL_ERRORS not in samples.series
        daemon.scrape_until(lambda samples: len(samples.select(SYMBOL_ERRORS)) == 48)

        fabric.console(f'Unlink "{hca_id(0)}"[1]')
        samples = daemon.scrape()
        assert samples.value("infiniband_up") == 0 and STATE not in samples.series
        fabric.console(f'ReLink "{hca_id(0)}"[1]')
        fabric.subnet_managers[0].send_signal(signal.SIGHUP)  # It sits behind the same cable, and gets no trap.
        daemon.scrape_until(lambda samples: len(samples.select(SYMBOL_ERRORS)) == 48)


def test_a_discovery_that_times_out(fabric):
    fabric.simulator.send_signal(signal.SIGSTOP)
    samples = run_once("--ibnetdiscover.timeout=300ms", fabric=fabric)
    assert samples.value("infiniband_exporter_collect_timeouts", collector="ibnetdiscover-runonce") == 1
    assert samples.value("infiniband_up") == 0


def test_only_gets_are_sent_and_all_smps_carry_the_m_key(fabric, tmp_path):
    (tmp_path / "key").write_text("0x1122334455667788\n")
    wire = Wire(fabric, m_key=0x1122334455667788)
    fabric.console(f'Error "{hca_id(6)}" 100')
    groups = ("rcv-err-details", "xmit-discard-details", "vl-xmit-wait", "fec")
    flags = [f"--collector.{kind}.{group}" for kind in ("switch", "hca") for group in groups]
    run_once("--collector.hca", f"--fabric.m-key-file={tmp_path}/key", *flags, fabric=fabric, env=wire.env)
    counts = wire.counts()
    assert min(counts["smp"], counts["sa"], counts["perf"]) > 0
    assert counts["not_gets"] == counts["wrong_m_keys"] == 0
