from dataclasses import replace

import pytest

from autoheal.plugin import MachineState, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal_providers.cluster_api import ClusterApi
from tests.providers.cluster_api_objects import (
    CONTROL_PLANES,
    MACHINE_SETS,
    PREFIX,
    add_control_plane,
    install_all,
    managed_node,
    path,
)
from tests.providers.custom_resources import CLUSTERS, MACHINES, plain_front
from tests.support.drivers import load, node, request_for


@pytest.fixture(scope="module")
def plane(control_plane):
    install_all(control_plane)
    return control_plane


@pytest.fixture
def driver(plane):
    return load("cluster-api", plane.client)


class TestConformance(Conformance):
    actions = ("replace",)

    @pytest.fixture
    def lab(self, plane, serve):
        return Lab(
            driver=ClusterApi,
            url=serve(plain_front(plane)).url,
            settings=lambda url, timeout: {},
            node=managed_node(plane, "a"),
            neighbour=managed_node(plane, "b"),
            observe=lambda each: plane.client.find(path(each)),
            delete=lambda each: plane.client.delete(path(each)),
        )


def test_a_machine_in_a_management_cluster_is_busy_while_it_goes_and_then_gone(plane):
    driver = load("cluster-api", client=None, kubeconfig=str(plane.kubeconfig))
    target = managed_node(plane)
    plane.client.patch(path(target), {"metadata": {"finalizers": ["machine.cluster.x-k8s.io"]}})
    driver.replace(request_for(driver, target))
    assert driver.describe(target).state is MachineState.BUSY
    plane.client.patch(path(target), {"metadata": {"finalizers": None}})
    assert driver.describe(target).state is MachineState.GONE


@pytest.mark.parametrize(
    ("resource", "change", "reason"),
    [
        (MACHINES, {"spec": {"providerID": "cloud://other"}}, "another providerID or nodeRef"),
        (MACHINES, {"status": {"nodeRef": {"name": "other"}}}, "another providerID or nodeRef"),
        (MACHINES, {"metadata": {"labels": {PREFIX + "control-plane": ""}}}, "control plane"),
        (MACHINES, {"metadata": {"annotations": {PREFIX + "paused": ""}}}, "is paused"),
        (MACHINES, {"metadata": {"annotations": {PREFIX + "skip-remediation": ""}}}, "skip-remediation"),
        (MACHINES, {"metadata": {"ownerReferences": None}}, "not owned by a MachineSet"),
        (MACHINE_SETS, {"metadata": {"annotations": {PREFIX + "paused": ""}}}, "none would take its place"),
        (CLUSTERS, {"spec": {"paused": True}}, "which is paused"),
        (CLUSTERS, {"metadata": {"annotations": {PREFIX + "paused": ""}}}, "which is paused"),
    ],
)
def test_these_machines_are_refused_even_after_the_look_up(plane, driver, resource, change, reason):
    target = managed_node(plane)
    request = request_for(driver, target)
    plane.client.patch(path(target, resource), change)
    assert reason in driver.describe(target).can_replace.reason
    with pytest.raises(Rejected, match=reason):
        driver.replace(request)
    assert plane.client.find(path(target))


@pytest.mark.parametrize("owner", [MACHINE_SETS, CLUSTERS])
def test_a_machine_whose_owner_is_being_deleted_is_refused(plane, driver, owner):
    target = managed_node(plane)
    plane.client.patch(path(target, owner), {"metadata": {"finalizers": ["cluster.x-k8s.io/owner"]}})
    plane.client.delete(path(target, owner))
    assert "being deleted, so none would take its place" in driver.describe(target).can_replace.reason


@pytest.mark.parametrize("ref", [{}, {"apiGroup": None, "apiVersion": CONTROL_PLANES.api_version}])
def test_a_replacement_waits_for_an_upgrade_of_the_control_plane(plane, driver, ref):
    target = managed_node(plane)
    control_plane = add_control_plane(plane, target, "v1.33.1", "v1.33.1")
    plane.client.patch(path(target, CLUSTERS), {"spec": {"controlPlaneRef": ref}})
    request = request_for(driver, target)

    plane.client.patch(control_plane, {"spec": {"version": "v1.34.0"}})
    with pytest.raises(Rejected, match=r"no successor .* the control plane is being upgraded to v1\.34\.0"):
        driver.replace(request)
    assert plane.client.find(path(target))
    assert driver.describe(target).can_reboot is False  # left to the next driver

    plane.client.patch(control_plane, {"status": {"version": "v1.34.0"}})
    driver.replace(request)
    assert plane.client.find(path(target)) is None


def test_a_missing_control_plane_holds_unless_all_checks_are_skipped(plane, driver):
    target = managed_node(plane)
    plane.client.delete(add_control_plane(plane, target, "v1.33.1", "v1.33.1"))
    assert "does not exist" in driver.describe(target).can_replace.reason
    skip = {"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"}
    plane.client.patch(path(target, MACHINE_SETS), {"metadata": {"annotations": skip}})
    assert driver.describe(target).can_replace is True


@pytest.mark.parametrize(("status", "allowed"), [(403, True), (500, False)])
def test_a_control_plane_that_cannot_be_read_never_holds_a_reboot(plane, serve, status, allowed):
    front = plain_front(plane)
    server = serve(lambda it: (status, {}) if f"/{CONTROL_PLANES.plural}/" in it.path else front(it))
    driver = load("cluster-api", kubeconfig=str(plane.kubeconfig_for("unused", server=server.url)))
    target = managed_node(plane)
    add_control_plane(plane, target, "v1.34.0", "v1.33.1")
    machine = driver.describe(target)
    assert (bool(machine.can_replace), machine.can_reboot) == (allowed, False)


def test_a_machine_pool_is_refused(driver):
    member = node("a", "cloud://a", annotations={PREFIX + "owner-kind": "MachinePool"})
    assert "MachinePool" in driver.describe(member).can_replace.reason


@pytest.mark.parametrize(
    ("namespace", "error"), [("elsewhere", "no Cluster elsewhere/"), ("../x", "not a Kubernetes name")]
)
def test_the_wrong_place_is_an_error_and_not_gone(plane, driver, namespace, error):
    target = managed_node(plane)
    with pytest.raises(Rejected, match=error):
        driver.describe(
            replace(target, annotations=target.annotations | {PREFIX + "cluster-namespace": namespace})
        )


def test_an_older_cluster_api_is_asked_in_its_own_version(plane, serve):
    front = plain_front(plane)

    def older(received):
        if "v1beta2" in received.path:
            return 404, {}
        return front(replace(received, path=received.path.replace("v1beta1", "v1beta2")))

    kubeconfig = plane.kubeconfig_for("unused", server=serve(older).url)
    driver, target = load("cluster-api", kubeconfig=str(kubeconfig)), managed_node(plane)
    driver.replace(request_for(driver, target))
    assert plane.client.find(path(target)) is None


def test_a_machine_that_opts_out_is_refused_a_reboot_too(plane, driver):
    target = managed_node(plane)
    assert driver.describe(target).can_reboot is False
    plane.client.patch(path(target), {"metadata": {"annotations": {PREFIX + "skip-remediation": ""}}})
    assert "skip-remediation" in driver.describe(target).can_reboot.reason


def blocked(plane, driver, status, annotations=()):
    """Replace a Machine whose finalizer stays, and return its node."""
    target = managed_node(plane)
    metadata = {"finalizers": ["machine.cluster.x-k8s.io"], "annotations": dict.fromkeys(annotations, "")}
    plane.client.patch(path(target), {"metadata": metadata, "status": status})
    request = request_for(driver, target)
    assert request.machine.removal_waits_for == ""
    driver.replace(request)
    return target


def deleting(reason, message):
    return {"conditions": [{"type": "Deleting", "status": "True", "reason": reason, "message": message}]}


def drain_message(healthy, more):
    return (
        "Drain not completed yet (started at 2026-10-09T16:13:59Z):\n"
        f"* Pods a/x, a/y, a/z, ... ({more} more): "
        "deletionTimestamp set, but still not removed from the Node\n"
        "* Pod db/pg-0: cannot evict pod as it would violate the pod's disruption budget. "
        f"The disruption budget pg needs 3 healthy pods and has {healthy} currently\n"
        f"* {more} Pods with other issues\n"
        "After above Pods have been removed from the Node, the following Pods will be evicted: b/late"
    )


EVICTIONS = (
    "the drain of the node (Pods a/x, a/y, a/z and more: "
    "deletionTimestamp set, but still not removed from the Node; "
    "Pod db/pg-0: the disruption budget pg allows no eviction; more Pods with other issues)"
)
HOOKS = [
    "pre-drain.delete.hook.machine.cluster.x-k8s.io/move",
    "pre-terminate.delete.hook.machine.cluster.x-k8s.io/wipe",
    "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup",
]


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
@pytest.mark.parametrize(
    ("reason", "message", "waits_for"),
    [
        ("DrainingNode", drain_message(healthy=2, more=4), EVICTIONS),
        ("DrainingNode", drain_message(healthy=1, more=9), EVICTIONS),
        (
            "DrainingNode",
            "Drain not completed yet (started at 2026-10-09T16:13:59Z):",
            "the drain of the node",
        ),
        ("DrainingNode", "Error draining Node", "the drain of the node (Error draining Node)"),
        (
            "WaitingForVolumeDetach",
            "Waiting for Node volumes to be detached (started at 2026-10-09T16:13:59Z)\n"
            "* PersistentVolumeClaims: db/data",
            "the node's volumes to be detached (PersistentVolumeClaims: db/data)",
        ),
        ("WaitingForPreDrainHook", "Waiting for pre-drain hooks", "the pre-drain hook move"),
        (
            "WaitingForPreTerminateHook",
            "Waiting for pre-terminate hooks",
            "the pre-terminate hooks backup, wipe",
        ),
        (
            "WaitingForInfrastructureDeletion",
            "Waiting for AWSMachine to be deleted",
            "AWSMachine to be deleted",
        ),
        (
            "InternalError",
            "Please check controller logs",
            "Cluster API's controller (Please check controller logs)",
        ),
        ("DeletionCompleted", "Deletion completed", "the finalizer machine.cluster.x-k8s.io"),
    ],
)
def test_a_deleted_machine_says_what_it_waits_for(plane, driver, version, reason, message, waits_for):
    status = deleting(reason, message)
    if version == "v1beta1":
        status = {"v1beta2": status, "conditions": [{"type": "DrainingSucceeded", "status": "False"}]}
    assert driver.describe(blocked(plane, driver, status, HOOKS)).removal_waits_for == waits_for


@pytest.mark.parametrize(
    ("conditions", "waits_for"),
    [
        ({"PreDrainDeleteHook": "False"}, "the pre-drain hook move"),
        ({"PreDrainDeleteHook": "True", "Draining": "False"}, "the drain of the node"),
        ({"Draining": "True", "VolumeDetach": "False"}, "the node's volumes to be detached"),
        # A drain that has timed out leaves its condition False.
        ({"Draining": "False", "PreTerminateDeleteHook": "False"}, "the pre-terminate hooks backup, wipe"),
        ({"Draining": "False", "PreTerminateDeleteHook": "True"}, "the finalizer machine.cluster.x-k8s.io"),
        ({}, "the finalizer machine.cluster.x-k8s.io"),
    ],
)
def test_a_cluster_api_with_no_deleting_condition_shows_its_stage(plane, driver, conditions, waits_for):
    status = {"conditions": [{"type": f"{kind}Succeeded", "status": it} for kind, it in conditions.items()]}
    assert driver.describe(blocked(plane, driver, status, HOOKS)).removal_waits_for == waits_for


def test_a_pause_that_came_after_the_deletion_is_what_it_waits_for(plane, driver):
    target = blocked(plane, driver, deleting("DrainingNode", ""))
    plane.client.patch(path(target, CLUSTERS), {"spec": {"paused": True}})
    assert driver.describe(target).removal_waits_for == "the end of the pause of the Machine or its Cluster"
