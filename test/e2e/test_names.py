"""Node descriptions and the name map."""

import json
import re
import signal

from rig.exporter import Daemon, run_once
from rig.prometheus import assert_parses
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, switch_guid

ODD_NAMES = [
    (b"  outer and  inner  ", "outer and  inner"),
    (b'say "hi" \\ it\'s (1) #2', 'say "hi" \\ it\'s (1) #2'),
    ("узел-節点".encode(), "узел-節点"),
    (b"bad\xff\xc3", "bad\ufffd\ufffd"),
    (b"two\nlines", "two\nlines"),
    (b"x" * 64, "x" * 64),
    (b"", ""),
]


def test_any_description_survives(fabric):
    wire = Wire(fabric, rename={f"node{host:05d} mlx5_0": raw for host, (raw, _) in enumerate(ODD_NAMES)})
    samples = run_once("--collector.hca", fabric=fabric, env=wire.env)
    assert_parses(samples.text)
    for host, (_, name) in enumerate(ODD_NAMES):
        assert samples.labels("infiniband_hca_info", guid=hca_guid(host))[0]["hca"] == name
        assert samples.labels("infiniband_switch_uplink_info", uplink_guid=hca_guid(host))[0]["uplink"] == name


def test_a_name_cannot_forge_a_log_line(fabric):
    name = '"}\n\x1b[2J level=error'
    wire = Wire(fabric, rename={"leaf0002": name.encode()}, silent_lids=[fabric.lids()[switch_guid(2)]])
    with Daemon("--log.format=json", "--perfquery.timeout=2s", fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        log = daemon.log()
    assert "\x1b" not in log
    assert any(name in json.loads(line).get("err", "") for line in log.splitlines())


def test_79_switches_with_one_name():
    with Fabric(re.sub(r"(leaf|spine)\d{4}", "Infiniscale-IV", fat_tree(79, 12))) as fabric:
        samples = run_once(fabric=fabric)
    assert len(samples.by("infiniband_switch_info", "guid", switch="Infiniscale-IV")) == 79


def test_the_name_map_is_reloaded_on_sighup(fabric, tmp_path):
    def name_of_leaf(samples):
        return samples.labels("infiniband_switch_info", guid=switch_guid(1))[0]["switch"]

    path = tmp_path / "map"
    path.write_bytes(f'\ufeff# racks\r\nnot a line\r\n{switch_guid(1).upper()}\t"rack 1"'.encode())
    with Daemon(f"--ibnetdiscover.node-name-map={path}", fabric=fabric) as daemon:
        assert name_of_leaf(daemon.scrape()) == "rack 1"
        assert "line 2" in daemon.log()
        path.write_text(f"{switch_guid(1)} rack2\n")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.scrape_until(lambda samples: name_of_leaf(samples) == "rack2")
        path.unlink()
        daemon.process.send_signal(signal.SIGHUP)
        assert name_of_leaf(daemon.scrape_until(lambda _: "keeping the old node names" in daemon.log())) == "rack2"
