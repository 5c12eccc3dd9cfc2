"""The evictions that a step awaits before it starts."""

from dataclasses import replace
from datetime import datetime, timedelta

from autoheal.nodes.answers import Backoff, Need
from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.faults import FOREVER
from autoheal.nodes.observe.membership import DAY
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import TERMINATING, Evict, ReadPodHolds
from autoheal.nodes.steps.base import CallStep, Proposal, Step
from autoheal.nodes.steps.moves import NO_MOVE, Move, Working
from autoheal.records.base import clip
from autoheal.records.holds import Hold, Reason
from autoheal.records.progress import COLLECT, EVICTIONS, Progress
from autoheal.wording import first_few

USUAL_ROUND = timedelta(seconds=5)


def is_needed(facts: Facts, node: Node, step: Step) -> bool:
    return step.needs_drain(node) and node.kubelet_answers and not facts.dry_run


def advance(facts: Facts, node: Node, step: Step, proposal: Proposal) -> Move:
    """Keep evicting. The move has a verdict for as long as the step must wait."""
    progress, timeout = facts.status.progress(EVICTIONS), proposal.course.waits.drain_timeout
    if not is_needed(facts, node, step):
        return (
            Move(progress={EVICTIONS: progress.replace(is_blocked=False)}) if progress.is_blocked else NO_MOVE
        )
    preparing_since = facts.status.progress(step.action).preparing_since or facts.now
    # A pod may have come while the evidence was collected.
    preparing_since = max(preparing_since, facts.status.progress(COLLECT).ended_at or preparing_since)
    passes_holds = proposal.manual or facts.now >= proposal.course.pods_may_hold_until
    lets_finish = proposal.course.waits.let_jobs_finish
    evict = Evict(passes_holds, progress.started_at, timeout, lets_finish, facts.config.jobs.namespace)
    if (evicted := facts.answers.to(Evict, preparing_since)) is None:  # so no drain ends untried
        return Move(blocked(facts, node) or _draining(step, ""), needs=(Need(evict, preparing_since),))
    started_at = progress.started_at or evicted.at
    progress = progress.replace(started_at=started_at, pods=progress.pods or evicted.value.pods)
    if not evicted.value.left:
        return Move(progress={EVICTIONS: progress.replace(left="", spared="", is_blocked=False)})
    is_late, may_block = facts.now >= started_at + timeout, _may_block(facts, node)
    if may_block and len(facts.policy.variants) > 1:  # otherwise no step is due before Ready's own
        staying = [it for it in evicted.value.left if is_late or not it.endswith(f"({TERMINATING})")]
        progress = progress.replace(spared=clip(first_few(staying)))
    is_blocked = is_late and may_block and not proposal.manual
    progress = progress.replace(left=clip(first_few(evicted.value.left)), is_blocked=is_blocked)
    quick = min(timeout / 8, USUAL_ROUND)
    slow = max(quick, min(timeout / 60, facts.config.interval))  # a drain may be given hours
    pace = facts.backoff if is_blocked else Backoff(quick, slow)
    asked = (replace(evict, began_at=started_at), ReadPodHolds())
    needs = tuple(Need(each, evicted.same_since, pace) for each in asked)
    if is_late and not is_blocked:
        return Move(progress={EVICTIONS: progress})
    verdict = _hold(facts, progress) if is_blocked else _draining(step, progress.left)
    return Move(verdict, {EVICTIONS: progress}, needs=needs, look_at=(started_at + timeout,))


def blocked(facts: Facts, node: Node) -> Hold | None:
    """Return the hold of a drain that has run out of time. Evictions go on under it."""
    progress = facts.status.progress(EVICTIONS)
    return _hold(facts, progress) if progress.is_blocked and _may_block(facts, node) else None


def called_off(progress: Progress) -> Progress:
    return Progress(spared=progress.spared)


def _may_block(facts: Facts, node: Node) -> bool:
    return node.ready == "True" and not facts.policy.force_drain


def _hold(facts: Facts, progress: Progress) -> Hold:
    message = f"The drain ran out of time. Still there: {progress.left}. Move them, or set forceDrain."
    gone_by = evicted.gone_by if (evicted := facts.answers.value(Evict)) else None
    if gone_by and gone_by is not FOREVER:
        gone_by = believed_end(gone_by, progress.started_at or facts.now)
    return Hold(Reason.DRAIN_BLOCKED, message, quiet_until=gone_by)


def believed_end(end: datetime, waiting_since: datetime) -> datetime:
    """Return until when a wait for a pod needs nobody. An end that a tenant has set far ahead is none."""
    return end if end <= waiting_since + DAY else waiting_since


def purpose(step: Step) -> str:
    return f" before the {step.action.noun}" if isinstance(step, CallStep) else ""


def _draining(step: Step, left: str) -> Working:
    return Working(step.phase, f"Draining{purpose(step)}.{left and f' Still there: {left}.'}")
