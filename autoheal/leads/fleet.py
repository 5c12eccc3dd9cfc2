"""Splits a cluster into the failing nodes and the rest, and finds their leads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from autoheal.leads import traits
from autoheal.leads.failing import Failing, is_failure, last_fault_at
from autoheal.leads.statistics import FEWEST_FAILED, RECENT, Lead, Trait, find
from autoheal.leads.traits import LABEL, Pods
from autoheal.nodes.observe.node import Node
from autoheal.records.incident import NodeIncident


@dataclass(frozen=True)
class Fleet:
    now: datetime
    failing: Mapping[str, Failing]  # by the Node's UID
    others: Sequence[Node]

    def leads(self, pods: Pods | None = None) -> list[Lead]:
        """Compare the failing nodes with the others. The nodes of a lead are given by their UIDs."""
        if len(self.failing) < FEWEST_FAILED:
            return []
        of_pods = [traits.of_pods(self.failing, self.others, pods)] if pods is not None else []
        return find([traits.of_nodes(self.failing, self.others), *of_pods], set(self.failing))


def fleet_of(
    nodes: Iterable[Node], incidents: Iterable[NodeIncident], now: datetime, since: datetime | None = None
) -> Fleet:
    """Split the nodes into the rest, and those that fail now or did so after `since`, by default in a day."""
    present, since = {node.uid: node for node in nodes}, since or now - RECENT
    recent = [each for each in incidents if (each.status.closed_at or now) >= since and not each.unreadable]
    failures = defaultdict(list)
    for incident in sorted((it for it in recent if is_failure(it, now)), key=lambda each: each.place_in_line):
        failures[incident.target_uid].append(incident)
    failing = {}
    for uid, own in failures.items():
        status = own[-1].status
        latest = present.get(uid) or own[-1].spec.node
        failing[uid] = Failing(latest, last_fault_at(status), status.closed_at or now, tuple(own))
    # The incidents of an outage are stored at a limited pace, and a node that is not selected gets none.
    known = {each.target_uid for each in recent if each.is_open or each.status.machine.scaled_down}
    for uid, node in present.items():
        if node.faults and not (uid in known or node.never_ready or node.parked or node.is_scaling_down):
            failing[uid] = Failing(node, min(node.changed_at, now), now, tuple(failures.get(uid, ())))
    # A node that came after the last failure was never at risk, and would make all that is old look guilty.
    end = max((each.until for each in failing.values()), default=now)
    others = [it for uid, it in present.items() if uid not in failing and (end >= now or it.created <= end)]
    return Fleet(now, failing, others)


def describe(shared: Sequence[Trait], failed: int, of: int, others_failed: int, others_of: int) -> str:
    """Write a lead as counts. The traits after the first are those that the same nodes have."""
    first, *same = (f"{name}{'=' if name.startswith(LABEL) else ' '}{value}" for name, value in shared)
    text = f"{first}: {failed} of {of} nodes failed; of the other {others_of}, {others_failed or 'none'}."
    more = f" and {len(same) - 5} more" if same[5:] else ""
    return text + (f" The same nodes have {', '.join(same[:5])}{more}." if same else "")
