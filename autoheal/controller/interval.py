"""Runs a job at an interval with APScheduler, also when the machine's clock is stepped."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from autoheal.clock import utc_now

LATE_AFTER_SECONDS = 1.0


class _AfterEachRun(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own trigger would list every run that a step forward has skipped, even millions."""

    def __init__(self, interval: timedelta) -> None:
        self._interval = interval

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + self._interval


class Interval:
    def __init__(self, job: Callable[[], None], interval: timedelta) -> None:
        self._job = job
        self._interval = interval
        self._ran_at = time.monotonic()
        self._scheduler = BackgroundScheduler(timezone=UTC)

    def start(self) -> None:
        self._scheduler.add_job(self._run, _AfterEachRun(self._interval), misfire_grace_time=None)
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)

    def catch_up(self) -> None:
        """Make the job due if it is late. After a step back, APScheduler would wait for the old time."""
        if time.monotonic() - self._ran_at > self._interval.total_seconds() + LATE_AFTER_SECONDS:
            for job in self._scheduler.get_jobs():
                job.modify(next_run_time=utc_now())

    def _run(self) -> None:
        self._ran_at = time.monotonic()
        self._job()
