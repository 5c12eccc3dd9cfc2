"""Windows, gates, holds by pods and approvals on a real control plane, as each command shows them."""

import json

from autoheal.kube.resources import PODS

ALWAYS = {"kind": "deny", "schedule": "* * * * *", "duration": "1h"}
HELD = {"frozen-1": "Window", "storage-1": "Gate", "jobs-1": "PodHold", "careful-1": "AwaitingApproval"}


def test_each_hold_is_shown_everywhere_and_ends_with_its_cause(
    cluster, fleet, start_controller, seen, autoheal, wait_for
):
    gate = {"name": "ceph", "url": fleet.url, "query": "trouble"}
    overrides = [
        {"selector": "agentpool=frozen", "windows": [ALWAYS]},
        {"selector": "agentpool=storage", "gates": [gate]},
        {"selector": "agentpool=careful", "requireApproval": ["Reboot"]},
    ]
    for name in HELD:
        fleet.add(pool=name.removesuffix("-1"))
    job = {
        "metadata": {"name": "job", "annotations": {"autoheal.dev/hold": "true"}},
        "spec": {"nodeName": "jobs-1", "containers": [{"name": "job", "image": "job"}]},
    }
    cluster.client.create(PODS.path(namespace="default"), job)
    nodes = {"overrides": overrides, "outage": {"minNodes": 9}, "replaceAfter": "1h"}
    controller = start_controller({"nodes": nodes, "interval": "3s"})
    fleet["storage-1"].gated = True
    for name in HELD:
        fleet.report_not_ready(name)
    for name, reason in HELD.items():
        seen.reaches(name, f"Held/{reason}")

    def data(*arguments):
        return json.loads(autoheal(*arguments, "-o", "json").stdout)

    planned = data("plan", "--config", controller.config_file)["nodes"]
    assert {each["name"]: each["reason"] for each in planned} == HELD
    assert {
        each["target"].removeprefix("node/"): each["reason"] for each in data("status")["incidents"]
    } == HELD
    for name, reason in HELD.items():
        assert f"Held ({reason})" in data("explain", f"node/{name}")["summary"]
        assert (
            f'autoheal_node_incidents{{phase="Held",reason="{reason}"}} 1.0' in controller.get("/metrics")[1]
        )
    assert fleet.actions() == []

    refused = autoheal("approve", "node/frozen-1")
    assert (refused.returncode, "is not waiting for an approval" in refused.stderr) == (1, True)
    other = autoheal("approve", "node/careful-1", "--action", "replace")
    assert (other.returncode, "node/careful-1 --action reboot`" in other.stderr) == (1, True)
    first = autoheal("approve", "node/careful-1", "--reason", "Ticket 7")
    assert (first.returncode, "Approved the reboot" in first.stderr) == (0, True)
    cluster.kubectl("annotate", "pod", "job", "autoheal.dev/hold-")
    fleet["storage-1"].gated = False
    for name in ("storage-1", "jobs-1", "careful-1"):
        incident = seen.reaches(name, "Recovered")
    assert sorted(name for _, name in fleet.actions()) == ["careful-1", "jobs-1", "storage-1"]
    told = {each.event: each.message for each in incident.status.timeline}
    assert ("admin approved the reboot" in told["Approved"], "Ticket 7" in told["Approved"]) == (True, True)


def test_a_second_approval_says_so_and_does_not_approve_the_next_step(
    fleet, start_controller, seen, autoheal
):
    fleet.add_many(2)
    nodes = {"requireApproval": ["Reboot", "Replace"], "replaceAfter": "1h", "stableAfter": "1h"}
    start_controller({"nodes": nodes})
    fleet.report_not_ready("workers-1")
    seen.reaches("workers-1", "Held/AwaitingApproval")
    assert autoheal("approve", "node/workers-1").returncode == 0
    assert "approved already" in autoheal("approve", "node/workers-1").stderr
    again = autoheal("approve", "node/workers-1", "--action", "Reboot")
    assert (again.returncode, "was approved already by admin" in again.stderr) == (0, True)
    assert [each.action for each in seen.reaches("workers-1", "Stabilizing").spec.approvals] == ["Reboot"]


def test_each_command_records_who_gave_it_and_why(fleet, start_controller, seen, autoheal, wait_for):
    fleet.add_many(2)
    start_controller({"nodes": {"rebootAfter": "1h", "replaceAfter": "2h", "stableAfter": "1h"}})
    commands = [
        ("pause", "pool/workers"),
        ("resume", "pool/workers"),
        ("repair", "node/workers-1", "--action", "reboot", "--yes"),
        ("dismiss", "node/workers-1"),
    ]
    for command in commands:
        assert autoheal(*command, "--reason", f"Why {command[0]}").returncode == 0
    # The first one, because a node that is still booting when it is dismissed gets a second.
    wait_for(lambda: seen.incidents("workers-1")[0].status.phase == "Dismissed", "the dismissal")
    timeline = (*seen.incidents("workers-1")[0].status.timeline, *seen.budget.status.timeline)
    for name, *_ in commands:
        assert any("admin" in each.message and f"Why {name}" in each.message for each in timeline), name


def test_a_fault_with_a_reason_is_cordoned_at_once_and_a_taint_is_a_fault(
    cluster, fleet, start_controller, seen, wait_for
):
    fleet.add_many(2)
    xid = {
        "type": "GpuReady",
        "status": "False",
        "reason": "Xid*",
        "cordonAfter": "0s",
        "rebootAfter": "never",
    }
    taint = {"key": "example.com/broken", "rebootAfter": "never", "replaceAfter": "2s"}
    start_controller(
        {"nodes": {"conditions": [xid], "taints": [taint], "replaceAfter": "1h", "maxDisrupted": 2}}
    )
    fleet.report_condition("workers-1", "GpuReady", "False", "Xid79")
    cluster.kubectl("taint", "node", "workers-2", "example.com/broken:NoSchedule")
    seen.reaches("workers-2", "Replaced")
    wait_for(lambda: seen.is_cordoned("workers-1"), "the cordon")
    fleet.recover("workers-1")
    seen.reaches("workers-1", "Recovered")
    assert (seen.is_cordoned("workers-1"), fleet.actions()) == (False, [("replace", "workers-2")])
