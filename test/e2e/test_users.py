"""The jobs and pods on a host's adapters. test_head_node.py has them on a real kernel, under the shipped unit."""

import os
import shutil
from contextlib import ExitStack

import pytest
from rig.browser import main_text, visit
from rig.cluster import watching
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import check, check_json, events_of, stored_events
from rig.node import DOWN, Node
from rig.slurm import fake_squeue
from rig.users import KERNEL, Users

UID = "8dbc5577-d0e2-4706-8787-57d52c03ddf2"
JOB = "system.slice/slurmstepd.scope/job_4711/step_0/user/task_0"
POD = f"kubepods/burstable/pod{UID}/3f1a"
SLUID = "s8FJX0QW2K1A00"
OFTEN = "--collector.users.interval=100ms"


@pytest.fixture
def users(tmp_path):
    made_up = Users(tmp_path, ["mlx5_0", "mlx5_1"])
    made_up.node = Node(tmp_path / "sys")
    made_up.node.rails(2)
    made_up.flags += ["--no-collector.switch", made_up.node.flag]
    (made_up.pod_logs / f"ml_train-0_{UID}").mkdir()
    return made_up


def queue_pairs(samples):
    return samples.by("infiniband_host_user_queue_pairs", "device", "hpc_job", "namespace", "pod")


def read_once(users, *flags):
    users.publish()
    return run_once(*users.flags, *flags, env=users.env)


@pytest.mark.parametrize(
    "cgroup, file, labels",
    [
        (JOB, "cgroup.procs", ("4711", "", "")),
        ("hpc.slice/gpu1_slurmstepd.scope/job_4711/step_batch/user/task_0/job_9", "cgroup.threads", ("4711", "", "")),
        ("freezer/slurm_gpu1/uid_1000/job_4711/step_extern", "tasks", ("4711", "", "")),
        (POD, "cgroup.procs", ("", "ml", "train-0")),
        (f"kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/cri-containerd-3f1a.scope", "cgroup.procs", ("", "ml", "train-0")),
        (f"kubepods/pod{'ab' * 16}/3f1a", "cgroup.procs", ("", "", "ab" * 16)),
        (f"{POD}/{JOB}", "cgroup.procs", ("4711", "ml", "train-0")),
        (f"{JOB}/{POD}", "cgroup.procs", ("4711", "", "")),
        ("user.slice/user-1000.slice/job_4711", "cgroup.procs", ("", "", "")),
    ],
)
def test_each_layout_of_cgroups(users, cgroup, file, labels):
    users.start(100, "mlx5_1", cgroup, 3, file)
    users.start(101, "mlx5_1", cgroup, 2, file)
    users.start(KERNEL, "mlx5_0")
    samples = read_once(users)
    assert queue_pairs(samples) == {("mlx5_1", *labels): 5}
    assert (samples.value("infiniband_host_user_contexts"), samples.value("infiniband_host_users_visible")) == (2, 1)


@pytest.mark.parametrize("answer, job", [(f"4711 {SLUID}", "4711"), ("", SLUID)])
def test_a_sluid_is_given_its_number_where_slurm_tells_it(users, tmp_path, answer, job):
    users.start(100, "mlx5_0", f"system.slice/slurmstepd.scope/{SLUID}/step_0/user/task_0")
    assert queue_pairs(read_once(users, fake_squeue(tmp_path, f"echo {answer}"))) == {("mlx5_0", job, "", ""): 1}


@pytest.mark.parametrize("case, words", [("namespace", "needs hostPID"), ("cgroups", "no cgroups"), ("netlink", "RDMA netlink")])
def test_users_that_cannot_be_seen_are_absent_and_it_says_why(users, case, words):
    users.start(0 if case == "namespace" else 100, "mlx5_0")
    users.publish()
    if case != "namespace":
        shutil.rmtree(users.cgroups if case == "cgroups" else users.replies)
    with Daemon(*users.flags, env=users.env) as daemon:
        samples = daemon.scrape_until(lambda samples: samples.value("infiniband_host_users_visible") == 0)
        assert queue_pairs(samples) == {} and words in daemon.json("/api/v1/host")["users_unseen"]
        assert daemon.json("/api/v1/findings")["status"] == "ok"


def test_findings_events_the_head_and_the_page_name_them(users, tmp_path, browser):
    users.start(100, "mlx5_1", JOB)
    users.start(101, "mlx5_1", POD)
    users.start(102, "mlx5_0", JOB.replace("4711", "4712"))
    users.publish()
    named = [(["4711"], ["ml/train-0"])]
    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(*users.flags, OFTEN, f"--state.directory={tmp_path}/state", env=users.env))
        head = stack.enter_context(Daemon("--no-collector.switch", "--no-collector.host", "--no-collector.roce", *watching([daemon])))
        daemon.scrape_until(lambda samples: len(queue_pairs(samples)) == 3)
        visit(browser, daemon.port, "host")
        assert "4712" in main_text(browser, "ml/train-0")
        users.node.set("mlx5_1", DOWN)
        daemon.scrape()
        for asked in daemon, head:
            eventually(lambda: [(finding["jobs"], finding["pods"]) for finding in asked.json("/api/v1/findings")["findings"]] == named)
        assert "(job 4711; pod ml/train-0)" in run("check", "--interval=0", *users.flags, env=users.env).stdout

        # The fault that ends a job is often seen only afterwards.
        users.held.clear()
        users.publish()
        daemon.scrape_until(lambda samples: queue_pairs(samples) == {})
        users.node.set("mlx5_0", DOWN)
        daemon.scrape()
        for asked in daemon, head:
            eventually(lambda: [(finding["jobs"], finding["pods"]) for finding in asked.json("/api/v1/findings")["findings"]] == [([], [])] * 2)
            eventually(lambda: [event["jobs"] for event in events_of(asked) if event["type"] == "link_down"] == [["4711"], ["4712"]])
    downs = [event for event in stored_events(tmp_path / "state") if event["type"] == "link_down"]
    assert [(event["jobs"], event.get("pods", [])) for event in downs] == [*named, (["4712"], [])]
    assert {event["device"] for event in stored_events(tmp_path / "state", "--job=4712")} == {"mlx5_0"}


def test_a_kernel_that_never_answers_holds_up_no_verdict(users):
    users.node.set("mlx5_1", DOWN)
    (users.replies / "10.0").unlink()
    os.mkfifo(users.replies / "10.0")
    status, report = check_json(*users.flags, env=users.env)
    assert status == 2 and "not listed them in time" in str(report["skipped_in_part"])


def test_an_interface_that_moved_into_a_pod_is_no_lost_adapter(tmp_path):
    node, state = Node(tmp_path / "sys"), f"--state.directory={tmp_path}/state"
    for number in 0, 1:
        node.roce(number)
    assert check("--no-collector.switch", node.flag, state) == (0, [])
    shutil.rmtree((node.root / "class/net/eth1").resolve())
    (node.root / "class/net/eth1").unlink()
    node.set("mlx5_1", {f"gid_attrs/ndevs/{index}": "net1" for index in (0, 1)})
    assert check("--no-collector.switch", node.flag, state) == (0, [])
