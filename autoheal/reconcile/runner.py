"""Runs a loop's passes on one thread: when it is woken, when a deadline comes, and again after an error."""

import logging
import math
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from autoheal.clock import Clock
from autoheal.kube.errors import ApiError

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.05
LONGEST_RETRY_SECONDS = 30.0
LONGEST_SLEEP_SECONDS = 60.0  # deadlines are on the wall clock, which can be stepped
STALLED_AFTER_SECONDS = 600.0
# A loop's own writes wake it, so a rival writer or a storm of changes could keep it running without a break.
SECONDS_BETWEEN_PASSES = 0.02
PASSES_IN_A_BURST = 10  # these need no break, because one step takes several passes
# News that is not urgent waits for this many times the CPU of the last pass, so that one pass takes in more.
REST_FACTOR, LONGEST_REST_SECONDS = 50, 1.0


class NotCurrent(Exception):
    """There is no snapshot fresh enough to decide on. The list that brings one wakes the loop."""


class Loop(Protocol):
    def run_pass(self) -> datetime | None:
        """Decide for every target, act, and return the next deadline. After an error it is run again."""

    def finish(self) -> None:
        """Start nothing more, and record what is under way."""


class Runner:
    """Runs one loop. After each completed pass, it calls `on_pass` with the seconds that the pass took."""

    def __init__(
        self, name: str, clock: Clock, on_pass: Callable[[float], None] = lambda seconds: None
    ) -> None:
        self._name = name
        self._clock = clock
        self._on_pass = on_pass
        self._woken = threading.Event()
        self._urgent = threading.Event()
        self._stopped = threading.Event()
        self._finishing = False
        self._busy_since: float | None = None
        self._thread: threading.Thread | None = None

    def start(self, loop: Loop) -> None:
        self._thread = threading.Thread(target=self._run, args=(loop,), name=self._name, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._urgent.set()
        self._woken.set()

    def wake_soon(self) -> None:
        """Ask for a pass within a second, for news that no step under way waits for."""
        self._woken.set()

    def stop(self, *, finish: bool) -> None:
        self._finishing = finish
        self._stopped.set()
        self.wake()

    def join(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    @property
    def stalled(self) -> bool:
        """Whether a pass hangs. One that fails does not count: a restart would not mend the API server."""
        since = self._busy_since
        return since is not None and time.monotonic() - since > STALLED_AFTER_SECONDS

    def _run(self, loop: Loop) -> None:
        retry, saved, ended_at = FIRST_RETRY_SECONDS, 0.0, -math.inf
        while not self._stopped.is_set():
            self._urgent.clear()
            self._woken.clear()
            idle_seconds, cpu_before = time.monotonic() - ended_at, time.thread_time()
            try:
                deadline = self._pass(loop)
            except NotCurrent:
                self._sleep(None)
            except Exception as error:
                self._log(error)
                # A wake-up may cut a long wait short, but never make the loop spin.
                self._stopped.wait(min(retry, 0.5))
                self._woken.wait(max(0.0, retry - 0.5))
                retry = min(retry * 2, LONGEST_RETRY_SECONDS)
            else:
                retry = FIRST_RETRY_SECONDS
                rest = min((time.thread_time() - cpu_before) * REST_FACTOR, LONGEST_REST_SECONDS)
                # Each pass costs one break. Idle seconds pay for it, and are saved up for one burst.
                saved = min(saved + idle_seconds, PASSES_IN_A_BURST * SECONDS_BETWEEN_PASSES)
                saved, ended_at = saved - SECONDS_BETWEEN_PASSES, time.monotonic()
                self._stopped.wait(-saved)
                self._sleep(deadline, rest)
        if self._finishing:
            try:
                loop.finish()
            except Exception as error:
                self._log(error)

    def _pass(self, loop: Loop) -> datetime | None:
        self._busy_since = started = time.monotonic()
        try:
            deadline = loop.run_pass()
        finally:
            self._busy_since = None
        self._on_pass(time.monotonic() - started)
        return deadline

    def _sleep(self, deadline: datetime | None, rest: float = 0) -> None:
        """Sleep until the deadline, but no longer than it is away now: the clock may be set back.

        For the first `rest` seconds, only urgent news ends the sleep.
        """
        at_latest = math.inf
        while not self._stopped.is_set():
            left = LONGEST_SLEEP_SECONDS
            if deadline:
                at_latest = min(at_latest, time.monotonic() + (deadline - self._clock()).total_seconds())
                left = at_latest - time.monotonic()
            news, longest = (self._urgent, rest) if rest else (self._woken, LONGEST_SLEEP_SECONDS)
            if left <= 0 or news.wait(min(left, longest)):
                return
            rest = 0

    def _log(self, error: Exception) -> None:
        if not isinstance(error, ApiError | NotCurrent):
            log.error("the %s pass failed", self._name, exc_info=error)
        elif isinstance(error, ApiError) and not error.conflict:
            log.warning("the %s pass will be tried again: %s", self._name, error)
