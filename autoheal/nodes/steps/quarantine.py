"""The quarantine of a node that has failed its test, or that keeps needing repairs.

It stands for a fault whose only repair is the replacement. Otherwise it lasts until a person ends it.
"""

from datetime import timedelta

from autoheal.nodes.observe.facts import Facts, News
from autoheal.nodes.steps.moves import Move
from autoheal.records.base import clip
from autoheal.records.holds import Hold, Reason
from autoheal.records.progress import QUARANTINE, Progress, Quarantine


def begin(
    facts: Facts,
    cause: str,
    entry: str,
    verify_job: str,
    *,
    waited: timedelta | None,
    needs_approval: bool = False,
) -> Move:
    """`waited` is how much of replaceAfter has passed. None means all of it."""
    whole = (facts.policy.for_entry_named(entry) or facts.policy).replace_after or timedelta()
    quarantine = Quarantine(
        cause=clip(cause),
        entry=entry,
        verify_job=verify_job,
        counted_seconds=(whole if waited is None else waited).total_seconds(),
        needs_approval=needs_approval,
        last_resumed_at=facts.incident.resumed_at,
    )
    done = "Dry run: would quarantine the node" if facts.dry_run else "It is quarantined"
    remedy = "" if facts.dry_run else f" {_remedy(facts)}"
    return Move(
        progress={QUARANTINE: Progress(started_at=facts.now, quarantine=quarantine)},
        news=(News("NodeQuarantined", f"{done}, because {cause}.{remedy}", reason=Reason.QUARANTINED.value),),
    )


def hold(facts: Facts, quarantine: Quarantine, why_not_replaced: str) -> Hold:
    message = (
        f"It stays cordoned, because {quarantine.cause}. It is not replaced, because {why_not_replaced}."
    )
    return Hold(Reason.QUARANTINED, f"{message} {_remedy(facts)}", is_final=True)


def _remedy(facts: Facts) -> str:
    return f"Once it is mended, `autoheal resume {facts.incident.target}` ends the quarantine."
