"""How far the steps of a NodeIncident have come. All steps have the same lifecycle."""

from pydantic import Field

from autoheal.records.base import Model, Time
from autoheal.records.observed import SeenPod

DRAIN = "Drain"  # the one step that is no Action, because it has no wait of its own


class Successor(Model):
    name: str
    uid: str
    healthy_since: Time | None = None
    marked: bool = False
    """Another tool began to work on it while it was healthy, so its loss is no failure."""


class Failure(Model):
    reason: str
    cause: str
    at: Time


class Progress(Model):
    """A step begins, starts, and ends or fails. Until it has started, a hold can call it off."""

    preparing_since: Time | None = None
    """Set while the step is paid for and being prepared. The other times may be those of an earlier call."""
    started_at: Time | None = None
    """When its call was made. For a step with no call, when it took effect."""
    ended_at: Time | None = None
    failure: Failure | None = None
    manual: bool = False
    request_id: str = ""
    """That of its call, in `actions`."""
    provider: str = ""
    machine_id: str = ""
    left: str = ""
    """The pods or volumes that it waits for."""

    # The evidence that steps collect.
    boot_id: str = Field(default="", alias="bootID")
    """The Node's, before the machine went down."""
    seen_off_at: Time | None = None
    tainted_at: Time | None = None
    restarted_at: Time | None = None
    """When the machine was seen to have started again."""
    successor: Successor | None = None
    is_being_removed: bool = False
    """The Node is being deleted, or its provider is at work on the machine, however long that takes."""
    counted_against_pool: bool = False
    pods: tuple[SeenPod, ...] = ()
    """As they were before the first eviction."""
    spared: str = ""
    """The pods that would not leave while the node was Ready."""
    is_blocked: bool = False

    @property
    def is_running(self) -> bool:
        return self.started_at is not None and self.ended_at is None


NOT_BEGUN = Progress()


class OutOfService(Model):
    """It is written before the cordon, and stays until the node or its successor is seen back."""

    since: Time
    steps: tuple[str, ...] = ()
    """Those for which the node is out. With none, the cordon is to be taken off."""
    takes_slot: bool = False
    """The node was Ready, so it counts toward maxDisrupted."""
