"""What `autoheal check` says of Cluster API's objects."""

from dataclasses import replace

import pytest

from autoheal.config.model import Config
from autoheal.kube.connect import connect
from autoheal.kube.driver_client import driver_context
from autoheal.nodes.effects.drivers import load_drivers
from autoheal.operations.checks.report import Subject, run_checks
from autoheal.operations.rbac import needed_permissions, preflight_permissions
from tests.providers.cluster_api_objects import (
    CONTROL_PLANES,
    MACHINE_SETS,
    add_control_plane,
    install_all,
    managed_node,
    path,
)
from tests.providers.custom_resources import plain_front
from tests.support.cluster import add_silent_node, kubeconfig_with

NODES = {"rebootAfter": "never"}
LIMITED = {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 300}}}


def add_node(cluster, template):
    install_all(cluster)
    target = managed_node(cluster)
    cluster.client.patch(path(target, MACHINE_SETS), {"spec": {"template": template}})
    add_silent_node(cluster, target.name, target.provider_id, annotations=target.annotations)
    return target


def config_with(nodes=NODES, **settings):
    return Config.model_validate(
        {"nodes": nodes, "providers": [{"driver": "cluster-api", "settings": settings}]}
    )


def complaints(client, config):
    drivers = load_drivers(config.providers, driver_context(client))
    report = run_checks(Subject(config, client, "default"), drivers)
    return [f"{each.level}: {each.message}" for _, each in report.findings if each.level != "ok"]


@pytest.mark.parametrize(
    ("template", "warned"),
    [
        ({}, True),
        ({"spec": {"deletion": {"nodeDrainTimeoutSeconds": 0}}}, True),
        (LIMITED, False),
        ({"metadata": {"annotations": {"machine.cluster.x-k8s.io/exclude-node-draining": ""}}}, False),
    ],
)
def test_a_drain_with_no_timeout_is_named(cluster, template, warned):
    name = path(add_node(cluster, template), MACHINE_SETS).rpartition("/")[2]
    found = complaints(cluster.client, config_with())
    assert len(found) == warned
    for each in found:
        assert each.startswith(f"warning: MachineSet default/{name}: with no drain timeout")
        assert "set deletion.nodeDrainTimeoutSeconds in" in each


@pytest.mark.parametrize(("timeout", "warned"), [(None, True), ("0s", True), ("5m0s", False)])
def test_an_older_management_cluster_has_another_field(cluster, serve, timeout, warned):
    add_node(cluster, {"spec": {"nodeDrainTimeout": timeout}})
    front = plain_front(cluster)

    def older(received):
        if "v1beta2" in received.path:
            return 404, {}
        return front(replace(received, path=received.path.replace("v1beta1", "v1beta2")))

    kubeconfig = cluster.kubeconfig_for("unused", server=serve(older).url)
    found = complaints(cluster.client, config_with(kubeconfig=str(kubeconfig)))
    assert ["set nodeDrainTimeout in" in each for each in found] == [True] * warned


def test_the_drain_of_a_node_that_is_never_replaced_does_not_matter(cluster):
    add_node(cluster, {})
    found = complaints(cluster.client, config_with({"replaceAfter": "never"}))
    assert found == ["problem: a: no driver can reboot"]


@pytest.mark.parametrize("resource", ["*", CONTROL_PLANES.plural, None])
def test_the_right_to_read_the_control_plane_is_optional(cluster, resource):
    add_control_plane(cluster, add_node(cluster, LIMITED), "v1.34.0", "v1.33.1")
    granted = needed_permissions(config_with(), "default") - preflight_permissions()
    granted |= {replace(each, resource=resource) for each in preflight_permissions() if resource}
    client = connect(str(kubeconfig_with(cluster, granted)))

    (found,) = complaints(client, config_with())

    if resource:
        assert "is being upgraded" in found
    else:
        assert found.startswith("warning: cluster-api may not get taloscontrolplanes.controlplane.")
