"""Define the contract between the controller and a driver."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from autoheal.plugin._context import Context
from autoheal.plugin._failures import Rejected


@dataclass(frozen=True, kw_only=True)
class OwnerReference:
    api_version: str
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, kw_only=True)
class NodeRef:
    """This is a Node as last seen; it may be gone by now. Its kubelet can set labels and annotations."""

    name: str
    uid: str
    provider_id: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()


class MachineState(StrEnum):
    RUNNING = "Running"
    STOPPED = "Stopped"  # fully off; a machine that is still stopping is BUSY
    BUSY = "Busy"
    GONE = "Gone"  # a definite not-found, never a 403 or a timeout
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class Refused:
    """The driver could do this, but must not now. The node is held, and no other driver is tried."""

    reason: str

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class Machine:
    """This describes the machine behind a Node. An action that is False is left to the next driver."""

    id: str
    state: MachineState
    can_reboot: bool | Refused = False
    can_replace: bool | Refused = False
    refills: bool = True  # a new node will join after a replacement
    can_power_off: bool | Refused = False  # also promises that STOPPED and GONE mean that nothing runs on it
    power_off_destroys: str = ""  # why a power-off may lose the machine or its disks; it follows "because"
    parked: str = ""  # how a stopped machine shows that someone wants it off; it follows "because"
    removal_waits_for: str = ""  # what keeps a machine that is being removed from going, such as a pod


@dataclass(frozen=True, kw_only=True)
class Request:
    node: NodeRef
    machine: Machine  # as this driver described it
    id: str  # a UUID for this one call, usable as an idempotency token


class NoSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Driver:
    """Subclass this, and register it as an `autoheal.providers` entry point. Many threads call it at once."""

    Settings: ClassVar[type[BaseModel]] = NoSettings
    sees_opt_outs = False  # then it is asked even if the drivers listed before it cover every step

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    def configured_machines(self) -> Iterable[tuple[str, str]]:
        """Yield a Node's name and an address, for each BMC, VM or plug that the settings tie to a Node."""
        return ()

    def describe(self, node: NodeRef) -> Machine | None:
        """Return the node's machine, or None if it is another driver's. Change nothing; raise if unsure."""
        raise NotImplementedError

    def reboot(self, request: Request) -> None:
        """Ask for a hard reset, once; power on a stopped machine."""
        raise Rejected("this driver cannot reboot")

    def power_off(self, request: Request) -> None:
        """Ask for the power to be cut, once, with no wait for a clean shutdown."""
        raise Rejected("this driver cannot power off")

    def replace(self, request: Request) -> None:
        """Ask for the machine to be destroyed and another to take its place, once."""
        raise Rejected("this driver cannot replace")
