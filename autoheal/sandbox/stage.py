"""Run all parts of the sandbox together, for `autoheal demo` and `autoheal sandbox`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from autoheal.config.model import Config
from autoheal.kube.client import Json
from autoheal.kube.resources import DEPLOYMENTS
from autoheal.records.crds import definitions
from autoheal.sandbox import argo as argo_cd
from autoheal.sandbox import programs
from autoheal.sandbox.argo import Argo
from autoheal.sandbox.control_plane import ControlPlane
from autoheal.sandbox.controller_process import ControllerProcess
from autoheal.sandbox.fleet import Fleet
from autoheal.sandbox.jobs import install_templates
from autoheal.sandbox.narrator import Narrator
from autoheal.sandbox.processes import wait_for
from autoheal.sandbox.storage import STORAGE_CLASS, STORAGE_CLASSES
from autoheal.sandbox.workloads import deployment, ready_pods

T = TypeVar("T")

MACHINES = 6
WORKLOAD = "web"
_ZONES = ("zone-a", "zone-b", "zone-c")
_TOLERATION_SECONDS = 8  # Kubernetes' default is 5 minutes


@dataclass(frozen=True)
class Stage:
    plane: ControlPlane
    fleet: Fleet
    controller: ControllerProcess
    narrator: Narrator
    argo: Argo | None = None

    def tick(self) -> None:
        """Print what is new, and fail if a program has died."""
        self.narrator.catch_up()
        for part in (self.plane, self.controller, self.argo):
            if part:
                part.check_alive()

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() >= end, "a pause to end", timeout=seconds + 60)

    def wait_for(self, probe: Callable[[], T | None], what: str, timeout: float = 60) -> T:
        """Wait for the probe's first true result, and keep printing the timeline meanwhile."""

        def tick_and_probe() -> T | None:
            result = probe()
            self.tick()
            return result

        return wait_for(tick_and_probe, what, timeout)


@contextmanager
def open_stage(
    config: Callable[[str], Json],
    *,
    with_argo: bool,
    progress: Callable[[str], None],
    job_deadline_seconds: int | None = None,
) -> Iterator[Stage]:
    """Start machines in three zones that run one Deployment, and the controller.

    `config` makes the controller's config from the URL of the simulated cloud. Each Job template that it
    names is made.
    """
    programs.require_extra()
    programs.kubernetes()
    if with_argo:
        argo_cd.install()
    with ExitStack() as stack:
        progress("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler")
        plane = stack.enter_context(ControlPlane())
        plane.install_crds(definitions())
        fleet = stack.enter_context(Fleet(plane))
        _populate(plane, fleet)
        settings = config(fleet.url)
        install_templates(plane, Config.model_validate(settings), job_deadline_seconds)
        progress("Starting Argo CD and autoheal" if with_argo else "Starting autoheal")
        argo = stack.enter_context(Argo(plane)) if with_argo else None
        controller = stack.enter_context(ControllerProcess(plane, settings))
        controller.wait_ready()
        wait_for(lambda: len(ready_pods(plane.client, WORKLOAD)) == MACHINES, "the pods to run")
        yield Stage(plane, fleet, controller, stack.enter_context(Narrator(plane.client)), argo)


def _populate(plane: ControlPlane, fleet: Fleet) -> None:
    for number in range(MACHINES):
        fleet.add(zone=_ZONES[number % len(_ZONES)])
    is_default = {"storageclass.kubernetes.io/is-default-class": "true"}
    plane.client.patch(STORAGE_CLASSES.path(STORAGE_CLASS), {"metadata": {"annotations": is_default}})
    fleet.wait_schedulable()
    tolerations = [
        {
            "key": f"node.kubernetes.io/{taint}",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": _TOLERATION_SECONDS,
        }
        for taint in ("not-ready", "unreachable")
    ]
    plane.client.create(
        DEPLOYMENTS.path(namespace="default"), deployment(WORKLOAD, MACHINES, tolerations=tolerations)
    )
