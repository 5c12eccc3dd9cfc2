"""Says for which time Prometheus had data."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from autoheal.operations.replay.series import Run
from autoheal.records.base import show_duration, show_time
from autoheal.wording import some

Interval = tuple[datetime, datetime]


def shortened(found: Interval, asked: Interval) -> Iterator[str]:
    if found != asked:
        share = f"{_total([found])} of the {_total([asked])} that were asked for"
        yield f"There is data only {_listed([found])}, which is {share}."


def gaps(ready: Sequence[Run], since: datetime, until: datetime) -> Iterator[str]:
    """Tell of the times with no data on any node."""
    if found := _without(ready, since, until):
        total = _total(found)
        yield f"Gaps in the data, {total} in all, count as neither health nor a fault: {_listed(found)}."


def lacking(runs: Sequence[Run], ready: Sequence[Run], since: datetime, until: datetime) -> Iterator[str]:
    """Name the times for which a metric that is there at other times is missing, apart from the gaps."""
    if runs and (found := set(_without(runs, since, until)) - set(_without(ready, since, until))):
        yield _listed(found)


def _without(runs: Sequence[Run], since: datetime, until: datetime) -> list[Interval]:
    covered_until, found = since, []
    for start, end in sorted([*((min(it.start, until), it.end or until) for it in runs), (until, until)]):
        found += [(covered_until, start)] if start > covered_until else []
        covered_until = max(end, covered_until)
    return found


def _total(intervals: Iterable[Interval]) -> str:
    return show_duration(sum((end - start for start, end in intervals), timedelta()))


def _listed(intervals: Iterable[Interval]) -> str:
    longest_first = sorted(intervals, key=lambda each: (each[0] - each[1], each))
    return some([f"from {show_time(start)} to {show_time(end)}" for start, end in longest_first])
