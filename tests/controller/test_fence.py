"""Fencing on a real control plane, whose own controllers move the pod."""

import json

import pytest

from autoheal.config.model import Config
from autoheal.kube.resources import CLAIMS, DEPLOYMENTS, NODES, PODS, Resource
from autoheal.nodes.observe.marks import OUR_FENCE
from autoheal.nodes.observe.taints import OUT_OF_SERVICE
from autoheal.operations.rbac import needed_permissions
from autoheal.sandbox.controller_process import sandbox_config
from autoheal.sandbox.kubelet import is_ready
from autoheal.sandbox.workloads import STATEFUL_SETS, database, deployment, disk_claim, preferring, ready_pods
from tests.support.cluster import kubeconfig_with
from tests.support.logs import log_records
from tests.support.metrics import samples
from tests.support.volumes import attachments_on, mounting

FENCE_SOON = {"nodes": {"fenceAfter": "1s", "rebootAfter": "6s", "replaceAfter": "never"}}
FENCE_BY_HAND = {"nodes": {"fenceAfter": "1h", "rebootAfter": "2h", "replaceAfter": "never"}}
NODE = "workers-1"
FOR_EVER = {"operator": "Exists"}
CSI_NODES = Resource("storage.k8s.io/v1", "csinodes")
DAEMON_SETS = Resource("apps/v1", "daemonsets")
# Disks that a pod names without a claim, by the driver that CSI migration gives them to.
INLINE_DISKS = {
    "cinder.csi.openstack.org": {"cinder": {"volumeID": "1234"}},
    "csi.vsphere.vmware.com": {"vsphereVolume": {"volumePath": "[store] disks/logs.vmdk"}},
    "disk.csi.azure.com": {
        "azureDisk": {"kind": "Managed", "diskName": "logs", "diskURI": "/subscriptions/s/disks/logs"}
    },
    "ebs.csi.aws.com": {"awsElasticBlockStore": {"volumeID": "aws://zone-a/vol-1234"}},
    "pd.csi.storage.gke.io": {"gcePersistentDisk": {"pdName": "logs"}},
    "pxd.portworx.com": {"portworxVolume": {"volumeID": "5678"}},
}


@pytest.fixture
def client(cluster, fleet):
    """The client of a cluster with two nodes that can take pods."""
    fleet.add_many(2)
    fleet.wait_schedulable()
    return cluster.client


@pytest.fixture
def stateful_pod(client, wait_for):
    """db-0 runs on the first node, with a ReadWriteOnce volume."""
    client.create(STATEFUL_SETS.path(namespace="default"), database("db", affinity=preferring(NODE)))
    wait_for(lambda: ready_pods(client, "db") == {"db-0": NODE}, "the pod")


@pytest.fixture
def start_fencing(cluster, fleet, start_controller):
    """Starts a controller that fences soon, and has only the rights that it asks for."""
    rights = needed_permissions(Config.model_validate(sandbox_config(fleet.url, **FENCE_SOON)), "default")
    return lambda: start_controller(FENCE_SOON, kubeconfig=kubeconfig_with(cluster, rights))


def add_pod(client, name, volumes, tolerations=(FOR_EVER,), **metadata):
    spec = {
        "nodeName": NODE,
        "volumes": volumes,
        "tolerations": tolerations,
        "containers": [{"name": "c", "image": "c"}],
    }
    client.create(PODS.path(namespace="default"), {"metadata": {"name": name, **metadata}, "spec": spec})


def add_claims(client, *names, mode="ReadWriteOnce"):
    for name in names:
        client.create(CLAIMS.path(namespace="default"), disk_claim(name, mode))


@pytest.fixture
def migrated_drivers(client):
    """The first node says what its kubelet would: CSI drivers now serve the inline disks."""
    plugins = ("aws-ebs", "azure-disk", "cinder", "gce-pd", "portworx-volume", "vsphere-volume")
    migrated = {
        "storage.alpha.kubernetes.io/migrated-plugins": ",".join(f"kubernetes.io/{it}" for it in plugins)
    }
    spec = {"drivers": [{"name": driver, "nodeID": NODE} for driver in INLINE_DISKS]}
    client.create(CSI_NODES.path(), {"metadata": {"name": NODE, "annotations": migrated}, "spec": spec})
    yield
    client.delete(CSI_NODES.path(NODE))


def attached(client):
    """Name the claim of each volume that is attached to the first node, or else the driver."""
    claims = {it["spec"].get("volumeName"): it["metadata"]["name"] for it in client.items(CLAIMS.path())}
    specs = (each["spec"] for each in attachments_on(client, NODE))
    return sorted(
        claims[volume] if (volume := it["source"].get("persistentVolumeName")) else it["attacher"]
        for it in specs
    )


def attached_at_each_start(client, fleet):
    """Returns a list that collects what is attached to the first node when its machine is started."""
    found = []
    fleet.on_call = lambda call: found.append(attached(client)) if call.path == "/reboot" else None
    return found


def taints(seen):
    return {each["key"]: each for each in seen.node(NODE)["spec"].get("taints", ())}


def test_a_stateful_pod_moves_and_its_machine_is_started_only_once_the_volume_has_left(
    client, fleet, start_fencing, seen, wait_for, autoheal, stateful_pod
):
    theirs = {"key": "example.com/db", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}
    client.patch(NODES.path(NODE), {"spec": {"taints": [theirs]}})
    controller = start_fencing()
    at_start = attached_at_each_start(client, fleet)
    volume = f"VolumeAttachment {attachments_on(client, NODE)[0]['metadata']['name']}"

    fleet.jam_volumes(NODE)
    wait_for(lambda: volume in seen.reaches(NODE, "Held/Evacuating").status.message)
    assert (fleet.actions(), OUT_OF_SERVICE.key in taints(seen)) == ([("poweroff", NODE)], True)
    explained = autoheal("explain", f"node/{NODE}").stdout
    assert (volume in " ".join(explained.split()), "autoheal repair" in explained) == (True, False)
    assert ready_pods(client, "db") == {}

    fleet[NODE].stuck = False
    wait_for(lambda: ready_pods(client, "db") == {"db-0": "workers-2"}, "the pod to move")
    incident = seen.reaches(NODE, "Recovered")
    assert at_start == [[]]
    assert fleet.actions() == [("poweroff", NODE), ("reboot", NODE)]
    assert OUT_OF_SERVICE.key not in taints(seen)
    wait_for(lambda: taints(seen) == {theirs["key"]: theirs}, "the controller manager to remove its taints")
    assert OUR_FENCE not in seen.node(NODE)["metadata"].get("annotations", {})
    metrics, fenced_at = samples(controller), incident.status.progress("Fence").tainted_at.timestamp()
    assert metrics["autoheal_node_fenced_timestamp_seconds", incident.name, NODE, "workers"] == fenced_at
    assert metrics["autoheal_actions_total", "Fence", "Accepted", "webhook"] == 1
    assert [line for line in log_records(controller) if line["level"] != "info"] == []


def test_the_machine_is_started_with_exactly_the_volumes_of_the_pods_that_stay(
    client, fleet, start_fencing, seen, wait_for, stateful_pod, migrated_drivers
):
    add_claims(client, "own", "finished", "terminating", "finalized")
    add_claims(client, "shared", mode="ReadWriteMany")
    daemons = deployment("logs", 1, volumes=mounting("shared"), tolerations=[FOR_EVER])
    del daemons["spec"]["replicas"]
    client.create(DAEMON_SETS.path(namespace="default"), daemons | {"kind": "DaemonSet"})
    web = deployment("web", 1, volumes=mounting("shared"), affinity=preferring(NODE))
    client.create(DEPLOYMENTS.path(namespace="default"), web)
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": disk_claim("")["spec"]}}}
    add_pod(
        client, "agent", [*mounting("own"), scratch, {"name": "inline", "csi": {"driver": "example.com"}}]
    )
    inline = [{"name": f"disk-{number}", **disk} for number, disk in enumerate(INLINE_DISKS.values())]
    add_pod(client, "static", inline, annotations={"kubernetes.io/config.mirror": "hash"})
    add_pod(client, "finished", mounting("finished"))
    add_pod(client, "terminating", mounting("terminating"))
    add_pod(client, "finalized", mounting("finalized"), tolerations=(), finalizers=["example.com/slow"])
    staying = sorted(["own", "shared", "agent-scratch", *INLINE_DISKS])
    leaving = ["data-db-0", "finished", "terminating", "finalized"]
    wait_for(lambda: attached(client) == sorted(staying + leaving), "the volumes")
    wait_for(lambda: all(map(is_ready, client.items(PODS.path()))), "the pods")
    start_fencing()
    at_start = attached_at_each_start(client, fleet)

    fleet.silence(NODE)
    client.patch(PODS.path("finished", "default", "status"), {"status": {"phase": "Succeeded"}})
    client.delete(PODS.path("terminating", "default"))
    seen.reaches(NODE, "Recovered")
    assert (at_start, fleet.actions()) == ([staying], [("poweroff", NODE), ("reboot", NODE)])
    assert client.get(PODS.path("finalized", "default"))["status"]["phase"] == "Failed"
    wait_for(
        lambda: [*ready_pods(client, "db").values(), *ready_pods(client, "web").values()] == ["workers-2"] * 2
    )


def test_the_machine_stays_off_while_a_pod_that_stays_keeps_the_disk_of_one_that_has_moved(
    client, fleet, start_fencing, seen, wait_for
):
    add_claims(client, "data")
    web = deployment("web", 1, volumes=mounting("data"), affinity=preferring(NODE))
    client.create(DEPLOYMENTS.path(namespace="default"), web)
    wait_for(lambda: [*ready_pods(client, "web").values()] == [NODE], "the pod")
    add_pod(client, "backup", mounting("data"))
    start_fencing()
    at_start = attached_at_each_start(client, fleet)

    fleet.silence(NODE)
    said = "pod default/backup tolerates the taint and keeps it, but pod default/web-"
    wait_for(lambda: said in seen.reaches(NODE, "Held/Evacuating").status.message)
    assert (at_start, attached(client), ready_pods(client, "web")) == ([], ["data"], {})

    client.request("DELETE", PODS.path("backup", "default"), {"gracePeriodSeconds": 0})
    seen.reaches(NODE, "Recovered")
    assert at_start == [[]]
    wait_for(lambda: [*ready_pods(client, "web").values()] == ["workers-2"], "the pod to move")


@pytest.mark.parametrize("is_off", [False, True])
def test_a_person_fences_a_node_and_cleanup_takes_the_taint_off(
    fleet, start_controller, seen, wait_for, autoheal, stateful_pod, is_off
):
    fleet[NODE].stuck = True
    controller = start_controller(FENCE_BY_HAND)
    (fleet.power_off if is_off else fleet.silence)(NODE)
    seen.reaches(NODE, "Waiting")
    (planned,) = json.loads(autoheal("plan", "--config", controller.config_file, "-o", "json").stdout)[
        "nodes"
    ]
    assert planned["nextAction"] == "Fence"

    asked = autoheal("repair", f"node/{NODE}", "--action", "fence", "--yes")
    assert asked.returncode == 0, asked.stderr
    wait_for(lambda: OUT_OF_SERVICE.key in taints(seen), "the taint")
    wait_for(lambda: "Fencing" in autoheal("status").stdout, "the phase")
    controller.stop()
    said = autoheal("cleanup").stdout
    assert "out-of-service taint removed" in said
    assert (f"machine {fleet[NODE].id}" in said) != is_off
    assert OUT_OF_SERVICE.key not in taints(seen)
    assert fleet.actions() == ([] if is_off else [("poweroff", NODE)])


def test_with_fencing_off_a_persons_request_is_refused_before_it_is_stored(
    fleet, start_controller, seen, autoheal
):
    fleet.add_many(2)
    seen.leader_of([start_controller()])
    refused = autoheal("repair", f"node/{NODE}", "--action", "fence", "--yes")
    assert (refused.returncode, "set nodes.fenceAfter" in refused.stderr, seen.incidents()) == (1, True, [])


def test_check_names_the_nodes_that_cannot_be_fenced(fleet, autoheal, tmp_path):
    fleet.add_many(2)
    fleet[NODE].describe = {"canPowerOff": False}
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps(sandbox_config(fleet.url, **FENCE_SOON)))
    checked = autoheal("check", "--config", config)
    assert (checked.returncode, f"{NODE}: no driver can fence" in checked.stdout) == (0, True)
    assert "FENCE" in checked.stdout
