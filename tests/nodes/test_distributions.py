"""Each distribution's own labels are understood."""

import re
from pathlib import Path

import pytest

from autoheal.nodes.observe import distributions
from tests.nodes.helpers import held_groups
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation


@pytest.mark.parametrize(
    ("labels", "held"),
    [
        ({"node.kubernetes.io/microk8s-controlplane": "microk8s-controlplane"}, True),
        ({"node.kubernetes.io/microk8s-worker": "microk8s-worker"}, False),
        ({"kubernetes.io/role": "master"}, True),
        ({"kubernetes.io/role": "node"}, False),
        ({"juju-application": "kubernetes-control-plane"}, True),
        ({"juju-application": "kubernetes-worker"}, False),
    ],
)
def test_a_control_plane_node_is_known_by_its_distributions_label(labels, held):
    sim = Simulation()
    sim.edit_node("n1", metadata={"labels": labels})
    sim.kill("n1")
    sim.run(HOUR)
    assert sim.state("n1") == ("Held/ControlPlane" if held else "Replaced")


@pytest.mark.parametrize("key", ["kops.k8s.io/instancegroup", "worker.gardener.cloud/pool"])
def test_a_dead_pool_is_known_by_its_distributions_label(key):
    sim = Simulation()
    names = [sim.cloud.add(pool=None, zone=zone, labels={key: "render"}).name for zone in "abc"]
    sim.run(MINUTE)
    sim.kill(*names)
    sim.run(59 * MINUTE)
    assert (sim.actions(), held_groups(sim)) == ([], ["pool/render"])


@pytest.mark.parametrize(
    ("labels", "annotations", "pool_label", "name"),
    [
        (
            {},
            {"machine.openshift.io/machine": "openshift-machine-api/prod-worker-1a-x7k2p"},
            "",
            "prod-worker-1a",
        ),
        ({}, {"machine.openshift.io/machine": "openshift-machine-api/prod-master-0"}, "", "default"),
        ({"nodepool": "mine"}, {"cluster.x-k8s.io/owner-name": "farm-x7k2p"}, "", "farm-x7k2p"),
        ({"agentpool": "theirs", "team": "mine"}, {}, "team", "mine"),
        ({"agentpool": "theirs"}, {}, "team", "default"),
    ],
)
def test_the_name_of_a_pool(labels, annotations, pool_label, name):
    assert distributions.pool_of(labels, annotations, pool_label).name == name


@pytest.mark.parametrize(
    ("labels", "spot"),
    [
        ({"eks.amazonaws.com/capacityType": "SPOT"}, True),
        ({"eks.amazonaws.com/capacityType": "ON_DEMAND"}, False),
        ({"cluster.x-k8s.io/interruptible": ""}, True),
        ({"yandex.cloud/preemptible": "false"}, False),
    ],
)
def test_a_spot_node_is_known_by_the_value_of_its_label(labels, spot):
    assert distributions.is_spot(labels) is spot


def test_the_manuals_table_has_every_key_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "distributions.md").read_text()
    table = "\n".join(line for line in page.split("\n## Other tools")[0].splitlines() if line.startswith("|"))
    known = {*distributions.POOL_KEYS, *distributions.CONTROL_PLANE_LABELS, *distributions.SPOT_LABELS}
    assert set(re.findall(r"`([^`=]+)(?:=[^`]*)?`", table)) == known
