"""Pays for a step from the budget, and takes a payment back."""

from datetime import timedelta

from autoheal.budget import account as accounts
from autoheal.budget import ledger
from autoheal.budget.account import Claim
from autoheal.nodes.observe import outage
from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.node import Node
from autoheal.nodes.steps.base import CallStep, Proposal
from autoheal.nodes.steps.ladder import CALL_STEPS
from autoheal.nodes.steps.moves import NO_MOVE, Move
from autoheal.records.actions import Action
from autoheal.records.budget import Account

CHARGE_IS_FRESH = timedelta(minutes=2)  # in addition to the time that the drain may take


def pay(facts: Facts, node: Node, proposal: Proposal) -> Move:
    step = proposal.step
    if not isinstance(step, CallStep):
        return NO_MOVE
    if not step.needs_call(facts):
        return refund(facts, step.action)  # in case the machine ran a moment ago
    rules, claim = facts.config.budget, step.next_claim(facts)
    account = without_old_charge(facts, claim)
    if proposal.manual or undoes_power_off(facts, proposal):  # not the breaker's trial, nor a probe
        return Move(account=accounts.charge(account, rules, claim, facts.now))
    return Move(account=outage.claim_probe(accounts.spend(account, rules, claim, facts.now), node, facts.now))


def refund(facts: Facts, action: Action) -> Move:
    """Take back the payment for the step's next call, if there is one."""
    step = CALL_STEPS.get(action)
    return Move(account=ledger.refund(facts.account, step.next_claim(facts).id)) if step else NO_MOVE


def without_old_charge(facts: Facts, claim: Claim) -> Account:
    """Refund a step that was paid for long ago, so that it counts in the window in which it happens."""
    fresh_after = facts.now - facts.policy.drain_timeout - CHARGE_IS_FRESH
    is_old = any(charge.id == claim.id and charge.at < fresh_after for charge in facts.account.ledger)
    return ledger.refund(facts.account, claim.id) if is_old else facts.account


def may_undo_power_off(facts: Facts, proposal: Proposal) -> bool:
    return bool(proposal.step and proposal.step.starts_machine and facts.status.left_off)


def undoes_power_off(facts: Facts, proposal: Proposal) -> bool:
    """Tell whether the step starts a machine that we stopped. Leaving that off would only do harm."""
    return facts.machine_is_off and may_undo_power_off(facts, proposal)
