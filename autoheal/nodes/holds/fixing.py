"""The hold of a step that would cut a running fix short."""

from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.observe.node import Node
from autoheal.nodes.steps import jobs
from autoheal.nodes.steps.base import Proposal
from autoheal.records.actions import Action
from autoheal.records.holds import Hold, Reason
from autoheal.records.progress import JobOutcome


def fix_is_running(facts: Facts, node: Node, proposal: Proposal) -> Hold | None:
    """Wait for the Job, and then settleTime for its effect, but never past its deadline."""
    progress = facts.status.progress(Action.FIX)
    if not (run := progress.job) or (proposal.step and not proposal.step.wipes_evidence(facts)):
        return None
    ends_at = jobs.deadline(progress.replace(job=run.replace(outcome=None))) or facts.now
    if jobs.may_still_run(facts, Action.FIX):
        remedy = f"`kubectl -n {run.namespace} delete job {run.name}` ends it."
        until = ends_at if facts.cluster.now < ends_at else None
        return Hold(Reason.FIX_RUNNING, f"The fixJob {run.template} is running. {remedy}", until)
    if run.outcome is not JobOutcome.SUCCEEDED or not progress.ended_at or proposal.manual:
        return None
    until = min(ends_at, progress.ended_at + facts.policy.settle)
    message = f"The fixJob {run.template} has succeeded, and is given settleTime to take effect."
    return Hold(Reason.FIX_RUNNING, message, until) if facts.now < until else None
