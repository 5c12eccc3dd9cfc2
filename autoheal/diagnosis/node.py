"""Builds the answer of `autoheal explain node/NAME`, as data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from pydantic import Field

from autoheal.apps.argocd.application import Application, Workload, makers_of
from autoheal.diagnosis import advice
from autoheal.diagnosis.applications import related_apps
from autoheal.diagnosis.causes import with_cause
from autoheal.diagnosis.findings import NOTHING_FOUND, ChangeView, Findings, LeadView
from autoheal.diagnosis.holds import hold_views, recorded_holds, shared_entries, shared_holds, with_others
from autoheal.diagnosis.leads import investigate, read_nodes, recorded_changes
from autoheal.diagnosis.snapshot import Gaps, Snapshot
from autoheal.diagnosis.status import warnings
from autoheal.diagnosis.views import (
    Advice,
    Explained,
    Happening,
    IncidentView,
    JobView,
    Unread,
    View,
    happenings,
    incident_view,
    job_views,
    relevance,
    state_of,
)
from autoheal.diagnosis.waits import Cause, WaitView, waits_of
from autoheal.errors import Failure
from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import JOBS, NODES
from autoheal.leads.statistics import RECENT
from autoheal.nodes import forecast
from autoheal.nodes.effects import pods
from autoheal.nodes.forecast import Forecast
from autoheal.nodes.holds.others import on_node
from autoheal.nodes.holds.table import rank
from autoheal.nodes.observe import scaled_down
from autoheal.nodes.observe.faults import describe_fault, seen_condition
from autoheal.nodes.observe.node import Node, parse_node, why_not_selected
from autoheal.nodes.observe.owed_test import owed_test
from autoheal.nodes.observe.reports import as_reported
from autoheal.nodes.observe.snapshot import NodeSnapshot
from autoheal.nodes.recorded import RecordedJob, recorded_jobs
from autoheal.records.actions import Action
from autoheal.records.base import Time
from autoheal.records.budget import Loop
from autoheal.records.holds import Hold, Reason
from autoheal.records.incident import Attempt, NodeIncident
from autoheal.records.observed import SeenCondition, SeenPod
from autoheal.records.progress import EVICTIONS


class ActionView(View):
    action: str
    at: Time
    provider: str
    machine_id: str = Field(alias="machineID")
    request_id: str
    outcome: str
    message: str
    conditions: tuple[SeenCondition, ...]
    pods: tuple[SeenPod, ...]


class NodeIncidentView(IncidentView):
    successor: str | None
    timeline: tuple[Happening, ...]
    actions: tuple[ActionView, ...]
    jobs: tuple[JobView, ...]
    labels: dict[str, str]
    node_info: dict[str, str]
    policy: str | None


class NodeView(View):
    pool: str
    zone: str | None
    healthy: bool
    cordoned: bool
    conditions: tuple[SeenCondition, ...]


class AffectedApp(View):
    target: str
    health: str | None
    pods: tuple[str, ...]


class NodeExplanation(Explained):
    node: NodeView | None
    leads: tuple[LeadView, ...]
    changes: tuple[ChangeView, ...]
    waits: tuple[WaitView, ...]
    incidents: tuple[NodeIncidentView, ...]
    apps: tuple[AffectedApp, ...]
    unread: tuple[Unread, ...]


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """What the cluster shows beside the records."""

    raw: Json | None = None  # the Node
    nodes: Sequence[Node] | None = None  # all of them, where others can be the cause of a hold or give a lead
    findings: Findings = NOTHING_FOUND
    pods: Sequence[SeenPod] = ()  # those that are there now, if the latest incident is open
    apps: Sequence[Application] = ()  # those that own one of these, or one of its recorded pods
    jobs: Sequence[RecordedJob] = ()  # those of the latest incident that still exist
    unread: tuple[Unread, ...] = ()


def look_around(client: Client, snapshot: Snapshot, name: str) -> Surroundings:
    gaps = Gaps()
    raw = gaps.read("Nodes", lambda: client.find(NODES.path(name)))
    incidents, nodes = _incidents_of(snapshot, name), None
    is_recent = any((each.status.closed_at or snapshot.now) >= snapshot.now - RECENT for each in incidents)
    is_unhealthy = raw and parse_node(raw, snapshot.node_config).faults
    if (is_recent or is_unhealthy or snapshot.account.outages) and not gaps.unread:
        nodes = gaps.read("The list of Nodes", lambda: read_nodes(client, snapshot))
    findings = investigate(client, snapshot, nodes, lambda node: node.name == name)
    if not incidents:
        return Surroundings(raw=raw, nodes=nodes, findings=findings, unread=gaps.unread)
    there, apps = _apps_on_node(client, snapshot, incidents[0], gaps)
    return Surroundings(
        raw=raw,
        nodes=nodes,
        findings=findings,
        pods=there,
        apps=apps,
        jobs=_existing_jobs(client, incidents[0]),
        unread=gaps.unread,
    )


def _apps_on_node(
    client: Client, snapshot: Snapshot, incident: NodeIncident, gaps: Gaps
) -> tuple[tuple[SeenPod, ...], list[Application]]:
    """Return the node's present pods, and the apps that own one of those or of the recorded ones.

    The pods are read only once the first app has come, so a cluster without Argo CD needs no right to them.
    """
    read = partial(pods.pods_on, client, incident.spec.node.name, TIMEOUT_SECONDS)

    @cache
    def present() -> tuple[SeenPod, ...]:
        return pods.for_the_record(gaps.read("Pods", read) or ()) if incident.is_open else ()

    @cache
    def makers() -> set[Workload]:
        return {each for pod in (*recorded_pods(incident), *present()) for each in makers_of(pod)}

    apps = related_apps(client, snapshot.leader, gaps, lambda app: app if makers() & app.workloads else None)
    return present() if apps else (), apps


def _existing_jobs(client: Client, incident: NodeIncident) -> list[RecordedJob]:
    """Find the Jobs that this person can still look at. A finished one is kept only for a while."""
    found = []
    for job in recorded_jobs(incident):
        with suppress(ApiError):
            if job.run.is_made and client.find(JOBS.path(job.run.name, job.run.namespace)):
                found.append(job)
    return found


def explain_node(snapshot: Snapshot, name: str, around: Surroundings) -> NodeExplanation:
    """Explain a node from what was read. No request is made."""
    incidents = _incidents_of(snapshot, name)
    node = parse_node(around.raw, snapshot.node_config) if around.raw else None
    if not (node or incidents):
        unread = "".join(f" ({each.message})" for each in around.unread)
        raise Failure(f"there is no node {name}, and no incident of one{unread}: see `kubectl get nodes`")
    current = incidents[0] if incidents and incidents[0].is_open else None
    if node and current and current.target_uid == node.uid:
        node = as_reported(node, {}, incidents, snapshot.now)
    cluster = snapshot.as_controller_sees(around.nodes)
    coming = _forecast(cluster, node) if cluster and node else None
    holds = _holds(snapshot, node, current, cluster, coming)
    return NodeExplanation(
        at=snapshot.now,
        target=f"node/{name}",
        summary=_summary(snapshot, node, incidents, around),
        running=snapshot.is_running,
        warnings=warnings(snapshot),
        holds=hold_views(holds),
        advice=_advice(snapshot, node, current, holds, around),
        node=_node_view(node, around.raw) if node and around.raw else None,
        leads=around.findings.leads,
        changes=around.findings.changes or (recorded_changes(snapshot, incidents[0]) if incidents else ()),
        waits=_waits(snapshot, node, current, coming),
        incidents=tuple(_in_detail(snapshot, each) for each in incidents),
        apps=_affected(incidents[0], around) if incidents else (),
        unread=Gaps(*snapshot.unread, *around.unread, *around.findings.unread).unread,
    )


def _incidents_of(snapshot: Snapshot, name: str) -> list[NodeIncident]:
    return sorted((each for each in snapshot.node_incidents if each.spec.node.name == name), key=relevance)


def _summary(
    snapshot: Snapshot, node: Node | None, incidents: list[NodeIncident], around: Surroundings
) -> str:
    if node and not (incidents and incidents[0].is_open):
        return _left_cordoned(node, incidents) or _without_incident(snapshot, node)
    return ("The Node is deleted. " if _deleted(around) else "") + state_of(incidents[0])


def _deleted(around: Surroundings) -> bool:
    return around.raw is None and all(each.source != "Nodes" for each in around.unread)


def _left_cordoned(node: Node, incidents: list[NodeIncident]) -> str:
    """Describe a node that looks healthy, but whose quarantine or test was ended only by a dismissal."""
    last = next((it for it in incidents if it.target_uid == node.uid and not it.spec.dry_run), None)
    if not (last and last.spec.dismissal and node.healthy and node.unschedulable) or last.awaits_replacement:
        return ""
    if not (last.quarantine or owed_test(last, node.policy)):
        return ""
    doubt = (
        f"was quarantined, because {last.quarantine.cause}" if last.quarantine else "had not passed its test"
    )
    return (
        f"It looks healthy, but it is cordoned. When incident {last.name} was dismissed, it {doubt}. "
        f"`kubectl uncordon {node.name}` returns it to service, with no test."
    )


def _without_incident(snapshot: Snapshot, node: Node) -> str:
    state = (
        f"Unhealthy: {describe_fault(node.fault)}." if node.fault else "Healthy: there is nothing to repair."
    )
    if not node.selected:
        state += f" {why_not_selected(node, snapshot.node_config)} So autoheal leaves it alone."
    elif snapshot.mode == "Disabled":
        state += " The config has enabled: false, so no incident is opened."
    elif node.never_ready:
        state += " It is still joining: no incident is opened until its first step is due."
    elif node.fault:
        state += " The controller has opened no incident for it."
    for each in snapshot.node_incidents:
        if each.target_uid == node.uid and each.awaits_replacement and not each.status.successor:
            state = (
                f"Its provider was asked to replace it, in incident {each.name}, "
                "so it may be destroyed at any time."
            )
        if each.target_uid == node.uid and scaled_down.is_left_by(each, node):
            state = each.status.message
        if each.status.successor and each.status.successor.uid == node.uid:
            state += f" It is the successor of {each.target}."
    return state


def _groups(node: Node | NodeIncident) -> list[str]:
    known = node if isinstance(node, Node) else node.spec.node
    return [f"node/{known.name}", f"pool/{known.pool}", f"zone/{known.zone}"]


def _forecast(cluster: NodeSnapshot, node: Node) -> Forecast | None:
    observed = cluster.observations.get(node.uid)
    if not (observed and forecast.in_trouble(cluster, observed)):
        return None
    return forecast.forecast(cluster, forecast.incident_of(cluster, observed), None, ())


def _waits(
    snapshot: Snapshot, node: Node | None, incident: NodeIncident | None, coming: Forecast | None
) -> tuple[WaitView, ...]:
    if not (snapshot.config and node and node.selected):
        return ()
    return waits_of(snapshot.config.nodes, node, _cause_of_waits(node, incident, coming))


def _cause_of_waits(node: Node, incident: NodeIncident | None, coming: Forecast | None) -> Cause:
    due_first = coming.step.shown.course.fault if coming and coming.step else None
    if fault := due_first if due_first in node.faults else next(iter(node.faults), None):
        return Cause(fault.entry, describe_fault(fault.seen))
    if incident and incident.quarantine:
        return Cause(incident.quarantine.entry, "its fault led to the quarantine")
    owed = owed_test(incident, node.policy) if incident else None
    return Cause(owed.entry, "its fault led to the test") if owed else Cause()


def _holds(
    snapshot: Snapshot,
    node: Node | None,
    incident: NodeIncident | None,
    cluster: NodeSnapshot | None,
    coming: Forecast | None,
) -> list[Hold]:
    """Return the holds in force, also those that the incident will meet only when its step is due."""
    subject = node or incident
    if subject is None:
        return []
    name = incident.name if incident else ""
    found = shared_holds(snapshot, Loop.NODES, _groups(subject), incident=name, cluster=cluster)
    found += on_node(node, snapshot.now) if node else []
    # Until the controller says so, the last step may still work.
    expected = [each for each in coming.holds if each.reason is not Reason.CANNOT_REPLACE] if coming else []
    found = with_others(with_others(found, expected), recorded_holds(incident))
    return [with_cause(each, snapshot, Loop.NODES, coming) for each in sorted(found, key=rank)]


def _advice(
    snapshot: Snapshot,
    node: Node | None,
    incident: NodeIncident | None,
    holds: list[Hold],
    around: Surroundings,
) -> tuple[Advice, ...]:
    subject = node or incident
    if subject is None:
        return ()
    known = subject if isinstance(subject, Node) else subject.spec.node
    # A stopped pool holds only replacements.
    has_milder_step = incident and incident.status.next_action not in (None, Action.REPLACE)
    held = [each.reason for each in holds if not (each.reason is Reason.POOL_STOPPED and has_milder_step)]
    found = advice.for_shared_holds(snapshot, _groups(subject), held)
    if incident and forecast.awaits_resumption(incident):
        resumption = advice.resumption(snapshot, incident, held)  # it also ends the node's own pause
        found = [*(each for each in found if each.command != resumption.command), resumption]
    found += advice.for_marks(node, snapshot.now, held) if node else []
    found += advice.for_node_holds(snapshot.leader, known.name, known.pool, held)
    if incident:
        same_node = node.uid == incident.spec.node.uid if node else not _deleted(around)
        is_served = same_node and snapshot.mode in ("Active", None) and snapshot.is_running is not False
        found += advice.for_node_incident(incident, held, node, is_served=is_served)
    return (*found, *map(advice.for_job, around.jobs))


def _node_view(node: Node, raw: Json) -> NodeView:
    return NodeView(
        pool=node.pool,
        zone=node.zone or None,
        healthy=node.healthy,
        cordoned=node.unschedulable,
        conditions=tuple(map(seen_condition, raw.get("status", {}).get("conditions") or ())),
    )


def _in_detail(snapshot: Snapshot, incident: NodeIncident) -> NodeIncidentView:
    status = incident.status
    return NodeIncidentView(
        **dict(incident_view(incident)),
        successor=status.successor.name if status.successor else None,
        timeline=happenings(status.timeline, shared_entries(snapshot, incident, _groups(incident))),
        actions=tuple(map(_action_view, status.actions)),
        jobs=job_views(incident),
        labels=incident.spec.node.labels,
        node_info=status.evidence.node_info if status.evidence else {},
        policy=status.evidence.policy if status.evidence else None,
    )


def _action_view(attempt: Attempt) -> ActionView:
    return ActionView(
        action=attempt.action.value,
        at=attempt.requested_at,
        provider=attempt.provider,
        machine_id=attempt.machine_id,
        request_id=attempt.request_id,
        outcome=attempt.outcome.value,
        message=attempt.message,
        conditions=attempt.conditions,
        pods=attempt.pods,
    )


def _affected(incident: NodeIncident, around: Surroundings) -> tuple[AffectedApp, ...]:
    seen = [*recorded_pods(incident), *around.pods]
    return tuple(
        AffectedApp(target=app.target, health=app.health or None, pods=tuple(sorted(names)))
        for app in around.apps
        if app.local and (names := {f"{pod.namespace}/{pod.name}" for pod in seen if app.owns(pod)})
    )


def recorded_pods(incident: NodeIncident) -> list[SeenPod]:
    status = incident.status
    before_drain = status.progress(EVICTIONS).pods
    return [*before_drain, *(pod for attempt in status.actions for pod in attempt.pods)]
