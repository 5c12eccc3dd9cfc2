"""autoheal's own marks on a Node, and the patch that sets or removes exactly those."""

from enum import Enum, auto
from typing import Any, NamedTuple

from autoheal.nodes.observe.marks import (
    DO_NOT_DISRUPT,
    OUR_CORDON,
    OUR_DISRUPTION_GUARD,
    OUR_FENCE,
    OUR_GUARD,
    OUR_POWER_OFF,
    SCALE_DOWN_DISABLED,
)
from autoheal.nodes.observe.node import Node
from autoheal.nodes.observe.taints import OUT_OF_SERVICE

Patch = dict[str, Any]
_OUR_MARKS = {OUR_CORDON, OUR_FENCE, OUR_GUARD, OUR_DISRUPTION_GUARD, OUR_POWER_OFF}


class Cordon(Enum):
    ON = auto()
    OFF = auto()
    HANDED_OVER = auto()  # it stays, but is no longer ours


class OwnMarks(NamedTuple):
    incident: str
    cordon: Cordon
    fence: bool
    guard: bool  # against cluster-autoscaler
    disruption_guard: bool = False  # against Karpenter
    power_off: bool = False  # it tells the next incident of the machine, if this one is deleted


NO_MARKS = OwnMarks("", Cordon.OFF, fence=False, guard=False)


def has_our_marks(node: Node) -> bool:
    return not _OUR_MARKS.isdisjoint(node.annotations)


def undo(node: Node) -> Patch | None:
    return patch_for(node, NO_MARKS)


def without_fence(node: Node) -> OwnMarks:
    """Return the marks that the Node has, except for our taint."""
    marks, cordon = node.annotations, Cordon.ON if node.cordoned_by_us else Cordon.OFF
    return OwnMarks(
        marks.get(OUR_CORDON, ""),
        cordon,
        fence=False,
        guard=OUR_GUARD in marks,
        disruption_guard=OUR_DISRUPTION_GUARD in marks,
        power_off=OUR_POWER_OFF in marks,
    )


def patch_for(node: Node, wanted: OwnMarks) -> Patch | None:
    """Return the merge patch that gives the Node these marks, or None if it has them."""
    annotations: dict[str, str | None] = {}
    spec: dict[str, object] = {}
    if wanted.cordon is Cordon.ON and not node.unschedulable:
        annotations[OUR_CORDON], spec["unschedulable"] = wanted.incident, True
    elif wanted.cordon is not Cordon.ON and node.has_our_cordon_mark:
        annotations[OUR_CORDON] = None
        spec |= {"unschedulable": None} if wanted.cordon is Cordon.OFF else {}
    # The taints are one list, which a patch replaces whole. The resourceVersion protects others' changes.
    if wanted.fence and not node.has_our_taint:
        annotations[OUR_FENCE] = wanted.incident
        spec["taints"] = [each.to_json() for each in (*node.taints, OUT_OF_SERVICE)]
    elif not wanted.fence and OUR_FENCE in node.annotations:
        annotations[OUR_FENCE] = None
        spec["taints"] = [each.to_json() for each in node.taints if each != OUT_OF_SERVICE]
    for is_wanted, ours, theirs in (
        (wanted.guard, OUR_GUARD, SCALE_DOWN_DISABLED),
        (wanted.disruption_guard, OUR_DISRUPTION_GUARD, DO_NOT_DISRUPT),
    ):
        if is_wanted and not node.annotations.keys() & {theirs, ours}:
            annotations |= {ours: wanted.incident, theirs: "true"}
        elif not is_wanted and ours in node.annotations:
            annotations |= {ours: None, theirs: None}
    if wanted.power_off != (OUR_POWER_OFF in node.annotations):
        annotations[OUR_POWER_OFF] = wanted.incident if wanted.power_off else None
    if not annotations:
        return None
    return {"metadata": {"resourceVersion": node.version, "annotations": annotations}, "spec": spec}


def is_applied(patch: Patch, node: Node) -> bool:
    """Tell whether the Node has our part of this patch. A mutating webhook may have dropped it."""
    wanted = patch["metadata"]["annotations"]
    marked = all(node.annotations.get(key) == wanted[key] for key in wanted.keys() & _OUR_MARKS)
    return marked and (node.unschedulable or not patch["spec"].get("unschedulable"))
