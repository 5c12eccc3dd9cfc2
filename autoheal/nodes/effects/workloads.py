"""Lists the workloads of a node, and finds those of their pods that have no place."""

from datetime import datetime

from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import PODS
from autoheal.nodes.effects import evidence, pods
from autoheal.nodes.observe.evidence import last_pods
from autoheal.nodes.observe.faults import FOREVER, time_or_none
from autoheal.nodes.questions import CheckWorkloads, Workloads
from autoheal.records.observed import workloads_of
from autoheal.wording import some


def on_node(client: Client, node: str, fault_at: datetime, *, with_warnings: bool) -> Workloads | None:
    try:
        listed = pods.pods_on(client, node, TIMEOUT_SECONDS)
    except ApiError:
        return None
    try:
        warnings = evidence.warnings_before(client, node, fault_at) if with_warnings else ()
    except ApiError:  # no repair needs them
        warnings = ()
    names = tuple(sorted(workloads_of(pods.for_the_record(listed))))
    return Workloads(names, last_pods(evidence.placed(listed), fault_at), warnings)


def without_place(client: Client, question: CheckWorkloads, node: str) -> str:
    """Say which pods of these workloads cannot be scheduled, or are still bound to the deleted Node."""

    def name_if_ours(pod: Json) -> str:
        (seen,) = pods.for_the_record([pod])
        created, own = time_or_none(pod["metadata"].get("creationTimestamp")) or FOREVER, workloads_of([seen])
        is_ours = own & question.workloads or (own and question.any_since and created >= question.any_since)
        return f"{seen.namespace}/{seen.name}" if is_ours else ""

    def if_stuck(pod: Json) -> tuple[str, str] | None:
        return (name, cause) if (cause := _why_unschedulable(pod)) and (name := name_if_ours(pod)) else None

    try:
        stuck = dict(list_cached(client, PODS.path(), Json, if_stuck, {"fieldSelector": "spec.nodeName="}))
        left = pods.pods_on(client, node, TIMEOUT_SECONDS) if node else []
    except ApiError as error:
        return f"Its workloads' pods cannot be listed: {error}."
    if stuck:
        return (
            f"These pods cannot be scheduled: {some(sorted(stuck))}. The scheduler says: {stuck[min(stuck)]}"
        )
    # A StatefulSet makes its new pod only when Kubernetes has collected the old one.
    bound = sorted(name for pod in left if not pods.is_finished(pod) and (name := name_if_ours(pod)))
    return f"These pods are still bound to the old Node: {some(bound)}." if bound else ""


def _why_unschedulable(pod: Json) -> str:
    for each in () if "deletionTimestamp" in pod["metadata"] else pod.get("status", {}).get("conditions", ()):
        if (each["type"], each.get("reason")) == ("PodScheduled", "Unschedulable"):
            return str(each.get("message") or "no node fits.")
    return ""
