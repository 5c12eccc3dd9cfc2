"""This package is what a provider driver imports. It is autoheal's only public Python API."""

from autoheal.durations import Duration
from autoheal.plugin._context import Context, Kube, KubeResponse
from autoheal.plugin._driver import (
    Driver,
    Machine,
    MachineState,
    NodeRef,
    OwnerReference,
    Refused,
    Request,
)
from autoheal.plugin._failures import OutcomeUnknown, Rejected, http_failure
from autoheal.plugin._secrets import read_secret

__all__ = [
    "Context",
    "Driver",
    "Duration",
    "Kube",
    "KubeResponse",
    "Machine",
    "MachineState",
    "NodeRef",
    "OutcomeUnknown",
    "OwnerReference",
    "Refused",
    "Rejected",
    "Request",
    "http_failure",
    "read_secret",
]
