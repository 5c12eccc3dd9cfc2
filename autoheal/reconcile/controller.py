"""The writes that the node controller and the app controller make in the same way."""

import logging
from collections.abc import Collection
from typing import Generic

from autoheal.budget.store import BudgetStore, Unwritable
from autoheal.clock import Clock
from autoheal.config.model import Config
from autoheal.kube import records
from autoheal.kube.cache import Cache
from autoheal.reconcile.snapshot import Incident, Snapshot
from autoheal.reconcile.writes import RETRY_AFTER_REFUSAL, Lane, Writes
from autoheal.records.budget import Account, HealBudget
from autoheal.records.holds import Reason
from autoheal.records.incident import NodeIncident
from autoheal.records.retention import Closed, expired

log = logging.getLogger(__name__)


class Controller(Generic[Incident]):
    def __init__(self, config: Config, incidents: Cache[Incident], budget: BudgetStore, clock: Clock) -> None:
        self._config = config
        self._incidents: Cache[Incident] = incidents
        self._budget = budget
        self._clock = clock
        self._writes = Writes(clock)

    def _note_error(self, stored: Incident, error: Exception | None) -> None:
        """Log the error that a rule has raised, the first time."""
        if error and stored.status.reason != Reason.INTERNAL_ERROR:
            log.error("incident %s cannot be decided", stored.name, exc_info=error)

    def _store_account(
        self, snapshot: Snapshot[Incident], account: Account, budget: HealBudget | None = None
    ) -> bool:
        """Store an account, within `budget` if that is given. If that fails, the snapshot says why."""
        if snapshot.budget_problem:
            return False
        budget = budget or snapshot.budget.with_account(account, self._config.dry_run)
        try:
            snapshot.budget = budget if budget is snapshot.budget else self._budget.grant(budget)
        except Unwritable as problem:
            snapshot.budget_problem = str(problem)
            self._writes.run_again_at(snapshot.now + RETRY_AFTER_REFUSAL)
            return False
        snapshot.account = account
        return True

    def _store_incident(self, snapshot: Snapshot[Incident], incident: Incident) -> Incident:
        stored = records.save(self._incidents, incident)
        snapshot.put(stored)
        return stored

    def _prune(self, snapshot: Snapshot[Incident], room: int = 0, needed: Collection[str] = ()) -> None:
        """Delete the expired incidents that are not `needed`, and make `room` under the cap for more."""
        closed = (
            # No rule reads the closed incidents of apps, so none of them is kept for its action.
            Closed(each, at, isinstance(each, NodeIncident) and each.status.acted)
            for each in snapshot.incidents.values()
            if (at := each.status.closed_at) and each.name not in needed
        )
        for record in expired(closed, self._config.retention, snapshot.now, room):
            if not record.metadata.deletion_timestamp and self._writes.allows(Lane.PRUNE, record.name):
                with self._writes.isolating(Lane.PRUNE, record.name):
                    self._incidents.delete(record.name, uid=record.metadata.uid or "")
