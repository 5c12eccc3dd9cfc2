"""Machines that a scale-down has removed, and those whose removal is blocked."""

import pytest

from autoheal.plugin import MachineState
from tests.diagnosis.looking import explained
from tests.nodes.helpers import entries, held_groups
from tests.simulation.clock import DAY, HOUR, MINUTE
from tests.simulation.simulation import Simulation

BEING_DELETED = {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@pytest.mark.parametrize("can_replace", [False, True])
def test_nodes_that_scale_downs_leave_behind_count_as_deleted(can_replace):
    sim, leftovers = Simulation({"retention": "1h"}), ("n1", "n2", "n3", "n4", "n7")
    for name in leftovers:
        sim.cloud.host(name).described = {"can_replace": can_replace}
        sim.cloud.scale_down(name)
    sim.run(DAY)
    sim.untaint("n1", "ToBeDeletedByClusterAutoscaler")  # as cluster-autoscaler does when it starts
    sim.restart()
    sim.kill("n8")
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n8")) == (["reboot n8", "replace n8"], "Replaced")
    assert [each.status.phase for name in leftovers for each in sim.incidents(name)] == ["Gone"] * 5
    assert "OutageBegan" not in [each.event for each in sim.budget.status.timeline]
    assert "`kubectl delete node n1`" in explained(sim, "n1").summary
    sim.store.remove("nodes", "n1")
    sim.run(HOUR)
    assert sim.incidents("n1") == []


def test_a_pool_that_is_scaled_to_zero_needs_no_other_witness():
    sim = Simulation()
    sim.cloud.add("last", pool="batch")
    sim.cloud.scale_down("last")
    sim.run(DAY)
    assert (sim.actions(), sim.state("last")) == ([], "Gone")


@pytest.mark.parametrize("doubt", ["its deletion is stuck", "the driver finds no machine at all"])
def test_a_marked_node_that_may_be_no_leftover_stays_in_sight(doubt):
    sim = Simulation({"nodes": {"replaceAfter": "never"}})
    sim.cloud.scale_down("n1")
    if "stuck" in doubt:
        sim.edit_node("n1", **BEING_DELETED)
    else:
        for host in sim.cloud.hosts.values():
            host.described = {"state": MachineState.GONE, "can_reboot": False}
    sim.run(DAY)
    assert (sim.incident("n1").is_open, len(entries(sim, "ManualActionNeeded"))) == (True, 1)


def test_a_leftover_whose_kubelet_returns_is_looked_after_again():
    sim = Simulation()
    sim.cloud.scale_down("n1")
    sim.run(HOUR)
    host = sim.cloud.host("n1")
    host.gone = host.doomed = False
    sim.untaint("n1", "ToBeDeletedByClusterAutoscaler")
    sim.recover("n1")
    sim.run(HOUR)
    sim.hang("n1")
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == (["reboot n1"], "Recovered")


def test_marked_nodes_whose_machines_stay_become_an_outage_after_busy_timeout():
    sim = Simulation({"nodes": {"outage": {"probeAfter": "never"}}})
    for name in ("n1", "n4", "n7"):
        sim.taint(name, {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"})
    sim.run(MINUTE)
    sim.kill("n1", "n4", "n7")
    sim.run(50 * MINUTE)
    assert held_groups(sim) == []
    sim.run(HOUR)
    assert (held_groups(sim), sim.actions()) == (["zone/a"], [])


def with_blocked_removal(**described):
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.cloud.destroy_delay = DAY
    sim.cloud.after_call = lambda _: sim.cloud.host("n1").described.update(described)
    sim.kill("n1")
    sim.run(35 * MINUTE)
    return sim


def test_a_blocked_removal_names_its_blocker_and_is_not_advised_again():
    sim = with_blocked_removal(state=MachineState.BUSY, removal_waits_for="the hook backup")
    sim.run(HOUR)
    assert "Its removal waits for: the hook backup." in entries(sim, "RepairFailed")[0].message
    assert not any("--action replace" in each.command for each in explained(sim, "n1").advice)


@pytest.mark.parametrize("shown_by", ["the driver", "the Node"])
def test_a_node_that_is_being_removed_has_not_recovered(shown_by):
    sim = with_blocked_removal(**{"state": MachineState.BUSY} if shown_by == "the driver" else {})
    if shown_by == "the Node":
        sim.edit_node("n1", **BEING_DELETED)
    sim.recover("n1")
    sim.run(HOUR)
    sim.restart()
    sim.run(HOUR)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Failed/ReplaceTimeout", True)
    sim.cloud.host("n1").described, sim.cloud.deletes_nodes = {}, True
    sim.cloud._destroy(sim.cloud.host("n1"))
    sim.run(HOUR)
    assert sim.incidents("n1")[0].status.phase == "Replaced"


def test_a_node_that_someone_else_is_deleting_has_not_recovered():
    sim = Simulation()
    sim.hang("n1")
    sim.run(5 * MINUTE)
    sim.edit_node("n1", **BEING_DELETED)
    sim.recover("n1")
    sim.run(HOUR)
    assert [each.status.phase for each in sim.incidents("n1")] == ["Gone"]
