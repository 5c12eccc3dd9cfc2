"""The reboot: a hard reset, or a start if the machine is off. It has worked if the node recovers."""

from datetime import datetime, timedelta
from itertools import pairwise

from autoheal.config.budget import Costs
from autoheal.config.nodes import Policy
from autoheal.nodes.observe.facts import Course, Facts
from autoheal.nodes.observe.membership import DAY
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import Description
from autoheal.nodes.steps import evacuation
from autoheal.nodes.steps.base import DriverStep
from autoheal.nodes.steps.moves import NO_MOVE, Move
from autoheal.plugin import Driver, Machine, MachineState, Refused, Request
from autoheal.records.actions import Action
from autoheal.records.incident import Phase
from autoheal.records.progress import Progress

START_IS_TRIED_EVERY = timedelta(minutes=15)


class Reboot(DriverStep):
    action = Action.REBOOT
    phase = Phase.REBOOTING
    starts_machine = True
    may_probe_outage = True

    def wait(self, policy: Policy) -> timedelta | None:
        return policy.reboot_after

    def not_before(self, facts: Facts, course: Course) -> datetime | None:
        """Past retry.limit, keep trying to start a machine that we powered off and cannot replace."""
        refusal = course.refusal(self.action)
        if not (refusal and refusal.may_pass and not refusal.retry_at and facts.status.left_off):
            return None
        return (
            None if evacuation.can_be_replaced(facts, course) else refusal.requested_at + START_IS_TRIED_EVERY
        )

    def why_skipped(self, facts: Facts, course: Course) -> str:
        description = facts.description
        if course.waits.reboot_after is None:
            return "rebootAfter is never"
        if course.is_refused_for_good(self.action) and not self.not_before(facts, course):
            return "the provider refused the reboot"
        if facts.is_quarantined and not _is_a_start(facts):
            return "it is quarantined"
        limit = facts.policy.max_reboots_per_day
        if len(self._in_last_day(facts)) >= limit and not _is_a_start(facts):
            return f"it has had as many reboots in a day as maxRebootsPerDay allows ({limit})"
        if description and MachineState.GONE in description.states:
            return "its machine is gone"
        if (at := evacuation.given_up_at(facts, course)) and facts.now >= at:
            return "its pods or volumes have not left since the fence"
        unsupported = description and description.known and not self.is_supported(description)
        return "no driver can reboot it" if unsupported else ""

    def skipped_until(self, facts: Facts) -> datetime | None:
        return min((at + DAY for at in self._in_last_day(facts)), default=None)

    def taken_until(self, facts: Facts, course: Course) -> datetime | None:
        if (attempt := course.requested(self.action)) is None:
            return None
        not_counted = timedelta(seconds=facts.status.healthy_seconds - attempt.healthy_seconds)
        return attempt.requested_at + not_counted + course.waits.reboot_grace

    def needs_cordon(self, node: Node) -> bool:
        return node.ready == "True"

    def needs_drain(self, node: Node) -> bool:
        return node.ready == "True"

    def cost(self, costs: Costs) -> int:
        return costs.reboot

    def capability(self, machine: Machine) -> bool | Refused:
        return machine.can_reboot

    def is_supported(self, description: Description) -> bool:
        return super().is_supported(description) and MachineState.GONE not in description.states

    def call(self, driver: Driver, request: Request) -> None:
        driver.reboot(request)

    def follow(self, facts: Facts, progress: Progress) -> Move:
        """End once the machine has restarted. A provider may reset it minutes after it accepted the call."""
        node = facts.node
        if not (node and progress.started_at) or progress.ended_at:
            return NO_MOVE
        has_restarted = node.boot_id != progress.boot_id if progress.boot_id else node.ready != "True"
        if has_restarted or facts.now >= (gives_up_at := progress.started_at + facts.policy.stable_after):
            ended = progress.replace(ended_at=facts.now, restarted_at=facts.now if has_restarted else None)
            return Move(progress={self.action: ended})
        return Move(look_at=(gives_up_at,))

    def standing(self, facts: Facts) -> str:
        course = next((each for each in facts.courses if each.requested(self.action)), None)
        done = "Rebooted in a dry run" if facts.dry_run else "Rebooted"
        return f"{done}, but {course.described}." if course else ""

    def _in_last_day(self, facts: Facts) -> list[datetime]:
        """Return the times of the node's reboots. The start of a machine that we had powered off is none."""
        times = []
        for status in (each.status for each in facts.cluster.history(facts.incident.target_uid)):
            calls = [each for each in status.actions if each.not_refused]
            was_off = status.progress(Action.FENCE).seen_off_at
            times += [
                call.requested_at
                for before, call in pairwise([None, *calls])
                if call and call.action is self.action and facts.now - call.requested_at < DAY
                if not (was_off and before and before.action is Action.FENCE)
            ]
        return times


def _is_a_start(facts: Facts) -> bool:
    """Tell whether we have powered the machine off, and no driver has said that it runs after all."""
    description = facts.description
    return facts.status.left_off and not (description and MachineState.RUNNING in description.states)
