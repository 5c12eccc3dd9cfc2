"""Faults with waits of their own, taints as faults, the time for a boot, and nodes that flap."""

import pytest

from autoheal.nodes.forecast import snapshot_of
from autoheal.nodes.observe.node import parse_node
from autoheal.operations.plan import plan
from autoheal.records.base import show_time
from autoheal.records.observed import KnownMachine
from autoheal.records.progress import Progress
from tests.nodes.helpers import ZONE_A, minutes_of_calls
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

SLOW_DISK = {"type": "SlowDisk", "rebootAfter": "2h", "replaceAfter": "4h"}
BAD_GPU = {"type": "BadGpu", "rebootAfter": "5m"}


def watching(*conditions, **nodes):
    sim = Simulation({"nodes": {"conditions": list(conditions), **nodes}})
    sim.cloud.host("n1").reboot_cures = False
    return sim, sim.now


def test_an_old_mild_fault_does_not_hurry_a_new_one():
    sim, start = watching(SLOW_DISK)
    sim.cloud.set_condition("n1", "SlowDisk", "True")
    sim.run(HOUR)
    sim.kill("n1")
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 75), ("replace", 90)]


def test_the_step_that_falls_due_first_is_taken_and_there_is_one_reboot():
    sim, start = watching(BAD_GPU)
    sim.cloud.set_fault("n1", "False")
    sim.run(3 * MINUTE)
    sim.cloud.set_condition("n1", "BadGpu", "True")
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 8), ("replace", 30)]


def test_a_fault_that_has_ended_brings_no_step():
    sim, start = watching(SLOW_DISK, BAD_GPU)
    for kind in ("SlowDisk", "BadGpu"):
        sim.cloud.set_condition("n1", kind, "True")
    sim.run(4 * MINUTE)
    sim.cloud.set_condition("n1", "BadGpu", "False")
    sim.run(HOUR)
    sim.restart()
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 120)]


def test_the_clock_of_a_fault_survives_a_restart():
    sim, start = watching(SLOW_DISK, BAD_GPU)
    sim.cloud.set_condition("n1", "SlowDisk", "True")
    sim.run(HOUR)
    sim.cloud.set_condition("n1", "BadGpu", "True")
    sim.run(2 * MINUTE)
    sim.restart()
    sim.run(10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 65)]


def test_entries_without_waits_share_the_clock_of_ready():
    sim, start = watching({"type": "SlowDisk"}, BAD_GPU)
    sim.cloud.set_condition("n1", "SlowDisk", "True")
    sim.run(10 * MINUTE)
    sim.kill("n1")
    sim.run(10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 15)]


def test_the_states_of_ready_share_one_clock_and_a_changed_state_is_watched_first():
    sim, start = watching({"type": "Ready", "status": "Unknown", "rebootAfter": "1h", "replaceAfter": "2h"})
    sim.kill("n1")
    sim.run(20 * MINUTE)
    sim.cloud.set_fault("n1", "False")
    sim.run(5 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 21)]


@pytest.mark.parametrize(("reason", "minutes"), [("Xid79", [3]), ("Xid13", [7]), ("xid79", []), ("", [])])
def test_the_first_entry_whose_glob_matches_the_reason_wins(reason, minutes):
    sim, start = watching(
        {"type": "BadGpu", "reason": "Xid7?", "rebootAfter": "3m"},
        {"type": "BadGpu", "reason": "Xid*", "rebootAfter": "7m"},
    )
    sim.cloud.set_condition("n1", "BadGpu", "True", reason)
    sim.run(10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", each) for each in minutes]


HARSH = {"type": "BadGpu", "reason": "Xid", "rebootAfter": "5m"}
MILD = {"type": "BadGpu", "rebootAfter": "10h", "replaceAfter": "20h"}


def give_reason(sim, reason, lasting):
    sim.cloud.set_condition("n1", "BadGpu", "True", reason)
    sim.run(lasting)


@pytest.mark.parametrize("mild", [MILD, {"type": "BadGpu"}])
def test_an_entry_keeps_its_own_time_and_gets_no_other_while_the_condition_lasts(mild):
    sim, start = watching(HARSH, mild, rebootAfter="10h", replaceAfter="20h")
    for reason, minutes in (("Warm", 60), ("Xid", 3), ("Warm", 60), ("Xid", 10)):
        give_reason(sim, reason, minutes * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 125)]


def test_an_entry_loses_its_time_when_the_condition_ends():
    sim, start = watching(HARSH, MILD, SLOW_DISK)
    sim.cloud.set_condition("n1", "SlowDisk", "True")
    give_reason(sim, "Xid", 4 * MINUTE)
    sim.cloud.set_condition("n1", "BadGpu", "False")
    sim.run(2 * MINUTE)
    give_reason(sim, "Xid", 10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 11)]


def test_a_reason_that_began_unwatched_gets_none_of_the_time_of_the_one_before():
    sim, start = watching(HARSH, MILD)
    give_reason(sim, "Warm", HOUR)
    sim.stop()
    give_reason(sim, "Xid", SECOND)
    sim.start()
    sim.run(10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 65)]


def test_a_reason_that_ended_unwatched_gets_none_of_the_time_of_the_one_after():
    sim, start = watching(HARSH, MILD)
    give_reason(sim, "Xid", 2 * MINUTE)
    sim.stop()
    give_reason(sim, "Warm", HOUR)
    sim.start()
    sim.run(MINUTE)
    give_reason(sim, "Xid", 10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 66)]


@pytest.mark.parametrize(("last_look_is_known", "minute"), [(True, 67), (False, 65)])
def test_a_fault_that_was_not_there_at_the_last_look_or_write_counts_from_then(last_look_is_known, minute):
    sim, start = watching(HARSH, SLOW_DISK, SLOW_DISK | {"type": "Warm"})
    sim.cloud.set_condition("n1", "SlowDisk", "True")
    give_reason(sim, "Unlisted", HOUR)
    sim.cloud.set_condition("n1", "Warm", "True")  # the last write
    sim.run(2 * MINUTE)
    sim.stop()
    sim.leader_seen_at = sim.leader_seen_at if last_look_is_known else None
    give_reason(sim, "Xid", SECOND)  # the condition keeps its old time
    sim.start()
    sim.run(10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", minute)]


def test_states_of_ready_that_take_turns_are_believed():
    sim, start = watching({"type": "Ready", "status": "Unknown", "rebootAfter": "20m"})
    for state in ("False", "Unknown") * 12:
        sim.cloud.set_fault("n1", state)
        sim.run(45 * SECOND)
    assert minutes_of_calls(sim, start) == [("reboot", 15)]


def test_one_faults_held_step_does_not_delay_that_of_another():
    sim, start = watching(
        BAD_GPU | {"rebootAfter": "never", "replaceAfter": "5m"}, requireApproval=["Replace"]
    )
    give_reason(sim, "", 6 * MINUTE)
    sim.kill("n1")
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 21)]


def test_a_taint_on_an_old_node_counts_from_when_it_was_first_seen():
    sim, start = watching(taints=[{"key": "example.com/broken"}])
    sim.taint("n1", {"key": "example.com/broken", "effect": "NoSchedule"})
    sim.run(10 * MINUTE)
    sim.restart()
    sim.run(10 * MINUTE)
    assert minutes_of_calls(sim, start) == [("reboot", 15)]
    assert "it has the taint example.com/broken" in sim.incident("n1").status.timeline[0].message


def test_boot_timeout_delays_the_replacement():
    sim, start = watching(bootTimeout="40m")
    sim.kill("n1")
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("reboot", 15), ("replace", 55)]


def test_with_no_replacement_a_reboot_is_given_fifteen_minutes_by_default():
    sim, _ = watching(rebootAfter="90s", replaceAfter="never")
    sim.kill("n1")
    sim.run(90 * SECOND + 15 * MINUTE - SECOND)
    assert sim.state("n1") == "Rebooting"
    sim.run(3 * SECOND)
    assert sim.state("n1") == "Held/CannotReplace"


def test_while_the_last_reboot_may_work_the_incident_and_the_plan_say_until_when():
    def planned():
        nodes = [parse_node(each, sim.config.nodes) for each in sim.store.objects["nodes"].values()]
        (found,) = plan(snapshot_of(sim.config, sim.now, nodes, sim.incidents(), sim.budget), None)
        return found

    sim, _ = watching(rebootAfter="90s", replaceAfter="never", bootTimeout="20m")
    sim.kill("n1")
    sim.run(10 * MINUTE)
    status = sim.incident("n1").status
    deadline = f"The reboot has until {show_time(status.actions[0].requested_at + 20 * MINUTE)} to work."
    assert deadline in status.message
    assert (planned().hold, planned().note) == (
        None,
        f"{deadline} No replacement, because replaceAfter is never.",
    )
    sim.run(12 * MINUTE)
    assert planned().note.endswith("Manual action is needed.")


def fail_for(sim, minutes, then_healthy):
    sim.hang("n1")
    sim.run(minutes * MINUTE)
    sim.recover("n1")
    sim.run(then_healthy * MINUTE)


@pytest.mark.parametrize(("healthy", "reboots"), [(50, [("reboot", 65)]), (70, [])])
def test_only_incidents_within_the_flap_window_count(healthy, reboots):
    sim, start = watching(flapWindow="1h")
    fail_for(sim, 10, healthy)
    fail_for(sim, 10, 0)
    assert minutes_of_calls(sim, start) == reboots


def test_a_repair_ends_the_carrying_over():
    sim, start = watching(flapWindow="3h")
    fail_for(sim, 10, 5)
    fail_for(sim, 10, 20)
    fail_for(sim, 10, 20)
    assert minutes_of_calls(sim, start) == [("reboot", 20)]


def test_carried_time_does_not_shorten_the_wait_for_a_fence():
    sim, start = watching(flapWindow="1h", fenceAfter="5m")
    for _ in range(3):
        fail_for(sim, 4, 2)
    assert minutes_of_calls(sim, start) == []


def test_the_time_of_an_outage_is_not_carried_over_but_that_of_an_earlier_incident_is():
    sim, start = watching(flapWindow="2h", rebootAfter="never", replaceAfter="15m")
    fail_for(sim, 5, 5)
    sim.kill(*ZONE_A)
    sim.run(12 * MINUTE)
    sim.recover(*ZONE_A)
    sim.run(28 * MINUTE)
    fail_for(sim, 11, 0)
    assert minutes_of_calls(sim, start) == [("replace", 60)]


def test_the_time_for_which_a_person_held_the_node_is_not_carried_over():
    sim, start = watching(flapWindow="1h")
    sim.edit_node("n1", spec={"unschedulable": True})
    fail_for(sim, 20, 5)
    sim.edit_node("n1", spec={"unschedulable": None})
    fail_for(sim, 16, 0)
    assert minutes_of_calls(sim, start) == [("reboot", 40)]


def test_an_incident_did_not_end_by_itself_if_its_machine_was_off():
    sim, _ = watching()
    fail_for(sim, 5, 5)
    incident = sim.incident("n1")
    fenced = incident.status.with_progress({"Fence": Progress(started_at=sim.now)})
    started = incident.status.replace(machine=KnownMachine(was_started=True))
    variants = incident, incident.replace(status=fenced), incident.replace(status=started)
    assert [each.ended_by_itself for each in variants] == [True, False, False]
