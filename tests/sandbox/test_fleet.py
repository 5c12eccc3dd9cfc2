import threading

import pytest
import urllib3

from autoheal.kube.errors import ApiError
from autoheal.kube.resources import DISRUPTION_BUDGETS, JOBS, LEASES, NODES, PODS
from autoheal.sandbox.cloud import Pool
from autoheal.sandbox.jobs import RUNS_FOR
from autoheal.sandbox.kubelet import ready_status
from autoheal.sandbox.workloads import (
    DEPLOYMENTS,
    deployment,
    ready_pods,
)
from tests.support.cluster import disruption_budget


def call(fleet, path, machine):
    node = {"name": machine.name, "providerID": machine.provider_id}
    return urllib3.request("POST", fleet.url + path, json={"node": node, "requestId": "r1"}, retries=False)


@pytest.fixture
def node(cluster):
    return lambda name: cluster.client.find(NODES.path(name))


def test_a_silent_machine_is_marked_unknown_and_a_reboot_cures_it_unless_it_is_dead(
    cluster, fleet, node, wait_for
):
    hung, dead, _ = fleet.add_many(3)
    first_boot = hung.boot_id
    fleet.silence(hung.name)
    fleet.kill(dead.name)
    wait_for(lambda: ready_status(node(hung.name)) == ready_status(node(dead.name)) == "Unknown")

    watch = cluster.client.watch(
        NODES.path(), cluster.client.get(NODES.path())["metadata"]["resourceVersion"]
    )
    assert call(fleet, "/reboot", dead).status == call(fleet, "/reboot", hung).status == 202
    seen = []
    for event in watch:
        if event["object"]["metadata"].get("name") == hung.name:
            seen.append(ready_status(event["object"]))
            if seen[-1] == "True":
                break

    assert seen[-2:] == ["False", "True"]
    assert node(hung.name)["status"]["nodeInfo"]["bootID"] != first_boot
    assert ready_status(node(dead.name)) == "Unknown"
    assert fleet.actions() == [("reboot", dead.name), ("reboot", hung.name)]


def test_a_machine_reports_its_faults_until_it_recovers(fleet, node, wait_for):
    def conditions():
        return {each["type"]: each["status"] for each in node("a")["status"]["conditions"]}.items()

    fleet.add("a")
    fleet.report_condition("a", "KernelDeadlock")
    wait_for(lambda: conditions() >= {("KernelDeadlock", "True"), ("Ready", "True")})
    fleet.report_not_ready("a")
    wait_for(lambda: ("Ready", "False") in conditions())
    fleet.recover("a")
    wait_for(lambda: conditions() >= {("KernelDeadlock", "False"), ("Ready", "True")})


def test_a_replaced_machine_is_gone_and_its_pool_decides_what_follows(fleet, node, wait_for):
    fleet.pools.update(empty=Pool(joins=False, deletes_node=True), same=Pool(keeps_name=True))
    old = [fleet.add(pool=pool, zone="z", labels={"gpu": "yes"}) for pool in ("empty", "same", "plain")]
    for machine in old:
        assert call(fleet, "/describe", machine).json()["state"] == "Running"
        assert call(fleet, "/replace", machine).status == 202
        assert call(fleet, "/describe", machine).json()["state"] == "Gone"

    labels = wait_for(lambda: node("plain-2"))["metadata"]["labels"]
    assert labels.items() >= {"agentpool": "plain", "topology.kubernetes.io/zone": "z", "gpu": "yes"}.items()
    assert node("plain-1")
    assert wait_for(lambda: node("same-1"))["metadata"]["uid"] != old[1].node_uid
    assert node("empty-1") is node("empty-2") is None


def test_a_successor_registers_before_it_is_ready(cluster, fleet):
    old = fleet.add()
    since = cluster.client.get(NODES.path())["metadata"]["resourceVersion"]
    fleet.replace(old.name)
    nodes = (event["object"] for event in cluster.client.watch(NODES.path(), since))
    reports = (ready_status(each) for each in nodes if each["metadata"].get("name") == "workers-2")
    assert next(reports) == "False"
    assert "True" in reports


def test_a_hook_can_hold_one_call_and_choose_its_answer(fleet, wait_for):
    machine = fleet.add()
    release, statuses = threading.Event(), []
    fleet.on_call = lambda call: call.path == "/replace" and release.wait(60) and 429
    caller = threading.Thread(target=lambda: statuses.append(call(fleet, "/replace", machine).status))
    caller.start()

    assert wait_for(lambda: fleet.calls)[0].request_id == "r1"
    assert call(fleet, "/describe", machine).status == 200
    release.set()
    caller.join()
    assert statuses == [429]
    assert not machine.gone


def test_deployments_run_and_a_disruption_budget_limits_evictions(cluster, fleet, wait_for):
    client, budget = cluster.client, DISRUPTION_BUDGETS.path("web", "default")
    fleet.add_many(2)
    client.create(DEPLOYMENTS.path(namespace="default"), deployment("web", 2))
    client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("web", 2))
    wait_for(lambda: client.get(budget)["status"]["currentHealthy"] == 2)
    pod = next(iter(ready_pods(client, "web")))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}

    with pytest.raises(ApiError, match="429"):
        client.create(PODS.path(pod, "default", "eviction"), eviction)
    client.patch(budget, {"spec": {"minAvailable": 1}})
    wait_for(lambda: client.create(PODS.path(pod, "default", "eviction"), eviction))
    wait_for(lambda: not client.find(PODS.path(pod, "default")) and len(ready_pods(client, "web")) == 2)


def test_machines_outlast_an_outage_of_the_api_server(cluster, api_outage, fleet, node, wait_for):
    def renewed():
        return cluster.client.get(LEASES.path("a", "kube-node-lease"))["spec"]["renewTime"]

    fleet.add("a")
    with api_outage():
        fleet.report_not_ready("a")

    before = renewed()
    wait_for(lambda: ready_status(node("a")) == "False" and renewed() > before)


def test_a_users_own_job_runs_until_its_annotation_ends_it(cluster, fleet):
    def phases():
        pods = cluster.client.items(PODS.path(namespace="default"))
        return {pod["metadata"]["labels"]["job-name"]: pod["status"]["phase"] for pod in pods}

    fleet.add()
    fleet.wait_schedulable()
    for name, annotations in {"plain": {}, "typo": {RUNS_FOR: "soon"}, "brief": {RUNS_FOR: "1s"}}.items():
        spec = {"restartPolicy": "Never", "containers": [{"name": name, "image": name}]}
        pod = {"metadata": {"annotations": annotations}, "spec": spec}
        job = {"metadata": {"name": name}, "spec": {"template": pod}}
        cluster.client.create(JOBS.path(namespace="default"), job)

    cluster.kubectl("wait", "--for=condition=Complete", "job/brief", "--timeout=60s")
    assert phases() == {"plain": "Running", "typo": "Running", "brief": "Succeeded"}
