"""Define the `apps` section."""

import re
from datetime import timedelta
from typing import Self

from pydantic import Field, field_validator, model_validator

from autoheal.config.budget import Budget
from autoheal.config.selector import Selector
from autoheal.config.types import Backoff, Contradiction, LabelSelector, Period, Section

ANY_DESTINATION = "*"


class AppBackoff(Backoff):
    duration: Period = timedelta(seconds=5)
    """The wait after the first heal that failed."""
    max_duration: Period = timedelta(minutes=1)
    """The longest wait."""


class AppRetry(Section):
    limit: int = Field(default=3, ge=0, le=20)
    """The app is paused when more heals than this fail in a row."""
    backoff: AppBackoff = AppBackoff()
    """The waits between the heals of a Managed app. An Observed app uses Argo CD's own backoff."""


class Apps(Section):
    enabled: bool = False
    """Whether Argo CD's self-heal comes under the budget. It needs the right to patch Applications."""
    kubeconfig: str = ""
    """A kubeconfig file for Argo CD's cluster, if that is another cluster."""
    namespaces: tuple[str, ...] = ("argocd",)
    """The namespaces of the Applications."""
    destinations: tuple[str, ...] = ("https://kubernetes.default.svc", "in-cluster")
    """The server URLs or names that mean this cluster to Argo CD. "*" is any."""
    selector: LabelSelector = Selector()
    """A label selector: which Applications are covered."""
    stable_after: Period = timedelta(minutes=10)
    """A heal succeeds if no drift returns for this long. Keep it above Argo CD's longest backoff (5m)."""
    retry: AppRetry = AppRetry()

    @field_validator("namespaces")
    @classmethod
    def _are_names(cls, namespaces: tuple[str, ...]) -> tuple[str, ...]:
        for name in namespaces:
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise ValueError(f"{name!r} is not a namespace's name: list each one in full, like argocd")
        return tuple(dict.fromkeys(namespaces))

    @model_validator(mode="after")
    def _covers_something(self) -> Self:
        for key in ("namespaces", "destinations"):
            if self.enabled and not getattr(self, key):
                raise Contradiction(key, "is empty, so no app is covered: list one, or leave the key out")
        if self.enabled and self.kubeconfig and "destinations" not in self.model_fields_set:
            raise Contradiction(
                "destinations",
                "by default means the cluster that Argo CD runs in: with kubeconfig, "
                "list the URL or name that this cluster has there",
            )
        return self

    def covers_destination(self, server: str, name: str) -> bool:
        listed = {each.rstrip("/") for each in self.destinations} - {""}
        return bool(listed & {ANY_DESTINATION, server.rstrip("/"), name})


def check_sharing(budget: Budget, unused: set[str], *, with_nodes: bool) -> None:
    """Check that each loop can afford its actions, whatever the apps have spent."""
    limit, costs = budget.limit_for(0), budget.costs
    share = budget.app_limit(limit)
    if costs.app_heal > share:
        raise Contradiction(
            "budget.costs.appHeal",
            f"{costs.app_heal} is above the apps' share of {share} points: "
            "lower it, or raise budget.appShare or budget.limit",
        )
    for key, cost in budget.costs_in_use(unused).items():
        if with_nodes and key != "appHeal" and cost > limit - share:
            raise Contradiction(
                f"budget.costs.{key}",
                f"{cost} is above the {limit - share} points that apps leave for nodes: "
                "lower it or budget.appShare, or raise budget.limit",
            )
