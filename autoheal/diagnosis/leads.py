"""Reads what is needed to say what the failing nodes share, and what changed on them just before."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import TypeVar
from zlib import crc32

from autoheal.diagnosis.findings import NOTHING_FOUND, ChangeView, Findings, LeadView, TraitView
from autoheal.diagnosis.snapshot import Gaps, Snapshot
from autoheal.kube.client import READS_AT_ONCE, Client
from autoheal.kube.errors import ApiError
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import NODES
from autoheal.leads import fleet
from autoheal.leads.failing import Failing
from autoheal.leads.fleet import Fleet
from autoheal.leads.statistics import FEWEST_FAILED, Lead
from autoheal.leads.traits import Pods
from autoheal.nodes.effects import evidence, pods
from autoheal.nodes.observe.evidence import CHANGE_IS_RECENT_FOR, last_warnings, new_pods
from autoheal.nodes.observe.node import Node, parse_node
from autoheal.nodes.observe.schema import NodeSchema
from autoheal.records.evidence import BOOT, PlacedPod, WarningEvent
from autoheal.records.incident import IncidentNode, NodeIncident

T = TypeVar("T")
Scope = Callable[[Node | IncidentNode], bool]

# The pods of a large cluster are a gigabyte of JSON, so only those of some nodes are read.
PODS_OF_NODES, PODS_OF_FAILING = 60, 20
CHANGES_OF_NODES = 5
CHANGES_IN_STATUS = 5  # it must fit on one screen


def read_nodes(client: Client, snapshot: Snapshot) -> list[Node]:
    config = snapshot.node_config
    return list_cached(client, NODES.path(), NodeSchema, lambda raw: parse_node(raw, config))


def read_leads(
    client: Client, snapshot: Snapshot, since: datetime | None = None, in_scope: Scope = lambda node: True
) -> Findings:
    """Give the leads that a failing node in scope shares. Nothing is read unless enough nodes have failed."""
    if len(fleet.fleet_of((), snapshot.node_incidents, snapshot.now, since).failing) < FEWEST_FAILED:
        return NOTHING_FOUND
    gaps = Gaps()
    nodes = gaps.read("Nodes", lambda: read_nodes(client, snapshot))
    if nodes is None:
        return Findings(unread=gaps.unread)
    compared = fleet.fleet_of(nodes, snapshot.node_incidents, snapshot.now, since)
    placed = _read_pods(client, compared, [], gaps)
    return Findings(leads=_leads_in_scope(compared, placed, in_scope), unread=gaps.unread)


def read_outage(client: Client, snapshot: Snapshot) -> Findings:
    """Give the leads, or else what changed just before: what reached every node cannot be a lead."""
    gaps = Gaps()
    found = investigate(
        client, snapshot, gaps.read("Nodes", lambda: read_nodes(client, snapshot)), lambda _: True
    )
    distinct = {each.message: each for each in sorted(found.changes, key=lambda each: each.at)}
    return Findings(
        leads=found.leads,
        changes=() if found.leads else tuple(distinct.values())[-CHANGES_IN_STATUS:],
        unread=(*gaps.unread, *(each for each in found.unread if each.source != "Changes")),
    )


def investigate(
    client: Client, snapshot: Snapshot, nodes: Sequence[Node] | None, in_scope: Scope
) -> Findings:
    """Give the leads that some failing node in scope shares, and what changed on the last of those to fail.

    They are sought in the whole cluster, because a rack or a kernel does not end where a pool does.
    """
    if nodes is None:
        return NOTHING_FOUND
    gaps, compared = Gaps(), fleet.fleet_of(nodes, snapshot.node_incidents, snapshot.now)
    own = _latest_first(each for each in compared.failing.values() if in_scope(each.node))
    if not own:
        return NOTHING_FOUND
    detailed = own[:CHANGES_OF_NODES]
    if own[CHANGES_OF_NODES:]:
        shown = f"Only those of the last {CHANGES_OF_NODES} of {len(own)} nodes to fail are shown."
        gaps.note("Changes", f"{shown} `autoheal explain node/NAME` has those of any other.")
    placed = _read_pods(client, compared, detailed, gaps)
    reads = [partial(evidence.warnings_before, client, each.node.name, each.since) for each in detailed]
    changes = (
        change
        for each, warnings in zip(detailed, _read_all("Events", reads, gaps), strict=True)
        for change in _changes_before(snapshot, each, placed.get(each.node.uid, ()), warnings or ())
    )
    return Findings(
        leads=_leads_in_scope(compared, placed, in_scope),
        changes=tuple(changes),
        unread=gaps.unread,
    )


def _leads_in_scope(compared: Fleet, placed: Pods, in_scope: Scope) -> tuple[LeadView, ...]:
    uids = {uid for uid, each in compared.failing.items() if in_scope(each.node)}
    return tuple(_view(each) for each in compared.leads(placed) if each.nodes & uids)


def recorded_changes(snapshot: Snapshot, incident: NodeIncident) -> tuple[ChangeView, ...]:
    """List what changed before an incident of any age, from the records alone."""
    since, until = incident.status.unhealthy_since, incident.status.closed_at or snapshot.now
    return tuple(_changes_before(snapshot, Failing(incident.spec.node, since, until, (incident,))))


def _changes_before(
    snapshot: Snapshot,
    failing: Failing,
    placed: Iterable[PlacedPod] = (),
    warnings: Iterable[WarningEvent] = (),
) -> list[ChangeView]:
    """List what changed on a node before it failed, from its records and what the cluster still shows."""
    node, start = failing.node, failing.since - CHANGE_IS_RECENT_FOR
    of_node = (each for each in snapshot.node_incidents if each.target_uid == node.uid)
    changes = {it for each in of_node if each.status.evidence for it in each.status.evidence.changes}
    # After a restart of the controller, two incidents can give different times for one change.
    first_seen = {(it.name, it.before, it.after): it for it in sorted(changes, key=lambda it: it.at)[::-1]}
    rows = [
        (each.at, "Boot" if each.name == BOOT else "Version", f"There was {each.described}.")
        for each in first_seen.values()
        if start <= each.at <= failing.until
    ]
    if kept := failing.incidents[-1].status.evidence if failing.incidents else None:
        placed, warnings = (*kept.pods, *placed), (*kept.warnings, *warnings)
    rows += [
        (each.at, "Pod", f"A pod of {each.workload} came" + "".join(f", image {it}" for it in each.images))
        for each in new_pods(placed, failing.since)
    ]
    rows += [(each.at, "Warning", f"{each.reason}: {each.message}") for each in last_warnings(warnings)]
    return [ChangeView(node=node.name, at=at, kind=kind, message=text) for at, kind, text in sorted(rows)]


def _read_pods(client: Client, compared: Fleet, first: Sequence[Failing], gaps: Gaps) -> Pods:
    """Read the pods of the nodes to compare, or of a sample. The test is as valid on a sample."""
    is_compared = len(compared.failing) >= FEWEST_FAILED
    wanted = (*first, *_latest_first(compared.failing.values())) if is_compared else first
    failing = list({each.node.uid: each.node for each in wanted if isinstance(each.node, Node)}.values())
    # In an order that has nothing to do with pools or ages, and is the same each time.
    others = sorted(compared.others if is_compared else (), key=lambda node: crc32(node.uid.encode()))
    chosen = failing[: max(PODS_OF_FAILING, PODS_OF_NODES - len(others))]
    sample = others[: PODS_OF_NODES - len(chosen)]
    if len(chosen) + len(sample) < len(failing) + len(others):
        read = f"{len(chosen)} of {len(failing)} failing nodes and {len(sample)} of {len(others)} others"
        gaps.note("Pods of other nodes", f"To save time, workloads and images are compared on {read}.")

    def read_one(node: Node) -> list[PlacedPod]:
        return evidence.placed(pods.pods_on(client, node.name, evidence.SECONDS))

    nodes = [*chosen, *sample]
    found = _read_all("Pods", [partial(read_one, node) for node in nodes], gaps)
    return {node.uid: each for node, each in zip(nodes, found, strict=True) if each is not None}


def _read_all(source: str, reads: Sequence[Callable[[], T]], gaps: Gaps) -> list[T | None]:
    """Read side by side. After one error the rest is skipped, and the answer does without."""
    errors: list[ApiError] = []

    def attempt(read: Callable[[], T]) -> T | None:
        try:
            return None if errors else read()
        except ApiError as error:
            errors.append(error)
            return None

    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        found = list(pool.map(attempt, reads))
    if errors:
        gaps.note(source, str(errors[0]))
    return found


def _latest_first(failing: Iterable[Failing]) -> list[Failing]:
    return sorted(failing, key=lambda each: (-each.since.timestamp(), each.node.name))


def _view(lead: Lead) -> LeadView:
    first, *same = (TraitView(name=name, value=value) for name, value in lead.traits)
    return LeadView(
        **dict(first),
        failed=lead.failed,
        of=len(lead.nodes),
        others_failed=lead.others_failed,
        others_of=lead.others_of,
        also=tuple(same),
    )
