"""The Helm chart. Helm comes from conda-forge, through scripts/manifests."""

import json
import shutil
import subprocess

import bcrypt
import pytest
import yaml
from rig import CACHE, ROOT, kubernetes
from rig.exporter import Daemon, eventually

CHART = ROOT / "monitoring/helm/infiniband-exporter"
HASH_OF_SECRET = bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()
EVERYTHING = "serviceMonitor.enabled=true,rules.enabled=true,dashboards.enabled=true,fabric.shards=2,fabric.files.names=# none"


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    if not any(map(shutil.which, ["micromamba", "mamba", "conda"])):
        pytest.skip("there is no micromamba, mamba or conda to fetch Helm with")
    rendered = tmp_path_factory.mktemp("manifests")
    subprocess.run([ROOT / "scripts/manifests", rendered], check=True)

    def run(*arguments):
        return subprocess.run([CACHE / "conda/helm/bin/helm", *arguments], check=True, capture_output=True, text=True).stdout

    run.rendered = rendered
    return run


def test_the_plain_manifests_are_the_charts(helm):
    for name in "hosts.yaml", "fabric.yaml":
        assert list(yaml.safe_load_all((helm.rendered / name).read_text())) == list(yaml.safe_load_all((ROOT / "monitoring/kubernetes" / name).read_text()))


def test_the_chart_passes_lint_and_carries_the_rules_and_the_dashboards(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, "--set", EVERYTHING)
    objects = list(yaml.safe_load_all(helm("template", "ib", CHART, "--set", EVERYTHING)))
    by_kind = {item["kind"]: item for item in objects}
    assert by_kind["PrometheusRule"]["spec"] == yaml.safe_load((ROOT / "monitoring/prometheus/rules.yml").read_text())
    [dashboards] = [item["data"] for item in objects if item["metadata"]["name"].endswith("-dashboards")]
    assert {name: json.loads(text) for name, text in dashboards.items()} == {
        f"infiniband-{path.name}": json.loads(path.read_text()) for path in (ROOT / "monitoring/grafana").iterdir()
    }
    wanted = by_kind["ServiceMonitor"]["spec"]["selector"]["matchLabels"].items()
    assert [wanted <= item["metadata"]["labels"].items() for item in objects if item["kind"] == "Service"] == [True, True]


def flags_of_pods(manifest, home, shard):
    """With each pod's ConfigMap in place of its mount, and every path under `home`."""
    objects = list(yaml.safe_load_all(manifest))
    for workload in (item for item in objects if "template" in item.get("spec", {})):
        name, container = workload["metadata"]["name"], workload["spec"]["template"]["spec"]["containers"][0]
        assert {"name": "config", "mountPath": "/etc/infiniband_exporter"} in container["volumeMounts"]
        [files] = [item["data"] for item in objects if (item["kind"], item["metadata"]["name"]) == ("ConfigMap", name)]
        (home / name).write_text(files["config.yml"].replace(": /", f": {home}/"))
        flags = [flag.replace("$(SHARD)", shard).replace("=/", f"={home}/") for flag in container["args"] if "listen-address" not in flag]
        yield container, [f"--config.file={home / name}", *flags]


def test_a_new_pod_has_its_hosts_memory(helm):
    [daemon_set] = [item for item in yaml.safe_load_all(helm("template", "ib", CHART)) if item["kind"] == "DaemonSet"]
    pod = daemon_set["spec"]["template"]["spec"]
    assert [volume["hostPath"]["type"] for volume in pod["volumes"] if volume["name"] == "state"] == ["DirectoryOrCreate"]
    assert str(pod["containers"][0]["securityContext"]["runAsUser"]) in pod["initContainers"][0]["command"]


def test_the_rendered_flags_start_the_binary(helm, fabric, tmp_path):
    (tmp_path / "host/sys").mkdir(parents=True)
    reads_the_fabric = []
    for _, flags in flags_of_pods(helm("template", "ib", CHART, "--set", EVERYTHING), tmp_path, "2"):
        with Daemon(*flags, fabric=fabric) as daemon:
            reads_the_fabric.append(bool(daemon.scrape().select("infiniband_hca_info")))
    assert reads_the_fabric == [False, True]


@pytest.fixture(scope="module")
def api_server(helm, tmp_path_factory):
    with kubernetes.api_server(tmp_path_factory.mktemp("kubernetes")) as kubeconfig:
        yield f"--kubeconfig={kubeconfig}"


@pytest.mark.parametrize(
    "name, values, web",
    [
        ("plain", "hosts.privileged=true,fabric.hostNetwork=true", {}),
        ("tls", "web.secretName=web,web.tls=true", {"tls_server_config": {"cert_file": "tls.crt", "key_file": "tls.key"}}),
        ("password", "web.secretName=web,web.authentication=true,web.probeCredentials=ada:secret", {"basic_auth_users": {"ada": HASH_OF_SECRET}}),
    ],
)
def test_an_api_server_accepts_the_chart_and_its_probes_get_200(helm, api_server, fabric, tmp_path, name, values, web):
    helm("install", name, CHART, api_server, "--set", f"dashboards.enabled=true,{values}")
    (tmp_path / "host/sys").mkdir(parents=True)
    (tmp_path / "web").mkdir()
    (tmp_path / "web/web.yml").write_text(json.dumps(web))
    kubernetes.make_certificate(tmp_path / "web")
    asked = []
    for container, flags in flags_of_pods(helm("get", "manifest", name, api_server), tmp_path, "1"):
        with Daemon(*flags, fabric=fabric) as daemon:
            for probe in (container[key]["httpGet"] for key in container if key.endswith("Probe")):
                eventually(lambda: kubernetes.ask_as_the_kubelet(probe, daemon.port) == 200)
                asked.append(probe["path"])
    assert asked.count("/-/healthy") == 2


def test_the_api_server_can_refuse(helm, api_server):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        helm("install", "wrong", CHART, api_server, "--set", "hosts.resources.limits.memory=1Ki")
    assert "must be less than or equal to memory limit" in refusal.value.stderr
