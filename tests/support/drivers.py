"""A scripted JSON API on loopback, and short ways to call a driver."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from autoheal.config.model import Provider
from autoheal.kube.driver_client import driver_context
from autoheal.nodes.effects.drivers import load_drivers
from autoheal.plugin import NodeRef, Request

REQUEST_ID = "5b1f3c1e-8a0c-4a39-9d55-0d6c4f1f7a10"


def load(driver, client=None, **settings):
    """As the controller does it."""
    return load_drivers([Provider(driver=driver, settings=settings)], driver_context(client))[driver]


def node(name, provider_id="", **fields):
    return NodeRef(name=name, uid=f"uid-{name}", provider_id=provider_id, **fields)


def request_for(driver, target):
    return Request(node=target, machine=driver.describe(target), id=REQUEST_ID)


@dataclass
class Received:
    method: str
    path: str
    query: dict
    headers: dict  # names in lower case
    json: object


class JsonServer(ThreadingHTTPServer):
    """`answer(received)` gives (status, body) or (status, body, headers). Bytes are sent as they are."""

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.received = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def posts(self):
        return [each for each in self.received if each.method == "POST"]


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_form = "urlencoded" in headers.get("content-type", "")
        body = dict(parse_qsl(sent.decode())) if is_form else json.loads(sent or "null")
        received = Received(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        self.server.received.append(received)
        status, body, *extra = self.server.answer(received)
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **dict(*extra)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = serve  # noqa: N815
