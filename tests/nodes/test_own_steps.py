"""The drain as a step, the fix, and the collection of evidence."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.plugin import Refused
from autoheal.records.actions import Action
from autoheal.records.incident import Dismissal
from tests.nodes.helpers import (
    CONTROL_PLANE,
    ZONE_A,
    approve,
    ask_for_repair,
    entries,
    hold,
    minutes_of_calls,
    raising,
    refuse,
)
from tests.simulation.api import Crash
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

FIX = {"fixAfter": "5m", "fixJob": "restart"}
COLLECT = {"collectJob": "logs"}
ALWAYS = {"kind": "deny", "schedule": "* * * * *", "duration": "1h"}


def deadlock(**keys):
    return {"conditions": [{"type": "KernelDeadlock", **keys}]}


def started(nodes, **config):
    sim = Simulation({"nodes": nodes, **config})
    sim.jobs.template("restart", sim.jobs.cure)
    sim.jobs.template("logs", takes=3 * MINUTE)
    return sim, sim.now


def jobs_made(sim, start):
    return [(each.template, (each.at - start + SECOND) // MINUTE) for each in sim.jobs.made]


def outcome(sim, step):
    return sim.incident("n1").status.progress(step).job.outcome


# The drain.


def test_a_drain_moves_the_pods_and_the_node_returns_with_no_reboot():
    sim, _ = started(deadlock(drainAfter="0s", rebootAfter="2h", replaceAfter="never"))
    sim.cloud.add_pod("web", "n1")
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(MINUTE)
    assert (sim.is_cordoned("n1"), sim.store.objects["pods"], sim.budget.status.ledger) == (True, {}, ())
    sim.run(HOUR)
    sim.recover("n1")
    sim.run(5 * MINUTE)
    assert (sim.is_cordoned("n1"), sim.state("n1"), sim.actions()) == (False, "Recovered", [])
    assert sim.events("n1").count("NodeDrained") == 1


def test_the_reboot_after_a_drain_records_the_pods_that_were_there():
    sim, _ = started(deadlock(drainAfter="0s"))
    sim.cloud.add_pod("web", "n1")
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(HOUR)
    assert [pod.name for pod in sim.incident("n1").status.actions[0].pods] == ["web"]


def test_a_drain_needs_a_slot_and_obeys_a_pods_hold():
    sim, _ = started({**deadlock(drainAfter="0s", rebootAfter="2h", replaceAfter="3h"), "maxDisrupted": 1})
    sim.cloud.add_pod("job", "n1", **hold("true")["metadata"])
    for name in ("n1", "n2", "n3"):
        sim.cloud.set_fault(name, "KernelDeadlock")
        sim.run(MINUTE)
    assert [sim.state(it) for it in ("n1", "n2", "n3")] == ["Held/PodHold", "Waiting", "Held/PoolBusy"]


def test_let_jobs_finish_spares_only_the_pods_that_end_by_themselves():
    sim, _ = started(deadlock(drainAfter="0s", letJobsFinish=True, drainTimeout="10m"))
    sim.cloud.add_pod("web", "n1")
    sim.cloud.add_pod("training", "n1", spec={"restartPolicy": "OnFailure"})
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(9 * MINUTE)
    assert (sim.state("n1"), list(sim.store.objects["pods"])) == ("Draining", ["training"])
    sim.run(DAY)
    assert (sim.state("n1"), sim.actions(), entries(sim, "ManualActionNeeded")) == (
        "Held/DrainBlocked",
        [],
        [],
    )
    sim.store.remove("pods", "training")
    sim.run(10 * MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_a_blocked_drain_does_not_delay_the_fence_of_a_node_that_falls_silent():
    sim, start = started({**deadlock(drainAfter="0s"), "fenceAfter": "2m"})
    sim.cloud.add_pod("db", "n1", protected=True)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(5 * MINUTE)
    sim.hang("n1")
    sim.run(5 * MINUTE)
    assert minutes_of_calls(sim, start) == [("fence", 7)]


def test_drained_nodes_that_are_never_repaired_keep_their_slots_until_a_person_is_told():
    sim, _ = started(
        {**deadlock(drainAfter="0s", rebootAfter="never", replaceAfter="never"), "maxDisrupted": 1}
    )
    for name in ("n1", "n2", "n3"):
        sim.cloud.set_fault(name, "KernelDeadlock")
    sim.run(20 * MINUTE)
    assert sum(map(sim.is_cordoned, ("n1", "n2", "n3"))) == 1


# The fix.


@pytest.mark.parametrize("providers", [[], [{"driver": "cloud"}]])
def test_a_fix_that_cures_saves_the_reboot(providers):
    sim, start = started(FIX, providers=providers)
    sim.hang("n1")
    sim.run(15 * MINUTE)
    assert (jobs_made(sim, start), sim.state("n1")) == ([("restart", 5)], "Stabilizing")
    sim.run(5 * MINUTE)
    assert (sim.actions(), sim.incident("n1").status.message) == ([], "Recovered after a fix, in 6m.")
    assert [each.points for each in sim.budget.status.ledger] == [1]


def test_only_the_nodes_health_says_whether_a_fix_has_worked():
    sim, start = started(FIX)
    sim.kill("n1")
    sim.run(HOUR)
    assert (jobs_made(sim, start), outcome(sim, "Fix")) == ([("restart", 5)], "Succeeded")
    assert minutes_of_calls(sim, start) == [("reboot", 15), ("replace", 30)]


@pytest.mark.parametrize(
    ("template", "rebooted", "result"),
    [
        ({"takes": 12 * MINUTE, "activeDeadlineSeconds": 3600}, 18, "Succeeded"),  # and settleTime
        ({"takes": DAY, "activeDeadlineSeconds": 1200}, 25, "TimedOut"),
        ({"takes": DAY}, 15, "TimedOut"),
        ({"on_node": True, "activeDeadlineSeconds": 900}, 20, "NeverStarted"),
    ],
)
def test_a_reboot_waits_for_a_running_fix_but_not_past_its_deadline(template, rebooted, result):
    sim, start = started(FIX)
    sim.jobs.template("restart", **template)
    sim.cloud.before_call = lambda _: running.extend(sim.jobs.running("n1"))
    running = []
    sim.hang("n1")
    sim.run(HOUR)
    assert (minutes_of_calls(sim, start), outcome(sim, "Fix"), running) == (
        [("reboot", rebooted)],
        result,
        [],
    )


def test_a_node_that_is_silent_for_a_moment_does_not_lose_its_drain():
    sim, _ = started(deadlock())
    sim.cloud.add_pod("db", "n1", protected=True)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(15 * MINUTE - 10 * SECOND)
    sim.cloud.set_fault("n1", "Unknown")
    sim.run(40 * SECOND)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/DrainBlocked")


def test_a_fence_does_not_wait_for_a_fix_and_ends_it():
    sim, start = started({**FIX, "fenceAfter": "7m"})
    sim.jobs.template("restart", takes=DAY, activeDeadlineSeconds=3600)
    sim.hang("n1")
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("fence", 7), ("reboot", 15)]
    assert (outcome(sim, "Fix"), sim.store.objects["jobs"]) == ("Ended", {})


@pytest.mark.parametrize(
    ("nodes", "cause", "state"),
    [
        ({}, lambda sim: sim.edit_node("n1", **hold("true")), "Held/NodeHold"),
        ({}, lambda sim: sim.kill(*ZONE_A), "Held/Outage"),
        ({}, lambda sim: sim.edit_node("n1", metadata={"labels": CONTROL_PLANE}), "Held/ControlPlane"),
        ({}, lambda sim: sim.cloud.add_pod("a", "n1", **hold("true")["metadata"]), "Held/PodHold"),
        (
            {},
            lambda sim: sim.cloud.host("n1").described.update(
                can_reboot=Refused("x"), can_replace=Refused("x")
            ),
            "Held/ProviderHold",
        ),
        ({"windows": [{**ALWAYS, "steps": ["Fix"]}]}, lambda _: None, "Held/Window"),
        ({"requireApproval": ["Fix"]}, lambda _: None, "Held/AwaitingApproval"),
        ({}, lambda sim: sim.cloud.switch_off("n1"), "Waiting"),
    ],
)
def test_a_fix_obeys_the_holds_of_a_reboot(nodes, cause, state):
    sim, _ = started({**FIX, **nodes})
    cause(sim)
    sim.hang("n1")
    sim.run(10 * MINUTE)
    assert (sim.jobs.made, sim.state("n1")) == ([], state)


def test_a_drivers_error_does_not_hold_a_fix():
    sim, start = started(FIX)
    sim.cloud.before_describe = raising(*[TimeoutError()] * 100)
    sim.hang("n1")
    sim.run(HOUR)
    assert (jobs_made(sim, start), sim.state("n1")) == ([("restart", 5)], "Recovered")


def test_an_entry_has_its_own_job_and_approval():
    sim, start = started({**FIX, **deadlock(fixJob="other", fixAfter="0s", requireApproval=["Fix"])})
    sim.jobs.template("other", sim.jobs.cure)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(2 * MINUTE)
    approve(sim, "n1", Action.FIX)
    sim.run(30 * SECOND)
    assert (jobs_made(sim, start), sim.is_cordoned("n1")) == ([("other", 2)], True)
    sim.run(HOUR)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Recovered", False)


@pytest.mark.parametrize(
    ("break_it", "cause"),
    [
        (lambda sim: sim.store.objects["cronjobs"].clear(), "there is no CronJob"),
        (lambda sim: [sim.jobs.template(it, suspend=False) for it in ("restart", "logs")], "suspend: true"),
        (lambda sim: refuse(sim, 422, "jobs"), "refused"),
    ],
)
def test_a_broken_template_is_told_and_delays_nothing(break_it, cause):
    sim, start = started({**FIX, **COLLECT})
    break_it(sim)
    sim.hang("n1")
    sim.run(20 * MINUTE)
    assert (minutes_of_calls(sim, start), sim.jobs.made) == ([("reboot", 15)], [])
    assert [cause in each.message for each in entries(sim, "JobNotMade")] == [True, True]
    assert [each.points for each in sim.budget.status.ledger] == [2]


@pytest.mark.parametrize("error", [Crash(), ApiError(0, "timeout")])
@pytest.mark.parametrize("sent", [False, True])
def test_no_job_is_made_twice(error, sent):
    def fail_each_first_try(method, plural, was_sent):
        if (method, plural, was_sent) == ("POST", "jobs", sent) and (
            key := sim.now > start + 10 * MINUTE
        ) not in seen:
            seen.add(key)
            raise error

    (sim, start), seen = started({**FIX, **COLLECT}), set()
    sim.around_request = fail_each_first_try
    sim.kill("n1")
    sim.run(HOUR)
    assert [each.template for each in sim.jobs.made] == ["restart"] * sent + ["logs"]
    assert sim.actions() == ["reboot n1", "replace n1"]


def test_a_job_that_a_person_deletes_is_not_made_again():
    sim, start = started(COLLECT)
    sim.hang("n1")
    sim.run(16 * MINUTE)
    sim.store.remove("jobs", sim.jobs.made[0].name)
    sim.run(10 * MINUTE)
    assert (len(sim.jobs.made), outcome(sim, "Collect")) == (1, "Deleted")
    assert minutes_of_calls(sim, start) == [("reboot", 16)]


def test_a_dismissal_ends_a_running_job():
    sim, _ = started(FIX)
    sim.jobs.template("restart", takes=DAY)
    sim.kill("n1")
    sim.run(6 * MINUTE)
    sim.edit_incident("n1", dismissal=Dismissal(at=sim.now))
    sim.run(MINUTE)
    assert (sim.incidents("n1")[0].status.phase, sim.store.objects["jobs"]) == ("Dismissed", {})


# The evidence.


@pytest.mark.parametrize(
    ("template", "delay"),
    [
        ({"takes": 3 * MINUTE}, 3),
        ({"script": lambda _: 1}, 1),
        ({"on_node": True}, 10),
        ({"script": None}, 10),
    ],
)
def test_evidence_is_collected_once_and_delays_the_reboot_by_its_deadline_at_most(template, delay):
    sim, start = started(COLLECT)
    sim.jobs.template("logs", **template)
    sim.kill("n1")
    sim.run(2 * HOUR)
    assert jobs_made(sim, start) == [("logs", 15)]
    assert minutes_of_calls(sim, start) == [("reboot", 15 + delay), ("replace", 30 + delay)]


def test_a_pod_that_comes_while_evidence_is_collected_is_drained_too():
    sim, _ = started({**COLLECT, **deadlock()})
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(16 * MINUTE)
    sim.cloud.add_pod("db", "n1", protected=True)
    sim.run(HOUR)
    assert (sim.actions(), sim.state("n1")) == ([], "Held/DrainBlocked")


def test_no_evidence_is_awaited_from_a_machine_that_is_off():
    sim, start = started(COLLECT)
    sim.jobs.template("logs", on_node=True)
    sim.cloud.switch_off("n1")
    sim.run(HOUR)
    assert (minutes_of_calls(sim, start), sim.jobs.made) == ([("reboot", 15)], [])


def test_a_fence_never_waits_for_evidence():
    sim, start = started({**COLLECT, "fenceAfter": "2m"})
    sim.hang("n1")
    sim.run(10 * MINUTE)
    assert (minutes_of_calls(sim, start), sim.jobs.made) == ([("fence", 2)], [])


def test_a_drain_leaves_the_collecting_pod_alone():
    sim, start = started({**COLLECT, **deadlock()})
    sim.jobs.template("logs", takes=5 * MINUTE, on_node=True)
    sim.cloud.add_pod("impostor", "n1", labels={"autoheal.dev/job": "true"})
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(19 * MINUTE)
    assert list(sim.store.objects["pods"]) == [sim.jobs.made[0].name]
    sim.run(HOUR)
    assert (outcome(sim, "Collect"), minutes_of_calls(sim, start)) == ("Succeeded", [("reboot", 20)])


def test_a_persons_replacement_gets_its_evidence_however_long_that_takes():
    sim, start = started(COLLECT)
    sim.jobs.template("logs", takes=30 * MINUTE, activeDeadlineSeconds=3600)
    ask_for_repair(sim, "n1", Action.REPLACE)
    sim.run(HOUR)
    assert minutes_of_calls(sim, start) == [("replace", 30)]


def test_a_dry_run_makes_no_job_and_says_what_it_would_do():
    sim, _ = started({**deadlock(drainAfter="0s"), **FIX, **COLLECT, "verifyJob": "logs"}, dryRun=True)
    sim.cloud.add_pod("web", "n1")
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(20 * MINUTE)
    sim.recover("n1")
    sim.run(HOUR)
    assert (sim.jobs.made, list(sim.store.objects["pods"]), sim.state("n1")) == ([], ["web"], "Recovered")
    said = " ".join(each.message for each in sim.incident("n1").status.timeline)
    assert all(part in said for part in ("would drain", "job/restart", "collectJob logs", "verifyJob logs"))
