"""TLS, client certificates and basic auth."""

import base64
import http.client
import re
import shutil
import socket
import ssl
import subprocess

import bcrypt
import pytest
import yaml
from rig.browser import start_firefox, texts
from rig.exporter import Daemon, eventually, free_port, get, run
from rig.prometheus import Prometheus

ROUTES = ["/", "/metrics", "/healthz", "/-/healthy", "/-/ready", "/api/v1/findings", "/api/v1/topology", "/api/v1/host", "/api/v1/events", "/page/style.css", "/nope"]
TLS = {"cert_file": "server.crt", "key_file": "server.key"}
MUTUAL = {**TLS, "client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.crt"}
USERS = {"alice": bcrypt.hashpw(b"se:cret", bcrypt.gensalt(4)).decode().replace("$2b$", "$2y$")}


@pytest.fixture
def home(tmp_path):
    def issue(name, authority=None, san=None):
        signed = ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key", "-addext", f"subjectAltName={san}", "-addext", "basicConstraints=CA:false"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", "-subj", f"/CN={name}", "-out", f"{name}.crt", *key, *(signed if authority else [])]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    issue("ca")
    issue("other_ca")
    issue("server", "ca", "DNS:localhost,IP:::1")
    issue("renewed", "other_ca", "DNS:localhost")
    issue("client", "ca", "URI:spiffe://cluster/prometheus")
    issue("colleague", "ca", "DNS:colleague")
    issue("stranger", "other_ca", "URI:spiffe://cluster/prometheus")
    return tmp_path


def configure(home, **config):
    (home / "web.yml").write_text(yaml.safe_dump(config))
    return "--no-collector.switch", f"--web.config.file={home}/web.yml"


def basic(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def https(home, port, path="/metrics", headers=None, client=None, authority="ca", host="localhost", version=None, ciphers="DEFAULT"):
    """The status, or None if the handshake was refused."""
    context = ssl.create_default_context(cafile=home / f"{authority}.crt")
    context.set_ciphers(ciphers)
    if version:
        context.maximum_version = context.minimum_version = version
    if client:
        context.load_cert_chain(home / f"{client}.crt", home / f"{client}.key")
    connection = http.client.HTTPSConnection(host, port, context=context, timeout=20)
    try:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse().status
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError):
        return None
    finally:
        connection.close()


def test_a_real_prometheus_scrapes_with_a_password_and_with_a_certificate(home):
    trust = {"ca_file": str(home / "ca.crt")}
    identity = {**trust, "cert_file": str(home / "client.crt"), "key_file": str(home / "client.key")}
    with Daemon(*configure(home, tls_server_config=MUTUAL, basic_auth_users=USERS)) as daemon:
        good, bad = ({"username": "alice", "password": password} for password in ("se:cret", "guess"))
        jobs = {"both": (identity, good), "wrong_password": (identity, bad), "no_certificate": (trust, good)}
        jobs = {name: {"port": daemon.port, "scheme": "https", "tls_config": tls, "basic_auth": auth} for name, (tls, auth) in jobs.items()}
        with Prometheus(home, jobs) as prometheus:
            eventually(lambda: len(prometheus.query("up")) == 3, 30)
            assert {row["metric"]["job"] for row in prometheus.query("up == 1")} == {"both"}


def test_a_command_asks_over_tls_with_a_password_and_a_certificate(home):
    (home / "password").write_bytes(b"se:cret\r\n")
    login = ["--url.user=alice", "--url.password-file=password"]
    trust, identity = ["--url.ca-file=ca.crt"], ["--url.cert-file=client.crt", "--url.key-file=client.key"]
    with Daemon(*configure(home, tls_server_config=MUTUAL, basic_auth_users=USERS)) as daemon:
        url = f"--url=https://localhost:{daemon.port}"
        assert "the exporter started" in run("events", url, *trust, *identity, *login, cwd=home).stdout
        for flags, cause in [
            ([url, *trust, *identity], "--url.password-file"),
            ([url, *trust, *login], "--url.cert-file"),
            ([url, *identity, *login], "--url.ca-file"),
            ([url, "--url.ca-file=other_ca.crt", *identity, *login], "trusted authority"),
            ([url.replace("localhost", "127.0.0.1"), *trust, *identity, *login], "not for this name"),
            ([url.replace("https", "http"), *login], "https://"),
            ([url.replace("//", "//alice:se:cret@")], "must not hold a password"),
        ]:
            result = run("check", *flags, cwd=home)
            assert result.returncode == 3 and cause in result.stderr and "se:cret" not in result.stderr, flags


def test_basic_auth_covers_every_route(home):
    with Daemon(*configure(home, tls_server_config=TLS, basic_auth_users=USERS)) as daemon:
        for route in ROUTES:
            assert https(home, daemon.port, route, basic("alice:se:cret")) == (404 if route == "/nope" else 200)
            for headers in {}, basic("alice:se"), basic("bob:se:cret"), basic("alice:se:cret\0x"), {"Authorization": "Basic !"}:
                assert https(home, daemon.port, route, headers) == 401
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            daemon.get("/metrics")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_client_certificates_cover_every_route(home, version):
    with Daemon(*configure(home, tls_server_config={**MUTUAL, "client_allowed_sans": ["spiffe://cluster/prometheus"]})) as daemon:
        for route in ROUTES[:-1]:
            statuses = [https(home, daemon.port, route, client=name, version=version) for name in ("client", "colleague", "stranger", None)]
            assert statuses == [200, None, None, None]
        for weaker in MUTUAL, TLS:
            configure(home, tls_server_config=weaker)
            assert https(home, daemon.port, client="colleague", version=version) is None


def test_versions_and_ciphers(home):
    old, new = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
    with Daemon(*configure(home, tls_server_config={**TLS, "min_version": "TLS13"})) as daemon:
        assert [https(home, daemon.port, version=version) for version in (old, new)] == [None, 200]
        suites = ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"]
        configure(home, tls_server_config={**TLS, "max_version": "TLS12", "cipher_suites": suites, "curve_preferences": ["CurveP256"]})
        assert https(home, daemon.port, version=new) is None
        assert [https(home, daemon.port, ciphers=name) for name in ("AES256", "AES128")] == [200, None]


def test_changes_apply_and_a_bad_edit_does_not(home):
    with Daemon(*configure(home, tls_server_config=TLS)) as daemon:
        assert https(home, daemon.port) == 200
        shutil.copy(home / "renewed.crt", home / "server.crt")
        assert https(home, daemon.port) == 200  # The key is still the old one.
        shutil.copy(home / "renewed.key", home / "server.key")
        assert [https(home, daemon.port, authority=name) for name in ("ca", "other_ca")] == [None, 200]
        configure(home, tls_server_config=TLS, basic_auth_users=USERS)
        assert https(home, daemon.port, authority="other_ca") == 401
        for bad in "", "{}", "tls_server_config: [", "surprise: 1", yaml.safe_dump({"tls_server_config": TLS, "basic_auth_users": None}):
            (home / "web.yml").write_text(bad)
            assert [https(home, daemon.port, authority="other_ca") for _ in range(2)] == [401, 401]
        assert daemon.log().count("keeping the last good") == 6


def test_headers_and_the_rate_limit(home):
    headers = {"X-Frame-Options": "deny", "Content-Security-Policy": "upgrade-insecure-requests"}
    with Daemon(*configure(home, http_server_config={"http2": False, "headers": headers}, rate_limit={"interval": "1h", "burst": 2})) as daemon:
        responses = [daemon.get("/")[0] for _ in range(3)]
    assert [(response.status, response.getheader("X-Frame-Options")) for response in responses] == [(200, "deny"), (200, "deny"), (429, "deny")]
    assert re.match("default-src 'none'.*, upgrade-insecure-requests", responses[0].getheader("Content-Security-Policy"))


@pytest.mark.parametrize(
    "config, name",
    [
        ({"tls_config": TLS}, "tls_config"),
        ({"tls_server_config": None}, "cert_file"),
        ({"tls_server_config": {**TLS, "cert": "twice"}}, "both"),
        ({"tls_server_config": {**TLS, "key_file": "lost.key"}}, "lost.key"),
        ({"tls_server_config": {**TLS, "key_file": "client.key"}}, "key_file"),
        ({"tls_server_config": {**TLS, "min_version": "TLS10"}}, "min_version"),
        ({"tls_server_config": {**TLS, "cipher_suites": ["TLS_NOPE"]}}, "TLS_NOPE"),
        ({"tls_server_config": {**TLS, "client_ca_file": "ca.crt"}}, "client_auth_type"),
        ({"tls_server_config": {**TLS, "client_auth_type": "RequireAndVerifyClientCert"}}, "client_ca_file"),
        ({"http_server_config": {"http2": True}}, "http2"),
        ({"http_server_config": {"headers": {"Set-Cookie": "x"}}}, "Set-Cookie"),
        ({"basic_auth_users": {"alice": "plaintext"}}, "alice"),
    ],
)
def test_a_bad_configuration_stops_the_start(home, config, name):
    result = run(*configure(home, **config), "--web.listen-address=127.0.0.1:0")
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert name in result.stderr and "plaintext" not in result.stderr


PROTECTED = f"# passwords\nhttp_server_config: {{http2: false}}\nbasic_auth_users:\n  alice: {USERS['alice']}\n"


@pytest.mark.parametrize(
    "saved",
    [
        PROTECTED.replace("\n", "\r").encode(),
        PROTECTED.replace("\n", "\r", 1).encode(),
        PROTECTED.replace("\n", "\r\n").encode("utf-8-sig"),
        PROTECTED.replace("\n", "\r").encode("utf-16"),
        f"---\n---\n{PROTECTED}---\n".encode(),
    ],
    ids=["cr", "mixed", "bom", "utf16", "empty_documents"],
)
def test_no_spelling_drops_the_passwords(tmp_path, saved):
    (tmp_path / "web.yml").write_bytes(saved)
    with Daemon("--no-collector.switch", f"--web.config.file={tmp_path}/web.yml") as daemon:
        assert [daemon.get("/metrics", headers)[0].status for headers in ({}, basic("alice:se:cret"))] == [401, 200]


@pytest.mark.parametrize(
    "text, cause",
    [
        *((PROTECTED.replace("\n", end), "line 1") for end in "\x85\u2028\u2029\f\v\x04"),
        (PROTECTED.replace("basic_", "---\nbasic_"), "more than one"),
        (PROTECTED.replace("basic_", "...\nbasic_"), "more than one"),
        (PROTECTED.replace("http_", "  http_"), "more than one"),
        ("," + PROTECTED, "this is not YAML"),
    ],
    ids=range(10),
)
def test_a_spelling_that_would_hide_the_passwords_stops_the_start(tmp_path, text, cause):
    (tmp_path / "web.yml").write_text(text)
    result = run("--no-collector.switch", f"--web.config.file={tmp_path}/web.yml", "--web.listen-address=127.0.0.1:0")
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("empty", ["", '""', "null"])
def test_empty_values_that_promtool_accepts_are_the_defaults(home, empty):
    text = yaml.safe_dump({"tls_server_config": {**TLS, "client_auth_type": "EMPTY"}, "http_server_config": {"http2": None}})
    (home / "empty.yml").write_text(text.replace("EMPTY", empty).replace("http2: null", "http2:"))
    assert subprocess.run(["promtool", "check", "web-config", home / "empty.yml"], capture_output=True).returncode == 0
    with Daemon("--no-collector.switch", f"--web.config.file={home}/empty.yml") as daemon:
        assert https(home, daemon.port) == 200


def test_ipv6_and_several_addresses(home):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    only_v6, both = free_port(), free_port()
    addresses = [f"--web.listen-address=[::1]:{only_v6}", f"--web.listen-address=[::]:{both}"]
    with Daemon("--no-collector.switch", *addresses) as daemon:
        for host, port in ("127.0.0.1", daemon.port), ("::1", only_v6), ("::1", both), ("127.0.0.1", both):
            assert get(port, "/healthz", host=host)[0].status == 200
    with Daemon(*configure(home, tls_server_config=TLS), addresses[0], f"--web.listen-address=:{both}"):
        assert https(home, only_v6, host="::1") == https(home, both) == 200


def test_the_page_opens_with_a_client_certificate(home):
    (home / "profile").mkdir()
    commands = [
        "openssl pkcs12 -export -in colleague.crt -inkey colleague.key -out colleague.p12 -passout pass:",
        "certutil -d sql:profile -N --empty-password",
        "certutil -d sql:profile -A -n ca -t C,, -i ca.crt",
        "pk12util -d sql:profile -i colleague.p12 -W ''",
    ]
    subprocess.run(" && ".join(commands), shell=True, cwd=home, check=True, capture_output=True)
    with start_firefox(home / "profile") as firefox, Daemon(*configure(home, tls_server_config=MUTUAL)) as daemon:
        firefox.get(f"https://localhost:{daemon.port}/#/timeline")
        assert eventually(lambda: texts(firefox, "td code")) == ["exporter_started"]
