"""The drain as a step of its own: a cordon, after which the pods are evicted. It needs no driver."""

from datetime import datetime, timedelta

from autoheal.config.nodes import Policy
from autoheal.nodes.observe.facts import Course, Facts, News
from autoheal.nodes.observe.node import Node
from autoheal.nodes.steps.base import Proposal
from autoheal.nodes.steps.cordon import Cordon
from autoheal.nodes.steps.moves import Move, Working
from autoheal.records.actions import Action
from autoheal.records.incident import Phase
from autoheal.records.progress import EVICTIONS, Progress


class Drain(Cordon):
    action = Action.DRAIN
    phase = Phase.DRAINING
    may_end_pods = True

    def wait(self, policy: Policy) -> timedelta | None:
        return policy.drain_after

    def why_skipped(self, facts: Facts, course: Course) -> str:
        return "" if facts.node and facts.node.kubelet_answers else "its kubelet is silent"

    def why_declined(self, facts: Facts, node: Node) -> str:
        return f"That needs no repair: run `kubectl drain {node.name}`."

    def taken_until(self, facts: Facts, course: Course) -> datetime | None:
        started_at = facts.status.progress(self.action).started_at
        return course.counts_from if started_at and started_at >= course.began_at else None

    def needs_drain(self, node: Node) -> bool:
        return True

    def without_call(self, facts: Facts, proposal: Proposal) -> Move:
        evictions = facts.status.progress(EVICTIONS)
        done = (
            f"The drain ran out of time, leaving {evictions.left}."
            if evictions.left
            else "Its pods have left."
        )
        done = "Dry run: would drain the node." if facts.dry_run else done
        progress = {
            self.action.value: Progress(started_at=facts.now, ended_at=facts.now),
            EVICTIONS: Progress(pods=evictions.pods, spared=evictions.spared),  # for the steps that follow
        }
        return Move(Working(self.phase, done), progress, news=(News("NodeDrained", done),))

    def follow(self, facts: Facts, progress: Progress) -> Move:
        return self.again_after_recovery(facts, progress)
