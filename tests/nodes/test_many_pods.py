"""Pods that a repair does not need take no memory, or the controller would be killed in an outage."""

import tracemalloc

from autoheal.clock import utc_now
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import PODS
from autoheal.nodes.effects import evictions, pods, workloads
from autoheal.nodes.questions import CheckWorkloads

COUNT, BYTES_EACH = 40, 200_000
NO_ROOM = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "No room."}


def add_pods(cluster, wait_for, status_of, owner_of="job-{}".format, **spec):
    for number in range(COUNT):
        owner = {
            "apiVersion": "example.com/v1",
            "kind": "Batch",
            "name": owner_of(number),
            "uid": str(number),
        }
        metadata = {"name": f"pod-{number:02}", "annotations": {"bulk": "x" * BYTES_EACH}}
        metadata["ownerReferences"] = [owner | {"controller": True}]
        body = {"schedulerName": "none", "containers": [{"name": "main", "image": "main"}], **spec}
        cluster.client.create(PODS.path(namespace="default"), {"metadata": metadata, "spec": body})
        status = status_of(number) | {"message": "set"}
        cluster.client.patch(PODS.path(metadata["name"], "default", "status"), {"status": status})

    def are_cached():
        return len(list_cached(cluster.client, PODS.path(), dict, lambda it: it["status"].get("message")))

    wait_for(lambda: are_cached() == COUNT, "the API server's cache")


def in_little_memory(read):
    tracemalloc.start()
    try:
        result, peak = read(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < COUNT * BYTES_EACH / 2
    return result


def test_of_the_pods_that_wait_only_those_of_the_node_are_kept(cluster, wait_for):
    add_pods(cluster, wait_for, lambda _: {"conditions": [NO_ROOM]})
    question = CheckWorkloads(frozenset({"default/Batch/job-7"}), None)
    answer = in_little_memory(lambda: workloads.without_place(cluster.client, question, ""))
    assert answer == "These pods cannot be scheduled: default/pod-07. The scheduler says: No room."

    over_all = {"spec": {"selector": {}}}
    assert len(in_little_memory(lambda: evictions._pods_of(cluster.client, "default", over_all))) == COUNT


def test_evicted_pods_neither_fill_the_memory_nor_hide_another_workload(cluster, wait_for, monkeypatch):
    def owner_of(number):
        return {COUNT - 1: "running", COUNT - 2: "evicted-once"}.get(number, "storm")

    def status_of(number):
        return {"phase": "Running" if owner_of(number) == "running" else "Failed"}

    add_pods(cluster, wait_for, status_of, owner_of, nodeName="full")
    monkeypatch.setattr(pods, "MAX_RECORDED", 3)
    found = in_little_memory(
        lambda: workloads.on_node(cluster.client, "full", utc_now(), with_warnings=False)
    )
    assert found.names == tuple(f"default/Batch/{each}" for each in ("evicted-once", "running", "storm"))
    assert {(each.workload, each.images) for each in found.pods} == {(it, ("main",)) for it in found.names}
