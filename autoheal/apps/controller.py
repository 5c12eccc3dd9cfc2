"""The app controller: observe, decide, record the intent, act. All rules are in rules.py."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from autoheal.apps import rules
from autoheal.apps.argocd.app import App
from autoheal.apps.argocd.client import Argo
from autoheal.apps.decision import Decision, PatchKind, PatchResult
from autoheal.apps.patcher import AppPatcher
from autoheal.apps.snapshot import Observation, Snapshot, observe
from autoheal.budget import account as accounts
from autoheal.budget.store import BudgetStore
from autoheal.clock import Clock
from autoheal.config.model import Config
from autoheal.kube.cache import Cache
from autoheal.kube.errors import ApiError
from autoheal.reconcile.controller import Controller
from autoheal.reconcile.runner import NotCurrent
from autoheal.reconcile.workers import Workers
from autoheal.reconcile.writes import Lane
from autoheal.records.app_incident import AppIncident


class AppController(Controller[AppIncident]):
    """Runs on a thread of its own, so a slow Argo CD delays only apps. A slow patch delays only its app."""

    def __init__(
        self,
        config: Config,
        argo: Argo,
        incidents: Cache[AppIncident],
        budget: BudgetStore,
        workers: Workers[PatchResult],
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
        self._patcher = AppPatcher(workers, self._writes)

    def run_pass(self) -> datetime | None:
        self._patcher.begin_pass(self._clock())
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
            if not (incident.unreadable or self._patcher.is_running(incident.target_uid)):
                self._reconcile(snapshot, incident)
        self._note_look(snapshot)
        strays = self._undo_stray_marks(snapshot)
        self._patcher.end_pass({*map(_owner, waiting), *strays}, snapshot.now)
        self._prune(snapshot)
        self.problem = next((each.error for each in self._patcher.results.values() if each.error), "")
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
        if decision.patch or decision.account is not snapshot.account:
            lane = Lane.ACTION
        else:
            lane = Lane.CLOSE if decision.status.closed_at else Lane.ROUTINE
        if decision.incident == incident and decision.account is snapshot.account:
            self._follow_up(snapshot, decision, incident)  # there is nothing to write first
        elif self._writes.allows(lane, incident.name):
            with self._step(lane, incident.name):
                self._act(snapshot, decision)

    def _decide(self, snapshot: Snapshot, incident: AppIncident) -> Decision:
        """Ask the policy, and read the sync windows only if it needs them."""
        decision = rules.decide(snapshot, incident, self._patcher.results.get(_owner(incident)))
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
        self._follow_up(snapshot, decision, incident)

    def _follow_up(self, snapshot: Snapshot, decision: Decision, incident: AppIncident) -> None:
        """Start the decision's patch, now that the stored `incident` records it."""
        self._forget_report(incident)
        if decision.patch:
            job = partial(self._argo.carry_out, decision.patch, incident, snapshot.now)
            self._patcher.send(incident.target_uid, _owner(incident), decision.patch, job, snapshot.now)

    def _forget_report(self, incident: AppIncident) -> None:
        """Drop the last patch's result once it is recorded, unless it is still shown or a heal needs it."""
        result = self._patcher.results.get(_owner(incident))
        if result and not (result.admits_heal or (result.error and incident.status.message == result.error)):
            del self._patcher.results[_owner(incident)]

    def _undo_stray_marks(self, snapshot: Snapshot) -> list[str]:
        """Undo each suspension whose incident was deleted, and unmark each app whose pause was reverted.

        Return the UIDs of those apps.
        """
        strays = [each.app for each in snapshot.current_observations() if _has_stray_mark(snapshot, each.app)]
        for app in strays:
            last = self._patcher.results.get(app.uid)
            if last and (due := last.retry_at(snapshot.now)):
                self._writes.run_again_at(due)
            else:
                job = partial(self._argo.undo_mark, app, snapshot.now)
                self._patcher.send(app.uid, app.uid, PatchKind.RESTORE, job, snapshot.now)
        return [app.uid for app in strays]


def _has_stray_mark(snapshot: Snapshot, app: App) -> bool:
    if not (app.marked and app.covered) or snapshot.config.dry_run:
        return False
    incident = snapshot.open_incident(app.uid)
    return not (incident and (incident.status.owes_self_heal or incident.unreadable))


def _owner(incident: AppIncident) -> str:
    """Return the key of the incident's patch results. Its name would not do: a later one can have it too."""
    return incident.metadata.uid or ""
