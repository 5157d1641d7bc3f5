"""Input past a limit is refused, under a cap on memory and processor time."""

import json
import resource
import signal
import socket
from contextlib import ExitStack

import pytest
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, codes
from rig.sysfs import adapter, write_tree
from rig.web import proxy

CAP_MB, CAP_SECONDS = 1024, 10
HUGE_LIST = "n" * 1000 + "[0-65535]"
ALIASES = f"- {{match: mlx5_0, comment: &long {'x' * 500_000}}}\n" + "- {match: mlx5_0, comment: *long}\n" * 8000


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS,) * 2)


@pytest.fixture
def host(tmp_path):
    return ["--no-collector.switch", write_tree(tmp_path / "sys", adapter("mlx5_0"))]


FILES = {
    "a long alias": ("--findings.silences", lambda: ALIASES, "aliases written out"),
    "aliases in one list": ("--findings.silences", lambda: f"- match: [&a {'x' * 100_000}{',*a' * 200_000}]\n", "aliases written out"),
    "an alias of itself": ("--findings.silences", lambda: "&a [*a]\n", "aliases written out"),
    "many wide silences": ("--findings.silences", lambda: "- match: node[00000-65535]\n" * 1000, "262144 places together"),
    "many patterns": ("--findings.silences", lambda: "- match: rack[1-60]*\n" * 1000, "256 patterns together"),
    "long names": ("--findings.silences", lambda: f"- match: {HUGE_LIST}\n", "bytes of names"),
    "a row of commas": ("--fabric.expected-topology", lambda: "from,from_port,to,to_port\n" + "," * 50_000_000, "line 2: the row has more than 16384 cells"),
    "commas alone": ("--fabric.expected-topology", lambda: "," * 50_000_000, "file"),
    "a plan of noise": ("--fabric.expected-topology", lambda: "[\n" * 25_000_000, "file"),
    "a dump of commas": ("--fabric.dump", lambda: "START_NODES\nNodeDesc,NodeGUID\n" + "," * 100_000_000, "file"),
    "a dump of short rows": ("--fabric.dump", lambda: "START_NODES\nNodeDesc,NodeGUID\n" + "a\n" * 25_000_000, "file"),
    "a dump of noise": ("--fabric.dump", lambda: "[\n" * 25_000_000, "file"),
}


@pytest.mark.parametrize("flag, text, refusal", FILES.values(), ids=FILES)
def test_a_file_past_a_limit_is_refused(tmp_path, flag, text, refusal):
    (path := tmp_path / "file").write_text(text())
    result = run("check", "--interval=0", f"{flag}={path}", preexec_fn=capped)
    path.unlink()
    assert result.returncode == 3 and refusal in result.stdout + result.stderr and len(result.stdout + result.stderr) < 2000


ANSWERS = {
    "deep": (lambda: '{"findings":' + "[" * 500_000 + "]" * 500_000 + ',"status":"ok"}', "more than 32 levels"),
    "wide": (lambda: json.dumps(dict.fromkeys(range(500_000))), "more than 512 members"),
    "crowded": (lambda: '{"findings":[' + "{}," * 20_000_000 + "{}]}", "more than 5000000 values"),
    "long": (lambda: json.dumps({"status": "x" * (65 << 20)}), "more than 64 MiB"),
}


@pytest.mark.parametrize("text, refusal", ANSWERS.values(), ids=ANSWERS)
def test_an_answer_past_a_limit_costs_only_that_daemons_verdict(host, text, refusal):
    answer = 200, "application/json", text().encode()
    with Daemon(*host) as daemon, proxy(daemon.port, lambda *_: answer) as odd:
        alone = run("check", f"--url=127.0.0.1:{odd}", preexec_fn=capped)
        fleet = run("check", f"--url=127.0.0.1:{odd}", f"--url=127.0.0.1:{daemon.port}", "--url.timeout=1m", "--format=json", preexec_fn=capped)
    assert alone.returncode == 3 and refusal in alone.stdout + alone.stderr
    first, second = json.loads(fleet.stdout)["hosts"]
    assert fleet.returncode == 3 and codes(first) == ["daemon_unreachable"] and refusal in str(first)
    assert "daemon_unreachable" not in codes(second)


def test_a_daemon_keeps_its_silences_when_the_new_ones_are_too_large(host, tmp_path):
    (path := tmp_path / "silences.yml").write_text("- match: nowhere\n")
    with Daemon(*host, f"--findings.silences={path}") as daemon:
        path.write_text(ALIASES)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "aliases written out" in daemon.log())
        assert daemon.scrape().value("infiniband_silences_unmatched") == 1 and daemon.memory_kb("VmHWM") < 100 << 10


def test_no_parameter_takes_much_memory(fabric, tmp_path):
    routes = ["findings?nodes=", "events?match=", "links?match=", "cables?match=", "cables?work_list=1&match=", "places?match=", "path?to=node00001&from=", "routes?switch="]
    with Daemon(QUIET, f"--state.directory={tmp_path}/state", fabric=fabric) as daemon:
        daemon.scrape()
        before = daemon.memory_kb("VmHWM")
        for route in routes:
            for places in HUGE_LIST, ",".join(f"{'n' * 1000}{part}[0-4000]" for part in range(12)), "[0-99]" * 100:
                response, body = daemon.get(f"/api/v1/{route}{places}")
                assert response.status == (200 if route == "places?match=" else 400) and b"stands for more than" in body and len(body) < 2000, route
        assert daemon.memory_kb("VmHWM") - before < 50 << 10


def test_idle_connections_hold_no_worker(host):
    with Daemon(*host) as daemon, ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port))) for _ in range(500)]
        assert daemon.get("/-/healthy")[0].status == 200
        # Had the answer waited for them, the first would have been given up on by now.
        for connection in idle[0], idle[-1]:
            connection.sendall(b"GET /-/healthy HTTP/1.0\r\n\r\n")
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
