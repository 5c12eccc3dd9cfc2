"""What `autoheal repair` passes, and what it leaves as it was."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.plugin import Rejected
from autoheal.records.actions import Action
from autoheal.records.budget import Breaker, BreakerState
from tests.nodes.helpers import WATCH_DEADLOCK, ask_for_repair, block_drains, edit_account, raising
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def test_it_starts_a_parked_machine():
    sim = Simulation({"nodes": {"stoppedMachines": "Hold"}})
    sim.cloud.switch_off("n1")
    sim.run(HOUR)
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(SECOND)
    assert sim.actions() == ["reboot n1"]


def test_it_waits_for_a_blocked_drain_only_for_drain_timeout():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    block_drains(sim, "n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(2 * MINUTE + SECOND)
    assert sim.actions() == ["reboot n1"]


def test_it_does_not_take_the_breakers_trial():
    sim = Simulation()
    edit_account(sim, breaker=Breaker(state=BreakerState.HALF_OPEN, until=sim.now + HOUR))
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(MINUTE)
    assert (sim.actions(), sim.budget.status.breaker.trials) == (["reboot n1"], ())


def test_a_healthy_node_stays_cordoned_until_its_reboot_has_happened():
    sim = Simulation()
    sim.cloud.before_call = raising(TimeoutError())  # the machine has not heard of it yet
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(5 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Stabilizing", True)
    sim.cloud.host("n1").boots += 1  # too quickly to be seen NotReady
    sim.recover("n1")
    sim.run(SECOND)
    assert not sim.is_cordoned("n1")


def test_the_wait_after_a_reboot_counts_from_the_reboot_although_the_node_was_healthy_before():
    sim = Simulation()
    sim.hang("n1")
    sim.run(25 * MINUTE)
    sim.cloud.before_call = raising(TimeoutError())
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(9 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Stabilizing", True)


def test_a_refused_reboot_of_a_healthy_node_leaves_no_cordon():
    sim = Simulation()
    sim.hang("n1")
    sim.run(20 * MINUTE)
    sim.cloud.before_call = raising(Rejected("no"))
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Stabilizing", False)


@pytest.mark.parametrize(
    ("action", "state"), [(Action.REPLACE, "Replacing"), (Action.REBOOT, "Failed/ReplaceTimeout")]
)
def test_only_a_new_replacement_takes_an_incident_out_of_failed(action, state):
    sim = Simulation()
    sim.cloud.destroy_delay = 5 * HOUR
    sim.kill("n1")
    sim.run(HOUR)
    ask_for_repair(sim, "n1", action)
    sim.run(MINUTE)
    assert (len(sim.actions()), sim.state("n1"), sim.events("n1").count("RepairFailed")) == (3, state, 1)


def test_an_early_reboot_does_not_bring_the_replacement_forward():
    sim = Simulation()
    sim.kill("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(29 * MINUTE - SECOND)
    assert sim.actions() == ["reboot n1"]


def test_a_refusal_is_not_retried_and_uses_up_none_of_the_ladders_retries():
    sim = Simulation({"nodes": {"retry": {"limit": 1}}})
    sim.cloud.before_call = raising(*[Rejected("slow down", retryable=True)] * 2)
    sim.hang("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(15 * MINUTE)
    assert [(each.manual, bool(each.retry_at)) for each in sim.incident("n1").status.actions] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_a_request_whose_intent_is_withdrawn_is_carried_out_after_all():
    def lose_the_answer(method, plural, sent):
        if sent and plural == "nodeincidents" and sim.incident("n1").status.actions:
            sim.around_request = lambda *_: None
            raise ApiError(504, "timeout")

    sim = Simulation()
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.around_request = lose_the_answer
    sim.run(MINUTE)
    assert ("RequestWithdrawn" in sim.events("n1"), sim.actions()) == (True, ["reboot n1"])
