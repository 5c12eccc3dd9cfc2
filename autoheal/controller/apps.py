"""Runs the app controller while this replica leads. It has its own threads, so Argo CD delays no node."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cached_property

from prometheus_client.core import Metric

from autoheal.apps.argocd.app import App
from autoheal.apps.argocd.client import Argo, applications_in
from autoheal.apps.controller import AppController
from autoheal.budget.store import BudgetStore
from autoheal.config.model import Config
from autoheal.errors import Failure
from autoheal.kube.cache import Cache
from autoheal.kube.client import Client
from autoheal.kube.connect import connect
from autoheal.kube.lease import Leadership
from autoheal.kube.records import incident_cache
from autoheal.kube.reflector import Reflector
from autoheal.reconcile.runner import STALLED_AFTER_SECONDS, Runner
from autoheal.reconcile.workers import Workers
from autoheal.records.app_incident import AppIncident, Mode
from autoheal.records.leader import AppsStatus
from autoheal.telemetry.apps import app_gauges, app_incident_changed
from autoheal.telemetry.reporter import Reporter

log = logging.getLogger(__name__)

RETRY_KUBECONFIG_AFTER = timedelta(seconds=30)


def configured_status(config: Config) -> AppsStatus:
    apps = config.apps
    return AppsStatus(enabled=apps.enabled, namespaces=apps.namespaces, remote=bool(apps.kubeconfig))


class AppManager:
    """Owns the app caches. With apps off it still watches incidents, to restore a suspended selfHeal."""

    def __init__(
        self,
        config: Config,
        client: Client,
        leadership: Leadership,
        budget: BudgetStore,
        reporter: Reporter,
        on_news: Callable[[], None],
    ) -> None:
        self._config = config
        self._client = client
        self._leadership = leadership
        self._reporter = reporter
        self._on_news = on_news
        self._runner = Runner("apps", client.clock)
        self._stopped = False
        self._kubeconfig_problem = ""
        self._caches: dict[str, Cache[App]] = {}
        self._app_reflectors: dict[str, Reflector] = {}
        self.incidents = incident_cache(client, AppIncident, on_change=self._incident_changed)
        self._incident_reflector = Reflector(self.incidents, self.wake)
        self._controller = AppController(
            config,
            Argo(config.apps, client, lambda: self._remote, self._caches),
            self.incidents,
            budget,
            Workers(self.wake),
            clock=client.clock,
            ask_for_list=lambda namespace: self._app_reflectors[namespace].refresh(),
        )

    def start(self) -> None:
        self._incident_reflector.start()
        self._runner.start(self)

    def stop(self) -> None:
        self._stopped = True
        self._runner.stop(finish=False)
        for reflector in self._reflectors():
            reflector.stop()

    def wake(self) -> None:
        self._runner.wake()

    def refresh(self) -> None:
        for reflector in self._reflectors():
            reflector.refresh()

    def run_pass(self) -> datetime | None:
        if self._config.enabled and self._config.apps.enabled and not self._caches:
            self._watch_applications()
        retry = self._client.clock() + RETRY_KUBECONFIG_AFTER if self._kubeconfig_problem else None
        return min(filter(None, (self._controller.run_pass(), retry)), default=None)

    def finish(self) -> None:
        self._controller.finish()

    @property
    def stalled(self) -> bool:
        """Whether the controller hangs. A slow Argo CD does not count: a restart would delay nodes."""
        waited = abs(self._client.clock() - self._controller.last_step_at)  # the clock can be set back
        return self._runner.stalled and waited.total_seconds() > STALLED_AFTER_SECONDS

    def status(self) -> AppsStatus:
        modes: Counter[Mode | None] = Counter()
        if snapshot := self._controller.snapshot:
            for app in (each.app for each in snapshot.current_observations()):
                incident = snapshot.open_incident(app.uid)
                modes[incident.status.mode if incident else app.mode] += 1
        problems = (
            self._kubeconfig_problem,
            *(each.problem for each in self._reflectors()),
            self._controller.problem,
        )
        return configured_status(self._config).replace(
            observed=modes[Mode.OBSERVED],
            managed=modes[Mode.MANAGED],
            problem=next(filter(None, problems), ""),
        )

    def gauges(self) -> Iterator[Metric]:
        return app_gauges(self.incidents.view().items)

    @cached_property
    def _remote(self) -> Client | None:
        """The client for Argo CD's cluster. Never use it on the main thread: logging in may be slow."""
        kubeconfig = self._config.apps.kubeconfig
        return connect(kubeconfig).leader_guarded(self._may_write) if kubeconfig else None

    def _may_write(self) -> bool:
        return self._leadership.holds() and not self._stopped

    def _watch_applications(self) -> None:
        try:
            client = self._remote or self._client
        except Failure as error:
            if not self._kubeconfig_problem:
                log.warning("apps.kubeconfig: %s", error)
            self._kubeconfig_problem = f"apps.kubeconfig: {error}"
            return
        self._kubeconfig_problem = ""
        for namespace in self._config.apps.namespaces:
            cache = applications_in(client, namespace, self._config.apps, on_change=self._app_changed)
            self._app_reflectors[namespace] = reflector = Reflector(cache, self.wake)
            self._caches[namespace] = cache
            reflector.start()
            if self._stopped:
                reflector.stop()

    def _reflectors(self) -> list[Reflector]:
        return [self._incident_reflector, *self._app_reflectors.values()]

    def _app_changed(self, old: App | None, new: App | None) -> None:
        if old != new:  # most updates are comparisons that found nothing new
            self.wake()

    def _incident_changed(self, old: AppIncident | None, new: AppIncident | None) -> None:
        app_incident_changed(self._reporter, old, new)
        self._on_news()
        self.wake()
