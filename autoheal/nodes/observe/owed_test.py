"""The test that a repaired node must pass before it takes work again."""

from typing import NamedTuple

from autoheal.config.nodes import Policy
from autoheal.records.base import format_time
from autoheal.records.incident import NodeIncident
from autoheal.records.progress import QUARANTINE, VERIFY, JobOutcome

PASSED = (JobOutcome.SUCCEEDED, JobOutcome.DRY_RUN)


class OwedTest(NamedTuple):
    template: str
    follows: str  # another repair, or another `autoheal resume`, needs another run
    fault: str
    entry: str


def owed_test(incident: NodeIncident, policy: Policy) -> OwedTest | None:
    """Return the test of the last repair or quarantine whose fault has one, unless the node has passed it."""
    status = incident.status
    quarantine = status.progress(QUARANTINE).quarantine
    causes = [(quarantine.entry, quarantine.cause)] if quarantine else []
    causes += [(each.entry, each.fault) for each in status.actions if each.not_refused]
    tested = [(entry, fault) for entry, fault in causes if policy.for_entry_named(entry).verify_job]
    if not tested:
        return None
    (entry, fault), run = tested[-1], status.progress(VERIFY).job
    resumed = format_time(incident.resumed_at) if incident.resumed_at else ""
    follows = f"{status.last_call.request_id if status.last_call else ''}/{resumed}"
    if run and run.follows == follows and run.outcome in PASSED:
        return None
    return OwedTest(policy.for_entry_named(entry).verify_job, follows, fault, entry)
