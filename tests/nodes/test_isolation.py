"""The trouble of one record or one Node stays with it."""

from copy import deepcopy

import pytest

from autoheal.budget import pauses
from autoheal.kube.errors import ApiError
from autoheal.plugin import OutcomeUnknown
from autoheal.records.budget import Pause
from autoheal.records.incident import Dismissal
from autoheal.records.retention import MAX_CLOSED
from tests.nodes.helpers import WATCH_DEADLOCK, raising, refuse, refusing_simulation
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

FAR_FUTURE = "9999-12-31T23:59:59Z"


def stored(sim, plural, name=None):
    return sim.store.objects[plural][name or "cluster"]


def edit(sim, plural, name, change):
    raw = deepcopy(stored(sim, plural, name))
    change(raw)
    return sim.store.put(plural, raw)


def count_requests(sim):
    requests = []
    sim.around_request = lambda method, plural, sent: requests.append(method) if not sent else None
    return requests


def write_as_a_later_version(raw):
    raw["status"]["actions"][0]["action"] = "Teleport"


def test_an_unreadable_incident_holds_its_own_node_and_keeps_its_cordon():
    sim = Simulation({"nodes": {"maxReplacing": 1}})
    sim.cloud.destroy_delay = DAY
    sim.kill("n1")
    sim.run(31 * MINUTE)
    name = sim.incident("n1").name
    raw = edit(sim, "nodeincidents", name, write_as_a_later_version)
    sim.restart()
    sim.run(SECOND)
    told = sim.budget.status.timeline[-1]
    assert (told.event, told.subject, told.reason) == ("ManualActionNeeded", "node/n1", "UnreadableRecord")
    requests = count_requests(sim)
    sim.run(10 * MINUTE)
    assert (sim.is_cordoned("n1"), set(requests)) == (True, {"GET"})
    sim.cloud.destroy_delay = None
    sim.kill("n2")
    sim.run(HOUR)
    assert (sim.state("n2"), stored(sim, "nodeincidents", name)) == ("Replaced", raw)
    assert (sim.state("n1"), len(sim.actions("n1"))) == ("Held/UnreadableRecord", 2)
    assert (
        f"nodeincidents/{name} cannot be read (status.actions.0.action" in sim.incident("n1").status.message
    )


def test_an_unreadable_incident_that_is_closed_holds_nothing_and_expires():
    sim = Simulation({"retention": "3h"})
    sim.hang("n1")
    sim.run(HOUR)
    edit(sim, "nodeincidents", sim.incident("n1").name, write_as_a_later_version)
    sim.hang("n1")
    sim.run(3 * HOUR)
    assert (sim.actions(), [each.spec.number for each in sim.incidents()]) == (["reboot n1"] * 2, [2])


def break_the_record(raw):
    raw["status"]["phase"] = "Teleporting"


def ask_for_a_repair_in_the_far_future(raw):
    raw["spec"]["repair"] = {"action": "Reboot", "at": FAR_FUTURE}


@pytest.mark.parametrize("change", [break_the_record, ask_for_a_repair_in_the_far_future])
def test_a_broken_incident_gives_up_the_breakers_trial(change):
    sim = refusing_simulation()
    sim.cloud.before_call = raising()
    sim.run(16 * MINUTE)
    edit(sim, "nodeincidents", sim.incident("p3").name, change)
    sim.run(MINUTE)
    assert sim.actions() == ["replace p3", "replace p4"]


@pytest.mark.parametrize(
    "change",
    [
        ask_for_a_repair_in_the_far_future,
        lambda raw: raw["status"]["stopwatches"]["faults"]["Ready"].update(runningSince=FAR_FUTURE),
    ],
)
def test_an_error_while_deciding_holds_only_that_incident(change):
    sim = Simulation()
    sim.kill("n1", "n2")
    sim.run(MINUTE)
    edit(sim, "nodeincidents", sim.incident("n1").name, change)
    sim.run(HOUR)
    assert (sim.state("n1"), sim.actions("n1"), sim.state("n2")) == ("Held/InternalError", [], "Replaced")
    sim.edit_incident("n1", dismissal=Dismissal(at=sim.now))
    sim.run(HOUR)
    assert [each.status.phase for each in sim.incidents("n1")] == ["Dismissed", "Replaced"]


def test_fields_that_this_version_does_not_know_are_written_back():
    def add_to_incident(raw):
        raw["metadata"]["ownerReferences"] = [{"name": "owner"}]
        raw["spec"]["node"]["rack"] = raw["status"]["gate"] = raw["status"]["timeline"][0]["by"] = "kept"

    def add_to_budget(raw):
        raw["spec"]["windows"] = raw["status"]["spent"]["flux"] = raw["status"]["breaker"]["note"] = "kept"

    sim = Simulation()
    sim.kill("n1")
    sim.run(MINUTE)
    name = sim.incident("n1").name
    edit(sim, "nodeincidents", name, add_to_incident)
    edit(sim, "healbudgets", None, add_to_budget)
    sim.edit_budget(lambda budget: pauses.pause(budget, Pause(until=sim.now + MINUTE), sim.now))
    sim.run(HOUR)
    incident, budget = stored(sim, "nodeincidents", name), stored(sim, "healbudgets")
    assert (sim.state("n1"), incident["metadata"]["ownerReferences"]) == ("Replaced", [{"name": "owner"}])
    assert (str(incident).count("kept"), str(budget).count("kept")) == (3, 3)


@pytest.mark.parametrize(
    "fault",
    [
        {"loop": "flux"},
        {"at": FAR_FUTURE},
        {"at": "0000-01-01T00:00:00Z"},
        {"at": "9999-12-31T23:59:59-05:00"},
    ],
)
def test_an_unreadable_entry_of_the_ledger_is_kept_and_holds_nothing(fault):
    sim = Simulation()
    charge = {"id": "x", "at": "2030-01-01T01:00:00Z", "loop": "apps", "target": "app/a/b", "points": 1}
    entries = [charge | fault, charge | fault | {"id": "y"}]
    edit(sim, "healbudgets", None, lambda raw: raw["status"].update(ledger=entries))
    sim.kill("n1")
    sim.run(3 * HOUR)
    assert (sim.state("n1"), stored(sim, "healbudgets")["status"]["ledger"]) == ("Replaced", entries)


def test_a_pause_that_cannot_be_read_holds_everything_and_says_so():
    sim = Simulation()
    raw = edit(
        sim, "healbudgets", None, lambda raw: raw["spec"].update(pause={"until": "0000-01-01T00:00:00Z"})
    )
    sim.kill("n1")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.actions(), stored(sim, "healbudgets")) == ("Held/BudgetExhausted", [], raw)
    assert "spec.pause.until" in sim.incident("n1").status.message


@pytest.mark.parametrize("until", [FAR_FUTURE, "9999-12-31T23:59:59-05:00"])
def test_a_pause_until_the_far_future_is_an_ordinary_pause(until):
    sim = Simulation()
    pause = {"target": "node/n1", "until": until}
    edit(sim, "healbudgets", None, lambda raw: raw["spec"].update(pausedTargets=[pause]))
    sim.kill("n1", "n2")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.state("n2")) == ("Held/Paused", "Replaced")


def test_clearing_the_ledger_by_hand_frees_its_points():
    sim = Simulation({"budget": {"limit": 4}})
    sim.hang("n1", "n2", "n3")
    sim.run(16 * MINUTE)
    edit(sim, "healbudgets", None, lambda raw: raw["status"].update(ledger=[]))
    sim.run(SECOND)
    assert (len(sim.actions()), sim.budget.status.spent.nodes) == (3, 2)


def refuse_patches_of(sim, *names):
    """Returns the names whose Node is refused, which a test may change."""
    refused, handle = set(names), sim.store.handle

    def admit(method, plural, name, body, params):
        if (method, plural) == ("PATCH", "nodes") and name in refused:
            raise ApiError(500, 'failed calling webhook "nodes.example.com"')
        return handle(method, plural, name, body, params)

    sim.store.handle = admit
    return refused


def test_a_node_that_cannot_be_patched_keeps_no_slot_and_no_points_and_goes_on_once_it_can():
    config = {"nodes": {**WATCH_DEADLOCK, "rebootAfter": "never", "maxReplacing": 1, "maxDisrupted": 1}}
    sim = Simulation({**config, "budget": {"limit": 4}})
    refused = refuse_patches_of(sim, "n1")
    for name in ("n1", "n2"):
        sim.cloud.set_fault(name, "KernelDeadlock")
    sim.run(30 * MINUTE + 2 * SECOND)
    assert (sim.state("n1"), sim.actions()) == ("Held/NodeUpdateFailed", ["replace n2"])
    sim.run(3 * HOUR)
    assert ("nodes.example.com" in sim.incident("n1").status.message, sim.events("n1").count("Held")) == (
        True,
        1,
    )
    refused.clear()
    sim.run(11 * SECOND)
    assert sim.actions() == ["replace n2", "replace n1"]


def test_an_incident_stays_open_and_says_why_while_its_cordon_cannot_be_undone():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(16 * MINUTE)
    refused = refuse_patches_of(sim, "n1")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Held/NodeUpdateFailed", True)
    refused.clear()
    sim.run(11 * SECOND)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Recovered", False)


def test_nothing_is_evicted_or_called_until_a_slow_cordon_is_in_place():
    sim = Simulation({"nodes": WATCH_DEADLOCK})
    sim.patch_delay = lambda: 30 * SECOND
    sim.cloud.add_pod("web", "n1")
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(15 * MINUTE + 29 * SECOND)
    assert (list(sim.store.objects["pods"]), sim.actions()) == (["web"], [])
    sim.run(10 * SECOND)
    assert sim.actions() == ["reboot n1"]


def intercept(sim, admit):
    """`admit(method, plural, body)` sees each request first. It may raise, or return another body."""
    handle = sim.store.handle
    sim.store.handle = lambda method, plural, name, body, params: handle(
        method, plural, name, admit(method, plural, body) or body, params
    )


@pytest.mark.parametrize("refused", [1, 30])
def test_incidents_whose_writes_are_refused_delay_no_other(refused):
    def admit(method, plural, body):
        if (method, plural) == ("POST", "nodeincidents") and body["spec"]["node"]["name"] != "n99":
            raise ApiError(400, "denied")

    sim = Simulation(nodes=99)
    intercept(sim, admit)
    sim.kill(*(f"n{number + 1}" for number in range(refused)))
    sim.run(22 * SECOND)
    sim.kill("n99")
    sim.run(SECOND)
    assert sim.state("n99") == "Waiting"


def test_a_recovery_that_could_not_be_stored_still_stops_the_clock():
    sim = Simulation()
    sim.kill("n1")
    sim.run(MINUTE)
    refuse(sim, 500, "nodeincidents")
    sim.recover("n1")
    sim.run(HOUR)
    sim.kill("n1")
    refuse(sim, 500, "nothing")
    sim.run(14 * MINUTE)
    assert (sim.actions(), [each.status.phase for each in sim.incidents()]) == ([], ["Recovered", "Waiting"])


@pytest.mark.parametrize(
    ("dropped", "state"),
    [
        ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "Rebooting"),
        ("autoheal.dev/scale-down-guard", "Held/NodeUpdateFailed"),
        (None, "Held/NodeUpdateFailed"),
    ],
)
def test_a_webhook_that_drops_part_of_a_patch_or_answers_with_a_conflict_causes_no_spin(dropped, state):
    def admit(method, plural, body):
        if (method, plural) == ("PATCH", "nodes"):
            if dropped is None:
                raise ApiError(409, "denied")
            annotations = {} if "guard" in dropped else {**body["metadata"]["annotations"], dropped: None}
            return {"metadata": {"annotations": annotations}}
        return None

    sim = Simulation()
    intercept(sim, admit)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    assert sim.state("n1") == state


def test_a_broken_incident_whose_node_is_cordoned_counts_toward_max_disrupted():
    sim = Simulation({"nodes": {**WATCH_DEADLOCK, "maxDisrupted": 1}})
    for name in ("n1", "n2"):
        sim.cloud.set_fault(name, "KernelDeadlock", reboot_cures=False)
    sim.run(16 * MINUTE)
    edit(sim, "nodeincidents", sim.incident("n1").name, break_the_record)
    sim.run(HOUR)
    assert sim.state("n2") == "Held/PoolBusy"


def step_the_clock(sim, size):
    sim.clock_error += size
    sim.stir()
    sim.replicas[0].wake()


@pytest.mark.parametrize("at", [MINUTE, 15 * MINUTE + SECOND, 31 * MINUTE])
def test_a_forward_step_of_the_clock_cuts_no_wait_short(at):
    sim = Simulation()
    sim.kill("n1")
    died = sim.now
    sim.run(at)
    step_the_clock(sim, HOUR)
    sim.run(HOUR)
    assert [round((call.at - died) / MINUTE) for call in sim.cloud.calls] == [15, 30]
    assert (sim.state("n1"), "RepairFailed" in sim.events("n1")) == ("Replaced", False)


def test_a_forward_step_of_the_clock_ends_neither_another_tools_turn_nor_the_wait_after_a_reboot():
    sim = Simulation()
    sim.edit_node("n1", metadata={"annotations": {"weave.works/kured-reboot-in-progress": "now"}})
    sim.hang("n1", "n2")
    sim.run(18 * MINUTE)
    step_the_clock(sim, HOUR)
    sim.run(5 * MINUTE)
    assert (sim.state("n1"), sim.state("n2")) == ("Held/Busy", "Stabilizing")


def test_a_late_answer_is_added_to_the_whole_of_a_closed_incident():
    def dismiss_and_time_out(call):
        sim.edit_incident("n1", dismissal=Dismissal(at=sim.now))
        sim.replicas[0].busy = False  # the loop goes on while the worker waits
        sim.replicas[0].run_a_pass_now()
        sim.run(SECOND)
        raise OutcomeUnknown("timeout")

    sim = Simulation()
    sim.cloud.add_pod("web", "n1")
    sim.cloud.after_call = dismiss_and_time_out
    sim.kill("n1")
    sim.run(16 * MINUTE)
    status = sim.incidents("n1")[0].status
    assert [entry.event for entry in status.timeline][-2:] == ["Dismissed", "RebootUnknown"]
    assert [pod.name for pod in status.actions[0].pods] == ["web"]


def test_new_incidents_are_opened_at_full_pace_while_slow_writes_fill_each_pass():
    def slowly(method, plural, sent):
        sim.now += SECOND / 10 if sent and plural == "healbudgets" else SECOND * 0

    sim = Simulation(
        {"nodes": {"rebootAfter": "2s", "replaceAfter": "never"}, "budget": {"limit": 999}}, nodes=700
    )
    sim.around_request = slowly
    sim.kill(*(f"n{number + 1}" for number in range(200)))
    sim.run(14 * SECOND)
    assert len(sim.store.objects["nodeincidents"]) == 200


def test_closed_incidents_stay_within_their_cap_while_nodes_come_and_go(monkeypatch):
    monkeypatch.setattr("autoheal.records.retention.MAX_CLOSED", cap := MAX_CLOSED // 10)
    sim, counts = Simulation(nodes=200), []
    for _ in range(30):
        hosts = [sim.cloud.add(labels={"karpenter.sh/capacity-type": "spot"}) for _ in range(17)]
        sim.run(SECOND / 2)
        sim.kill(*(host.name for host in hosts))
        sim.after(2 * SECOND, lambda hosts=hosts: list(map(sim.cloud.delete_node, hosts)))
        sim.run(SECOND / 2)
        counts.append(
            sum("closedAt" in each["status"] for each in sim.store.objects["nodeincidents"].values())
        )
    assert max(counts) == cap
    assert sum(each.is_open for each in sim.incidents()) <= 3 * 17
