"""The order of the steps, and which of them is next for an incident."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from types import MappingProxyType

from autoheal.config.nodes import Policy
from autoheal.nodes.observe.facts import Course, Facts
from autoheal.nodes.steps.base import CallStep, DriverStep, Proposal, Step
from autoheal.nodes.steps.cordon import Cordon
from autoheal.nodes.steps.drain import Drain
from autoheal.nodes.steps.fence import Fence
from autoheal.nodes.steps.fix import Fix
from autoheal.nodes.steps.reboot import Reboot
from autoheal.nodes.steps.replace import Replace
from autoheal.records.actions import Action

LADDER: tuple[Step, ...] = (Cordon(), Drain(), Fix(), Fence(), Reboot(), Replace())  # the mildest first
STEPS = {step.action: step for step in LADDER}
CALL_STEPS = {step.action: step for step in LADDER if isinstance(step, CallStep)}
DRIVER_STEPS = {step.action: step for step in LADDER if isinstance(step, DriverStep)}
_OPTIONAL = [step for step in LADDER if step.optional]
MAX_ACTIONS = 60  # or the record would grow without end

LeftOut = Mapping[Action, str]  # each with its cause
NONE_LEFT_OUT: LeftOut = MappingProxyType({})


def steps_of(policy: Policy) -> list[Step]:
    """Return the ladder without the optional steps that this policy has not switched on."""
    switched_on = [it for each in policy.variants for it in _OPTIONAL if it.wait(each) is not None]
    return [it for it in LADDER if not it.optional or it in switched_on]


def next_step(facts: Facts, left_out: LeftOut = NONE_LEFT_OUT) -> Proposal:
    """Propose the step that falls due first, for any of the node's faults."""
    proposals = [next_for(facts, course, left_out) for course in facts.courses]
    if len(proposals) == 1:
        return proposals[0]

    def order(proposal: Proposal) -> tuple[datetime, bool, int]:
        # Of steps that are due together, one that has begun goes on, and otherwise the mildest.
        return (
            max(proposal.due, facts.now),
            proposal.action is not facts.status.preparing,
            LADDER.index(proposal.step),
        )

    with_step = [each for each in proposals if each.step]
    return min(with_step, key=order) if with_step else max(proposals, key=lambda each: each.due)


def next_for(facts: Facts, course: Course, left_out: LeftOut = NONE_LEFT_OUT) -> Proposal:
    """Propose the first step that is neither taken nor skipped for this fault."""
    earliest, wait = course.counts_from, course.waits.settle
    skipped: tuple[tuple[Action, str], ...] = ()
    is_full = "the incident cannot record more calls" if len(facts.status.actions) >= MAX_ACTIONS else ""
    for step in steps_of(facts.policy):
        wait = wait if (own_wait := step.wait(course.waits)) is None else own_wait
        if next_at := step.taken_until(facts, course):
            earliest, skipped = next_at, ()
        elif step.optional and own_wait is None:  # only another fault brings it
            continue
        elif cause := step.why_skipped(facts, course) or left_out.get(step.action) or is_full:
            skipped += ((step.action, cause),)
        else:
            times = (
                course.counts_from + wait,
                earliest,
                step.not_before(facts, course),
                course.retry_at(step.action),
            )
            return Proposal(step, max(filter(None, times)), course, skipped)
    wait = timedelta() if facts.incident.quarantine else wait  # its health no longer decides
    return Proposal(None, max(course.counts_from + wait, earliest), course, skipped)


def may_change_at(facts: Facts, proposal: Proposal, left_out: LeftOut) -> list[datetime | None]:
    """Return when time alone may bring another step: one that is skipped, or that of another fault."""
    others = (each for each in facts.courses if each is not proposal.course)
    return [
        *(STEPS[action].skipped_until(facts) for action, _ in proposal.skipped),
        *(next_for(facts, each, left_out).due for each in others),
    ]


def unsupported(facts: Facts) -> tuple[str, ...]:
    """Name the steps that no driver can do. They are stored, because a description outlasts no call."""
    description = facts.description
    if not (description and description.known) or description.has_error:
        return facts.status.unsupported
    steps = (each for each in steps_of(facts.policy) if isinstance(each, DriverStep))
    return tuple(step.action.value for step in steps if not step.is_supported(description))
