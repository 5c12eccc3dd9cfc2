"""Nothing is done to a machine that two Nodes claim."""

import pytest

from autoheal.records.actions import MACHINE_ACTIONS
from tests.diagnosis.looking import explained
from tests.nodes.helpers import ask_for_repair
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def rename(sim):
    host = sim.cloud.host("n1")
    sim.cloud.report(host, "Unknown")
    host.name = "renamed"
    sim.cloud.register(host)


def identify(sim, name, uuid, *addresses):
    status = {"nodeInfo": {"systemUUID": uuid}}
    sim.edit_node(
        name, status=status | {"addresses": [{"type": kind, "address": it} for kind, it in addresses]}
    )


@pytest.mark.parametrize("nodes", [{}, {"fenceAfter": "2m"}, {"rebootAfter": "never"}, {"cordonAfter": "0s"}])
def test_the_old_node_of_a_renamed_host_is_held_and_names_the_new_one(nodes):
    sim = Simulation({"nodes": nodes})
    rename(sim)
    sim.run(3 * HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/SharedMachine")
    assert "Node renamed also has the providerID m1" in sim.incident("n1").status.message
    assert [each.command for each in explained(sim, "n1").advice if "repair" in each.command] == []


@pytest.mark.parametrize("action", MACHINE_ACTIONS)
@pytest.mark.parametrize("name", ["n1", "renamed"])
def test_not_even_a_person_can_repair_either(name, action):
    sim = Simulation({"nodes": {"fenceAfter": "2m"}})
    rename(sim)
    sim.run(SECOND)
    ask_for_repair(sim, name, action)
    sim.run(MINUTE)
    assert (sim.actions(), "RepairDeclined" in sim.events(name)) == ([], True)


def test_once_the_old_node_is_deleted_the_other_is_repaired():
    sim = Simulation()
    rename(sim)
    sim.hang("renamed")
    sim.run(HOUR)
    assert sim.state("renamed") == "Held/SharedMachine"
    sim.store.remove("nodes", "n1")
    sim.run(MINUTE)
    assert sim.actions() == ["reboot renamed"]


@pytest.mark.parametrize(
    ("uuid", "address", "is_shared"),
    [
        ("ABC", ("InternalIP", "10.0.0.1"), True),
        ("abc", ("InternalIP", "10.0.0.2"), False),
        ("abc", ("ExternalIP", "10.0.0.1"), False),
        ("def", ("InternalIP", "10.0.0.1"), False),
    ],
)
def test_without_one_provider_id_both_the_uuid_and_an_address_must_agree(uuid, address, is_shared):
    sim = Simulation()
    sim.kill("n1")
    identify(sim, "n1", "abc", ("InternalIP", "fd00::1"), ("InternalIP", "10.0.0.1"))
    identify(sim, "n2", uuid, address)
    sim.run(15 * MINUTE + SECOND)
    assert sim.actions() == ([] if is_shared else ["reboot n1"])


def test_a_node_that_registers_while_the_call_is_prepared_stops_it():
    sim = Simulation()
    sim.job_delay = lambda: 4 * SECOND
    sim.kill("n1")
    sim.run(15 * MINUTE + 6 * SECOND)
    assert sim.incident("n1").status.preparing
    sim.store.put("nodes", {**sim.node("n2"), "metadata": {"name": "copy"}, "spec": sim.node("n1")["spec"]})
    sim.run(MINUTE)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/SharedMachine")


def test_when_the_ready_twin_is_deleted_the_waits_begin_again():
    sim = Simulation()
    rename(sim)
    sim.run(HOUR)
    sim.store.remove("nodes", "renamed")
    sim.run(14 * MINUTE)
    assert sim.actions() == []
    sim.run(2 * MINUTE)
    assert sim.actions() == ["reboot n1"]
