"""Say what a deleted NodeClaim or Machine waits for. The text is stored, so it has no time or count."""

import re
from collections.abc import Iterable

from autoheal_providers._objects import Json

_VOLUMES = "the node's volumes to be detached"
_BLOCKERS = "a disruption budget or a pod with karpenter.sh/do-not-disrupt"
_FOR_EVER = "for ever, because the NodeClaim has no terminationGracePeriod"
# Cluster API before 1.9 has no Deleting condition, but one for each stage. The last stage comes first.
_STAGES = {
    "PreTerminateDeleteHookSucceeded": "WaitingForPreTerminateHook",
    "VolumeDetachSucceeded": "WaitingForVolumeDetach",
    "DrainingSucceeded": "DrainingNode",
    "PreDrainDeleteHookSucceeded": "WaitingForPreDrainHook",
}
_HOOKS = {"WaitingForPreDrainHook": "pre-drain", "WaitingForPreTerminateHook": "pre-terminate"}
_WITH_DETAILS = {"DrainingNode": "the drain of the node", "WaitingForVolumeDetach": _VOLUMES}
_WITHOUT_COUNTS = {
    r"cannot evict pod .* The disruption budget (\S+) .*": r"the disruption budget \1 allows no eviction",
    r", \.\.\. \([0-9]+ more\)": " and more",
    r"^[0-9]+ Pods? with other issues": "more Pods with other issues",
}


def claim_waits_for(claim: Json) -> str:
    if not claim["metadata"].get("deletionTimestamp"):
        return ""
    if "karpenter.sh/termination" not in claim["metadata"].get("finalizers", ()):
        return _finalizers(claim)
    status = {kind: each.get("status") for kind, each in _conditions(claim.get("status", {})).items()}
    if status.get("InstanceTerminating") == "True" or status.get("VolumesDetached") in ("True", "False"):
        return "the cloud to terminate the machine"
    if status.get("VolumesDetached") == "Unknown":
        return _VOLUMES
    if status.get("Drained") != "Unknown":
        return _finalizers(claim)
    period = claim.get("spec", {}).get("terminationGracePeriod")
    limit = f"for the NodeClaim's terminationGracePeriod of {period}" if period else _FOR_EVER
    return f"Karpenter's drain of the node, which {_BLOCKERS} can block {limit}"


def machine_waits_for(machine: Json, *, is_paused: bool) -> str:
    if not machine["metadata"].get("deletionTimestamp"):
        return ""
    if is_paused:
        return "the end of the pause of the Machine or its Cluster"
    reason, message = _stage(machine.get("status", {}))
    if kind := _HOOKS.get(reason):
        prefix = f"{kind}.delete.hook.machine.cluster.x-k8s.io"
        keys = (key for key in machine["metadata"].get("annotations", {}) if key.startswith(prefix))
        return _named(f"{kind} hook", (key.rpartition("/")[2] for key in keys))
    if subject := _WITH_DETAILS.get(reason):
        details = "; ".join(
            map(_without_counts, re.findall(r"^(?:\* |(?=Error))(.+)", message, re.MULTILINE))
        )
        return f"{subject} ({details})" if details else subject
    if message.startswith("Waiting for "):
        return message.removeprefix("Waiting for ")
    if message and reason not in ("Deleting", "DeletionCompleted"):
        return f"Cluster API's controller ({message})"
    return _finalizers(machine)


def _stage(status: Json) -> tuple[str, str]:
    """Return the reason and the message of the Deleting condition. v1beta1 has it under status.v1beta2."""
    conditions = _conditions(status) | _conditions(status.get("v1beta2", {}))
    if deleting := conditions.get("Deleting"):
        return deleting.get("reason", ""), deleting.get("message", "")
    last = next((kind for kind in _STAGES if kind in conditions), "")
    return _STAGES[last] if last and conditions[last].get("status") == "False" else "", ""


def _conditions(status: Json) -> dict[str, Json]:
    return {each["type"]: each for each in status.get("conditions", ())}


def _without_counts(text: str) -> str:
    for pattern, instead in _WITHOUT_COUNTS.items():
        text = re.sub(pattern, instead, text)
    return text


def _finalizers(found: Json) -> str:
    return _named("finalizer", found["metadata"].get("finalizers", ()))


def _named(noun: str, names: Iterable[str]) -> str:
    listed = sorted(names)
    return f"the {noun}{'s' if len(listed) > 1 else ''} {', '.join(listed)}" if listed else ""
