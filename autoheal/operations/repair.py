"""Ask the controller to fence, reboot or replace a node now."""

import time
from datetime import datetime

from autoheal.errors import Failure
from autoheal.kube import records
from autoheal.kube.cache import Cache
from autoheal.nodes.effects.listing import get_node
from autoheal.nodes.observe.node import Node
from autoheal.nodes.observe.observations import Observation
from autoheal.nodes.observe.stage import new_incident
from autoheal.operations.cluster import Cluster, Tell
from autoheal.records.actions import Action
from autoheal.records.base import last_number
from autoheal.records.incident import NodeIncident, Outcome, Repair

FOLLOW_SECONDS = 300
POLL_SECONDS = 0.25


def node_to_repair(cluster: Cluster, name: str, action: Action) -> Node:
    """Read the node. Fail first if no controller would act on a request."""
    leader = cluster.leader
    if not (leader.identity and leader.status):
        raise Failure(f"no controller holds the Lease in namespace {leader.namespace}: start one, or pass -n")
    if leader.status.dry_run:
        raise Failure("the controller is in a dry run, so it changes no machine: set dryRun to false")
    if not (leader.status.enabled and leader.status.nodes_enabled):
        raise Failure("node repair is disabled: set enabled and nodes.enabled to true")
    if action is Action.FENCE and not leader.status.fencing:
        raise Failure("fencing is off: set nodes.fenceAfter")
    return get_node(cluster.client, name, leader.node_config)


def repair(cluster: Cluster, node: Node, action: Action, reason: str, tell: Tell) -> None:
    """Store the request on the node's incident, opening one if needed, and wait for the answer."""
    request = Repair(action=action, at=cluster.now(), by=cluster.user, reason=reason)
    incidents = cluster.incidents_of(node.name, with_closed=True)
    incident = records.update(
        incidents,
        lambda: _incident_of(node, incidents, request.at),
        lambda found: found.replace(spec=found.spec.replace(repair=request)),
    )
    tell(f"Asked for the {action.noun}, on incident {incident.name}.")
    _follow(incidents, incident, request, tell)


def _incident_of(node: Node, incidents: Cache[NodeIncident], now: datetime) -> NodeIncident:
    history = [i for i in incidents.view().items if i.spec.node.uid == node.uid and not i.spec.dry_run]
    seen = Observation(node, node.changed_at, now, previous_read=None, joining=False, planned=node.healthy)
    return next((each for each in history if each.is_open), None) or new_incident(seen, history, now, False)


def _follow(incidents: Cache[NodeIncident], incident: NodeIncident, request: Repair, tell: Tell) -> None:
    """Show each new timeline entry until the provider accepts the request. Fail if it does not."""
    told, earlier = last_number(incident.status.timeline), len(incident.status.actions)
    started_before = incident.status.progress(request.action).started_at
    deadline = time.monotonic() + FOLLOW_SECONDS
    while time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        incidents.fetch(incident.name)
        status = (incidents.get(incident.name) or incident).status
        for entry in status.timeline:
            if entry.number > told:
                tell(entry.message)
        told = last_number(status.timeline)
        attempt = next((each for each in status.actions[earlier:] if each.manual), None)
        if attempt and attempt.outcome is Outcome.ACCEPTED:
            return
        progress = status.progress(request.action)
        if (
            not attempt
            and progress.manual
            and not progress.request_id
            and progress.started_at != started_before
        ):
            return  # the machine was off already, so there was no call
        if attempt and attempt.answered_at and attempt.outcome is Outcome.UNKNOWN:
            raise Failure(
                f"it may have happened, so do not ask again before `autoheal explain {incident.target}`"
            )
        if attempt.answered_at if attempt else status.repair_handled == request.at or status.closed_at:
            raise Failure(f"the request was not accepted: see `autoheal explain {incident.target}`")
    raise Failure(f"no answer yet, but the request is still active: see `autoheal explain {incident.target}`")
