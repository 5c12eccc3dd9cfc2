"""The holds that come from the drivers. A fix obeys what they say of the machine, but not their errors."""

from collections.abc import Callable

from autoheal.nodes.holds import others, trouble
from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import Describe, is_off_limits
from autoheal.nodes.steps.base import CallStep, DriverStep, Proposal
from autoheal.records.holds import Hold, Reason

Check = Callable[[Facts, Node, Proposal], Hold | None]


def description(facts: Facts, proposal: Proposal) -> tuple[Describe, ...]:
    may_hold = isinstance(proposal.step, CallStep) and facts.config.providers
    return (Describe(),) if isinstance(proposal.step, DriverStep) or may_hold else ()


def once_described(check: Check, steps: type) -> Check:
    def checked(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
        is_known = facts.description is not None or not description(facts, proposal)
        return check(facts, node, proposal) if isinstance(proposal.step, steps) and is_known else None

    return checked


def job_is_stuck(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    message = "A call to the provider has gone unanswered for over a minute."
    return Hold(Reason.PROVIDER_ERROR, message) if facts.answers.is_stuck(facts.cluster.now) else None


def none_configured(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    """With no Job either, hold even a cordon. Such a config only tracks, and has no right to patch a Node."""
    has_drivers = facts.config.providers or (facts.description and facts.description.known)
    return (
        None
        if has_drivers or (facts.config.repairs_nodes and not isinstance(proposal.step, DriverStep))
        else Hold(Reason.NO_PROVIDER, "The config has no providers: add one to `providers`.")
    )


def unknown_node(facts: Facts, node: Node, _: Proposal) -> Hold | None:
    if not facts.config.providers or (facts.description and facts.description.known):
        return None
    asked = ", ".join(each.label for each in facts.config.providers)
    has = f"whose providerID is {node.provider_id}" if node.provider_id else "which has no providerID"
    return Hold(Reason.NO_PROVIDER, f"No driver ({asked}) knows this node, {has}: add one to `providers`.")


def cannot(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    """Hold a step that no driver can do, that one refuses, or about which one cannot tell."""
    if not (capability := proposal.action and facts.capability(proposal.action)):
        return trouble.needs_a_person(facts, proposal, f"no driver can {str(proposal.action).lower()} it")
    if capability.error:
        return Hold(
            Reason.PROVIDER_ERROR, f"{capability.provider} cannot describe its machine: {capability.error}"
        )
    return (
        Hold(Reason.PROVIDER_HOLD, f"{capability.provider} refuses: {capability.refusal}")
        if capability.refusal
        else None
    )


def refuses_all(facts: Facts, *_: object) -> Hold | None:
    """Hold a fix too, where a driver says to leave the whole machine alone."""
    found = facts.description.capabilities.values() if facts.description else ()
    refusing = next((it for it in found if it.refusal and it.machine and is_off_limits(it.machine)), None)
    return (
        Hold(Reason.PROVIDER_HOLD, f"{refusing.provider} refuses: {refusing.refusal}") if refusing else None
    )


def machine_stopped(facts: Facts, *_: object) -> Hold | None:
    machine = facts.status.machine
    message = "Its machine is powered off, and stoppedMachines is Hold."
    if machine.parked_because:
        message = f"Its machine is off on purpose, because {machine.parked_because}."
    return Hold(Reason.MACHINE_STOPPED, message) if machine.parked else None


def busy(facts: Facts, *_: object) -> Hold | None:
    blocker = facts.description.removal_waits_for if facts.description else ""
    cause = f"Its provider is working on the machine. {blocker}".rstrip(". ")
    return others.busy_for_a_while(facts, facts.status.machine.busy_since, cause)
