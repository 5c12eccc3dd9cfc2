"""Builds the data that the page draws. Only the page uses this JSON, so it may change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from autoheal.budget.breaker import refusal
from autoheal.diagnosis.advice import advise, with_flags
from autoheal.diagnosis.causes import with_cause
from autoheal.diagnosis.page.controller import controller_of, keeps_deadlines
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.diagnosis.status import status_of
from autoheal.diagnosis.text.sections import due, next_step
from autoheal.diagnosis.views import Incident, IncidentView, Unread, began, incident_view
from autoheal.kube.client import Json
from autoheal.nodes.steps.evacuation import describe_left_off
from autoheal.records.base import Entry, format_time
from autoheal.records.budget import BreakerState, Loop
from autoheal.records.events import event_named
from autoheal.records.holds import Hold, Reason
from autoheal.records.incident import NodeIncident

_STAYS_FAILED = ("AppHealed", "Held")  # Argo CD may get one more heal in after a pause
_BREAKER = {
    "BreakerOpened": "Open",
    "BreakerHalfOpen": "HalfOpen",
    "BreakerLatched": "Latched",
    "BreakerClosed": "Closed",
}


def timeline_of(snapshot: Snapshot, commits: Mapping[str, list[Json]], unread: Iterable[Unread]) -> Json:
    """`commits` has those of each app, by its target."""
    status, account = status_of(snapshot), snapshot.account
    return {
        "now": format_time(snapshot.now),
        "controller": controller_of(snapshot),
        "status": status.replace(incidents=()).to_json(),
        "unread": [each.to_json() for each in (*snapshot.unread, *unread)],
        "budget": status.budget and status.budget.to_json(),
        "spending": list(_spending(snapshot)),
        "breaker": [
            _point(each, state=_BREAKER[each.event]) for each in account.timeline if each.event in _BREAKER
        ],
        "breakerBlocksNodes": bool(refusal(account.breaker, Loop.NODES, "", snapshot.now)),
        "notes": [
            _point(each, kind=event_named(each.event).flag)
            for each in sorted(_outages_and_pauses(snapshot), key=lambda each: each.at)
        ],
        "apps": list(commits),
        "commits": [each for of_app in commits.values() for each in of_app],
        "incidents": [_lane(each, snapshot) for each in snapshot.incidents],
    }


def latch_of(snapshot: Snapshot, flags: Sequence[str]) -> Json | None:
    """Say why the breaker is latched, if it is, and give the command that closes it."""
    if snapshot.account.breaker.state is not BreakerState.LATCHED:
        return None
    cause = with_cause(Hold(Reason.BREAKER_OPEN, ""), snapshot, Loop.NODES).message
    reset = advise("closes it, once the cause is fixed", "autoheal", "breaker", "reset")
    return {"cause": cause, **with_flags(reset, flags).to_json()}


def _outages_and_pauses(snapshot: Snapshot) -> set[Entry]:
    found = {each for each in snapshot.account.timeline if event_named(each.event).flag}
    # A dry run has its own account, but obeys the real pauses.
    found |= {each for each in snapshot.budget.status.timeline if each.event in ("Paused", "Resumed")}
    for incident in snapshot.app_incidents:
        found |= {
            each.replace(message=f"{incident.target}: {each.message}")
            for each in incident.status.timeline
            if event_named(each.event).flag
        }
    return found


def _point(entry: Entry, **more: str) -> Json:
    return {"at": format_time(entry.at), "event": entry.event, "message": entry.message, **more}


def _spending(snapshot: Snapshot) -> Iterator[Json]:
    """Yield the running total after each charge. The ledger keeps only the current window."""
    totals = {loop.value: 0 for loop in Loop}
    for charge in snapshot.account.ledger:
        totals[charge.loop] += charge.points
        yield {"at": format_time(charge.at), "target": charge.target, **totals}


def _lane(incident: Incident, snapshot: Snapshot) -> Json:
    view, timeline = incident_view(incident), incident.status.timeline
    successor = incident.status.successor if isinstance(incident, NodeIncident) else None
    return {
        **view.to_json(),
        "group": f"pool/{view.pool}" if isinstance(incident, NodeIncident) else "apps",
        **(_of_machine(incident) if isinstance(incident, NodeIncident) else {}),
        "successor": successor and f"node/{successor.name}",
        "note": _with_countdown(view, snapshot) if keeps_deadlines(snapshot, view.target) else view.message,
        "spans": list(_spans(incident)),
        "marks": [_point(each, kind=mark) for each in timeline if (mark := event_named(each.event).mark)],
    }


def _of_machine(incident: NodeIncident) -> Json:
    is_off = incident.is_open and bool(describe_left_off(incident.status))
    is_told = any(each.startswith("MachineLeftOff/") for each in incident.status.told)
    return {"zone": incident.spec.node.zone, "isOff": is_off, "isLeftOff": is_off and is_told}


def _with_countdown(incident: IncidentView, snapshot: Snapshot) -> str:
    now = snapshot.now
    if incident.held_until and incident.held_until > now:
        return f"The hold may end {due(incident.held_until, now)}. {incident.message}"
    # The row shows the reason by itself, so the note need not repeat it.
    return next_step(incident, now, running=True) if incident.reason in (None, "DryRun") else incident.message


def _spans(incident: Incident) -> Iterator[Json]:
    yield {"at": format_time(began(incident)), "state": "unhealthy"}
    state, health, is_quarantined = "", "unhealthy", False
    for entry in incident.status.timeline:
        following = event_named(entry.event).state
        if entry.event == "NodeQuarantined":
            is_quarantined = not incident.spec.dry_run
        elif entry.event in ("NodeHealthy", "NodeRelapsed"):  # neither ends a quarantine
            health, following = following, "held" if is_quarantined else following
        elif entry.event == "Resumed" and isinstance(incident, NodeIncident):
            is_quarantined, following = False, health
        if following and not (state == "failed" and entry.event in _STAYS_FAILED):
            state = following
            yield {"at": format_time(entry.at), "state": state}
