"""Ways to get OK from something that was not read, or was read at the wrong end. test_matrix.py has the regular ones."""

import json
import sqlite3
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from rig import BINARY
from rig.dumps import pod
from rig.ethernet import RoceHost
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, brief, check_json, codes, events_of
from rig.node import Node
from rig.simulator import Fabric
from rig.topologies import fat_tree, hca_gid, hca_guid, hca_id, switch_id

LEAF, HOST = 0x1000, 0x1010


def check_dump(dump, tmp_path):
    (tmp_path / "dump").write_text(dump if isinstance(dump, str) else dump.text())
    return check_json(f"--fabric.dump={tmp_path}/dump")


def own_host(tmp_path):
    node = Node(tmp_path / "sys")
    node.infiniband(0, {"gids/0": hca_gid(0)})
    return node


def test_a_slow_link_by_the_tools_and_in_their_saved_output(tmp_path):
    with Fabric(fat_tree(rates={(2, 2): "4xFDR"})) as fabric:
        for status, report in check_json("--fabric.backend=tools", fabric=fabric), check_dump(fabric.run(["ibnetdiscover"]).stdout, tmp_path):
            assert status != 0 and ("link_degraded", "warning", "leaf0002", 2) in brief(report["findings"])


def test_a_dump_without_counters_is_not_ok(fabric, tmp_path):
    without_counters = pod()
    without_counters.totals.clear()
    without_counters.rises.clear()
    for dump in without_counters, fabric.run(["ibnetdiscover"]).stdout:
        status, report = check_dump(dump, tmp_path)
        assert (status, codes(report)) == (3, ["dump_incomplete"]) and "switch_counters" in report["not_checked"]


@pytest.mark.parametrize("arguments, word", [("--skip dup_guids,sm", "subnet manager"), ("--skip=sm", "subnet manager"), ("--scope /root/secret", "outside a scope")])
def test_a_dump_says_what_ibdiagnet_left_out(arguments, word, tmp_path):
    dump = pod()
    assert check_dump(dump, tmp_path)[0] == 0
    dump.sections["RUN_INFO"][0]["Args"] = f'"--m_key 0xfeedc0de {arguments}"'
    status, report = check_dump(dump, tmp_path)
    assert (status, set(codes(report))) == (3, {"dump_incomplete"}) and word in " ".join(report["doubts"])
    assert "feedc0de" not in json.dumps(report) and "secret" not in json.dumps(report)


@pytest.mark.parametrize("dark, low, high", [(2, 47, 3467), (-27, -13, 5), (65509, 65523, 5)], ids=["microwatts", "dBm", "unsigned dBm"])
def test_powers_without_a_unit_alarm(dark, low, high, tmp_path):
    dump = pod()
    dump.add("CABLE_INFO", (LEAF, 1), SN='"MT1"', RX1Power=dark, RXPowerLowThresh=low, RXPowerHighThresh=high)
    assert ("cable_alarm", "warning", "leaf0", 1) in brief(check_dump(dump, tmp_path)[1]["findings"])


def test_powers_of_no_known_unit_are_not_checked(tmp_path):
    dump = pod()
    dump.add("CABLE_INFO", (LEAF, 1), SN='"MT1"', RX1Power=2, RXPowerLowThresh=47, RXPowerHighThresh=200)
    assert "optics" in check_dump(dump, tmp_path)[1]["not_checked"]


@pytest.mark.parametrize("flag", ["--collector.hca", "--collector.routing", "--fabric.device=mlx5_0", "--fabric.shard=1/2", "--fabric.expected-topology=plan.csv"])
def test_a_flag_that_asks_for_the_fabric_needs_one(flag, tmp_path):
    node = own_host(tmp_path)
    (tmp_path / "plan.csv").write_text("from,from_port,to,to_port\nleaf1,1,node1 mlx5_0,1\n")
    assert check_json(node.flag)[0] == 0
    status, report = check_json(node.flag, flag, cwd=tmp_path)
    assert status == 3 and "fabric_unread" in codes(report)


def test_the_node_check_on_a_full_disk(tmp_path):
    node, state = Node(tmp_path / "sys"), tmp_path / "state"
    node.rails()
    state.mkdir()
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'mount -t tmpfs -o size=4k none {state} && exec "$@"', "sh"]
    flags = ["check", "--no-collector.switch", "--interval=0", "--format=json", node.flag, f"--state.directory={state}"]
    result = subprocess.run([*launcher, BINARY, *flags], capture_output=True, text=True, check=False)
    assert (result.returncode, codes(json.loads(result.stdout))) == (3, ["memory_unwritten"])


def test_a_time_at_which_only_the_host_was_read_was_not_watched(fabric, tmp_path):
    flags = [QUIET, own_host(tmp_path).flag, f"--state.directory={tmp_path}/state"]
    log = "node00008:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB; OOB eth0:192.0.2.2<0>\n"
    log += "node00004:41:55 [3] NCCL WARN NET/IB: Got completion from peer 192.0.2.2<4711> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0\n"
    with Daemon(*flags) as blind:
        blind.scrape()
        crash = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        blind.scrape()
    with Daemon(*flags, fabric=fabric) as daemon:
        daemon.scrape()
        answer = json.loads(run("explain", "--format=json", f"--url=127.0.0.1:{daemon.port}", f"--at={crash}", input=log).stdout)
    assert "not_watched" in codes(answer) and "was watched" not in answer["summary"]


def test_a_locked_database_is_no_empty_past(fabric, tmp_path):
    flags = [QUIET, f"--state.directory={tmp_path}"]
    with Daemon(*flags, fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=1)
        daemon.scrape()
    with Daemon(*flags, fabric=fabric) as daemon:
        eventually(lambda: events_of(daemon, "type=link_bounced"))
        other = sqlite3.connect(tmp_path / "state.db", isolation_level=None, timeout=30)
        other.execute("BEGIN EXCLUSIVE")
        for route, has_the_past in ("events?type=link_bounced&", lambda body: body["events"]), ("links?match=leaf0001/2&", lambda body: body["links"][0]["downs"]):
            response, body = daemon.get(f"/api/v1/{route}since=1h")
            assert response.status == 503 or has_the_past(json.loads(body)) or json.loads(body)["gaps"], body
        other.close()


def test_events_of_a_job_that_never_existed(fabric, tmp_path):
    with Daemon("--collector.slurm", "--slurm.squeue-path=true", f"--state.directory={tmp_path}", fabric=fabric) as daemon:
        eventually(lambda: daemon.json("/api/v1/jobs")["jobs_known"])
        results = [run("events", "--job=99999", f"--url=127.0.0.1:{daemon.port}")]
    results.append(run("events", "--job=99999", f"--state.directory={tmp_path}"))
    assert all(result.returncode != 0 and "99999" in result.stderr and "No events" not in result.stdout for result in results), results


@contextmanager
def other_server(body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"--url=127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("form", ["text", "json", "line"])
@pytest.mark.parametrize("body", [b'{"findings": [], "total": 0}', b'{"status": "ok"}', b"[]"])
def test_another_programs_answer_is_not_ok(body, form):
    with other_server(body) as url:
        assert run("check", url, f"--format={form}").returncode == 3


def test_the_worse_of_two_stuck_counters_on_this_hosts_link_stands(fabric, tmp_path):
    node = own_host(tmp_path)
    node.set("mlx5_0", {"counters/symbol_error": 65535})
    fabric.set_counters(switch_id(0), 1, PortXmitWait=2**32 - 1)
    status, report = check_json(node.flag, fabric=fabric)
    assert (status, brief(report["findings"])) == (1, [("counter_saturated", "warning", "leaf0000", 1)])


def test_a_stuck_adapter_is_one_finding_with_its_own_command_and_work_to_do(fabric, tmp_path):
    fabric.set_counters(hca_id(9), 1, SymbolErrorCounter=65535, PortRcvErrors=6258)
    command = f"perfquery -R -G {hca_guid(9)} 1"
    with Daemon(QUIET, f"--state.directory={tmp_path}", fabric=fabric) as daemon:
        url = f"--url=127.0.0.1:{daemon.port}"
        [finding] = eventually(lambda: daemon.json("/api/v1/findings")["findings"])
        assert brief([finding]) == [("counter_saturated", "warning", "leaf0002", 2)] and "71793" in finding["summary"].replace(",", "")
        assert finding["commands"] == [command] and command in finding["advice"] and command in run("check", url).stdout
        assert "leaf0002" in run("cables", "--work-list", url).stdout
        [link] = daemon.json("/api/v1/links?match=leaf0002/2")["links"]
        assert link["errors_are_stuck"] and link["errors"] >= 65535 + 6258
    assert fabric.run(command.split()).returncode == 0
    assert check_json(fabric=fabric)[0] == 0


def test_advice_on_ethernet_names_the_interface_and_its_tools(tmp_path):
    host = RoceHost(tmp_path, adapters=4)
    host.stop_pfc(3)
    with Daemon(*host.flags, env=host.env) as daemon:
        daemon.scrape()
        (host.node.root / "class/net/eth2/carrier_down_count").write_text("9\n")
        host.node.set("mlx5_2", {"counters/link_downed": 8})
        daemon.scrape()
        findings = {finding["check"]: finding for finding in daemon.json("/api/v1/findings")["findings"]}
    for check, netdev in ("roce_pfc_off", "eth3"), ("link_flapping", "eth2"):
        commands = findings[check]["commands"]
        assert commands and all(netdev in command and not command.startswith("ib") for command in commands), commands


@pytest.mark.parametrize(
    "flags",
    [
        ["--nodes=node[1-2]", "--findings.expect-rate=400G"],
        ["--url=127.0.0.1:1", "--findings.link-errors=1"],
        ["--url=127.0.0.1:1", "--collector.cable"],
        ["--fabric.dump=dump", "--fabric.dump=other"],
        ["--fabric.dump=dump", "--state.directory=state"],
        ["--fabric.dump=dump", "--fabric.device=mlx5_0"],
    ],
    ids=" ".join,
)
def test_a_flag_that_would_do_nothing_is_refused(flags, tmp_path):
    for name in "dump", "other":
        (tmp_path / name).write_text(pod().text())
    result = run("check", *flags, cwd=tmp_path)
    assert result.returncode == 3 and flags[-1].split("=")[0] in result.stderr, result
