"""Send plain JSON requests to the API server. Each has a timeout, and is sent again only if throttled."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, Generic, Self, TypedDict, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3

from autoheal import __version__
from autoheal.kube.clock import ServerClock
from autoheal.kube.errors import ApiError, refusal, unless_missing

T = TypeVar("T")
Json = dict[str, Any]
Params = Mapping[str, str | int]
Reader = Callable[[urllib3.BaseHTTPResponse], bytes]

JSON = "application/json"
TIMEOUT_SECONDS = 15.0
# A throttled request is tried for this many timeouts. The API server asks for waits of up to 32 seconds.
THROTTLED_TIMEOUTS = 3
PAGE_SIZE = 250
READS_AT_ONCE = 8
FROM_CACHE = {"resourceVersion": "0"}  # the API server's, which may lag behind, but is several times quicker
# Short, because a connection that died silently is only noticed when the watch should have ended.
WATCH_SECONDS = 30


class LazyPage(TypedDict):
    """This page of a list keeps its items as bytes, so that large objects are decoded one at a time."""

    metadata: Json
    items: list[msgspec.Raw] | None


class Page(TypedDict, Generic[T]):
    items: list[T] | None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


def items_of(page: Json) -> Iterator[Json]:
    for item in page["items"] or ():
        yield msgspec.json.decode(item) if isinstance(item, msgspec.Raw) else item


def _read_all(response: urllib3.BaseHTTPResponse) -> bytes:
    return response.data


class Client:
    def __init__(
        self,
        *,
        server: str,
        namespace: str,
        pool: urllib3.PoolManager,
        credentials: Callable[[], Mapping[str, str]],
        renew_credentials: Callable[[float], None] = lambda seconds: None,
        on_unauthorized: Callable[[], None] = lambda: None,
        context: str = "",
        flags: tuple[str, ...] = (),
    ) -> None:
        self.server = server
        self.context = context  # its name in the kubeconfig, if there is one
        self.flags = flags  # with which kubectl or autoheal reaches the same cluster
        self.namespace = namespace  # the kubeconfig's or the pod's
        self.clock = ServerClock()
        self._pool = pool
        self._credentials = credentials
        self._renew_credentials = renew_credentials  # it waits for at most the seconds that it is given
        self._on_unauthorized = on_unauthorized
        self._may_write: Callable[[], bool] = lambda: True

    def leader_guarded(self, may_write: Callable[[], bool]) -> Self:
        """Return a client on the same connection that refuses to write once `may_write` returns False."""
        client = copy(self)
        client._may_write = may_write
        return client

    def request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        params: Params | None = None,
        timeout: float = TIMEOUT_SECONDS,
        schema: Any = Json,
        retry: bool = True,
        read: Reader = _read_all,
        accept: str = JSON,
    ) -> Json:
        """Send a request, and decode its answer. A PATCH is a merge patch.

        `schema` is a TypedDict of the only fields worth decoding. With `retry`, a request that was
        throttled, and so not executed, is sent again after the wait that the server asks for.
        """
        give_up_at = time.monotonic() + timeout * THROTTLED_TIMEOUTS
        while True:
            try:
                with self._translating_errors():
                    data = read(self._open(method, path, body, params, timeout, read, accept))
                    return msgspec.json.decode(data, type=schema)  # type: ignore[no-any-return]
            except ApiError as error:
                if not (retry and error.retry_after) or time.monotonic() + error.retry_after > give_up_at:
                    raise
                time.sleep(error.retry_after)

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def find(self, path: str) -> Json | None:
        return unless_missing(lambda: self.get(path))

    def create(self, path: str, body: Mapping[str, Any]) -> Json:
        return self.request("POST", path, body)

    def replace(self, path: str, body: Mapping[str, Any]) -> Json:
        return self.request("PUT", path, body)

    def patch(self, path: str, body: Mapping[str, Any]) -> Json:
        return self.request("PATCH", path, body)

    def delete(self, path: str, **preconditions: str) -> None:
        self.request("DELETE", path, {"preconditions": preconditions})

    def pages(self, path: str, params: Params | None = None, schema: Any = Json) -> Iterator[Json]:
        query = {"limit": PAGE_SIZE, **(params or {})}
        while True:
            page = self.request("GET", path, params=query, schema=schema)
            yield page
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                return

    def items(self, path: str, params: Params | None = None, schema: Any = Json) -> Iterator[Json]:
        for page in self.pages(path, params, schema):
            yield from page["items"] or ()

    def named(
        self, path: str, names: Iterable[str], params: Params | None = None, schema: Any = Json
    ) -> list[Any]:
        """Read those of these objects that exist, side by side. It needs only the right to list."""

        def read(name: str) -> list[Any]:
            selected = {"fieldSelector": f"metadata.name={name}", **(params or {})}
            return self.request("GET", path, params=selected, schema=Page[schema])["items"] or []

        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            return [each for found in pool.map(read, names) for each in found]

    def table(self, path: str, *, current: bool = False) -> list[Json]:
        """List the rows that `kubectl get` would print, each by column. It is cheap for large objects.

        They come from the API server's cache, which may lag behind unless they must be `current`.
        """
        params = {"includeObject": "None"} | ({} if current else FROM_CACHE)
        table = self.request("GET", path, params=params, accept=f"{JSON};as=Table;v=v1;g=meta.k8s.io")
        columns = [each["name"] for each in table["columnDefinitions"]]
        return [dict(zip(columns, row["cells"], strict=False)) for row in table["rows"] or ()]

    def watch(self, path: str, version: str, params: Params | None = None, schema: Any = Json) -> "Watch":
        query = {
            **(params or {}),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": WATCH_SECONDS,
        }
        with self._translating_errors():
            response = self._open("GET", path, None, query, WATCH_SECONDS + 5)
        return Watch(response, self._events(path, response, schema))

    def _events(self, path: str, response: urllib3.BaseHTTPResponse, schema: Any) -> Iterator[Json]:
        try:
            with self._translating_errors():
                for line in filter(bytes.strip, response):
                    event = msgspec.json.decode(line, type=_Event)
                    is_object = event.type not in ("ERROR", "BOOKMARK")
                    body = msgspec.json.decode(event.object, type=schema if is_object else Json)
                    if event.type == "ERROR":
                        raise refusal(body.get("code", 500), "WATCH", path, body.get("message", ""))
                    yield {"type": event.type, "object": body}
        finally:
            response.close()
            response.release_conn()

    def _open(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None,
        params: Params | None,
        timeout: float,
        read: Reader = _read_all,
        accept: str = JSON,
    ) -> urllib3.BaseHTTPResponse:
        self._renew_credentials(timeout)
        credentials = self._credentials()
        headers = {
            "Accept": accept,
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else JSON,
            "User-Agent": f"autoheal/{__version__}",
            **credentials,
        }
        if method != "GET" and not self._may_write():
            raise ApiError(0, "no longer the leader")
        asked_at = self.clock()
        response = self._pool.urlopen(
            method,
            self.server + path + (f"?{urlencode(params)}" if params else ""),
            body=None if body is None else json.dumps(body).encode(),
            headers=headers,
            timeout=urllib3.Timeout(connect=min(timeout, 5), read=timeout),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        self.clock.observe(response.headers.get("Date"), asked_at)
        if response.status < 300:
            return response
        if response.status == 401:
            self._on_unauthorized()
        text = read(response).decode(errors="replace")
        for value in credentials.values():  # a proxy may quote the request back
            text = text.replace(value.split()[-1], "***")
        raise _refusal(response, method, path, text)  # in a variable, it would keep each caller's frame alive

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, msgspec.MsgspecError) as error:
            raise ApiError(
                0,
                f"no usable answer from the API server at {self.server} ({error.__cause__ or error}): "
                "check that it is up, and that --kubeconfig and --context name the right cluster",
            ) from error


class Watch:
    """A Watch yields the events of one watch request, until the server ends it."""

    def __init__(self, response: urllib3.BaseHTTPResponse, events: Iterator[Json]) -> None:
        self._response = response
        self._events = events

    def __iter__(self) -> Iterator[Json]:
        return self._events

    def interrupt(self) -> None:
        """End the iteration from another thread."""
        with suppress(ValueError, RuntimeError, OSError):  # it had ended already
            self._response.shutdown()


def _refusal(response: urllib3.BaseHTTPResponse, method: str, path: str, body: str) -> ApiError:
    error = refusal(response.status, method, path, _message(body))
    error.causes = _causes(body)
    error.retry_after = _retry_after(response, error)
    return error


def _message(body: str) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):  # a proxy's page
        return body[:200].strip()


def _causes(body: str) -> dict[str, str]:
    try:
        return {str(it.get("reason")): str(it.get("message")) for it in json.loads(body)["details"]["causes"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _retry_after(response: urllib3.BaseHTTPResponse, error: ApiError) -> float:
    """Return the seconds that a throttled request must wait, or 0 if it was not throttled."""
    # A disruption budget refuses an eviction with the same status and header, and names itself as the cause.
    if response.status != 429 or "DisruptionBudget" in error.causes:
        return 0
    try:
        return max(1, urllib3.Retry().parse_retry_after(response.headers["Retry-After"]))
    except (KeyError, ValueError, urllib3.exceptions.InvalidHeader):
        return 0
