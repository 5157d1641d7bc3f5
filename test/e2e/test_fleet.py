"""`check` over many daemons."""

import json
import socket
from contextlib import ExitStack

from rig.ethernet import named
from rig.exporter import Daemon, eventually, free_port, run
from rig.findings import QUIET, codes, findings_of
from rig.sysfs import adapter, write_tree
from rig.topologies import hca_gid, switch_id

DOWN = {"state": "1: DOWN", "counters/link_downed": 1}


def host_daemon(home, name, files):
    return Daemon("--no-collector.switch", write_tree(home / name, adapter("mlx5_0", files)), launcher=named(name))


def test_equal_findings_fold_and_so_do_the_hosts_of_a_dead_leaf(fabric, tmp_path):
    gid = hca_gid(4)
    hosts = {"renamed": DOWN | {"gids/0": gid}, "node00005": DOWN, "node00008": DOWN, "node00009": DOWN, "node00010": {}}
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as hanging:
        head = stack.enter_context(Daemon(QUIET, "--ibnetdiscover.cache-ttl=0", fabric=fabric))
        ports = [head.port] + [stack.enter_context(host_daemon(tmp_path, name, files)).port for name, files in hosts.items()]
        urls = [f"--url=127.0.0.1:{port}" for port in (*ports, hanging.getsockname()[1])] + ["--url.timeout=5s"]
        head.scrape()
        fabric.console(f'Unlink "{switch_id(1)}"')
        eventually(lambda: [found[0] for found in findings_of(head)] == ["device_unresponsive"])
        result = run("check", *urls)
        lines = [line for line in result.stdout.splitlines() if line and "Next:" not in line]
        assert result.returncode == 2 and lines[0] == "CRITICAL: the worst of 7 daemons; 5 critical, 1 unknown, 1 ok" and len(lines) == 5
        assert "did not answer within 5s" in lines[1] and "leaf0001" in lines[2] and "behind it are node[00004-00007]" in lines[2]
        assert lines[3].strip() == "That is why a port is down on node00005,renamed." and "port_down  node[00008-00009]: mlx5_0" in lines[4]
        assert run("check", "--format=hostlist", *urls[:-2]).stdout == "node[00005,00008-00009],renamed\n"
        assert run("check", "--format=hostlist", urls[3]).stdout == "node00008\n" and run("check", "--format=hostlist", urls[5]).stdout == ""


def test_a_hostlist_in_one_url():
    port = free_port()
    result = run("check", "--format=json", f"--url=http://127.0.0.[1-3]:{port}", f"--url=http://[::1]:{port}")
    hosts = json.loads(result.stdout)["hosts"]
    assert result.returncode == 3 and [host["host"] for host in hosts] == ["127.0.0.1", "127.0.0.2", "127.0.0.3", "::1"]
    assert all(codes(host) == ["daemon_unreachable"] for host in hosts)
