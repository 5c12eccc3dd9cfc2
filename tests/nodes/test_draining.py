"""When a node is drained and cordoned, and what a drain that is under way may keep."""

import pytest

from autoheal.plugin import MachineState
from autoheal.records.budget import Breaker, BreakerState, Loop, Trial
from tests.nodes.helpers import OPT_OUT, WATCH_DEADLOCK, block_drains, edit_account, hold
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def blocked(minutes=20, **config):
    sim = Simulation({"nodes": WATCH_DEADLOCK, **config})
    block_drains(sim, "n1")
    sim.run(minutes * MINUTE)
    return sim


@pytest.mark.parametrize(("dry_run", "fault"), [(False, "False"), (True, "KernelDeadlock")])
def test_no_pod_is_evicted_before_the_reboot_of_a_not_ready_node_or_in_a_dry_run(dry_run, fault):
    sim = Simulation({"dryRun": dry_run, "nodes": WATCH_DEADLOCK})
    sim.cloud.add_pod("web", "n1")
    sim.cloud.set_fault("n1", fault)
    sim.run(16 * MINUTE)
    assert ("RebootRequested" in sim.events("n1"), list(sim.store.objects["pods"])) == (True, ["web"])


def test_each_step_drains_anew():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    sim.cloud.set_fault("n1", "KernelDeadlock", reboot_cures=False)
    sim.run(20 * MINUTE)
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.run(20 * MINUTE)
    assert (sim.actions(), sim.state("n1")) == (["reboot n1"], "Held/DrainBlocked")


def test_a_blocked_drain_is_given_up_when_the_breaker_opens():
    sim = blocked()
    edit_account(sim, breaker=Breaker(state=BreakerState.LATCHED))
    sim.run(SECOND)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Held/BreakerOpen", False)


@pytest.mark.parametrize("restart", [False, True])
def test_a_blocked_drain_keeps_its_cordon_during_anothers_trial(restart):
    sim = blocked()
    sim.hang("n2")
    sim.run(16 * MINUTE)
    trial = Trial(loop=Loop.NODES, incident=sim.incident("n2").name)
    edit_account(sim, breaker=Breaker(state=BreakerState.HALF_OPEN, trials=(trial,)))
    before = sim.node("n1")
    if restart:
        sim.restart()
    sim.run(2 * MINUTE)
    assert (sim.state("n1"), sim.node("n1")) == ("Held/DrainBlocked", before)


def test_a_new_leader_keeps_the_cordon_of_a_drain_that_is_under_way():
    sim = blocked(minutes=16)
    before = sim.node("n1")
    sim.restart()
    sim.run(30 * SECOND)
    assert sim.node("n1") is before


def test_a_drain_that_is_paid_for_does_not_yield_to_an_older_node_that_is_short_of_points():
    sim = Simulation({"nodes": WATCH_DEADLOCK, "budget": {"limit": 4}})
    sim.edit_node("n2", **hold("true"))
    sim.kill("n2")
    sim.hang("n3")
    sim.run(SECOND)
    block_drains(sim, "n1")
    sim.run(16 * MINUTE)
    sim.edit_node("n2", **hold("false"))
    sim.run(30 * SECOND)
    assert (sim.state("n2"), sim.state("n1"), sim.is_cordoned("n1")) == (
        "Held/BudgetExhausted",
        "Rebooting",
        True,
    )


def test_a_drain_for_a_reboot_does_not_count_for_the_replacement_that_takes_its_place():
    sim = blocked(minutes=40)
    sim.cloud.host("n1").described = {"state": MachineState.GONE}
    sim.restart()
    sim.run(HOUR)
    assert sim.incident("n1").status.preparing == "Replace"


def test_our_cordon_stays_on_a_node_that_someone_then_fences():
    sim = blocked()
    sim.edit_node("n1", spec={"taints": [{"key": "node.kubernetes.io/out-of-service"}]})
    sim.run(MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Held/OutOfService", True)


def test_a_drain_that_is_held_is_undone_although_the_node_was_rebooted_without_a_cordon():
    sim = Simulation()
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.cloud.set_fault("n1", "False", reboot_cures=False)
    sim.run(31 * MINUTE)
    sim.edit_node("n1", **OPT_OUT)
    sim.run(SECOND)
    assert not sim.is_cordoned("n1")


def test_a_node_that_fails_during_its_drain_keeps_its_slot():
    sim = Simulation(
        {"nodes": {**WATCH_DEADLOCK, "rebootAfter": "never", "maxDisrupted": 1, "maxReplacing": 2}}
    )
    block_drains(sim, "n1", "n2")
    sim.run(30 * MINUTE + 10 * SECOND)
    sim.cloud.set_fault("n1", "False")
    sim.run(MINUTE)
    assert sim.state("n2") == "Held/PoolBusy"


def test_a_drain_that_was_blocked_for_hours_ends_soon_after_its_last_pod_begins_to_stop():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    block_drains(sim, "n1")
    sim.run(3 * HOUR)
    evicted_at = []

    def stop_slowly(name, options):
        evicted_at.append(sim.now)
        sim.after(10 * SECOND, lambda: sim.store.remove("pods", name))

    sim.store.evict = stop_slowly
    sim.run(10 * MINUTE)
    (reboot,) = sim.cloud.calls
    assert reboot.at < evicted_at[0] + MINUTE
