"""A detector is believed while it reports."""

import pytest

from autoheal.records.base import show_time
from tests.nodes.helpers import WATCH_DEADLOCK, entries
from tests.simulation.clock import DAY, HOUR, MINUTE
from tests.simulation.simulation import Simulation


def reported(age):
    """A fault that no reboot cures, whose last heartbeat is this old. Returns a way to report it again."""

    def report(at=None):
        stamp = {"lastHeartbeatTime": show_time(at or sim.now)}
        sim.edit_node(
            "n1", status={"conditions": [it | stamp for it in sim.node("n1")["status"]["conditions"]]}
        )

    sim = Simulation({"nodes": WATCH_DEADLOCK})
    sim.cloud.set_fault("n1", "KernelDeadlock", reboot_cures=False)
    report(sim.now - age)
    return sim, report


@pytest.mark.parametrize(("age", "before"), [(17 * DAY, []), (HOUR, ["reboot n1"])])
def test_a_ready_machine_is_left_alone_until_its_condition_is_reported_again(age, before):
    sim, report = reported(age)
    sim.run(3 * HOUR)
    assert (sim.actions(), sim.state("n1")) == (before, "Held/StaleCondition")
    assert [each.reason for each in entries(sim, "ManualActionNeeded")] == ["StaleCondition"]
    report()
    sim.run(6 * MINUTE)
    assert sim.actions() == [*before, "replace n1" if before else "reboot n1"]


def test_a_node_that_is_not_ready_needs_no_detector():
    sim, _ = reported(17 * DAY)
    sim.cloud.host("n1").conditions = {"KernelDeadlock": ("True", "")}
    sim.kill("n1")
    sim.run(HOUR)
    assert sim.actions() == ["reboot n1", "replace n1"]
