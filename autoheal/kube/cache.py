"""Keep a local copy of one kind of object, by list and watch. Our own writes show in it at once."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json, LazyPage, Params, items_of
from autoheal.kube.errors import ApiError, unless_missing
from autoheal.kube.resources import Resource

log = logging.getLogger(__name__)
T = TypeVar("T")

# Without a watch, the result of a list is trusted for this long.
LIST_IS_CURRENT_SECONDS = 5.0


@dataclass(frozen=True)
class View(Generic[T]):
    items: list[T]
    live: bool  # a watch is open
    current: bool  # live, or just listed
    outages: int  # how often the API server could not be reached


class _Entry(NamedTuple, Generic[T]):
    version: int
    uid: str | None
    item: T


class Cache(Generic[T]):
    """A Cache is thread-safe. After the first list it calls `on_change(old, new)`, which must not block."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        parse: Callable[[Json], T],
        *,
        namespace: str = "",
        params: Params | None = None,
        schema: Any = LazyPage,
        item_schema: Any = Json,
        on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self.client = client
        self.resource = resource
        self.path = resource.path(namespace=namespace)
        self.params = params
        self.synced = False
        self.live = False
        self.outages = 0
        self.version = 0  # the resourceVersion that the watch has reached
        self._namespace = namespace
        self._parse = parse
        self._schema = schema
        self.item_schema = item_schema  # the same fields of one object
        self._on_change = on_change
        self._monotonic = monotonic
        self._listed_at = float("-inf")
        self._lock = threading.RLock()
        self._items: dict[str, _Entry[T]] = {}
        self._written_during_list: set[str] = set()
        self._found_deleted: set[str] = set()  # the UIDs of objects on which the watch may still have news

    def view(self) -> View[T]:
        with self._lock:
            just_listed = self._monotonic() - self._listed_at < LIST_IS_CURRENT_SECONDS
            items = [each.item for each in self._items.values()]
            return View(items, self.live, self.synced and (self.live or just_listed), self.outages)

    def get(self, name: str) -> T | None:
        found = self._items.get(name)
        return found.item if found else None

    def relist(self) -> None:
        """List everything again, page by page and in place, so a large cluster is never in memory twice."""
        with self._lock:
            self._written_during_list.clear()
            self._found_deleted.clear()
            unseen = set(self._items)
        for page in self.client.pages(self.path, self.params, self._schema):
            with self._lock:
                for raw in items_of(page):
                    name = raw["metadata"]["name"]
                    unseen.discard(name)
                    # The list wins over all but our own writes, even if older, as after a restore of etcd.
                    self._put(raw, only_if_newer=name in self._written_during_list)
        with self._lock:
            for name in unseen - self._written_during_list:
                self._drop(name)
            self.version = _version(page)
            self._listed_at = self._monotonic()
            self.synced = True

    def apply(self, event: Json) -> None:
        """Apply one event of a watch."""
        raw = event["object"]
        with self._lock:
            self.version = _version(raw)
            if event["type"] == "DELETED":
                name = raw["metadata"]["name"]
                if name in self._items and self._items[name].version <= self.version:
                    self._drop(name)
            elif event["type"] != "BOOKMARK":
                self._put(raw, only_if_newer=True)

    def fetch(self, name: str) -> Json | None:
        """Read one object from the API server, and update the cache."""
        known = self._items.get(name)
        raw = self.client.find(self._path_of(name))
        if raw is not None:
            self._found_deleted.discard(raw["metadata"].get("uid"))  # a proxy may have answered 404 before
            self._absorb(raw)
        elif known:
            self._note_deleted(name, known.uid)
        return raw

    def fetch_all(self, names: Iterable[str]) -> None:
        """Add these objects, for a command that needs only a few."""
        for raw in self.client.named(self.path, names):
            self._absorb(raw)

    def create(self, body: Mapping[str, Any]) -> T:
        return self._write(body["metadata"]["name"], lambda: self.client.create(self.path, body))

    def replace(self, body: Mapping[str, Any]) -> T:
        name = body["metadata"]["name"]
        return self._write(name, lambda: self.client.replace(self._path_of(name), body))

    def patch(
        self, name: str, body: Mapping[str, Any], *, timeout: float = TIMEOUT_SECONDS, dry_run: bool = False
    ) -> T:
        """Send a merge patch. A dry run passes through admission, but changes nothing."""
        params = {"dryRun": "All"} if dry_run else None
        send = partial(
            self.client.request, "PATCH", self._path_of(name), body, params=params, timeout=timeout
        )
        return self._write(name, send, stored=not dry_run)

    def delete(self, name: str, **preconditions: str) -> None:
        unless_missing(lambda: self.client.delete(self._path_of(name), **preconditions))
        self.fetch(name)  # a finalizer may keep it

    def _path_of(self, name: str) -> str:
        return self.resource.path(name, self._namespace)

    def _write(self, name: str, send: Callable[[], Json], *, stored: bool = True) -> T:
        try:
            raw = send()
        except ApiError as error:
            if error.conflict or error.not_found:
                self.fetch(name)  # so that the next try uses the current object, even with no watch
            raise
        if stored:
            self._absorb(raw)
        cached = self._items.get(name)
        return cached.item if stored and cached and cached.version == _version(raw) else self._parse(raw)

    def _note_deleted(self, name: str, uid: str | None) -> None:
        """Drop this object for good, but not a newer one with its name."""
        with self._lock:
            if uid:
                self._found_deleted.add(uid)
            if name in self._items and self._items[name].uid == uid:
                self._drop(name)

    def _absorb(self, raw: Json) -> None:
        with self._lock:
            if _version(raw) > self.version:  # otherwise the watch is ahead, and may have seen it deleted
                self._written_during_list.add(raw["metadata"]["name"])
                self._put(raw, only_if_newer=True)

    def _put(self, raw: Json, *, only_if_newer: bool) -> None:
        name, uid, version = raw["metadata"]["name"], raw["metadata"].get("uid"), _version(raw)
        old_version, _, old = self._items.get(name, (0, None, None))
        if version == old_version or (only_if_newer and version < old_version) or uid in self._found_deleted:
            return
        try:
            new = self._parse(raw)
        except ValueError as error:
            log.error("ignoring %s/%s, which cannot be read: %s", self.resource.plural, name, error)
            self._drop(name)
            return
        self._items[name] = _Entry(version, uid, new)
        if self.synced:
            self._on_change(old, new)

    def _drop(self, name: str) -> None:
        with self._lock:
            if (found := self._items.pop(name, None)) and self.synced:
                self._on_change(found.item, None)


def _version(raw: Json) -> int:
    # Versions of one resource are ordered integers, for built-in kinds and for CRDs (KEP-5504).
    return int(raw["metadata"]["resourceVersion"])
