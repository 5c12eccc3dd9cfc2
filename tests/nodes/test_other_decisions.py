"""A fence or an opt-out is someone's decision, and holds until they take it back."""

import pytest

from autoheal.config.nodes import Nodes
from autoheal.nodes.effects.drivers import describe_node
from autoheal.nodes.observe.node import node_ref
from autoheal.plugin import Driver, Machine, MachineState, Refused
from autoheal.records.actions import Action
from autoheal.records.incident import IncidentNode, Repair
from tests.nodes.helpers import ZONE_A, held_groups
from tests.simulation.clock import DAY, MINUTE, SECOND
from tests.simulation.simulation import Simulation

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def fence(sim, name, key=OUT_OF_SERVICE):
    sim.cloud.switch_off(name)
    sim.edit_node(name, spec={"taints": [{"key": key, "effect": "NoExecute"}]})


@pytest.mark.parametrize(
    "key",
    [
        OUT_OF_SERVICE,
        "medik8s.io/fence-agents-remediation",
        "medik8s.io/remediation",
        "remediation.medik8s.io/fence-agents-remediation",
        "remediation.medik8s.io/self-node-remediation",
    ],
)
def test_a_fenced_machine_stays_off_until_its_taint_is_removed(key):
    sim = Simulation({"interval": "6h"})
    fence(sim, "n1", key)
    sim.run(3 * DAY)
    assert (sim.state("n1"), sim.actions()) == ("Held/OutOfService", [])
    assert f"`kubectl taint node n1 {key}-`" in sim.incident("n1").status.message
    sim.edit_node("n1", spec={"taints": None})
    sim.run(SECOND)
    assert sim.actions() == ["reboot n1"]


@pytest.mark.parametrize(("action", "calls"), [(Action.REBOOT, []), (Action.REPLACE, ["replace n1"])])
def test_a_person_may_replace_a_fenced_machine_but_not_start_it(action, calls):
    sim = Simulation()
    fence(sim, "n1")
    sim.run(MINUTE)
    sim.edit_incident("n1", repair=Repair(action=action, at=sim.now))
    sim.run(MINUTE)
    assert (sim.actions(), "RepairDeclined" in sim.events("n1")) == (calls, not calls)


def opt_out_and_power_off(sim, name):
    sim.edit_node(name, metadata={"annotations": {"karpenter.sh/do-not-repair": "true"}})
    sim.cloud.switch_off(name)


@pytest.mark.parametrize("take_down", [fence, opt_out_and_power_off])
def test_such_machines_are_an_outage_only_for_the_budgets_window(take_down):
    sim = Simulation()
    for name in ZONE_A:
        take_down(sim, name)
    sim.run(59 * MINUTE)
    assert held_groups(sim) == ["zone/a"]
    sim.run(15 * MINUTE)
    assert held_groups(sim) == []


@pytest.mark.parametrize(
    ("kind", "key", "value", "holds"),
    [
        ("annotations", "karpenter.sh/do-not-repair", "true", True),
        ("annotations", "karpenter.sh/do-not-repair", "True", True),
        ("annotations", "karpenter.sh/do-not-repair", "false", False),
        ("labels", "remediation.medik8s.io/exclude-from-remediation", "true", True),
        ("labels", "remediation.medik8s.io/exclude-from-remediation", "false", False),
        ("annotations", "node.machine.sapcloud.io/preserve", "when-failed", True),
    ],
)
def test_an_opt_out_holds_with_no_time_limit(kind, key, value, holds):
    sim = Simulation({"interval": "6h"})
    sim.edit_node("n1", metadata={kind: {key: value}})
    sim.hang("n1")
    sim.run(3 * DAY)
    assert (sim.state("n1"), sim.actions()) == (
        ("Held/NodeHold", []) if holds else ("Recovered", ["reboot n1"])
    )
    assert (f"{key}-`" in sim.incident("n1").status.message) == holds


class Answering(Driver):
    def __init__(self, **can):
        self.can = can

    def describe(self, node):
        return Machine(id="m", state=MachineState.RUNNING, **self.can)


@pytest.mark.parametrize("order", [list, reversed])
def test_a_driver_that_refuses_both_steps_holds_the_node_wherever_it_is_listed(order):
    hold = Refused("its owner opted out")
    drivers = [
        ("cloud", Answering(can_reboot=True)),
        ("claims", Answering(can_reboot=hold, can_replace=hold)),
    ]
    found = describe_node(dict(order(drivers)), node_ref(IncidentNode(name="n", uid="u", pool="p")), Nodes())
    assert [found.capabilities[action].refusal for action in (Action.REBOOT, Action.REPLACE)] == [
        hold.reason
    ] * 2


@pytest.mark.parametrize("sees_opt_outs", [True, False])
def test_a_driver_that_sees_opt_outs_is_asked_although_earlier_ones_cover_every_step(sees_opt_outs):
    hold = Refused("its owner opted out")
    claims = Answering(can_reboot=hold, can_replace=hold)
    claims.sees_opt_outs = sees_opt_outs
    drivers = {"cloud": Answering(can_reboot=True, can_replace=True), "claims": claims}
    found = describe_node(drivers, node_ref(IncidentNode(name="n", uid="u", pool="p")), Nodes())
    assert bool(found.capabilities[Action.REBOOT].refusal) == sees_opt_outs


@pytest.mark.parametrize("loss", ["", "its group terminates it"])
def test_any_drivers_refusal_to_replace_stops_a_power_off_that_destroys(loss):
    drivers = {
        "claims": Answering(can_replace=Refused("it is protected")),
        "cloud": Answering(can_reboot=True, can_power_off=True, power_off_destroys=loss),
    }
    policy = Nodes.model_validate({"fenceAfter": "1m"})
    found = describe_node(drivers, node_ref(IncidentNode(name="n", uid="u", pool="p")), policy)
    assert found.capabilities[Action.FENCE].refusal == (loss and "it is protected")
