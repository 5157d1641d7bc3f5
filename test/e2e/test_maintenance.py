"""Silences, and what comes first when much is down."""

import json
import re
import signal
import subprocess
import time
from datetime import datetime

import pytest
import yaml
from rig import ROOT
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, brief, check, check_json, events_of, findings_of
from rig.prometheus import Prometheus
from rig.simulator import Fabric
from rig.topologies import fat_tree, read_topology, switch_guid, switch_id

BAD = ("counter_saturated", "warning", "leaf0001", 5)
CLEAN = "- match: leaf0001/5\n  until: 2099-12-31 18:00\n  comment: RMA 8812\n  checks: [link_down, counter_saturated]\n"


def save(tmp_path, text):
    (tmp_path / "silences").write_bytes(text if isinstance(text, bytes) else text.encode())
    return f"--findings.silences={tmp_path}/silences"


@pytest.fixture
def spoilt(fabric):
    fabric.set_counters(switch_id(1), 5, SymbolErrorCounter=65535)
    return fabric


def test_silences_as_people_save_them(spoilt, tmp_path):
    texts = [CLEAN, "\ufeff# é\r" + CLEAN.replace("\n", "\r"), CLEAN.replace("\n", "\r\n\r\n").encode("utf-16"), CLEAN.upper(), CLEAN.replace("  ", "\t")]
    texts += ["Maintenance, week 3\n\n" + CLEAN, "silences:\n" + CLEAN, "---\n" + CLEAN + "-\n", CLEAN.replace("[link_down, counter_saturated]", "link_down; counter_saturated")]
    texts += [CLEAN.replace("leaf0001/5", place) for place in ("spine0000/3", "Leaf0001 Port 5", "[leaf0001, leaf0002]", "0x0002c90300100001", "leaf[0001-0003]")]
    texts += [CLEAN.replace("2099-12-31 18:00", date) for date in ("31.12.2099 18:00", "12/31/2099 6:00 PM", "2099/12/31 18:00:00", "Dec 31, 2099 18:00", "31 December 2099 6 pm", "2099-12-31T18:00:00Z")]
    for text in texts:
        status, report = check_json("--interval=0", save(tmp_path, text), fabric=spoilt, env={**spoilt.env, "TZ": "UTC"})
        assert (status, report["findings"], brief(report["silenced"]), report["notes"]) == (0, [], [BAD], []), text
        assert (report["silenced"][0]["silence"]["until"], report["silenced"][0]["silence"]["comment"]) == ("2099-12-31T18:00:00.000Z", "RMA 8812"), text


@pytest.mark.parametrize("text", ["", "# none\n", CLEAN.replace("/5", "/6"), CLEAN.replace(", counter_saturated", ""), CLEAN.replace("2099", "2020")])
def test_a_silence_covers_only_what_it_says(spoilt, tmp_path, text):
    assert check("--interval=0", save(tmp_path, text), fabric=spoilt) == (1, [BAD])


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("2099-12-31", "01/02/2099", "line 2: until: \"01/02/2099 18:00\" can be"),
        ("2099-12-31 18:00", "2h", "is not a date"),
        ("until", "untill", "line 2: untill: the keys are"),
        ("link_down", "link_dwon", "no check"),
        ("leaf0001/5", "", "it is empty"),
        ("leaf0001/5", "leaf[3-1]", "rising range"),
        ("RMA 8812", "RMA: 8812", "needs quotes"),
        ("  comment", "  match", "there twice"),
        (CLEAN, "leaf0001", "must be a list"),
        (CLEAN, "---\n,", "this is not YAML"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, old, new, cause):
    result = run("check", save(tmp_path, CLEAN.replace(old, new)))
    assert result.returncode == 3 and cause in result.stderr.replace('\\"', '"')


def test_a_silenced_finding_is_recorded_survives_a_bad_edit_and_comes_back(spoilt, tmp_path):
    def reload(text, logged):
        count = daemon.log().count(logged)
        save(tmp_path, text)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.log().count(logged) > count)

    with Daemon(QUIET, save(tmp_path, CLEAN + "- match: nod[1-2]\n"), fabric=spoilt) as daemon:
        samples = daemon.scrape()
        assert findings_of(daemon) == [] and samples.value("infiniband_findings_silenced") == samples.value("infiniband_silences_unmatched") == 1
        text = run("check", f"--url=localhost:{daemon.port}").stdout
        assert "1 silenced" in text and "RMA 8812" in text and "match nothing: line 5 (nod1, nod2)" in text and "match nothing" in daemon.log()
        [since] = [finding["since"] for finding in daemon.json("/api/v1/findings")["silenced"]]
        reload("- mach: x\n", "keeping the old")
        assert findings_of(daemon) == []
        reload(CLEAN.replace("2099-12-31 18:00", f"{datetime.fromtimestamp(time.time() + 2):%F %T}"), "reloaded")
        [finding] = eventually(lambda: daemon.json("/api/v1/findings")["findings"], 10)
        assert finding["since"] == since and [event["type"] for event in events_of(daemon) if event["check"]] == ["finding_raised"]


def test_a_silence_retires_a_switch(fabric, tmp_path):
    flag = f"--state.directory={tmp_path}/state"
    assert check(flag, fabric=fabric) == (0, [])
    fabric.console(f'Unlink "{switch_id(3)}"')
    assert check(flag, fabric=fabric)[0] == 2
    assert check(flag, save(tmp_path, f"- match: {switch_guid(3)}"), fabric=fabric) == (0, [])


def test_past_the_cap_links_between_switches_come_first_and_the_rest_is_counted(tmp_path):
    with Fabric(fat_tree(12, 32)) as fabric:
        (tmp_path / "plan").write_text(fabric.run(["ibnetdiscover"]).stdout)
        fabric.console(*(f'Unlink "{switch_id(leaf)}"[{port}]' for leaf in range(1, 8) for port in range(1, 17)), f'Unlink "{switch_id(7)}"[32]')
        flags = [QUIET, f"--fabric.expected-topology={tmp_path}/plan"]
        with Daemon(*flags, fabric=fabric) as daemon:
            samples = daemon.scrape()
        assert samples.select("infiniband_finding_info", name="leaf0007", port=32) and samples.value("infiniband_findings_hidden", check="link_missing") == 13
        first, second = re.findall(r"link_missing  (.*)", run("check", "--interval=0", *flags, fabric=fabric).stdout)
        assert first.startswith("leaf0007 port 32") and second == "112 hosts have no link: node[00016-00127]"


def test_on_selene_forty_hosts_that_are_off_hide_no_spine_cable(shared_data, selene, tmp_path):
    rules = yaml.safe_load((ROOT / "monitoring/prometheus/rules.yml").read_text())
    for rule in (rule for group in rules["groups"] for rule in group["rules"] if rule.get("alert") in ("InfiniBandWarning", "InfiniBandCritical", "InfiniBandFindingsHidden")):
        del rule["for"]
    (tmp_path / "rules.yml").write_text(json.dumps(rules))
    (tmp_path / "plan").write_text(read_topology(shared_data / "topologies/selene-compute.topo.gz"))
    flags = [QUIET, f"--fabric.expected-topology={tmp_path}/plan"]
    cables = [cable["ends"] for cable in json.loads(run("cables", "--format=json", "--no-collector.cable", "--no-collector.hca", fabric=selene).stdout)["cables"]]
    usual = {(finding["check"], finding["guid"], finding["port"]) for finding in check_json("--interval=0", *flags, fabric=selene)[1]["findings"]}
    by_host = {}
    for near, far in cables:
        by_host.setdefault(far["name"].split()[0], []).append(near)
    hosts = sorted(host for host, links in by_host.items() if len(links) == 8)[-40:]
    spine = next(near for near, far in reversed(cables) if far["port"] > 2)
    ports = [f'"S-{end["guid"][2:]}"[{end["port"]}]' for end in [spine, *(near for host in hosts for near in by_host[host])]]
    ignored = [f"--findings.ignore={name}" for name in {name for name, *_ in usual}]  # What the real cluster had.
    selene.console(*(f"Unlink {port}" for port in ports))
    try:
        with Daemon(*flags, *ignored, save(tmp_path, ""), fabric=selene) as daemon:
            job = {"port": daemon.port, "scrape_interval": "4s", "scrape_timeout": "4s", "params": {"collect[]": ["findings"]}}
            with Prometheus(tmp_path, {"infiniband": job}, [str(tmp_path / "rules.yml")]) as prometheus:

                def firing():
                    return [(alert["metric"].get("guid"), alert["metric"].get("port")) for alert in prometheus.query('ALERTS{alertstate="firing"}')]

                assert (spine["guid"], str(spine["port"])) in eventually(lambda: len(firing()) == 41 and firing(), 90)
                assert daemon.json("/api/v1/findings")["findings"][0]["guid"] == spine["guid"]
                save(tmp_path, f"- match: {','.join(hosts)}\n")
                daemon.process.send_signal(signal.SIGHUP)
                eventually(lambda: firing() == [(spine["guid"], str(spine["port"]))], 90)
    finally:
        selene.console(*(f"ReLink {port}" for port in ports))
        eventually(lambda: check_json("--interval=0", *flags, *ignored, "--collector.hca", fabric=selene)[0] == 0, 200)


def test_alertmanager_takes_the_example():
    example = ROOT / "monitoring/prometheus/alertmanager.yml"
    subprocess.run(["amtool", "check-config", example], check=True)
    routed = subprocess.run(["amtool", "config", "routes", "test", f"--config.file={example}", "alertname=InfiniBandCritical", "severity=critical"], check=True, capture_output=True, text=True)
    assert routed.stdout.strip() == "pager"


def test_a_silenced_host_that_only_the_plan_knows_is_not_healthy(fabric, tmp_path):
    (tmp_path / "plan").write_text(run("cables", "--format=csv", fabric=fabric).stdout)
    fabric.console(f'Unlink "{switch_id(1)}"[2]')
    flags = [f"--fabric.expected-topology={tmp_path}/plan", save(tmp_path, "- match: node00005")]
    assert check(*flags, fabric=fabric) == check(*flags, "--nodes=node00004", fabric=fabric) == (0, [])
    assert check(*flags, "--nodes=node00005", fabric=fabric) == (3, [])
