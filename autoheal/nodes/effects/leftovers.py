"""Finds what an evacuation still waits for: the pods and volumes that the out-of-service taint can move.

Kubernetes keeps a volume attached while an unfinished pod on the node names it, whatever the taint.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autoheal.kube.client import TIMEOUT_SECONDS, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import CLAIMS, PODS, VOLUME_ATTACHMENTS
from autoheal.nodes.effects.pods import is_finished, pods_on
from autoheal.nodes.observe.taints import OUT_OF_SERVICE

# The disks that a pod can name without a claim, and that CSI migration attaches, each with its id's field.
_INLINE_DISKS = {
    "awsElasticBlockStore": "volumeID",
    "azureDisk": "diskURI",
    "cinder": "volumeID",
    "gcePersistentDisk": "pdName",
    "portworxVolume": "volumeID",
    "vsphereVolume": "volumePath",
}
_MANY_NODES = {"ReadWriteMany", "ReadOnlyMany"}


@dataclass(frozen=True)
class _Use:
    """A pod that stays uses an attached volume."""

    pod: Json
    claim: str  # empty for an inline disk
    wanted_modes: set[str]
    volume_modes: set[str]

    @property
    def has_one_writer(self) -> bool:
        return "ReadWriteMany" not in self.wanted_modes and self.wanted_modes != {"ReadOnlyMany"}


def left_on(client: Client, node: str) -> tuple[str, ...]:
    """Name the pods that have yet to leave. Once those are gone, name the volumes."""
    try:
        unfinished = [pod for pod in pods_on(client, node, TIMEOUT_SECONDS) if not is_finished(pod)]
        leaving = sorted(f"pod {_name(pod)}" for pod in unfinished if not _stays(pod))
        return tuple(leaving or _volumes_left(client, node, unfinished))
    except ApiError as error:
        return (f"pods or volumes that cannot be listed ({error})",)


def _stays(pod: Json) -> bool:
    """Only the first toleration that matches counts. A terminating pod is deleted whatever it tolerates."""
    matching = [each for each in pod["spec"].get("tolerations", ()) if OUT_OF_SERVICE.is_tolerated([each])]
    return bool(matching) and "tolerationSeconds" not in matching[0] and not _is_deleted(pod)


def _volumes_left(client: Client, node: str, staying: Sequence[Json]) -> list[str]:
    # The API server cannot select these by node, so they are listed only at the end.
    attached = [each for each in client.items(VOLUME_ATTACHMENTS.path()) if each["spec"]["nodeName"] == node]
    claims = list(_claims_of(client, staying)) if attached else []
    uses = [(each, list(_uses_of(each, staying, claims))) for each in attached]
    if leaving := [each for each, found in uses if not found or _is_deleted(each)]:
        return [f"VolumeAttachment {each['metadata']['name']}" for each in leaving]
    conflicts = ((each, _conflict(client, each, found, staying)) for each, found in uses)
    return [f"VolumeAttachment {each['metadata']['name']} ({why})" for each, why in conflicts if why]


def _claims_of(client: Client, pods: Sequence[Json]) -> Iterator[tuple[Json, Json]]:
    for pod in pods:
        for name in _claim_names(pod):
            if claim := client.find(CLAIMS.path(name, pod["metadata"]["namespace"])):
                yield pod, claim


def _uses_of(attachment: Json, pods: Sequence[Json], claims: Sequence[tuple[Json, Json]]) -> Iterator[_Use]:
    for pod, claim in claims:
        # A claim can name any volume, but Kubernetes attaches it only once the two are bound.
        status, volume = claim.get("status", {}), attachment["spec"]["source"].get("persistentVolumeName")
        if status.get("phase") == "Bound" and claim["spec"]["volumeName"] == volume:
            modes = set(claim["spec"]["accessModes"]), set(status.get("accessModes", ()))
            yield _Use(pod, claim["metadata"]["name"], *modes)
    for pod in pods:
        if _names_inline(pod, attachment):
            inline_modes = set(attachment["spec"]["source"]["inlineVolumeSpec"]["accessModes"])
            yield _Use(pod, "", inline_modes, inline_modes)


def _conflict(client: Client, attachment: Json, uses: Sequence[_Use], staying: Sequence[Json]) -> str:
    """Say why the machine may not start with this volume, which stays. The text is empty if it may."""
    use = next((each for each in uses if each.has_one_writer), None)
    if use is None:
        return ""
    kept = f"pod {_name(use.pod)} tolerates the taint and keeps it"
    if use.volume_modes & _MANY_NODES:
        return f"{kept}. Its claim is for one writer, but Kubernetes would attach it to a second node"
    here = {pod["metadata"]["uid"] for pod in staying}
    for pod in client.items(PODS.path(namespace=use.pod["metadata"]["namespace"])):
        needs_it = use.claim in _claim_names(pod) or _names_inline(pod, attachment)
        if needs_it and pod["metadata"]["uid"] not in here and _may_have_moved(pod):
            return f"{kept}, but pod {_name(pod)} needs it too, and it allows only one node"
    return ""


def _may_have_moved(pod: Json) -> bool:
    """A deleted pod that a finalizer keeps counts too, because its successor may not exist yet."""
    is_daemon = any(each["kind"] == "DaemonSet" for each in pod["metadata"].get("ownerReferences", ()))
    return not is_daemon and (not is_finished(pod) or _is_deleted(pod))


def _claim_names(pod: Json) -> Iterator[str]:
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"


def _names_inline(pod: Json, attachment: Json) -> bool:
    """CSI migration drops the start of an AWS id, adds one to a GCE name, and keeps the other ids."""
    volumes = pod["spec"].get("volumes", ())
    disks = [f"/{each[kind][key]}" for each in volumes for kind, key in _INLINE_DISKS.items() if kind in each]
    if not (disks and (inline := attachment["spec"]["source"].get("inlineVolumeSpec"))):
        return False
    handle = f"/{inline['csi']['volumeHandle']}"
    return any(disk.endswith(handle) or handle.endswith(disk) for disk in disks)


def _is_deleted(pod_or_attachment: Json) -> bool:
    return "deletionTimestamp" in pod_or_attachment["metadata"]


def _name(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
