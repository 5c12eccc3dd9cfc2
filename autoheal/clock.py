"""Time, as the loops take it."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

Clock = Callable[[], datetime]


def utc_now() -> datetime:
    return datetime.now(UTC)


def soonest(times: Iterable[datetime | None], after: datetime) -> datetime | None:
    return min([time for time in times if time and time > after], default=None)
