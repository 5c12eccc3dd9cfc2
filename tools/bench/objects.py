"""Build Nodes and Applications of the size that real ones have."""

from datetime import timedelta
from hashlib import sha256

from autoheal.clock import utc_now
from autoheal.records.base import show_time
from autoheal.sandbox import workloads
from autoheal.sandbox.argo_objects import application

LONG_AGO = "2026-01-01T00:00:00Z"
CONDITIONS = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "Ready")
VERSIONS = {
    "kernelVersion": "6.8.0-1021-aws",
    "osImage": "Ubuntu 24.04.1 LTS",
    "kubeletVersion": "v1.34.1",
    "containerRuntimeVersion": "containerd://2.1.4",
}


def digest(text):
    return sha256(str(text).encode()).hexdigest()


def name_of(number):
    return f"ip-10-{number >> 16}-{number >> 8 & 255}-{number & 255}.compute.internal"


def conditions(ready="True", since=LONG_AGO):
    return [
        {
            "type": kind,
            "status": ready if kind == "Ready" else "False",
            "reason": f"KubeletHasNo{kind}" if kind != "Ready" else "KubeletReady",
            "message": f"kubelet has no {kind.lower()} to report",
            "lastHeartbeatTime": show_time(utc_now()),
            "lastTransitionTime": since if kind == "Ready" else LONG_AGO,
        }
        for kind in CONDITIONS
    ]


def node(number, ready="True"):
    """Build a Node of about 11 KB as served. Even numbers are in zone-0, odd ones in zone-1."""
    name, machine = name_of(number), f"i-{digest(number)[:17]}"
    labels = {
        "kubernetes.io/hostname": name,
        "topology.kubernetes.io/zone": f"zone-{number % 2}",
        "eks.amazonaws.com/nodegroup": f"pool-{number % 25}",
        **{f"example.com/label-{n}": f"value-{number % (n + 1)}" for n in range(15)},
    }
    annotations = {
        "csi.volume.kubernetes.io/nodeid": f'{{"disks.example.com":"{machine}"}}',
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    capacity = {"cpu": "8", "memory": "32386520Ki", "pods": "110", "ephemeral-storage": "104845292Ki"}
    images = [
        {
            "names": [f"team/service-{n}@sha256:{digest(n)}", f"team/service-{n}:v1.{n}.0"],
            "sizeBytes": n << 24,
        }
        for n in range(1, 43)
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": f"bench:///{machine}"},
        "status": {
            "addresses": [{"type": kind, "address": name} for kind in ("Hostname", "InternalDNS")],
            "allocatable": capacity,
            "capacity": capacity,
            "conditions": conditions(ready),
            "images": images,
            "nodeInfo": VERSIONS
            | {key: digest((key, number))[:36] for key in ("bootID", "machineID", "systemUUID")},
        },
    }


def pod(node_name, number):
    """Build a pod of about 5 KB as served."""
    workload = f"service-{int(digest((node_name, number)), 16) % 500}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{workload}-6c6d96687c", "uid": workload}
    settings = [{"name": f"SETTING_{n}", "value": digest(n)[:20]} for n in range(30)]
    return {
        "metadata": {"generateName": f"{owner['name']}-", "ownerReferences": [owner | {"controller": True}]},
        "spec": {
            "nodeName": node_name,
            "containers": [{"name": "main", "image": f"team/{workload}:v1", "env": settings}],
        },
    }


def deployment(number, replicas):
    """Build the first resource of an Application."""
    built = workloads.deployment(f"part-{number}-0", replicas)
    built["metadata"]["namespace"] = "shop"
    return built


def synced_application(number, repository="file:///bench", revision="0" * 40):
    """Build an Application with 20 resources, a finished sync and 10 entries of history."""
    app = application(f"app-{number}", repository, path=f"app-{number}")
    source = app["spec"]["source"]
    resources = [
        {
            "group": "apps",
            "version": "v1",
            "kind": "Deployment",
            "namespace": "shop",
            "name": f"part-{number}-{n}",
        }
        for n in range(20)
    ]
    results = [
        {**each, "status": "Synced", "message": f"deployment.apps/{each['name']} configured"}
        for each in resources
    ]
    app["status"] = {
        "sync": {"status": "Synced", "revision": revision, "comparedTo": {"source": source}},
        "health": {"status": "Healthy"},
        "resources": [{**each, "status": "Synced"} for each in resources],
        "history": [
            {"id": n, "revision": revision, "source": source, "deployedAt": LONG_AGO} for n in range(10)
        ],
        "operationState": {
            "operation": {"initiatedBy": {"automated": True}, "sync": {"revision": revision}},
            "phase": "Succeeded",
            "startedAt": LONG_AGO,
            "finishedAt": LONG_AGO,
            "syncResult": {"revision": revision, "source": source, "resources": results},
        },
    }
    return app


def closed_incident(number):
    """Build the largest incident: two calls with 250 pods each, and a full timeline."""
    at, metadata = show_time(utc_now() - timedelta(minutes=30 + 10 * number)), node(number)["metadata"]
    pods = [
        {
            "namespace": f"team-{n % 30}",
            "name": f"checkout-service-{n}-6c6d96687c-{number:05}",
            "phase": "Running",
            "owner": f"ReplicaSet/checkout-service-{n}-6c6d96687c",
        }
        for n in range(250)
    ]
    call = {"provider": "webhook", "machineId": f"i-{number}", "outcome": "Accepted", "requestedAt": at}
    message = "Unhealthy again after 20s: Ready is Unknown (NodeStatusUnknown)."
    return {
        "apiVersion": "autoheal.dev/v1alpha1",
        "kind": "NodeIncident",
        "metadata": {"name": f"closed-{number}"},
        "spec": {"node": {**metadata, "name": f"old-{number}", "uid": f"uid-{number}", "pool": "pool-0"}},
        "status": {
            "phase": "Replaced",
            **dict.fromkeys(("openedAt", "unhealthySince", "closedAt"), at),
            "actions": [
                {**call, "action": action, "requestId": f"{number}-{action}", "pods": pods}
                for action in ("Reboot", "Replace")
            ],
            "timeline": [
                {"number": n + 1, "at": at, "event": "NodeRelapsed", "message": message} for n in range(60)
            ],
        },
    }
