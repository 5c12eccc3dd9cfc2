"""A power-off that loses the machine or its disks meets every hold and limit of a replacement."""

import pytest

from autoheal.budget import pools
from autoheal.nodes.questions import GateAnswer
from autoheal.records.actions import Action
from tests.diagnosis.looking import explained
from tests.nodes.helpers import CONTROL_PLANE, approve, ask_for_repair, fencing
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.support.volumes import volume

LOSS = "its group terminates a stopped instance"
ONLY_REPLACE = {"steps": ["Replace"]}


def destructive(**nodes):
    sim = fencing({"nodes": nodes})
    for host in sim.cloud.hosts.values():
        host.described = {"power_off_destroys": LOSS}
    return sim


def test_with_no_hold_it_goes_ahead_and_costs_what_a_replacement_does():
    sim = destructive()
    sim.kill("n1")
    sim.run(3 * MINUTE)
    assert (sim.actions(), sim.budget.status.spent.nodes) == (["fence n1"], 4)
    assert any(LOSS in each.message for each in sim.incident("n1").status.timeline)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ({"requireApproval": ["Replace"]}, "AwaitingApproval"),
        (
            {"windows": [{"kind": "deny", "schedule": "* * * * *", "duration": "1h", **ONLY_REPLACE}]},
            "Window",
        ),
        ({"gates": [{"name": "ceph", "url": "http://127.0.0.1:1", "query": "up", **ONLY_REPLACE}]}, "Gate"),
        ({}, "PoolStopped"),
    ],
)
def test_a_hold_of_replacements_holds_it_and_the_reboot_still_comes(nodes, reason):
    sim = destructive(**nodes)
    sim.ask_gate = lambda gate: GateAnswer({}, "it is down")
    if reason == "PoolStopped":
        sim.edit_budget(lambda it: it.with_account(pools.stop(it.status, "workers", None, sim.now), False))
    sim.hang("n1")
    sim.run(10 * MINUTE)
    assert (sim.state("n1"), LOSS in sim.incident("n1").status.message) == (f"Held/{reason}", True)
    assert reason in [each.reason for each in explained(sim, "n1").holds]
    sim.run(6 * MINUTE)
    assert sim.actions() == ["reboot n1"]


def test_local_data_needs_the_approval_of_a_replacement():
    sim = destructive()
    sim.edit_node("n1", metadata={"labels": {"disk": "n1"}})
    sim.store.put(
        "persistentvolumes", volume("db", {"matchExpressions": [{"key": "disk", "operator": "Exists"}]})
    )
    sim.kill("n1")
    sim.run(5 * MINUTE)
    assert (sim.actions(), sim.incident("n1").status.needs_approval) == ([], "Replace")
    approve(sim, "n1", Action.REPLACE)
    sim.run(MINUTE)
    assert sim.actions() == ["fence n1"]


@pytest.mark.parametrize(
    ("limit", "reason"), [({"maxReplacing": 1}, "PoolBusy"), ({"maxReplacementsPerDay": 1}, "PoolStopped")]
)
def test_it_counts_toward_the_limits(limit, reason):
    sim = destructive(**limit)
    sim.kill("n1", "n2")
    sim.run(10 * MINUTE)
    assert (sim.actions(), sim.state("n2")) == (["fence n1"], f"Held/{reason}")
    sim.run(6 * MINUTE)
    assert sim.actions("n2") == ["reboot n2"]


def test_it_is_skipped_under_replace_after_never_also_if_a_person_asks():
    sim = destructive(replaceAfter="never")
    sim.kill("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(HOUR)
    told = {each.event: each.message for each in sim.incident("n1").status.timeline}
    assert (sim.actions(), LOSS in told["FenceSkipped"], LOSS in told["RepairDeclined"]) == (
        ["reboot n1"],
        True,
        True,
    )


def test_a_person_who_asks_for_a_fence_has_not_asked_for_a_replacement():
    sim = destructive()
    sim.kill("n1")
    sim.run(MINUTE)
    ask_for_repair(sim, "n1", Action.FENCE)
    sim.run(30 * SECOND)
    assert (sim.actions(), "RepairDeclined" in sim.events("n1")) == ([], True)


@pytest.mark.parametrize("refills", [True, False])
def test_once_its_group_has_taken_the_machine_it_is_verified_as_a_replacement(refills):
    def terminate(call):
        host = sim.cloud.hosts[call.request.machine.id]
        sim.after(MINUTE, lambda: sim.cloud.delete_node(host))
        if refills:
            sim.after(5 * MINUTE, sim.cloud.add)

    sim = destructive(maxReplacing=1)
    sim.cloud.after_call = lambda call: call.action == "fence" and terminate(call)
    sim.kill("n1", "n2")
    sim.run(12 * MINUTE)
    assert (sim.actions(), sim.state("n2")) == (["fence n1"], "Held/PoolBusy")
    sim.run(12 * MINUTE)
    assert (sim.state("n1"), "MachineLeftOff" in sim.events("n1")) == (
        "Replaced" if refills else "Failed/ReplaceTimeout",
        False,
    )
    assert [each.failures for each in sim.budget.status.pools] == ([] if refills else [1])


def test_it_is_skipped_on_the_control_plane():
    sim = destructive(controlPlane="Reboot")
    for name in ("n1", "n2", "n3"):
        sim.edit_node(name, metadata={"labels": CONTROL_PLANE})
    sim.hang("n1")
    sim.run(HOUR)
    assert sim.actions() == ["reboot n1"]


def test_a_machine_that_is_off_already_is_fenced_as_usual():
    sim = destructive(replaceAfter="never")
    sim.cloud.switch_off("n1")
    sim.run(3 * MINUTE)
    assert "NodeFenced" in sim.events("n1")
