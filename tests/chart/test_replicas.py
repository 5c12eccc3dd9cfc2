"""Where the replicas run, and how they are rolled out, with the real Helm and the real scheduler."""

from contextlib import nullcontext

import pytest

from autoheal.kube.resources import DISRUPTION_BUDGETS, PODS
from autoheal.sandbox import programs
from autoheal.sandbox.control_plane import ControlPlane
from autoheal.sandbox.fleet import Fleet
from autoheal.sandbox.processes import wait_for
from tests.chart.helm import CHART, NAMESPACE, HelmError, one, render
from tests.chart.replicas import Replicas

pytestmark = pytest.mark.slow

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture(
    scope="module",
    params=[(programs.KUBERNETES_VERSION, 4), ("1.29", 3)],
    ids=lambda p: f"k8s-{p[0]}-helm-{p[1]}",
)
def plane_and_helm(request):
    version, major = request.param
    with ControlPlane(version) as plane:
        yield plane, major


@pytest.fixture
def replicas(plane_and_helm):
    plane, major = plane_and_helm
    with Fleet(plane) as fleet, Replicas(plane, fleet, major) as made:
        yield made


def test_one_node_runs_one_replica_which_is_upgraded_and_outlives_a_bad_upgrade(replicas):
    replicas.add_nodes("a")
    replicas.deploy(CHART, "forgot")
    replicas.reach("forgot", ["a"], pending=1)
    for environment in ("forgot", "next"):
        replicas.deploy(CHART, environment, "--wait", replicaCount=1)
        replicas.reach(environment, ["a"])
    replicas.restart()
    replicas.reach("next", ["a"])

    with pytest.raises(HelmError):
        replicas.deploy(CHART, "bad", "--wait", "--timeout=3s", replicaCount=1, nodeSelector={"no": "such"})
    replicas.reach("next", ["a"], pending=1)


def test_two_nodes_are_enough_to_upgrade_restart_and_roll_back(replicas):
    replicas.add_nodes("a", "b")
    for environment in ("first", "next"):
        replicas.deploy(CHART, environment, "--wait")
        replicas.reach(environment, ["a", "b"])
    replicas.restart()
    replicas.reach("next", ["a", "b"])

    with pytest.raises(HelmError):
        replicas.deploy(CHART, "bad", "--wait", "--timeout=3s", nodeSelector={"no": "such"})
    wait_for(lambda: len(replicas.running()) == 1, "one old pod to stop")
    replicas.reach("next", [node for _, node in replicas.running()], pending=2)
    replicas.helm("rollback", "autoheal", "--wait")
    replicas.reach("next", ["a", "b"])


def test_the_hooks_run_beside_the_replicas(replicas):
    replicas.add_nodes("a", "b")
    replicas.deploy(CHART, "first", "--wait")
    replicas.reach("first", ["a", "b"])
    for component, command in (("check", "test"), ("cleanup", "uninstall")):
        with pytest.raises(HelmError):  # a simulated pod never ends
            replicas.helm(command, "autoheal", "--timeout=1s")
        wait_for(lambda it=component: any("nodeName" in pod["spec"] for pod in replicas.pods(it)), component)


def test_while_one_of_two_nodes_is_dead_the_config_can_change_and_the_standby_waits_for_it(replicas):
    def disruptions_allowed():
        budget = replicas.client.get(DISRUPTION_BUDGETS.path("autoheal", NAMESPACE))
        return budget["status"]["disruptionsAllowed"]

    replicas.add_nodes("a", "b")
    replicas.deploy(CHART, "first", "--wait", notReadyTolerationSeconds=0)
    replicas.reach("first", ["a", "b"])
    wait_for(lambda: disruptions_allowed() == 1, "the budget to allow a drain")
    replicas.fleet.silence("b")
    replicas.reach("first", ["a"], pending=1)
    wait_for(lambda: disruptions_allowed() == 0, "the budget to guard the last replica")

    with pytest.raises(HelmError) if replicas.major == 4 else nullcontext():  # Helm 3 waits for one replica
        replicas.deploy(CHART, "next", "--wait", "--timeout=15s")
    replicas.reach("next", ["a"], pending=1)
    replicas.fleet.reboot("b")
    replicas.reach("next", ["a", "b"])


def test_a_pod_that_is_stuck_on_a_dead_node_holds_up_neither_its_successor_nor_an_upgrade(replicas):
    replicas.add_nodes("a", "b")
    replicas.deploy(CHART, "first", "--wait", notReadyTolerationSeconds=0)
    replicas.reach("first", ["a", "b"])
    (stuck,) = (pod["metadata"]["name"] for pod in replicas.pods() if pod["spec"]["nodeName"] == "b")
    replicas.add_nodes("c")
    replicas.fleet.silence("b")
    replicas.reach("first", ["a", "c"])
    replicas.deploy(CHART, "next", "--wait")
    replicas.reach("next", ["a", "c"])
    assert "deletionTimestamp" in replicas.client.get(PODS.path(stuck, NAMESPACE))["metadata"]


def test_a_users_affinity_holds_for_every_pod_and_the_replicas_still_part(replicas):
    not_on_b = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["b"]}
    away = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "noisy"}}}
    affinity = {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [not_on_b]}]}},
        "podAntiAffinity": {REQUIRED: [away]},
    }
    replicas.add_nodes("a", "b", "c")
    replicas.deploy(CHART, "first", affinity=affinity, replicaCount=3)
    replicas.reach("first", ["a", "c"], pending=1)
    assert all(away in pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED] for pod in replicas.pods())

    objects = render({"affinity": affinity})
    hooks = one(objects, "Pod", "autoheal-check"), one(objects, "Job", "autoheal-cleanup")["spec"]["template"]
    assert [pod["spec"]["affinity"] for pod in hooks] == [affinity, affinity]
