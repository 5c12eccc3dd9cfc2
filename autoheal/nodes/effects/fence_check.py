"""Looks at a machine that is being fenced: whether it is off, and what is still on its node."""

from dataclasses import replace

from autoheal.clock import Clock
from autoheal.kube.client import Client
from autoheal.nodes.effects import leases
from autoheal.nodes.effects.drivers import Evidence, error_text, retry_after_of
from autoheal.nodes.effects.leftovers import left_on
from autoheal.nodes.observe.node import Node, node_ref
from autoheal.nodes.questions import CheckPower, PowerState
from autoheal.plugin import Driver, MachineState


def check_power(
    question: CheckPower, node: Node, driver: Driver, evidence: Evidence, client: Client, clock: Clock
) -> PowerState:
    left = left_on(client, node.name) if node.has_our_taint or node.has_clouds_taint else None
    speaks = leases.kubelet_renews(client, node.name, clock())
    # The driver is asked last, so that its answer is the newest.
    power = _ask(question, node, driver, evidence)
    if speaks and power.state is not MachineState.RUNNING:
        # The driver may be looking at another machine, as with a BMC's address under the wrong name.
        power = replace(
            power,
            state=MachineState.RUNNING,
            finding=f"{power.finding}, but the kubelet still renews its Lease",
        )
    return replace(power, left=left)


def _ask(question: CheckPower, node: Node, driver: Driver, evidence: Evidence) -> PowerState:
    try:
        sighting = evidence.look_up(question.provider, driver, node_ref(node.record()))
    except Exception as error:
        return PowerState(
            MachineState.UNKNOWN,
            f"{question.provider} cannot describe it: {error_text(error)}",
            retry_after=retry_after_of(error),
        )
    if (machine := sighting.machine) is None:
        return PowerState(MachineState.UNKNOWN, f"{question.provider} no longer knows it")
    finding = sighting.doubt or f"{question.provider} says that machine {machine.id} is {machine.state}"
    if machine.state is MachineState.STOPPED and machine.id != question.machine_id:
        return PowerState(MachineState.UNKNOWN, f"{finding}, which is not machine {question.machine_id}")
    return PowerState(machine.state, finding)
