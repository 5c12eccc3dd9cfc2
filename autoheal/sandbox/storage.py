"""Simulate a CSI driver. Kubernetes' own controllers decide what is bound, attached and detached."""

from collections.abc import Callable, Container
from contextlib import suppress

from autoheal.kube.client import Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import CLAIMS, VOLUME_ATTACHMENTS, VOLUMES, Resource
from autoheal.sandbox.cache import Cache
from autoheal.sandbox.control_plane import ControlPlane

DRIVER = "sandbox.autoheal.dev"
STORAGE_CLASS = "sandbox"
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses")
_WANTED_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_UNTIL_DETACHED = f"{DRIVER}/attached"


class Storage:
    """A Storage provisions and attaches network disks, which any machine can reach."""

    def __init__(self, plane: ControlPlane, changed: Callable[[], None]) -> None:
        self._plane = plane
        self._client = plane.client
        self._caches = [
            Cache(self._client, each.path(), changed) for each in (CLAIMS, VOLUMES, VOLUME_ATTACHMENTS)
        ]
        self._claims, self._volumes, self._attachments = self._caches

    def start(self) -> None:
        storage_class = {"metadata": {"name": STORAGE_CLASS}, "provisioner": DRIVER}
        self._plane.ensure(STORAGE_CLASSES.path(), storage_class)
        for cache in self._caches:
            cache.start()

    def stop(self) -> None:
        for cache in self._caches:
            cache.stop()

    def serve(self, stuck_nodes: Container[str]) -> None:
        """Do what the controllers have asked for, except a detach from one of these nodes."""
        for claim in self._claims.items():
            with suppress(ApiError):
                self._provision(claim)
        for volume in self._volumes.items():
            with suppress(ApiError):
                self._reclaim(volume)
        for attachment in self._attachments.items():
            with suppress(ApiError):
                if "deletionTimestamp" not in attachment["metadata"]:
                    self._attach(attachment)
                elif attachment["spec"]["nodeName"] not in stuck_nodes:
                    self._detach(attachment)

    def disks_of(self, pod: Json) -> set[str] | None:
        """Name the pod's disks as a Node's status does. Return None while one of its claims is not bound."""
        disks = set()
        for name in _claim_names(pod):
            claim = _named(self._claims, name, pod["metadata"]["namespace"])
            volume = claim and _named(self._volumes, claim["spec"].get("volumeName", ""))
            if not volume:
                return None
            if (source := volume["spec"].get("csi", {})).get("driver") == DRIVER:
                disks.add(f"kubernetes.io/csi/{DRIVER}^{source['volumeHandle']}")
        return disks

    def _provision(self, claim: Json) -> None:
        metadata, wanted = claim["metadata"], claim["spec"]
        name = f"pvc-{metadata['uid']}"
        is_ours = metadata.get("annotations", {}).get(_WANTED_PROVISIONER) == DRIVER
        if not is_ours or "volumeName" in wanted or _named(self._volumes, name):
            return
        storage_class = self._client.get(STORAGE_CLASSES.path(wanted["storageClassName"]))
        spec = {key: wanted[key] for key in ("accessModes", "storageClassName", "volumeMode")} | {
            "capacity": wanted["resources"]["requests"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
        }
        volume = {"metadata": {"name": name, "annotations": {_PROVISIONED_BY: DRIVER}}, "spec": spec}
        self._client.create(VOLUMES.path(), volume)

    def _reclaim(self, volume: Json) -> None:
        metadata = volume["metadata"]
        if (
            metadata.get("annotations", {}).get(_PROVISIONED_BY) == DRIVER
            and volume["status"]["phase"] == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            and "deletionTimestamp" not in metadata
        ):
            self._client.delete(VOLUMES.path(metadata["name"]), uid=metadata["uid"])

    def _attach(self, attachment: Json) -> None:
        finalizers = attachment["metadata"].get("finalizers", [])
        if _UNTIL_DETACHED not in finalizers:
            self._set_finalizers(attachment, [*finalizers, _UNTIL_DETACHED])
        if not attachment["status"]["attached"]:
            path = VOLUME_ATTACHMENTS.path(attachment["metadata"]["name"], subresource="status")
            self._client.patch(path, {"status": {"attached": True}})

    def _detach(self, attachment: Json) -> None:
        if _UNTIL_DETACHED in (finalizers := attachment["metadata"].get("finalizers", [])):
            self._set_finalizers(attachment, [each for each in finalizers if each != _UNTIL_DETACHED])

    def _set_finalizers(self, attachment: Json, finalizers: list[str]) -> None:
        metadata = attachment["metadata"]
        change = {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}
        self._client.patch(VOLUME_ATTACHMENTS.path(metadata["name"]), {"metadata": change})


def _claim_names(pod: Json) -> list[str]:
    volumes = pod["spec"].get("volumes", ())
    named = [
        each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each
    ]
    return named + [f"{pod['metadata']['name']}-{each['name']}" for each in volumes if "ephemeral" in each]


def _named(cache: Cache, name: str, namespace: str | None = None) -> Json | None:
    found = (each for each in cache.items() if each["metadata"]["name"] == name)
    return next((each for each in found if each["metadata"].get("namespace") == namespace), None)
