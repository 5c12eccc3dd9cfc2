"""Tells what the controller would do next, by its own rules, without doing it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from autoheal.budget import breaker
from autoheal.nodes.forecast import FOUND_BY_ACTING, FOUND_BY_ASKING, Forecast, forecast, incident_of
from autoheal.nodes.observe import outage
from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.node import Node
from autoheal.nodes.observe.snapshot import NodeSnapshot
from autoheal.nodes.steps.base import CallStep, Step
from autoheal.records.actions import Action
from autoheal.records.holds import Hold, Reason
from autoheal.records.progress import OutOfService, Progress


@dataclass(frozen=True)
class Planned:
    node: Node
    unhealthy_since: datetime
    action: Action | None = None
    due: datetime | None = None
    hold: Hold | None = None
    note: str = ""


def plan(cluster: NodeSnapshot, heard: Mapping[str, dict[type, Any]] | None) -> list[Planned]:
    """Plan each unhealthy node that is selected, the longest-waiting first.

    `heard` has each node's answers, by UID. Without it, the words of drivers and gates come from the records.
    """
    recorded_reasons = FOUND_BY_ACTING + (FOUND_BY_ASKING if heard is None else ())
    selected = [(incident_of(cluster, each), each.node) for each in cluster.unhealthy if each.node.selected]
    selected.sort(key=lambda each: (each[0].status.unhealthy_since, each[1].name))
    return [
        _plan_one(forecast(cluster, incident, heard[node.uid] if heard else None, recorded_reasons), node)
        for incident, node in selected
    ]


def _plan_one(coming: Forecast, node: Node) -> Planned:
    facts, hold = coming.facts, next(iter(coming.holds), None)
    if coming.step is None:
        return Planned(node, facts.status.unhealthy_since, hold=hold, note=facts.status.message)
    proposal, shown = coming.step.proposal, coming.step.shown
    if proposal.step and proposal.due <= facts.now:
        facts.cluster.budget_queue |= bool(hold and hold.reason is Reason.BUDGET_EXHAUSTED)
        if not (hold or facts.status.preparing):
            _assume_begun(facts, node, proposal.step)
    skipped = (f"No {it.noun}, because {why}." for it, why in shown.skipped)
    note = hold.message if hold else " ".join((coming.last_chance, *skipped)).strip()
    return Planned(
        node, facts.status.unhealthy_since, shown.action, shown.due if shown.step else None, hold, note
    )


def _assume_begun(facts: Facts, node: Node, step: Step) -> None:
    """Take the slot and the points of a step that would begin now, which leaves less for those after it."""
    if isinstance(step, CallStep) and (claim := step.next_claim(facts)).points:
        account = breaker.begin_trial(facts.account, claim.loop, claim.incident, facts.now)
        # Only the total is kept, because a ledger of thousands of charges would make a large plan slow.
        spent = account.spent.replace(nodes=account.spent.nodes + claim.points)
        facts.cluster.account = outage.claim_probe(account, node, facts.now).replace(spent=spent)
    out = OutOfService(since=facts.now, steps=(step.action,), takes_slot=node.ready == "True")
    status = facts.status.with_progress({step.action: Progress(preparing_since=facts.now)}).replace(
        out_of_service=out
    )
    facts.cluster.put(facts.incident.replace(status=status))
