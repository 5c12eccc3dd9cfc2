"""Tells a node that was deleted, or made anew under its old name, from one that only lacks data."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from autoheal.nodes.observe.faults import FOREVER
from autoheal.nodes.observe.node import LONG_AGO
from autoheal.operations.replay.past import Change, Span, node_changes
from autoheal.operations.replay.series import Run


def changes_of_lives(
    name: str, spans: list[Span], created: list[Run], data_ends_at: datetime | None
) -> Iterator[Change]:
    """Yield the changes of each Node that has had this name. `created` has their creation times."""
    first_seen: dict[str, datetime] = {}
    for run in sorted(created, key=lambda each: each.start):
        first_seen.setdefault(run.labels["created"], run.start)
    births = [datetime.fromtimestamp(float(each), UTC) for each in first_seen] or [LONG_AGO]
    bounds = pairwise([LONG_AGO, *list(first_seen.values())[1:], FOREVER])
    for number, (birth, (start, end)) in enumerate(zip(births, bounds, strict=True)):
        own = [
            Span(each.fact, max(each.start, start), None if last == FOREVER else last)
            for each in sorted(spans, key=lambda each: each.start)
            if max(each.start, start) < (last := min(each.end or FOREVER, end))
        ]
        changes = list(node_changes(name, f"{name}/{number}", birth, own))
        if changes and changes[-1].is_gap and changes[-1].at != data_ends_at:
            changes[-1] = replace(changes[-1], is_gap=False)
        yield from changes
