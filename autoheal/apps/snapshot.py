"""What one pass of the app controller decides on: the records, and an observation of each app."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from autoheal.apps.argocd.app import App
from autoheal.budget import breaker
from autoheal.config.model import Config
from autoheal.reconcile import snapshot
from autoheal.records.app_incident import AppIncident, Counted
from autoheal.records.budget import Account, HealBudget, Loop

# An app still reads OutOfSync for a moment after the sync that fixed it.
SETTLE_AFTER_SYNC = timedelta(seconds=3)
_NOTHING_COUNTED = Counted()


@dataclass(slots=True)
class Observation:
    """An app, and what it has done while we watched. A restart loses this, which only delays a decision."""

    app: App
    counted: Counted  # the heals up to this operation are charged, or are not ours to charge
    was_synced: bool = False  # since its last operation
    healed_in_vain: bool = False  # a heal has ended, and the app has not been Synced since
    all_counted_at: datetime | None = None  # our last look that left no heal to count
    drift_noticed_at: datetime | None = None
    drift_confirmed_at: datetime | None = None

    def is_drifting(self, now: datetime) -> bool:
        return self.drift_confirmed_at is not None and now >= self.drift_confirmed_at

    @property
    def uncounted_heals(self) -> int:
        return self.app.heals_since(self.counted)

    def mark_counted(self) -> None:
        self.healed_in_vain |= bool(self.uncounted_heals) and not self.was_synced
        self.counted = self.app.counted_after(self.counted)

    def update(self, app: App, now: datetime) -> None:
        if app.operation != self.app.operation:
            self.was_synced, self.drift_confirmed_at = False, None
        self.app = app
        self.was_synced |= app.sync_status == "Synced"
        self.healed_in_vain &= not self.was_synced
        # Our own heal was charged before it began, even if its incident has closed since.
        if app.operation and app.operation.request_id:
            self.mark_counted()
        if not (app.drifted and (self.was_synced or app.compared)):
            self.drift_confirmed_at = None
        elif self.drift_confirmed_at is None:
            self.drift_noticed_at = now
            self.drift_confirmed_at = now if self.was_synced else now + SETTLE_AFTER_SYNC


def observe(
    before: Mapping[str, Observation], apps: Iterable[App], namespaces: Collection[str], now: datetime
) -> dict[str, Observation]:
    """Update the observations from all the apps in `namespaces`, and keep those of other namespaces."""
    found = {uid: each for uid, each in before.items() if each.app.namespace not in namespaces}
    for app in apps:
        found[app.uid] = observation = before.get(app.uid) or _first_observation(app, now)
        if observation.app is not app:
            observation.update(app, now)
        elif observation.drift_noticed_at and now < observation.drift_noticed_at:  # the clock was set back
            observation.drift_noticed_at = observation.drift_confirmed_at = None
            observation.update(app, now)
    return found


def _first_observation(app: App, now: datetime) -> Observation:
    operation, counted = app.operation, _NOTHING_COUNTED
    if operation and operation.ended:
        counted = operation.counted
    elif operation:  # only the heal that is under way is still to be charged
        counted = Counted(attempts=max(0, operation.attempts - 1))
    observation = Observation(app, counted)
    observation.update(app, now)
    return observation


class Snapshot(snapshot.Snapshot[AppIncident]):
    def __init__(
        self,
        config: Config,
        now: datetime,
        observations: Mapping[str, Observation],
        incidents: Iterable[AppIncident],
        budget: HealBudget,
        *,
        limit: int,
        readable: Collection[str],
    ) -> None:
        self.observations = observations  # by the app's UID
        self.readable = readable  # the namespaces whose observations are current
        self.last_release_at: datetime | None = None  # when any app was last released from a hold
        super().__init__(config, now, incidents, budget, limit)

    def put(self, incident: AppIncident) -> None:
        super().put(incident)
        if self.is_own(incident) and (at := incident.status.let_go_at) and at <= self.now:
            self.last_release_at = max(at, self.last_release_at or at)

    def current_observations(self) -> Iterable[Observation]:
        return (each for each in self.observations.values() if each.app.namespace in self.readable)

    def without_lost_trial(self) -> Account:
        """Give up a trial whose incident or app cannot be read, or the breaker would wait for it for ever."""
        trial = breaker.trial_of(self.account.breaker, Loop.APPS)
        incident = self.incidents.get(trial or "")
        goes_on = incident and self.is_active(incident) and incident.spec.app.namespace in self.readable
        if not trial or goes_on:
            return self.account
        return breaker.give_up_trial(self.account, self.config.budget, Loop.APPS, trial, self.now)
