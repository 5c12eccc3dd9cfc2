"""Cordon, drain, the verified successor, and what is undone afterwards."""

import pytest

from autoheal.budget import pools
from autoheal.plugin import Rejected
from autoheal.records.base import show_time
from tests.nodes.helpers import raising
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

NO_REBOOT = {"nodes": {"rebootAfter": "never"}}
DEADLOCK = {"nodes": {"conditions": [{"type": "KernelDeadlock", "status": "True"}]}}
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


@pytest.mark.parametrize("cloud_deletes_nodes", [False, True])
@pytest.mark.parametrize(("successors", "name"), [("join", "n13"), ("same name", "n1"), ("same Node", "n1")])
def test_replaced_means_that_a_successor_stayed_healthy(successors, name, cloud_deletes_nodes):
    sim = Simulation()
    sim.cloud.successors, sim.cloud.deletes_nodes = successors, cloud_deletes_nodes
    sim.kill("n1")
    sim.run(40 * MINUTE)
    assert sim.state("n1") == "Stabilizing"
    sim.run(4 * MINUTE)
    assert (sim.state("n1"), sim.incident("n1").status.successor.name) == ("Replaced", name)
    assert (sim.is_cordoned(name), sim.annotations(name)) == (False, {})


def test_a_machine_that_is_not_refilled_only_has_to_be_gone():
    sim = Simulation()
    sim.cloud.successors = "never"
    sim.cloud.host("n1").described = {"refills": False}
    sim.kill("n1")
    sim.run(31 * MINUTE)
    assert sim.state("n1") == "Replaced"


def test_one_new_node_counts_for_one_incident():
    sim = Simulation({"nodes": {"maxReplacing": 2}})
    sim.cloud.successors = "never"
    sim.kill("n1", "n2")
    sim.run(35 * MINUTE)
    sim.cloud.add()
    sim.cloud.add(pool="other")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.state("n2")) == ("Replaced", "Failed/ReplaceTimeout")


def test_a_failed_incident_frees_its_slot_and_does_not_take_the_next_ones_successor():
    sim = Simulation({"nodes": {"maxReplacing": 1}})
    sim.cloud.successors = "never"
    sim.kill("n1", "n2")
    sim.run(45 * MINUTE)
    assert (sim.state("n1"), sim.state("n2")) == ("Replacing", "Held/PoolBusy")
    sim.cloud.successors = "join"
    sim.run(HOUR)
    assert (sim.state("n1"), sim.state("n2")) == ("Failed/ReplaceTimeout", "Replaced")
    sim.cloud.add()
    sim.run(11 * MINUTE)
    assert sim.state("n1") == "Replaced"


def test_a_successor_that_dies_while_stabilizing_fails_the_incident():
    sim = Simulation()
    sim.kill("n1")
    sim.run(36 * MINUTE)
    sim.kill("n13")
    sim.run(2 * MINUTE)
    assert (sim.state("n1"), sim.state("n13")) == ("Failed/SuccessorFailed", "Waiting")


def test_a_successor_that_blinks_starts_its_wait_again():
    sim = Simulation()
    sim.kill("n1")
    sim.run(40 * MINUTE)
    sim.kill("n13")
    sim.run(20 * SECOND)
    sim.recover("n13")
    sim.run(9 * MINUTE)
    assert sim.state("n1") == "Stabilizing"
    sim.run(2 * MINUTE)
    assert sim.state("n1") == "Replaced"


def test_a_replacement_refused_for_good_fails_and_a_recovery_still_closes_it():
    sim = Simulation(NO_REBOOT)
    sim.cloud.before_call = raising(Rejected("quota exceeded"))
    sim.kill("n1")
    sim.run(2 * HOUR)
    assert (sim.state("n1"), sim.actions()) == ("Failed/ReplaceRefused", [])
    assert "quota exceeded" in sim.incident("n1").status.message
    sim.recover("n1")
    sim.run(2 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Recovered", False)


def test_a_node_stays_cordoned_while_its_machine_is_about_to_be_destroyed():
    sim = Simulation(NO_REBOOT)
    sim.cloud.after_call = lambda call: setattr(sim.cloud.host("n1"), "gone", False)
    sim.cloud.successors = "never"
    sim.kill("n1")
    sim.run(31 * MINUTE)
    sim.recover("n1")
    sim.restart({**NO_REBOOT, "enabled": False})
    sim.run(18 * MINUTE)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Replacing", True)
    sim.run(2 * MINUTE)  # it never was destroyed
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Recovered", False)
    assert "RepairFailed" in sim.events("n1")


def test_a_node_whose_lease_is_fresh_is_not_deleted_whatever_the_driver_says():
    sim = Simulation(NO_REBOOT)
    sim.kill("n1")
    lease = {"renewTime": show_time(sim.now + 35 * MINUTE), "leaseDurationSeconds": 40}
    sim.store.put("leases", {"metadata": {"name": "n1"}, "spec": lease})
    sim.run(35 * MINUTE)
    assert sim.node("n1")
    sim.run(3 * MINUTE)
    assert sim.node("n1") is None


def test_a_node_that_someone_else_deletes_is_gone_and_its_namesake_starts_afresh():
    sim = Simulation()
    sim.kill("n1")
    sim.run(14 * MINUTE)
    sim.cloud.delete_node(sim.cloud.host("n1"))
    sim.cloud.add("n1", fault="Unknown")
    sim.run(14 * MINUTE)
    assert sim.actions() == []
    assert [each.status.phase for each in sim.incidents("n1")] == ["Gone", "Waiting"]


def test_a_bad_image_stops_the_pool_after_two_replacements_until_a_person_resumes_it():
    sim = Simulation(NO_REBOOT, nodes=24)
    sim.cloud.successors = "never"
    for name in ("n1", "n2", "n3"):
        sim.kill(name)
        sim.run(2 * HOUR)
    assert (sim.actions(), sim.state("n3")) == (["replace n1", "replace n2"], "Held/PoolStopped")
    sim.edit_budget(
        lambda budget: budget.with_account(pools.resume(budget.status, "workers", sim.now), False)
    )
    sim.run(SECOND)
    assert sim.actions()[-1] == "replace n3"


def test_an_unreachable_node_is_not_drained_so_no_disruption_budget_delays_it():
    sim = Simulation()
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.kill("n1")
    sim.run(30 * MINUTE + SECOND)
    assert sim.actions()[-1] == "replace n1"


def test_the_drain_of_a_not_ready_node_has_a_hard_deadline():
    sim = Simulation(NO_REBOOT)
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.cloud.add_pod("batch", "n1")
    sim.cloud.set_fault("n1", "False", reboot_cures=False)
    sim.run(32 * MINUTE - SECOND)
    assert (sim.actions(), sim.is_cordoned("n1"), list(sim.store.objects["pods"])) == ([], True, ["web"])
    sim.run(2 * SECOND)
    assert sim.actions() == ["replace n1"]
    assert [pod.name for pod in sim.incident("n1").status.actions[0].pods] == ["batch", "web"]


def test_a_ready_but_faulty_node_is_held_until_its_drain_works_and_uncordoned_after_its_reboot():
    sim = Simulation(DEADLOCK)
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    described = []
    sim.cloud.before_describe = described.append
    sim.run(3 * HOUR)
    assert (sim.state("n1"), sim.actions()) == ("Held/DrainBlocked", [])
    assert 3 * 12 - 3 <= len(described) < 2 * 3 * 12  # less and less often, but once in each interval
    sim.store.patch("pods", "web", {"metadata": {"protected": False}})
    sim.run(10 * MINUTE)
    assert (sim.actions(), sim.state("n1"), sim.is_cordoned("n1")) == (["reboot n1"], "Stabilizing", False)


def test_force_drain_goes_on_when_the_drain_runs_out_of_time_and_says_so():
    sim = Simulation({"nodes": {**DEADLOCK["nodes"], "forceDrain": True}})
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(17 * MINUTE + SECOND)
    assert sim.actions() == ["reboot n1"]
    assert any(
        "ran out of time, leaving default/web" in e.message for e in sim.incident("n1").status.timeline
    )


@pytest.mark.parametrize("change", [{"enabled": False}, {"nodes": {"enabled": False}}, {"dryRun": True}])
def test_switching_off_undoes_our_cordon(change):
    sim = Simulation(DEADLOCK)
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(16 * MINUTE)
    assert sim.is_cordoned("n1")
    sim.restart({**change, "nodes": {**DEADLOCK["nodes"], **change.get("nodes", {})}})
    sim.run(SECOND)
    assert (sim.is_cordoned("n1"), sim.annotations("n1")) == (False, {})
    assert sim.incidents("n1")[0].status.reason == "Disabled"


def test_our_cordon_is_undone_even_if_its_incident_was_deleted():
    sim = Simulation(DEADLOCK)
    sim.cloud.add_pod("web", "n1", protected=True)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(16 * MINUTE)
    sim.stop()
    sim.recover("n1")
    sim.store.remove("nodeincidents", sim.incident("n1").name)
    sim.start()
    sim.run(SECOND)
    assert (sim.is_cordoned("n1"), sim.annotations("n1")) == (False, {})


@pytest.mark.parametrize("own", [{}, {SCALE_DOWN_DISABLED: "true"}])
def test_cluster_autoscaler_is_kept_off_between_the_steps_and_a_users_own_setting_survives(own):
    sim = Simulation()
    sim.edit_node("n1", metadata={"annotations": own})
    sim.hang("n1")
    sim.run(20 * MINUTE)
    assert sim.annotations("n1")[SCALE_DOWN_DISABLED] == "true"
    sim.run(10 * MINUTE)
    assert sim.annotations("n1") == own


def test_a_rebooted_node_is_uncordoned_only_once_it_has_been_healthy_for_settle_time():
    sim = Simulation(DEADLOCK)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(17 * MINUTE + 19 * SECOND)  # healthy since 16:20
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Stabilizing", True)
    sim.run(2 * SECOND)
    assert not sim.is_cordoned("n1")
