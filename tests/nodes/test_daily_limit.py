"""maxReplacementsPerDay stops a pool that keeps needing new machines, however each replacement ends."""

import pytest

from autoheal.budget import pools
from autoheal.records.actions import Action
from tests.diagnosis.looking import explained
from tests.nodes.helpers import approve, ask_for_repair
from tests.simulation.clock import DAY, HOUR, MINUTE
from tests.simulation.simulation import Simulation

PLENTY = {"budget": {"limit": 1000}}


def replacements(sim):
    return sum(call.action == "replace" for call in sim.cloud.calls)


def stops(sim):
    return [each.message for each in sim.budget.status.timeline if each.event == "PoolStopped"]


def lose(sim, *names, apart=HOUR):
    for name in names:
        sim.kill(name)
        sim.run(apart)


def test_successors_that_outlive_stable_after_and_then_die_stop_the_pool_until_it_is_resumed():
    sim = Simulation(nodes=2)

    def doom(plural, old, new):
        if plural == "nodes" and not old:
            sim.after(12 * MINUTE, lambda: sim.kill(new["metadata"]["name"]))

    sim.store.observers.append(doom)
    sim.kill("n1")
    sim.run(2 * HOUR)
    sim.restart()
    sim.run(3 * DAY)
    assert (replacements(sim), sim.state("n5")) == (3, "Held/PoolStopped")
    (message,) = stops(sim)
    assert "3 replacements in 24 hours, and nodes.maxReplacementsPerDay allows 3: node/n4," in message
    assert sim.incident("n5").status.message == message


def test_a_resume_starts_the_count_again():
    sim = Simulation({"nodes": {"maxReplacementsPerDay": 2}})
    lose(sim, "n1", "n2", "n3")
    sim.edit_budget(lambda it: it.with_account(pools.resume(it.status, "workers", sim.now), False))
    lose(sim, "n4", "n5")
    assert (replacements(sim), len(stops(sim)), sim.state("n5")) == (4, 2, "Held/PoolStopped")


def test_reaching_the_limit_stops_nothing_and_a_day_later_it_is_forgotten():
    sim = Simulation()
    lose(sim, "n1", "n2", "n3")
    sim.run(22 * HOUR)
    lose(sim, "n4", "n5", "n6")
    assert (replacements(sim), stops(sim)) == (6, [])


def test_replacements_that_begin_together_do_not_pass_the_limit():
    sim = Simulation(PLENTY | {"nodes": {"maxReplacementsPerDay": 2, "maxReplacing": 9}}, nodes=30)
    sim.kill("n1", "n2", "n3", "n4")
    sim.run(HOUR)
    assert (replacements(sim), len(stops(sim))) == (2, 1)


def test_the_share_is_of_the_largest_size_and_holds_only_that_pool():
    sim = Simulation(PLENTY, nodes=20)
    sim.cloud.add("other", pool="other")
    for number in range(9, 21):
        sim.cloud.delete_node(sim.cloud.host(f"n{number}"))
    lose(sim, *(f"n{number}" for number in range(1, 7)), "other")
    assert (replacements(sim), sim.state("n6"), sim.state("other")) == (6, "Held/PoolStopped", "Replaced")


@pytest.mark.parametrize("why", ["asked for", "approved", "gone"])
def test_what_a_person_chose_and_a_machine_that_was_gone_neither_count_nor_stop(why):
    sim = Simulation({"nodes": {"maxReplacementsPerDay": 1}})

    def lose_freely(name):
        sim.kill(name)
        sim.run(MINUTE)
        if why == "asked for":
            ask_for_repair(sim, name, Action.REPLACE)
        elif why == "approved":
            approve(sim, name, Action.REPLACE)
        else:
            sim.cloud.host(name).gone = True
        sim.run(HOUR)

    lose_freely("n1")
    lose(sim, "n2")
    lose_freely("n3")
    assert (replacements(sim), stops(sim)) == (3, [])


def test_a_late_success_does_not_resume_a_pool_that_the_limit_has_stopped():
    sim = Simulation({"nodes": {"maxReplacementsPerDay": 1}})
    sim.cloud.join_delay = 3 * HOUR
    lose(sim, "n1", "n2")
    sim.run(2 * DAY)
    assert (sim.state("n1"), sim.state("n2")) == ("Replaced", "Held/PoolStopped")


def test_a_dry_run_shows_the_hold_and_goes_on_a_day_later():
    sim = Simulation({"dryRun": True, "nodes": {"maxReplacementsPerDay": 1}})
    lose(sim, "n1", "n2")
    assert sim.state("n2") == "Held/PoolStopped"
    sim.run(DAY)
    assert sim.state("n2") == "Replacing/DryRun"


def test_explain_agrees_that_a_machine_that_is_gone_stops_no_pool():
    sim = Simulation({"nodes": {"maxReplacementsPerDay": 1}})
    lose(sim, "n1")
    sim.cloud.host("n2").gone = True
    lose(sim, "n2", apart=20 * MINUTE)
    assert explained(sim, "n2").holds == ()
