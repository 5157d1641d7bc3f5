"""--config.file, and the commands beside a daemon that share it."""

import json
import re
import signal

import pytest
from rig import ROOT
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, after_first_round, brief, check, findings_of
from rig.node import Node
from rig.registers import At, Registers
from rig.simulator import Wire
from rig.topologies import hca_guid, switch_id

DEAD_SPINE = ("device_unresponsive", "critical", "spine0001", None)
TOO_FEW = (2, [("ports_missing", "critical", "", None)])


@pytest.fixture
def settings(tmp_path):
    def write(text):
        (tmp_path / "config.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return f"--config.file={tmp_path}/config.yml"

    return write


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path / "sys")
    node.rails(4)
    return node


@pytest.mark.parametrize(
    "text",
    [
        "collector.switch: false\nfindings.expect-ports: 8\npath.sysfs: sys\n",
        "collector:\n  switch: off\nfindings:\n  expect-ports: '8'\npath: {sysfs: ./sys}\n",
        "---\r\n--no-collector.switch: Yes\r\n\r\nFindings.Expect_Ports:\t8  # rails\r\npath.sysfs: sys",
        "collector.switch:\u00a0false\nfindings:\n\u00a0\u00a0expect-ports: 8\u00a0\npath.sysfs: sys\n",
        "collector.switch: false\rfindings.expect-ports: 8\rpath.sysfs: sys\r".encode("utf-16"),
        '{"collector.switch": false, "findings.expect-ports": 8, "path.sysfs": "sys", "web.listen-address": [":1", ":2"], "since": "1h"}',
    ],
)
def test_spellings(settings, node, text):
    assert check(settings(text)) == TOO_FEW


def test_the_command_line_wins_also_over_lists_and_switches(settings, node):
    flag = settings("collector.switch: false\nfindings.expect-ports: 8\npath.sysfs: sys\nfindings.ignore: [link_errors, ports_missing]\n")
    assert run("check", "--interval=0", flag).returncode == 0
    assert check(flag) == TOO_FEW and check(flag, "--findings.expect-ports=4") == (0, [])
    assert check(settings("collector.host: true\ncollector.switch: false\npath.sysfs: sys\n"), "--no-collector.host", "--no-collector.roce") == (3, [])


@pytest.mark.parametrize(
    "text, message",
    [
        ("# a\n\ncollector.slrum: true", 'line 3: there is no key "collector.slrum"; the nearest is collector.slurm'),
        ("findings:\n  windw: 1m", 'line 2: there is no key "findings.windw"; the nearest is findings.window'),
        ("collector.slurm: maybe", 'line 1: collector.slurm is true or false, and not "maybe"'),
        ("\nfindings.window: 5", "line 2: findings.window: "),
        ("findings.window: [1m, 2m]", "line 1: findings.window takes one value"),
        ("findings.window:", "line 1: findings.window has no value"),
        ("collector.hca: true\nno-collector.hca: true", "line 2: collector.hca is set in line 1 already"),
        ("--collector.slurm\n--findings.window=1m", 'line 1: a setting is written as "collector.slurm: true"'),
        ("collector.hca: true\nweb.listen-address: [::1]:9315", "line 2: "),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(settings, tmp_path, text, message):
    for command, status in ([], 1), (["check"], 3):
        result = run(*command, settings(text))
        assert result.returncode == status and f"{tmp_path}/config.yml {message}" in result.stderr
    assert run("--help", settings(text)).returncode == run("--version", settings(text)).returncode == 0


def test_a_file_that_is_named_must_be_there(tmp_path):
    result = run("check", f"--config.file={tmp_path}/nope.yml")
    assert result.returncode == 3 and "nope.yml" in result.stderr


def test_every_file_that_we_ship_or_show_is_accepted(settings):
    shipped = (ROOT / "packaging/config.yml").read_text()
    shown = re.findall(r"```yaml\n(# /etc/infiniband_exporter/config.yml.*?)```", (ROOT / "docs/setup.md").read_text(), re.S)
    assert len(shown) == 2
    for text in shipped, re.sub(r"^#(\S)", r"\1", shipped, flags=re.M), *shown:
        result = run("metrics", settings(text))
        assert result.returncode == 0, result.stderr


def test_a_reload_takes_new_files_and_a_bad_one_changes_nothing(fabric, settings, tmp_path):
    (tmp_path / "silences.yml").write_text("- checks: sm_no_standby\n")
    with Daemon(settings(""), fabric=fabric) as daemon:

        def reload(text, logged):
            settings(text)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda: logged in daemon.log())

        assert [found[0] for found in findings_of(daemon)] == ["sm_no_standby"]
        reload("findings.silences: silences.yml\nfindings.window: 1h\n", "keys=findings.window")
        assert findings_of(daemon) == []
        reload("findings.silence: other.yml\n", "keeping the running settings")
        assert findings_of(daemon) == [] and "the nearest is findings.silences" in daemon.log()


def test_plain_commands_have_the_daemons_verdict_whether_it_runs_or_not(fabric, settings):
    flag, registers = settings("state.directory: state\nfindings.ignore: sm_no_standby\nlog.level: info\n"), Registers(fabric)

    def plain(*flags, **options):
        result = run("check", "--format=json", flag, *flags, **options)
        assert result.stderr == ""
        return result.returncode, brief(json.loads(result.stdout)["findings"])

    registers.set(At(fabric.lids()[hca_guid(4)], 1).module(received=(900, 2, 900, 900)))
    with Daemon(flag, fabric=fabric, env=registers.env) as daemon:
        after_first_round(daemon)
        fabric.console(f'Unlink "{switch_id(5)}"')
        expected = eventually(lambda: found if DEAD_SPINE in (found := findings_of(daemon)) and len(found) == 2 else None)
        assert plain() == (2, expected)  # Without access to the fabric.
        assert "spine0001 vanished" in run("events", flag).stdout and run("links", flag, "--match=spine0001").stdout.count(" down ") == 8
    assert plain("--interval=0", fabric=fabric) == (2, expected)
    assert run("forget", "spine0001", flag).returncode == 0
    with Daemon(flag, fabric=fabric, env=registers.env) as daemon:
        eventually(lambda: DEAD_SPINE not in findings_of(daemon))


def test_the_node_check_sends_no_mad_on_a_head_node(fabric, settings, node):
    wire = Wire(fabric)
    flag = settings("collector.hca: true\ncollector.sm: true\ncollector.routing: true\nurl: http://127.0.0.1:1\npath.sysfs: sys\n")
    assert check(flag, "--no-collector.switch", fabric=fabric, env=wire.env) == (0, []) and not any(wire.counts().values())


def test_a_login_node_names_the_daemon_once(fabric, settings):
    with Daemon(QUIET, fabric=fabric) as daemon:
        result = run("check", settings(f"url: 127.0.0.1:{daemon.port}\nfindings.expect-ports: 8\nfabric.device: nope\n"))
    assert result.returncode == 0 and "6 switches" in result.stdout


def test_the_help_of_check_is_short():
    assert len(re.findall(r"^  --", run("check", "--help").stdout, re.M)) <= 25
