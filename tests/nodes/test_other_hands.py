"""A node that a person or another tool has in hand is left to them."""

import pytest

from autoheal.budget import pauses
from autoheal.kube.errors import ApiError
from autoheal.records.base import show_time
from autoheal.records.budget import TargetPause
from tests.diagnosis.looking import explained
from tests.nodes.helpers import annotated, held_groups, hold
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

KURED = annotated(**{"weave.works/kured-reboot-in-progress": "now"})
CORDON = {"spec": {"unschedulable": True}}


def mark_and_cordon(sim, name, apart):
    """A negative time puts the cordon first."""
    first, second = (KURED, CORDON) if apart >= 0 * SECOND else (CORDON, KURED)
    sim.edit_node(name, **first)
    sim.run(abs(apart))
    sim.edit_node(name, **second)
    sim.run(SECOND)


@pytest.mark.parametrize("apart", [3 * DAY, 2 * MINUTE, -30 * SECOND, -DAY])
def test_a_cordon_that_did_not_come_with_the_mark_is_a_persons(apart):
    sim = Simulation()
    mark_and_cordon(sim, "n1", apart)
    sim.cloud.switch_off("n1")
    sim.run(20 * MINUTE)
    assert sim.state("n1") == "Held/Cordoned"
    sim.run(DAY)
    assert sim.actions() == []
    assert "kubectl uncordon n1" in [each.command for each in explained(sim, "n1").advice]


@pytest.mark.parametrize("apart", [0 * SECOND, 20 * SECOND, -SECOND])
def test_a_cordon_that_came_with_the_mark_holds_for_busy_timeout_also_past_a_restart(apart):
    sim = Simulation()
    mark_and_cordon(sim, "n1", apart)
    sim.hang("n1")
    sim.run(30 * MINUTE)
    assert [each.reason for each in explained(sim, "n1").holds] == ["Busy"]
    sim.restart()
    sim.run(31 * MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_a_cordon_that_nobody_saw_come_is_a_persons():
    sim = Simulation(start=False)
    mark_and_cordon(sim, "n1", 0 * SECOND)
    sim.hang("n1")
    sim.start()
    sim.run(DAY)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/Cordoned")


def test_a_persons_new_cordon_is_not_taken_for_the_tools_old_one():
    sim = Simulation()
    mark_and_cordon(sim, "n1", 0 * SECOND)
    sim.hang("n1")
    for value in (None, True):
        sim.run(5 * MINUTE)
        sim.edit_node("n1", spec={"unschedulable": value})
    sim.run(MINUTE)
    sim.restart()
    sim.run(DAY)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/Cordoned")


@pytest.mark.parametrize("nodes", [{}, {"rebootAfter": "never", "replaceAfter": "5m"}])
def test_nodes_that_a_tool_took_down_for_good_are_an_outage_once_it_has_had_its_time(nodes):
    sim = Simulation({"nodes": nodes | {"outage": {"probeAfter": "never"}}})
    names = [f"n{number}" for number in range(1, 10)]
    for name in names:
        mark_and_cordon(sim, name, 9 * SECOND)
    sim.kill(*names)
    sim.run(50 * MINUTE)
    assert held_groups(sim) == []
    sim.restart()
    sim.run(DAY)
    assert (sim.actions(), {sim.state(name) for name in names}) == ([], {"Held/Outage"})


@pytest.mark.parametrize("condition", ["DrainInProgress", "GracefulNodeShutdownInProgress"])
@pytest.mark.parametrize("cordon", [False, True])
def test_a_condition_of_a_drain_is_a_mark_that_explains_no_cordon(condition, cordon):
    sim = Simulation()
    sim.cloud.set_condition("n1", condition, "True")
    sim.edit_node("n1", spec={"unschedulable": cordon})
    sim.hang("n1")
    sim.run(59 * MINUTE)
    assert sim.state("n1") == ("Held/Cordoned" if cordon else "Held/Busy")
    sim.run(2 * MINUTE)
    assert sim.actions() == ([] if cordon else ["reboot n1"])


def test_maintenance_holds_until_its_admin_ends_it():
    sim = Simulation()
    sim.cloud.set_condition("n1", "MaintenanceInProgress", "True")
    sim.hang("n1")
    sim.run(DAY)
    assert (sim.actions(), "condition MaintenanceInProgress" in sim.incident("n1").status.message) == (
        [],
        True,
    )
    sim.cloud.set_condition("n1", "MaintenanceInProgress", "False")
    sim.run(MINUTE)
    assert sim.actions() == ["reboot n1"]


@pytest.mark.parametrize(
    ("patch", "state"),
    [
        ({"spec": {"taints": [{"key": "karpenter.sh/rebooting", "effect": "NoSchedule"}]}}, "Held/Busy"),
        (hold("A long story. " * 200), "Held/NodeHold"),
        (annotated(**{"draino.planet.com/conditions": "x" * 2000}), "Held/Busy"),
    ],
)
def test_a_mark_holds_whatever_its_length(patch, state):
    sim = Simulation()
    sim.edit_node("n1", **patch)
    sim.kill("n1")
    sim.run(45 * MINUTE)
    assert (sim.actions(), sim.state("n1")) == ([], state)


def test_the_lease_of_medik8s_holds_until_it_runs_out():
    sim = Simulation()
    spec = {
        "holderIdentity": "node-maintenance",
        "renewTime": show_time(sim.now),
        "leaseDurationSeconds": 7200,
    }
    sim.store.put("leases", {"metadata": {"name": "node-n1"}, "spec": spec})
    sim.hang("n1", "n2")
    sim.run(119 * MINUTE)
    assert (sim.actions(), sim.state("n1")) == (["reboot n2"], "Held/Busy")
    assert "node-maintenance is working on it" in sim.incident("n1").status.message
    sim.run(7 * MINUTE)
    assert sim.actions("n1") == ["reboot n1"]


def test_a_lease_that_cannot_be_read_is_not_taken_for_none():
    def fail(method, plural, sent):
        if plural == "leases":
            raise ApiError(500, "etcd is slow")

    sim = Simulation()
    sim.around_request = fail
    sim.hang("n1")
    sim.run(20 * MINUTE)
    assert (sim.actions(), "etcd is slow" in sim.incident("n1").status.message) == ([], True)


@pytest.mark.parametrize("stored_uid", ["", "uid-1"])
def test_a_pause_holds_whichever_node_has_the_name(stored_uid):
    sim = Simulation()
    pause = TargetPause(target="node/n1", until=sim.now + 8 * HOUR, uid=stored_uid)
    sim.edit_budget(lambda budget: pauses.pause(budget, pause, sim.now))
    sim.store.remove("nodes", "n1")
    sim.cloud.register(sim.cloud.host("n1"))
    sim.run(20 * MINUTE)
    sim.hang("n1")
    sim.run(7 * HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/Paused")
    sim.run(HOUR)
    assert sim.actions() == ["reboot n1"]
