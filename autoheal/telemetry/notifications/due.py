"""Work out which timeline entries a receiver has not been sent yet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from autoheal.config.notifications import Notification
from autoheal.config.selector import EVERYTHING, Selector
from autoheal.records.app_incident import AppEvent, AppIncident, Suspension
from autoheal.records.base import Entry, Record
from autoheal.records.budget import Delivery, HealBudget, Sent
from autoheal.records.events import MANUAL_ACTION_NEEDED, event_named
from autoheal.records.holds import Reason
from autoheal.records.incident import NodeIncident
from autoheal.telemetry.notifications import outages

# An entry can be stored after one with a later time, so recent ones are told apart by their number.
REMEMBERED_FOR = timedelta(hours=1)
MAX_REMEMBERED = 200
_SETTLED_BY_RESUME = ("NodeQuarantined", "AwaitingApproval", "JobNotMade", "JobFailed", MANUAL_ACTION_NEEDED)


Incident = NodeIncident | AppIncident


@dataclass(frozen=True)
class News:
    event: str  # as a receiver's config names it
    entry: Entry
    timeline: str
    incident: Incident | None  # None: it is about the whole cluster

    @property
    def kind(self) -> str:
        """Return the event's name as the message shows it."""
        return self.event if self.event == "DryRun" else self.entry.event


def subscribed(stored: Delivery | None, notification: Notification, now: datetime) -> Delivery:
    """Match a delivery record to the config. A new receiver, or a newly chosen event, starts from now."""
    delivery = stored or Delivery(receiver=notification.url_file)
    return delivery.replace(since={event: delivery.since.get(event, now) for event in notification.events})


def due(
    delivery: Delivery, incidents: Iterable[Incident], budget: HealBudget, selector: Selector = EVERYTHING
) -> list[News]:
    """List the unsent news, oldest first. Each timeline keeps its own order, even if the clock jumped."""
    sent = {each.timeline: each.number for each in delivery.sent}
    hears_of_outages = "OutageBegan" in delivery.since and selector.matches({})
    found: list[tuple[datetime, News]] = []
    for incident in (each for each in (*incidents, None) if selector.matches(_labels(each))):
        at = None
        for news in _news_of(incident, budget, delivery):
            is_told = hears_of_outages and _is_held_by_outage(news.entry)
            if news.entry.number > sent.get(news.timeline, 0) and not is_told:
                at = max(at or news.entry.at, news.entry.at)
                found.append((at, news))
    return [news for _, news in sorted(found, key=lambda pair: pair[0])]


def _labels(incident: Incident | None) -> Mapping[str, str]:
    return incident.spec.node.labels if isinstance(incident, NodeIncident) else {}


def _is_held_by_outage(entry: Entry) -> bool:
    return entry.event in (AppEvent.HELD, AppEvent.APP_HELD) and entry.message.startswith(
        f"{Reason.OUTAGE}: "
    )


def timeline_id(record: Record) -> str:
    return (record.metadata.uid or "")[-12:]


def _news_of(incident: Incident | None, budget: HealBudget, delivery: Delivery) -> Iterator[News]:
    dry_run = incident is not None and incident.spec.dry_run
    for entry in incident.status.timeline if incident else outages.without_repeats(budget.status.timeline):
        described = event_named(entry.event)
        if dry_run:
            event = "DryRun" if described.is_action else ""
        else:
            event = (
                (described.sent_as or entry.event) if is_still_true(entry.event, entry.at, incident) else ""
            )
        if event in delivery.since and entry.at > delivery.since[event]:
            yield News(event, entry, timeline_id(incident or budget), incident)


def left_out(delivery: Delivery, budget: HealBudget) -> list[News]:
    """List the outages' entries that are not marked as sent. Once nothing is due, these are repeats.

    They must be marked, or they would look new when a full timeline drops the entry that they repeat.
    """
    timeline = timeline_id(budget)
    sent = next((each.number for each in delivery.sent if each.timeline == timeline), 0)
    return [
        News(entry.event, entry, timeline, None)
        for entry in budget.status.timeline
        if entry.event in ("OutageBegan", "OutageEnded") and entry.number > sent
        if entry.event in delivery.since and entry.at > delivery.since[entry.event]
    ]


def is_still_true(event: str, at: datetime, incident: Incident | None) -> bool:
    """Tell whether an entry still holds. A late message must not call a person to what has been settled."""
    resumed_at = incident.resumed_at if isinstance(incident, NodeIncident) else None
    if event in _SETTLED_BY_RESUME and resumed_at and resumed_at > at:
        return False
    if isinstance(incident, NodeIncident) and event == "AwaitingApproval":
        # A node that is healthy for a moment needs no approval, but may again, and nobody is asked twice.
        asked = incident.status.approvals_asked[-1:]
        return incident.is_open and not any(
            each.action in asked and each.at >= at.replace(microsecond=0) for each in incident.spec.approvals
        )
    if incident and event == MANUAL_ACTION_NEEDED:
        return incident.is_open
    if not isinstance(incident, AppIncident):
        return True
    status = incident.status
    if event in (AppEvent.PAUSED, AppEvent.APP_HELD):
        return event == status.stop_event and status.is_in_this_stop(at)
    if event == AppEvent.PATCH_REFUSED:
        return status.self_heal is Suspension.TAKING and status.is_in_this_stop(at)
    return True


def after_sending(delivery: Delivery, batch: Sequence[News], *, all_read: bool = True) -> Delivery:
    """Record that `batch`, the start of what was due, is sent. Forget old entries, to stay small.

    Until all incidents are read, older news may still turn up, so nothing is forgotten for its age.
    """
    marks = {each.timeline: each for each in delivery.sent}
    for news in batch:
        at = max(news.entry.at, marks[news.timeline].at) if news.timeline in marks else news.entry.at
        marks[news.timeline] = Sent(timeline=news.timeline, number=news.entry.number, at=at)
    newest_first = sorted(marks.values(), key=lambda each: each.at, reverse=True)
    horizon = batch[-1].entry.at - REMEMBERED_FOR
    kept = [each for each in newest_first[:MAX_REMEMBERED] if each.at > horizon or not all_read]
    since = delivery.since
    if forgotten := newest_first[len(kept) :]:
        since = {event: max(at, forgotten[0].at) for event, at in since.items()}
    return delivery.replace(since=since, sent=tuple(kept))
