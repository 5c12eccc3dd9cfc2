"""A replacement has worked only if the node's pods can run somewhere."""

import pytest

from autoheal.kube.errors import ApiError
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def on_demand(owner="ReplicaSet/web-5d9f"):
    """The pool adds no node by itself. Kubernetes evicts the pod of n1 five minutes after it dies."""
    sim = Simulation()
    sim.cloud.on_demand, sim.cloud.successors = True, "never"
    sim.cloud.add_workload_pod("old", "n1", owner)
    sim.kill("n1")
    sim.after(5 * MINUTE, lambda: sim.store.remove("pods", "old"))
    return sim


@pytest.mark.parametrize("new_owner", ["ReplicaSet/web-5d9f", "ReplicaSet/web-77cb"])
def test_without_a_successor_an_unschedulable_pod_is_a_failure_until_it_has_a_place(new_owner):
    sim = on_demand()
    sim.cloud.add_workload_pod("new", "", new_owner)
    sim.run(20 * MINUTE)
    sim.restart()
    sim.run(HOUR)
    message = sim.incident("n1").status.message
    assert (sim.state("n1"), sim.budget.status.pools[0].failures) == ("Failed/ReplaceTimeout", 1)
    assert "cannot be scheduled: default/new. The scheduler says: 0/3 nodes fit." in message
    sim.cloud.add_workload_pod("new", "n2", new_owner)
    sim.run(10 * MINUTE)
    assert (sim.state("n1"), sim.budget.status.pools) == ("Replaced", ())


@pytest.mark.parametrize(
    ("owner", "pending"),
    [("ReplicaSet/web-5d9f", "ReplicaSet/other-5d9f"), ("DaemonSet/logs", "DaemonSet/logs")],
)
def test_a_pod_that_did_not_lose_its_place_is_no_failure(owner, pending):
    sim = on_demand(owner)
    sim.cloud.add_workload_pod("new", "", pending)
    sim.run(34 * MINUTE)
    assert sim.state("n1") == "Replaced"


def test_a_stateful_sets_pod_is_awaited_although_it_is_made_only_after_the_node_is_gone():
    sim = on_demand()
    sim.cloud.add_workload_pod("db-0", "n1", "StatefulSet/db")

    def collect(plural, old, new):
        if plural == "nodes" and not new:
            sim.after(90 * SECOND, lambda: sim.store.remove("pods", "db-0"))
            sim.after(140 * SECOND, lambda: sim.cloud.add_workload_pod("db-0", "", "StatefulSet/db"))

    sim.store.observers.append(collect)
    sim.run(HOUR)
    assert sim.state("n1") == "Failed/ReplaceTimeout"


def test_pods_that_cannot_be_listed_prove_nothing():
    def fail(method, plural, sent):
        if plural == "pods" and not sim.node("n1"):
            raise ApiError(500, "etcd is slow")

    sim = on_demand()
    sim.around_request = fail
    sim.run(HOUR)
    assert (sim.state("n1"), "etcd is slow" in sim.incident("n1").status.message) == (
        "Failed/ReplaceTimeout",
        True,
    )


def test_new_machines_that_never_register_stop_the_pool():
    sim = Simulation(nodes=4)
    sim.cloud.on_demand, sim.cloud.successors = True, "never"
    for name in ("n1", "n2", "n3"):
        sim.cloud.add_workload_pod(f"on-{name}", name, "ReplicaSet/web-1")
    sim.cloud.add_workload_pod("new", "", "ReplicaSet/web-1")
    for name in ("n1", "n2", "n3"):
        sim.kill(name)
        sim.run(2 * HOUR)
    assert sim.state("n3") == "Held/PoolStopped"


@pytest.mark.parametrize("why", ["the list fails", "no controller ran"])
def test_where_the_workloads_are_not_known_any_new_pod_without_a_place_counts(why):
    def fail(method, plural, sent):
        if plural == "pods" and "old" in sim.store.objects["pods"]:
            raise ApiError(500, "etcd is slow")

    sim = on_demand()
    if why == "the list fails":
        sim.around_request = fail
    else:
        sim.stop()
        sim.after(10 * MINUTE, sim.start)
    sim.cloud.add_workload_pod("new", "", "ReplicaSet/web-5d9f")
    sim.run(HOUR)
    assert sim.state("n1") == "Failed/ReplaceTimeout"


@pytest.mark.parametrize(
    ("old_had_it", "is_pending", "state"),
    [(False, True, "Failed/ReplaceTimeout"), (False, False, "Replaced"), (True, True, "Replaced")],
)
def test_a_new_taint_spoils_a_successor_only_if_the_pods_have_no_place(old_had_it, is_pending, state):
    taint = {"key": "example.com/setting-up", "effect": "NoSchedule"}
    sim = Simulation()
    sim.cloud.add_workload_pod("old", "n1", "ReplicaSet/web-1")
    if old_had_it:
        sim.taint("n1", taint)
    sim.kill("n1")
    sim.run(34 * MINUTE)
    sim.store.remove("pods", "old")
    sim.cloud.add_workload_pod("new", "" if is_pending else "n13", "ReplicaSet/web-1")
    sim.taint("n13", taint)
    sim.run(HOUR)
    assert (sim.state("n1"), taint["key"] in sim.incident("n1").status.message) == (
        state,
        state != "Replaced",
    )
