"""The cordon as a step of its own."""

import pytest

from autoheal.budget import pauses
from autoheal.records.budget import Pause
from tests.nodes.helpers import ZONE_A, hold
from tests.simulation.api import merged
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

CORDONING = {"nodes": {"cordonAfter": "2m", "conditions": [{"type": "KernelDeadlock"}]}}
ALWAYS = {"kind": "deny", "schedule": "* * * * *", "duration": "1h"}


def faulty(config=None, names=("n1",), **options):
    sim = Simulation(merged(CORDONING, config or {}), **options)
    for name in names:
        sim.cloud.add_pod(f"on-{name}", name)
        sim.cloud.set_fault(name, "KernelDeadlock")
    return sim


def cordoned(sim):
    return [name for name in sim.store.objects["nodes"] if sim.is_cordoned(name)]


def test_a_cordon_comes_at_its_time_costs_nothing_evicts_nothing_and_goes_with_the_fault():
    sim = faulty()
    sim.run(2 * MINUTE - SECOND)
    assert (cordoned(sim), sim.incident("n1").status.next_action) == ([], "Cordon")
    sim.run(10 * MINUTE)
    assert (cordoned(sim), sim.incident("n1").status.next_action) == (["n1"], "Reboot")
    assert (list(sim.store.objects["pods"]), sim.budget.status.ledger, sim.actions()) == (["on-n1"], (), [])
    sim.recover("n1")
    sim.run(11 * MINUTE)
    assert (cordoned(sim), sim.state("n1"), sim.events("n1").count("NodeCordoned")) == ([], "Recovered", 1)


def test_a_spent_budget_does_not_hold_it():
    sim = faulty({"budget": {"limit": 4}}, names=())
    sim.hang("n2", "n3")
    sim.run(20 * MINUTE)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(16 * MINUTE)
    assert (sim.is_cordoned("n1"), sim.state("n1")) == (True, "Held/BudgetExhausted")


def pause(sim):
    sim.edit_budget(lambda budget: pauses.pause(budget, Pause(at=sim.now), sim.now))


@pytest.mark.parametrize(
    ("config", "cause", "reason"),
    [
        ({}, pause, "Paused"),
        ({}, lambda sim: sim.edit_node("n1", **hold("true")), "NodeHold"),
        ({}, lambda sim: sim.kill(*ZONE_A[1:]), "Outage"),
        ({"providers": []}, lambda _: None, "NoProvider"),
        ({"nodes": {"windows": [ALWAYS]}}, lambda _: None, "Window"),
    ],
)
def test_it_meets_the_other_holds(config, cause, reason):
    sim = faulty(config)
    cause(sim)
    sim.run(20 * MINUTE)
    assert (cordoned(sim), sim.state("n1")) == ([], f"Held/{reason}")


def test_no_pod_can_stop_a_cordon():
    sim = faulty()
    sim.cloud.add_pod("job", "n1", **hold("true")["metadata"])
    sim.run(20 * MINUTE)
    assert (cordoned(sim), sim.state("n1"), sim.actions()) == (["n1"], "Held/PodHold", [])


def test_no_more_ready_nodes_are_cordoned_than_max_disrupted_allows():
    sim = faulty(names=("n1", "n2", "n3"))
    sim.run(5 * MINUTE)
    assert (cordoned(sim), sim.state("n3")) == (["n1", "n2"], "Held/PoolBusy")
    sim.run(HOUR)
    assert (cordoned(sim), len(sim.actions())) == ([], 3)


def test_a_cordon_that_a_window_holds_does_not_keep_the_reboot_waiting():
    sim = faulty({"nodes": {"windows": [ALWAYS | {"steps": ["Cordon"]}]}})
    sim.run(15 * MINUTE - SECOND)
    assert (cordoned(sim), sim.state("n1")) == ([], "Held/Window")
    sim.run(MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_a_cordon_stays_the_next_step_while_the_same_hold_stops_the_reboot():
    sim = faulty()
    sim.edit_node("n1", **hold("true"))
    sim.run(20 * MINUTE)
    assert (sim.state("n1"), sim.incident("n1").status.next_action) == ("Held/NodeHold", "Cordon")


@pytest.mark.parametrize(
    "change", [{"enabled": False}, {"dryRun": True}, {"nodes": {"cordonAfter": "never"}}]
)
def test_switching_it_off_undoes_it(change):
    sim = faulty()
    sim.run(3 * MINUTE)
    sim.restart(merged(CORDONING, change))
    sim.run(2 * MINUTE)
    assert cordoned(sim) == []


def test_a_dry_run_only_tells_of_it():
    sim = faulty({"dryRun": True})
    sim.run(3 * MINUTE)
    assert (cordoned(sim), sim.events("n1")[-1]) == ([], "NodeCordoned")


def test_it_survives_a_restart_and_is_not_repeated_against_a_person_who_uncordons():
    sim = faulty()
    sim.run(3 * MINUTE)
    sim.restart()
    sim.run(3 * MINUTE)
    assert cordoned(sim) == ["n1"]
    sim.edit_node("n1", spec={"unschedulable": None})
    sim.run(5 * MINUTE)
    assert cordoned(sim) == []
