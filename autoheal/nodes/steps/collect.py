"""The collection of evidence: a Job that a fault's first reboot or replacement awaits, until its deadline."""

from autoheal.nodes.observe.facts import Facts
from autoheal.nodes.steps import jobs
from autoheal.nodes.steps.base import Proposal, Step
from autoheal.nodes.steps.moves import NO_MOVE, Move, Working
from autoheal.records.base import show_time
from autoheal.records.progress import COLLECT


def advance(facts: Facts, step: Step, proposal: Proposal) -> Move:
    """Run the Job, once for each fault. The move has a verdict for as long as the step must wait."""
    course, progress, move = proposal.course, facts.status.progress(COLLECT), NO_MOVE
    if not (step.wipes_evidence(facts) and step.needs_call(facts)):
        return move
    is_taken = (progress.started_at and progress.started_at >= course.steps_from) or jobs.is_busy(progress)
    if (template := facts.template(course, "collect_job")) and not is_taken:
        move = jobs.begin(facts, COLLECT, template, course.described)
    facts = facts.after(move.progress)
    if not jobs.may_still_run(facts, COLLECT):
        return move
    ends_at = jobs.deadline(facts.status.progress(COLLECT))
    until = f", until {show_time(ends_at)} at the latest" if ends_at else ""
    return move + Move(Working(step.phase, f"Collecting evidence before the {step.action.noun}{until}."))


def follow(facts: Facts) -> Move:
    return jobs.follow(facts, COLLECT)
