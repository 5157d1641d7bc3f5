"""Usage errors, and hosts that cannot reach a fabric."""

import os
import re
import shlex
import socket

import pytest
from rig import ROOT
from rig.exporter import Daemon, run


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--no-such-flag"], "--no-such-flag"),
        (["--perfquery.timeout=5"], '"5" is not a duration'),
        (["--perfquery.timeout=", "--log.level=info"], '"" is not a duration'),
        (["--perfquery.max-concurrent=0"], "--perfquery.max-concurrent"),
        (["--log.level=loud"], "loud"),
        (["--collector.host=maybe"], "--collector.host"),
        (["--collector.host.device-include=("], "not a regular expression"),
        (["--findings.ignore=link_error"], 'no check "link_error"; the checks are sm_missing, '),
        (["--since=1h"], "--since belongs to the events or links command"),
        (["--url=http://localhost:1"], "--url belongs to the check, explain, events"),
        (["silence", "gpu001", "mlx5_3", "--comment=ordered"], "mlx5_3; a name with a space in it needs quotes"),
        (["silence", "gpu001", "--coment=ordered"], "--coment=ordered (see --help)"),
        (["--sudo", "--collector.switch.fec"], "needs the native backend"),
        (["--fabric.shard=3/2"], "3/2"),
        (["--web.listen-address=9315"], "9315"),
        (["--web.listen-address=:70000"], "70000"),
        (["--web.systemd-socket"], "use --web.listen-address"),
        (["--ibnetdiscover.node-name-map=/no/such/map"], "/no/such/map"),
        (["--ibnetdiscover.node-name-map=/dev/zero"], "limit of 16 MiB"),
        (["--fabric.m-key-file=/etc/passwd"], "must hold one 64-bit number"),
        (["--exporter.runonce"], "--exporter.output"),
        (["--exporter.runonce", "--exporter.output=/no/such/file.prom", "--exporter.lockfile=lock"], "/no/such/file.prom"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_1(flags, cause, tmp_path):
    result = run(*flags, cwd=tmp_path)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1 and cause in result.stderr.replace('\\"', '"')


@pytest.mark.parametrize("flag, needed", [("--exporter.output=file", "--exporter.runonce"), ("--collector.hca.fec", "--collector.hca")])
def test_a_flag_without_effect_gets_a_warning(flag, needed):
    with Daemon("--no-collector.switch", flag) as daemon:
        assert f'level=warn msg="{flag.partition("=")[0]} has no effect without {needed}"' in daemon.log()


@pytest.mark.parametrize(
    "command, shown, hidden",
    [
        ([], ["--web.listen-address", "--findings.interval"], ["--since", "--url", "--format"]),
        (["check"], ["--interval", "--url", "--collector.switch", "--state.directory"], ["--collector.hca", "--findings.ber", "--web.listen-address", "--since", "--exporter.output"]),
        (["events"], ["--since", "--match", "--url", "--state.directory"], ["--collector.hca", "--interval", "--fabric.device"]),
        (["metrics"], [], ["--format", "--collector.hca"]),
    ],
)
def test_each_help_shows_what_its_command_needs(command, shown, hidden):
    text = run(*command, "--help").stdout
    flags = set(re.findall(r"^  (--\S+)", text, re.M))
    assert flags >= set(shown) and not flags & set(hidden)
    examples = re.findall(r"^  infiniband_exporter (.*?)(?:  | \||$)", text, re.M)
    assert bool(examples) == bool(command)
    for example in examples:
        assert run(*shlex.split(example), "--help").stdout == text


def test_a_port_in_use():
    """It reads no fabric, since a discovery that fails may log that first."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("--no-collector.switch", f"--web.listen-address=127.0.0.1:{taken.getsockname()[1]}")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1 and "Address already in use" in result.stderr


def test_the_metric_reference_is_current():
    assert run("metrics").stdout == (ROOT / "docs/metrics.md").read_text()


def test_readiness_is_told_to_systemd(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(20)
        with Daemon("--no-collector.switch", env={**os.environ, "NOTIFY_SOCKET": str(tmp_path / "notify")}) as daemon:
            assert systemd.recv(100) == b"READY=1"
            assert "infiniband_up" not in daemon.scrape().series


def fake_host(root, link_layers):
    """A launcher that shows libibumad these adapters, and umad devices that not even root may open."""
    for index, layer in enumerate(link_layers):
        device = f"sys/class/infiniband/mlx5_{index}"
        guid = f"0002:c903:0000:000{index + 1}"
        port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": layer, "gids/0": f"fe80:0000:0000:0000:{guid}", "pkeys/0": "0xffff"}
        port |= dict.fromkeys(["lid", "sm_lid", "sm_sl", "lid_mask_count", "rate", "cap_mask"], "1")
        files = {f"{device}/ports/1/{name}": text for name, text in port.items()}
        files |= {f"{device}/node_type": "1: CA", f"{device}/node_guid": guid, f"{device}/sys_image_guid": guid}
        files |= {f"sys/class/infiniband_mad/umad{index}/ibdev": f"mlx5_{index}", f"sys/class/infiniband_mad/umad{index}/port": "1"}
        for name, text in {**files, f"dev/infiniband/umad{index}": ""}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n")
        (root / f"dev/infiniband/umad{index}").chmod(0)
    for directory in "sys/class", "dev":
        (root / directory).mkdir(parents=True, exist_ok=True)
    (root / "dev/null").touch()
    mounts = f"mount --bind {root}/sys/class /sys/class && mount --bind /dev/null {root}/dev/null && mount --rbind {root}/dev /dev"
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec setpriv --bounding-set=-all "$@"', "sh"]


@pytest.mark.parametrize(
    "link_layers, words",
    [
        ([], ["no RDMA device"]),
        (["Ethernet"], ["no InfiniBand port"]),
        (["Ethernet", "InfiniBand"], ["/dev/infiniband/umad1", "Permission denied", "udev rule"]),
    ],
)
def test_a_host_without_fabric_access_says_so_once(tmp_path, link_layers, words):
    with Daemon("--ibnetdiscover.cache-ttl=0", launcher=fake_host(tmp_path, link_layers)) as daemon:
        for _ in range(4):
            samples = daemon.scrape()
            assert samples.value("infiniband_up") == 0
        [complaint] = [line for line in daemon.log().splitlines() if "listening" not in line]
    assert all(word in complaint for word in words), complaint
