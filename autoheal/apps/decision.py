"""The value that the rules for apps hand to each other while they decide one incident."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from typing import Any, Self

from autoheal.apps.snapshot import Snapshot
from autoheal.budget import account as accounts
from autoheal.budget import breaker, ledger, pauses
from autoheal.clock import soonest
from autoheal.config.apps import Apps
from autoheal.kube.client import Json
from autoheal.reconcile.writes import RETRY_AFTER_REFUSAL
from autoheal.records.app_incident import AppIncident, AppIncidentStatus, HealOutcome
from autoheal.records.base import with_entry
from autoheal.records.budget import WHOLE_CLUSTER, Account, Loop
from autoheal.records.holds import Hold, Reason


class PatchKind(Enum):
    """A patch to the Application. It is sent only after the incident that records it is stored."""

    HEAL = auto()
    REHEARSE = auto()  # send a heal as a dry run, which passes through admission but changes nothing
    SUSPEND = auto()  # switch selfHeal off
    RESTORE = auto()  # switch selfHeal back on


@dataclass(frozen=True)
class PatchResult:
    """The result of the last patch."""

    kind: PatchKind
    at: datetime
    applied: bool = False  # also false if there was nothing left to do
    error: str = ""
    in_doubt: bool = False  # despite its error, it may have been applied

    @property
    def admits_heal(self) -> bool:
        return self.kind is PatchKind.REHEARSE and not self.error

    def retry_at(self, now: datetime) -> datetime | None:
        """Return when a patch that failed may be sent again, if that is still to come."""
        due = self.at + RETRY_AFTER_REFUSAL
        return due if self.error and self.at <= now < due else None


@dataclass(frozen=True, kw_only=True)
class Decision:
    """One incident's inputs, and the result so far. It is immutable: each rule returns a changed copy."""

    snapshot: Snapshot
    stored: AppIncident  # as it was before this decision
    patch_result: PatchResult | None = None
    windows: Sequence[Json] | None = None  # the sync windows of the app's project, if they were read

    incident: AppIncident  # to store, if it differs from `stored`
    account: Account  # to store first; the same object as the snapshot's if nothing has changed
    requeue_at: datetime | None = None  # when to decide again, even if nothing else happens
    error: Exception | None = None  # what the rules raised, in which case the incident is held
    patch: PatchKind | None = None
    needs_windows: bool = False  # nothing was decided: read the sync windows, and decide again

    @property
    def config(self) -> Apps:
        return self.snapshot.config.apps

    @property
    def status(self) -> AppIncidentStatus:
        return self.incident.status

    @property
    def dry_run(self) -> bool:
        return self.incident.spec.dry_run

    @property
    def outcome(self) -> HealOutcome | None:
        """The outcome of the last heal."""
        return self.status.last_heal.outcome if self.status.last_heal else None

    @property
    def now(self) -> datetime:
        return self.snapshot.now

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_status(self, **changes: Any) -> Self:
        status = self.incident.status.replace(**changes)
        changed = status is not self.incident.status
        return self.replace(incident=self.incident.replace(status=status)) if changed else self

    def with_entry(self, event: str, message: str) -> Self:
        """Add a line to the incident's timeline."""
        return self.with_status(timeline=with_entry(self.incident.status.timeline, self.now, event, message))

    def with_requeue(self, *times: datetime | None) -> Self:
        """Ask to be decided again at the soonest of these times that is still to come."""
        at = soonest((self.requeue_at, *times), self.now)
        return self if at == self.requeue_at else self.replace(requeue_at=at)

    def without_trial(self) -> Self:
        """Give up the breaker's trial, if this incident is that trial."""
        rules = self.snapshot.config.budget
        return self.replace(
            account=breaker.give_up_trial(self.account, rules, Loop.APPS, self.stored.name, self.now)
        )

    def find_hold(self, heal: int) -> Hold | None:
        """Return the first hold that forbids the heal with this number."""
        snapshot = self.snapshot
        if paused := pauses.hold(snapshot.budget.spec, self.now, self.incident.target):
            return paused
        for outage in self.account.outages:
            if outage.group == WHOLE_CLUSTER:
                return Hold(Reason.OUTAGE, "Too many of the cluster's nodes are unhealthy.", outage.until)
        if snapshot.budget_problem:
            return Hold(Reason.BUDGET_EXHAUSTED, f"The budget cannot be used: {snapshot.budget_problem}.")
        return accounts.refusal(self.account, snapshot.config.budget, self.claim(heal), self.now)

    def with_grant(self, heal: int) -> Self:
        """Charge the heal, and make it the breaker's trial if the breaker is waiting for one."""
        account = self.with_charge(heal).account
        return self.replace(account=breaker.begin_trial(account, Loop.APPS, self.incident.name, self.now))

    def with_charge(self, heal: int) -> Self:
        """Charge the heal, unless the app is already charged for as many heals as it takes to pause it.

        Without that limit, one app could spend the share of all the others.
        """
        claim = self.claim(heal)
        charged = sum(each.points for each in self.account.ledger if each.target == claim.target)
        if charged + claim.points > (self.config.retry.limit + 1) * claim.points:
            return self
        rules = self.snapshot.config.budget
        return self.replace(account=accounts.charge(self.account, rules, claim, self.now))

    def with_refund(self, heal: int) -> Self:
        return self.replace(account=ledger.refund(self.account, self.claim(heal).id))

    def with_breaker_result(self, *, succeeded: bool) -> Self:
        """Tell the breaker whether healing this app worked. A dry run reports no failure."""
        if self.dry_run and not succeeded:
            return self
        rules, claim = self.snapshot.config.budget, self.claim(self.status.heals)
        account = accounts.record_result(self.account, rules, claim, self.now, succeeded=succeeded)
        return self.replace(account=account)

    def claim(self, heal: int) -> accounts.Claim:
        """Describe the heal to the budget. Its id is the same after a crash, so it is never charged twice."""
        return accounts.Claim(
            id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.incident.metadata.uid}/heal/{heal}")),
            loop=Loop.APPS,
            target=self.incident.target,
            incident=self.incident.name,
            points=self.snapshot.config.budget.costs.app_heal,
        )
