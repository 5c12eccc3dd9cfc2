import pytest

from autoheal.kube.connect import connect
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import DEPLOYMENTS, NODES
from autoheal.sandbox.control_plane import SERVICE_ACCOUNTS
from autoheal.sandbox.fleet import Fleet
from autoheal.sandbox.workloads import deployment, ready_pods
from tests.support.cleaning import empty


def test_a_service_account_has_only_the_rights_that_rbac_gives_it(cluster):
    cluster.ensure(SERVICE_ACCOUNTS.path(namespace="default"), {"metadata": {"name": "nobody"}})
    client = connect(str(cluster.kubeconfig_for(cluster.service_account_token("nobody"))))

    assert client.get("/version")["minor"] == cluster.version.split(".")[1]
    with pytest.raises(ApiError, match="system:serviceaccount:default:nobody") as refused:
        client.get(NODES.path())
    assert refused.value.status == 403


def test_emptying_removes_nodes_and_workloads_despite_finalizers(cluster, wait_for):
    with Fleet(cluster) as fleet:
        fleet.add("a")
        cluster.client.patch(NODES.path("a"), {"metadata": {"finalizers": ["example.com/hold"]}})
        cluster.client.create(DEPLOYMENTS.path(namespace="default"), deployment("web", 2))
        wait_for(lambda: ready_pods(cluster.client, "web"))

    empty(cluster)

    assert cluster.kubectl("get", "nodes,pods,replicasets,deployments,autoheal", "-A", "-o", "name") == ""
