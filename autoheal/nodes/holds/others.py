"""The holds of a node that someone else has in hand: a person, another tool, or another Node."""

import shlex
from datetime import datetime

from autoheal.durations import format_duration
from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.faults import FOREVER
from autoheal.nodes.observe.marks import HOLD, OUT_OF_SERVICE_MARK, Mark
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import ReadMedik8sLease
from autoheal.nodes.steps.base import CallStep, Proposal
from autoheal.records.holds import Hold, Reason


def on_node(node: Node, now: datetime) -> list[Hold]:
    """Return the holds that the Node's own marks cause. `explain` can find these without the config."""
    found = (_annotated(node, now), opted_out(None, node), _fenced(node, node.fence), cordoned(None, node))
    return list(filter(None, found))


def switched_off(facts: Facts, *_: object) -> Hold | None:
    return Hold(Reason.DISABLED, facts.switched_off) if facts.switched_off else None


def paused(facts: Facts, *_: object) -> Hold | None:
    return facts.pause


def hold_annotation(facts: Facts, node: Node, _: Proposal) -> Hold | None:
    return _annotated(node, facts.now)


def _annotated(node: Node, now: datetime) -> Hold | None:
    if not node.is_held(now):
        return None
    until, remedy = node.held_until, f"`kubectl annotate node {node.name} {HOLD}-` ends the hold."
    if until is FOREVER and node.annotations[HOLD].strip().lower() != "true":
        form = 'neither "true" nor a time with a zone, like 2030-01-31T18:00:00Z'
        return Hold(
            Reason.NODE_HOLD, f"Its annotation {HOLD} is {form}, so the hold has no time limit. {remedy}"
        )
    return Hold(
        Reason.NODE_HOLD, f"It has the annotation {HOLD}. {remedy}", None if until is FOREVER else until
    )


def opted_out(facts: object, node: Node, *_: object) -> Hold | None:
    if node.opt_out is None:
        return None
    remedy = shlex.join(node.opt_out.removal(node.name))
    return Hold(Reason.NODE_HOLD, f"It is excluded from repair by {node.opt_out}. `{remedy}` ends the hold.")


def fenced(facts: Facts, node: Node, _: Proposal) -> Hold | None:
    return _fenced(node, facts.others_fence)


def _fenced(node: Node, fence: Mark | None) -> Hold | None:
    if fence is None:
        return None
    remedy = f"Once it is safe to start the machine, `{shlex.join(fence.removal(node.name))}` ends the hold."
    by_person = fence is OUT_OF_SERVICE_MARK and not node.has_clouds_taint
    message = f"It was fenced with {fence}. {remedy}"
    return Hold(Reason.OUT_OF_SERVICE, message, quiet_until=FOREVER if by_person else None)


def shared_machine(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    twins = facts.cluster.members.sharing(node)
    if not twins or (proposal.step and not isinstance(proposal.step, CallStep)):
        return None
    cause = f"Node {min(twins)} also has the {twins[min(twins)]}, so a repair could hit its machine."
    return Hold(Reason.SHARED_MACHINE, f"{cause} Deleting the Node that is not in use ends the hold.")


def cordoned(facts: object, node: Node, *_: object) -> Hold | None:
    return _persons_cordon(node) if node.cordoned_without_mark else None


def cordoned_beside_mark(facts: Facts, node: Node, _: Proposal) -> Hold | None:
    if not (node.has_tools_mark and facts.observed and facts.observed.cordoned_by_person):
        return None
    return _persons_cordon(node, f" {node.other_tool}, but the cordon was not seen to come with that.")


def _persons_cordon(node: Node, detail: str = "") -> Hold:
    remedy = f"`kubectl uncordon {node.name}` ends the hold."
    return Hold(Reason.CORDONED, f"Someone else cordoned it, and may be working on it.{detail} {remedy}")


def marked(facts: Facts, node: Node, _: Proposal) -> Hold | None:
    since = None if facts.status.machine.parked else facts.status.others.marked_since  # then it has finished
    return busy_for_a_while(facts, since, node.other_tool)


def busy_for_a_while(facts: Facts, since: datetime | None, cause: str) -> Hold | None:
    timeout = facts.config.nodes.busy_timeout
    if since is None or facts.now >= since + timeout:
        return None
    limit = f"autoheal waits at most {format_duration(timeout)} for that (nodes.busyTimeout)."
    return Hold(Reason.BUSY, f"{cause}. {limit}", since + timeout)


def leased(facts: Facts, *_: object) -> Hold | None:
    return facts.answers.value(ReadMedik8sLease)
