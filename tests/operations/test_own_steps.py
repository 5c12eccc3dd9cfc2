"""A person ends a quarantine, runs a test again and approves the user's own steps, on a real cluster."""

import json

from autoheal.operations.rbac import Permission
from tests.support.cluster import kubeconfig_with


def test_resume_ends_a_quarantine_and_sets_nothing_otherwise(
    cluster, fleet, start_controller, seen, autoheal, wait_for
):
    fleet.add_many(2)
    nodes = {"repeatLimit": {"repairs": 1}, "replaceAfter": "never", "bootTimeout": "5s"}
    controller = start_controller({"nodes": nodes})
    autoheal("pause", "node/workers-1")
    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Held/Paused")
    assert autoheal("resume", "node/workers-1").stderr == "Resumed node/workers-1.\n"
    assert seen.reaches("workers-1", "Recovered").spec.resumption is None

    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Held/Quarantined")
    fleet.recover("workers-1")
    wait_for(lambda: seen.incidents("workers-1")[-1].status.healthy_since, "it to look healthy")
    for flags in ((), ("--config", controller.config_file)):
        (planned,) = json.loads(autoheal("plan", "-o", "json", *flags).stdout)["nodes"]
        assert (planned["name"], planned["keptOut"], planned["reason"]) == ("workers-1", *["Quarantined"] * 2)

    rights = [Permission(group="autoheal.dev", resource="healbudgets", verb="*")]
    resume = ("resume", "node/workers-1")
    as_pauser = ("--kubeconfig", kubeconfig_with(cluster, rights))
    autoheal("pause", "node/workers-1")
    done = autoheal(*resume, *as_pauser)
    assert (done.returncode, "Resumed" in done.stderr, "is not ended" in done.stderr) == (0, True, True)
    assert autoheal(*resume, *as_pauser).returncode == 1

    assert "Ended the quarantine of node/workers-1" in autoheal(*resume, "--reason", "new fan").stderr
    ended = seen.reaches("workers-1", "Recovered")
    assert (ended.spec.resumption.reason, seen.is_cordoned("workers-1")) == ("new fan", False)
    assert autoheal(*resume).stderr == "There was no pause of node/workers-1.\n"


def test_resume_runs_a_test_again_and_dismiss_says_that_the_cordon_stays(
    fleet, start_controller, seen, autoheal, wait_for
):
    def runs():
        return sum(it.event == "JobNotMade" for it in seen.incidents("workers-1")[-1].status.timeline)

    fleet.add_many(2)
    start_controller({"nodes": {"verifyJob": "missing", "replaceAfter": "never"}})
    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Held/NotVerified")
    assert "The test of node/workers-1 runs again" in autoheal("resume", "node/workers-1").stderr
    wait_for(lambda: runs() == 2, "another run")

    told = autoheal("dismiss", "node/workers-1").stderr
    assert ("was untested, so it stays cordoned" in told, "waits start again" in told) == (True, False)
    assert "`kubectl uncordon workers-1`" in told
    seen.reaches("workers-1", "Dismissed")
    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Held/Cordoned")


def test_a_drain_and_a_fix_can_be_approved_but_not_asked_for(
    fleet, start_controller, seen, autoheal, wait_for
):
    fleet.add_many(2)
    own = {"drainAfter": "0s", "fixAfter": "1s", "fixJob": "missing", "requireApproval": ["Drain", "Fix"]}
    start_controller({"nodes": own | {"rebootAfter": "1h", "replaceAfter": "never"}})
    fleet.report_not_ready("workers-1")
    for step, event in {"drain": "NodeDrained", "fix": "FixRequested"}.items():
        asked = ("node/workers-1", "--action", step)
        assert autoheal("repair", *asked, "--yes").returncode == 2
        wait_for(lambda step=step: f"--action {step}" in autoheal("explain", "workers-1").stdout, step)
        assert f"Approved the {step}" in autoheal("approve", *asked).stderr
        wait_for(lambda it=event: it in [e.event for e in seen.incidents()[-1].status.timeline], event)
