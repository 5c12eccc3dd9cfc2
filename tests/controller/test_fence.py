"""Fencing on a real control plane, whose own controllers move the pod."""

import json

import pytest

from autoheal.config.model import Config
from autoheal.kube.resources import NODES, VOLUME_ATTACHMENTS
from autoheal.nodes.observe.marks import OUR_FENCE
from autoheal.nodes.observe.taints import OUT_OF_SERVICE
from autoheal.operations.rbac import needed_permissions
from autoheal.sandbox.controller_process import sandbox_config
from autoheal.sandbox.workloads import STATEFUL_SETS, preferring, ready_pods, stateful_set
from tests.controller.test_ladder import samples
from tests.support.cluster import kubeconfig_with
from tests.support.logs import log_records

FENCE_SOON = {"nodes": {"fenceAfter": "1s", "rebootAfter": "6s", "replaceAfter": "never"}}
FENCE_BY_HAND = {"nodes": {"fenceAfter": "1h", "rebootAfter": "2h", "replaceAfter": "never"}}
NODE = "workers-1"


@pytest.fixture
def volume(cluster):
    """A VolumeAttachment on the first node. No controller of the sandbox detaches it."""
    spec = {"attacher": "example.com", "nodeName": NODE, "source": {"persistentVolumeName": "data"}}
    cluster.client.create(VOLUME_ATTACHMENTS.path(), {"metadata": {"name": "data"}, "spec": spec})
    return VOLUME_ATTACHMENTS.path("data")


def taints(seen):
    return {each["key"]: each for each in seen.node(NODE)["spec"].get("taints", ())}


def test_a_stateful_pod_moves_and_its_machine_is_started_only_once_the_volume_has_left(
    cluster, fleet, start_controller, seen, wait_for, autoheal, volume
):
    client = cluster.client
    fleet.add_many(2)
    fleet.wait_schedulable()
    client.create(STATEFUL_SETS.path(namespace="default"), stateful_set("db", affinity=preferring(NODE)))
    wait_for(lambda: ready_pods(client, "db") == {"db-0": NODE}, "the pod")
    theirs = {"key": "example.com/db", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}
    client.patch(NODES.path(NODE), {"spec": {"taints": [theirs]}})
    rights = needed_permissions(Config.model_validate(sandbox_config(fleet.url, **FENCE_SOON)), "default")
    controller = start_controller(FENCE_SOON, kubeconfig=kubeconfig_with(cluster, rights))

    fleet.silence(NODE)
    wait_for(lambda: ready_pods(client, "db") == {"db-0": "workers-2"}, "the pod to move")
    wait_for(lambda: "VolumeAttachment data" in seen.reaches(NODE, "Held/Evacuating").status.message)
    assert (fleet.actions(), OUT_OF_SERVICE.key in taints(seen)) == ([("poweroff", NODE)], True)
    explained = autoheal("explain", f"node/{NODE}").stdout
    assert ("VolumeAttachment data" in explained, "autoheal repair" in explained) == (True, False)

    client.delete(volume)
    incident = seen.reaches(NODE, "Recovered")
    assert fleet.actions() == [("poweroff", NODE), ("reboot", NODE)]
    assert OUT_OF_SERVICE.key not in taints(seen)
    wait_for(lambda: taints(seen) == {theirs["key"]: theirs}, "the controller manager to remove its taints")
    assert OUR_FENCE not in seen.node(NODE)["metadata"].get("annotations", {})
    metrics, fenced_at = samples(controller), incident.status.progress("Fence").tainted_at.timestamp()
    assert metrics["autoheal_node_fenced_timestamp_seconds", incident.name, NODE, "workers"] == fenced_at
    assert metrics["autoheal_actions_total", "Fence", "Accepted", "webhook"] == 1
    assert [line for line in log_records(controller) if line["level"] != "info"] == []


@pytest.mark.parametrize("is_off", [False, True])
def test_a_person_fences_a_node_and_cleanup_takes_the_taint_off(
    fleet, start_controller, seen, wait_for, autoheal, volume, is_off
):
    fleet.add_many(2)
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
