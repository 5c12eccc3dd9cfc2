"""The outage guard: when many nodes fail together, the cause is seldom in the machines."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from datetime import datetime
from fractions import Fraction
from typing import NamedTuple

from autoheal.config.model import Config
from autoheal.config.nodes import Outage as Rules
from autoheal.nodes.observe.faults import describe_fault
from autoheal.nodes.observe.marks import HOLD
from autoheal.nodes.observe.node import Node
from autoheal.nodes.observe.observations import Observation
from autoheal.nodes.observe.vanished import Vanished
from autoheal.records.base import with_entry
from autoheal.records.budget import WHOLE_CLUSTER, Account, Outage, Probe, group_name
from autoheal.records.holds import Hold, Reason
from autoheal.records.observed import SeenCondition
from autoheal.wording import some

NODES_NAMED = 6

Census = Counter[tuple[str, str, bool]]  # (zone, pool, unhealthy) -> nodes
Counts = dict[str, tuple[int, int]]  # group -> (unhealthy, all)


class Counted(NamedTuple):
    """A node that counts for an outage or against one."""

    zone: str
    pool: str
    unhealthy: bool
    name: str
    fault: SeenCondition | None = None
    deleted: bool = False


def counted_nodes(
    observations: Iterable[Observation], vanished: Iterable[Vanished], now: datetime, config: Config
) -> Iterator[Counted]:
    for node in (observed.node for observed in observations if _counts(observed, now, config)):
        yield Counted(node.zone, node.pool, not node.healthy, node.name, node.fault)
    for each in vanished:
        yield Counted(each.zone, each.pool, True, each.name, deleted=True)


def take_census(
    observations: Iterable[Observation], vanished: Iterable[Vanished], now: datetime, config: Config
) -> Census:
    nodes = [observed.node for observed in observations if _counts(observed, now, config)]
    census = Counter([(node.zone, node.pool, bool(node.faults)) for node in nodes])
    census.update((each.zone, each.pool, True) for each in vanished)
    return census


def census_of(counted: Iterable[Counted]) -> Census:
    return Counter(each[:3] for each in counted)


def is_off(node: Node, *, parked: bool) -> bool:
    """Tell whether the machine is off on purpose. That of a Ready node runs, whatever is said of it."""
    return parked and node.ready != "True"


def _counts(observed: Observation, now: datetime, config: Config) -> bool:
    """Tell whether the node says anything about an outage, for or against.

    A node that is down on purpose says nothing: one that is joining, or that a person has cordoned or held.
    Nor does one whose faults are all in doubt. A tool's cordon or an autoscaler's mark excuses a node for
    busyTimeout. A node that is fenced or opted out, or has no step left, counts only for the budget's window.
    """
    node = observed.node
    if not (node.faults or node.unschedulable or HOLD in node.annotations):  # this is nearly every node
        return True
    if (observed.joining and observed.still_joining(now)) or (node.faults and not node.confirmed_faults):
        return False
    if (excluded_at := stops_counting_at(observed, config)) and now >= excluded_at:
        return False
    is_taken_out = node.cordoned_by_others or _is_scaled_down(observed)
    if is_taken_out and not ((ends_at := tools_time_ends_at(observed, config)) and now >= ends_at):
        return False
    return not node.is_held(now)


def stops_counting_at(observed: Observation, config: Config) -> datetime | None:
    """A node that we may not touch, or cannot help, can be part of an outage. It can also stay for weeks."""
    node = observed.node
    since = observed.since if node.fence or node.opt_out else observed.no_step_since
    return since + config.budget.window if since and node.fault else None


def _is_scaled_down(observed: Observation) -> bool:
    """Tell whether the node went down after an autoscaler had marked it. Not all of them cordon it."""
    return bool(observed.node.is_scaling_down and observed.node.faults and observed.planned)


def tools_time_ends_at(observed: Observation, config: Config) -> datetime | None:
    """Return when a tool's work stops explaining the node's state. That is never after its hold ends."""
    by_mark = _is_scaled_down(observed) and not observed.node.cordoned_by_others
    since = observed.since if by_mark else observed.cordon.tools_since
    return since and since + config.nodes.busy_timeout


def track(
    account: Account,
    census: Census,
    moved_away: Counter[str],
    observations: Mapping[str, Observation],
    rules: Rules,
    now: datetime,
    counted: Callable[[], Sequence[Counted]] = tuple,
) -> Account:
    """Begin, cool down and end the held groups.

    `moved_away` counts each zone's vanished nodes that were refilled in other zones. That is ordinary,
    unless no healthy node is left in the zone. `counted` gives the names for the timeline.
    """
    known = {outage.group: outage for outage in account.outages}
    cooling = {group for group, each in known.items() if _still_held(each, rules, now)}
    failing = _failing_groups(census, moved_away, cooling, rules)
    outages, timeline = [], account.timeline
    for group in sorted(known.keys() | failing.keys()):
        outage = known.get(group) or Outage(group=group, since=now)
        if group not in known:
            members = _members(group, counted(), cooling | failing.keys())
            faults = Counter(describe_fault(each.fault) for each in members if each.fault).most_common(1)
            usual = "".join(f" The most common fault is that {fault}." for fault, _ in faults)
            message = f"{_describe_count(group, *failing[group], members)}{usual} Repairs there are held."
            timeline = with_entry(timeline, now, "OutageBegan", message, group)
        if group in failing or _still_held(outage, rules, now):
            until = None if group in failing else outage.until or now + rules.cooldown
            outages.append(outage.replace(until=until, probe=_with_recovery(outage.probe, observations, now)))
        else:
            message = f"The outage of {group_name(group)} is over."
            timeline = with_entry(timeline, now, "OutageEnded", message, group)
    return account.replace(outages=tuple(outages), timeline=timeline)


def _failing_groups(census: Census, moved_away: Counter[str], held: Set[str], rules: Rules) -> Counts:
    """Judge the zones first. The nodes of a zone that is held do not count for their pool or the cluster."""
    alive = {zone for zone, _, unhealthy in census if not unhealthy} if moved_away else ()
    lost = {(zone, "", True): count for zone, count in moved_away.items() if zone not in alive}
    failing = _failing(_count_by(census + Counter(lost) if lost else census, "zone"), rules.share, rules)
    held_zones = {it.removeprefix("zone/") for it in (*failing, *held) if it.startswith("zone/")}
    rest = {key: count for key, count in census.items() if key[0] not in held_zones}
    if failing and not rest:  # every zone is held
        failing |= _count_by(census, WHOLE_CLUSTER)
    failing |= _failing(_count_by(rest, "pool"), rules.share, rules)
    return failing | _failing(_count_by(rest, WHOLE_CLUSTER), rules.cluster_share, rules)


def present_count(
    account: Account, group: str, counted: Sequence[Counted], moved_away: Counter[str], rules: Rules
) -> tuple[str, int] | None:
    """Describe the nodes that keep a group held, and tell how many must recover. None if too few do."""
    held = {each.group for each in account.outages}
    failing = _failing_groups(census_of(counted), moved_away, held, rules)
    if group not in failing:
        return None
    unhealthy, total = failing[group]
    threshold = max(rules.min_nodes, math.ceil(share_of(group, rules) * total))
    described = _describe_count(group, unhealthy, total, _members(group, counted, held))
    return described, unhealthy - threshold + 1


def share_of(group: str, rules: Rules) -> Fraction:
    return rules.cluster_share if group == WHOLE_CLUSTER else rules.share


def _members(group: str, counted: Sequence[Counted], held: Set[str]) -> Sequence[Counted]:
    if group.startswith("zone/"):
        return [each for each in counted if group == f"zone/{each.zone}"]
    rest = [each for each in counted if f"zone/{each.zone}" not in held]
    return rest or counted if group == WHOLE_CLUSTER else [it for it in rest if group == f"pool/{it.pool}"]


def _describe_count(group: str, unhealthy: int, total: int, members: Sequence[Counted]) -> str:
    present = sorted(each.name for each in members if each.unhealthy and not each.deleted)
    deleted = sorted(each.name for each in members if each.deleted)
    share = f"{unhealthy} of {total} nodes in {group_name(group)}"
    if not members or len(present) == unhealthy:
        return f"{share} are unhealthy" + (f": {some(present, NODES_NAMED)}." if present else ".")
    parts = [f"Unhealthy now: {some(present, NODES_NAMED)}."] if present else []
    if deleted:
        parts.append(
            f"Deleted while unhealthy, with no new node in their place: {some(deleted, NODES_NAMED)}."
        )
    if moved := unhealthy - len(present) - len(deleted):
        parts.append(f"Deleted while unhealthy, with new nodes only in other zones: {moved}.")
    return " ".join([f"{share} are unhealthy or were deleted.", *parts])


def _count_by(census: Mapping[tuple[str, str, bool], int], kind: str) -> Counts:
    counts: Counts = {}
    for (zone, pool, unhealthy), count in census.items():
        name = zone if kind == "zone" else pool if kind == "pool" else ""
        bad, total = counts.get(name, (0, 0))
        counts[name] = bad + count * unhealthy, total + count
    if kind == WHOLE_CLUSTER:
        return {kind: counts[""]} if counts else {}
    return {f"{kind}/{name}": each for name, each in counts.items() if name or kind == "pool"}


def _failing(counts: Counts, share: Fraction, rules: Rules) -> Counts:
    return {
        group: (bad, total)
        for group, (bad, total) in counts.items()
        if bad >= rules.min_nodes and bad * share.denominator >= share.numerator * total
    }


def _still_held(outage: Outage, rules: Rules, now: datetime) -> bool:
    return now < (outage.until or now + rules.cooldown)


def _with_recovery(
    probe: Probe | None, observations: Mapping[str, Observation], now: datetime
) -> Probe | None:
    observed = observations.get(probe.node_uid) if probe else None
    if not (probe and observed and observed.node.healthy):
        return probe
    return probe.replace(recovered=True) if now >= recovers_at(probe, observed) else probe


def recovers_at(probe: Probe, observed: Observation) -> datetime:
    return max(observed.since, probe.at) + observed.node.policy.stable_after


def covering(account: Account, node: Node) -> list[Outage]:
    """Return the outages that this node is in, the narrowest first."""
    groups = (f"zone/{node.zone}", f"pool/{node.pool}", WHOLE_CLUSTER)
    return sorted(
        (each for each in account.outages if each.group in groups), key=lambda e: groups.index(e.group)
    )


def next_probe_at(outage: Outage, rules: Rules) -> datetime | None:
    if rules.probe_after is None:
        return None
    if outage.probe and outage.probe.recovered:
        return outage.probe.at
    return (outage.probe.at if outage.probe else outage.since) + rules.probe_after


def _is_probe(outage: Outage, node: Node) -> bool:
    return bool(outage.probe and outage.probe.node_uid == node.uid and not outage.probe.recovered)


def hold(account: Account, node: Node, rules: Rules, now: datetime, *, may_probe: bool) -> Hold | None:
    """Hold a node that is in an outage, unless its step may be the probe and one is due."""
    for outage in covering(account, node):
        probe_at = next_probe_at(outage, rules)
        if may_probe and probe_at and (_is_probe(outage, node) or now >= probe_at):
            continue
        return hold_of(outage)
    return None


def hold_of(outage: Outage) -> Hold:
    where = group_name(outage.group)
    if outage.until:
        message = f"The outage of {where} has ended, but repairs wait for nodes.outage.cooldown."
        return Hold(Reason.OUTAGE, message, outage.until)
    return Hold(Reason.OUTAGE, f"So many nodes in {where} are unhealthy that it looks like an outage.")


def claim_probe(account: Account, node: Node, now: datetime) -> Account:
    """Make this node the probe of each held group that it is in."""
    claimed = [each for each in covering(account, node) if not _is_probe(each, node)]
    if not claimed:
        return account
    probe = Probe(node_uid=node.uid, at=now)
    message = f"Node {node.name} is rebooted as a probe of {group_name(claimed[0].group)}."
    return account.replace(
        outages=tuple(each.replace(probe=probe) if each in claimed else each for each in account.outages),
        timeline=with_entry(account.timeline, now, "OutageProbed", message, claimed[0].group),
    )
