"""The rules and the dashboards."""

import json
import re
import subprocess

import pytest
import yaml
from rig import ROOT
from rig.ethernet import RoceHost
from rig.exporter import Daemon, eventually, run
from rig.prometheus import RULES, Prometheus, queries_of
from rig.registers import ALL, At, Registers
from rig.sysfs import roce_adapter, under, write_tree
from rig.topologies import switch_guid, switch_id
from rig.web import replay

DASHBOARDS = sorted((ROOT / "monitoring/grafana").glob("*.json"))
MLX5_COUNTERS = """roce_adp_retrans local_ack_timeout_err packet_seq_err out_of_sequence rnr_nak_retry_err np_cnp_sent
    rp_cnp_handled rp_cnp_ignored out_of_buffer""".split()


def rules():
    return [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


def test_each_alert_fires_and_stays_quiet():
    tests = RULES.with_name("rules_test.yml")
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    groups = yaml.safe_load(tests.read_text())["tests"]
    firing = {case["alertname"] for group in groups for case in group.get("alert_rule_test", []) if case.get("exp_alerts")}
    samples = [sample["labels"] for group in groups for case in group.get("promql_expr_test", []) for sample in case.get("exp_samples", [])]
    firing |= set(re.findall(r'alertname="(\w+)"', " ".join(samples)))
    assert firing == {rule["alert"] for rule in rules() if "alert" in rule}


def test_each_alert_links_to_an_entry_of_the_runbook_or_holds_its_advice():
    entries = {*re.findall(r"^#{3,4} (\w+)$", (ROOT / "docs/findings.md").read_text(), re.M), "{{ $labels.check }}"}
    pages = {"http://{{ $labels.instance }}/#/runbook/" + entry for entry in entries}
    for annotations in (rule["annotations"] for rule in rules() if "alert" in rule):
        assert annotations["runbook_url"] in pages if "runbook_url" in annotations else annotations["description"]


def test_only_metrics_of_the_catalogue_are_named():
    catalogue = set(re.findall(r"^\| `(\w+)`", run("metrics").stdout, re.M)) | {rule.get("record") for rule in rules()}
    queries = [rule["expr"] for rule in rules()] + [query for path in DASHBOARDS for query in queries_of(path)]
    named = {name for query in queries for name in re.findall(r"\b(?:infiniband|node|process)[_:][\w:]+", query)}
    assert len(DASHBOARDS) >= 4 and len(named) > 30 and named - catalogue == set()


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)
def test_panels_use_the_variable_and_never_draw_every_port(path):
    dashboard = json.loads(path.read_text())
    assert dashboard["templating"]["list"][0]["type"] == "datasource"
    assert {panel["datasource"]["uid"] for panel in dashboard["panels"]} == {"${datasource}"}
    # Grafana escapes a value for a regular expression only if the variable can have several.
    single = [variable["name"] for variable in dashboard["templating"]["list"] if not variable.get("multi")]
    assert not [name for name in single if f'=~\\"${name}' in path.read_text()]
    for query in queries_of(path):
        assert "_switch_port_" not in query or "$switch" in query or "$hpc_job" in query or re.match(r"(topk|sum|count)\(", query), query


@pytest.fixture
def guest_port(saved):
    """Serves what the exporter said on the real kernel: only there does it have PFC, pauses, bonds and an MTU."""
    with replay(lambda _: saved("loss.prom")) as port:
        yield port


@pytest.mark.parametrize("profile", ["full", "lean"])
def test_every_dashboard_query_returns_data(fabric, guest_port, tmp_path, profile):
    """The probe's dashboard is asked in test_probe.py, and that of jobs in test_jobs.py."""
    counters = under("hw_counters", dict.fromkeys(MLX5_COUNTERS, 1)) | under("counters", {"port_xmit_data": 1, "port_rcv_data": 1})
    host = write_tree(tmp_path / "sys", roce_adapter("mlx5_0", "eth0", counters))
    values = {"$job": ".*", "$device": ".*", "$switch": switch_guid(1), "$__rate_interval": "1m", "$__range": "1m"}
    unanswered = [query for path in DASHBOARDS if path.stem not in ("probes", "jobs") for query in queries_of(path)]
    totals = {query for query in unanswered if "switch_errors_total" in query}
    forecasts = {query for query in unanswered if "days_to_limit" in query}  # They take days of readings, so they are only parsed.
    unanswered = [query for query in unanswered if (profile == "lean" or query not in totals) and query not in forecasts]
    (tmp_path / "roce").mkdir()
    roce = RoceHost(tmp_path / "roce")

    def ask(query, instance):
        return prometheus.query(re.sub(r"\$\w+", lambda variable: (values | {"$instance": instance})[variable[0]], query))

    def ask_again():
        for query in list(unanswered):
            if any(ask(query, f"localhost:{port}") for port in (daemon.port, guest_port, optics.port)):
                unanswered.remove(query)
        return unanswered

    env = Registers(fabric, At().bit_errors(effective=20)).env
    with (
        Daemon(host, *ALL, f"--metrics.profile={profile}", fabric=fabric, env=env) as daemon,
        Daemon(*roce.flags, env=roce.env) as optics,
        Prometheus(tmp_path, {"live": {"port": daemon.port}, "kernel": {"port": guest_port}, "optics": {"port": optics.port}}, [str(RULES)]) as prometheus,
    ):
        assert [ask(query, "") for query in forecasts] == [[], []]
        eventually(lambda: prometheus.query("infiniband_switch_info"), 30)
        for burst in 1, 2:  # Of the lean profile's first, only the totals can tell.
            fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=50 * burst, PortXmitWait=1000, PortXmitDiscards=20 * burst, PortRcvErrors=5 * burst, LinkErrorRecoveryCounter=burst)
            fabric.set_counters(switch_id(1), 3, LinkDownedCounter=burst)
            eventually(lambda: prometheus.query(f"infiniband_switch_port_link_downed_total == {burst}") and not totals & set(ask_again()), 30)
        try:
            eventually(lambda: not ask_again(), 30)
        finally:
            print("without data:", *unanswered, sep="\n")
        eventually(lambda: prometheus.query('ALERTS{alertname="InfiniBandWarning", check="link_errors", name="leaf0001", port="2"}'))
