"""Which pods a drain waits for, and which may hold their node."""

from itertools import count

import pytest

from autoheal.records.base import show_time
from tests.nodes.helpers import WATCH_DEADLOCK, entries, hold, minutes_of_calls
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

HOLDS = {"autoheal.dev/hold": "true"}
OF_A_DAEMON_SET = [{"kind": "DaemonSet", "name": "agent", "controller": True}]


def faulty(**nodes):
    sim = Simulation({"nodes": {**WATCH_DEADLOCK, **nodes}})
    sim.cloud.set_fault("n1", "KernelDeadlock")
    return sim, sim.now


def keep_a_pod_there(sim, **later_pods):
    """Start a pod that tolerates the cordon on n1 after each eviction. Returns the count of them."""

    def schedule(**metadata):
        spec, name = {"tolerations": [{"operator": "Exists"}]}, f"operator-{next(numbers)}"
        sim.cloud.add_pod(name, "n1", spec=spec, creationTimestamp=show_time(sim.now), **metadata)

    def written(plural, _, new):
        if plural == "pods" and not new:
            sim.after(SECOND, lambda: schedule(**later_pods))

    numbers = count()
    sim.store.observers.append(written)
    schedule()
    return numbers


def test_a_pod_that_comes_back_is_evicted_once():
    sim, start = faulty()
    numbers = keep_a_pod_there(sim)
    sim.run(HOUR)
    assert (minutes_of_calls(sim, start), next(numbers)) == ([("reboot", 15)], 2)


@pytest.mark.parametrize(
    "protection", [{"protected": True}, {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}]
)
def test_a_pod_that_came_back_still_has_its_protection(protection):
    sim, _ = faulty()
    keep_a_pod_there(sim, **protection)
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/DrainBlocked")


@pytest.mark.parametrize(("allowed", "actions"), [(1, []), (2, ["reboot n1"])])
def test_the_pods_that_came_back_must_fit_their_disruption_budget_together(allowed, actions):
    sim, _ = faulty()
    budget = {"spec": {"selector": {"matchLabels": {"app": "db"}}}, "status": {"disruptionsAllowed": allowed}}
    sim.store.put("poddisruptionbudgets", {"metadata": {"name": "db"}, **budget})
    keep_a_pod_there(sim, labels={"app": "db"})
    sim.cloud.add_pod("second", "n1")
    sim.run(HOUR)
    assert sim.actions() == actions


@pytest.mark.parametrize(("grace_ends", "rebooted"), [(MINUTE, 15), (HOUR, 62), (3 * HOUR, 182)])
def test_a_pod_that_never_ends_gets_its_grace_period_and_drain_timeout(grace_ends, rebooted):
    sim, start = faulty()
    sim.cloud.add_pod("stuck", "n1", deletionTimestamp=show_time(start + grace_ends))
    sim.run(4 * HOUR)
    ((action, minute),) = minutes_of_calls(sim, start)
    assert (action, rebooted <= minute <= rebooted + 5) == ("reboot", True)
    assert entries(sim, "ManualActionNeeded") == []


@pytest.mark.parametrize("value", ["false", "no", "No", "off", "0"])
def test_these_words_hold_nothing(value):
    sim, start = faulty()
    sim.cloud.add_pod("a", "n1", **hold(value)["metadata"])
    sim.edit_node("n1", **hold(value))
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 15)]


@pytest.mark.parametrize("fault", ["KernelDeadlock", "Unknown"])
def test_a_daemon_sets_pod_holds_nothing(fault):
    sim, start = faulty()
    sim.cloud.set_fault("n1", fault)
    sim.cloud.add_pod("agent", "n1", annotations=HOLDS, ownerReferences=OF_A_DAEMON_SET)
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 15)]


@pytest.mark.parametrize(("fault", "actions"), [("KernelDeadlock", ["reboot n1"]), ("Unknown", [])])
def test_a_pod_past_its_grace_period_holds_only_a_node_that_is_not_ready(fault, actions):
    sim, start = faulty()
    sim.cloud.set_fault("n1", fault)
    sim.cloud.add_pod("a", "n1", annotations=HOLDS, deletionTimestamp=show_time(start))
    sim.run(HOUR)
    assert sim.actions() == actions


@pytest.mark.parametrize("fault", ["KernelDeadlock", "Unknown"])
@pytest.mark.parametrize(("limit", "delay"), [("0s", 0), ("2h", 120)])
def test_max_pod_hold_counts_once_for_a_fault(fault, limit, delay):
    sim, start = faulty(maxPodHold=limit)
    sim.cloud.set_fault("n1", fault, reboot_cures=False)
    sim.cloud.add_pod("a", "n1", annotations=HOLDS)
    sim.run(4 * HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 15 + delay), ("replace", 30 + delay)]
