"""NodeIncident: one period in which one node was unhealthy, and all that was done about it."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from autoheal.records.actions import ACTIONS, Action
from autoheal.records.base import (
    Entry,
    Json,
    Model,
    Record,
    SharedPairs,
    Signed,
    Time,
    format_time,
    incident_stand_in,
)
from autoheal.records.evidence import Evidence
from autoheal.records.migration import migrated
from autoheal.records.observed import KnownMachine, Others, SeenCondition, SeenPod, Stopwatches
from autoheal.records.progress import (
    NOT_BEGUN,
    QUARANTINE,
    Failure,
    OutOfService,
    Progress,
    Quarantine,
    Successor,
)


class Phase(StrEnum):
    WAITING = "Waiting"
    HELD = "Held"
    DRAINING = "Draining"
    FIXING = "Fixing"
    FENCING = "Fencing"
    REBOOTING = "Rebooting"
    REPLACING = "Replacing"
    STABILIZING = "Stabilizing"
    FAILED = "Failed"
    RECOVERED = "Recovered"
    REPLACED = "Replaced"
    GONE = "Gone"
    DISMISSED = "Dismissed"


class Outcome(StrEnum):
    UNKNOWN = "Unknown"  # written before the call, and stays if no clear answer comes
    ACCEPTED = "Accepted"
    REFUSED = "Refused"
    DRY_RUN = "DryRun"


class Owner(Model):
    api_version: str
    kind: str
    name: str
    uid: str


class IncidentNode(Model):
    """The Node as last seen before an action; drivers need it once the Node is gone."""

    name: str
    uid: str
    provider_id: str = Field(default="", alias="providerID")
    pool: str
    zone: str = ""
    created: Time | None = None
    labels: SharedPairs = {}
    annotations: SharedPairs = {}
    owner_references: tuple[Owner, ...] = ()


class Repair(Signed):
    action: Action
    at: Time
    """When it was asked for, which also tells one request from another."""

    @property
    def summary(self) -> str:
        return self.sentence(f"asked for a {self.action.noun}")


class Dismissal(Signed):
    at: Time


class Resumption(Signed):
    at: Time


class Approval(Signed):
    action: Action
    at: Time

    @property
    def key(self) -> str:
        """Return what `status.told` has once the controller has seen this approval."""
        return f"Approved/{self.action}/{format_time(self.at)}"


class IncidentSpec(Model):
    node: IncidentNode
    number: int = 1
    """Which of this node's incidents it is."""
    dry_run: bool = False
    repair: Repair | None = None
    """Set by `autoheal repair`."""
    dismissal: Dismissal | None = None
    """Set by `autoheal dismiss`."""
    resumption: Resumption | None = None
    """Set by `autoheal resume`, to end a quarantine or to run the test again."""
    approvals: tuple[Approval, ...] = ()
    """Added to by `autoheal approve`."""


class Attempt(Model):
    """One call to a driver, or the making of a fix's Job."""

    action: Action
    request_id: str
    provider: str
    machine_id: str
    refills: bool = True
    outcome: Outcome
    message: str = ""
    """The provider's answer."""
    requested_at: Time
    answered_at: Time | None = None
    retry_at: Time | None = None
    """Set on a refusal that is worth another try."""
    may_pass: bool = False
    """The driver said that its refusal is temporary."""
    manual: bool = False
    fault: str = ""
    entry: str = ""
    """The config's entry whose keys applied to that fault, if one did."""
    verify_job: str = ""
    """The test that the node must then pass."""
    cordoned: bool = False
    healthy_seconds: float = 0
    """How much time the node's stopwatch had left out by then."""
    stable_after_seconds: float | None = None
    """In a dry run, the node's stableAfter. A node that is back by then likely did not need the step."""
    boot_id: str = Field(default="", alias="bootID")
    newest_node_created: Time | None = None
    """When the cluster's newest Node had been created, by the API server's clock. A successor is newer."""
    pool_size: int | None = None
    """The pool's size at the time. It is set only if the call counts toward maxReplacementsPerDay."""
    taints: tuple[str, ...] | None = None
    """The keys of the Node's taints. A successor that has another one cannot run the same pods."""
    conditions: tuple[SeenCondition, ...] = ()
    pods: tuple[SeenPod, ...] = ()

    @property
    def not_refused(self) -> bool:
        """Tell whether it has, or may have, used up its step."""
        return self.outcome is not Outcome.REFUSED

    @property
    def was_ready(self) -> bool:
        return any((each.type, each.status) == ("Ready", "True") for each in self.conditions)


class IncidentStatus(Model):
    # What is shown.
    phase: Phase
    reason: str = ""
    message: str = ""
    next_action: Action | None = None
    next_action_at: Time | None = None
    expected_hold: str | None = None
    """While the next step is not due: the reason of a hold that will stop it, if nothing changes."""
    needs_approval: Action | None = None
    """What `autoheal approve` must name before the next step may be taken."""
    held_until: Time | None = None
    manual_action_needed: str | None = None
    """The reason of the present wait, once ManualActionNeeded has told of it."""
    timeline: tuple[Entry, ...] = ()
    told: tuple[str, ...] = ()
    """The keys of the latest timeline entries that are made only once."""

    # What was observed.
    opened_at: Time
    unhealthy_since: Time
    vanished_at: Time | None = None
    """When the Node was first found deleted."""
    closed_at: Time | None = None
    fault: SeenCondition | None = None
    never_ready: bool = False
    """The node had never been Ready when the incident opened."""
    stopwatches: Stopwatches = Stopwatches()
    others: Others = Others()
    machine: KnownMachine = KnownMachine()
    evidence: Evidence | None = None
    # Plain text, so that this version can read the name of a step that a later one adds.
    unsupported: tuple[str, ...] = ()
    """The steps that no driver could do when last asked. nextAction leaves them out."""

    # What was done.
    steps: dict[str, Progress] = {}
    """How far each step has come, by its name."""
    out_of_service: OutOfService | None = None
    actions: tuple[Attempt, ...] = ()
    """The log of calls to drivers."""
    repair_handled: Time | None = None
    """The `at` of the last spec.repair that was carried out or turned down."""

    def progress(self, step: str) -> Progress:
        return self.steps.get(step, NOT_BEGUN)

    def with_progress(self, changes: Mapping[str, Progress]) -> Self:
        steps = {name: each for name, each in {**self.steps, **changes}.items() if each != NOT_BEGUN}
        return self.replace(steps=steps)

    @property
    def in_repair(self) -> bool:
        return bool(self.steps or self.out_of_service)

    @property
    def preparing(self) -> Action | None:
        """Return the step that has begun, and whose call has not been made yet."""
        for name, each in self.steps.items():
            if each.preparing_since and name in ACTIONS:  # a later version may have more steps
                return ACTIONS[name]
        return None

    def requested(self, action: Action) -> Attempt | None:
        """Return the latest call of this kind that was not refused."""
        for attempt in reversed(self.actions):
            if attempt.action is action and attempt.not_refused:
                return attempt
        return None

    def call_of(self, progress: Progress) -> Attempt | None:
        return next((each for each in self.actions if each.request_id == progress.request_id), None)

    @property
    def last_call(self) -> Attempt | None:
        for attempt in reversed(self.actions):
            if attempt.not_refused:
                return attempt
        return None

    @property
    def acted(self) -> bool:
        return self.last_call is not None

    @property
    def approvals_asked(self) -> list[Action]:
        keys = (key.split("/") for key in self.told)
        return [Action(it[1]) for it in keys if it[0] == "AwaitingApproval" and it[1] in tuple(Action)]

    @property
    def successor(self) -> Successor | None:
        return self.progress(Action.REPLACE).successor

    @property
    def failure(self) -> Failure | None:
        return next((each.failure for each in self.steps.values() if each.failure), None)

    @property
    def is_fencing(self) -> bool:
        """Tell whether our out-of-service taint is on the Node, or may still be set."""
        return self.progress(Action.FENCE).is_running

    @property
    def stopped_by_us(self) -> bool:
        """Tell whether we asked for a power-off, and have not seen the machine run since."""
        attempt, fence = self.requested(Action.FENCE), self.progress(Action.FENCE)
        if attempt is None or attempt.outcome is Outcome.DRY_RUN:
            return False
        return not (fence.restarted_at and fence.restarted_at >= attempt.requested_at)

    @property
    def left_off(self) -> bool:
        """Tell whether we have stopped the machine, and have not asked to start or replace it since."""
        return self.stopped_by_us and self.last_call is self.requested(Action.FENCE)

    @property
    def healthy_since(self) -> datetime | None:
        return self.stopwatches.node.stopped_at

    @property
    def healthy_seconds(self) -> float:
        """Return how much of the time since `unhealthy_since` was not counted, until the last change."""
        watch = self.stopwatches.node
        changed_at = watch.running_since or watch.stopped_at or self.unhealthy_since
        return round((changed_at - self.unhealthy_since).total_seconds() - watch.counted_seconds, 6)

    @property
    def unhealthy_time(self) -> timedelta:
        """Return how long the node of a closed incident was unhealthy, without its short recoveries."""
        return timedelta(seconds=self.stopwatches.node.seconds_at(self.closed_at or self.unhealthy_since))

    @property
    def time_to_recover(self) -> timedelta | None:
        """Return how long it took until the node, or its successor, last became healthy."""
        if self.phase not in (Phase.RECOVERED, Phase.REPLACED):
            return None
        healthy = self.successor.healthy_since if self.successor else self.healthy_since or self.closed_at
        return max(healthy - self.unhealthy_since, timedelta()) if healthy else None


class NodeIncident(Record):
    plural: ClassVar = "nodeincidents"
    columns: ClassVar = {
        "Node": ".spec.node.name",
        "Pool": ".spec.node.pool",
        "Phase": ".status.phase",
        "Reason": ".status.reason",
        "Next": ".status.nextAction",
        "At": ".status.nextActionAt",
        "Closed": ".status.closedAt",
        "Message": ".status.message",
    }
    spec: IncidentSpec
    status: IncidentStatus

    @model_validator(mode="before")
    @classmethod
    def _in_todays_shape(cls, raw: Any) -> Any:
        return migrated(raw)

    @classmethod
    def stand_in(cls, raw: Json, problem: str) -> Json:
        found = incident_stand_in(raw, problem, "node", ("name", "uid", "pool", "zone"))
        found["status"]["unhealthySince"] = found["status"]["openedAt"]
        return found

    @property
    def is_open(self) -> bool:
        return self.status.closed_at is None

    @property
    def place_in_line(self) -> tuple[datetime, str]:
        """Return a sort key. The node that has waited longest is served first."""
        return self.status.unhealthy_since, self.name

    @property
    def pending_repair(self) -> Repair | None:
        """Return a person's request, until it is carried out or declined."""
        request = self.spec.repair
        return request if request and request.at != self.status.repair_handled else None

    @property
    def awaits_replacement(self) -> bool:
        """Tell whether the machine is to be destroyed, however well its Node looks."""
        status = self.status
        progress = status.progress(Action.REPLACE)
        if self.spec.dry_run or not (progress.started_at or status.requested(Action.REPLACE)):
            return False
        return bool(progress.successor or not status.failure or progress.is_being_removed)

    @property
    def resumed_at(self) -> datetime | None:
        return self.spec.resumption.at if self.spec.resumption else None

    @property
    def quarantine(self) -> Quarantine | None:
        """Return the quarantine that is in force. A dry run only records one, as nobody could end it."""
        found = self.status.progress(QUARANTINE).quarantine
        return found if found and found.last_resumed_at == self.resumed_at and not self.spec.dry_run else None

    @property
    def ended_by_itself(self) -> bool:
        """Tell whether the node recovered with no repair, from a fault that nobody had caused on purpose."""
        status = self.status
        recovered = (
            status.closed_at and status.healthy_since and not (status.vanished_at or self.spec.dismissal)
        )
        was_helped = status.acted or Action.FENCE in status.steps or status.machine.was_started
        return bool(recovered and not (was_helped or status.others.planned))

    def with_node(self, node: IncidentNode) -> Self:
        """Return a copy with this newer record of the Node. Fields that we do not know are kept."""
        return self.replace(spec=self.spec.replace(node=self.spec.node.replace(**dict(node))))

    @property
    def target_uid(self) -> str:
        return self.spec.node.uid

    @property
    def target(self) -> str:
        return f"node/{self.spec.node.name}"
