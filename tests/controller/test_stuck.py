"""Repairs that go on past an obstacle, and the message for one that cannot, on a real control plane."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.kube.resources import DEPLOYMENTS, DISRUPTION_BUDGETS, NODES, PODS, Resource
from autoheal.nodes.observe.marks import OUR_FENCE, SHUTDOWN_TAINT
from autoheal.nodes.observe.taints import OUT_OF_SERVICE
from autoheal.sandbox.workloads import deployment, ready_pods
from tests.support.cluster import disruption_budget
from tests.support.metrics import samples

NODE = "workers-1"
NAMESPACES = Resource("v1", "namespaces")
DEADLOCK = {"conditions": [{"type": "KernelDeadlock"}], "drainTimeout": "2s"}


def test_a_drain_passes_the_pods_that_come_back_or_never_end(
    cluster, fleet, start_controller, seen, wait_for
):
    client = cluster.client
    fleet.add()
    fleet.wait_schedulable()
    workloads = [
        deployment("tolerant", 1, tolerations=[{"operator": "Exists"}]),
        deployment("pinned", 1, nodeName=NODE),
        deployment("stuck", 1, terminationGracePeriodSeconds=1),
    ]
    workloads[-1]["spec"]["template"]["metadata"]["finalizers"] = ["example.com/never"]
    for each in workloads:
        client.create(DEPLOYMENTS.path(namespace="default"), each)
    names = [each["metadata"]["name"] for each in workloads]
    wait_for(lambda: all(ready_pods(client, name) for name in names), "the pods")
    first = {pod for name in names for pod in ready_pods(client, name)}
    start_controller({"nodes": DEADLOCK})
    fleet.report_condition(NODE, "KernelDeadlock")

    seen.reaches(NODE, "Recovered")
    assert fleet.actions() == [("reboot", NODE)]
    assert first.isdisjoint(pod for name in names for pod in ready_pods(client, name))
    client.delete(DEPLOYMENTS.path("stuck", "default"))
    for pod in client.items(PODS.path(namespace="default"), {"labelSelector": "app=stuck"}):
        client.patch(PODS.path(pod["metadata"]["name"], "default"), {"metadata": {"finalizers": None}})


def test_a_blocked_drain_reaches_a_default_receiver_with_its_causes(
    cluster, fleet, start_controller, seen, wait_for, new_inbox, autoheal
):
    client, inbox = cluster.client, new_inbox()
    fleet.add()
    fleet.wait_schedulable()
    client.create(DEPLOYMENTS.path(namespace="default"), deployment("guarded", 1))
    client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("guarded", 1))
    wait_for(lambda: ready_pods(client, "guarded"), "the pod")
    config = {"nodes": {**DEADLOCK, "escalateAfter": "2s"}, "notifications": [inbox.config()]}
    controller = start_controller(config)
    fleet.report_condition(NODE, "KernelDeadlock")

    (message,) = wait_for(lambda: inbox.messages, "the message")
    incident = seen.reaches(NODE, "Held/DrainBlocked")
    about = {"node": NODE, "pool": "workers", "reason": "DrainBlocked", "incident": incident.name}
    assert message.items() >= {"event": "ManualActionNeeded", **about}.items()
    for part in ("The disruption budget guarded needs 1 healthy pods", "`kubectl get pdb -A`"):
        assert part in message["message"]
    key = "autoheal_node_manual_action_needed", NODE, "workers", "DrainBlocked"
    wait_for(lambda: samples(controller).get(key) == 1, "the metric")
    wait_for(lambda: "ManualActionNeeded" in cluster.kubectl("get", "events", "-A"), "the Event")
    assert "ManualActionNeeded" in autoheal("explain", f"node/{NODE}").stdout


def test_a_namespace_that_is_being_deleted_is_not_blamed_on_missing_rights(cluster, wait_for):
    client = cluster.client
    client.create(NAMESPACES.path(), {"metadata": {"name": "going", "finalizers": ["example.com/never"]}})
    client.delete(NAMESPACES.path("going"))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}

    def refusal():
        with pytest.raises(ApiError) as refused:
            client.create(PODS.path("a", "going", "eviction"), eviction)
        return refused.value.status == 403 and refused.value

    error = wait_for(refusal, "the API server to see the deletion")
    assert ("NamespaceTerminating" in error.causes, "grant" in str(error)) == (True, False)
    client.patch(NAMESPACES.path("going"), {"metadata": {"finalizers": None}})


def test_a_fence_goes_on_under_the_taint_that_azure_has_set_first(
    cluster, fleet, start_controller, seen, wait_for
):
    fleet.add_many(2)
    fleet.power_off(NODE)
    wait_for(lambda: len(seen.node(NODE)["spec"].get("taints", ())) >= 2, "the node to be unreachable")
    clouds = [
        {"key": SHUTDOWN_TAINT, "effect": "NoSchedule"},
        {"key": OUT_OF_SERVICE.key, "effect": "NoExecute"},
    ]
    cluster.client.patch(NODES.path(NODE), {"spec": {"taints": seen.node(NODE)["spec"]["taints"] + clouds}})
    start_controller({"nodes": {"fenceAfter": "1s", "rebootAfter": "6s", "replaceAfter": "never"}})

    events = [each.event for each in seen.reaches(NODE, "Recovered").status.timeline]
    assert (fleet.actions(), {"NodeFenced", "NodeEvacuated"} <= set(events)) == ([("reboot", NODE)], True)
    assert clouds[1] in seen.node(NODE)["spec"]["taints"]  # it is the cloud's to take off
    assert OUR_FENCE not in seen.node(NODE)["metadata"].get("annotations", {})
