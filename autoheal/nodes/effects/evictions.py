"""One round of a drain. It waits only for the pods that can leave, and that deserve to be waited for."""

from collections import Counter
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from autoheal.durations import parse_duration
from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import DISRUPTION_BUDGETS, PODS
from autoheal.nodes.effects import pods
from autoheal.nodes.effects.affinity import label_selector
from autoheal.nodes.effects.job_template import OUR_JOB
from autoheal.nodes.observe.faults import FOREVER, time_or_none
from autoheal.nodes.observe.marks import DO_NOT_DISRUPT
from autoheal.nodes.observe.node import Node
from autoheal.nodes.observe.taints import CORDON
from autoheal.nodes.questions import TERMINATING, Evict, Evicted
from autoheal.wording import count, some

_MIRROR_POD = "kubernetes.io/config.mirror"
_NO_ROOM = "its PodDisruptionBudget allows no eviction"
_SEVERAL_BUDGETS = "a pod with more than one PodDisruptionBudget cannot be evicted"


class _Stay(NamedTuple):
    cause: str
    gone_by: datetime | None = None  # as in Evicted


def evict(client: Client, node: Node, question: Evict, now: datetime) -> Evicted:
    found: list[Json] = []
    try:
        found = pods.pods_on(client, node.name, TIMEOUT_SECONDS)
        if pods.holds_among(found, node, now).at(now) and not question.passes_holds:
            return Evicted(pods.for_the_record(found), ("a pod that holds the node",))
        leaving = {_name(pod): pod for pod in found if _should_leave(pod, question)}
        stays = {name: it for name, pod in leaving.items() if (it := _try_once(client, pod, question, now))}
        stays |= _with_budgets_causes(client, leaving, stays)
        came_back = [
            pod for name, pod in leaving.items() if name not in stays and not pods.grace_ends_at(pod)
        ]
        stays |= _over_budget(client, came_back)
    except ApiError as error:
        return Evicted(pods.for_the_record(found), (f"pods that cannot be listed or evicted ({error})",))
    ends = [each.gone_by for each in stays.values()]
    gone_by = max(filter(None, ends), default=None) if all(ends) else None
    return Evicted(pods.for_the_record(found), tuple(f"{it} ({stays[it].cause})" for it in stays), gone_by)


def _should_leave(pod: Json, question: Evict) -> bool:
    metadata = pod["metadata"]
    static = _MIRROR_POD in metadata.get("annotations", {})
    is_ours = metadata["namespace"] == question.jobs_namespace and OUR_JOB in metadata.get("labels", {})
    return not (pods.is_finished(pod) or static or is_ours or pods.is_of_daemon_set(pod))


def _try_once(client: Client, pod: Json, question: Evict, now: datetime) -> _Stay | None:
    """Evict the pod if that is allowed and of use. Say why the drain must still wait for it, if it must.

    It does not wait for a pod that is drainTimeout past its grace period. Nor does it wait for one that has
    come back past the cordon, if its disruption budget would let it go.
    """
    if grace_ends_at := pods.grace_ends_at(pod):
        given_up_at = grace_ends_at + question.timeout  # by then a finalizer or the kubelet is stuck
        return _Stay(TERMINATING, given_up_at) if now < given_up_at else None
    may_finish = None if pods.runs_for_ever(pod) else FOREVER
    if now < (stays_until := _asks_to_stay_until(pod, now)):
        gone_by = may_finish or (None if stays_until is FOREVER else stays_until)
        return _Stay(f"it has the annotation {DO_NOT_DISRUPT}", gone_by)
    if may_finish and question.lets_jobs_finish:
        return _Stay("letJobsFinish lets it finish", may_finish)
    comes_back = _has_come_back(pod, question.began_at)  # then only its disruption budget is asked
    if cause := _evict(client, pod, dry_run=comes_back):
        return _Stay(cause, may_finish)
    return None if comes_back else _Stay(TERMINATING)


def _over_budget(client: Client, came_back: list[Json]) -> dict[str, _Stay]:
    """Find the pods that a disruption budget would let go one by one, but not all with their machine."""
    found: dict[str, _Stay] = {}
    for namespace, number in Counter(pod["metadata"]["namespace"] for pod in came_back).items():
        for budget in _budgets_in(client, namespace) if number > 1 else ():
            covered = [
                it for it in came_back if it["metadata"]["namespace"] == namespace and _covers(budget, it)
            ]
            if len(covered) > max(1, budget.get("status", {}).get("disruptionsAllowed", 0)):
                name = budget["metadata"]["name"]
                cause = f"it comes back, and the disruption budget {name} cannot spare all that do"
                found |= dict.fromkeys(map(_name, covered), _Stay(cause))
    return found


def _budgets_in(client: Client, namespace: str) -> list[Json]:
    return list(client.items(DISRUPTION_BUDGETS.path(namespace=namespace)))


def _covers(budget: Json, pod: Json) -> bool:
    selector = budget["spec"].get("selector")
    return selector is not None and label_selector(selector).matches(pod["metadata"].get("labels", {}))


def _with_budgets_causes(
    client: Client, leaving: dict[str, Json], stays: dict[str, _Stay]
) -> dict[str, _Stay]:
    """Add why a disruption budget refuses, to the first pod of each. It changes only the words."""
    found, told = {}, set()
    budgets_in = cache(partial(_budgets_in, client))
    with suppress(ApiError):  # then the API server's own words must do
        for name, stay in stays.items():
            if not stay.cause.startswith((_NO_ROOM, _SEVERAL_BUDGETS)):
                continue
            namespace = leaving[name]["metadata"]["namespace"]
            budgets = [each for each in budgets_in(namespace) if _covers(each, leaving[name])]
            names = [each["metadata"]["name"] for each in budgets]
            if not budgets or (namespace, *names) in told:
                continue
            told.add((namespace, *names))
            several = f"the disruption budgets {some(names)} all select it" if budgets[1:] else ""
            why = several or _why_no_room(client, namespace, budgets[0])
            if why not in stay.cause:  # a newer API server gives a budget's error itself
                found[name] = stay._replace(cause=f"{stay.cause}, because {why}")
    return found


def _why_no_room(client: Client, namespace: str, budget: Json) -> str:
    """Say what a person must change. The text is empty if the budget does not show it."""
    spec, status = budget["spec"], budget.get("status", {})
    for condition in status.get("conditions") or ():
        if condition.get("reason") == "SyncFailed":
            return str(condition.get("message", ""))
    if status.get("observedGeneration", 0) < budget["metadata"].get("generation", 1):
        return ""
    key = next((each for each in ("minAvailable", "maxUnavailable") if each in spec), None)
    if key is None:
        return "it sets neither minAvailable nor maxUnavailable"
    rule, expected = f"{key}: {spec[key]}", status.get("expectedPods", 0)
    if not expected:
        return f"{rule} counts only pods that have a controller"
    if status.get("desiredHealthy", 0) >= expected:
        return f"{rule} leaves no room even with {expected} of {count(expected, 'pod')} healthy"
    covered = _pods_of(client, namespace, budget)
    if unready := sorted(name for name, is_ready in covered if not is_ready):
        return f"these are not Ready: {some(unready, 2)}"
    return f"it has only {len(covered)} of its {expected} pods" if len(covered) < expected else ""


def _pods_of(client: Client, namespace: str, budget: Json) -> list[tuple[str, bool]]:
    """Name each unfinished pod that the budget covers, and tell whether it is Ready."""

    def if_covered(pod: Json) -> tuple[str, bool] | None:
        return (
            (_with_node(pod), _is_ready(pod)) if _covers(budget, pod) and not pods.is_finished(pod) else None
        )

    labels = budget["spec"]["selector"].get("matchLabels", {})
    selectors = {"labelSelector": ",".join(map("=".join, labels.items()))}
    return list_cached(client, PODS.path(namespace=namespace), Json, if_covered, selectors)


def _is_ready(pod: Json) -> bool:
    conditions = {each["type"]: each["status"] for each in pod.get("status", {}).get("conditions", ())}
    return conditions.get("Ready") == "True" and not pods.grace_ends_at(pod)


def _with_node(pod: Json) -> str:
    node = pod["spec"].get("nodeName")
    return f"{pod['metadata']['name']} {f'on {node}' if node else 'with no node'}"


def _name(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _asks_to_stay_until(pod: Json, now: datetime) -> datetime:
    """Read the annotation as Karpenter does: "true", or a duration that counts from the pod's start."""
    value: str = (pod["metadata"].get("annotations") or {}).get(DO_NOT_DISRUPT, "")
    try:
        return (time_or_none(pod.get("status", {}).get("startTime")) or now) + parse_duration(value)
    except ValueError:
        return FOREVER if value.strip().lower() == "true" else now


def _has_come_back(pod: Json, drain_began_at: datetime | None) -> bool:
    """Tell whether the pod is newer than the drain, and no cordon can keep its like off the node."""
    created = time_or_none(pod["metadata"].get("creationTimestamp"))
    if not (created and drain_began_at and created >= drain_began_at.replace(microsecond=0)):
        return False
    # The scheduler's binding leaves no trace here, so this finds a pod whose maker has named the node.
    specs = (each.get("fieldsV1", {}).get("f:spec", {}) for each in pod["metadata"].get("managedFields", ()))
    return CORDON.is_tolerated(pod["spec"].get("tolerations", ())) or any("f:nodeName" in it for it in specs)


def _evict(client: Client, pod: Json, *, dry_run: bool) -> str:
    """Return why the eviction was refused, or empty text."""
    metadata = pod["metadata"]
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "deleteOptions": {"preconditions": {"uid": metadata["uid"]}, "dryRun": ["All"] if dry_run else []},
    }
    try:
        client.create(PODS.path(metadata["name"], metadata["namespace"], "eviction"), eviction)
    except ApiError as error:
        if not error.status:
            raise
        if error.status == 429 and "disruption budget" in str(error):
            which = error.causes.get("DisruptionBudget", "").rstrip(".")
            return _NO_ROOM + (which and f": {which}")
        if "more than one PodDisruptionBudget" in str(error):
            return _SEVERAL_BUDGETS
        if "NamespaceTerminating" in error.causes:
            return "its namespace is being deleted"
        if not (error.not_found or error.conflict):
            return str(error)
    return ""
