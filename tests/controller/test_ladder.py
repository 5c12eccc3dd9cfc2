"""The ladder on a real control plane, in seconds: a reboot after 3, a replacement after 7."""

import json
from datetime import timedelta

from autoheal.kube.resources import DISRUPTION_BUDGETS, EVENTS
from autoheal.sandbox.workloads import (
    DEPLOYMENTS,
    deployment,
    ready_pods,
)
from tests.support.cluster import disruption_budget
from tests.support.logs import log_records
from tests.support.metrics import samples


def test_one_node_is_rebooted_and_another_replaced_and_every_step_is_reported(
    cluster, fleet, start_controller, seen, wait_for
):
    fleet.add_many(4)
    controller = start_controller({"environment": 'prod "eu"'})
    fleet.silence("workers-1")
    fleet.kill("workers-2")
    seen.reaches("workers-1", "Recovered")
    incident = seen.reaches("workers-2", "Replaced")

    assert fleet.actions("workers-1") == [("reboot", "workers-1")]
    assert fleet.actions("workers-2") == [("reboot", "workers-2"), ("replace", "workers-2")]
    assert (seen.node("workers-2"), incident.status.successor.name) == (None, "workers-5")
    reboot, replace = incident.status.actions
    assert reboot.requested_at >= incident.status.unhealthy_since + timedelta(seconds=3)
    assert replace.requested_at >= reboot.requested_at + timedelta(seconds=4)
    sent = [call.request_id for call in fleet.calls if call.node == "workers-2" and call.request_id]
    assert sent == [reboot.request_id, replace.request_id]
    assert ("Ready", "Unknown") in [(each.type, each.status) for each in replace.conditions]

    story = [entry.event for entry in incident.status.timeline]

    def events():
        found = cluster.client.items(EVENTS.path(namespace="default"))
        ours = [each for each in found if each.get("reportingController") == "autoheal.dev/autoheal"]
        return sorted(each["reason"] for each in ours if each["regarding"]["name"] == "workers-2")

    wait_for(lambda: events() == sorted(story), "an Event for each line of the timeline")
    assert [line["event"] for line in log_records(controller) if line.get("node") == "workers-2"] == story
    assert [line for line in log_records(controller) if line["level"] != "info"] == []
    metrics = samples(controller)
    assert metrics["autoheal_actions_total", "Reboot", "Accepted", "webhook"] == 2
    assert metrics["autoheal_actions_total", "Replace", "Unknown", "webhook"] == 0
    assert metrics["autoheal_budget_spent_points", "nodes"] == 8
    assert metrics["autoheal_recovery_duration_seconds_count",] == 2
    replaced = "autoheal_node_replacement_timestamp_seconds", incident.name, "workers-2", "workers"
    assert metrics[replaced] == replace.requested_at.timestamp()
    assert [key[1] for key in metrics if key[0] == "autoheal_build_info"] == ['prod "eu"']
    assert [controller.get(route)[0] for route in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert "Replaced" in cluster.kubectl("get", "autoheal")


def test_a_restart_in_mid_incident_loses_nothing(fleet, start_controller, seen):
    fleet.add_many(2)
    first = start_controller()
    fleet.report_not_ready("workers-1", reboot_cures=False)
    before = seen.reaches("workers-1", "Rebooting")
    assert first.stop() == 0
    start_controller()
    after = seen.reaches("workers-1", "Replaced")
    assert (after.metadata.uid, after.status.unhealthy_since) == (
        before.metadata.uid,
        before.status.unhealthy_since,
    )
    assert fleet.actions() == [("reboot", "workers-1"), ("replace", "workers-1")]


def test_a_real_disruption_budget_holds_a_ready_but_faulty_node(
    cluster, fleet, start_controller, seen, wait_for
):
    client = cluster.client
    fleet.add()
    fleet.wait_schedulable()
    for name in ("guarded", "free"):
        client.create(DEPLOYMENTS.path(namespace="default"), deployment(name, 1))
    client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("guarded", 1))
    guarded = wait_for(lambda: ready_pods(client, "free") and ready_pods(client, "guarded"), "the pods")
    fleet.add()
    start_controller({"nodes": {"conditions": [{"type": "KernelDeadlock"}], "drainTimeout": "2s"}})
    fleet.report_condition("workers-1", "KernelDeadlock")

    assert "PodDisruptionBudget" in seen.reaches("workers-1", "Held/DrainBlocked").status.message
    wait_for(lambda: list(ready_pods(client, "free").values()) == ["workers-2"], "the other pod to move")
    assert (ready_pods(client, "guarded"), fleet.actions(), seen.is_cordoned("workers-1")) == (
        guarded,
        [],
        True,
    )

    client.delete(DISRUPTION_BUDGETS.path("guarded", "default"))
    incident = seen.reaches("workers-1", "Recovered")
    assert (fleet.actions(), seen.is_cordoned("workers-1")) == ([("reboot", "workers-1")], False)
    assert list(ready_pods(client, "guarded").values()) == ["workers-2"]
    assert set(guarded) <= {pod.name for pod in incident.status.actions[0].pods}


def test_disabled_and_dry_run_change_no_node_and_call_no_action(fleet, start_controller, seen, wait_for):
    fleet.add_many(2)
    fleet.report_not_ready("workers-1", reboot_cures=False)
    disabled = start_controller({"enabled": False, "interval": "1s"})

    def watched_for():
        metrics = samples(disabled)
        since = metrics.get(("autoheal_node_unhealthy_since_timestamp_seconds", "workers-1", "workers"))
        return metrics["autoheal_last_pass_timestamp_seconds",] - since if since else 0

    wait_for(lambda: watched_for() > 5, "a pass after the reboot would have been due")
    assert seen.incidents() == []
    disabled.stop()
    version = seen.node("workers-1")["metadata"]["resourceVersion"]

    dry = start_controller({"dryRun": True})
    incident = seen.reaches("workers-1", "Replacing/DryRun")
    assert [each.outcome for each in incident.status.actions] == ["DryRun", "DryRun"]
    assert (fleet.actions(), seen.node("workers-1")["metadata"]["resourceVersion"]) == ([], version)
    assert not [key for key in samples(dry) if "replacement_timestamp" in key[0]]


def test_plan_agrees_with_the_controller_and_needs_nothing_installed(
    cluster, fleet, start_controller, seen, autoheal, wait_for
):
    fleet.add_many(2)
    controller = start_controller({"nodes": {"rebootAfter": "1h", "replaceAfter": "2h"}})
    fleet.report_not_ready("workers-1")
    status = seen.reaches("workers-1", "Waiting").status.to_json()
    planned = json.loads(autoheal("plan", "--config", controller.config_file, "-o", "json").stdout)
    said = {key: status[key] for key in ("unhealthySince", "nextAction", "nextActionAt")}
    assert planned == {
        "nodes": [{"name": "workers-1", "pool": "workers", **said, "reason": None, "keptOut": None}]
    }
    assert json.loads(autoheal("plan", "-o", "json").stdout) == planned

    controller.stop()
    assert "autoheal is not running" in autoheal("plan").stderr
    cluster.kubectl("delete", "lease", "autoheal")
    cluster.kubectl("delete", "-f", "-", stdin=autoheal("crds").stdout)
    bare = autoheal("plan")
    assert ("NoProvider" in bare.stdout, "assumes the default waits" in bare.stderr) == (True, True)
    refused = autoheal("run", "--listen", "127.0.0.1:0")
    assert (refused.returncode, "autoheal crds | kubectl apply -f -" in refused.stderr) == (1, True)
    cluster.kubectl("apply", "-f", "-", stdin=autoheal("crds").stdout)
    wait_for(lambda: seen.incidents() == [], "the CRDs to be served again")
