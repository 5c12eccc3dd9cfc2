"""The outage guard. Of twelve nodes, zone a has n1, n4, n7 and n10."""

import pytest

from tests.nodes.helpers import ZONE_A, held_groups
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

EVERY_NODE = [f"n{number}" for number in range(1, 13)]


def test_when_every_node_goes_unknown_nothing_is_touched_and_the_cluster_is_held():
    sim = Simulation()
    sim.kill(*EVERY_NODE)
    sim.run(59 * MINUTE)
    assert (sim.actions(), {sim.state(name) for name in EVERY_NODE}) == ([], {"Held/Outage"})
    assert "cluster" in held_groups(sim)


def test_after_the_api_server_was_away_for_an_hour_kubelets_get_time_to_speak():
    sim = Simulation(nodes=2)  # too few for the outage guard
    sim.api_outage(HOUR)
    sim.run(3 * HOUR)
    assert sim.actions() == []


def test_a_step_that_came_due_during_an_api_outage_waits_for_the_fault_to_be_seen_again():
    sim = Simulation(nodes=2)
    sim.kill("n1")
    sim.run(10 * MINUTE)
    sim.api_outage(HOUR)
    sim.run(HOUR + 50 * SECOND)
    assert sim.actions() == []
    sim.run(MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_a_partitioned_zone_is_held_while_a_node_elsewhere_is_repaired():
    sim = Simulation()
    sim.kill(*ZONE_A, "n2")
    sim.run(59 * MINUTE)
    assert (sim.actions(), held_groups(sim)) == (["reboot n2", "replace n2"], ["zone/a"])


def test_a_dead_pool_is_held_across_zones():
    sim = Simulation()
    names = [sim.cloud.add(pool="gpu", zone=zone).name for zone in "abc"]
    sim.run(MINUTE)
    sim.kill(*names)
    sim.run(59 * MINUTE)
    assert (sim.actions(), held_groups(sim)) == ([], ["pool/gpu"])


@pytest.mark.parametrize(("dead", "groups"), [(3, []), (4, ["cluster"])])
def test_a_third_of_the_cluster_is_an_outage(dead, groups):
    sim = Simulation()
    sim.kill(*EVERY_NODE[:dead])
    sim.run(MINUTE)
    assert held_groups(sim) == groups


@pytest.mark.parametrize(("nodes", "dead"), [(1, 1), (2, 2), (4, 2)])
def test_a_small_cluster_is_still_repaired(nodes, dead):
    sim = Simulation(nodes=nodes, zones="a")
    sim.hang(*EVERY_NODE[:dead])
    sim.run(16 * MINUTE)
    assert len(sim.actions()) == dead


def test_the_hold_outlasts_the_outage_by_the_cooldown_even_over_a_restart():
    sim = Simulation()
    sim.kill(*ZONE_A)
    sim.run(20 * MINUTE)
    sim.recover(*ZONE_A[1:])
    sim.run(MINUTE)
    sim.restart()
    sim.run(4 * MINUTE - SECOND)
    assert sim.actions() == []
    sim.run(2 * SECOND)
    assert sim.actions() == ["reboot n1"]


def test_one_node_an_hour_is_rebooted_as_a_probe_and_none_is_replaced():
    sim = Simulation()
    sim.kill(*ZONE_A)
    for rebooted in (0, 1, 2, 3, 4, 4, 4):
        sim.run(59 * MINUTE)
        assert [call.action for call in sim.cloud.calls] == ["reboot"] * rebooted
        sim.run(MINUTE)


def test_the_next_probe_follows_as_soon_as_one_recovers():
    sim = Simulation()
    sim.hang(*ZONE_A)
    sim.run(
        HOUR + 11 * MINUTE
    )  # its node is back after 80 seconds, and must then stay healthy for ten minutes
    assert len(sim.actions()) == 1
    sim.run(MINUTE)
    assert len(sim.actions()) == 2


def test_unselected_nodes_count():
    sim = Simulation({"nodes": {"selector": "repair"}})
    sim.edit_node("n1", metadata={"labels": {"repair": "yes"}})
    sim.kill(*ZONE_A)
    sim.run(59 * MINUTE)
    assert sim.state("n1") == "Held/Outage"


@pytest.mark.parametrize("restart", [False, True])
def test_nodes_that_vanished_unhealthy_count_for_a_window(restart):
    sim = Simulation()
    sim.kill(*ZONE_A)
    sim.run(MINUTE)
    for name in ZONE_A[1:]:
        sim.cloud.delete_node(sim.cloud.host(name))
    sim.run(MINUTE)
    if restart:
        sim.restart()
    sim.run(57 * MINUTE)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/Outage")
    sim.run(20 * MINUTE)
    assert held_groups(sim) == []


@pytest.mark.parametrize(
    "patch", [{"spec": {"unschedulable": True}}, {"metadata": {"annotations": {"autoheal.dev/hold": "true"}}}]
)
def test_nodes_under_maintenance_are_no_outage(patch):
    sim = Simulation()
    for name in ZONE_A[1:]:
        sim.edit_node(name, **patch)
    sim.kill(*ZONE_A)
    sim.run(16 * MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_a_scale_down_and_a_scale_up_are_no_outage():
    sim = Simulation()
    for name in ZONE_A[1:]:
        sim.edit_node(name, spec={"taints": [{"key": "karpenter.sh/disrupted"}]})
        sim.kill(name)
        sim.run(10 * SECOND)
        sim.cloud.delete_node(sim.cloud.host(name))
    for _ in range(10):
        sim.cloud.add(fault="False")
    sim.run(MINUTE)
    assert held_groups(sim) == []


def test_a_condition_on_most_nodes_cordons_none():
    sim = Simulation({"nodes": {"conditions": [{"type": "KernelDeadlock"}]}})
    for name in EVERY_NODE[:10]:
        sim.cloud.set_fault(name, "KernelDeadlock")
    sim.run(59 * MINUTE)
    assert not any(map(sim.is_cordoned, EVERY_NODE))


def test_a_cordon_is_paid_for_before_it_is_made():
    sim = Simulation({"nodes": {"conditions": [{"type": "KernelDeadlock"}]}, "budget": {"limit": 4}})
    for name in EVERY_NODE[:3]:
        sim.cloud.add_pod(f"on-{name}", name, protected=True)
        sim.cloud.set_fault(name, "KernelDeadlock")
    sim.run(30 * MINUTE)
    assert sum(map(sim.is_cordoned, EVERY_NODE)) == 2


def test_probe_after_never_reboots_nothing():
    sim = Simulation({"nodes": {"outage": {"probeAfter": "never"}}})
    sim.kill(*ZONE_A)
    sim.run(5 * HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/Outage")


def test_a_probe_is_paid_for_once_and_finishes_its_drain():
    sim = Simulation({"nodes": {"conditions": [{"type": "KernelDeadlock"}]}})
    for name in ZONE_A:
        sim.cloud.add_pod(f"on-{name}", name)
        sim.cloud.set_fault(name, "KernelDeadlock", reboot_cures=False)
    sim.run(HOUR + 2 * MINUTE)
    probes = [entry for entry in sim.budget.status.timeline if entry.event == "OutageProbed"]
    assert (sim.actions(), len(probes)) == (["reboot n1"], 1)


def test_a_probe_of_one_zone_is_none_of_another():
    sim = Simulation(nodes=30, zones="abcde")
    sim.kill("n1", "n6", "n11", "n2", "n7", "n12")
    sim.run(HOUR + MINUTE)
    assert sim.actions() == ["reboot n1", "reboot n12"]


def test_a_probe_that_is_deleted_does_not_end_the_hold():
    sim = Simulation()
    sim.kill(*ZONE_A)
    sim.run(HOUR + MINUTE)
    sim.cloud.delete_node(sim.cloud.host("n1"))
    sim.run(30 * MINUTE)
    assert (sim.actions(), held_groups(sim)) == (["reboot n1"], ["zone/a"])


def test_nodes_that_never_join_become_an_outage_once_their_first_step_is_due():
    sim = Simulation()
    for zone in "abc":
        sim.cloud.add(pool="new", zone=zone, fault="False")
    sim.run(20 * MINUTE)
    assert (sim.actions(), held_groups(sim)) == ([], ["pool/new"])


def test_nodes_without_a_zone_are_no_zone():
    sim = Simulation(zones=[""])
    sim.kill(*EVERY_NODE[:6])
    sim.run(MINUTE)
    assert held_groups(sim) == ["cluster", "pool/workers"]


def test_a_hold_annotation_that_has_ended_hides_no_node():
    sim = Simulation()
    for name in ZONE_A:
        sim.edit_node(name, metadata={"annotations": {"autoheal.dev/hold": "2020-01-01T00:00:00Z"}})
    sim.kill(*ZONE_A)
    sim.run(MINUTE)
    assert held_groups(sim) == ["zone/a"]


def test_a_zone_counts_for_the_cluster_again_as_soon_as_its_cooldown_ends():
    sim = Simulation(nodes=15)
    sim.kill("n1", "n4", "n7")
    sim.run(MINUTE)
    sim.recover("n7")
    sim.kill("n2", "n5", "n3")
    sim.run(4 * MINUTE)
    assert held_groups(sim) == ["zone/a"]
    seen = []
    sim.store.observers.append(lambda *_: seen.append(held_groups(sim)))
    sim.run(2 * MINUTE)
    assert seen[0] == ["cluster"]


def test_an_outage_with_no_cooldown_lasts_while_its_nodes_are_down():
    sim = Simulation({"nodes": {"outage": {"cooldown": "0s"}}})
    sim.kill(*ZONE_A)
    sim.run(30 * MINUTE)
    assert (sim.actions(), held_groups(sim)) == ([], ["zone/a"])


def test_each_entry_of_the_budgets_timeline_names_the_group_that_it_concerns():
    sim = Simulation()
    sim.hang(*ZONE_A)
    sim.run(2 * HOUR)
    assert {(each.event, each.subject) for each in sim.budget.status.timeline} == {
        (event, "zone/a") for event in ("OutageBegan", "OutageProbed", "OutageEnded")
    }
