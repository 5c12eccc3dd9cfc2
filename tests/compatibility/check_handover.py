"""An upgrade and a rollback in the middle of an incident."""

import pytest

from autoheal.kube.resources import DEPLOYMENTS, DISRUPTION_BUDGETS, VOLUME_ATTACHMENTS
from autoheal.nodes.observe.taints import OUT_OF_SERVICE
from autoheal.sandbox.workloads import deployment, preferring, ready_pods
from tests.support.cluster import disruption_budget

NODE = "workers-1"


@pytest.fixture(params=["old new", "new old"], ids=["upgrade", "rollback"])
def releases(request):
    return tuple(map(request.getfixturevalue, request.param.split()))


@pytest.mark.parametrize("order", ["old new old", "new old new"])
def test_an_open_incident_passes_between_releases_with_no_repeated_action(
    request, fleet, start, seen, wait_for, order
):
    first, second, third = map(request.getfixturevalue, order.split())
    fleet.add_many(2)

    controller = start(first, {"nodes": {"replaceAfter": "1h"}})
    fleet.report_not_ready(NODE, reboot_cures=False)
    wait_for(fleet.actions, "the reboot")
    assert controller.stop() == 0
    rebooted = seen.reaches(NODE, "Rebooting")

    controller = start(second, {"nodes": {"stableAfter": "1h"}})
    replaced = seen.reaches(NODE, "Stabilizing")
    assert controller.stop() == 0

    start(third, {})
    closed = seen.reaches(NODE, "Replaced")

    assert fleet.actions() == [("reboot", NODE), ("replace", NODE)]
    assert [each.metadata.uid for each in seen.incidents()] == [rebooted.metadata.uid]
    assert closed.status.unhealthy_since == rebooted.status.unhealthy_since
    assert [each.outcome for each in closed.status.actions] == ["Accepted", "Accepted"]
    for earlier in (rebooted.status.timeline, replaced.status.timeline):
        assert closed.status.timeline[: len(earlier)] == earlier
    assert [each.id for each in seen.budget.status.ledger] == [
        each.request_id for each in closed.status.actions
    ]


def test_a_machine_that_one_release_fenced_is_started_once_by_the_other(
    cluster, fleet, start, seen, releases
):
    def is_tainted():
        return any(each["key"] == OUT_OF_SERVICE.key for each in seen.node(NODE)["spec"].get("taints", ()))

    first, second = releases
    config = {"nodes": {"fenceAfter": "1s", "rebootAfter": "6s", "replaceAfter": "never"}}
    fleet.add_many(2)
    spec = {"attacher": "example.com", "nodeName": NODE, "source": {"persistentVolumeName": "data"}}
    cluster.client.create(VOLUME_ATTACHMENTS.path(), {"metadata": {"name": "data"}, "spec": spec})

    controller = start(first, config)
    fleet.silence(NODE)
    fenced = seen.reaches(NODE, "Held/Evacuating")
    assert controller.stop() == 0

    start(second, config)
    assert (fleet.actions(), is_tainted()) == ([("poweroff", NODE)], True)
    cluster.client.delete(VOLUME_ATTACHMENTS.path("data"))
    closed = seen.reaches(NODE, "Recovered")
    assert closed.metadata.uid == fenced.metadata.uid
    assert (fleet.actions(), is_tainted()) == ([("poweroff", NODE), ("reboot", NODE)], False)


def test_a_drain_that_one_release_began_is_finished_by_the_other(
    cluster, fleet, start, seen, wait_for, releases
):
    first, second = releases
    config = {
        "nodes": {"conditions": [{"type": "KernelDeadlock"}], "replaceAfter": "1h", "drainTimeout": "2s"}
    }
    fleet.add_many(2)
    fleet.wait_schedulable()
    cluster.client.create(
        DEPLOYMENTS.path(namespace="default"), deployment("web", 1, affinity=preferring(NODE))
    )
    cluster.client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("web", 1))
    wait_for(lambda: list(ready_pods(cluster.client, "web").values()) == [NODE], "the pod")

    controller = start(first, config)
    fleet.report_condition(NODE, "KernelDeadlock")
    blocked = seen.reaches(NODE, "Held/DrainBlocked")
    assert controller.stop() == 0

    start(second, config)
    assert fleet.actions() == []
    cluster.client.delete(DISRUPTION_BUDGETS.path("web", "default"))
    assert seen.reaches(NODE, "Recovered").metadata.uid == blocked.metadata.uid
    assert (fleet.actions(), seen.is_cordoned(NODE)) == ([("reboot", NODE)], False)


def test_a_cordon_a_pause_and_an_approval_of_one_release_are_obeyed_by_the_other(
    fleet, start, seen, releases
):
    first, second = releases
    fault = {"type": "KernelDeadlock", "cordonAfter": "0s"}
    config = {"nodes": {"conditions": [fault], "requireApproval": ["Reboot"], "replaceAfter": "1h"}}
    fleet.add_many(2)

    controller = start(first, config)
    fleet.report_condition(NODE, "KernelDeadlock")
    seen.reaches(NODE, "Held/AwaitingApproval")
    assert seen.is_cordoned(NODE)
    # Without --config, it decides by the policy that the other release's controller shows.
    (planned,) = second.json("-m", "autoheal", "plan", "-o", "json")["nodes"]
    assert (planned["nextAction"], planned["reason"]) == ("Reboot", "AwaitingApproval")
    assert controller.stop() == 0
    first.order("pause", f"node/{NODE}")
    first.order("approve", f"node/{NODE}", "--action", "reboot")

    start(second, config)
    seen.reaches(NODE, "Held/Paused")
    assert fleet.actions() == []
    first.order("resume", f"node/{NODE}")
    seen.reaches(NODE, "Recovered")
    assert (fleet.actions(), seen.is_cordoned(NODE)) == ([("reboot", NODE)], False)
