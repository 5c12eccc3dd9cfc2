"""Lists the pods of one node, finds those that hold it, and evicts them."""

from collections.abc import Iterable
from datetime import datetime

from autoheal.durations import parse_duration
from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import PODS
from autoheal.nodes.observe import marks
from autoheal.nodes.observe.faults import time_or_none
from autoheal.nodes.observe.taints import Taint
from autoheal.nodes.questions import TERMINATING, HoldingPod, PodHolds
from autoheal.records.observed import SeenPod

MAX_RECORDED = 250
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_MIRROR_POD = "kubernetes.io/config.mirror"


def pods_on(client: Client, node: str, timeout: float) -> list[Json]:
    # From the API server's cache, which is indexed by node; etcd would be scanned for every pod there is.
    params = {"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"}
    return client.request("GET", PODS.path(), params=params, timeout=timeout)["items"] or []


def for_the_record(pods: Iterable[Json]) -> tuple[SeenPod, ...]:
    seen = (
        SeenPod(
            namespace=pod["metadata"]["namespace"],
            name=pod["metadata"]["name"],
            phase=pod.get("status", {}).get("phase", ""),
            owner=_controller(pod),
        )
        for pod in pods
    )
    return tuple(sorted(seen, key=lambda pod: (pod.namespace, pod.name))[:MAX_RECORDED])


def read_holds(client: Client, node: str) -> PodHolds:
    try:
        return holds_among(pods_on(client, node, TIMEOUT_SECONDS))
    except ApiError as error:
        return PodHolds(error=str(error))


def holds_among(pods: Iterable[Json]) -> PodHolds:
    """Find the pods with the hold annotation. One that is being deleted counts, because it may still run."""
    found = (
        HoldingPod(until, metadata["namespace"], metadata["name"])
        for metadata in (pod["metadata"] for pod in pods if not is_finished(pod))
        if (until := marks.held_until(metadata.get("annotations") or {}))
    )
    return PodHolds(max(found, default=None))


def evict_all(client: Client, pods: Iterable[Json], now: datetime) -> tuple[str, ...]:
    """Try once to evict each pod that should leave. Return them, each with why it is still there."""
    return tuple(
        f"{pod['metadata']['namespace']}/{pod['metadata']['name']} "
        f"({f'it has the annotation {DO_NOT_DISRUPT}' if _asks_to_stay(pod, now) else _evict(client, pod)})"
        for pod in pods
        if _should_leave(pod)
    )


def _asks_to_stay(pod: Json, now: datetime) -> bool:
    """Read the annotation as Karpenter does: "true", or a duration that counts from the pod's start."""
    value: str = (pod["metadata"].get("annotations") or {}).get(DO_NOT_DISRUPT, "")
    try:
        lasts = parse_duration(value)
    except ValueError:
        return value.strip().lower() == "true"
    return now < (time_or_none(pod.get("status", {}).get("startTime")) or now) + lasts


def removed_by(taint: Taint, pods: Iterable[Json]) -> list[str]:
    """Name the unfinished pods that a NoExecute taint removes, at once or after their tolerationSeconds."""

    def stays(pod: Json) -> bool:
        tolerations = pod["spec"].get("tolerations", ())
        return taint.is_tolerated(each for each in tolerations if "tolerationSeconds" not in each)

    leaving = (pod["metadata"] for pod in pods if not (is_finished(pod) or stays(pod)))
    return sorted(f"{each['namespace']}/{each['name']}" for each in leaving)


def is_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def _should_leave(pod: Json) -> bool:
    static = _MIRROR_POD in pod["metadata"].get("annotations", {})
    return not (is_finished(pod) or static or _controller(pod).startswith("DaemonSet/"))


def _evict(client: Client, pod: Json) -> str:
    """Try once to evict a pod. Return TERMINATING, or why it stays."""
    metadata = pod["metadata"]
    if metadata.get("deletionTimestamp"):
        return TERMINATING
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
    }
    try:
        client.create(PODS.path(metadata["name"], metadata["namespace"], "eviction"), eviction)
    except ApiError as error:
        if not error.status:
            raise
        if error.status == 429 and "disruption budget" in str(error):
            return "its PodDisruptionBudget allows no eviction"
        if not (error.not_found or error.conflict):
            return str(error)
    return TERMINATING


def _controller(pod: Json) -> str:
    owners = pod["metadata"].get("ownerReferences", ())
    return next((f"{owner['kind']}/{owner['name']}" for owner in owners if owner.get("controller")), "")
