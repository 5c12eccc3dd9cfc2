"""The real volume controllers, with the simulated driver and kubelets."""

import pytest

from autoheal.kube.resources import CLAIMS, EVENTS, NODES, PODS, VOLUMES
from autoheal.nodes.observe.taints import OUT_OF_SERVICE
from autoheal.sandbox.kubelet import ready_status
from autoheal.sandbox.workloads import STATEFUL_SETS, database, preferring, ready_pods
from tests.support.volumes import attachments_on

FIRST, SECOND = "workers-1", "workers-2"
POD = PODS.path("db-0", "default")


@pytest.fixture
def client(cluster, fleet, wait_for):
    """The client of a cluster in which a database runs on the first of two nodes."""
    fleet.add_many(2)
    fleet.wait_schedulable()
    cluster.client.create(STATEFUL_SETS.path(namespace="default"), database("db", affinity=preferring(FIRST)))
    wait_for(lambda: ready_pods(cluster.client, "db") == {"db-0": FIRST}, "the pod")
    return cluster.client


def test_a_volume_stays_on_a_dead_node_until_that_is_out_of_service(client, fleet, wait_for):
    fleet.kill(FIRST)
    wait_for(lambda: ready_status(client.get(NODES.path(FIRST))) == "Unknown")
    client.request("DELETE", POD, {"gracePeriodSeconds": 0})

    wait_for(lambda: any("Multi-Attach" in each["note"] for each in client.items(EVENTS.path())))
    (attachment,) = attachments_on(client, FIRST)
    assert "deletionTimestamp" not in attachment["metadata"]
    assert len(client.get(NODES.path(FIRST))["status"]["volumesInUse"]) == 1
    assert client.get(POD)["status"]["phase"] == "Pending"

    client.patch(NODES.path(FIRST), {"spec": {"taints": [OUT_OF_SERVICE.to_json()]}})
    wait_for(lambda: ready_pods(client, "db") == {"db-0": SECOND}, "the pod to move")
    assert (attachments_on(client, FIRST), len(attachments_on(client, SECOND))) == ([], 1)


def test_a_healthy_node_gives_up_its_volume_and_a_deleted_claim_takes_the_volume_along(client, wait_for):
    client.delete(CLAIMS.path("data-db-0", "default"))
    assert client.get(CLAIMS.path("data-db-0", "default"))["status"]["phase"] == "Bound"

    client.delete(STATEFUL_SETS.path("db", "default"))
    wait_for(lambda: not attachments_on(client, FIRST) and not list(client.items(VOLUMES.path())))
    assert "volumesInUse" not in client.get(NODES.path(FIRST))["status"]
