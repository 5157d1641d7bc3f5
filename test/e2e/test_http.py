"""The daemon's routes, and how scrapes share the fabric."""

import gzip
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig.exporter import Daemon, Samples, eventually
from rig.findings import NO_BACKGROUND, after_first_round
from rig.prometheus import Prometheus
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, switch_guid, switch_id

SYMBOL_ERRORS = "infiniband_switch_port_symbol_error_total"


def test_a_real_prometheus_scrapes_it(fabric, tmp_path):
    fabric.set_counters(switch_id(2), 3, SymbolErrorCounter=7)
    with Daemon(fabric=fabric) as daemon, Prometheus(tmp_path, {"fabric": {"port": daemon.port}}) as prometheus:
        [row] = eventually(lambda: prometheus.query(f"{SYMBOL_ERRORS} > 0"), 30)
    assert (row["metric"]["guid"], row["metric"]["port"], row["value"][1]) == (switch_guid(2), "3", "7")


def test_routes(fabric):
    fabric.simulator.send_signal(signal.SIGSTOP)
    with Daemon(fabric=fabric) as daemon:
        assert [daemon.get(path)[0].status for path in ("/-/healthy", "/healthz", "/-/ready")] == [200, 200, 503]
        assert daemon.scrape(timeout_s=0.3).value("infiniband_up") == 0
        fabric.simulator.send_signal(signal.SIGCONT)
        plain = daemon.scrape()
        assert plain.value("infiniband_up") == 1 and plain.value("process_resident_memory_bytes") > 1e6
        assert plain.value("promhttp_metric_handler_requests_total", code=200) == 1
        assert [daemon.get(path)[0].status for path in ("/", "/-/ready", "/metricsx", "/metrics/")] == [200, 200, 404, 404]

        after_first_round(daemon)
        response, body = daemon.get("/metrics", {"Accept-Encoding": "br, gzip;q=0.5"})
        assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        assert response.getheader("Transfer-Encoding") == "chunked"
        assert Samples(gzip.decompress(body).decode()).keys() == Samples(daemon.get("/metrics")[1].decode()).keys()
        assert daemon.get("/metrics", {"Accept-Encoding": "gzip;q=0"})[1].startswith(b"# HELP")
        with socket.create_connection(("127.0.0.1", daemon.port)) as old_client:
            old_client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            assert old_client.makefile("rb").read().partition(b"\r\n\r\n")[2].startswith(b"# HELP")


def test_collector_filters(fabric):
    wire = Wire(fabric, modern=True)
    with Daemon("--collector.hca", "--web.disable-exporter-metrics", fabric=fabric, env=wire.env) as daemon:
        assert not [name for name in daemon.scrape().series if name.startswith(("process_", "promhttp_"))]
        for query in "?collect[]=hca", "?exclude%5B%5D=switch":
            before = wire.counts()["perf"]
            samples = daemon.scrape(query)
            assert "infiniband_hca_info" in samples.series and "infiniband_switch_info" not in samples.series
            assert wire.counts()["perf"] - before == 2 * 16
        for query in "?collect[]=nope", "?exclude[]=nope", "?collect[]=hca&exclude[]=switch":
            assert daemon.get("/metrics" + query)[0].status == 400


def test_eight_scrapers_share_sweeps_within_the_limits(fabric):
    wire = Wire(fabric, modern=True, service_us=50_000)
    with Daemon("--fabric.max-in-flight=20", *NO_BACKGROUND, fabric=fabric, env=wire.env) as daemon, ThreadPoolExecutor(8) as pool:
        daemon.scrape()
        before = wire.counts()["perf"]
        results = list(pool.map(lambda _: daemon.scrape(), range(8)))
        assert all(len(samples.series[SYMBOL_ERRORS]) == 48 for samples in results)
        assert wire.counts()["perf"] - before in (54, 108)  # One for each port, and one for each switch's sums.
        before = wire.counts()["perf"]
        daemon.scrape()
        assert wire.counts()["perf"] - before == 54
    assert (wire.counts()["peak_in_flight"], wire.counts()["peak_per_lid"]) == (20, 4)


def test_a_short_deadline_gives_a_flagged_part_and_starves_nobody(fabric):
    wire = Wire(fabric, modern=True, service_us=30_000)
    with Daemon("--perfquery.max-concurrent=1", fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        served = set()
        for _ in range(6):
            samples = daemon.scrape(timeout_s=1)
            whole = {labels["guid"] for labels in samples.labels(SYMBOL_ERRORS)}
            assert 0 < len(whole) < 6 and len(samples.series[SYMBOL_ERRORS]) == 8 * len(whole)
            assert samples.by("infiniband_switch_collect_timeout", "guid") == {switch_guid(i): switch_guid(i) not in whole for i in range(6)}
            served |= whole
        assert len(served) == 6
    assert wire.counts()["peak_per_lid"] <= 4


def test_idle_slow_and_departing_clients():
    def connect(request):
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(("127.0.0.1", daemon.port))
        client.sendall(request)
        return client

    request = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with Fabric(fat_tree(109, 36)) as fabric, Daemon(fabric=fabric) as daemon:
        ports = len(daemon.scrape().series[SYMBOL_ERRORS])
        clients = [connect(b"") for _ in range(10)] + [connect(request[:20]) for _ in range(10)] + [connect(request) for _ in range(20)]
        for client in clients[20:]:
            assert client.recv(100).startswith(b"HTTP/1.1 200")
        clients.pop().close()
        samples = daemon.scrape()
        assert len(samples.series[SYMBOL_ERRORS]) == ports
        assert samples.value("promhttp_metric_handler_requests_in_flight") > 10
        for client in clients:
            client.close()
        daemon.scrape_until(lambda samples: samples.value("promhttp_metric_handler_requests_in_flight") == 1)


def test_an_oversized_request_is_refused():
    with Daemon("--no-collector.switch") as daemon:
        with socket.create_connection(("127.0.0.1", daemon.port)) as client:
            client.sendall(b"GET /metrics?".ljust(16384, b"x"))
            assert client.recv(100).split()[1] == b"400"
        assert daemon.get("/-/healthy")[0].status == 200


@pytest.mark.parametrize(
    "start",
    [
        b"GET /metrics HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\n",
        b"POST /api/v1/explain HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nHost: ",
    ],
)
def test_clients_that_trickle_are_dropped_and_scrapes_go_on(start):
    def trickle():
        for client in list(clients):
            try:
                client.send(b"x")
            except OSError:
                clients.remove(client)
                client.close()

    with Daemon("--no-collector.switch") as daemon, ThreadPoolExecutor(1) as pool:
        clients = [socket.create_connection(("127.0.0.1", daemon.port)) for _ in range(200)]
        for client in clients:
            client.sendall(start)
        # Each sends often enough never to time out, so without being dropped they would hold every worker for good.
        scrape = pool.submit(daemon.scrape)
        eventually(lambda: trickle() or (scrape.done() and len(clients) <= 12), 60)
        assert scrape.result().value("infiniband_status", status="unknown") is not None
        for client in clients:
            client.close()
