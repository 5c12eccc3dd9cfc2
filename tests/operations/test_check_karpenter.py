"""What `autoheal check` says of Karpenter's NodePools."""

import pytest

from autoheal.config.model import Config
from autoheal.kube.connect import connect
from autoheal.kube.driver_client import driver_context
from autoheal.kube.resources import CRDS, Resource
from autoheal.nodes.effects.drivers import load_drivers
from autoheal.operations.checks.report import Subject, run_checks
from autoheal.operations.rbac import needed_permissions
from autoheal.sandbox.processes import wait_for
from tests.providers.custom_resources import create, install
from tests.support.cleaning import delete_all
from tests.support.cluster import kubeconfig_with

NODE_POOLS = Resource("karpenter.sh/v1", "nodepools")
CONFIG = {"providers": [{"driver": "karpenter"}]}


@pytest.fixture
def add_pool(cluster):
    def add(name, **spec):
        create(cluster, NODE_POOLS, "NodePool", metadata={"name": name}, spec={"template": {"spec": spec}})

    install(cluster, NODE_POOLS, "NodePool", "Cluster")
    yield add
    delete_all(cluster.client, NODE_POOLS)


def complaints(cluster, withheld="", **changes):
    """Run the checks with only the rights that the config needs. With no node, one warning is certain."""
    config = Config.model_validate(CONFIG | changes)
    granted = [each for each in needed_permissions(config, "default") if each.resource != withheld]
    client = connect(str(kubeconfig_with(cluster, granted)))
    report = run_checks(
        Subject(config, client, "default"), load_drivers(config.providers, driver_context(client))
    )
    said = (f"{each.level}: {each.message}" for _, each in report.findings if each.level != "ok")
    return [each for each in said if "allows no node" not in each]


def test_each_pool_with_no_grace_period_is_named(cluster, add_pool):
    add_pool("limited", terminationGracePeriod="10m")
    assert complaints(cluster) == []
    for name in "abcd":
        add_pool(name)
    (found,) = complaints(cluster)
    assert found.startswith("warning: NodePool a, b, c, d: with no terminationGracePeriod")


@pytest.mark.parametrize(
    "changes",
    [
        {"nodes": {"replaceAfter": "never"}},
        {"nodes": {"enabled": False}},
        {"providers": [{"driver": "cluster-api"}]},
    ],
)
def test_the_pools_do_not_matter_where_no_claim_is_deleted(cluster, add_pool, changes):
    add_pool("a")
    assert complaints(cluster, **changes) == []


def test_the_right_to_list_the_pools_is_optional(cluster, add_pool):
    add_pool("a")
    (found,) = complaints(cluster, withheld="nodepools")
    assert found.startswith("warning: this user may not list nodepools.karpenter.sh")


def test_a_cluster_without_karpenter_has_no_pool_to_warn_of(cluster):
    install(cluster, NODE_POOLS, "NodePool", "Cluster")
    cluster.client.delete(CRDS.path("nodepools.karpenter.sh"))
    wait_for(lambda: cluster.client.find(NODE_POOLS.path()) is None, "the CRD to go")
    assert complaints(cluster) == []
