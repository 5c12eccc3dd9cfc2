"""The leads and changes as data. What seeks them is imported late, as `status` seldom needs it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from autoheal.diagnosis.snapshot import Snapshot, read_closed_since
from autoheal.diagnosis.views import Unread, View
from autoheal.kube.client import Client
from autoheal.leads.statistics import FEWEST_FAILED, RECENT, Trait
from autoheal.records.base import Time

WATCH_READS_EVERY = timedelta(seconds=30)


class TraitView(View):
    name: str
    value: str


class LeadView(TraitView):
    failed: int
    of: int
    others_failed: int
    others_of: int
    also: tuple[TraitView, ...] = ()
    """What exactly the same nodes have too."""


class ChangeView(View):
    node: str
    at: Time
    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Findings:
    leads: tuple[LeadView, ...] = ()
    changes: tuple[ChangeView, ...] = ()
    unread: tuple[Unread, ...] = ()


NOTHING_FOUND = Findings()


def describe_lead(lead: LeadView) -> str:
    from autoheal.leads import fleet

    traits = [Trait(each.name, each.value) for each in (lead, *lead.also)]
    return fleet.describe(traits, lead.failed, lead.of, lead.others_failed, lead.others_of)


class PresentLeads:
    """Gives `status` its leads. They take many requests, so a watch reads them anew only now and then."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last: tuple[datetime, Findings] | None = None

    def of(self, snapshot: Snapshot) -> Findings:
        """Return the leads if a node's incident is open. The snapshot needs only the open ones."""
        if not any(each.is_open for each in snapshot.node_incidents):
            return NOTHING_FOUND
        if self._last is None or abs(snapshot.now - self._last[0]) >= WATCH_READS_EVERY:
            self._last = snapshot.now, self._read(snapshot)
        return self._last[1]

    def _read(self, snapshot: Snapshot) -> Findings:
        incidents = (*snapshot.node_incidents, *read_closed_since(self._client, snapshot.now - RECENT))
        if len(incidents) < FEWEST_FAILED and not snapshot.account.outages:
            return NOTHING_FOUND
        from autoheal.diagnosis.leads import read_leads, read_outage

        read = read_outage if snapshot.account.outages else read_leads
        return read(self._client, replace(snapshot, node_incidents=incidents))
