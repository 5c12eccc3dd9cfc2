"""Lists the pods of one node, and finds those that hold it."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import PODS
from autoheal.nodes.observe import marks
from autoheal.nodes.observe.faults import FOREVER, time_or_none
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import HoldingPod, PodHolds
from autoheal.records.observed import SeenPod

MAX_RECORDED = 250


def pods_on(client: Client, node: str, timeout: float) -> list[Json]:
    """List the node's pods. Of a finished one, only its name, owner, age, phase and images are kept."""
    # From the API server's cache, which is indexed by node; etcd would be scanned for every pod there is.
    on_node = {"fieldSelector": f"spec.nodeName={node}"}
    return list_cached(client, PODS.path(), Json, _brief_if_finished, on_node, timeout)


def _brief_if_finished(pod: Json) -> Json:
    """A node that is short of disk or memory can collect thousands of evicted pods."""
    if not is_finished(pod):
        return pod
    metadata = ("namespace", "name", "creationTimestamp", "ownerReferences")
    return {
        "metadata": {key: it for key, it in pod["metadata"].items() if key in metadata},
        "spec": {
            key: [{"image": each.get("image", "")} for each in containers]
            for key in ("containers", "initContainers")
            if (containers := pod["spec"].get(key))
        },
        "status": {"phase": pod["status"]["phase"]},
    }


def for_the_record(pods: Iterable[Json]) -> tuple[SeenPod, ...]:
    """If there are too many, keep those that have not finished, and then as many owners as possible."""
    of_owner: Counter[tuple[str, str]] = Counter()

    def priority(pod: Json) -> tuple[bool, int]:
        of_owner[owner := (pod["metadata"]["namespace"], controller_of(pod))] += 1
        return is_finished(pod), of_owner[owner]

    seen = (
        SeenPod(
            namespace=pod["metadata"]["namespace"],
            name=pod["metadata"]["name"],
            phase=pod.get("status", {}).get("phase", ""),
            owner=controller_of(pod),
        )
        for pod in sorted(pods, key=priority)[:MAX_RECORDED]
    )
    return tuple(sorted(seen, key=lambda pod: (pod.namespace, pod.name)))


def read_holds(client: Client, node: Node, now: datetime) -> PodHolds:
    try:
        return holds_among(pods_on(client, node.name, TIMEOUT_SECONDS), node, now)
    except ApiError as error:
        return PodHolds(error=str(error))


def holds_among(pods: Iterable[Json], node: Node, now: datetime) -> PodHolds:
    found = (
        HoldingPod(until, runs_for_ever(pod), pod["metadata"]["namespace"], pod["metadata"]["name"])
        for pod in pods
        if _may_hold(pod, node, now) and (until := marks.held_until(pod["metadata"].get("annotations") or {}))
    )
    return PodHolds(max(found, default=None))


def _may_hold(pod: Json, node: Node, now: datetime) -> bool:
    """A DaemonSet would hold every node. A deleted pod may still run, if no kubelet is there to end it."""
    is_ended = node.ready == "True" and now >= (grace_ends_at(pod) or FOREVER)
    return not (is_finished(pod) or is_ended or is_of_daemon_set(pod))


def grace_ends_at(pod: Json) -> datetime | None:
    return time_or_none(pod["metadata"].get("deletionTimestamp"))


def runs_for_ever(pod: Json) -> bool:
    """Tell whether the pod cannot be expected to finish. One that has not started may never do so."""
    is_pending = pod.get("status", {}).get("phase") == "Pending"
    return is_pending or pod["spec"].get("restartPolicy") not in ("Never", "OnFailure")


def is_of_daemon_set(pod: Json) -> bool:
    return controller_of(pod).startswith("DaemonSet/")


def is_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def controller_of(pod: Json) -> str:
    owners = pod["metadata"].get("ownerReferences", ())
    return next((f"{owner['kind']}/{owner['name']}" for owner in owners if owner.get("controller")), "")
