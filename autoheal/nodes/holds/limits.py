"""The holds of a step for which there is no slot, or no point in the budget."""

from autoheal.budget import account as accounts
from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.node import Node
from autoheal.nodes.steps import payments
from autoheal.nodes.steps.base import DriverStep, Proposal
from autoheal.records.holds import Hold, Reason


def max_replacing(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    others = facts.cluster.replacing.get(node.pool, set()) - {facts.incident.name}
    limit = facts.config.nodes.max_replacing.of(facts.cluster.members.pool_sizes[node.pool])
    message = f"Pool {node.pool} has as many replacements under way as nodes.maxReplacing allows ({limit})."
    return Hold(Reason.POOL_BUSY, message) if proposal.destroys(facts) and len(others) >= limit else None


def max_disrupted(facts: Facts, node: Node, *_: object) -> Hold | None:
    cluster, record = facts.cluster, facts.status.out_of_service
    if node.ready != "True" or (record and record.takes_slot and record.steps):
        return None
    # Those that are out already must not wait for each other, but no further node joins them.
    counted = cluster.disrupted if node.cordoned_by_us else cluster.disrupted | cluster.out_without_slot
    others = [each for name, each in counted.items() if name != facts.incident.name]
    for group, size, out in (
        (
            f"Pool {node.pool}",
            cluster.members.pool_sizes[node.pool],
            [it for it in others if it.pool == node.pool],
        ),
        ("The cluster", len(cluster.observations), others),
    ):
        if len(out) >= (limit := facts.config.nodes.max_disrupted.of(size)):
            cause = f"{group} has as many Ready nodes under repair as maxDisrupted allows ({limit})"
            return Hold(Reason.POOL_BUSY, f"{cause}, such as {min(each.name for each in out)}.")
    return None


def budget_unusable(facts: Facts, *_: object) -> Hold | None:
    problem = facts.cluster.budget_problem
    return Hold(Reason.BUDGET_EXHAUSTED, f"The budget cannot be used: {problem}") if problem else None


def budget(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    claim = proposal.step.next_claim(facts) if isinstance(proposal.step, DriverStep) else None
    if not (claim and claim.points) or payments.undoes_power_off(facts, proposal):
        return None
    if facts.cluster.budget_queue and not facts.status.preparing:
        # Otherwise cheap reboots would take each free point, and a replacement would wait for ever.
        return Hold(Reason.BUDGET_EXHAUSTED, "A node that has waited longer is first in line for the budget.")
    return accounts.refusal(payments.without_old_charge(facts, claim), facts.config.budget, claim, facts.now)
