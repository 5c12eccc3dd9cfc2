"""Give a command its connection to the cluster, and read only the records that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from autoheal.budget.store import BudgetStore
from autoheal.diagnosis.leader import Leader, read_leader
from autoheal.errors import Failure
from autoheal.kube import records
from autoheal.kube.cache import Cache
from autoheal.kube.client import Client, Json
from autoheal.kube.connect import connect
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import SELF_REVIEWS
from autoheal.records.app_incident import AppIncident
from autoheal.records.base import Signed, clip
from autoheal.records.incident import NodeIncident, Phase
from autoheal.records.targets import Target

AnyIncident = TypeVar("AnyIncident", NodeIncident, AppIncident)
Tell = Callable[[str], None]  # shows one line to the person


@dataclass(frozen=True)
class Cluster:
    """A Cluster connects at its first use, so a bad argument is reported before any request."""

    kubeconfig: str | None
    context: str | None
    namespace: str | None

    @cached_property
    def client(self) -> Client:
        return connect(self.kubeconfig, self.context)

    @cached_property
    def budget(self) -> BudgetStore:
        return BudgetStore.read(self.client)

    def incidents_of(self, node: str, *, with_closed: bool = False) -> Cache[NodeIncident]:
        """Read a node's incidents. They are found in the API server's cache, as `status` finds them."""
        return self._incidents_where(
            lambda row: row["Node"] == node and (with_closed or not row.get("Closed"))
        )

    def failed_incidents_of(self, pool: str) -> Cache[NodeIncident]:
        return self._incidents_where(
            lambda row: (row["Pool"], row["Phase"]) == (pool, Phase.FAILED), current=True
        )

    def _incidents_where(
        self, is_wanted: Callable[[Json], bool], *, current: bool = False
    ) -> Cache[NodeIncident]:
        cache = records.incident_cache(self.client, NodeIncident)
        cache.fetch_all(
            row["Name"] for row in self.client.table(cache.path, current=current) if is_wanted(row)
        )
        return cache

    @cached_property
    def app_incidents(self) -> Cache[AppIncident]:
        return records.listed(self.client, AppIncident)

    @cached_property
    def leader(self) -> Leader:
        return read_leader(self.client, self.budget.current(), self.namespace)

    @cached_property
    def user(self) -> str:
        """Return the person's Kubernetes user name. It is empty if the API server does not tell it."""
        try:
            return clip(self.client.create(SELF_REVIEWS.path(), {})["status"]["userInfo"]["username"])
        except (ApiError, KeyError):
            return ""

    def signed(self, reason: str) -> Signed:
        return Signed(by=self.user, reason=reason)

    def now(self) -> datetime:
        """Return the API server's time, which the controller uses too. The budget's read sets it."""
        return self.budget.cache.client.clock()

    def open_incidents_of(self, app: Target) -> list[AppIncident]:
        return [it for it in self.app_incidents.view().items if it.is_open and it.target == str(app)]


def edit_spec(cache: Cache[AnyIncident], incident: AnyIncident, **changes: Any) -> None:
    """Store a person's request in an incident's spec, which the controller watches."""

    def edited(latest: AnyIncident) -> AnyIncident:
        if not latest.is_open:
            raise Failure(f"the incident of {incident.target} has just closed: see `autoheal history`")
        return latest.replace(spec=latest.spec.replace(**changes))

    records.update(cache, lambda: cache.get(incident.name) or incident, edited)
