"""Only a different machine that can run pods is a successor, and a pool that yields none stops."""

import pytest

from autoheal.plugin import Rejected
from autoheal.records.actions import Action
from autoheal.records.budget import Pool
from autoheal.records.incident import Dismissal, Repair
from tests.nodes.helpers import ask_for_repair, edit_account, raising
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.cloud import STARTUP_TAINT
from tests.simulation.simulation import Simulation

NO_REBOOT = {"nodes": {"rebootAfter": "never"}}


def replacements(sim):
    return [call.node for call in sim.cloud.calls if call.action == "replace"]


def stopped_pools(sim):
    return [pool.name for pool in sim.budget.status.pools if pool.stopped_at]


@pytest.mark.parametrize("on_demand", [False, True])
@pytest.mark.parametrize("image", ["never Ready", "dies young"])
def test_a_pool_that_yields_only_bad_machines_stops_whether_or_not_it_refills(image, on_demand):
    sim = Simulation()
    sim.cloud.image, sim.cloud.on_demand, sim.cloud.deletes_nodes = image, on_demand, True
    sim.kill("n1")
    sim.run(DAY)
    assert len(replacements(sim)) == 2 + on_demand  # on demand, the first is taken on trust
    assert stopped_pools(sim) == ["workers"]
    assert [each.spec.node.name for each in sim.incidents() if each.status.phase == "Replaced"] == (
        ["n1"] * on_demand
    )


@pytest.mark.parametrize("on_demand", [False, True])
def test_replacing_a_node_that_never_became_ready_counts_against_its_pool_until_a_good_one_joins(on_demand):
    sim = Simulation()
    sim.cloud.on_demand = on_demand
    sim.cloud.add("new", fault="False").reboot_cures = False
    sim.run(31 * MINUTE)
    assert [pool.failures for pool in sim.budget.status.pools] == [1]
    sim.run(15 * MINUTE)
    assert (sim.state("new"), sim.budget.status.pools) == ("Replaced", ())


def test_one_replacement_counts_against_its_pool_only_once():
    sim = Simulation()
    sim.cloud.successors = "never"
    sim.cloud.add("new", fault="False").reboot_cures = False
    sim.run(2 * HOUR)
    assert (sim.state("new"), [pool.failures for pool in sim.budget.status.pools]) == (
        "Failed/ReplaceTimeout",
        [1],
    )


def test_an_on_demand_pool_may_add_the_successor_before_it_is_asked():
    sim = Simulation()
    sim.cloud.on_demand, sim.cloud.successors = True, "never"
    sim.cloud.add("new", fault="False").reboot_cures = False
    sim.run(6 * MINUTE)
    sim.cloud.add("next")
    sim.run(HOUR)
    assert (sim.state("new"), sim.incident("new").status.successor.name) == ("Replaced", "next")


def test_a_doomed_machine_that_comes_back_from_our_reboot_is_not_its_own_successor():
    sim = Simulation()
    sim.cloud.destroy_delay = 14 * MINUTE
    sim.kill("n1")
    sim.run(31 * MINUTE)
    sim.recover("n1")
    sim.run(12 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Replacing", True)
    assert "nothing shows that it is a different machine" in sim.incident("n1").status.message
    sim.run(HOUR)
    assert (sim.state("n1"), sim.incident("n1").status.successor.name) == ("Replaced", "n13")
    assert sim.events("n1").count("SuccessorJoined") == 1


def test_a_persons_reboot_after_a_failed_replacement_is_a_recovery_and_no_replacement():
    sim = Simulation(NO_REBOOT)
    sim.cloud.destroy_delay = DAY
    sim.hang("n1")
    sim.run(HOUR)
    sim.edit_incident("n1", repair=Repair(action=Action.REBOOT, at=sim.now))
    sim.run(15 * MINUTE)
    assert (sim.state("n1"), [pool.failures for pool in sim.budget.status.pools]) == ("Recovered", [1])


@pytest.mark.parametrize("provider_id", [None, ""])
def test_the_old_machine_that_registers_again_is_no_successor(provider_id):
    sim = Simulation(NO_REBOOT)
    sim.cloud.destroy_delay = DAY
    sim.kill("n1")
    sim.run(31 * MINUTE)
    host = sim.cloud.host("n1")
    sim.cloud.delete_node(host)
    host.fault, host.boots = "", 1
    sim.cloud.register(host)
    if provider_id is not None:  # its cloud controller has not set one yet
        sim.edit_node("n1", spec={"providerID": provider_id})
    sim.run(HOUR)
    assert sim.state("n1") == "Failed/ReplaceTimeout"


def test_a_new_machine_with_the_old_name_and_provider_id_is_a_successor_once_its_driver_says_so():
    sim = Simulation(NO_REBOOT)
    sim.cloud.destroy_delay = DAY
    sim.kill("n1")
    sim.run(31 * MINUTE)
    host = sim.cloud.host("n1")
    sim.cloud.delete_node(host)
    host.fault, host.boots, host.described = "", 1, {"id": "another"}
    sim.cloud.register(host)
    sim.run(15 * MINUTE)
    assert sim.state("n1") == "Replaced"


@pytest.mark.parametrize(
    "key",
    [
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cluster.x-k8s.io/uninitialized",
        "ebs.csi.aws.com/agent-not-ready",
        "node.gardener.cloud/critical-components-not-ready",
        "node.kubernetes.io/network-unavailable",
        "karpenter.sh/unregistered",
        "readiness.k8s.io/gpu",
        "startup-taint.cluster-autoscaler.kubernetes.io/agent",
    ],
)
def test_a_node_with_a_startup_taint_is_no_successor_until_it_has_been_without_for_stable_after(key):
    sim = Simulation()
    sim.cloud.successors = "never"
    sim.kill("n1")
    sim.run(33 * MINUTE)
    sim.cloud.add("new")
    sim.edit_node("new", spec={"taints": [{"key": key, "effect": "NoSchedule"}]})
    sim.run(HOUR)
    assert sim.state("n1") == "Failed/ReplaceTimeout"
    assert f"its taint {key} keeps pods off it" in sim.incident("n1").status.message
    sim.edit_node("new", spec={"taints": None})
    sim.run(10 * MINUTE - SECOND)
    assert sim.state("n1") == "Stabilizing"
    sim.run(2 * SECOND)
    assert sim.state("n1") == "Replaced"


@pytest.mark.parametrize(
    "taint",
    [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}, {**STARTUP_TAINT, "effect": "PreferNoSchedule"}],
)
def test_other_taints_do_not_spoil_a_successor(taint):
    sim = Simulation()
    sim.kill("n1")
    sim.run(34 * MINUTE)
    sim.edit_node("n13", spec={"taints": [taint]})
    sim.run(10 * MINUTE)
    assert sim.state("n1") == "Replaced"


def test_a_successor_whose_startup_taint_comes_back_is_no_success():
    sim = Simulation()
    sim.kill("n1")
    sim.run(36 * MINUTE)
    sim.edit_node("n13", spec={"taints": [STARTUP_TAINT]})
    sim.run(HOUR)
    assert sim.state("n1") == "Failed/ReplaceTimeout"


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        ("farm-x7k2p", "farm-q9z4w", "Replaced"),
        ("farm-5d8f7c9b64", "farm-q9z4w", "Replaced"),
        ("f" * 58 + "x7k2p", "f" * 58 + "q9z4w", "Replaced"),
        ("farm-x7k2p", "farm-gpu-q9z4w", "Failed/ReplaceTimeout"),
    ],
)
def test_a_successor_may_join_a_newer_machine_set_of_the_same_deployment(old, new, state):
    def add(name, machine_set):
        owner = {"cluster.x-k8s.io/owner-name": machine_set, "cluster.x-k8s.io/owner-kind": "MachineSet"}
        sim.cloud.add(name, pool=None, annotations=owner)

    sim = Simulation()
    sim.cloud.successors = "never"
    add("old", old)
    sim.run(HOUR)
    sim.kill("old")
    sim.run(33 * MINUTE)
    add("new", new)
    sim.run(HOUR)
    assert sim.state("old") == state


def test_successors_that_join_late_lift_the_stop_and_close_the_breaker():
    sim = Simulation({"budget": {"breaker": {"cooldown": "3h"}}}, nodes=30)
    sim.cloud.join_delay = 25 * MINUTE
    sim.kill("n1", "n2", "n3")
    sim.run(HOUR)
    assert (stopped_pools(sim), sim.budget.status.breaker.state) == (["workers"], "Open")
    sim.run(10 * MINUTE)
    assert (stopped_pools(sim), sim.budget.status.breaker.state) == ([], "Closed")


@pytest.mark.parametrize("error", [-HOUR, HOUR])
@pytest.mark.parametrize("successors", ["join", "never"])
def test_the_controllers_clock_plays_no_part_in_finding_a_successor(error, successors):
    sim = Simulation(start=False)
    sim.clock_error, sim.cloud.successors, sim.cloud.deletes_nodes = error, successors, True
    sim.start()
    sim.run(MINUTE)
    sim.kill("n1")
    sim.run(29 * MINUTE)
    sim.cloud.add("older")
    sim.run(HOUR)
    successor = sim.incident("n1").status.successor
    assert (successor and successor.name) == ("n14" if successors == "join" else None)


def replaced_with_no_successor_yet(*names, **config):
    sim = Simulation({"nodes": {"rebootAfter": "never", "maxReplacing": 3, **config}})
    sim.cloud.successors = "never"
    sim.kill(*names)
    sim.run(32 * MINUTE)
    return sim


def test_a_node_with_another_provider_id_needs_no_word_from_the_driver():
    sim = Simulation(NO_REBOOT)
    sim.cloud.deletes_nodes = True
    sim.cloud.after_call = lambda call: setattr(sim.cloud, "before_describe", raising(*[OSError()] * 99))
    sim.cloud.successors = "same name"
    sim.kill("n1")
    sim.run(44 * MINUTE)
    assert sim.state("n1") == "Replaced"


@pytest.mark.parametrize(("boots", "ready_for"), [(1, 50 * SECOND), (0, 5 * MINUTE)])
def test_a_node_that_outlives_its_machine_is_not_its_own_successor(boots, ready_for):
    sim = Simulation(NO_REBOOT)
    sim.cloud.destroy_delay = DAY
    sim.kill("n1")
    sim.run(30 * MINUTE + 10 * SECOND)
    host = sim.cloud.host("n1")
    host.boots = boots
    sim.recover("n1")
    host.gone = True
    sim.run(ready_for)
    assert (sim.incident("n1").status.successor, sim.is_cordoned("n1")) == (None, True)


def test_a_node_that_a_new_machine_adopts_is_uncordoned_before_its_incident_closes():
    sim = Simulation(NO_REBOOT)
    sim.cloud.successors = "same Node"
    sim.kill("n1")
    sim.run(35 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Stabilizing", False)


def test_the_drivers_word_on_the_first_machine_proves_nothing_for_a_second_replacement():
    sim = Simulation(NO_REBOOT)
    sim.cloud.successors = "same Node"
    sim.kill("n1")
    sim.run(35 * MINUTE)
    sim.cloud.destroy_delay = DAY
    ask_for_repair(sim, "n1", Action.REPLACE)
    sim.run(MINUTE)
    sim.cloud.host("n1").boots += 1
    sim.recover("n1")
    sim.run(15 * MINUTE)
    assert (replacements(sim), sim.state("n1")) == (["n1", "n1"], "Replacing")


@pytest.mark.parametrize("pool", ["workers", "another"])
def test_a_namesake_is_the_successor_of_its_own_incident_in_any_pool(pool):
    sim = replaced_with_no_successor_yet("n1", "n2")
    sim.cloud.add("n2", pool=pool)
    sim.run(11 * MINUTE)
    assert (sim.state("n1"), sim.state("n2")) == ("Replacing", "Replaced")


@pytest.mark.parametrize("other", ["in another pool", "dismissed", "has a successor"])
def test_a_failed_incident_yields_a_new_node_only_to_one_that_awaits_it(other):
    sim = replaced_with_no_successor_yet("n1")
    sim.cloud.add("other", pool="another" if other == "in another pool" else "workers", fault="Unknown")
    sim.run(32 * MINUTE)
    if other == "dismissed":
        sim.edit_incident("other", dismissal=Dismissal(at=sim.now))
    elif other == "has a successor":
        sim.cloud.add("its-own")
    sim.run(SECOND)
    sim.cloud.add("late")
    sim.run(SECOND)
    assert sim.incident("n1").status.successor.name == "late"


def test_a_replacement_that_the_last_release_requested_finds_its_successor():
    sim = replaced_with_no_successor_yet("n1")
    incident = sim.incident("n1")
    (attempt,) = incident.status.actions
    status = incident.status.replace(
        actions=(attempt.replace(newest_node_created=None, refills=False),), never_ready=True
    )
    spec = incident.spec.replace(node=incident.spec.node.replace(created=None))
    sim.store.put("nodeincidents", incident.replace(spec=spec, status=status).to_json())
    sim.cloud.add("new")
    sim.run(11 * MINUTE)
    assert sim.incident("n1").status.message.startswith("Replaced by new")


def test_a_replacement_that_is_refused_after_a_wait_does_not_count_against_the_pool():
    def refuse_slowly(call):
        sim.replicas[0].busy = False  # the loop goes on while the worker waits
        sim.run(SECOND)
        raise Rejected("slow down", retryable=True)

    sim = Simulation(NO_REBOOT)
    sim.cloud.before_call = refuse_slowly
    sim.cloud.add("new", fault="False")
    sim.run(32 * MINUTE)
    assert (sim.events("new").count("ReplaceRefused"), sim.budget.status.pools) == (3, ())


def test_a_successor_that_is_deleted_fails_the_incident():
    sim = Simulation()
    sim.kill("n1")
    sim.run(36 * MINUTE)
    sim.cloud.delete_node(sim.cloud.host("n13"))
    sim.run(SECOND)
    assert sim.state("n1") == "Failed/SuccessorFailed"


def test_a_successor_that_another_tool_has_only_marked_must_still_stay_healthy():
    sim = Simulation()
    sim.kill("n1")
    sim.run(36 * MINUTE)
    sim.edit_node("n13", spec={"taints": [{"key": "karpenter.sh/disrupted"}]})
    sim.run(MINUTE)
    assert sim.state("n1") == "Stabilizing"
    sim.kill("n13")
    sim.run(2 * MINUTE)
    assert sim.state("n1") == "Replaced"


@pytest.mark.parametrize(("minutes", "fails"), [(24, False), (30, True)])
def test_a_successor_may_blink_but_not_for_ever(minutes, fails):
    sim = Simulation()
    sim.kill("n1")
    sim.run(34 * MINUTE)
    for _ in range(minutes):
        sim.kill("n13")
        sim.run(20 * SECOND)
        sim.recover("n13")
        sim.run(40 * SECOND)
    assert ("RepairFailed" in sim.events("n1")) == fails


@pytest.mark.parametrize("joined", [30, 34])
def test_after_an_api_outage_a_successor_gets_time_to_speak(joined):
    sim = Simulation(NO_REBOOT, nodes=2)
    sim.kill("n1")
    sim.run(joined * MINUTE + 10 * SECOND)
    sim.api_outage(HOUR)
    sim.run(2 * HOUR)
    assert (sim.state("n1"), "RepairFailed" in sim.events("n1")) == ("Replaced", False)


def test_a_machine_that_adopts_the_node_late_makes_the_incident_replaced_and_not_recovered():
    sim = Simulation(NO_REBOOT)
    sim.cloud.successors, sim.cloud.destroy_delay = "same Node", 30 * MINUTE
    sim.kill("n1")
    sim.run(2 * HOUR)
    assert ("RepairFailed" in sim.events("n1"), sim.state("n1"), sim.budget.status.pools) == (
        True,
        "Replaced",
        (),
    )


def test_an_on_demand_pool_whose_new_nodes_keep_a_startup_taint_stops():
    sim = Simulation()
    sim.cloud.on_demand, sim.cloud.image = True, "tainted"
    for name in ("n1", "n2", "n3", "n4"):
        sim.kill(name)
        sim.run(2 * HOUR)
    assert (replacements(sim), stopped_pools(sim)) == (["n1", "n2", "n3"], ["workers"])


def test_a_good_successor_that_is_scaled_down_still_takes_back_the_failure():
    sim = Simulation()
    sim.cloud.add("new", fault="False").reboot_cures = False
    sim.run(36 * MINUTE)
    sim.edit_node("n14", spec={"taints": [{"key": "karpenter.sh/disrupted"}]})
    sim.run(SECOND)
    sim.cloud.delete_node(sim.cloud.host("n14"))
    sim.run(SECOND)
    assert (sim.state("new"), sim.budget.status.pools) == ("Replaced", ())


@pytest.mark.parametrize(
    ("failures", "failed", "left"),
    [
        pytest.param(2, ("node/n1", "node/n2"), None, id="one of the two"),
        pytest.param(2, ("node/n2", "node/n3"), (2, ("node/n2", "node/n3")), id="from before a resume"),
        pytest.param(3, ("node/n1", "node/n2", "node/n1"), (2, ("node/n2", "node/n1")), id="a namesake"),
        pytest.param(2, (), None, id="one of two that the last release counted"),
        pytest.param(3, (), (2, ()), id="one of three that the last release counted"),
    ],
)
def test_a_late_success_takes_back_only_its_own_failure(failures, failed, left):
    sim = Simulation(NO_REBOOT)
    sim.cloud.on_demand, sim.cloud.destroy_delay = True, HOUR
    sim.kill("n1")
    sim.run(HOUR)
    edit_account(sim, pools=(Pool(name="workers", failures=failures, failed=failed, stopped_at=sim.now),))
    sim.run(HOUR)
    stopped = [(pool.failures, pool.failed) for pool in sim.budget.status.pools if pool.stopped_at]
    assert (sim.state("n1"), stopped) == ("Replaced", [left] if left else [])


def test_a_node_that_a_person_has_cordoned_is_no_successor():
    sim = replaced_with_no_successor_yet("n1")
    sim.cloud.add("new")
    sim.edit_node("new", spec={"unschedulable": True})
    sim.run(HOUR)
    assert (sim.state("n1"), "cordoned it" in sim.incident("n1").status.message) == (
        "Failed/ReplaceTimeout",
        True,
    )
