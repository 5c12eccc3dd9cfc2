"""An answer that could be wrong is not taken as proof."""

import pytest

from autoheal.nodes.holds.quorum import lost_members
from autoheal.plugin import MachineState
from autoheal.records.base import show_time
from tests.nodes.helpers import CONTROL_PLANE, fencing, tainted_at
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation
from tests.support.volumes import volume

GONE = {"state": MachineState.GONE, "can_reboot": False, "can_replace": False}


def in_wrong_account(sim, answer=GONE):
    sim.cloud.ignores_power_off = True
    for host in sim.cloud.hosts.values():
        host.described = answer


def test_with_another_accounts_credentials_no_node_is_fenced_and_the_cause_is_named():
    sim = fencing()
    tainted = tainted_at(sim)
    in_wrong_account(sim)
    sim.kill("n1")
    sim.run(HOUR)
    assert (tainted, "db-0" in sim.store.objects["pods"]) == ([], True)
    assert "wrong account or region" in sim.incident("n1").status.message


def test_a_gone_that_is_not_believed_deletes_no_node_and_spares_no_approval():
    sim = Simulation()
    sim.store.put(
        "persistentvolumes",
        volume("db", {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}),
    )
    in_wrong_account(sim, {"state": MachineState.GONE})
    sim.kill("n1", "n2")
    sim.run(HOUR)
    assert (bool(sim.node("n1")), sim.state("n2")) == (True, "Held/AwaitingApproval")
    assert "wrong account or region" in sim.incident("n1").status.message


def test_gone_is_believed_if_a_ready_machine_of_the_same_pool_is_found():
    sim = fencing()
    tainted = tainted_at(sim)
    sim.cloud.add("alone", pool="alone")
    sim.run(HOUR)
    for name in ("n1", "alone"):
        sim.cloud.host(name).gone = True
        sim.kill(name)
    sim.run(5 * MINUTE)
    assert (len(tainted), "NodeFenced" in sim.events("n1")) == (1, True)


@pytest.mark.parametrize(
    "state", [MachineState.RUNNING, MachineState.UNKNOWN]
)  # Karpenter sees no power state
def test_gone_is_believed_of_a_machine_that_was_found_before_also_past_a_restart(state):
    sim = Simulation(nodes=1)
    sim.cloud.host("n1").described = {"state": state}
    sim.after(35 * MINUTE, sim.cloud.host("n1").described.clear)
    sim.cloud.destroy_delay, sim.cloud.successors = 5 * MINUTE, "never"
    sim.kill("n1")
    sim.run(31 * MINUTE)
    sim.restart()
    sim.run(10 * MINUTE)
    assert sim.node("n1") is None


@pytest.mark.parametrize("ready", ["False", "Unknown"])
@pytest.mark.parametrize("kubelets_clock", [-HOUR, 0 * HOUR, HOUR])
def test_no_taint_while_the_kubelet_renews_its_lease_and_one_when_it_stops(ready, kubelets_clock):
    sim = fencing()
    tainted, stops_at = tainted_at(sim), sim.now + 5 * MINUTE
    sim.cloud.host("n1").described = {"state": MachineState.STOPPED}

    def renew():
        metadata = {"name": "n1", "managedFields": [{"time": show_time(sim.now)}]}
        spec = {"renewTime": show_time(sim.now + kubelets_clock), "leaseDurationSeconds": 40}
        sim.store.put("leases", {"metadata": metadata, "spec": spec})
        if sim.now < stops_at:
            sim.after(10 * SECOND, renew)

    renew()
    sim.cloud.set_fault("n1", ready)
    sim.run(10 * MINUTE)
    assert [stops_at < at < stops_at + MINUTE for at in tainted] == [True]


def control_plane(members, *lost):
    sim = Simulation({"interval": "6h", "retention": "1d", "nodes": {"controlPlane": "Reboot"}})
    for number in range(members):
        sim.cloud.add(f"cp{number}", pool="masters", zone="abc"[number % 3], labels=CONTROL_PLANE)
    for name in lost:
        sim.run(HOUR)
        sim.kill(name)
        sim.run(MINUTE)
        sim.cloud.delete_node(sim.cloud.host(name))
    sim.run(3 * DAY)
    return sim


@pytest.mark.parametrize(
    ("members", "lost", "is_held"), [(3, ["cp1"], True), (5, ["cp1", "cp2"], True), (5, ["cp1"], False)]
)
def test_a_lost_member_counts_against_the_quorum_past_the_retention(members, lost, is_held):
    sim = control_plane(members, *lost)
    sim.hang("cp0")
    sim.run(HOUR)
    assert sim.actions() == ([] if is_held else ["reboot cp0"])


def test_each_new_member_makes_up_for_one_that_was_lost():
    sim = control_plane(5, "cp1", "cp2")
    for name, still_lost in (("new1", ["cp1"]), ("new2", [])):
        sim.cloud.add(name, pool="masters", labels=CONTROL_PLANE)
        sim.run(DAY)
        assert [each.spec.node.name for each in lost_members(sim.replicas[0].loops[0].snapshot)] == still_lost
    assert sim.incidents() == []


def test_members_that_an_upgrade_has_replaced_in_advance_are_not_lost():
    sim = control_plane(3)
    for number in range(3):
        sim.cloud.add(f"new{number}", pool="masters", zone="abc"[number], labels=CONTROL_PLANE)
    for number in range(3):
        sim.run(10 * MINUTE)
        sim.kill(f"cp{number}")
        sim.run(MINUTE)
        sim.cloud.delete_node(sim.cloud.host(f"cp{number}"))
    sim.run(DAY)
    sim.hang("new0")
    sim.run(HOUR)
    assert sim.actions() == ["reboot new0"]


def test_a_ready_node_that_is_gone_too_refutes_the_driver():
    sim = fencing()
    tainted = tainted_at(sim)
    for name in ("n1", "n10"):  # the pool has machines in two accounts
        sim.cloud.host(name).described = GONE
    sim.cloud.ignores_power_off = True
    sim.kill("n1")
    sim.run(HOUR)
    assert tainted == []
