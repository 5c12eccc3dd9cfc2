"""Serves the page to whoever has its address: not to other users of this machine, nor to other sites."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

from autoheal.diagnosis.applications import related_apps
from autoheal.diagnosis.findings import NOTHING_FOUND, WATCH_READS_EVERY, describe_lead
from autoheal.diagnosis.leads import read_leads
from autoheal.diagnosis.page.cached import Cached, Dated, dated
from autoheal.diagnosis.page.commits import CommitLog
from autoheal.diagnosis.page.explanation import explanation_of
from autoheal.diagnosis.page.inventory import read_nodes
from autoheal.diagnosis.page.pinned import pinned
from autoheal.diagnosis.page.secret_path import SecretPath
from autoheal.diagnosis.page.timeline import latch_of, timeline_of
from autoheal.diagnosis.snapshot import Gaps, Snapshot, read_without_past_pods, take_snapshot, with_details_of
from autoheal.errors import BadInput, Failure
from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError
from autoheal.records.targets import parse_target

LOOPBACK = "127.0.0.1"
_STATIC = files(__package__) / "static"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_ASSETS = {"/": _STATIC / "index.html"} | {
    f"/{file.name}": file for file in _STATIC.iterdir() if file.name.endswith((".css", ".js"))
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_WRONG_ADDRESS = "Open the whole address that `autoheal ui` printed. Each run prints a new one."


class PageServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64  # a browser asks for all the modules at once

    def __init__(self, client: Client, namespace: str | None, port: int) -> None:
        """Read the records first, so that a wrong cluster or a missing right shows on the terminal."""
        self._client = pinned(client, namespace)
        self._commit_log = CommitLog()
        self._leads = Cached(
            lambda: read_leads(client, self._snapshot.get().value), WATCH_READS_EVERY.total_seconds()
        )
        self._snapshot = Cached(
            lambda: dated(lambda: take_snapshot(client, namespace, read=read_without_past_pods))
        )
        self._timeline = Cached(self._read_timeline)
        self._snapshot.get()
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            raise Failure(
                f"cannot listen on {LOOPBACK}:{port}: {error.strerror}; choose another --port"
            ) from error
        self.secret = SecretPath()
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}{self.secret.prefix}/"

    def timeline(self) -> Dated[Json]:
        return self._timeline.get()

    def explanation(self, target: str, incident: str) -> Dated[list[Json]]:
        parsed = parse_target(target, "node", "pool", "zone", "app")
        snapshot = self._snapshot.get()
        detailed = with_details_of(self._client, snapshot.value, str(parsed))
        return Dated(explanation_of(self._client, detailed, parsed, incident), snapshot.began)

    def _read_timeline(self) -> Dated[Json]:
        shared = self._snapshot.get()
        client, snapshot, gaps = self._client, shared.value, Gaps()
        nodes = read_nodes(client, snapshot, gaps)
        apps = related_apps(
            client, snapshot.leader, gaps, lambda app: (app.target, self._commit_log.commits(app))
        )
        host = urlsplit(client.server).netloc.rpartition("@")[2]  # without a password
        timeline = {
            **timeline_of(snapshot, dict(apps), gaps.unread),
            "cluster": {"context": client.context, "host": host},
            "nodes": nodes,
            "latch": latch_of(snapshot, client.flags),
            "leads": self._leads_of(snapshot),
        }
        return Dated(timeline, shared.began)

    def _leads_of(self, snapshot: Snapshot) -> Json:
        found = self._leads.get() if any(each.is_open for each in snapshot.node_incidents) else NOTHING_FOUND
        return {"found": list(map(describe_lead, found.leads)), "limits": [it.message for it in found.unread]}


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        asked, _, query = self.path.partition("?")
        path = self.server.secret.route(asked)
        # Another site can point its own name at 127.0.0.1. Any port is fine: it may be a tunnel's.
        host = self.headers.get("Host", "").lower().partition(":")[0]
        if path is None or host not in (LOOPBACK, "localhost"):
            self._send_json(403, {"error": _WRONG_ADDRESS})
        elif path in _ASSETS:
            file = _ASSETS[path]
            self._send(200, _TYPES[file.name.rpartition(".")[2]], file.read_bytes())
        elif self.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            self._send_json(403, {"error": "only the page itself may ask for this"})
        else:
            self._answer(path, dict(parse_qsl(query)))

    def _answer(self, path: str, query: dict[str, str]) -> None:
        try:
            if path == "/timeline":
                self._send_dated(self.server.timeline())
            elif path == "/explanation":
                self._send_dated(self.server.explanation(query.get("target", ""), query.get("incident", "")))
            else:
                self._send_json(404, {"error": "there is no such page"})
        except ApiError as error:
            self._send_json(502, {"error": str(error)})
        except Failure as failure:
            self._send_json(400 if isinstance(failure, BadInput) else 404, {"error": str(failure)})

    def _send_dated(self, answer: Dated[Json] | Dated[list[Json]]) -> None:
        self._send_json(200, answer.value, Age=str(int(answer.age)))

    def _send_json(self, status: int, data: object, **headers: str) -> None:
        self._send(status, "application/json", json.dumps(data).encode(), **headers)

    def _send(self, status: int, kind: str, body: bytes, **headers: str) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            **_HEADERS,
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def log_message(self, *_: object) -> None:
        pass
