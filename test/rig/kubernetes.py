"""A real Kubernetes API server on loopback, from conda-forge. It has no nodes, so it stores pods and runs none."""

from __future__ import annotations

import json
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any

from . import ROOT
from .exporter import eventually, free_port

TOKEN = "test"


def make_certificate(home: Path) -> None:
    """Writes tls.crt and tls.key."""
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.crt"
    subprocess.run(["openssl", *request.split()], cwd=home, check=True, capture_output=True)


def ask_as_the_kubelet(probe: dict[str, Any], port: int) -> int | None:
    """The status of a probe's `httpGet`. The kubelet checks no certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = HTTPSConnection("127.0.0.1", port, timeout=30, context=context) if probe.get("scheme") == "HTTPS" else HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", probe["path"], headers={header["name"]: header["value"] for header in probe.get("httpHeaders", [])})
        return connection.getresponse().status
    except OSError:
        return None
    finally:
        connection.close()


@contextmanager
def api_server(home: Path) -> Iterator[Path]:
    """Yields its kubeconfig."""
    fetch = f"source {ROOT}/scripts/common.sh && from_conda kubernetes kubernetes-server etcd"
    programs = Path(subprocess.run(["bash", "-c", fetch], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()) / "bin"
    make_certificate(home)
    (home / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
    port, store, peers = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    commands = [
        f"etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers}",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}"
        " --endpoint-reconciler-type=none --service-cluster-ip-range=192.0.2.0/24 --allow-privileged --token-auth-file=tokens"
        " --tls-cert-file=tls.crt --tls-private-key-file=tls.key --service-account-issuer=https://localhost"
        " --service-account-key-file=tls.key --service-account-signing-key-file=tls.key",
    ]
    config = {
        "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}}],
        "users": [{"name": "test", "user": {"token": TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (home / "kubeconfig").write_text(json.dumps(config))
    with ExitStack() as stack:
        log = stack.enter_context((home / "log").open("w"))
        for name, *flags in map(str.split, commands):
            stack.callback(stack.enter_context(subprocess.Popen([programs / name, *flags], cwd=home, stdout=log, stderr=log)).kill)
        default_namespace = {"scheme": "HTTPS", "path": "/api/v1/namespaces/default", "httpHeaders": [{"name": "Authorization", "value": f"Bearer {TOKEN}"}]}
        eventually(lambda: ask_as_the_kubelet(default_namespace, port) == 200, 180)
        yield home / "kubeconfig"
