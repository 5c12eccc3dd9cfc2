"""Answers that are too large, too slow, or not fit to be stored."""

import gzip
import json
import socketserver
import threading
import time
from contextlib import ExitStack, suppress

import pytest
import urllib3

from autoheal.config.nodes import Nodes
from autoheal.kube import driver_client
from autoheal.kube.client import Client
from autoheal.kube.errors import ApiError
from autoheal.nodes.effects.drivers import describe_node, error_text
from autoheal.plugin import OutcomeUnknown, Rejected
from autoheal.records.actions import Action
from autoheal.records.base import MAX_MESSAGE
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow

NODE = node("a", "aws:///eu-west-1a/i-0123456789abcdef0")
RUNNING = {"id": "m-1", "state": "Running", "canReboot": True}
OK = b"HTTP/1.1 200 OK\r\n"
TOO_LARGE = "larger than the limit of 8 MiB"


@pytest.fixture
def stream():
    """stream(start, piece, pause) serves `start`, then `piece` 600 times, and returns the URL."""

    def serve(start, piece, pause=0, tls=None):
        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError):  # the client has had enough
                    self.request.recv(1 << 16)
                    self.request.sendall(start)
                    for _ in range(600):
                        self.request.sendall(piece)
                        time.sleep(pause)

        server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        stack.callback(server.shutdown)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def aws(monkeypatch):
    def at(url):
        for name, value in {
            "ENDPOINT_URL": url,
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        return load("aws", region="eu-west-1", timeout="1s")

    return at


def kube_at(url):
    client = Client(server=url, namespace="default", pool=urllib3.PoolManager(), credentials=dict)
    return driver_client.driver_context(client).kube()


@pytest.mark.parametrize("status", [b"200 OK", b"500 Oops", b"307 Moved\r\nLocation: /elsewhere"])
def test_a_huge_answer_is_not_read_to_its_end(stream, aws, status):
    url = stream(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n" % (status, 1 << 30), b" " * (1 << 16))
    for driver in (load("webhook", url=url), aws(url)):
        with pytest.raises(OutcomeUnknown, match=TOO_LARGE):
            driver.describe(NODE)
    with pytest.raises(OutcomeUnknown, match=TOO_LARGE):
        kube_at(url).request("GET", "/apis")


def test_the_size_limit_counts_after_decompression(serve):
    server = serve(lambda _: (200, gzip.compress(b" " * (9 << 20)), {"Content-Encoding": "gzip"}))
    with pytest.raises(OutcomeUnknown, match=TOO_LARGE):
        load("webhook", url=server.url).describe(NODE)


@pytest.mark.parametrize(
    "start",
    [OK + b"Slow: ", OK + b"\r\n", OK + b"Transfer-Encoding: chunked\r\n\r\n"],
    ids=["header", "body", "chunk size"],
)
def test_the_timeout_is_for_the_whole_answer(stream, aws, start):
    url = stream(start, b"0", pause=0.05)
    with pytest.raises(OutcomeUnknown, match=r"no answer from the webhook at \S+ in 1s"):
        load("webhook", url=url, timeout="1s").describe(NODE)
    with pytest.raises(
        OutcomeUnknown, match=r"no usable answer from AWS ec2 \((ReadTimeout|ConnectionError)"
    ):
        aws(url).describe(NODE)


def test_a_kubernetes_answer_that_drips_runs_out_of_time(stream, monkeypatch):
    monkeypatch.setattr(driver_client, "TIMEOUT_SECONDS", 1)
    with pytest.raises(ApiError, match="took more than 1s"):
        kube_at(stream(OK + b"\r\n", b" ", pause=0.05)).request("GET", "/apis")


def test_huge_output_of_docker_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text("#!/bin/sh\nprintf %9000000s\n")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OutcomeUnknown, match=TOO_LARGE):
        load("kind").describe(node("a", "kind://docker/lab/a"))


def offer_for(serve, **answer):
    driver = load("webhook", url=serve(lambda _: (200, RUNNING | answer)).url)
    return describe_node({"webhook": driver}, NODE, Nodes()).capabilities[Action.REBOOT]


@pytest.mark.parametrize("machine_id", ["m" * 100_000, "m\ud83d"], ids=["long", "half an emoji"])
def test_an_id_that_cannot_be_stored_is_the_providers_error(serve, machine_id):
    capability = offer_for(serve, id=machine_id)
    assert capability.machine is None
    assert "id" in capability.error


def test_a_hold_is_made_fit_to_store(serve):
    refusal = offer_for(serve, hold="locked \ud83d " + "x" * 100_000).refusal
    assert (refusal[:10], len(refusal)) == ("locked ? x", MAX_MESSAGE)


@pytest.mark.parametrize(
    ("body", "end"),
    [(json.dumps({"message": "locked \ud83d"}).encode(), "400: locked ?"), (b"[" * 100_000, "answered 400")],
    ids=["half an emoji", "deep"],
)
def test_an_odd_refusal_is_still_a_refusal_that_can_be_stored(serve, body, end):
    driver = load(
        "webhook", url=serve(lambda got: (400, body) if got.path == "/reboot" else (200, RUNNING)).url
    )
    with pytest.raises(Rejected) as raised:
        driver.reboot(request_for(driver, NODE))
    assert error_text(raised.value).endswith(end)


def test_aws_still_checks_certificates_against_its_own_ca_bundle(stream, tls, aws, monkeypatch):
    url = stream(b"HTTP/1.1 403 No\r\nContent-Length: 4\r\n\r\n<a/>", b"", pause=0.001, tls=tls[0])
    with pytest.raises(Rejected, match="cannot connect to AWS"):
        aws(url).describe(NODE)
    monkeypatch.setenv("AWS_CA_BUNDLE", tls[1])
    with pytest.raises(Rejected, match="403"):
        aws(url).describe(NODE)
