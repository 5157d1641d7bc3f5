"""Looking only at what changed, starting from the stored topology, and the lean profile."""

import random
import re
import time
from contextlib import contextmanager

import pytest
from rig.exporter import Daemon, eventually, run_once
from rig.findings import NO_BACKGROUND, QUIET, events_of, findings_of
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid, switch_id

AGE = "infiniband_exporter_topology_age_seconds"
SHAPE = [f"infiniband_{kind}_{name}" for kind in ("switch", "hca") for name in ("info", "uplink_info")]
SHAPE += ["infiniband_switch_port_state", "infiniband_switch_port_rate_bytes_per_second", "infiniband_hca_rate_bytes_per_second"]


def shape(samples):
    return {(name, frozenset(labels.items()), value) for name in SHAPE for labels, value in samples.select(name)}


def with_spare_ports(topology):
    """Ports 9 and 10 of each switch are empty."""
    return re.sub(r"(?m)^Switch\s+8 ", "Switch 10 ", topology)


def await_true_topology(daemon, fabric, timeout_s=60):
    fabric.await_active_links()
    eventually(lambda: shape(daemon.scrape()) == shape(run_once("--collector.hca", fabric=fabric)), timeout_s)


@contextmanager
def no_whole_discovery(daemon):
    """The time is taken before the last scrape, so that a slow machine only adds to the topology's age."""
    daemon.scrape()
    started = time.monotonic()
    yield
    elapsed = time.monotonic() - started
    assert daemon.scrape().value(AGE) > elapsed


class Cables:
    """Moves the simulator's cables, and counts each fall as hardware does."""

    def __init__(self, fabric):
        self.fabric, self.falls, self.peers = fabric, 0, {}
        rows = (line.split() for line in fabric.run(["ibnetdiscover", "--ports"]).stdout.splitlines() if " - " in line)
        for row in rows:
            far = row[row.index("-") + 1 :]
            self.peers[self.port(row)] = self.port(far)

    @staticmethod
    def port(words):
        guid = int(words[3], 16)
        return (f"S-{guid:016x}" if words[0] == "SW" else next(hca_id(host) for host in range(64) if hca_guid(host) == words[3])), int(words[2])

    def pull(self, port):
        far = self.peers.pop(port)
        del self.peers[far]
        self.fabric.console(f'Unlink "{port[0]}"[{port[1]}]')
        self.falls += 1
        for node, number in port, far:
            self.fabric.set_counters(node, number, LinkDownedCounter=2 * self.falls)
        return far

    def plug(self, port, far):
        self.peers |= {port: far, far: port}
        self.fabric.console(f'Link "{port[0]}"[{port[1]}] "{far[0]}"[{far[1]}]')


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_the_updated_topology_equals_a_fresh_discovery(seed):
    chance = random.Random(seed)
    with Fabric(with_spare_ports(fat_tree())) as fabric, Daemon(QUIET, "--collector.hca", fabric=fabric) as daemon:
        cables, loose = Cables(fabric), []
        daemon.scrape()
        # Leaves keep their first uplink, and we our own cable.
        movable = [(switch_id(leaf), port) for leaf in range(4) for port in (1, 2, 3, 4, 6, 7, 8) if (leaf, port) != (0, 1)]
        for _ in range(6):
            for _ in range(chance.randint(1, 3)):
                first, second = chance.sample([port for port in movable if port in cables.peers], 2)
                action = chance.choice(["pull", "swap", "replug", "move"])
                if action == "swap":
                    ends = cables.pull(first), cables.pull(second)
                    cables.plug(first, ends[1])
                    cables.plug(second, ends[0])
                elif action == "replug" and loose:
                    cables.plug(*loose.pop(0))
                elif action == "move" and (spare := (second[0], chance.choice([9, 10]))) not in cables.peers:
                    cables.plug(spare, cables.pull(first))
                else:
                    loose.append((first, cables.pull(first)))
            await_true_topology(daemon, fabric, 40)


@pytest.mark.parametrize("to_port", [2, 9])
def test_a_moved_host_costs_as_many_mads_on_a_larger_fabric(to_port):
    def cost(switches):
        with Fabric(with_spare_ports(fat_tree(switches, 8))) as fabric:
            wire, cables = Wire(fabric), Cables(fabric)
            if to_port == 2:
                cables.pull((switch_id(2), 2))
            with Daemon(QUIET, *NO_BACKGROUND, fabric=fabric, env=wire.env) as daemon:
                daemon.scrape()
                cables.plug((switch_id(2), to_port), cables.pull((switch_id(1), 3)))
                fabric.await_active_links()
                daemon.scrape()
                before = wire.counts()
                ends = [{"guid": switch_guid(2), "port": to_port}, {"guid": hca_guid(6), "port": 1}]
                eventually(lambda: ends in [[{key: end[key] for key in ("guid", "port")} for end in link["ends"]] for link in daemon.json("/api/v1/topology")["links"]], 10)
                return sum(wire.counts()[kind] - before[kind] for kind in ("directed", "sa"))

    assert cost(6) <= 12 and cost(12) <= 12


def test_a_host_that_comes_back_later_at_an_empty_port_is_found():
    with Fabric(with_spare_ports(fat_tree())) as fabric, Daemon(QUIET, fabric=fabric) as daemon:
        cables = Cables(fabric)
        with no_whole_discovery(daemon):
            host = cables.pull((switch_id(1), 3))
            daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") == 2)
            cables.plug((switch_id(3), 10), host)
            daemon.scrape_until(lambda samples: samples.select("infiniband_switch_uplink_info", switch="leaf0003", port=10, uplink="node00006 mlx5_0"))
        cables.plug((switch_id(1), 3), cables.pull((switch_id(3), 10)))  # And back to a port that is no longer watched.
        daemon.scrape_until(lambda samples: samples.select("infiniband_switch_uplink_info", switch="leaf0001", port=3, uplink="node00006 mlx5_0"))


@pytest.mark.parametrize("switch", [2, 4], ids=["leaf", "spine"])
def test_a_switch_that_is_new_dies_and_returns_needs_no_whole_discovery(fabric, switch):
    cables = Cables(fabric)
    ports = [port for port in cables.peers if port[0] == switch_id(switch)]
    far_ends = [cables.pull(port) for port in ports]
    fabric.await_active_links()
    with Daemon(QUIET, "--collector.hca", fabric=fabric) as daemon, no_whole_discovery(daemon):
        for is_there in True, False, True:
            for port, far in zip(ports, far_ends):
                cables.plug(port, far) if is_there else cables.pull(port)
            await_true_topology(daemon, fabric)
            # Cables.pull makes the link-down counters jump, which is flapping.
            assert {found[0] for found in findings_of(daemon)} - {"link_flapping"} == (set() if is_there else {"device_unresponsive"})


def test_a_cable_in_a_port_that_never_had_one_and_a_new_name(tmp_path):
    (plan := tmp_path / "plan.csv").write_text("from,from_port,to,to_port\nleaf0001,9,leaf0002,10\n")
    with Fabric(with_spare_ports(fat_tree())) as fabric:
        wire = Wire(fabric)
        with Daemon(QUIET, "--collector.hca", f"--fabric.expected-topology={plan}", fabric=fabric, env=wire.env) as daemon, no_whole_discovery(daemon):
            assert [found[0] for found in findings_of(daemon)] == ["link_missing"]
            Cables(fabric).plug((switch_id(1), 9), (switch_id(2), 10))
            await_true_topology(daemon, fabric)
            assert findings_of(daemon) == []
            wire.rename({"node00005 mlx5_0": b"gpu5 mlx5_0", "node00000 mlx5_0": b"head mlx5_0", "spine0001": b"core1"})
            names = {"gpu5 mlx5_0", "head mlx5_0", "core1"}
            daemon.scrape_until(lambda samples: names <= {labels["uplink"] for labels in samples.labels("infiniband_switch_uplink_info")})


def test_a_silent_peer_holds_up_no_other_port(fabric):
    """Only a whole discovery settles what became of that peer. The two other ports are mended before it."""
    cables, ports = Cables(fabric), [(switch_id(2), 2), (switch_id(2), 3)]
    with Daemon(QUIET, fabric=fabric, env=Wire(fabric, service_us=20000).env) as daemon:
        daemon.scrape()
        fabric.console(f'Error "{cables.peers[switch_id(1), 2][0]}" 100')
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=1)
        for port, host in zip(ports, reversed([cables.pull(port) for port in ports])):
            cables.plug(port, host)
        daemon.scrape_until(lambda samples: samples.select("infiniband_switch_uplink_info", switch="leaf0002", port=2, uplink="node00010 mlx5_0"))
        [vanished] = eventually(lambda: events_of(daemon, "type=device_vanished"), 60)
        mended = events_of(daemon, "type=link_up")
        assert [(event["port"], event["peer"]) for event in mended] == [(2, "node00010 mlx5_0"), (3, "node00009 mlx5_0")]
        assert all(event["time"] < vanished["time"] for event in mended)


def smps_and_samples(fabric, *flags):
    wire = Wire(fabric)
    samples = run_once(*flags, fabric=fabric, env=wire.env)
    return wire.counts()["directed"], samples


def test_runonce_starts_from_the_stored_topology_while_it_is_fresh(fabric, tmp_path):
    flags = [f"--state.directory={tmp_path}/state"]
    fabric.set_counters(switch_id(2), 2, LinkDownedCounter=3)
    (whole, first), (resumed, second), (again, _) = (smps_and_samples(fabric, *flags) for _ in range(3))
    assert resumed == again < whole / 5 and shape(second) == shape(first) and second.keys() >= first.keys()
    assert smps_and_samples(fabric, *flags, "--ibnetdiscover.cache-ttl=1ms")[0] == whole


@pytest.mark.parametrize("change", ["swap", "pull", "return", "lids", "unseen"])
def test_a_stored_topology_that_does_not_check_out_is_not_used(fabric, tmp_path, change):
    flags, cables = [f"--state.directory={tmp_path}/state", "--collector.hca"], Cables(fabric)
    ports = (switch_id(1), 2), (switch_id(2), 2)
    run_once(*flags, fabric=fabric)
    pulled = cables.pull(ports[0]) if change == "return" else None
    fabric.set_counters(switch_id(1), 3, SymbolErrorCounter=7)
    run_once(*flags, fabric=fabric)
    if change == "swap":
        for port, host in zip(ports, reversed([cables.pull(port) for port in ports])):
            cables.plug(port, host)
    elif change == "return":
        cables.plug(ports[0], pulled)
    elif change == "lids":
        lids = fabric.lids()
        fabric.console(*(f'Baselid "{switch_id(one)}"[0] {lids[switch_guid(3 - one)]}' for one in (1, 2)))
    elif change == "unseen":  # The daemon stores the counter of the fall, and ends before it has looked.
        with Daemon(QUIET, *flags, fabric=fabric) as daemon:
            daemon.scrape()
            cables.pull(ports[1])
            daemon.scrape()
            cables.pull(ports[0])
            daemon.scrape()
    else:
        cables.pull(ports[0])
    fabric.await_active_links()
    samples = run_once(*flags, fabric=fabric)
    assert shape(samples) == shape(run_once("--collector.hca", fabric=fabric))
    assert {labels["guid"] for labels, value in samples.select("infiniband_switch_port_symbol_error_total") if value} <= {switch_guid(1)}


def test_a_restarted_daemon_is_ready_at_once_and_discovers_at_the_stored_age(fabric, tmp_path):
    flags = [QUIET, f"--state.directory={tmp_path}/state", "--ibnetdiscover.cache-ttl=8s", "--no-collector.routing"]
    whole, first = smps_and_samples(fabric, *flags)
    wire = Wire(fabric)
    with Daemon(*flags, fabric=fabric, env=wire.env) as daemon:
        eventually(lambda: daemon.get("/-/ready")[0].status == 200)  # It listens first. The count below shows that no discovery came between.
        samples = daemon.scrape()
        assert shape(samples) == shape(first) and samples.value("infiniband_findings_conclusive") == 1 and wire.counts()["directed"] < whole / 5
        eventually(lambda: wire.counts()["directed"] > whole)


def test_a_scrape_that_cuts_into_the_daemons_first_sweep_causes_no_discovery(fabric, tmp_path):
    flags = [f"--state.directory={tmp_path}/state"]
    whole, _ = smps_and_samples(fabric, *flags)
    wire = Wire(fabric, service_us=50000)
    with Daemon(*flags, "--no-collector.routing", fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        time.sleep(1)
        assert wire.counts()["directed"] < whole / 2


def test_lean_exports_less_and_judges_the_same(fabric):
    with Daemon(QUIET, fabric=fabric) as full, Daemon(QUIET, "--metrics.profile=lean", fabric=fabric) as lean:
        healthy, _ = lean.scrape(), full.scrape()
        of_ports = {name for name, series in healthy.series.items() if name.startswith("infiniband_switch") and series[0][0].get("port")}
        kept = ["port_transmit_data_bytes_total", "port_receive_data_bytes_total", "port_transmit_wait_total", "port_rate_bytes_per_second", "uplink_info"]
        assert of_ports == {f"infiniband_switch_{name}" for name in kept} and all(len(healthy.series[name]) == 48 for name in of_ports)
        assert healthy.by("infiniband_switch_errors_total", "guid", counter="symbol_error") == {switch_guid(index): 0 for index in range(6)}

        def total():
            return lean.scrape().value("infiniband_switch_errors_total", guid=switch_guid(1), counter="symbol_error")

        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=50)
        fabric.set_counters(switch_id(1), 6, SymbolErrorCounter=7)
        assert total() == 57 and full.scrape()
        assert lean.scrape().by("infiniband_switch_port_symbol_error_total", "port") == {"2": 50, "6": 7}
        Cables(fabric).pull((switch_id(1), 6))
        for daemon in full, lean:
            daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") == 2)
        assert findings_of(lean) == findings_of(full) != [] and total() == 57
        assert lean.scrape().by("infiniband_switch_port_state", "switch", "port") == {("leaf0001", "6"): 0, ("spine0001", "3"): 0}
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=3)  # Someone has cleared it.
        assert total() == 60


def test_lean_takes_no_old_errors_for_new(fabric):
    cables, port = Cables(fabric), (switch_id(1), 2)
    fabric.set_counters(*port, SymbolErrorCounter=600)
    host = cables.pull(port)
    with Daemon(QUIET, "--metrics.profile=lean", "--ibnetdiscover.cache-ttl=1s", fabric=fabric) as lean:
        lean.scrape()
        cables.plug(port, host)
        samples = lean.scrape_until(lambda samples: samples.select("infiniband_switch_port_symbol_error_total"))
        assert samples.value("infiniband_switch_errors_total", guid=switch_guid(1), counter="symbol_error") == 0


def test_a_subnet_manager_that_falls_silent_costs_no_whole_discovery():
    with Fabric(fat_tree()) as fabric:
        fabric.start_subnet_manager(host=hca_id(5), ready="STANDBY")
        with Daemon(QUIET, fabric=fabric) as daemon, no_whole_discovery(daemon):
            assert len(daemon.scrape().select("infiniband_sm_info")) == 2
            for left in 1, 0:  # The standby on another host, and then the master on our own.
                fabric.stop_subnet_manager()
                fabric.subnet_managers.pop()
                daemon.scrape_until(lambda samples: len(samples.select("infiniband_sm_info")) == left and samples.value("infiniband_exporter_collect_timeouts", collector="sm") == 0, 60)
