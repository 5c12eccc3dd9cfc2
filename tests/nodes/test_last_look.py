"""Just before a call a worker reads the budget and the Node again, because a watch may lag."""

import pytest

from autoheal.budget import ledger, pauses, pools
from autoheal.plugin import Refused
from autoheal.records.budget import Breaker, BreakerState, Outage, Pause
from tests.nodes.helpers import WATCH_DEADLOCK, block_drains
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def with_status(change):
    return lambda budget, now: budget.with_account(change(budget.status, now), dry_run=False)


CHANGES = {
    "nothing": lambda budget, now: budget,
    "a pause": lambda budget, now: pauses.pause(budget, Pause(), now),
    "the breaker": with_status(lambda it, now: it.replace(breaker=Breaker(state=BreakerState.LATCHED))),
    "an outage": with_status(
        lambda it, now: it.replace(outages=(Outage(group="cluster", since=now, until=now + HOUR),))
    ),
    "a stopped pool": with_status(
        lambda it, now: pools.record_failure(
            pools.record_failure(it, "workers", "node/a", now), "workers", "node/b", now
        )
    ),
    "a refund": with_status(lambda it, now: ledger.refund(it, it.ledger[0].id)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_the_budget_that_the_watch_has_not_brought_yet_voids_the_call(change):
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.job_delay = lambda: 4 * SECOND
    sim.kill("n1")
    sim.run(30 * MINUTE + 6 * SECOND)
    assert sim.incident("n1").status.preparing
    sim.watch_lag = lambda: 20 * SECOND
    sim.edit_budget(lambda budget: CHANGES[change](budget, sim.now))
    sim.run(3 * SECOND)
    assert sim.actions() == (["replace n1"] if change == "nothing" else [])


def at_request(sim, wanted, step):
    """Run `step` once, when the first request for which `wanted(method, plural)` is true is answered."""

    def hook(method, plural, sent):
        if sent and wanted(method, plural):
            sim.around_request = lambda *_: None
            step()

    sim.around_request = hook


@pytest.mark.parametrize("when", ["before the intent", "after the intent"])
def test_a_controller_that_is_stopping_makes_no_call(when):
    def wanted(method, plural):
        if when == "before the intent":
            return plural == "pods"
        return plural == "nodeincidents" and sim.incidents() and sim.incident("n1").status.actions

    sim = Simulation()
    at_request(sim, wanted, lambda: setattr(sim, "may_act", False))
    sim.kill("n1")
    sim.run(HOUR)
    assert (sim.actions(), "RebootRequested" in sim.events("n1")) == ([], when == "after the intent")


def test_the_provider_is_asked_again_after_a_long_drain():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    block_drains(sim, "n1")
    sim.run(16 * MINUTE)
    sim.cloud.host("n1").described = {"can_reboot": Refused("protected")}
    sim.store.objects["pods"].clear()
    sim.run(MINUTE)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/ProviderHold")


def test_the_provider_is_asked_again_before_a_node_that_waited_for_the_budget_is_cordoned():
    sim = Simulation({"nodes": WATCH_DEADLOCK, "budget": {"limit": 4}})
    sim.hang("n1", "n2")
    sim.cloud.set_fault("n3", "KernelDeadlock")
    sim.run(HOUR)
    sim.cloud.host("n3").described = {"can_reboot": Refused("protected")}
    before = sim.node("n3")
    sim.run(HOUR)
    assert (sim.state("n3"), sim.node("n3")) == ("Held/ProviderHold", before)


def make_ready(sim):
    host = sim.cloud.host("n1")
    host.gone = False
    sim.recover("n1")


def recreate(sim):
    sim.cloud.delete_node(sim.cloud.host("n1"))
    sim.cloud.add("n1", fault="False")


BEFORE_THE_DELETION = {
    "it is Ready again": make_ready,
    "it is another Node": recreate,
    "it is being deleted": lambda sim: sim.edit_node(
        "n1", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}
    ),
    "the controller is stopping": lambda sim: setattr(sim, "may_act", False),
}


@pytest.mark.parametrize("change", BEFORE_THE_DELETION)
def test_a_node_is_read_again_just_before_it_is_deleted(change):
    sim = Simulation()
    sim.cloud.destroy_delay = MINUTE
    sim.kill("n1")
    sim.run(30 * MINUTE + 50 * SECOND)

    def before_the_lease_is_read(method, plural, sent):
        if plural == "leases":
            sim.around_request = lambda *_: None
            BEFORE_THE_DELETION[change](sim)

    sim.around_request = before_the_lease_is_read
    sim.run(25 * SECOND)
    assert sim.around_request is not before_the_lease_is_read
    assert sim.node("n1")


@pytest.mark.parametrize("doubt", ["dry run", "no provider", "not its node"])
def test_a_node_is_not_deleted_without_its_drivers_word_or_in_a_dry_run(doubt):
    sim = Simulation()
    sim.cloud.destroy_delay = 5 * MINUTE
    sim.kill("n1")
    sim.run(31 * MINUTE)
    if doubt == "not its node":
        sim.cloud.describe = lambda node: None
    else:
        sim.restart({"dryRun": True} if doubt == "dry run" else {"providers": []})
    sim.run(15 * MINUTE)
    assert sim.node("n1")
    assert ("no longer in the config" in sim.incidents("n1")[0].status.message) == (doubt == "no provider")
