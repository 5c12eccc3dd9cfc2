"""Finds an app's pods, and the nodes under repair on which they run or ran."""

from collections.abc import Sequence
from functools import partial

from autoheal.apps.argocd.application import Application
from autoheal.diagnosis.node import recorded_pods
from autoheal.diagnosis.snapshot import Gaps
from autoheal.diagnosis.views import IncidentView, View, incident_view
from autoheal.kube.client import Client, Json
from autoheal.kube.resources import PODS
from autoheal.nodes.effects.pods import for_the_record
from autoheal.records.incident import NodeIncident


class NodeUnderRepair(IncidentView):
    pods: tuple[str, ...]


class UnreadyPod(View):
    name: str
    node: str | None
    message: str


def pods_of(client: Client, app: Application, gaps: Gaps) -> list[Json]:
    """List the app's pods that have not finished."""

    def read(namespace: str) -> list[Json]:
        found = client.items(
            PODS.path(namespace=namespace), {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
        )
        return [pod for pod in found if app.owns(for_the_record([pod])[0])]

    namespaces = sorted({ref.namespace for ref in app.resources if ref.namespace})
    return [pod for each in namespaces for pod in gaps.read("Pods", partial(read, each)) or ()]


def nodes_under_repair(
    app: Application, pods: Sequence[Json], incidents: Sequence[NodeIncident]
) -> list[NodeUnderRepair]:
    found = []
    for incident in sorted((each for each in incidents if each.is_open), key=lambda each: each.name):
        # Once the Node is gone, a pod on a node of that name is on its successor.
        node = None if incident.status.vanished_at else incident.spec.node.name
        names = {_name(pod) for pod in pods if node and pod["spec"].get("nodeName") == node}
        names |= {f"{pod.namespace}/{pod.name}" for pod in recorded_pods(incident) if app.owns(pod)}
        if names:
            found.append(NodeUnderRepair(**dict(incident_view(incident)), pods=tuple(sorted(names))))
    return found


def unready(pods: Sequence[Json]) -> list[UnreadyPod]:
    return [
        UnreadyPod(name=_name(pod), node=pod["spec"].get("nodeName"), message=why)
        for pod in pods
        if (why := _why_unready(pod))
    ]


def _why_unready(pod: Json) -> str:
    status = pod.get("status", {})
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    if conditions.get("Ready", {}).get("status") == "True" or pod["metadata"].get("deletionTimestamp"):
        return ""
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    causes = [each.get("state", {}).get("waiting", {}) for each in containers]
    causes += [conditions.get("PodScheduled", {}), conditions.get("Ready", {})]
    cause = next((each for each in causes if each.get("reason")), {"reason": "Not Ready"})
    return ": ".join(filter(None, (cause["reason"], cause.get("message"))))


def _name(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
