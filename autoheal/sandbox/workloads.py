"""Make workloads for the simulated machines to run. No image is ever pulled."""

import threading
from contextlib import suppress
from typing import Self

from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import DEPLOYMENTS, PODS, Resource
from autoheal.sandbox.kubelet import is_ready
from autoheal.sandbox.storage import STORAGE_CLASS

STATEFUL_SETS = Resource("apps/v1", "statefulsets")
_LOOK_EVERY_SECONDS = 0.5


def deployment(name: str, replicas: int, **pod_spec: object) -> Json:
    """Build a Deployment whose pods are labelled app=NAME and spread over the nodes."""
    selector = {"matchLabels": {"app": name}}
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": selector,
    }
    spec = {"containers": [{"name": name, "image": name}], "topologySpreadConstraints": [spread], **pod_spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": selector,
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        },
    }


def stateful_set(name: str, **pod_spec: object) -> Json:
    """Build a StatefulSet whose one pod is labelled app=NAME."""
    return deployment(name, 1, **pod_spec) | {"kind": "StatefulSet"}


def database(name: str, **pod_spec: object) -> Json:
    """Build a StatefulSet whose one pod has a ReadWriteOnce disk, through the claim data-NAME-0."""
    body = stateful_set(name, **pod_spec)
    body["spec"]["volumeClaimTemplates"] = [disk_claim("data")]
    return body


def disk_claim(name: str, access_mode: str = "ReadWriteOnce") -> Json:
    """Build a claim for a disk of the simulated storage."""
    size = {"requests": {"storage": "1Gi"}}
    spec = {"accessModes": [access_mode], "resources": size, "storageClassName": STORAGE_CLASS}
    return {"metadata": {"name": name}, "spec": spec}


def preferring(node: str) -> Json:
    """Build an affinity that puts a pod on this node while the node can take it."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    preferred = [{"weight": 100, "preference": term}]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}


def ready_pods(client: Client, name: str, namespace: str = "default") -> dict[str, str]:
    """Map each Ready pod of this workload to its node."""
    return {
        pod["metadata"]["name"]: pod["spec"]["nodeName"]
        for pod in client.items(PODS.path(namespace=namespace), {"labelSelector": f"app={name}"})
        if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]
    }


class Rival:
    """Inside a `with` block, a Rival keeps scaling a Deployment, as an autoscaler that fights Git does."""

    def __init__(self, client: Client, name: str, replicas: int) -> None:
        self._client = client
        self._path = DEPLOYMENTS.path(name, "default")
        self._replicas = replicas
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"rival of {name}", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(_LOOK_EVERY_SECONDS):
            with suppress(ApiError):
                if self._client.get(self._path)["spec"]["replicas"] != self._replicas:
                    self._client.patch(self._path, {"spec": {"replicas": self._replicas}})
