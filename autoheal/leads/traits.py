"""Lists the traits by which the failing nodes are compared with the rest, as they were at each failure.

A failing node's record tells what it had then. The others are known only as they are now. So one counts
as lacking a trait only if it cannot have lost that trait since the first failure with it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from autoheal.leads.failing import Failing
from autoheal.leads.statistics import FEWEST_FAILED, Comparison, Trait
from autoheal.nodes.observe.node import Node
from autoheal.records.evidence import PlacedPod, info_name

LABEL = "label "
_YOUNGER = {"under 1h": timedelta(hours=1), "under 1d": timedelta(days=1), "under 7d": timedelta(days=7)}
_OLDER = {f"over {days}d": timedelta(days=days) for days in (30, 180, 365)}  # certificates last a year

Pods = Mapping[str, Sequence[PlacedPod]]  # by the Node's UID, for those whose pods were read
Traits = Iterable[tuple[str, str]]
MayHaveLost = Callable[[Trait, datetime], Iterable[str]]


def of_nodes(failing: Mapping[str, Failing], others: Sequence[Node]) -> Comparison:
    """Compare labels, versions and ages. A node may have got other versions and labels with a restart."""
    first, last = (pick(each.since for each in failing.values()) for pick in (min, max))
    traits = {
        uid: (*_own(it.labels, it.versions), *_ages(it.node.created, it.since, it.since))
        for uid, it in failing.items()
    }
    traits |= {it.uid: (*_own(it.labels, it.info), *_ages(it.created, first, last)) for it in others}
    restarted = {it.uid: at for it in others if (at := it.ready_changed_at) and at > first}
    return _comparison(traits, failing, lambda _, since: (uid for uid, at in restarted.items() if at > since))


def of_pods(failing: Mapping[str, Failing], others: Sequence[Node], pods: Pods) -> Comparison:
    """Compare workloads and images. A later pod of a workload may have replaced one with another image."""
    placed = {it.uid: pods[it.uid] for it in others if it.uid in pods}
    of_others = dict(placed)
    for uid, each in failing.items():
        if uid in pods or each.recorded_pods:
            # A pod that came later, such as that of a fixJob, is an effect of the failure.
            placed[uid] = [it for it in (*pods.get(uid, ()), *each.recorded_pods) if it.at <= each.since]
    workloads = defaultdict(set)
    for pod in (pod for each in placed.values() for pod in each):
        for image in pod.images:
            workloads[Trait("image", image)].add(pod.workload)

    def may_have_lost(trait: Trait, since: datetime) -> Iterator[str]:
        for uid, own in of_others.items():
            if any(each.at > since and each.workload in workloads[trait] for each in own):
                yield uid

    return _comparison({uid: _of_pods(each) for uid, each in placed.items()}, failing, may_have_lost)


def _comparison(
    traits: Mapping[str, Traits], failing: Mapping[str, Failing], may_have_lost: MayHaveLost
) -> Comparison:
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for uid, own in traits.items():
        for each in own:
            holders[each].append(uid)
    shared = {Trait(*it): uids for it, uids in holders.items() if len(uids) >= FEWEST_FAILED}

    def since_first_failure(trait: Trait) -> Iterable[str]:
        since = min((failing[uid].since for uid in failing.keys() & shared[trait]), default=None)
        return may_have_lost(trait, since) if since else ()

    return Comparison(traits.keys(), shared, since_first_failure)


def _own(labels: Mapping[str, str], versions: Mapping[str, str]) -> Traits:
    named = ((info_name(key), value) for key, value in versions.items())
    return (*named, *((LABEL + key, value) for key, value in labels.items()))


def _ages(created: datetime | None, first: datetime, last: datetime) -> Traits:
    """List each band of ages that a node was in at some time from `first` to `last`."""
    if created is None:
        return ()
    younger = [("age", name) for name, limit in _YOUNGER.items() if first - created < limit]
    return younger + [("age", name) for name, limit in _OLDER.items() if last - created > limit]


def _of_pods(pods: Iterable[PlacedPod]) -> Traits:
    found = (((("workload", it.workload), *(("image", image) for image in it.images))) for it in pods)
    return dict.fromkeys(trait for each in found for trait in each)
