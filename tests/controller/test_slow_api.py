"""An API server that is slow, or that throttles."""

import random
from datetime import timedelta

import pytest

from autoheal.kube.cache import Cache
from autoheal.kube.connect import connect
from autoheal.kube.driver_client import driver_context
from autoheal.kube.errors import ApiError
from autoheal.kube.lease import Elector
from autoheal.kube.reflector import Reflector
from autoheal.kube.resources import DISRUPTION_BUDGETS, LEASES, NODES, PODS
from autoheal.operations.takeover import Takeover
from autoheal.plugin import Rejected
from autoheal.records.leader import LEASE_NAME
from autoheal.sandbox.workloads import (
    DEPLOYMENTS,
    deployment,
    ready_pods,
)
from autoheal_providers._objects import Objects
from tests.controller.proxy import ApiProxy
from tests.support.cluster import disruption_budget

NODE = {"metadata": {"name": "a"}}


@pytest.fixture
def proxy(cluster):
    with ApiProxy(cluster) as running:
        yield running


@pytest.fixture
def client(proxy):
    return connect(str(proxy.kubeconfig))


def throttle_once(proxy, seconds, part=""):
    waits = [seconds]
    proxy.throttle = lambda _, path: part in path and waits and waits.pop()


def elector(client, clock):
    options = {"namespace": "default", "name": "test", "identity": "a", "monotonic": lambda: clock[0]}
    return Elector(client, duration=timedelta(seconds=15), **options)


@pytest.mark.parametrize(("delay", "throttled"), [(2, 0), (0, 0.2)], ids=["slow", "throttled"])
def test_the_leader_keeps_its_lease_and_repairs_on_a_busy_api_server(
    cluster, proxy, fleet, start_controller, seen, wait_for, delay, throttled
):
    fleet.add()
    fleet.wait_schedulable()
    cluster.client.create(DEPLOYMENTS.path(namespace="default"), deployment("web", 1))
    wait_for(lambda: ready_pods(cluster.client, "web"), "the pod")
    fleet.add()
    config = {"leaseDuration": "15s", "nodes": {"replaceTimeout": "5m"}}
    controller = start_controller(config, kubeconfig=proxy.kubeconfig)
    chance = random.Random(1)
    proxy.delay, proxy.throttle = delay, lambda *_: chance.random() < throttled and 2
    fleet.report_not_ready("workers-1", reboot_cures=False)
    wait_for(lambda: "lost the Lease" in controller.log or seen.state("workers-1") == "Replaced", timeout=400)
    assert "lost the Lease" not in controller.log
    assert fleet.actions() == [("reboot", "workers-1"), ("replace", "workers-1")]
    assert len(seen.incidents("workers-1")[0].status.actions[0].pods) == 1


def test_a_node_that_recovers_while_its_intent_is_throttled_is_not_touched(
    proxy, fleet, start_controller, seen
):
    fleet.add_many(2)
    start_controller(kubeconfig=proxy.kubeconfig)
    waits = [2, 5]  # the intent's, and then that of the write which records the recovery

    def recover_at_the_intent(method, path):
        was_read = any(path.endswith("/nodes/workers-1") for _, path, _ in proxy.requests)
        if was_read and waits and method == "PUT" and "/nodeincidents/" in path:
            fleet.recover("workers-1")
            return waits.pop(0)
        return None

    proxy.throttle = recover_at_the_intent
    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Recovered")
    assert (waits, fleet.actions()) == ([], [])


def test_a_controller_starts_although_its_lease_is_throttled(proxy, start_controller, seen):
    throttle_once(proxy, 1, "/leases/")
    seen.leader_of([start_controller(kubeconfig=proxy.kubeconfig)])


def test_a_throttled_write_is_sent_again_after_the_wait(proxy, client, seen):
    throttle_once(proxy, 2)
    client.create(NODES.path(), NODE)
    first, second = (at for _, _, at in proxy.requests)
    assert second - first >= 2
    assert seen.node("a")


def test_a_wait_that_is_too_long_is_an_error(proxy, client):
    throttle_once(proxy, 3600)
    with pytest.raises(ApiError, match="429: Too many requests"):
        client.get(NODES.path())


def test_a_throttled_write_is_not_sent_again_once_the_lease_is_lost(proxy, client, seen):
    throttle_once(proxy, 1)
    with pytest.raises(ApiError, match="no longer the leader"):
        client.leader_guarded(lambda: not proxy.requests).create(NODES.path(), NODE)
    assert seen.node("a") is None


def test_a_drivers_read_waits_but_its_write_is_sent_once(proxy, client):
    objects = Objects(driver_context(client).kube(), "autoheal.dev/v1alpha1", "healbudgets")
    throttle_once(proxy, 1)
    assert objects.served()
    throttle_once(proxy, 7)
    with pytest.raises(Rejected) as raised:
        objects.delete("a", "uid")
    assert (raised.value.retryable, raised.value.retry_after) == (True, timedelta(seconds=7))


def test_cleanup_counts_its_hold_from_the_write_that_took_the_lease(cluster, proxy, client):
    lease = {"metadata": {"name": LEASE_NAME}, "spec": {"leaseDurationSeconds": 2}}
    cluster.client.create(LEASES.path(namespace="default"), lease)
    throttle_once(proxy, 6)  # longer than the hold
    with Takeover(client, "default", print).held() as holds:
        assert holds()


def test_a_throttled_watch_waits_and_is_no_outage(proxy, client, wait_for):
    throttle_once(proxy, 3, "watch=true")
    cache = Cache(client, NODES, dict)
    reflector = Reflector(cache, lambda: None)
    reflector.start()
    try:
        wait_for(lambda: cache.live, "the watch")
        first, second = (at for _, path, at in proxy.requests if "watch=true" in path)
        assert (second - first >= 3, cache.outages) == (True, 0)
    finally:
        reflector.stop()


def test_an_eviction_that_a_disruption_budget_refuses_is_not_waited_on(
    cluster, proxy, client, fleet, wait_for
):
    fleet.add()
    fleet.wait_schedulable()
    cluster.client.create(DEPLOYMENTS.path(namespace="default"), deployment("web", 1))
    wait_for(lambda: ready_pods(cluster.client, "web"), "the pod")
    (pod,) = cluster.client.items(PODS.path(namespace="default"))
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    # The API server sends Retry-After only for a budget that the controller manager has not seen yet.
    cluster.processes.pop("kube-controller-manager").kill()
    try:
        cluster.client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("web", 1))
        with pytest.raises(ApiError, match="disruption budget") as raised:
            client.create(PODS.path(name, "default", "eviction"), eviction)
    finally:
        cluster.start_controller_manager()
    assert (len(proxy.requests), raised.value.retry_after) == (1, 0)


def test_only_a_standby_waits_for_a_throttled_lease(proxy, client):
    clock = [0.0]
    replica = elector(client, clock)

    def requests_after_a_throttled_step():
        throttle_once(proxy, 32)
        with pytest.raises(ApiError, match="429"):
            replica.step({})
        assert replica.period == 1
        proxy.requests.clear()
        replica.step({})
        return [method for method, _, _ in proxy.requests]

    assert requests_after_a_throttled_step() == []
    clock[0] = 32
    replica.step({})
    assert requests_after_a_throttled_step() == ["PUT"]


def test_a_leader_renews_a_lease_that_was_edited_or_deleted_and_yields_one_that_was_taken(cluster):
    client, path = cluster.client, LEASES.path("test", "default")
    leader = elector(client, [0.0])
    leader.step({})
    client.patch(path, {"metadata": {"labels": {"a": "b"}}})
    leader.step({"note": "renewed"})
    assert client.get(path)["metadata"]["annotations"] == {"note": "renewed"}
    client.delete(path)
    leader.step({})
    assert client.get(path)["spec"]["holderIdentity"] == "a"
    client.patch(path, {"spec": {"holderIdentity": "b"}})
    leader.step({})
    assert (leader.leadership, client.get(path)["spec"]["holderIdentity"]) == (None, "b")
