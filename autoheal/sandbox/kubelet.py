"""Tell the API server what a machine's kubelet would tell it."""

from datetime import UTC, datetime

from autoheal.kube.client import Client, Json
from autoheal.kube.errors import unless_missing
from autoheal.kube.lease import micro_time
from autoheal.kube.resources import LEASES, NODES, PODS
from autoheal.sandbox.cloud import POOL_LABEL, ZONE_LABEL, Machine

_LEASE_NAMESPACE = "kube-node-lease"
_CAPACITY = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
_NO_PRESSURE = dict.fromkeys(["MemoryPressure", "DiskPressure", "PIDPressure"], "False")
_REASONS = {
    ("Ready", "True"): "KubeletReady",
    ("Ready", "False"): "KubeletNotReady",
    ("MemoryPressure", "True"): "KubeletHasInsufficientMemory",
    ("MemoryPressure", "False"): "KubeletHasSufficientMemory",
    ("DiskPressure", "True"): "KubeletHasDiskPressure",
    ("DiskPressure", "False"): "KubeletHasNoDiskPressure",
    ("PIDPressure", "True"): "KubeletHasInsufficientPID",
    ("PIDPressure", "False"): "KubeletHasSufficientPID",
}
_CONTROLLER_ATTACHES = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
_POD_CONDITIONS = ("Initialized", "ContainersReady", "Ready")


def register(client: Client, machine: Machine, version: str) -> None:
    labels = {
        "kubernetes.io/hostname": machine.name,
        "kubernetes.io/os": "linux",
        POOL_LABEL: machine.pool,
        ZONE_LABEL: machine.zone,
        **machine.labels,
    }
    node = client.find(NODES.path(machine.name)) or client.create(
        NODES.path(),
        {
            "metadata": {
                "name": machine.name,
                "labels": {k: v for k, v in labels.items() if v},
                "annotations": _CONTROLLER_ATTACHES,
            },
            "spec": {"providerID": machine.provider_id},
            "status": {
                "capacity": _CAPACITY,
                "allocatable": _CAPACITY,
                "nodeInfo": {"bootID": machine.boot_id, "kubeletVersion": version},
                "conditions": node_conditions(machine, {}),
            },
        },
    )
    machine.node_uid = node["metadata"]["uid"]


def renew_lease(client: Client, machine: Machine, seconds: int) -> None:
    owner = {"apiVersion": "v1", "kind": "Node", "name": machine.name, "uid": machine.node_uid}
    lease = {
        "metadata": {"name": machine.name, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": machine.name,
            "leaseDurationSeconds": seconds,
            "renewTime": micro_time(datetime.now(UTC)),
        },
    }
    if not unless_missing(lambda: client.patch(LEASES.path(machine.name, _LEASE_NAMESPACE), lease)):
        client.create(LEASES.path(namespace=_LEASE_NAMESPACE), lease)


def report_status(client: Client, machine: Machine, node: Json, disks_in_use: set[str]) -> None:
    """Correct the Node's status where it differs from the machine's. Others' conditions are kept."""
    known = {condition["type"]: condition for condition in node["status"].get("conditions", ())}
    conditions = node_conditions(machine, known)
    in_use = sorted(disks_in_use)
    if (
        node["status"]["nodeInfo"]["bootID"] == machine.boot_id
        and node["status"].get("volumesInUse", []) == in_use
        and all(
            known.get(each["type"], {}).get(key) == each.get(key)
            for each in conditions
            for key in ("status", "reason")
        )
    ):
        return
    status = {"conditions": conditions, "nodeInfo": {"bootID": machine.boot_id}, "volumesInUse": in_use}
    client.patch(NODES.path(machine.name, subresource="status"), {**_unchanged(node), "status": status})


def can_mount(node: Json | None, disks: set[str]) -> bool:
    """A kubelet mounts a disk once the controller has attached it, and the Node says that it is in use."""
    status = node["status"] if node else {}
    attached = {each["name"] for each in status.get("volumesAttached", ())}
    return disks <= attached.intersection(status.get("volumesInUse", ()))


def run_pod(client: Client, machine: Machine, pod: Json, *, has_volumes: bool) -> None:
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    if "deletionTimestamp" in pod["metadata"]:
        if pod["metadata"].get("deletionGracePeriodSeconds"):  # at zero, only a finalizer holds it
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            client.request("DELETE", PODS.path(name, namespace), options)
    elif machine.ready and has_volumes and is_unfinished(pod) and not is_ready(pod):
        client.patch(PODS.path(name, namespace, "status"), {**_unchanged(pod), "status": _running(pod)})


def end_pod(client: Client, pod: Json, exit_code: int, message: str) -> None:
    """Report that each container has exited, with this termination message."""
    now, status = _now(), pod["status"]
    ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed", "message": message}
    state = {"terminated": ended | {"startedAt": status.get("startTime"), "finishedAt": now}}
    unready = {"status": "False", "lastTransitionTime": now}
    status = {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": [it | unready if it["type"].endswith("Ready") else it for it in status["conditions"]],
        "containerStatuses": [
            each | {"ready": False, "started": False, "state": state} for each in status["containerStatuses"]
        ],
    }
    path = PODS.path(pod["metadata"]["name"], pod["metadata"]["namespace"], "status")
    client.patch(path, {**_unchanged(pod), "status": status})


def is_unfinished(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Pending", "Running")


def is_ready(node_or_pod: Json) -> bool:
    return ready_status(node_or_pod) == "True"


def ready_status(node_or_pod: Json) -> str:
    conditions = node_or_pod["status"].get("conditions", ())
    return next((each["status"] for each in conditions if each["type"] == "Ready"), "Unknown")


def node_conditions(machine: Machine, known: dict[str, Json]) -> list[Json]:
    now = _now()
    conditions = dict(known)
    usual = {kind: (status, "") for kind, status in {**_NO_PRESSURE, "Ready": str(machine.ready)}.items()}
    for kind, (status, reason) in (usual | machine.cured | machine.conditions).items():
        before = known.get(kind, {})
        since = before.get("lastTransitionTime") if before.get("status") == status else None
        conditions[kind] = {
            "type": kind,
            "status": status,
            "reason": reason or _REASONS.get((kind, status), kind if status == "True" else f"No{kind}"),
            "message": "reported by a simulated machine",
            "lastHeartbeatTime": now,
            "lastTransitionTime": since or now,
        }
    return list(conditions.values())


def _running(pod: Json) -> Json:
    now = _now()
    others = [each for each in pod["status"].get("conditions", ()) if each["type"] not in _POD_CONDITIONS]
    ours = [{"type": kind, "status": "True", "lastTransitionTime": now} for kind in _POD_CONDITIONS]
    running = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now}}}
    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime", now),
        "conditions": others + ours,
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], "imageID": "", **running}
            for each in pod["spec"]["containers"]
        ],
    }


def _unchanged(seen: Json) -> Json:
    return {"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"]}}


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
