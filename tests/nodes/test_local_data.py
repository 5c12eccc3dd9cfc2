"""A machine that may have the only copy of some data is destroyed only with a person's word."""

import pytest

from autoheal.kube.errors import ApiError
from autoheal.records.actions import Action
from tests.diagnosis.looking import explained, text_of
from tests.nodes.helpers import WATCH_DEADLOCK, approve, ask_for_repair
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation
from tests.support.volumes import HOSTNAME, claim, csi, on_hosts, term, volume

ZONE = "topology.kubernetes.io/zone"
LONGHORN = csi("driver.longhorn.io", "lh-1")
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
THEN = "2030-01-01T00:00:00Z"


def cluster(*volumes, config=None):
    """Node n1 is alone in its zone, and is the only one with the label of some storage drivers."""
    sim = Simulation(config)
    for name in sim.store.objects["nodes"]:
        sim.edit_node(name, metadata={"labels": {HOSTNAME: name}})
    own = {ZONE: "z", "topology.ebs.csi.aws.com/zone": "z", "openebs.io/nodeid": "7", "disk": "fast"}
    sim.edit_node("n1", metadata={"labels": own | {"csi.hetzner.cloud/location": "fsn1"}})
    for each in volumes:
        sim.store.put("persistentvolumes", each)
        sim.store.put("persistentvolumeclaims", claim(each["spec"]["claimRef"]["name"]))
    return sim


def add_replica(sim, node, **spec):
    spec = {"volumeName": "lh-1", "nodeID": node, "healthyAt": THEN, "failedAt": "", **spec}
    sim.store.put("replicas", {"metadata": {"name": f"r-{node}"}, "spec": spec})


def outcome(sim):
    sim.kill("n1")
    sim.run(HOUR)
    return sim.state("n1")


def stranded(sim):
    return [each.message for each in sim.incident("n1").status.timeline if each.event == "ClaimStranded"]


@pytest.mark.parametrize(
    "held",
    [
        volume("db", on_hosts("n1")),
        volume("db", on_hosts("n1"), source={"hostPath": {"path": "/opt/local-path-provisioner/db"}}),
        volume("db", BY_NAME),
        volume("db", on_hosts("7", key="openebs.io/nodeid"), source=csi("zfs.csi.openebs.io")),
        volume("db", term(**{ZONE: ["z"], "disk": ["fast"]}), source=csi("topolvm.io")),
        volume("db", {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}),
        volume("db", on_hosts("long-gone"), on_hosts("n1")),
        volume("db", on_hosts("z", key=ZONE)),
        volume("db", on_hosts("n1"), phase="Released", policy="Retain"),
    ],
)
def test_a_volume_that_only_this_node_can_use_needs_an_approval(held):
    sim = cluster(held)
    assert (outcome(sim), sim.actions()) == ("Held/AwaitingApproval", ["reboot n1"])
    assert "the claim default/db" in sim.incident("n1").status.message
    assert sim.events("n1").count("AwaitingApproval") == 1


@pytest.mark.parametrize(
    "free",
    [
        volume("db", on_hosts("n2")),
        volume("db", on_hosts("n1", "n2"), source=csi("linstor.csi.linbit.com")),
        volume("db", on_hosts("z", key=ZONE), source=csi("pd.csi.storage.gke.io")),
        volume("db", on_hosts("z", key="topology.ebs.csi.aws.com/zone"), source=csi("ebs.csi.aws.com")),
        volume("db", on_hosts("fsn1", key="csi.hetzner.cloud/location"), source=csi("csi.hetzner.cloud")),
        volume("db", source=csi("nfs.csi.k8s.io")),
        volume("db", on_hosts("n1"), phase="Released"),
    ],
)
def test_other_volumes_hold_nothing(free):
    sim = cluster(free)
    assert (outcome(sim), stranded(sim)) == ("Replaced", [])


def test_a_generic_ephemeral_volume_and_an_unclaimed_disk_hold_nothing():
    sim = cluster(volume("job-scratch", on_hosts("n1")), volume("spare", on_hosts("n1"), phase="Available"))
    owners = [{"kind": "Pod", "name": "job", "controller": True}]
    sim.store.put("persistentvolumeclaims", claim("job-scratch", ownerReferences=owners))
    sim.store.patch("persistentvolumes", "pv-spare", {"spec": {"claimRef": None}})
    assert outcome(sim) == "Replaced"


def test_a_copy_on_a_node_that_is_dead_too_is_no_proof():
    sim = cluster(volume("db", on_hosts("n1", "n2"), source=csi("linstor.csi.linbit.com")))
    sim.kill("n2")
    assert (outcome(sim), sim.state("n2")) == ("Held/AwaitingApproval", "Held/AwaitingApproval")


def test_after_the_approval_the_stranded_claims_and_their_commands_are_named():
    sim = cluster(volume("db", on_hosts("n1")))
    outcome(sim)
    sim.restart()
    sim.run(MINUTE)
    assert "autoheal approve node/n1 --action replace" in text_of(explained(sim, "n1"))
    approve(sim, "n1", Action.REPLACE)
    sim.run(HOUR)
    assert (sim.state("n1"), "default/db" in sim.incident("n1").status.message) == ("Replaced", True)
    (advice,) = stranded(sim)
    assert "`kubectl -n default delete pvc db`" in advice
    assert (
        len(sim.store.objects["persistentvolumeclaims"]),
        len(sim.store.objects["persistentvolumes"]),
    ) == (1, 1)


def test_no_command_deletes_a_claim_that_has_a_new_volume_or_a_node_again():
    sim = cluster(volume("db", on_hosts("n1"), policy="Retain"), volume("log", on_hosts("n1")))
    sim.cloud.host("n1").labels[HOSTNAME] = "n13"
    outcome(sim)
    sim.store.patch("persistentvolumeclaims", "db", {"spec": {"volumeName": "another"}})
    sim.edit_node("n2", metadata={"labels": {"moved": "true"}})
    sim.store.put("persistentvolumes", volume("log", on_hosts("n1", "n13")))
    approve(sim, "n1", Action.REPLACE)
    sim.run(HOUR)
    assert (sim.state("n1"), stranded(sim)) == ("Replaced", [])


@pytest.mark.parametrize("how", ["Ignore", "an override", "a person asks"])
def test_the_claims_are_named_also_where_nobody_had_to_approve(how):
    ignore = {"localVolumes": "Ignore"}
    configs = {"Ignore": ignore, "an override": {"overrides": [{"selector": "disk=fast", **ignore}]}}
    sim = cluster(volume("db", on_hosts("n1")), config={"nodes": configs.get(how, {})})
    if how == "a person asks":
        ask_for_repair(sim, "n1", Action.REPLACE)
    assert (outcome(sim), len(stranded(sim))) == ("Replaced", 1)


def test_a_ready_node_is_not_drained_before_the_approval():
    sim = cluster(volume("db", on_hosts("n1")), config={"nodes": WATCH_DEADLOCK | {"rebootAfter": "never"}})
    sim.cloud.add_pod("db-0", "n1")
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.is_cordoned("n1")) == ("Held/AwaitingApproval", False)
    assert "db-0" in sim.store.objects["pods"]


def test_a_machine_that_goes_while_a_person_is_asked_needs_no_approval():
    sim = cluster(volume("db", on_hosts("n1")))
    assert outcome(sim) == "Held/AwaitingApproval"
    sim.cloud.host("n1").gone = True
    sim.run(HOUR)
    assert (sim.state("n1"), len(stranded(sim))) == ("Replaced", 1)


def test_a_volume_that_was_made_after_the_first_look_counts():
    sim = cluster()
    sim.kill("n1")
    sim.run(25 * MINUTE)
    sim.store.put("persistentvolumes", volume("db", on_hosts("n1")))
    sim.run(HOUR)
    assert (sim.state("n1"), "the volume pv-db" in sim.incident("n1").status.message) == (
        "Held/AwaitingApproval",
        True,
    )


@pytest.mark.parametrize("plural", ["persistentvolumes", "replicas", "deployments"])
def test_volumes_that_cannot_be_read_need_an_approval_until_they_can(plural):
    def refuse(method, asked, sent):
        if asked == plural:
            raise ApiError(403, f"cannot list {plural}")

    sim = cluster()
    sim.around_request = refuse
    assert (outcome(sim), sim.actions()) == ("Held/AwaitingApproval", ["reboot n1"])
    assert f"its volumes cannot be read (cannot list {plural})" in sim.incident("n1").status.message
    sim.around_request = lambda *_: None
    sim.run(30 * MINUTE)
    assert sim.state("n1") == "Replaced"


@pytest.mark.parametrize(
    ("other", "state"),
    [
        (None, "Held/AwaitingApproval"),
        ({"failedAt": THEN}, "Held/AwaitingApproval"),
        ({"healthyAt": ""}, "Held/AwaitingApproval"),  # it is still being rebuilt
        ({}, "Replaced"),
    ],
)
def test_a_longhorn_replica_needs_an_approval_unless_a_healthy_node_has_another(other, state):
    sim = cluster(volume("db", source=LONGHORN))
    add_replica(sim, "n1", failedAt=THEN)
    if other is not None:
        add_replica(sim, "n2", **other)
    assert outcome(sim) == state


@pytest.mark.parametrize(("node", "commands"), [("n1", 1), ("n2", 0)])
def test_a_longhorn_volume_that_has_moved_is_never_called_stranded(node, commands):
    sim = cluster(volume("db", on_hosts("n1"), source=LONGHORN))
    add_replica(sim, node)
    assert outcome(sim) == "Held/AwaitingApproval"
    approve(sim, "n1", Action.REPLACE)
    sim.run(HOUR)
    assert (sim.state("n1"), len(stranded(sim))) == ("Replaced", commands)


@pytest.mark.parametrize(
    ("plural", "spec", "is_held"),
    [
        ("deployments", {"nodeSelector": {HOSTNAME: "n1"}}, True),
        ("pods", {"nodeName": "n1"}, True),
        ("deployments", {"nodeSelector": {HOSTNAME: "n2"}}, False),
        ("deployments", {}, False),
        ("pods", {"nodeName": "n1", "volumes": [{"persistentVolumeClaim": {"claimName": "zonal"}}]}, False),
    ],
)
def test_a_rook_daemon_on_the_hosts_own_disks_needs_an_approval(plural, spec, is_held):
    sim = cluster()
    metadata = {"name": "osd", "namespace": "ceph", "labels": {"app": "rook-ceph-osd", "ceph_daemon_id": "3"}}
    sim.store.put(
        plural, {"metadata": metadata, "spec": spec if plural == "pods" else {"template": {"spec": spec}}}
    )
    assert outcome(sim) == ("Held/AwaitingApproval" if is_held else "Replaced")
    assert ("the Ceph OSD 3 in ceph" in sim.incident("n1").status.message) == is_held


def test_a_disk_that_may_be_a_zones_needs_an_approval_but_is_never_called_stranded():
    sim = cluster(volume("db", term(**{ZONE: ["z"], "disk": ["fast"]}), source=csi("disk.example.com")))
    assert outcome(sim) == "Held/AwaitingApproval"
    approve(sim, "n1", Action.REPLACE)
    sim.run(HOUR)
    assert (sim.state("n1"), stranded(sim)) == ("Replaced", [])


def test_a_blank_successor_of_the_same_name_is_no_copy():
    sim = cluster(volume("db", on_hosts("n1", "n2"), source=csi("linstor.csi.linbit.com")))
    sim.cloud.successors, sim.cloud.host("n1").labels[HOSTNAME] = "same name", "n1"
    sim.kill("n2")
    outcome(sim)
    approve(sim, "n1", Action.REPLACE)
    sim.run(2 * HOUR)
    assert (sim.incidents("n1")[0].status.phase, sim.state("n2")) == ("Replaced", "Held/AwaitingApproval")
