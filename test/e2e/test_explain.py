"""`explain`. The logs are made up, in the formats of the libraries' sources."""

import csv
import gzip
import http.client
import json
import os
import time

import pytest
from rig import ROOT
from rig.exporter import Daemon, eventually, free_port, run
from rig.findings import QUIET, check_json, events_of
from rig.registers import At, Registers
from rig.simulator import Fabric
from rig.slurm import controller
from rig.topologies import fat_tree, switch_guid, switch_id

WARN = "gpu1:41:55 [3] transport/net_ib.cc:2113 NCCL WARN "
UCX = "[1798077612.123456] [gpu1:991   :0]     ib_mlx5_log.c:171  UCX  ERROR "
FROM = "Got completion from peer 192.0.2.2<4711> with "
USING = "gpu2:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_3:1/IB [RO]; OOB eth0:192.0.2.2<0>\n"
RETRIES = f"{WARN}NET/IB: {FROM}status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_3\n"
FLUSHED = RETRIES.replace("status=12", "status=5")
GIDS = {"local_gid": "::ffff:10.1.0.1", "remote_gid": "::ffff:10.1.0.2"}
PEER = {"status": 12, "peer": "192.0.2.2", "host": "gpu1"}
RC = {"status": 12, "host": "gpu1", "device": "mlx5_0", "library": "UCX"}
MLX5 = "Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n"

FORMATS = {
    "nccl 2.3": (WARN + "NET/IB : Got completion with error 12, opcode 1, len 9, vendor err 129", "no_answer", {"status": 12, "host": "gpu1", "peer": "", "library": "NCCL"}),
    "nccl 2.10": (f"{WARN}NET/IB : {FROM}error 12, opcode 1, len 9, vendor err 129", "no_answer", PEER),
    "nccl 2.18": (f"{WARN}NET/IB : {FROM}error 12, opcode 1, len 9, vendor err 129 (Send) localGid ::ffff:10.1.0.1 remoteGid ::ffff:10.1.0.2", "no_answer", PEER | GIDS),
    "nccl 2.20": (f"{WARN}NET/IB : {FROM}status=12 opcode=1 len=9 vendor err 129 (Send) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2", "no_answer", PEER | GIDS),
    "nccl 2.22": (RETRIES, "no_answer", PEER | {"device": "mlx5_3"}),
    "gin": (RETRIES.replace("NET/IB:", "NET/IB/GIN:"), "no_answer", PEER),
    "nccl 2.28.7": (f"{WARN}NET/IB: {FROM}status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) reqSize=8 vendor_err=129 req_type=Send hca mlx5_3", "no_answer", PEER),
    "nccl 2.30": (
        f"{WARN}NET/IB: ncclIbTest: Got CQE with error (devIndex=0)\n[2026-12-24 03:00:12] gpu1:41:55 [3] net_ib/p2p.cc:9 (ncclIbLog) NCCL WARN NET/IB: {FROM}"
        "status=IBV_WC_LOC_PROT_ERR(4) opcode=IBV_WC_SEND(0) vendor_err=81  localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2 hca mlx5_3",
        "local_memory",
        PEER | GIDS | {"status": 4, "device": "mlx5_3", "line_number": 2},
    ),
    "ipv6": (RETRIES.replace("192.0.2.2", "::1%eth0"), "no_answer", {"peer": "::1"}),
    "unlike gids": (RETRIES.replace(" hca", " localGid fe80::1 remoteGids::ffff:10.1.0.2 hca"), "unreachable", {"local_gid": "fe80::1"}),
    "async 2.19": (WARN + "NET/IB : Got async event : port error", "link", {"host": "gpu1", "device": ""}),
    "async 2.20": (WARN + "NET/IB : mlx5_3:1 Got async event : local catastrophic error", "adapter", {"device": "mlx5_3"}),
    "async 2.23": (WARN + "NET/IB : mlx5_3:1 Got async error event: port error", "link", {"device": "mlx5_3"}),
    "async 2.28.7": (WARN + "NET/IB : mlx5_3:1 Got non-fatal async event: port error(10)", "link", {"device": "mlx5_3"}),
    "fatal": (WARN + "NET/IB : mlx5_3:1 async fatal event: local catastrophic error", "adapter", {"device": "mlx5_3"}),
    "fatal on qp": (WARN + "NET/IB : mlx5_3:1 async fatal event on QP (0x7f): local work queue catastrophic error", "software", {}),
    "only its echo": (WARN + "communicator encountered a fatal error (detected in ncclIbTest)", "unknown", {"host": "gpu1"}),
    "reg_mr": (WARN + "Call to ibv_reg_mr failed", "local_limit", {}),
    "create": (WARN + "Call to ibv_create_cq failed with error Cannot allocate memory", "local_limit", {}),
    "iova2": (WARN + "Call to ibv_reg_mr_iova2 failed with error Bad address", "local_memory", {}),
    "modify 2.19": (WARN + "Call to ibv_modify_qp failed with error Invalid argument errno 22", "unreachable", {}),
    "modify 2.24": (
        WARN + "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_3:1, curr state INIT, next state RTR, local GID index 3, local GID ::ffff:10.1.0.1, remote GID N/A",
        "unreachable",
        {"device": "mlx5_3", "local_gid": "::ffff:10.1.0.1", "remote_gid": ""},
    ),
    "socket": (WARN + "socketProgress: Connection closed by remote peer gpu2.example.org<4711>", "peer_process", {"peer": "gpu2.example.org"}),
    "pytorch": (f"[rank3]: ncclRemoteError\n[rank3]: Last error:\n[rank3]: NET/IB: {FROM}status=12 opcode=0 len=0 vendor err 129 (Recv)", "no_answer", PEER | {"host": ""}),
    "ucx rc": (f"{UCX}{MLX5}{UCX.replace('991', '992')}RC QP 0x1 wqe[0]: SEND [rqpn 0x2 dlid=7 sl=0]\n{UCX}RC QP 0x1a wqe[0]: SEND [rqpn 0x2b dlid=43 sl=0 port=1 src_path_bits=0]", "no_answer", RC | {"peer_lid": 43}),
    "ucx dc": (f"[gpu1:991  :0:991] ib_mlx5_log.c:171  {MLX5}[gpu1:991  :0:991] ib_mlx5_log.c:171  DCI QP 0x1a wqe[0]: SEND [rqpn 0x2b rlid 43]", "no_answer", RC | {"peer_lid": 43}),
    "ucx roce": (f"{UCX}{MLX5.replace('/IB', '/RoCE')}{UCX}UD QP 0x1a wqe[0]: SEND [rqpn 0x2b rmac 0:1:2:3:4:5 sgix 3 dgid ::ffff:10.1.0.2 tc 106]", "no_answer", RC | {"remote_gid": "::ffff:10.1.0.2"}),
    "ucx 1.4": (UCX + "Error on mlx5_0:1 QP 0x1a wqe[3]: Remote access (synd 0x13 vend 0x88) opcode RDMA_READ", "software", RC | {"status": 10}),
    "ucx verbs": (UCX + "send completion with error: transport retry counter exceeded [qpn 0x1 wrid 0x2 vendor_err 0x81]", "no_answer", {"status": 12}),
    "ucx ud": (UCX + "UD endpoint 0x7f to gpu2:1234: unhandled timeout error", "no_answer", {"peer": "gpu2"}),
    "ucx lane": (UCX + "ep 0x7f: error 'Endpoint timeout' on rc_mlx5/mlx5_0:1 will not be handled since no error callback is installed", "no_answer", {"status": None}),
    "ucx async": (UCX + "IB Async event on mlx5_0: local catastrophic error on port 1", "adapter", {"device": "mlx5_0"}),
    "ucx limit": (UCX + "mlx5_0: ibv_create_cq(cqe=4096) failed: Cannot allocate memory. Please set max locked memory (ulimit -l) to 'unlimited' (current: 64 kbytes)", "local_limit", {}),
    "open mpi line": (
        "[[7,1],3][btl_openib_component.c:3645:handle_wc] from gpu1 to: gpu2 error polling LP CQ with status RECEIVER NOT READY RETRY EXCEEDED ERROR status number 13 for wr_id 1f opcode 1  vendor error 135 qp_idx 0",
        "software",
        {"status": 13, "host": "gpu1", "peer": "gpu2", "library": "Open MPI"},
    ),
    "open mpi block": (
        "The InfiniBand retry count between two MPI processes has been\nexceeded.\n" + "prose\n" * 25 + "  Local host:   gpu1\n  Local device: mlx4_0\n  Peer host:    gpu2\n",
        "no_answer",
        {"status": 12, "host": "gpu1", "device": "mlx4_0", "peer": "gpu2"},
    ),
    "libmlx5": ("mlx5: gpu1: got completion with error:\n" + "00000000 00000000 00000000 00000000\n" * 3 + "00000000 00005104 08000a1f 000012d2\n", "local_memory", {"status": 4, "host": "gpu1"}),
    "flushed": (FLUSHED, "unknown", {"status": 5}),
    "cut": (RETRIES[: RETRIES.index("status")], "unknown", {"status": None, "peer": "192.0.2.2"}),
}


def explain(log, *flags, **options):
    result = run("explain", "--format=json", *flags, input=log, **options)
    answer = json.loads(result.stdout)
    assert result.returncode == (3 if answer["cause"] == "unknown" else 0)
    return answer


def at(moment, line):
    return time.strftime("[%Y-%m-%d %H:%M:%S] ", time.localtime(moment)) + line


@pytest.fixture(scope="module")
def plain_daemon():
    with Daemon("--no-collector.switch") as daemon:
        yield daemon


@pytest.mark.parametrize("log, cause, fields", FORMATS.values(), ids=FORMATS)
def test_each_format_alone_and_through_a_daemon(log, cause, fields, plain_daemon):
    for flags in [], [f"--url=127.0.0.1:{plain_daemon.port}"]:
        answer = explain(log + "\n" + USING, *flags)
        assert (answer["cause"], {key: answer["first_error"][key] for key in fields}) == (cause, fields)
        assert answer["summary"] and answer["advice"] and answer["status"] == "unknown"


@pytest.mark.parametrize(
    "paste",
    [
        lambda line: "  17: " + line,
        lambda line: "P1 3: [default3]:[rank11]:" + line,
        lambda line: "Thu Dec 24 03:00:12 2026[1,0]<stderr>:" + line,
        lambda line: "2026-12-24T03:00:12.123456789Z stderr F " + line,
        lambda line: "gpu9: 3: " + line,
        lambda line: "> > " + line + "\r",
        lambda line: "\x1b[36m(worker pid=9)\x1b[0m " + line.replace("WARN", "\x1b[01;31m\x1b[KWARN\x1b[m\x1b[K"),
        lambda line: line.replace(" ", "  ").replace("vendor  err", "vendor\terr"),
        lambda line: json.dumps({"log": line + "\n", "stream": "stderr"}),
        lambda line: "epoch 1: 99%\r" * 9000 + line,
        lambda line: "> " + line.replace(" status=", "\n> status="),
        lambda line: line.replace(" ", "\u00a0"),
        lambda line: line.replace("<", "&lt;").replace(">", "&gt;"),
    ],
)
def test_a_log_as_people_paste_it(paste):
    answer = explain("\n".join(map(paste, (USING + RETRIES + FLUSHED).splitlines())))
    first = answer["first_error"]
    assert (answer["cause"], first["status"], first["host"], first["device"], first["peer_host"]) == ("no_answer", 12, "gpu1", "mlx5_3", "gpu2")
    assert [suspect["name"] for suspect in answer["suspects"]] == ["gpu2"] and "not cleared" in answer["summary"]


def of(host, line, peer="192.0.2.2"):
    return line.replace("gpu1", host).replace("192.0.2.2", peer)


PORT_ERROR = WARN + "NET/IB : mlx5_3:1 Got async error event: port error\n"
OOM = "srun: error: gpu2: task 9: Out Of Memory\n"
WATCHDOG = "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=1800000) ran for 1800031 milliseconds before timing out.\n"
ORDERS = {
    "flushes come first in the file": (of("gpu7", FLUSHED) * 500 + RETRIES, "no_answer", "gpu1"),
    "a port error, later in the file": (RETRIES + of("gpu2", PORT_ERROR), "link", "gpu2"),
    "a port error that the job survived": (at(1e9, of("gpu2", PORT_ERROR)) + at(1e9 + 7200, RETRIES), "no_answer", "gpu1"),
    "harmless events": (PORT_ERROR.replace("port error", "client reregistration") * 9 + PORT_ERROR.replace("port error", "port active") + RETRIES, "no_answer", "gpu1"),
    "the peer's own memory": (RETRIES.replace("=12", "=11") + of("gpu2", RETRIES.replace("=12", "=4"), "gpu1"), "local_memory", "gpu2"),
    "an error while exiting": (RETRIES + WARN + "Call to ibv_modify_qp failed with error Invalid argument\n", "no_answer", "gpu1"),
    "a call that was tried again": ("gpu1:1:1 [0] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, retrying 1/34\n" + RETRIES, "no_answer", "gpu1"),
    "many name one peer": (of("gpu5", RETRIES, "gpu6") + "".join(of(f"gpu{number}", RETRIES) for number in (7, 8, 9)), "no_answer", "gpu7"),
    "the peer was killed": (RETRIES + OOM, "peer_process", "gpu2"),
    "a crash that follows": (RETRIES + "srun: error: gpu1: task 3: Segmentation fault\n", "no_answer", "gpu1"),
    "the time limit": (at(1e9 + 30, RETRIES) + time.strftime("slurmstepd: error: *** JOB 7 ON gpu2 CANCELLED AT %Y-%m-%dT%H:%M:%S DUE TO TIME LIMIT ***\n", time.localtime(1e9)), "not_network", ""),
    "Slurm cleans up": (at(1e9, RETRIES) + time.strftime("*** STEP 7.0 ON gpu2 CANCELLED AT %Y-%m-%dT%H:%M:%S DUE TO TASK FAILURE ***\n", time.localtime(1e9)), "no_answer", "gpu1"),
    "no RDMA error": (OOM, "not_network", "gpu2"),
    "errors that were survived leave room for the last": ((PORT_ERROR + RETRIES + "step 7 loss 2.5\n") * 3000 + of("gpu9", RETRIES.replace("=12", "=4")), "local_memory", "gpu9"),
    "buffered output follows the error": (RETRIES + "step 7 loss 2.5\nsrun: error: gpu1: task 0: Exited with exit code 1\n", "no_answer", "gpu1"),
    "another rank writes into the line": ("gpu7:1:1 [0] NCCL INFO Channel 00 " + RETRIES, "no_answer", "gpu1"),
    "a hang that began with the error": (at(1e9, RETRIES) + at(1e9 + 1800, WATCHDOG), "no_answer", "gpu1"),
    "a hang long after the error": (at(1e9, RETRIES) + at(1e9 + 9000, WATCHDOG), "unknown", ""),
    "the failover fails": (RETRIES.replace("WARN", "INFO") + WARN + "NET/IB: The error is fatal (no device left). Cannot continue.\n", "no_answer", "gpu1"),
    "Slurm loses the peer": (RETRIES + "srun: error: Node failure on gpu2\n", "peer_process", "gpu2"),
    "blanked addresses": (of("gpu1", RETRIES, "xxx.xxx.xxx.xxx") + of("gpu3", RETRIES, "<ip>"), "no_answer", "gpu1"),
}


@pytest.mark.parametrize("log, cause, host", ORDERS.values(), ids=ORDERS)
def test_which_error_is_the_first(log, cause, host):
    answer = explain(USING + log)
    assert (answer["cause"], answer["first_error"]["host"]) == (cause, host)


def test_files_and_where_the_time_is_from(tmp_path):
    (tmp_path / "a").write_text("step 1\n" + FLUSHED)
    (tmp_path / "b").write_text(USING + RETRIES, encoding="utf-16")
    (tmp_path / "c.gz").write_bytes(b"\x1f\x8b\x08")
    os.utime(tmp_path / "b", (1e9, 1e9))
    answer = explain("", "a", "b", cwd=tmp_path)
    assert (answer["first_error"]["file"], answer["first_error"]["line_number"], answer["time"], answer["time_source"]) == ("b", 2, "2001-09-09T01:46:40.000Z", "file")
    assert [explain(log, *flags)["time_source"] for log, *flags in ([USING + RETRIES], [USING + at(1e9, RETRIES)], [USING + at(1e9, RETRIES), "--at=2h"])] == ["now", "log", "at"]
    assert explain("all is well\n")["first_error"] is None
    for name, cause in ("c.gz", "unpack"), ("d", "No such file"), (".", "directory"):
        result = run("explain", name, cwd=tmp_path)
        assert result.returncode == 3 and cause in result.stderr
    assert "\x1b" not in run("explain", input=USING + RETRIES.replace("(Recv)", "\x1b]0;title\x07")).stdout


def test_without_its_daemon_the_log_still_speaks():
    result = run("explain", f"--url=127.0.0.1:{free_port()}", input=PORT_ERROR)
    assert result.returncode == 0 and "The link of gpu1 mlx5_3 went down" in result.stdout and "log alone" in result.stderr


def test_the_route_has_a_limit_and_stores_nothing(tmp_path):
    with Daemon("--no-collector.switch", f"--state.directory={tmp_path}", "--log.level=debug") as daemon:
        for body, length, status in (USING + RETRIES, len(USING + RETRIES), 200), ("", 5 << 20, 400):
            connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=60)
            connection.request("POST", "/api/v1/explain", body, {"Content-Length": length})
            assert connection.getresponse().status == status
        assert daemon.get("/api/v1/explain")[0].status == 405 and "gpu1" not in daemon.log()
    assert b"gpu1" not in (tmp_path / "state.db").read_bytes()


def timeout_of(host, peer):
    return f"{peer}:7:7 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB; OOB eth0:192.0.2.2<0>\n" + of(host, RETRIES).replace("mlx5_3", "mlx5_0")


def test_from_a_real_jobs_log_to_the_cable(fabric, tmp_path):
    env = Registers(fabric, At(fabric.lids()[switch_guid(2)], 1).module(b"MT2001FT00107")).env
    with controller(tmp_path / "slurm", "node00004 node00008 node00012") as slurm:
        flags = [QUIET, "--collector.slurm", "--collector.cable", f"--state.directory={tmp_path}/state"]
        with Daemon(*flags, fabric=fabric, env=env | slurm.env) as daemon:
            url, job = f"--url=127.0.0.1:{daemon.port}", slurm.allocate("node[00004,00008]")
            eventually(lambda: daemon.json(f"/api/v1/findings?job={job}")["conclusive"] if daemon.get(f"/api/v1/findings?job={job}")[0].status == 200 else None)
            log = of("node00004", RETRIES, "xxx").replace("mlx5_3", "mlx5_0")
            fabric.set_counters(switch_id(2), 2, LinkDownedCounter=1)
            fabric.set_counters(switch_id(3), 1, LinkDownedCounter=1)
            daemon.scrape()
            quiet = explain(log, url, f"--job={job}", env=slurm.env)
            assert quiet["cause"] == "no_answer" and [(suspect["name"], suspect["port"]) for suspect in quiet["suspects"]] == [("node00008", None)]
            fabric.set_counters(switch_id(2), 1, LinkDownedCounter=1)
            daemon.scrape()
            slurm.run("scancel", job)
            eventually(lambda: not slurm.run("squeue", "-h", "-t", "R").stdout)
            answer = explain(log, url, f"--job={job}", env=slurm.env)
            [suspect] = answer["suspects"]
            assert (answer["cause"], answer["confidence"], answer["time_source"]) == ("link", "high", "job")
            assert (suspect["name"], suspect["port"], suspect["serial_number"], suspect["events"][0]["type"]) == ("leaf0002", 1, "MT2001FT00107", "link_bounced")
            assert "MT2001FT00107" in answer["summary"]
            earlier = explain(timeout_of("node00004", "node00008"), url, "--at=3h")
            assert earlier["cause"] == "no_answer" and "nobody was watching" in earlier["summary"] and earlier["suspects"][0]["port"] is None
            status, report = check_json(url, "--nodes=node00008")
            assert status == 0 and [event["name"] for event in report["recent_events"]] == ["leaf0002"]
            assert "node00008 mlx5_0/1 went down" in run("check", url, "--nodes=node00008").stdout


def test_a_fall_on_the_path_is_proof_and_errors_there_are_not(fabric):
    with Daemon(QUIET, fabric=fabric) as daemon:
        url, log = f"--url=127.0.0.1:{daemon.port}", timeout_of("node00004", "node00008")
        daemon.scrape()
        fabric.set_counters(switch_id(1), 5, SymbolErrorCounter=500)
        fabric.set_counters(switch_id(3), 6, LinkDownedCounter=1)
        daemon.scrape()
        noisy = explain(log, url)
        assert (noisy["cause"], [(suspect["name"], suspect["exposure"]) for suspect in noisy["suspects"]]) == ("no_answer", [("leaf0001", "path")])
        assert explain(log.replace("=12", "=10"), url)["cause"] == "software"
        fabric.set_counters(switch_id(2), 6, LinkDownedCounter=1)
        daemon.scrape()
        fallen = explain(log, url)
        assert (fallen["cause"], fallen["confidence"], fallen["suspects"][0]["name"], fallen["suspects"][0]["port"]) == ("link", "medium", "leaf0002", 6)
        lid = fabric.lids()[daemon.json("/api/v1/places?match=node00009")["places"][0]["guid"]]
        by_lid = explain(of("node00004", f"[gpu1:9:0:9] {MLX5}[gpu1:9:0:9] DCI QP 0x1 wqe[0]: SEND [rqpn 0x2 rlid {lid}]"), url)
        assert by_lid["first_error"]["peer_host"] == "node00009"


def test_a_host_whose_links_all_fell_went_down_itself():
    with Fabric(fat_tree().replace("node00012 mlx5_0", "node00008 mlx5_1")) as fabric, Daemon(QUIET, fabric=fabric) as daemon:
        daemon.scrape()
        for leaf in 2, 3:
            fabric.set_counters(switch_id(leaf), 1, LinkDownedCounter=1)
        eventually(lambda: daemon.scrape() and len(events_of(daemon, "type=link_bounced")) == 2)
        answer = explain(timeout_of("node00004", "node00008"), f"--url=127.0.0.1:{daemon.port}")
        assert answer["cause"] == "peer_process" and [suspect["port"] for suspect in answer["suspects"]] == [None]


def test_the_ids_of_array_and_heterogeneous_jobs(fabric, tmp_path):
    with controller(tmp_path / "slurm", "node00004 node00008 node00012") as slurm:
        
        slurm.run("salloc", "--no-shell", "-w", "node00004", ":", "-w", "node00008")
        fabric.set_counters(switch_id(2), 1, SymbolErrorCounter=65535)
        assert [check_json(f"--job=1+{part}", fabric=fabric, env=fabric.env | slurm.env)[0] for part in (0, 1)] == [0, 1]
    # Without a slurmd no batch job starts, so a script stands in for what squeue shows of an array.
    (tmp_path / "squeue").write_text("#!/bin/sh\necho '4714 4711_3|ada|node00008|x'\n")
    (tmp_path / "squeue").chmod(0o755)
    assert [check_json(f"--job={job}", f"--slurm.squeue-path={tmp_path}/squeue", fabric=fabric)[0] for job in ("4711_3", "4714")] == [1, 1]


def mistakes_in(folder):
    rows = csv.DictReader((line for line in (folder / "labels.tsv").read_text().splitlines() if not line.startswith("#")), delimiter="\t", quoting=csv.QUOTE_NONE)
    answers = [(row, explain("", "--no-collector.switch", folder / row["file"])) for row in rows]
    assert len(answers) > 30
    return [(row["file"], answer["cause"]) for row, answer in answers if answer["cause"] not in row["accepted"].split(",") or (row["has_error"] == "yes" and not answer["first_error"])]


def test_logs_in_the_shapes_of_public_reports(tmp_path):
    rows = ["file\taccepted\thas_error"]
    for part in (ROOT / "test/fixtures/job-logs.txt").read_text().split("\n=== ")[1:]:
        heading, log = part.split("\n", 1)
        rows.append("\t".join(heading.split()[:3]))
        (tmp_path / heading.split()[0]).write_text(log + "\n")
    (tmp_path / "labels.tsv").write_text("\n".join(rows))
    assert mistakes_in(tmp_path) == []


def test_the_shared_logs(shared_data):
    assert mistakes_in(shared_data / "job-logs") == []


@pytest.mark.parametrize("width", range(60, 140, 7))
def test_a_terminal_wraps_anywhere(width):
    lines = (RETRIES.replace("=12", "=10") + FLUSHED).splitlines()
    first = explain("\n".join(line[start : start + width] for line in lines for start in range(0, len(line), width)))["first_error"]
    assert (first["status"], first["host"], first["peer"], first["device"]) == (10, "gpu1", "192.0.2.2", "mlx5_3")


@pytest.mark.parametrize(
    "stamp, moment",
    [
        ("E0305 09:16:59.104001 27 worker.cpp:9] ", "08:16:59.104"),
        ("E20250305 09:16:59.104001 27 worker.cpp:9] ", "08:16:59.104"),
        ("[E305 09:16:59.904001753 ProcessGroupNCCL.cpp:9] ", "08:16:59.000"),
        ("2025-03-05 09:16:59,104 ERROR ", "08:16:59.104"),
        ("2025-03-05_09:16:59.104-0500: ", "14:16:59.104"),
        ("ERROR 03-05 09:16:59 ", "08:16:59.000"),
        ("Mar  5 09:16:59 gpu1 app: [88120.110412] ", "08:16:59.000"),
        ("[Wed Mar  5 09:16:59 2025] ", "08:16:59.000"),
        ("libfabric:77:1741166219::verbs<warn> ", "09:16:59.000"),
        ("[2025-03-05 01:00:00] 2025-03-05T09:16:59Z ", "09:16:59.000"),
    ],
)
def test_each_stamp_is_in_the_readers_zone_and_never_the_daemons(stamp, moment, tmp_path, plain_daemon):
    (tmp_path / "log").write_text(stamp + "transport retry counter exceeded\n")
    os.utime(tmp_path / "log", (1.767e9, 1.767e9))  # The end of 2025.
    answer = explain("", tmp_path / "log", f"--url=127.0.0.1:{plain_daemon.port}", env={"TZ": "CET-1"})
    assert (answer["time"], answer["time_source"]) == (f"2025-03-05T{moment}Z", "log")


def test_the_route_takes_a_zone_and_a_gzip():
    with Daemon("--no-collector.switch", env={"TZ": "JST-9"}) as daemon:
        for query, moment in ("", "09:00"), ("?zone=%2B01:00", "08:00"), ("?zone=-05:30", "14:30"):
            connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=60)
            connection.request("POST", "/api/v1/explain" + query, gzip.compress(f"[2025-03-05 09:00:00] {RETRIES}".encode()))
            assert json.load(connection.getresponse())["time"] == f"2025-03-05T{moment}:00.000Z"


def test_a_gzip_without_end_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(b"x" * 99 * 2**20, 1) * 40)
    result = run("explain", tmp_path / "log")
    assert result.returncode == 3 and "unpacks to more than" in result.stderr


def test_an_unknown_answer_shows_what_it_could_not_place():
    log = "".join(f"solver: fatal mishap {number}\n" for number in range(9)) + "gpu1:1:1 [0] NCCL INFO Failed to find a tuner\n"
    assert explain(log)["unplaced_lines"] == [f"solver: fatal mishap {number}" for number in range(4, 9)] and "mishap 8" in run("explain", input=log).stdout
    assert explain(log + RETRIES)["unplaced_lines"] == []


def test_a_hang_and_a_job_without_a_log_are_held_against_the_jobs_links(fabric):
    with Daemon(QUIET, fabric=fabric) as daemon:
        url, nodes = f"--url=127.0.0.1:{daemon.port}", "--nodes=node[00004,00008]"
        daemon.scrape()
        fabric.set_counters(switch_id(3), 1, LinkDownedCounter=1)
        daemon.scrape()
        log = at(time.time() + 1800, WATCHDOG)
        elsewhere = explain(log, url, nodes)
        assert (elsewhere["cause"], elsewhere["suspects"], elsewhere["first_error"]["library"]) == ("unknown", [], "PyTorch")
        fabric.set_counters(switch_id(2), 1, LinkDownedCounter=1)
        daemon.scrape()
        for answer in explain(log, url, nodes), explain("", url, nodes):
            assert (answer["cause"], [(suspect["name"], suspect["port"]) for suspect in answer["suspects"]]) == ("link", [("leaf0002", 1)])
        assert explain(at(time.time() + 7200, WATCHDOG), url, nodes)["cause"] == "unknown" and "--job or --nodes" in explain(log, url)["summary"]

        shifted = explain(USING.replace("gpu2", "node00008") + at(time.time() - 7200, of("node00004", RETRIES).replace("mlx5_3", "mlx5_0")), url)
        assert shifted["cause"] == "no_answer" and "2 h later" in shifted["summary"] and shifted["doubt_details"][0]["code"] == "zone_unknown"
