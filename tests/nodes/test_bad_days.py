"""Faults that meet: blocked drains, refused writes, restarts and people, all at awkward moments."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.records.actions import MACHINE_ACTIONS
from autoheal.records.incident import Repair
from tests.nodes.helpers import (
    WATCH_DEADLOCK,
    ZONE_A,
    block_drains,
    held_groups,
    hold,
    refuse,
    refusing_simulation,
)
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


@pytest.mark.parametrize("action", MACHINE_ACTIONS)
def test_a_persons_repair_is_not_the_breakers_trial(action):
    sim = refusing_simulation()
    sim.recover("p3", "p4", "p5", "p6")
    sim.run(16 * MINUTE)
    sim.edit_incident("p0", repair=Repair(action=action, at=sim.now))
    sim.run(2 * HOUR)
    assert sim.budget.status.breaker.state == "Closed"


def test_the_drain_timeout_counts_from_the_first_eviction():
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.cloud.add_pod("web", "n1")
    refuse(sim, 403, "nodes")
    sim.cloud.set_fault("n1", "False", reboot_cures=False)
    sim.run(HOUR)
    refuse(sim, 403, "nothing")
    sim.run(MINUTE)
    assert (sim.actions(), sim.store.objects["pods"]) == (["replace n1"], {})


def test_two_blocked_drains_do_not_take_turns_at_the_pools_slot():
    sim = Simulation({"nodes": {**WATCH_DEADLOCK, "rebootAfter": "never", "maxReplacing": 1}})
    block_drains(sim, "n1", "n2")
    sim.run(HOUR)
    before = dict(sim.store.objects["nodes"])
    sim.run(3 * HOUR)
    assert (sim.state("n1"), sim.state("n2"), sim.store.objects["nodes"]) == (
        *["Held/DrainBlocked"] * 2,
        before,
    )
    sim.store.objects["pods"].clear()
    sim.run(6 * MINUTE)
    assert len(sim.actions()) == 1


def test_an_action_after_a_long_drain_counts_in_the_window_in_which_it_happens():
    sim = Simulation({"nodes": WATCH_DEADLOCK, "budget": {"limit": 4}}, nodes=30)
    block_drains(sim, "n1", "n2")
    sim.run(10 * MINUTE)
    sim.hang("n3", "n4")
    sim.run(55 * MINUTE)
    sim.store.objects["pods"].clear()
    sim.run(50 * MINUTE)
    assert sim.actions() == ["reboot n1", "reboot n2"]


def test_a_joining_node_with_a_slow_clock_gets_its_full_wait():
    sim = Simulation()
    host = sim.cloud.add("new", fault="Unknown")
    sim.cloud.report(host, "False", at=sim.now - 2 * HOUR)
    sim.run(14 * MINUTE)
    assert sim.incidents() == []


def test_a_flip_during_a_short_restart_is_no_recovery():
    sim = Simulation({"nodes": {"replaceAfter": "never"}})
    sim.cloud.set_fault("n1", "False", reboot_cures=False)
    sim.run(5 * HOUR)
    sim.stop()
    for fault in ("Unknown", "False"):
        sim.run(5 * SECOND)
        sim.cloud.set_fault("n1", fault)
    sim.start()
    sim.run(HOUR)
    assert (sim.actions(), len(sim.incidents())) == (["reboot n1"], 1)


def test_a_flip_during_an_api_outage_stops_the_clock_and_is_not_called_a_recovery():
    sim = Simulation(nodes=2)
    sim.cloud.set_fault("n1", "False")
    sim.run(10 * MINUTE)
    sim.stop()
    sim.run(3 * MINUTE)
    for fault in ("Unknown", "False"):
        sim.cloud.set_fault("n1", fault)
    sim.start()
    sim.run(5 * MINUTE - 2 * SECOND)
    assert (sim.events("n1"), len(sim.incidents())) == (["IncidentOpened", "FaultChanged"], 1)
    sim.run(4 * SECOND)
    assert sim.actions() == ["reboot n1"]


@pytest.mark.parametrize(("status", "dead"), [(404, 1), (429, 60), (500, 60)])
def test_writes_that_keep_being_refused_are_tried_only_every_ten_seconds(status, dead):
    sim = Simulation(nodes=60)
    refused = refuse(sim, status, "nodeincidents")
    sim.kill(*(f"n{number + 1}" for number in range(dead)))
    sim.run(35 * SECOND)
    assert len(refused) == 4 * dead


def test_a_healthy_successor_that_an_autoscaler_removes_is_no_failure():
    sim = Simulation()
    sim.kill("n1")
    sim.run(36 * MINUTE)
    sim.edit_node("n13", spec={"taints": [{"key": "karpenter.sh/disrupted"}]})
    sim.run(MINUTE)
    sim.cloud.delete_node(sim.cloud.host("n13"))
    sim.run(MINUTE)
    assert (sim.state("n1"), sim.budget.status.pools) == ("Replaced", ())


def test_our_cordon_stays_while_another_tool_relies_on_it():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    block_drains(sim, "n1")
    sim.run(16 * MINUTE)
    sim.edit_node("n1", metadata={"annotations": {"weave.works/kured-reboot-in-progress": "now"}})
    sim.run(MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Held/Busy", True)
    sim.recover("n1")
    sim.run(2 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Recovered", False)


def test_while_the_budget_cannot_be_written_incidents_go_on_and_a_failure_is_counted_later():
    sim = Simulation({"nodes": {"stableAfter": "30m"}})
    sim.cloud.successors = "never"
    sim.hang("n1")
    sim.kill("n2")
    sim.run(31 * MINUTE)
    refuse(sim, 403, "healbudgets")
    sim.run(25 * MINUTE)
    assert (sim.state("n1"), sim.annotations("n1"), sim.state("n2")) == (
        "Recovered",
        {},
        "Failed/ReplaceTimeout",
    )
    refuse(sim, 403, "nothing")
    sim.run(MINUTE)
    assert [failure.target for failure in sim.budget.status.breaker.failures] == ["node/n2"]


@pytest.mark.parametrize("patch", [{"spec": {"unschedulable": True}}, hold("true")])
def test_dead_nodes_that_a_person_takes_over_and_deletes_are_no_outage(patch):
    sim = Simulation()
    sim.kill(*ZONE_A)
    sim.run(MINUTE)
    for name in ZONE_A:
        sim.edit_node(name, **patch)
    sim.run(10 * MINUTE)
    for name in ZONE_A:
        sim.cloud.delete_node(sim.cloud.host(name))
    sim.run(MINUTE)
    assert held_groups(sim) == []


def test_an_intent_that_was_stored_but_not_confirmed_is_withdrawn_and_is_no_refusal():
    sim = Simulation({"nodes": {"rebootAfter": "never", "retry": {"limit": 0}}})

    def lose_the_answer(method, plural, sent):
        if sent and plural == "nodeincidents" and sim.incidents() and sim.incident("n1").status.actions:
            sim.around_request = lambda *_: None
            raise ApiError(504, "timeout")

    sim.around_request = lose_the_answer
    sim.kill("n1")
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == (["replace n1"], "Replaced")
    assert "RequestWithdrawn" in sim.events("n1")


def test_a_node_with_an_absurd_time_is_not_taken_for_deleted():
    sim = Simulation()
    sim.kill("n1")
    sim.run(MINUTE)
    sim.cloud.report(sim.cloud.host("n1"), "False", at=sim.now + 7960 * 365 * DAY)
    sim.run(MINUTE)
    assert sim.state("n1") == "Waiting"
