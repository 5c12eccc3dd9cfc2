"""The small part of an Application that the controller caches. A refresh with no news leaves it equal."""

import sys
from dataclasses import dataclass

from autoheal.apps.argocd.application import Application
from autoheal.apps.argocd.operation import Operation, names_of
from autoheal.apps.argocd.parents import Parent, parent_of
from autoheal.config.apps import ANY_DESTINATION, Apps
from autoheal.kube.client import Json
from autoheal.records.app_incident import Counted, Mode

EVERY_APP = Apps(destinations=(ANY_DESTINATION,))


@dataclass(frozen=True, slots=True, kw_only=True)
class App:
    namespace: str
    name: str
    uid: str
    covered: bool  # by the config's selector and destinations
    deleting: bool
    automated: bool
    self_heal: bool
    annotated: bool  # it has the annotation that makes an app Managed
    marked: bool  # it has the annotation that we add when we suspend selfHeal
    parent: Parent | None
    project: tuple[str, str]  # its namespace and name
    destination: tuple[str, ...]  # server, name, namespace
    sync_status: str
    revisions: tuple[str, ...]  # the ones that it should be at
    sources: str  # a digest
    drifted: tuple[str, ...]  # empty unless the difference is drift, rather than a deploy that is due
    compared: bool  # Argo CD has compared it since its last operation ended, to the second
    operation: Operation | None

    @property
    def target(self) -> str:
        return f"app/{self.namespace}/{self.name}"

    @property
    def eligible(self) -> bool:
        return self.covered and self.automated and not self.deleting

    @property
    def healing(self) -> bool:
        return bool(self.operation and self.operation.is_heal and not self.operation.ended)

    @property
    def mode(self) -> Mode | None:
        if not self.eligible:
            return None
        return Mode.OBSERVED if self.self_heal else Mode.MANAGED if self.annotated else None

    def heals_since(self, counted: Counted) -> int:
        """Count the heals that have ended since. Argo CD's own counter shows those that we missed."""
        last = self.operation
        if not (last and last.is_heal) or last.identity == counted.operation:
            return 0
        # A counter that has gone down was cleared in between, as by a full sync.
        before = counted.attempts if last.attempts >= counted.attempts else 0
        started = max(1, last.attempts - before) if last.self_heal else 1
        return started if last.ended else started - 1

    def counted_after(self, counted: Counted) -> Counted:
        """Return `counted`, moved past the heals that have ended since."""
        last = self.operation
        if last and last.ended:
            return last.counted
        return counted.replace(attempts=last.attempts - 1) if last and self.heals_since(counted) else counted


def parse_app(raw: Json, config: Apps = EVERY_APP) -> App:
    try:
        return summarize(Application(raw), config)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it is not an Application as Argo CD writes them ({error})") from error


def summarize(app: Application, config: Apps = EVERY_APP) -> App:
    selected = config.selector.matches(app.metadata.get("labels") or {})
    return App(
        namespace=sys.intern(app.namespace),
        name=app.name,
        uid=app.metadata["uid"],
        covered=selected and config.covers_destination(app.server, app.cluster),
        deleting=bool(app.metadata.get("deletionTimestamp")),
        automated=app.auto_sync and not app.skipped,
        self_heal=app.self_heal,
        annotated=app.annotated,
        marked=app.marked,
        parent=parent_of(app.metadata),
        project=(
            app.status.get("controllerNamespace") or app.namespace,
            app.spec.get("project") or "default",
        ),
        destination=tuple(map(sys.intern, (app.server, app.cluster, app.default_namespace))),
        sync_status=sys.intern(app.sync or "Unknown"),
        revisions=app.revisions,
        sources=app.sources_digest,
        drifted=names_of(app.drifted),
        compared=(app.status.get("reconciledAt") or "") >= (app.operation_state.get("finishedAt") or ""),
        operation=app.operation,
    )
