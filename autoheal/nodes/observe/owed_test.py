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
    """Return the test of the last repair or quarantine that had one, unless the node has passed it."""
    status, quarantine = incident.status, incident.status.progress(QUARANTINE).quarantine
    causes = [(quarantine.verify_job, quarantine.cause, quarantine.entry)] if quarantine else []
    causes += [(each.verify_job, each.fault, each.entry) for each in status.actions if each.not_refused]
    if not (tested := [each for each in causes if each[0]]):
        return None
    (template, fault, entry), run = tested[-1], status.progress(VERIFY).job
    resumed = format_time(incident.resumed_at) if incident.resumed_at else ""
    follows = f"{status.last_call.request_id if status.last_call else ''}/{resumed}"
    # After an edit of the config it takes another of the node's tests. Only with none is the node let go.
    named = [
        each.verify_job
        for each in (policy.for_entry_named(entry), *policy.variants)
        if each and each.verify_job
    ]
    if not named or (run and run.follows == follows and run.outcome in PASSED):
        return None
    return OwedTest(template if template in named else named[0], follows, fault, entry)
