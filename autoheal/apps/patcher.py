"""Patches Applications on workers, because an admission webhook can keep each patch waiting half a minute."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime

from autoheal.apps.decision import PatchKind, PatchResult
from autoheal.reconcile.workers import Workers
from autoheal.reconcile.writes import Lane, Writes

Job = Callable[[], PatchResult]


class AppPatcher:
    """Sends one patch at a time for each app, and keeps its result for the one that asked for it.

    That `owner` is the UID of an incident, or the app's own UID for a patch that no incident records.
    """

    def __init__(self, workers: Workers[PatchResult], writes: Writes) -> None:
        self.results: dict[str, PatchResult] = {}  # by owner
        self._workers = workers
        self._writes = writes
        self._sent: dict[str, tuple[str, PatchKind]] = {}  # the owner and the kind, by the app's UID
        self._retries: list[tuple[datetime, str, str, PatchKind, Job]] = []

    def begin_pass(self, now: datetime) -> None:
        """Take in the patches that have ended. Call it before reading the caches, which then show them."""
        self._retries = []
        for app, result in self._workers.collect():
            owner, kind = self._sent.pop(app)
            found = result or PatchResult(kind, now, error="Cannot patch the Application: see the log.")
            # The wait for a retry counts from the failure, which may have taken a whole timeout.
            self.results[owner] = replace(found, at=now)

    def is_running(self, app: str) -> bool:
        return self._workers.is_running(app)

    def send(self, app: str, owner: str, kind: PatchKind, job: Job, now: datetime) -> None:
        """Start a patch if a worker is free. If none is, the next one to end wakes the loop."""
        last = self.results.get(owner)
        if last and last.error:
            self._retries.append((last.at, app, owner, kind, job))
        else:
            self._start(app, owner, kind, job, now)

    def end_pass(self, owners: Collection[str], now: datetime) -> None:
        """Start the retries that have waited longest, and keep only the results of these owners."""
        for _, app, owner, kind, job in sorted(self._retries, key=lambda each: each[0]):
            # Half of the workers are left for the apps that have no trouble.
            if not self._workers.half_busy and self._writes.allows(Lane.RETRY, app):
                self._start(app, owner, kind, job, now)
        self.results = {owner: result for owner, result in self.results.items() if owner in owners}

    def _start(self, app: str, owner: str, kind: PatchKind, job: Job, now: datetime) -> None:
        if self._workers.start(app, job, now):
            self._sent[app] = owner, kind
