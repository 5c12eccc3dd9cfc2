"""`explain` names the setting, label, number or other node behind each wait and each hold."""

import pytest

from autoheal.config.model import Config
from autoheal.config.published import MAX_BYTES, published_policy
from autoheal.nodes.forecast import snapshot_of
from autoheal.nodes.questions import GateAnswer
from autoheal.operations.plan import plan
from autoheal.plugin import Rejected
from autoheal.records.base import show_time
from autoheal.records.budget import Pause, Pool
from autoheal.records.holds import show_reason
from tests.diagnosis.looking import all_nodes, explained, snapshot, status_line, text_of
from tests.nodes.helpers import (
    CONTROL_PLANE,
    ZONE_A,
    block_drains,
    edit_account,
    fencing,
    hold,
    raising,
    refusing_simulation,
)
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

GATE = {"name": "ceph", "url": "http://127.0.0.1:1/secret-path", "query": "ceph_health_status != 0"}
ALWAYS = {"kind": "deny", "schedule": "0 0 * * *", "duration": "25h"}


def cause(sim, name, reason, **said):
    (message,) = [each.message for each in explained(sim, name, **said).holds if each.reason == reason]
    return message


def commands(sim, name, **said):
    return {each.command: each.effect for each in explained(sim, name, **said).advice}


def label(sim, name, **labels):
    sim.cloud.host(name).labels |= labels
    sim.edit_node(name, metadata={"labels": labels})


def pause_all(sim):
    sim.edit_budget(lambda budget: budget.replace(spec=budget.spec.replace(pause=Pause())))


def killed(config=None, minutes=16, **options):
    sim = Simulation(config, **options)
    sim.kill("n1")
    sim.run(minutes * MINUTE)
    return sim


def test_a_never_that_wins_over_an_inherited_entry_names_its_override():
    conditions = [{"type": "BadGpu", "rebootAfter": "2h", "replaceAfter": "3h"}]
    overrides = [{"selector": "", "replaceAfter": "never"}]
    sim = Simulation({"nodes": {"conditions": conditions, "overrides": overrides}})
    sim.cloud.set_condition("n1", "BadGpu", "True")
    sim.run(MINUTE)
    waits = {each.key: (each.value, each.source) for each in explained(sim, "n1").waits}
    assert waits["rebootAfter"] == ("2h", "nodes.conditions[0]")
    assert waits["replaceAfter"] == ("never", "nodes.overrides[0]")


def test_each_wait_names_the_override_or_entry_that_sets_it_and_the_label_that_chose_it():
    silent = {"type": "Ready", "status": "Unknown", "rebootAfter": "6h"}
    overrides = [
        {"selector": "spot=true", "rebootAfter": "never"},
        {"selector": "gpu,!trial", "replaceAfter": "12h", "conditions": [{"type": "KernelDeadlock"}, silent]},
        {"selector": "gpu", "stableAfter": "1h"},
    ]
    sim = Simulation({"nodes": {"drainTimeout": "5m", "overrides": overrides}})
    label(sim, "n1", gpu="a100")
    sim.kill("n1")
    sim.run(MINUTE)
    found = explained(sim, "n1")
    waits = {each.key: (each.value, each.source) for each in found.waits}
    assert waits["rebootAfter"] == ("6h", "nodes.overrides[1].conditions[1]")
    assert waits["replaceAfter"] == ("12h", "nodes.overrides[1]")
    assert waits["drainTimeout"] == ("5m", "nodes")
    assert waits["stableAfter"] == ("10m", "default")
    assert "fenceAfter" not in waits
    assert "Reboot in 5h59m" in text_of(found)
    assert '"gpu,!trial", because it has the label gpu=a100 and no label trial' in text_of(found)
    assert {each.source for each in explained(sim, "n2").waits} == {"nodes", "default"}


def test_a_node_outside_the_selector_is_told_the_selector_and_its_own_label():
    sim = Simulation({"nodes": {"selector": "repair=yes,tier"}})
    label(sim, "n1", repair="no", tier="web")
    assert '"repair=yes,tier", because it has the label repair=no.' in explained(sim, "n1").summary
    assert "no label repair and no label tier" in explained(sim, "n2").summary


def test_an_outage_names_its_nodes_also_the_deleted_ones_its_threshold_its_end_and_the_probe():
    sim = Simulation(nodes=18)
    for name in ("n4", "n7"):
        sim.kill(name)
        sim.run(MINUTE)
        sim.cloud.delete_node(sim.cloud.host(name))
    sim.kill("n1")
    sim.run(MINUTE)
    (outage,) = sim.budget.status.outages
    message = cause(sim, "n1", "Outage")
    for said in (message, sim.budget.status.timeline[-1].message):
        assert "3 of 6 nodes in zone a are unhealthy or were deleted. Unhealthy now: n1." in said
        assert "with no new node in their place: n4, n7." in said
    assert "3 nodes (nodes.outage.minNodes), if they are at least 50% (nodes.outage.share)" in message
    assert "ends 5m (nodes.outage.cooldown) after 1 of them has recovered" in message
    assert f"From {show_time(outage.since + HOUR)}, one node may be rebooted as a probe" in message
    assert "At that time, 3 of 6" in cause(sim, "n1", "Outage", policy=None)


@pytest.mark.parametrize("dead", [5, 7, 9])
def test_an_outage_ends_after_exactly_as_many_recoveries_as_were_named(dead):
    sim, names = Simulation(nodes=30), [f"n{1 + 3 * index}" for index in range(dead)]
    sim.kill(*names)
    sim.run(MINUTE)
    assert f"after {dead - 4} of them" in cause(sim, "n1", "Outage")
    for name in names[4:]:
        assert sim.budget.status.outages[0].until is None
        sim.recover(name)
        sim.run(SECOND)
    assert "has ended" in cause(sim, "n1", "Outage")


def test_the_last_probe_of_an_outage_is_named():
    sim = Simulation()
    sim.kill(*ZONE_A)
    sim.run(HOUR + MINUTE)
    (call,) = sim.cloud.calls
    assert f"The last probe, {call.node}, has not recovered" in cause(sim, "n10", "Outage")


HOLDS_BEFORE_DUE = {
    "Outage": ({}, lambda sim: sim.kill(*ZONE_A)),
    "Paused": ({}, pause_all),
    "NodeHold": ({}, lambda sim: sim.edit_node("n1", **hold("true"))),
    "Cordoned": ({}, lambda sim: sim.edit_node("n1", spec={"unschedulable": True})),
    "ControlPlane": ({}, lambda sim: label(sim, "n1", **CONTROL_PLANE)),
    "Window": ({"windows": [ALWAYS]}, id),
    "AwaitingApproval": ({"requireApproval": ["Reboot"]}, id),
}


@pytest.mark.parametrize("reason", HOLDS_BEFORE_DUE)
def test_a_step_that_will_be_held_is_not_announced_as_if_it_would_come(reason):
    nodes, bring_about = HOLDS_BEFORE_DUE[reason]
    sim = killed({"nodes": nodes}, minutes=1)
    bring_about(sim)
    sim.run(MINUTE)
    assert status_line(sim, "node/n1 ").endswith(
        f"Reboot in 13m, but it will be held ({show_reason(reason)})"
    )
    assert cause(sim, "n1", reason)
    sim.run(14 * MINUTE)
    assert (sim.state("n1"), sim.incident("n1").status.expected_hold) == (f"Held/{reason}", None)


def test_a_hold_that_ends_in_time_is_not_expected_and_does_not_hide_a_later_one():
    sim = killed(minutes=1)
    sim.edit_node("n1", **hold(show_time(sim.now + 5 * MINUTE)))
    sim.run(MINUTE)
    assert status_line(sim, "node/n1 ").endswith("Reboot in 13m")
    sim.edit_node("n1", spec={"unschedulable": True})
    sim.run(SECOND)
    assert sim.incident("n1").status.expected_hold == "Cordoned"


def test_an_exhausted_budget_gives_its_numbers_and_who_spent_it():
    sim = Simulation({"budget": {"limit": 5}}, nodes=30)
    for name in ("n2", "n3", "n1"):
        sim.kill(name)
        sim.run(SECOND)
    sim.run(16 * MINUTE)
    message = cause(sim, "n1", "BudgetExhausted")
    assert "costs 2 points" in message
    assert "4 of 5 points (budget.limit) were spent in the last 1h" in message
    assert "2 on node/n2, 2 on node/n3" in message
    assert status_line(sim, "Budget").endswith("4 of 5 points spent: 4 on nodes, 0 on apps")


def test_a_stopped_pool_names_the_failed_replacements_and_a_busy_one_those_under_way():
    sim = Simulation({"nodes": {"rebootAfter": "never", "maxReplacing": 1}}, nodes=30)
    sim.cloud.before_call = raising(Rejected("no"), Rejected("no"))
    for name in ("n2", "n3", "n1"):
        sim.kill(name)
        sim.run(MINUTE)
    sim.run(30 * MINUTE)
    assert "failed in pool workers: node/n2, node/n3." in cause(sim, "n1", "PoolStopped")

    sim = Simulation({"nodes": {"rebootAfter": "never", "maxReplacing": 1}}, nodes=30)
    for name in ("n2", "n1"):
        sim.kill(name)
        sim.run(SECOND)
    sim.run(30 * MINUTE)
    assert "maxReplacing allows (1). Being replaced in this pool: node/n2." in cause(sim, "n1", "PoolBusy")


def test_an_open_breaker_names_the_failures_that_opened_it():
    message = cause(refusing_simulation(), "p6", "BreakerOpen")
    assert "node/p0, node/p1, node/p2" in message
    assert "3 failed repairs (budget.breaker.failures)" in message


def test_the_holds_that_only_the_controller_can_find_come_from_its_record():
    sim = Simulation({"nodes": {"gates": [GATE]}})
    sim.ask_gate = lambda gate: GateAnswer({"": ("ceph_health_status",)})
    sim.kill("n1")
    sim.run(16 * MINUTE)
    assert "returns ceph_health_status. The query of the gate ceph is `ceph_health" in cause(
        sim, "n1", "Gate"
    )

    sim = Simulation()
    sim.cloud.describe = lambda node: None
    sim.kill("n1")
    sim.run(16 * MINUTE)
    said = {"pod": "autoheal-0", "configFile": "/etc/autoheal/config.yaml"}
    assert f"whose providerID is {sim.node('n1')['spec']['providerID']}" in cause(sim, "n1", "NoProvider")
    assert list(commands(sim, "n1", **said)) == [
        "kubectl -n autoheal exec autoheal-0 -- autoheal check --config /etc/autoheal/config.yaml"
    ]


def test_a_remedy_names_the_holds_that_it_would_leave():
    sim = killed({"nodes": {"requireApproval": ["Reboot"]}})
    assert commands(sim, "n1")["autoheal approve node/n1 --action reboot"] == "approves the reboot"
    sim.kill(*ZONE_A)
    pause_all(sim)
    sim.run(MINUTE)
    effects = commands(sim, "n1")
    assert effects["autoheal resume"].endswith("would remain (Outage, AwaitingApproval)")
    assert effects["autoheal approve node/n1 --action reboot"].endswith(
        "would remain (Paused by a person, Outage)"
    )


def test_no_request_is_offered_that_would_be_declined():
    sim = killed({"providers": []}, minutes=1)
    sim.kill(*ZONE_A)
    sim.run(16 * MINUTE)
    assert sim.state("n1") == "Held/Outage"
    assert list(commands(sim, "n1")) == ["autoheal status"]


def test_a_replacement_that_the_config_leaves_out_is_called_that_and_comes_with_commands():
    sim = killed({"nodes": {"replaceAfter": "never"}}, minutes=20)
    assert not explained(sim, "n1").holds
    sim.run(15 * MINUTE)
    found = explained(sim, "n1")
    assert found.summary.startswith("Held. No step is left, because replaceAfter is never.")
    assert "CannotReplace" not in text_of(found) + status_line(sim, "node/n1 ")
    assert found.incidents[0].reason == "CannotReplace"
    assert [each.command.split(" node/n1")[1] for each in found.advice] == [
        " --action reboot",
        " --action replace",
        "",
    ]


def test_with_no_controller_there_is_no_countdown_and_no_request_is_offered():
    sim = killed(minutes=1)
    sim.stop()
    assert "autoheal is not running" in status_line(sim, "Mode")
    assert status_line(sim, "node/n1 ").endswith("Reboot, but only once autoheal runs again")
    found = explained(sim, "n1")
    assert (found.running, found.advice) == (False, ())
    assert "Reboot in" not in text_of(found)


def test_a_plan_with_the_published_policy_agrees_with_the_controller():
    overrides = [
        {"selector": "kind=slow", "rebootAfter": "6h", "replaceAfter": "never"},
        {"selector": "kind=gated", "gates": [GATE]},
        {"selector": "kind=frozen", "windows": [ALWAYS]},
    ]
    sim = Simulation(
        {"nodes": {"conditions": [{"type": "KernelDeadlock"}], "overrides": overrides}}, nodes=60
    )
    sim.ask_gate = lambda gate: GateAnswer({}, "it is down")
    for name, kind in {"n1": "slow", "n2": "gated", "n3": "frozen"}.items():
        label(sim, name, kind=kind)
    sim.cloud.host("n4").described = {"can_replace": False}
    sim.cloud.add_pod("job", "n5", annotations={"autoheal.dev/hold": "true"})
    block_drains(sim, "n6")
    sim.kill("n1", "n2", "n3", "n4", "n5")
    reasons = set()
    for _ in range(8):
        sim.run(5 * MINUTE + SECOND)
        seen = snapshot(sim)
        cluster = snapshot_of(seen.config, sim.now, all_nodes(sim, seen), sim.incidents(), sim.budget)
        for planned in plan(cluster, None):
            status = sim.incident(planned.node.name).status
            assert (planned.action, planned.due) == (status.next_action, status.next_action_at)
            if status.phase == "Held" or status.expected_hold:
                assert planned.hold.reason == (status.reason or status.expected_hold)
                reasons.add(planned.hold.reason)
    assert reasons == {"Gate", "Window", "CannotReplace", "PodHold", "DrainBlocked"}


def test_the_published_policy_has_no_secret_and_no_address():
    gate = GATE | {"tokenFile": "/secret/token", "caFile": "/secret/ca", "nodeLabel": "host"}
    config = {
        "nodes": {"gates": [gate], "overrides": [{"selector": "a", "gates": [gate]}]},
        "providers": [{"driver": "webhook", "settings": {"url": "https://secret"}}],
        "notifications": [{"urlFile": "/secret/slack"}],
        "apps": {"kubeconfig": "/secret/kubeconfig"},
    }
    policy = published_policy(Config.model_validate(config))
    assert "secret" not in str(policy)
    (published,) = Config.model_validate(policy).nodes.overrides[0].gates
    assert (published.query, published.node_label) == (GATE["query"], "host")


@pytest.mark.parametrize("policy", [None, {"nodes": {"keyOfALaterVersion": 1}}])
def test_without_a_policy_that_it_can_read_explain_shows_no_waits_and_still_the_hold(policy):
    found = explained(killed({"nodes": {"windows": [ALWAYS]}}), "n1", policy=policy)
    assert (found.waits, [each.reason for each in found.holds]) == ((), ["Window"])


def test_a_policy_that_is_too_large_for_the_lease_is_not_published():
    overrides = [{"selector": f"rack={number}"} for number in range(MAX_BYTES // 20)]
    assert published_policy(Config.model_validate({"nodes": {"overrides": overrides}})) is None


def test_what_is_announced_for_an_outage_a_fence_and_a_config_with_no_provider():
    sim = Simulation({"nodes": {"rebootAfter": "2h", "replaceAfter": "3h"}})
    sim.kill(*ZONE_A)
    sim.run(90 * MINUTE)  # the probe is due, but only one node will be it
    assert {sim.incident(name).status.expected_hold for name in ZONE_A} == {"Outage"}

    sim, announced = fencing(), set()
    sim.store.observers.append(lambda *_: announced.update(it.status.expected_hold for it in sim.incidents()))
    sim.kill("n1")
    sim.run(10 * MINUTE)
    assert (sim.actions(), announced) == (["fence n1"], {None})

    assert killed({"providers": []}, minutes=1).incident("n1").status.expected_hold == "NoProvider"


def test_no_probe_is_promised_where_no_node_may_be_rebooted():
    sim = Simulation({"nodes": {"rebootAfter": "never"}})
    sim.kill(*ZONE_A)
    sim.run(2 * HOUR)
    assert "No node is rebooted as a probe" in cause(sim, "n1", "Outage")


def test_a_node_that_is_in_line_for_the_budget_names_those_ahead_and_has_no_end_time():
    sim = Simulation({"budget": {"limit": 5}}, nodes=60)
    for name in ("n2", "n3", "n4", "n1"):
        sim.kill(name)
        sim.run(SECOND)
    sim.run(16 * MINUTE)
    (first,), (second,) = explained(sim, "n4").holds, explained(sim, "n1").holds
    assert (bool(first.until), second.until) == (True, None)
    assert second.message.endswith("Ahead of it in line: node/n4.")


def test_a_stopped_pool_is_not_said_to_hold_a_reboot():
    sim = killed(minutes=1)
    edit_account(sim, pools=(Pool(name="workers", failures=2, stopped_at=sim.now),))
    pause_all(sim)
    sim.run(15 * MINUTE)
    assert commands(sim, "n1")["autoheal resume"] == "ends the pause"


@pytest.mark.parametrize(
    ("config", "dead"), [({"providers": []}, ["n1"]), ({"nodes": {"controlPlane": "Reboot"}}, ZONE_A)]
)
def test_of_several_holds_a_plan_names_the_same_as_the_controller(config, dead):
    sim = Simulation(config)
    for name in ZONE_A[:3] if len(dead) > 1 else ():
        label(sim, name, **CONTROL_PLANE)
    sim.kill(*dead)
    sim.run(16 * MINUTE)
    seen = snapshot(sim)
    planned = plan(seen.as_controller_sees(all_nodes(sim, seen)), None)
    assert [each.hold.reason for each in planned] == [sim.incident(name).status.reason for name in dead]
