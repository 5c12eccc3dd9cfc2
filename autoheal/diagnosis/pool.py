"""Builds the data for `autoheal explain pool/NAME`."""

from collections.abc import Sequence

from autoheal.budget import pools
from autoheal.diagnosis import advice
from autoheal.diagnosis.causes import with_cause
from autoheal.diagnosis.history import PoolRecord, pool_record
from autoheal.diagnosis.holds import hold_views, shared_holds
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.diagnosis.status import warnings
from autoheal.diagnosis.views import Explained, IncidentView, Unread, began, incident_view
from autoheal.errors import Failure
from autoheal.nodes.forecast import KeptOut, kept_out
from autoheal.nodes.observe.node import Node
from autoheal.records.budget import Loop
from autoheal.wording import some


class PoolExplanation(Explained):
    nodes: int | None
    unhealthy: int | None
    incidents: tuple[IncidentView, ...]
    history: PoolRecord
    unread: tuple[Unread, ...]


def explain_pool(
    snapshot: Snapshot, name: str, all_nodes: Sequence[Node] | None, unread: tuple[Unread, ...]
) -> PoolExplanation:
    """Explain one pool. `all_nodes` is None if they could not be read."""
    target = f"pool/{name}"
    nodes = [node for node in all_nodes or () if node.pool == name]
    incidents = [each for each in snapshot.node_incidents if each.spec.node.pool == name]
    opened = sorted((each for each in incidents if each.is_open), key=lambda each: (began(each), each.name))
    zones = sorted({node.zone for node in nodes} | {each.spec.node.zone for each in opened})
    groups = [target, *(f"zone/{zone}" for zone in zones)]
    shared = shared_holds(snapshot, Loop.NODES, groups, cluster=snapshot.as_controller_sees(all_nodes))
    holds = [with_cause(each, snapshot, Loop.NODES) for each in shared]
    if all_nodes is not None and not (nodes or incidents or any(target in each.message for each in holds)):
        known = ", ".join(sorted({node.pool for node in all_nodes})) or "none"
        raise Failure(f"there is no pool {name}. The pools are: {known}")
    unhealthy = sum(not node.healthy for node in nodes)
    summary = [] if all_nodes is None else [f"Unhealthy nodes: {unhealthy} of {len(nodes)}."]
    for why in KeptOut:
        if names := [each.spec.node.name for each in opened if kept_out(each) is why]:
            summary.append(f"{why}: {some(names, 5)}.")
    summary.append(f"Open incidents: {len(opened)}.")
    if failures := pools.find(snapshot.account, name).failures:
        summary.append(f"Replacements that failed in a row: {failures}.")
    found = advice.for_shared_holds(snapshot, groups, [each.reason for each in holds])
    if any(each.status.phase == "Failed" for each in opened):
        found.append(advice.advise("closes its failed incidents", "autoheal", "dismiss", target))
    return PoolExplanation(
        at=snapshot.now,
        target=target,
        summary=" ".join(summary),
        running=snapshot.is_running,
        warnings=warnings(snapshot),
        holds=hold_views(holds),
        advice=tuple(found),
        nodes=None if all_nodes is None else len(nodes),
        unhealthy=None if all_nodes is None else unhealthy,
        incidents=tuple(map(incident_view, opened)),
        history=pool_record(name, incidents),
        unread=(*snapshot.unread, *unread),
    )
