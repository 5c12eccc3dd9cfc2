"""Lists the Applications that the user may read."""

from collections.abc import Callable
from typing import TypeVar

from autoheal.apps.argocd.application import Application
from autoheal.config.apps import Apps
from autoheal.diagnosis.leader import Leader
from autoheal.diagnosis.snapshot import Gaps
from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import APPLICATIONS
from autoheal.records.leader import AppsStatus

T = TypeVar("T")
# Thousands of Applications would take 100 MiB. So each reader returns only the part that it needs, or None.
Take = Callable[[Application], T | None]

ELSEWHERE = "Argo CD runs in another cluster: give that one's --context to read its Applications"
_DEFAULTS = Apps()


def read_application(raw: Json, server: str) -> Application:
    """Read an Application, and note whether it deploys to the cluster at `server`."""
    app = Application(raw)
    app.local = (app.server or app.cluster).rstrip("/") in (*_DEFAULTS.destinations, server)
    return app


def related_apps(client: Client, leader: Leader | None, gaps: Gaps, take: Take[T]) -> list[T]:
    """List the Applications for an answer that can do without them."""
    apps_are_off = bool(leader and leader.status and not leader.status.apps.enabled)

    def read() -> list[T]:
        try:
            return list_apps(client, leader, gaps, take)
        except ApiError as error:
            # There may be no Argo CD at all, so nobody is told to grant a right to its objects.
            if apps_are_off and error.status == 403:
                return []
            raise

    return gaps.read("Applications", read) or []


def list_apps(client: Client, leader: Leader | None, gaps: Gaps, take: Take[T]) -> list[T]:
    """List the Applications, if there is an Argo CD. Many users may list only those in its namespace."""
    reported = leader.status.apps if leader and leader.status else AppsStatus()
    if reported.remote:
        gaps.note("Applications", ELSEWHERE)

    def listed(namespace: str) -> list[T]:
        path = APPLICATIONS.path(namespace=namespace)
        return list_cached(client, path, Json, lambda raw: take(read_application(raw, client.server)))

    try:
        return listed("")
    except ApiError as error:
        if error.not_found:
            return []
        if error.status != 403:
            raise
    namespaces = reported.namespaces or _DEFAULTS.namespaces
    found = [app for each in namespaces for app in listed(each)]
    gaps.note("Applications", f"this user may list only those in {', '.join(namespaces)}")
    return found
