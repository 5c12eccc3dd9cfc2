"""An incident shows as its next step only what a driver can do."""

import pytest

from autoheal.nodes.effects.drivers import describe_node
from autoheal.nodes.forecast import snapshot_of
from autoheal.nodes.observe.node import node_ref, parse_node
from autoheal.nodes.questions import Describe
from autoheal.operations.plan import plan
from autoheal.plugin import MachineState, Refused
from autoheal.records.actions import Action
from tests.nodes.helpers import ask_for_repair, raising
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def simulation(**described):
    sim = Simulation()
    sim.cloud.host("n1").described = described
    return sim


def shown(sim):
    status = sim.incident("n1").status
    assert (status.next_action is None) == (status.next_action_at is None)
    return status.next_action


def ever_shown(sim):
    """Returns a set that collects the next step of each version of an incident that is stored from now on."""
    found = set()
    sim.store.observers.append(lambda *_: found.update(each.status.next_action for each in sim.incidents()))
    return found


@pytest.mark.parametrize("restarts", [False, True])
def test_a_replacement_that_no_driver_can_do_is_never_shown_and_is_held_when_it_is_due(restarts):
    sim = simulation(can_replace=False)
    steps = ever_shown(sim)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    if restarts:
        sim.restart()
    sim.run(10 * MINUTE - SECOND)
    assert (sim.state("n1"), shown(sim)) == ("Rebooting", None)
    assert "no replacement, because no driver can replace it" in sim.incident("n1").status.message
    sim.run(2 * SECOND)
    assert sim.state("n1") == "Held/CannotReplace"
    sim.cloud.before_describe = raising(TimeoutError())
    sim.run(HOUR)
    assert (sim.state("n1"), sim.actions(), steps) == ("Held/CannotReplace", ["reboot n1"], {"Reboot", None})


def test_nor_is_it_shown_after_a_persons_reboot_or_once_the_days_reboots_are_used_up():
    sim = simulation(can_replace=False)
    steps = ever_shown(sim)
    sim.hang("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.REBOOT)
    for _ in range(3):
        sim.run(HOUR)
        sim.hang("n1")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.actions()) == ("Held/CannotReplace", ["reboot n1"] * 3)
    assert steps == {"Reboot", None}


@pytest.mark.parametrize(
    ("learns_after", "replaces_within"), [(20 * MINUTE, 10 * MINUTE), (HOUR, 5 * MINUTE)]
)
def test_a_driver_that_learns_to_replace_gets_its_step(learns_after, replaces_within):
    sim = simulation(can_replace=False)
    sim.kill("n1")
    sim.run(learns_after)
    sim.cloud.host("n1").described = {}
    sim.run(replaces_within + SECOND)
    assert sim.actions() == ["reboot n1", "replace n1"]


def test_a_replacement_that_a_new_config_makes_possible_is_shown_before_it_happens():
    sim = simulation(can_replace=False)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    sim.cloud.host("n1").described = {}
    sim.restart()
    sim.run(SECOND)
    assert shown(sim) == "Replace"


def test_a_new_incident_does_not_keep_what_the_drivers_could_not_do_in_the_last_one():
    sim = simulation(can_reboot=False)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    sim.recover("n1")
    sim.run(HOUR)
    sim.cloud.host("n1").described = {}
    sim.kill("n1")
    sim.run(SECOND)
    assert shown(sim) == "Reboot"


def test_a_replacement_that_is_the_first_step_is_not_shown_either():
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.cloud.host("n1").described = {"can_replace": False}
    sim.kill("n1")
    sim.run(SECOND)
    assert shown(sim) is None


def test_an_error_of_that_early_question_does_not_hold_the_step():
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.cloud.before_describe = raising(TimeoutError())
    sim.kill("n1")
    sim.run(30 * MINUTE + SECOND)
    assert (sim.actions(), "Held" in sim.events("n1")) == (["replace n1"], False)


def test_a_replacement_that_is_refused_for_now_is_still_shown():
    sim = simulation(can_replace=Refused("scale-in protection"))
    sim.kill("n1")
    sim.run(HOUR)
    assert (sim.state("n1"), shown(sim)) == ("Held/ProviderHold", "Replace")


@pytest.mark.parametrize("described", [{"can_reboot": False}, {"state": MachineState.GONE}])
def test_a_new_leader_does_not_go_back_to_a_reboot_that_no_driver_can_do(described):
    sim = simulation(**described)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    steps = ever_shown(sim)
    sim.cloud.before_describe = raising(TimeoutError())
    sim.restart()
    sim.run(5 * MINUTE)
    assert steps == {"Replace"}


def test_a_reboot_that_the_config_allows_again_is_shown_at_once():
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.kill("n1")
    sim.run(MINUTE)
    assert shown(sim) == "Replace"
    sim.restart({})
    sim.run(MINUTE)
    assert shown(sim) == "Reboot"


def test_plan_shows_what_the_incident_shows():
    sim = simulation(can_replace=False)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    nodes = [parse_node(raw, sim.config.nodes) for raw in sim.store.objects["nodes"].values()]
    said = {
        node.uid: {Describe: describe_node({"cloud": sim.cloud}, node_ref(node.record()), sim.config.nodes)}
        for node in nodes
    }
    (planned,) = plan(snapshot_of(sim.config, sim.now, nodes, sim.incidents(), sim.budget), said)
    assert (planned.action, planned.due, planned.hold) == (None, None, None)
    assert planned.note.endswith("to work. No replacement, because no driver can replace it.")
