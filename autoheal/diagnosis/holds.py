"""Finds the pauses, outages and other shared holds that bear on a target, now or in the past."""

from collections.abc import Iterable
from datetime import datetime

from autoheal.budget import breaker, pauses, pools
from autoheal.diagnosis.causes import outage_hold
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.diagnosis.views import HoldView, Incident, began
from autoheal.nodes.observe.snapshot import NodeSnapshot
from autoheal.records.base import Entry
from autoheal.records.budget import WHOLE_CLUSTER, Loop
from autoheal.records.holds import Hold, Reason


def shared_holds(
    snapshot: Snapshot,
    loop: Loop,
    groups: list[str],
    *,
    incident: str = "",
    cluster: NodeSnapshot | None = None,
) -> list[Hold]:
    """Return the holds on any of `groups`: the target and what it is part of, like pool/NAME."""
    account, spec, now = snapshot.account, snapshot.budget.spec, snapshot.now
    # Each pause by itself, because ending the longest would leave the others.
    found = [pauses.hold(spec.replace(paused_targets=()), now)]
    found += [pauses.hold(spec.replace(pause=None), now, group) for group in groups]
    outages = [each for group in (*groups, WHOLE_CLUSTER) for each in account.outages if each.group == group]
    found += [outage_hold(snapshot, each, cluster) for each in outages]
    found += [pools.hold(pool) for pool in account.pools if f"pool/{pool.name}" in groups]
    found.append(breaker.refusal(account.breaker, loop, incident, now))
    return [each for each in found if each]


def with_others(found: list[Hold], others: Iterable[Hold]) -> list[Hold]:
    """Add the holds whose reasons were not found yet."""
    return [*found, *(each for each in others if all(each.reason != known.reason for known in found))]


def recorded_holds(incident: Incident | None) -> list[Hold]:
    """Return the hold that the controller has stored, if this version knows its reason."""
    status = incident.status if incident else None
    if status is None or status.phase != "Held" or status.reason not in tuple(Reason):
        return []
    return [Hold(Reason(status.reason), status.message, status.held_until)]


def hold_views(holds: Iterable[Hold]) -> tuple[HoldView, ...]:
    return tuple(HoldView(reason=each.reason.value, message=each.message, until=each.until) for each in holds)


def shared_entries(snapshot: Snapshot, incident: Incident, groups: list[str]) -> tuple[Entry, ...]:
    """Return the pauses, outages and breaker changes that bore on this incident while it was open."""
    end: datetime = incident.status.closed_at or snapshot.now
    entries = snapshot.budget.status.timeline
    if incident.spec.dry_run:  # it has its own breaker and outages, but a pause is for everyone
        entries = tuple(each for each in entries if each.event in ("Paused", "Resumed"))
        entries += snapshot.budget.account(dry_run=True).timeline
    return tuple(
        each
        for each in entries
        if began(incident) <= each.at <= end and each.subject in (None, WHOLE_CLUSTER, *groups)
    )
