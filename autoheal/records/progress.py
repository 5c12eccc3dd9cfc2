"""How far the steps of a NodeIncident have come. All steps have the same lifecycle."""

from enum import StrEnum

from pydantic import Field

from autoheal.records.base import Model, Time
from autoheal.records.observed import SeenPod

# These are no Actions, because they have no wait of their own.
EVICTIONS, COLLECT, VERIFY, QUARANTINE = "Evictions", "Collect", "Verify", "Quarantine"
USUAL_JOB_SECONDS = 600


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


class JobOutcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMED_OUT = "TimedOut"
    NEVER_STARTED = "NeverStarted"
    NOT_MADE = "NotMade"
    DELETED = "Deleted"  # by someone else
    ENDED = "Ended"  # by autoheal, because it was no longer of use
    UNKNOWN = "Unknown"  # it could not be read at its deadline
    DRY_RUN = "DryRun"


class JobRun(Model):
    """One Job, made from a template of the user's."""

    namespace: str
    name: str
    template: str
    fault: str = ""
    follows: str = ""
    """Of a test: the repair, and the `autoheal resume`, after which it runs."""
    deadline_seconds: int = USUAL_JOB_SECONDS
    """From the step's startedAt."""
    is_made: bool = False
    has_started: bool = False
    """One of its containers was seen to run."""
    outcome: JobOutcome | None = None
    message: str = ""
    """Its termination message, or what kept it from running."""
    must_be_deleted: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Quarantine(Model):
    cause: str
    entry: str = ""
    """The config's entry whose ladder says whether the node is replaced."""
    verify_job: str = ""
    counted_seconds: float = 0
    """How much of replaceAfter had passed when it began."""
    needs_approval: bool = False
    last_resumed_at: Time | None = None
    """That of spec.resumption when it began. Another one ends it."""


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
    job: JobRun | None = None
    quarantine: Quarantine | None = None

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
