"""The app controller: observe, decide, record the intent, act. All rules are in rules.py."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

from autoheal.apps import rules
from autoheal.apps.argocd.client import Argo
from autoheal.apps.decision import Decision, PatchResult
from autoheal.apps.snapshot import Observation, Snapshot, observe
from autoheal.budget import account as accounts
from autoheal.budget.store import BudgetStore
from autoheal.clock import Clock
from autoheal.config.model import Config
from autoheal.kube.cache import Cache
from autoheal.kube.errors import ApiError
from autoheal.reconcile.controller import Controller
from autoheal.reconcile.runner import NotCurrent
from autoheal.reconcile.writes import Lane
from autoheal.records.app_incident import AppIncident

SOON = timedelta(milliseconds=50)


class AppController(Controller[AppIncident]):
    """Runs on a thread of its own and patches without workers, so a slow Argo CD delays only apps."""

    def __init__(
        self,
        config: Config,
        argo: Argo,
        incidents: Cache[AppIncident],
        budget: BudgetStore,
        *,
        clock: Clock,
        ask_for_list: Callable[[str], None],
    ) -> None:
        super().__init__(config, incidents, budget, clock)
        self.snapshot: Snapshot | None = None  # of the last pass, for the metrics
        self.problem = ""  # the error of a patch that keeps being refused
        self.last_step_at = clock()  # while this moves, a long pass does not count as hung
        self._argo = argo
        self._ask_for_list = ask_for_list
        self._observations: dict[str, Observation] = {}
        self._results: dict[str, PatchResult] = {}  # by the incident's name

    def run_pass(self) -> datetime | None:
        snapshot = self._observe()
        self._writes.begin_pass(snapshot.now)
        if not snapshot.account.limit:  # `auto` is not known until the node controller has counted the nodes
            snapshot.readable = ()
            self._writes.run_again_at(snapshot.now + timedelta(seconds=1) if self._argo.caches else None)
        self._writes.run_again_at(accounts.next_change(snapshot.account, self._config.budget, snapshot.now))
        if (account := snapshot.without_lost_trial()) is not snapshot.account:
            self._store_account(snapshot, account)
        self._open_incidents(snapshot)
        waiting = [each for each in snapshot.incidents.values() if each.is_open]
        for incident in sorted(waiting, key=lambda it: (it.status.held_since or snapshot.now, it.name)):
            if not incident.unreadable:
                self._reconcile(snapshot, incident)
        self._note_look(snapshot)
        self._undo_stray_marks(snapshot)
        self._prune(snapshot)
        self._results = {it.name: self._results[it.name] for it in waiting if it.name in self._results}
        self.problem = next((each.error for each in self._results.values() if each.error), "")
        self.snapshot = snapshot
        return self._writes.end_pass()

    def finish(self) -> None:
        """Wait for nothing, because the next leader finds each intent in the records."""

    @contextmanager
    def _step(self, lane: Lane, key: str) -> Iterator[None]:
        """Keep a failure of the enclosed requests to their app, and note that the pass is moving."""
        self.last_step_at = self._clock()
        with self._writes.isolating(lane, key):
            yield

    def _observe(self) -> Snapshot:
        if not self._incidents.synced:
            raise NotCurrent
        now, apps, readable = self._clock(), [], set()
        for namespace, cache in self._argo.caches.items():
            view = cache.view()
            if view.current:
                apps += view.items
                readable.add(namespace)
            elif cache.synced:
                self._ask_for_list(namespace)
        self._observations = observe(self._observations, apps, readable, now)
        budget, node_count = self._config.budget, self._budget.node_count
        return Snapshot(
            self._config,
            now,
            self._observations,
            self._incidents.view().items,
            self._budget.current(),
            limit=(budget.limit or 0) if node_count is None else budget.limit_for(node_count),
            readable=readable,
        )

    def _open_incidents(self, snapshot: Snapshot) -> None:
        for each in snapshot.current_observations():
            uid = each.app.uid
            self._writes.run_again_at(each.drift_confirmed_at if each.app.mode else None)
            if snapshot.open_incident(uid) or not (cause := rules.cause_for_incident(snapshot, each)):
                each.mark_counted()  # an incident keeps its own count
            elif self._writes.allows(Lane.ROUTINE, uid):
                with self._step(Lane.ROUTINE, uid):
                    self._store_incident(snapshot, rules.new_incident(snapshot, each, cause))

    def _note_look(self, snapshot: Snapshot) -> None:
        """Note which apps have no heal left to count. That dates the heals that the next look finds."""
        for each in snapshot.current_observations():
            incident = snapshot.open_incident(each.app.uid)
            if not each.app.heals_since(incident.status.counted if incident else each.counted):
                each.all_counted_at = snapshot.now
        if snapshot.observations:  # a look that is older than stableAfter proves nothing
            self._writes.run_again_at(snapshot.now + self._config.apps.stable_after / 2)

    def _reconcile(self, snapshot: Snapshot, incident: AppIncident) -> None:
        decision = self._decide(snapshot, incident)
        self._writes.run_again_at(decision.requeue_at)
        self._note_error(decision.stored, decision.error)
        acts = decision.patch or decision.account is not snapshot.account
        if acts:
            lane = (
                Lane.RETRY
                if decision.patch and decision.patch_result and decision.patch_result.error
                else Lane.ACTION
            )
        else:
            lane = Lane.CLOSE if decision.status.closed_at else Lane.ROUTINE
        if decision.incident == incident and not acts:
            self._forget_report(incident)
        elif self._writes.allows(lane, incident.name):
            with self._step(lane, incident.name):
                self._act(snapshot, decision)

    def _decide(self, snapshot: Snapshot, incident: AppIncident) -> Decision:
        """Ask the policy, and read the sync windows only if it needs them."""
        decision = rules.decide(snapshot, incident, self._results.get(incident.name))
        if not decision.needs_windows:
            return decision
        try:
            windows = self._argo.sync_windows(snapshot.observations[incident.target_uid].app, snapshot.now)
        except ApiError:
            raise  # the API server does not answer, which is no fault of this incident
        except Exception as error:
            return rules.hold_for_error(decision, error)
        return rules.decide(snapshot, incident, decision.patch_result, windows)

    def _act(self, snapshot: Snapshot, decision: Decision) -> None:
        """Write the budget, then the incident, then the Application: a crash in between repeats nothing."""
        incident = decision.stored
        if decision.account is not snapshot.account and not self._store_account(snapshot, decision.account):
            decision = self._decide(snapshot, incident)  # the snapshot now says that nothing can be charged
        if decision.incident != incident:
            incident = self._store_incident(snapshot, decision.incident)
        self._forget_report(incident)
        if decision.patch:
            result = self._argo.carry_out(decision.patch, incident, snapshot.now)
            # The wait for a retry counts from the failure, which may have taken a whole timeout.
            self._results[incident.name] = replace(result, at=self._clock()) if result.error else result
            self._writes.run_again_at(snapshot.now + SOON)

    def _forget_report(self, incident: AppIncident) -> None:
        """Drop the last patch's result once it is recorded, unless the incident still shows its error."""
        result = self._results.get(incident.name)
        if result and not (result.error and incident.status.message == result.error):
            del self._results[incident.name]

    def _undo_stray_marks(self, snapshot: Snapshot) -> None:
        """Undo each suspension whose incident was deleted, and unmark each app whose pause was reverted."""
        apps = (each.app for each in snapshot.current_observations())
        for app in (each for each in apps if each.marked and each.covered):
            incident = snapshot.open_incident(app.uid)
            owed = incident and (incident.status.owes_self_heal or incident.unreadable)
            if not (owed or self._config.dry_run) and self._writes.allows(Lane.ROUTINE, app.uid):
                with self._step(Lane.ROUTINE, app.uid):
                    self._argo.undo_mark(app)
