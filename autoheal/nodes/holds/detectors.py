"""A detector is believed while it reports. One that is removed leaves its condition behind for ever."""

from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.membership import DAY
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import ReadHeartbeats
from autoheal.nodes.steps.base import Proposal
from autoheal.records.actions import Action
from autoheal.records.base import show_time
from autoheal.records.holds import Hold, Reason


def questions(facts: Facts, proposal: Proposal) -> tuple[ReadHeartbeats, ...]:
    fault, step = proposal.course.fault, proposal.step
    is_detected = fault and not fault.is_taint and facts.node and facts.node.ready == "True"
    return (ReadHeartbeats(),) if is_detected and step and step.wipes_evidence(facts) else ()


def has_stopped(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    heartbeats = facts.answers.value(ReadHeartbeats) if questions(facts, proposal) else None
    kind = proposal.course.fault.seen.type if proposal.course.fault else ""
    if not (heartbeats and (reported_at := heartbeats.get(kind))):
        return None
    reboot = proposal.course.requested(Action.REBOOT)
    if reboot and not facts.dry_run and reported_at < reboot.requested_at.replace(microsecond=0):
        since = "before the reboot"
    elif reported_at < facts.cluster.now - DAY:
        since = "over a day ago"
    else:
        return None
    command = f"autoheal repair {facts.incident.target} --action {str(proposal.action).lower()}"
    message = (
        f"Its condition {kind} was last reported at {show_time(reported_at)}, {since}, so it may be out of "
        f"date. Check its detector. If the fault is real, `{command}` goes ahead."
    )
    return Hold(Reason.STALE_CONDITION, message, is_final=True)
