"""`helm upgrade --wait` from the last release's chart, with the real scheduler."""

import pytest

from tests.chart.helm import CHART
from tests.chart.replicas import Replicas


@pytest.mark.parametrize(("more_nodes", "count"), [([], 1), (["b"], 2)], ids=["one node", "two nodes"])
def test_old_pods_that_share_a_node_do_not_hold_up_the_upgrade(old, cluster, fleet, more_nodes, count):
    with Replicas(cluster, fleet) as replicas:
        replicas.add_nodes("a")
        replicas.deploy(old.source / "charts/autoheal", "old", "--wait")
        assert [node for _, node in replicas.running()] == ["a", "a"]
        replicas.add_nodes(*more_nodes)
        replicas.deploy(CHART, "new", "--wait", replicaCount=count)
        replicas.reach("new", ["a", *more_nodes])
