"""The ladder at its real defaults, through the real loop, on a virtual clock."""

from collections import Counter
from itertools import count, pairwise, takewhile

import pytest

from autoheal.plugin import OutcomeUnknown, Rejected
from autoheal.records.budget import Breaker, Loop, RepairFailure
from tests.nodes.helpers import edit_account, raising
from tests.simulation.api import Crash
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation


def test_a_dead_node_is_rebooted_once_at_15_minutes_and_replaced_at_30():
    sim = Simulation()
    sim.kill("n1")
    died = sim.now
    for at, actions in [
        (15 * MINUTE - SECOND, []),
        (15 * MINUTE + SECOND, ["reboot n1"]),
        (30 * MINUTE - SECOND, ["reboot n1"]),
        (30 * MINUTE + SECOND, ["reboot n1", "replace n1"]),
        (DAY, ["reboot n1", "replace n1"]),
    ]:
        sim.run_until(died + at)
        assert sim.actions() == actions, at
    assert sim.events("n1") == [
        "IncidentOpened",
        "RebootRequested",
        "RebootAccepted",
        "ReplaceRequested",
        "ReplaceAccepted",
        "NodeDeleted",
        "SuccessorJoined",
        "NodeReplaced",
    ]


def test_a_waiting_incident_names_its_next_step_and_when():
    sim = Simulation()
    sim.kill("n1")
    died = sim.now
    sim.run(MINUTE)
    status = sim.incident("n1").status
    assert (status.phase, status.next_action) == ("Waiting", "Reboot")
    assert status.next_action_at == status.unhealthy_since + 15 * MINUTE
    assert abs(status.unhealthy_since - died) < SECOND


def test_a_reboot_that_cures_the_node_ends_the_ladder():
    sim = Simulation()
    sim.hang("n1")
    sim.run(26 * MINUTE)
    assert sim.state("n1") == "Stabilizing"
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1"), len(sim.incidents())) == (["reboot n1"], "Recovered", 1)


@pytest.mark.parametrize("restart", [False, True])
def test_unknown_to_false_restarts_nothing(restart):
    sim = Simulation()
    sim.kill("n1")
    sim.run(10 * MINUTE)
    if restart:
        sim.stop()
    sim.cloud.set_fault("n1", "False")
    if restart:
        sim.start()
    sim.run(5 * MINUTE + SECOND)
    assert sim.actions() == ["reboot n1"]


def test_a_relapse_after_the_reboot_is_the_same_incident_and_earns_no_second_reboot():
    sim = Simulation()
    sim.hang("n1")
    sim.run(20 * MINUTE)  # healthy since 16:20
    sim.kill("n1")
    sim.run(13 * MINUTE + 30 * SECOND)
    assert sim.actions() == ["reboot n1"]
    sim.run(20 * SECOND)
    assert (sim.actions(), len(sim.incidents())) == (["reboot n1", "replace n1"], 1)


def test_a_flapping_node_adds_up_its_unhealthy_time():
    sim = Simulation()
    for _ in range(7):
        sim.kill("n1")
        sim.run(2 * MINUTE)
        sim.recover("n1")
        sim.run(30 * SECOND)
    assert sim.actions() == []
    sim.kill("n1")
    sim.run(MINUTE + SECOND)
    assert (sim.actions(), len(sim.incidents())) == (["reboot n1"], 1)


def test_a_recovery_that_lasts_gives_the_next_fault_a_new_clock():
    sim = Simulation()
    sim.kill("n1")
    sim.run(14 * MINUTE)
    sim.recover("n1")
    sim.run(MINUTE + SECOND)
    sim.kill("n1")
    sim.run(14 * MINUTE)
    assert sim.actions() == []
    assert [each.status.phase for each in sim.incidents()] == ["Recovered", "Waiting"]


def test_a_node_found_hours_dead_is_watched_then_rebooted_first():
    sim = Simulation(start=False)
    sim.kill("n1")
    sim.run(3 * HOUR)
    sim.start()
    sim.run(MINUTE - SECOND)
    assert sim.actions() == []
    sim.run(15 * MINUTE)
    assert sim.actions() == ["reboot n1"]
    sim.run(3 * SECOND)
    assert sim.actions() == ["reboot n1", "replace n1"]


def test_the_scheduled_pass_alone_is_enough_when_the_watch_is_broken():
    sim = Simulation()
    sim.watches_work = False
    sim.kill("n1")
    sim.run(15 * MINUTE - SECOND)
    assert sim.actions() == []
    sim.run(45 * MINUTE)
    assert (sim.actions(), sim.state("n1")) == (["reboot n1", "replace n1"], "Replaced")


def test_without_a_watch_an_outage_that_began_since_the_last_list_still_holds():
    sim = Simulation()
    sim.watches_work = False
    sim.kill("n1")
    sim.run(15 * MINUTE - 2 * SECOND)
    sim.kill("n4", "n7")
    sim.run(MINUTE)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/Outage")


def test_a_recovery_and_a_new_fault_while_no_controller_ran_is_a_new_incident():
    sim = Simulation()
    sim.hang("n1")
    sim.run(15 * MINUTE + 10 * SECOND)
    sim.stop()
    sim.run(5 * HOUR)
    sim.kill("n1")
    sim.start()
    sim.run(14 * MINUTE)
    assert sim.actions() == ["reboot n1"]
    assert [each.status.phase for each in sim.incidents()] == ["Recovered", "Waiting"]


def test_a_kubelet_with_a_wrong_clock_does_not_hurry_the_ladder():
    sim = Simulation()
    sim.cloud.report(sim.cloud.host("n1"), "False", at=sim.now - DAY)
    sim.run(15 * MINUTE - SECOND)
    assert sim.actions() == []


def test_a_joining_node_opens_no_incident_until_its_first_step_is_due():
    sim = Simulation()
    sim.cloud.add("new", fault="False")
    sim.run(15 * MINUTE - 2 * SECOND)
    assert sim.incidents() == []
    sim.run(3 * SECOND)
    assert sim.actions() == ["reboot new"]


def test_the_first_matching_override_wins_and_inherits_the_rest():
    overrides = [{"selector": "gpu=true", "rebootAfter": "5m"}, {"selector": "gpu", "rebootAfter": "1m"}]
    sim = Simulation({"nodes": {"replaceAfter": "20m", "overrides": overrides}})
    sim.cloud.add("gpu", labels={"gpu": "true"})
    sim.run(MINUTE)
    sim.kill("gpu", "n2")
    sim.run(5 * MINUTE - SECOND)
    assert sim.actions() == []
    sim.run(2 * SECOND)
    assert sim.actions() == ["reboot gpu"]
    sim.run(15 * MINUTE)
    assert sim.actions("gpu") == ["reboot gpu", "replace gpu"]


def test_a_node_outside_the_selector_is_left_alone():
    sim = Simulation({"nodes": {"selector": "topology.kubernetes.io/zone!=a"}})
    sim.kill("n1")
    sim.run(HOUR)
    assert (sim.actions(), sim.incidents()) == ([], [])


def test_where_no_driver_can_reboot_the_step_is_skipped():
    sim = Simulation()
    sim.cloud.host("n1").described = {"can_reboot": False}
    sim.kill("n1")
    sim.run(30 * MINUTE - SECOND)
    assert (sim.actions(), sim.incident("n1").status.next_action) == ([], "Replace")
    sim.run(2 * SECOND)
    assert sim.actions() == ["replace n1"]
    assert "RebootSkipped" in sim.events("n1")


def test_reboot_after_never_goes_straight_to_the_replacement():
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.kill("n1")
    sim.run(30 * MINUTE + SECOND)
    assert sim.actions() == ["replace n1"]


def test_a_fault_that_keeps_coming_back_stops_earning_reboots():
    sim = Simulation()
    for _ in range(4):
        sim.hang("n1")
        sim.run(HOUR)
    assert sim.actions() == ["reboot n1"] * 3 + ["replace n1"]


def test_a_call_refused_for_now_is_refunded_and_retried_with_growing_waits():
    sim = Simulation()
    sim.cloud.before_call = raising(*[Rejected("slow down", retryable=True)] * 3)
    sim.hang("n1")
    sim.run(20 * MINUTE)
    times = [each.requested_at for each in sim.incident("n1").status.actions]
    assert [round((later - earlier) / SECOND) for earlier, later in pairwise(times)] == [30, 60, 120]
    assert (sim.actions(), sim.budget.status.spent.nodes) == (["reboot n1"], 2)
    assert len({each.request_id for each in sim.incident("n1").status.actions}) == 4


def test_a_providers_retry_after_is_honoured():
    sim = Simulation()
    sim.cloud.before_call = raising(Rejected("slow down", retryable=True, retry_after=4 * MINUTE))
    sim.hang("n1")
    sim.run(19 * MINUTE - SECOND)
    assert sim.actions() == []
    sim.run(2 * SECOND)
    assert sim.actions() == ["reboot n1"]


def test_a_reboot_that_is_always_refused_leaves_the_next_step():
    sim = Simulation()
    sim.cloud.before_call = raising(*[Rejected("slow down", retryable=True)] * 6)
    sim.kill("n1")
    sim.run(30 * MINUTE + SECOND)
    assert (sim.events("n1").count("RebootRefused"), sim.actions()) == (6, ["replace n1"])


@pytest.mark.parametrize("error", [OutcomeUnknown("timeout"), KeyError("a bug"), Crash()])
def test_a_call_whose_outcome_is_unknown_is_never_repeated(error):
    sim = Simulation()
    sim.cloud.after_call = raising(error, error)
    sim.kill("n1")
    sim.run(2 * HOUR)
    assert (sim.actions(), sim.state("n1")) == (["reboot n1", "replace n1"], "Replaced")
    assert [each.outcome for each in sim.incident("n1").status.actions] == ["Unknown", "Unknown"]


def crashing_at(side):
    """Side 1 is just before the controller's first write, 2 just after it, and so on."""
    sim, sides = Simulation(), count(1)

    def crash(method, plural, sent):
        if method != "GET" and next(sides) == side:
            raise Crash

    sim.around_request = crash
    sim.cloud.successors = "same Node"
    sim.kill("n1")
    sim.run(2 * HOUR)
    return sim if next(sides) > side else None


def test_a_crash_on_either_side_of_any_write_repeats_nothing_and_leaves_no_cordon():
    endings = Counter(
        (*sim.actions(), sim.state("n1"), sim.is_cordoned("n1"))
        for sim in takewhile(bool, map(crashing_at, count(1)))
    )
    assert endings.pop(("reboot n1", "replace n1", "Replaced", False)) > 30
    # A crash between the intent and the call costs that call.
    assert endings == {("replace n1", "Replaced", False): 1, ("reboot n1", "Failed/ReplaceTimeout", True): 1}


def test_a_node_that_recovers_just_before_the_call_is_not_touched():
    sim = Simulation()
    sim.job_delay = lambda: 4 * SECOND
    sim.watch_lag = lambda: 20 * SECOND if sim.incidents() else SECOND * 0
    sim.kill("n1")
    sim.run(15 * MINUTE + 6 * SECOND)
    assert sim.incident("n1").status.preparing
    sim.recover("n1")
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Recovered")


def test_a_healthy_cluster_causes_no_write_even_as_it_grows():
    sim = Simulation(nodes=70)
    written = []
    sim.store.observers.append(lambda plural, *_: written.append(plural) if sim.acting else None)
    for _ in range(4):
        sim.cloud.add()
        sim.run(HOUR)
    assert written == []


def test_closed_incidents_are_kept_for_the_retention_and_a_day_if_there_was_an_action():
    sim = Simulation({"retention": "2h", "interval": "1h"})
    sim.hang("n1", "n2")
    sim.run(MINUTE)
    sim.recover("n2")
    sim.run(4 * HOUR)
    assert [each.spec.node.name for each in sim.incidents()] == ["n1"]
    sim.run(DAY)
    assert sim.incidents() == []


def test_reboots_of_more_than_a_day_ago_and_replacements_do_not_count_toward_the_daily_cap():
    sim = Simulation({"nodes": {"maxRebootsPerDay": 2}})
    sim.cloud.successors = "same Node"
    for fault, wait in ((sim.hang, DAY + HOUR), (sim.kill, HOUR), (sim.hang, HOUR)):
        fault("n1")
        sim.run(wait)
    assert sim.actions() == ["reboot n1", "reboot n1", "replace n1", "reboot n1"]


def test_a_relapse_after_a_full_recovery_that_no_controller_saw_end_is_a_new_incident():
    sim = Simulation()
    sim.hang("n1")
    sim.run(20 * MINUTE)
    sim.stop()
    sim.run(HOUR)
    sim.kill("n1")
    sim.start()
    sim.run(14 * MINUTE)
    assert [each.status.phase for each in sim.incidents()] == ["Recovered", "Waiting"]


@pytest.mark.parametrize("seen_healthy", [False, True])
def test_an_incident_that_awaits_its_replacement_is_not_closed_by_a_recovery_in_between(seen_healthy):
    sim = Simulation({"nodes": {"replaceTimeout": "5h"}})
    sim.cloud.destroy_delay = DAY
    sim.kill("n1")
    sim.run(31 * MINUTE)
    if not seen_healthy:
        sim.stop()
    sim.recover("n1")
    sim.run(HOUR)
    sim.kill("n1")
    sim.restart()
    sim.run(MINUTE)
    assert [each.status.phase for each in sim.incidents()] == ["Replacing"]


@pytest.mark.parametrize(("replace_after", "failures"), [("2h", []), ("30m", ["node/n2", "node/n1"])])
def test_a_recovery_clears_the_breakers_failures_unless_its_own_repair_failed(replace_after, failures):
    sim = Simulation({"nodes": {"replaceAfter": replace_after}})
    earlier = RepairFailure(at=sim.now, loop=Loop.NODES, target="node/n2")
    edit_account(sim, breaker=Breaker(failures=(earlier,)))
    sim.cloud.before_call = lambda call: raising(Rejected("no"))(call) if call.action == "replace" else None
    sim.kill("n1")
    sim.run(31 * MINUTE)
    sim.recover("n1")
    sim.run(11 * MINUTE)
    assert (sim.state("n1"), [each.target for each in sim.budget.status.breaker.failures]) == (
        "Recovered",
        failures,
    )


def test_a_kubelet_that_rewrites_a_conditions_time_does_not_stop_the_clock():
    sim = Simulation()
    sim.cloud.set_fault("n1", "False")
    sim.run(14 * MINUTE)
    for fault in ("Unknown", "False"):
        sim.cloud.set_fault("n1", fault)
    sim.run(MINUTE + SECOND)
    assert (sim.actions(), "FaultChanged" in sim.events("n1")) == (["reboot n1"], False)


def test_a_dry_run_incident_recovers_after_its_replacement_as_by_itself():
    sim = Simulation({"dryRun": True})
    sim.kill("n1")
    sim.run(HOUR)
    sim.recover("n1")
    sim.run(11 * MINUTE)
    assert sim.incident("n1").status.message.startswith("Recovered by itself")


def test_a_providers_retry_after_counts_for_an_hour_at_most():
    sim = Simulation({"nodes": {"replaceAfter": "never"}})
    sim.cloud.before_call = raising(Rejected("slow down", retryable=True, retry_after=DAY))
    sim.hang("n1")
    sim.run(76 * MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_each_step_has_retries_of_its_own():
    sim = Simulation({"nodes": {"retry": {"limit": 1}}})
    sim.cloud.before_call = raising(*[Rejected("slow down", retryable=True)] * 3)
    sim.kill("n1")
    sim.run(31 * MINUTE)
    assert sim.actions() == ["replace n1"]
