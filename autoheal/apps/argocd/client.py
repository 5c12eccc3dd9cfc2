"""Makes the requests that list and patch Argo CD's Applications."""

import logging
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from autoheal.apps.argocd import patches, schema
from autoheal.apps.argocd.app import EVERY_APP, App, parse_app, summarize
from autoheal.apps.argocd.application import Application
from autoheal.apps.argocd.projects import read_windows
from autoheal.apps.decision import PatchKind, PatchResult
from autoheal.config.apps import Apps
from autoheal.errors import Failure
from autoheal.kube.cache import Cache
from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError, retry_on_conflict
from autoheal.kube.resources import APPLICATIONS
from autoheal.records.app_incident import AppIncident, IncidentApp
from autoheal.records.base import clip

log = logging.getLogger(__name__)

PROJECT_IS_CURRENT_FOR = timedelta(seconds=2)
PATCH_TIMEOUT_SECONDS = 40.0  # longer than any webhook may take, so that the API server's answer names it
MakePatch = Callable[[Application], Json | None]


class Argo:
    """The controller's access to Argo CD. `remote` returns a client for its cluster, or raises a Failure."""

    def __init__(
        self,
        config: Apps,
        local: Client,
        remote: Callable[[], Client | None],
        caches: Mapping[str, Cache[App]],
    ) -> None:
        self.caches = caches  # by namespace; empty while apps are switched off
        self._config = config
        self._local = local
        self._remote = remote
        self._windows: dict[tuple[str, str], tuple[datetime, list[Json]]] = {}
        self._logged_problems: set[str] = set()

    def carry_out(self, kind: PatchKind, incident: AppIncident, now: datetime) -> PatchResult:
        """Send an incident's patch. It can take as long as an admission webhook does."""
        app, heal, dry_run = incident.spec.app, incident.status.last_heal, kind is PatchKind.REHEARSE
        make: MakePatch = {
            PatchKind.HEAL: partial(self._heal, incident, heal.request_id if heal else ""),
            PatchKind.REHEARSE: partial(self._heal, incident, "dry-run"),
            PatchKind.SUSPEND: partial(patches.suspend, incident=incident.name),
            PatchKind.RESTORE: partial(patches.restore, was_annotated=incident.status.annotated),
        }[kind]
        try:
            patch = patch_application(self._cache_for(app), app.name, app.uid, make, dry_run=dry_run)
        except Failure as error:
            if kind is PatchKind.RESTORE:
                return PatchResult(kind, now, error=clip(explain_failed_restore(app, error)))
            aim = "switch selfHeal off" if kind is PatchKind.SUSPEND else "start a heal"
            in_doubt = kind is PatchKind.HEAL and not self._shows_outcome(app, error)
            message = clip(f"Cannot {aim} for {incident.target}: {error}.")
            return PatchResult(kind, now, error=message, in_doubt=in_doubt)
        return PatchResult(kind, now, applied="spec" in patch or "operation" in patch)

    def undo_mark(self, app: App, now: datetime) -> PatchResult:
        try:
            patch_application(self.caches[app.namespace], app.name, app.uid, patches.restore)
        except Failure as error:
            message = clip(f"Cannot remove autoheal's pause from {app.target}: {error}.")
            self._warn_once(message)
            return PatchResult(PatchKind.RESTORE, now, error=message)
        return PatchResult(PatchKind.RESTORE, now)

    def sync_windows(self, app: App, now: datetime) -> list[Json]:
        """Return the sync windows of the app's project. They are read again after a short time."""
        cached = self._windows.get(app.project)
        if cached and abs(now - cached[0]) < PROJECT_IS_CURRENT_FOR:
            return cached[1]
        found = read_windows(self.caches[app.namespace].client, *app.project)
        if found.problem:
            self._warn_once(f"some sync windows are left to Argo CD to enforce: {found.problem}")
        self._windows[app.project] = now, found.windows
        return found.windows

    def _warn_once(self, problem: str) -> None:
        if problem not in self._logged_problems:
            self._logged_problems.add(problem)
            log.warning("%s", problem)

    def _shows_outcome(self, app: IncidentApp, error: Failure) -> bool:
        """Read the app again after a failed patch. Tell whether the cache now shows what came of it."""
        if isinstance(error, ApiError) and not error.status:  # the API server may still be working on it
            return False
        try:
            self._cache_for(app).fetch(app.name)
        except Failure:
            return False
        return True

    def _cache_for(self, app: IncidentApp) -> Cache[App]:
        if app.namespace in self.caches and app.remote == bool(self._config.kubeconfig):
            return self.caches[app.namespace]
        remote = self._remote() if app.remote else None
        return applications_in(client_for(app, self._local, remote), app.namespace)

    def _heal(self, incident: AppIncident, request_id: str, application: Application) -> Json | None:
        """Make the patch only if no sync has come since the intent, so that a retry cannot heal twice."""
        app, status = summarize(application, self._config), incident.status
        untouched = app.operation and app.operation.identity == status.counted.operation
        return patches.heal(application, request_id) if app.mode and app.drifted and untouched else None


def applications_in(client: Client, namespace: str, config: Apps = EVERY_APP, **options: Any) -> Cache[App]:
    """Make a cache of one namespace's apps. It sends no request until it is listed."""
    return Cache(
        client,
        APPLICATIONS,
        partial(parse_app, config=config),
        namespace=namespace,
        params={"limit": schema.PAGE_SIZE},
        schema=schema.ApplicationPage,
        **options,
    )


def list_applications(client: Client, namespace: str) -> Iterator[Json]:
    """List the raw Applications of one namespace, or of all if `namespace` is empty."""
    path = APPLICATIONS.path(namespace=namespace)
    return client.items(path, {"limit": schema.PAGE_SIZE}, schema.ApplicationPage)


def patch_application(
    apps: Cache[App], name: str, uid: str, make: MakePatch, *, dry_run: bool = False
) -> Json:
    """Read the app, patch it and return the patch. It is empty if the app is gone or needs no change."""

    def write() -> Json:
        raw = apps.fetch(name)
        patch = make(Application(raw)) if raw and raw["metadata"]["uid"] == uid else None
        if patch:
            apps.patch(name, patch, timeout=PATCH_TIMEOUT_SECONDS, dry_run=dry_run)
        return patch or {}

    return retry_on_conflict(write)


def client_for(app: IncidentApp, local: Client, remote: Client | None) -> Client:
    if not app.remote:
        return local
    if remote is None:
        raise Failure("its Argo CD runs in another cluster, and no kubeconfig for that is given")
    return remote


def explain_failed_restore(app: App | IncidentApp, error: Failure) -> str:
    target = f"app/{app.namespace}/{app.name}"
    by_hand = (
        f"kubectl -n {app.namespace} patch applications.argoproj.io {app.name} --type merge "
        """-p '{"spec":{"syncPolicy":{"automated":{"selfHeal":true}}}}'"""
    )
    if isinstance(error, ApiError) and error.status == 403:
        return (
            f"The selfHeal of {target} stays off, because patching Applications is forbidden. "
            f"Grant get and patch on them (the chart does with apps.enabled: true), or run `{by_hand}`."
        )
    return f"The selfHeal of {target} stays off: {error}. To switch it on, run `{by_hand}`."
