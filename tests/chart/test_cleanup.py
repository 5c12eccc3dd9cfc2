import json
import time

import pytest

from autoheal.apps.argocd.application import MODE_ANNOTATION, PAUSE_ANNOTATION
from autoheal.budget.store import BudgetStore
from autoheal.kube.records import resource_of
from autoheal.kube.resources import APPLICATIONS, DISRUPTION_BUDGETS, JOBS, LEASES, NODES, PODS
from autoheal.nodes.observe.marks import OUR_CORDON, SCALE_DOWN_DISABLED
from autoheal.records.app_incident import AppIncident
from autoheal.records.incident import NodeIncident
from autoheal.sandbox import argo_objects
from autoheal.sandbox.workloads import (
    DEPLOYMENTS,
    deployment,
    ready_pods,
)
from tests.apps.samples import view
from tests.chart.helm import NAMESPACE, charts_own_kubeconfig
from tests.chart.samples import endless_job, paused_incident
from tests.simulation.argo import self_heal_patch
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation
from tests.support.cluster import disruption_budget
from tests.support.job_templates import JOBS_NAMESPACE

LEASE = LEASES.path("autoheal", "default")


def test_no_replica_undoes_the_cleanup_and_one_that_stays_goes_back_to_work(
    cluster, fleet, start_controller, run_cli, wait_for
):
    def node(name):
        return cluster.client.get(NODES.path(name))

    def holder():
        return cluster.client.get(LEASE)["spec"]["holderIdentity"]

    # A drain that cannot end, so that a controller that could act would cordon the node again at once.
    fleet.add("ours")
    cluster.client.create(DEPLOYMENTS.path(namespace="default"), deployment("app", 1))
    cluster.client.create(DISRUPTION_BUDGETS.path(namespace="default"), disruption_budget("app", 1))
    wait_for(lambda: ready_pods(cluster.client, "app"), "the pod")
    fleet.add("theirs")
    theirs = {"metadata": {"annotations": {SCALE_DOWN_DISABLED: "true"}}, "spec": {"unschedulable": True}}
    cluster.client.patch(NODES.path("theirs"), theirs)
    nodes = {
        "rebootAfter": "1s",
        "replaceAfter": "1h",
        "drainTimeout": "1h",
        "conditions": [{"type": "Stuck"}],
    }
    for _ in range(2):
        start_controller({"leaseDuration": "2s", "nodes": nodes}, wait=False)
    fleet.report_condition("ours", "Stuck")
    wait_for(lambda: node("ours")["spec"].get("unschedulable"), "the cordon")

    wrong = run_cli("cleanup", "--kubeconfig", cluster.kubeconfig, "-n", "kube-system")
    assert (wrong.returncode, "pass -n default" in wrong.stderr) == (2, True)
    done = run_cli("cleanup", "--kubeconfig", cluster.kubeconfig)
    assert (done.returncode, done.stdout) == (0, "node/ours: uncordoned\n")
    assert "goes back to work in 8s" in done.stderr
    assert node("theirs")["spec"]["unschedulable"]
    assert node("theirs")["metadata"]["annotations"][SCALE_DOWN_DISABLED] == "true"

    looks = 0
    while (seen := node("ours")) and holder().startswith("autoheal-cleanup"):
        assert not seen["spec"].get("unschedulable")
        assert "autoheal.dev" not in json.dumps(seen["metadata"].get("annotations"))
        assert (looks := looks + 1) < 600, "no replica led again"
        time.sleep(0.1)
    assert looks
    wait_for(lambda: OUR_CORDON in node("ours")["metadata"].get("annotations", {}), "the repair to go on")


@pytest.mark.parametrize("config", [None, "nodes: {verifyJob: burn-in}", "{}"])
def test_only_our_running_jobs_are_ended_and_their_pods_go_too(cluster, autoheal, tmp_path, wait_for, config):
    def pods():
        return {it["metadata"]["labels"]["job-name"] for it in cluster.client.items(PODS.path())}

    cluster.ensure_namespace(JOBS_NAMESPACE)
    running, finished, theirs = map(endless_job, ("running", "finished", "theirs"))
    finished["spec"]["completions"], theirs["metadata"]["labels"] = 0, {"team": "a"}
    for job in (running, finished, theirs):
        cluster.client.create(JOBS.path(namespace=JOBS_NAMESPACE), job)
    cluster.kubectl("wait", "--for=condition=Complete", "job/finished", "-n", JOBS_NAMESPACE)
    wait_for(lambda: pods() == {"running", "theirs"}, "the pods")
    (tmp_path / "config").write_text(config or "")

    done = autoheal("cleanup", *(["--config", tmp_path / "config"] if config else []))

    assert (done.returncode, done.stdout) == (0, "job/autoheal-jobs/running: ended\n")
    assert {it["metadata"]["name"] for it in cluster.client.items(JOBS.path())} == {"finished", "theirs"}
    wait_for(lambda: pods() == {"theirs"}, "its pod to go")


def test_a_job_that_the_config_no_longer_covers_is_ended_or_named(cluster, run_cli, request, tmp_path):
    sim = Simulation({"nodes": {"verifyJob": "burn-in"}})
    sim.jobs.template("burn-in", takes=HOUR)
    sim.hang("n1")
    sim.run(20 * MINUTE)
    incident, (made,) = sim.incident("n1"), sim.jobs.made
    cluster.client.create(
        resource_of(NodeIncident).path(), incident.to_json() | {"metadata": {"name": incident.name}}
    )
    cluster.ensure_namespace(JOBS_NAMESPACE)
    cluster.client.create(JOBS.path(namespace=JOBS_NAMESPACE), endless_job(made.name))
    (tmp_path / "config").write_text("{jobs: {namespace: another}}")

    flags = "--config", tmp_path / "config", "--kubeconfig"
    refused = run_cli("cleanup", *flags, charts_own_kubeconfig(cluster, request))
    assert (refused.returncode, refused.stderr.count("a Job may still run")) == (1, 1)
    done = run_cli("cleanup", *flags, cluster.kubeconfig)
    assert done.stdout.splitlines() == [
        f"job/autoheal-jobs/{made.name}: ended",
        "node/n1: it has not passed its test",
    ]


def test_a_second_release_in_another_namespace_does_not_start(cluster, start_controller, request, wait_for):
    second = charts_own_kubeconfig(cluster, request)
    start_controller()
    wait_for(lambda: BudgetStore.read(cluster.client).current().status.lease_namespace, "the first's record")
    refused = start_controller({"providers": []}, kubeconfig=second, namespace=NAMESPACE, wait=False)
    wait_for(lambda: refused.exit_code is not None or "leading as" in refused.log)
    assert "already runs in namespace default" in refused.log


def test_paused_apps_get_their_self_heal_back_and_managed_ones_are_listed(
    cluster, run_cli, request, tmp_path
):
    client = cluster.client
    cluster.install_crds(argo_objects.definitions())
    cluster.ensure_namespace("argocd")
    for name, annotations in (
        ("paused", {PAUSE_ANNOTATION: "paused-1"}),
        ("managed", {MODE_ANNOTATION: "managed"}),
    ):
        app = argo_objects.application(name, "file:///repo", self_heal=False, annotations=annotations)
        client.create(APPLICATIONS.path(namespace="argocd"), app)
    paused = APPLICATIONS.path("paused", "argocd")
    incident = paused_incident("paused", client.get(paused)["metadata"]["uid"])
    client.create(resource_of(AppIncident).path(), incident)

    # With the permissions that the chart grants when apps are off, it fails, and says what to do.
    hook = charts_own_kubeconfig(cluster, request)
    (tmp_path / "config").write_text("apps: {enabled: false}")
    refused = run_cli("cleanup", "--kubeconfig", hook, "--config", tmp_path / "config")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "The selfHeal of app/argocd/paused stays off" in refused.stderr

    # A controller's namespace that is gone already, as after a prune.
    done = run_cli("cleanup", "--kubeconfig", cluster.kubeconfig, "-n", "gone")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "app/argocd/paused: selfHeal is on again",
        "app/argocd/managed: is Managed, so nothing will heal it: set its selfHeal to true",
    ]
    assert client.get(paused)["spec"]["syncPolicy"]["automated"]["selfHeal"] is True
    assert "paused" not in run_cli("cleanup", "--kubeconfig", cluster.kubeconfig).stdout


@pytest.mark.parametrize("config", [None, "apps: {enabled: true}", "apps: {enabled: false}"])
def test_an_app_with_our_mark_and_no_incident_gets_its_self_heal_back(cluster, run_cli, tmp_path, config):
    client = cluster.client
    cluster.install_crds(argo_objects.definitions())
    cluster.ensure_namespace("argocd")
    pause = self_heal_patch(False) | {"metadata": {"annotations": {PAUSE_ANNOTATION: "deleted-1"}}}
    destinations = {"ours": {}, "overruled": {}, "theirs": {"destination": {"name": "another-cluster"}}}
    for name, spec in destinations.items():
        app = argo_objects.application(name, "file:///repo", **spec)
        client.create(APPLICATIONS.path(namespace="argocd"), app)
        by = {"fieldManager": "kubectl-patch" if name == "overruled" else "autoheal"}
        client.request("PATCH", APPLICATIONS.path(name, "argocd"), pause, params=by)
    (tmp_path / "config").write_text(config or "")

    flags = ["--config", tmp_path / "config"] if config else []
    done = run_cli("cleanup", "--kubeconfig", cluster.kubeconfig, *flags)

    assert done.returncode == 0, done.stderr
    returned, left = done.stdout.splitlines()
    assert returned == "app/argocd/ours: selfHeal is on again"
    assert left.startswith("app/argocd/theirs: is marked as paused, but the config does not cover it")
    apps = [view(client.get(APPLICATIONS.path(name, "argocd"))) for name in destinations]
    assert [(app.self_heal, app.marked) for app in apps] == [(True, False), (False, False), (False, True)]
