"""When a node is fenced, and when it is not. test_evacuation.py covers what follows the taint."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.plugin import Driver, MachineState, OutcomeUnknown, Refused, Rejected
from autoheal.records.actions import Action
from autoheal.records.budget import Breaker, BreakerState
from autoheal.records.incident import Dismissal
from tests.nodes.helpers import (
    CONTROL_PLANE,
    FENCING,
    ZONE_A,
    ask_for_repair,
    edit_account,
    fencing,
    hold,
    raising,
    tainted_at,
)
from tests.simulation.api import merged
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.cloud import BOOT, POWER_OFF
from tests.simulation.evacuator import OUT_OF_SERVICE
from tests.simulation.simulation import Simulation


def test_a_dead_node_is_powered_off_tainted_emptied_untainted_and_started():
    sim = fencing()
    tainted, fault_at = tainted_at(sim), sim.now
    sim.hang("n1")
    sim.run(2 * MINUTE - SECOND)
    assert (sim.actions(), sim.incident("n1").status.next_action) == ([], "Fence")
    sim.run(10 * SECOND)
    assert (sim.state("n1"), sim.taints("n1")) == ("Fencing", [OUT_OF_SERVICE])
    assert sim.annotations("n1")["autoheal.dev/fenced"] == sim.incident("n1").name
    assert POWER_OFF <= tainted[0] - sim.cloud.calls[0].at < POWER_OFF + 2 * SECOND
    sim.run(MINUTE)
    assert (sim.taints("n1"), "autoheal.dev/fenced" in sim.annotations("n1")) == ([], False)
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1"), sim.annotations("n1")) == (
        ["fence n1", "reboot n1"],
        "Recovered",
        {},
    )
    assert abs(sim.cloud.calls[1].at - (fault_at + 15 * MINUTE)) < SECOND
    assert sim.events("n1")[1:6] == [
        "FenceRequested",
        "FenceAccepted",
        "NodeFenced",
        "NodeEvacuated",
        "RebootRequested",
    ]


def test_by_default_nothing_is_fenced_and_no_record_names_the_step():
    sim = Simulation()
    sim.kill("n1")
    sim.run(HOUR)
    assert sim.actions() == ["reboot n1", "replace n1"]
    assert "fenc" not in str(sim.incident("n1").to_json()).lower()


@pytest.mark.parametrize("state", ["off", "gone"])
def test_a_machine_that_is_off_already_needs_no_call_and_costs_nothing(state):
    sim = fencing()
    setattr(sim.cloud.host("n1"), state, True)
    sim.hang("n1")
    sim.run(2 * MINUTE + 5 * SECOND)
    assert (sim.taints("n1"), sim.actions(), sim.budget.status.spent.nodes) == ([OUT_OF_SERVICE], [], 0)


def test_a_power_off_costs_its_points():
    sim = fencing({"budget": {"costs": {"fence": 3}}})
    sim.hang("n1")
    sim.run(5 * MINUTE)
    assert sim.budget.status.spent.nodes == 3


def bmc_does_nothing(sim):
    sim.cloud.ignores_power_off = True


def bmc_errs(sim):
    sim.cloud.after_call = lambda _: vars(sim.cloud).update(
        before_describe=raising(*[TimeoutError("no")] * 50)
    )
    sim.cloud.ignores_power_off = True


def says(state):
    def prepare(sim):
        sim.cloud.after_call = lambda _: sim.cloud.host("n1").described.update(state=state)

    return prepare


def another_machine_is_off(sim):
    sim.cloud.after_call = lambda _: sim.cloud.host("n1").described.update(id="another")


@pytest.mark.parametrize(
    "prepare",
    [bmc_does_nothing, bmc_errs, says(MachineState.BUSY), says(MachineState.UNKNOWN), another_machine_is_off],
)
def test_a_machine_that_is_not_seen_off_is_never_tainted_and_the_ladder_goes_on(prepare):
    sim = fencing()
    tainted = tainted_at(sim)
    prepare(sim)
    sim.kill("n1")
    sim.run(15 * MINUTE - SECOND)
    sim.cloud.after_call = lambda _: None
    sim.run(2 * SECOND)
    assert "FenceFailed" in sim.events("n1")
    sim.cloud.host("n1").described.clear()
    sim.run(10 * MINUTE)
    assert (tainted, sim.actions()) == ([], ["fence n1", "reboot n1"])


def test_a_power_off_with_no_clear_answer_is_not_repeated_but_is_confirmed():
    sim = fencing()
    sim.cloud.after_call = raising(OutcomeUnknown("timeout"))
    sim.hang("n1")
    sim.run(2 * MINUTE + 10 * SECOND)
    assert (sim.actions(), sim.taints("n1")) == (["fence n1"], [OUT_OF_SERVICE])


def test_a_refused_power_off_does_not_delay_the_reboot():
    sim = fencing()
    sim.cloud.before_call = raising(Rejected("no"))
    sim.hang("n1")
    sim.run(15 * MINUTE + SECOND)
    assert (sim.actions(), "FenceFailed" in sim.events("n1")) == (["reboot n1"], True)


@pytest.mark.parametrize("state", [MachineState.RUNNING, MachineState.STOPPED, MachineState.GONE])
def test_a_driver_that_cannot_power_off_never_leads_to_a_taint(state):
    sim = fencing()
    tainted = tainted_at(sim)
    sim.cloud.host("n1").described = {"can_power_off": False, "state": state}
    sim.kill("n1")
    sim.run(14 * MINUTE)
    assert (tainted, sim.actions()) == ([], [])
    assert "no fence, because no driver can fence it" in sim.incident("n1").status.message


def test_a_driver_is_not_believed_while_the_kubelet_renews_its_lease():
    sim = fencing()
    tainted = tainted_at(sim)
    lease = {"renewTime": (sim.now + HOUR).isoformat(), "leaseDurationSeconds": 40}
    sim.store.put("leases", {"metadata": {"name": "n1"}, "spec": lease})
    sim.cloud.host("n1").described = {"state": MachineState.STOPPED}
    sim.cloud.set_fault("n1", "False")
    sim.run(16 * MINUTE)
    (failure,) = (each for each in sim.incident("n1").status.timeline if each.event == "FenceFailed")
    assert (tainted, "still renews its Lease" in failure.message) == ([], True)


def test_a_ready_node_with_a_fault_is_not_fenced_and_its_wait_begins_when_it_stops_being_ready():
    sim = fencing({"nodes": {"conditions": [{"type": "KernelDeadlock"}]}})
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(10 * MINUTE)
    sim.hang("n1")
    sim.run(2 * MINUTE - SECOND)
    assert sim.actions() == []
    sim.run(2 * SECOND)
    assert sim.actions() == ["fence n1"]


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        (lambda sim: sim.edit_node("n1", **hold("true")), "NodeHold"),
        (lambda sim: sim.edit_node("n1", spec={"unschedulable": True}), "Cordoned"),
        (lambda sim: sim.taint("n1", OUT_OF_SERVICE), "OutOfService"),
        (lambda sim: sim.edit_node("n1", metadata={"labels": CONTROL_PLANE}), "ControlPlane"),
        (lambda sim: sim.kill(*ZONE_A), "Outage"),
    ],
)
def test_it_meets_the_holds_of_a_reboot(prepare, reason):
    sim = fencing()
    for number in range(2):
        sim.cloud.add(f"master-{number}", labels=CONTROL_PLANE, zone="b")
    prepare(sim)
    before = sim.taints("n1")
    sim.kill("n1")
    sim.run(14 * MINUTE)
    assert (sim.state("n1"), sim.actions(), sim.taints("n1")) == (f"Held/{reason}", [], before)


def test_a_small_control_plane_is_rebooted_without_a_fence():
    sim = fencing({"nodes": {"controlPlane": "Reboot"}})
    sim.edit_node("n1", metadata={"labels": CONTROL_PLANE})
    sim.hang("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(HOUR)
    assert sim.actions() == ["reboot n1"]


def test_a_node_is_fenced_once_in_an_incident():
    sim = fencing()
    tainted = tainted_at(sim)
    sim.hang("n1")
    sim.run(5 * MINUTE)
    sim.cloud.switch_on("n1")
    sim.recover("n1")
    sim.run(MINUTE)
    sim.hang("n1")
    sim.run(HOUR)
    assert (len(tainted), sim.actions()) == (1, ["fence n1", "reboot n1"])


def test_stopped_machines_hold_keeps_only_those_off_that_someone_else_stopped():
    sim = fencing({"nodes": {"stoppedMachines": "Hold"}})
    sim.hang("n1")
    sim.cloud.switch_off("n2")
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n2")) == (["fence n1", "reboot n1"], "Held/MachineStopped")


def test_an_outage_is_still_probed_with_a_reboot():
    sim = fencing()
    sim.hang(*ZONE_A)
    sim.run(HOUR + 30 * SECOND)
    assert sim.actions() == ["reboot n1"]
    sim.run(HOUR)
    assert {sim.state(name) for name in ZONE_A} == {"Recovered"}


class DeadBmc(Driver):
    def __init__(self):
        self.asked = 0

    def describe(self, node):
        self.asked += 1
        raise TimeoutError("no answer")


def with_dead_bmc(sim):
    """The first driver can do all but a power-off, and the second does not answer."""
    sim.cloud.host("n1").described = {"can_power_off": False}
    sim.replicas[0].drivers["bmc"] = bmc = DeadBmc()
    return bmc


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        (with_dead_bmc, "ProviderError"),
        (lambda sim: sim.cloud.host("n1").described.update(can_power_off=Refused("no")), "ProviderHold"),
    ],
)
def test_trouble_with_only_the_power_off_does_not_delay_the_reboot(prepare, reason):
    sim = fencing()
    prepare(sim)
    sim.hang("n1")
    sim.run(15 * MINUTE - SECOND)
    assert sim.state("n1") == f"Held/{reason}"
    sim.run(2 * SECOND)
    assert (sim.actions(), "FenceSkipped" in sim.events("n1")) == (["reboot n1"], True)


def test_a_dead_bmc_does_not_hide_that_the_provider_is_working_on_the_machine():
    sim = fencing()
    with_dead_bmc(sim)
    sim.cloud.host("n1").described["state"] = MachineState.BUSY
    sim.hang("n1")
    sim.run(20 * MINUTE)
    assert (sim.state("n1"), sim.actions()) == ("Held/Busy", [])


def test_a_power_off_that_must_wait_for_its_retry_does_not_delay_the_reboot():
    sim = fencing()
    sim.cloud.before_call = raising(Rejected("slow down", retryable=True, retry_after=HOUR))
    sim.hang("n1")
    sim.run(15 * MINUTE + SECOND)
    assert sim.actions() == ["reboot n1"]


def test_a_fence_that_gave_way_to_no_other_step_goes_ahead_once_its_driver_allows_it():
    sim = fencing({"nodes": {"replaceAfter": "never"}})
    sim.cloud.host("n1").described = {"can_reboot": False, "can_power_off": Refused("no")}
    sim.hang("n1")
    sim.run(HOUR)
    del sim.cloud.host("n1").described["can_power_off"]
    sim.run(6 * MINUTE)
    assert sim.actions() == ["fence n1"]


def test_a_fence_that_was_paid_for_and_never_sent_is_refunded():
    def fail_before_the_call(method, plural, sent):
        if (method, plural) == ("GET", "healbudgets") and sim.budget.status.ledger:
            sim.around_request = lambda *_: None
            sim.cloud.host("n1").described = {"can_power_off": Refused("no")}
            sim.now += 10 * SECOND
            raise ApiError(500, "error")

    sim = fencing()
    sim.around_request = fail_before_the_call
    sim.hang("n1")
    sim.run(16 * MINUTE)
    assert (sim.actions(), sim.budget.status.spent.nodes) == (["reboot n1"], 2)


def test_a_machine_whose_power_off_lands_very_late_is_started_in_spite_of_the_budget():
    sim = fencing({"budget": {"limit": 4, "costs": {"fence": 4}}})
    sim.cloud.ignores_power_off = True
    sim.hang("n1")
    sim.run(20 * MINUTE)
    sim.cloud.switch_off("n1")
    sim.run(6 * MINUTE)
    assert sim.actions() == ["fence n1", "reboot n1"]


def test_no_further_driver_is_asked_about_a_node_that_is_never_fenced():
    sim = Simulation({"nodes": {"overrides": [{"selector": "db", "fenceAfter": "2m"}]}})
    bmc = with_dead_bmc(sim)
    sim.hang("n1")
    sim.run(HOUR)
    assert (sim.actions(), bmc.asked) == (["reboot n1"], 0)


def test_a_flapping_node_is_not_fenced_and_is_rebooted_in_its_time():
    sim = fencing()
    for _ in range(9):
        sim.hang("n1")
        sim.run(110 * SECOND)
        sim.recover("n1")
        sim.run(30 * SECOND)
    assert sim.actions() == ["reboot n1"]


def test_a_late_fence_that_is_not_confirmed_delays_the_reboot_by_five_minutes():
    sim = fencing()
    sim.cloud.ignores_power_off = True
    sim.edit_node("n1", **hold("true"))
    sim.hang("n1")
    sim.run(HOUR)
    sim.edit_node("n1", **hold(None))
    sim.run(5 * MINUTE + 5 * SECOND)
    assert sim.actions() == ["fence n1", "reboot n1"]


def test_fences_that_spend_the_whole_budget_do_not_keep_their_machines_off():
    sim = fencing({"budget": {"limit": 4}})
    sim.hang("n1", "n2")
    sim.run(15 * MINUTE + SECOND)
    assert sorted(sim.actions()) == ["fence n1", "fence n2", "reboot n1", "reboot n2"]


@pytest.mark.parametrize(("is_off", "actions"), [(True, ["fence n1", "reboot n1"]), (False, ["fence n1"])])
@pytest.mark.parametrize("trouble", ["breaker", "outage"])
def test_only_a_machine_that_is_really_off_is_started_in_spite_of_later_trouble(trouble, is_off, actions):
    sim = fencing()
    sim.cloud.ignores_power_off = not is_off
    sim.hang("n1")
    sim.run(5 * MINUTE)
    if trouble == "outage":
        sim.kill(*ZONE_A[1:])
    else:
        edit_account(sim, breaker=Breaker(state=BreakerState.LATCHED))
    sim.run(20 * MINUTE)
    assert sim.actions() == actions


def test_an_answer_that_has_waited_does_not_allow_the_taint():
    def fail_the_first_write_of_the_sighting(method, plural, sent):
        if (method, plural) == ("PUT", "nodeincidents") and host.off:
            sim.around_request = lambda *_: None
            sim.cloud.before_describe = raising(*[TimeoutError()] * 99)
            sim.job_delay = lambda: 30 * SECOND
            host.off = False
            sim.now += 3 * SECOND
            raise ApiError(0, "timeout")

    sim = fencing()
    host, tainted = sim.cloud.host("n1"), tainted_at(sim)
    sim.around_request = fail_the_first_write_of_the_sighting
    sim.hang("n1")
    sim.run(5 * MINUTE)
    assert (tainted, host.power_cuts) == ([], 1)


@pytest.mark.parametrize("asks_after", [SECOND, 70 * SECOND])
def test_a_person_cannot_start_a_machine_while_its_power_off_or_its_taint_may_still_land(asks_after):
    def lose_each_taint(method, plural, sent):
        if (method, plural) == ("PATCH", "nodes") and sim.cloud.host("n1").off:
            sim.cloud.before_describe = raising(*[TimeoutError()] * 3)
            sim.around_request = lambda *_: None
            raise ApiError(0, "timeout")

    sim = fencing()
    sim.cloud.ignores_power_off, sim.around_request = True, lose_each_taint
    sim.hang("n1")
    sim.run(2 * MINUTE + asks_after - SECOND / 2)
    if asks_after > MINUTE:
        sim.cloud.host("n1").off = True
        sim.run(15 * SECOND)
        assert sim.incident("n1").status.progress("Fence").seen_off_at
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(SECOND)
    assert (sim.actions(), sim.incident("n1").status.is_fencing) == (["fence n1"], True)


def test_an_override_fences_only_its_own_nodes():
    sim = Simulation({"nodes": {"overrides": [{"selector": "db", "fenceAfter": "2m"}]}})
    sim.edit_node("n1", metadata={"labels": {"db": "yes"}})
    sim.hang("n1", "n2")
    sim.run(10 * MINUTE)
    assert sim.actions() == ["fence n1"]


@pytest.mark.parametrize("is_off", [False, True])
def test_a_dry_run_says_what_it_would_do_and_changes_nothing(is_off):
    sim = fencing({"dryRun": True})
    sim.cloud.host("n1").off = is_off
    sim.kill("n1")
    version = sim.node("n1")["metadata"]["resourceVersion"]
    sim.run(HOUR)
    assert sim.events("n1")[1:] == ["FenceRequested", "RebootRequested", "ReplaceRequested"]
    assert (sim.actions(), sim.node("n1")["metadata"]["resourceVersion"]) == ([], version)


def test_a_person_can_have_a_node_fenced_at_once():
    sim = fencing()
    sim.hang("n1")
    sim.run(SECOND)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(10 * SECOND)
    assert (sim.actions(), sim.taints("n1")) == (["fence n1"], [OUT_OF_SERVICE])


@pytest.mark.parametrize(
    ("config", "fault", "cause"), [({}, "Unknown", "Fencing is off"), (FENCING, "", "The node is Ready")]
)
def test_a_person_cannot_have_a_ready_node_fenced_or_any_while_fencing_is_off(config, fault, cause):
    sim = Simulation(config)
    sim.cloud.set_fault("n1", fault)
    sim.run(SECOND)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(10 * SECOND)
    (declined,) = (each for each in sim.incident("n1").status.timeline if each.event == "RepairDeclined")
    assert (sim.actions(), cause in declined.message) == ([], True)


def test_a_machine_that_was_just_started_and_still_looks_off_is_not_fenced():
    sim = Simulation(merged(FENCING, {"nodes": {"fenceAfter": "10s"}}))
    sim.cloud.switch_off("n1")
    sim.run(SECOND)
    tainted = tainted_at(sim)
    ask_for_repair(sim, "n1", Action.REBOOT)
    sim.run(SECOND)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(SECOND)
    assert "RepairDeclined" in sim.events("n1")
    sim.edit_incident("n1", dismissal=Dismissal(at=sim.now))  # so that a new incident's fence falls due
    sim.run(BOOT - 5 * SECOND)
    assert (tainted, sim.actions()) == ([], ["reboot n1"])
