"""What `autoheal check` finds in the templates of Jobs, on a real API server."""

import json
import re
from uuid import uuid4

import pytest

from autoheal.config.model import Config
from autoheal.kube.connect import connect
from autoheal.kube.resources import CRON_JOBS, JOBS, PODS
from autoheal.nodes.effects.job_template import RUN_ON
from autoheal.operations.checks import jobs
from autoheal.operations.rbac import needed_permissions
from autoheal.sandbox.control_plane import NAMESPACES, ControlPlane
from tests.support.cluster import kubeconfig_with
from tests.support.job_templates import SHIPPED, shipped


class AllowingPrivileged(ControlPlane):
    api_server_flags = ("--allow-privileged",)  # as real clusters do


@pytest.fixture(scope="module")
def control_plane():
    with AllowingPrivileged() as plane:
        yield plane


class JobsNamespace:
    def __init__(self, cluster, *templates, **levels):
        self.cluster, self.name = cluster, f"jobs-{uuid4().hex[:8]}"
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode, level in levels.items()}
        cluster.client.create(NAMESPACES.path(), {"metadata": {"name": self.name, "labels": labels}})
        for template in templates:
            template["metadata"]["namespace"] = self.name
            cluster.client.create(CRON_JOBS.path(namespace=self.name), template)

    def findings(self, *names, as_controller=False, dry_run=False):
        nodes = {"taints": [{"key": each, "verifyJob": each} for each in names]}
        config = Config.model_validate({"jobs": {"namespace": self.name}, "nodes": nodes, "dryRun": dry_run})
        client = self.cluster.client
        if as_controller:
            client = connect(str(kubeconfig_with(self.cluster, needed_permissions(config, "default"))))
        return [f"{each.level}: {each.message}" for each in jobs.findings(config, client, "default")]


@pytest.mark.parametrize("as_controller", [False, True])
def test_each_shipped_template_passes_at_the_level_that_it_needs_and_nothing_is_made(cluster, as_controller):
    def refused(level):
        namespace = JobsNamespace(cluster, *map(shipped, SHIPPED), enforce=level)
        found = dict(zip(SHIPPED, namespace.findings(*SHIPPED, as_controller=as_controller), strict=True))
        problems = {name for name, text in found.items() if not text.startswith("ok")}
        assert all(
            found[it].startswith("problem") and 'PodSecurity "restricted' in found[it] for it in problems
        )
        return problems

    assert refused("privileged") == set()
    assert refused("restricted") == {"node-logs", "restart-kubelet"}
    assert [*cluster.client.items(JOBS.path()), *cluster.client.items(PODS.path())] == []


def test_whoever_may_create_pods_gets_the_enforced_level_and_not_the_one_that_warns(cluster):
    warns = JobsNamespace(cluster, shipped("node-logs"), warn="restricted")
    silent = JobsNamespace(cluster, shipped("node-logs"), enforce="baseline", warn="privileged")
    assert warns.findings("node-logs") == [
        "ok: verifyJob node-logs: its Job is accepted, and runs on the node"
    ]
    assert "violates PodSecurity" in silent.findings("node-logs")[0]


def test_a_job_that_only_the_api_server_can_fault_is_a_problem(cluster):
    template = shipped("burn-in")
    template["spec"]["jobTemplate"]["metadata"] = {"labels": {"team": "not a label"}}
    (found,) = JobsNamespace(cluster, template).findings("burn-in", as_controller=True)
    assert (found.startswith("problem"), "not a label" in found) == (True, True)


def test_a_dry_run_finds_a_missing_or_scheduled_template_and_says_what_it_could_not_try(cluster):
    scheduled = shipped("node-logs")
    scheduled["spec"]["suspend"] = False
    namespace = JobsNamespace(cluster, shipped("burn-in"), scheduled)
    names = "burn-in", "node-logs", "typo"
    untried, *problems = namespace.findings(*names, as_controller=True, dry_run=True)
    assert untried.startswith("warning: verifyJob burn-in: it is there and suspended, but this user may not")
    assert problems == [
        f"problem: verifyJob node-logs: CronJob {namespace.name}/node-logs also runs on its schedule: "
        "set `suspend: true`",
        f"problem: verifyJob typo: there is no CronJob typo in namespace {namespace.name}",
    ]
    assert namespace.findings("burn-in", dry_run=True)[0].startswith("ok")


@pytest.mark.parametrize(
    ("own", "of_pod", "expected"),
    [
        ({"annotations": {RUN_ON: "nodes"}}, {}, "problem: .* but not as `node`"),
        ({"annotations": {"autoheal.dev/runOn": "node"}}, {}, "problem: .*runOn"),
        ({"annotations": {"autoheal.io/run-on": "node"}}, {}, "problem: .*autoheal.io"),
        ({"labels": {RUN_ON: "node"}}, {}, "problem: .*CronJob's label"),
        ({}, {"annotations": {RUN_ON: "node"}}, "problem: .*pod's annotation"),
        ({"annotations": {RUN_ON: " Node"}}, {}, "ok: .*on the node"),
        ({"annotations": {"autoheal.dev/hold": "true", "autoheal.dev/node": "a"}}, {}, "ok: .*another node"),
    ],
)
def test_a_run_on_that_has_no_effect_is_a_problem(cluster, own, of_pod, expected):
    template = shipped("burn-in") | {"metadata": {"name": "burn-in", **own}}
    template["spec"]["jobTemplate"]["spec"]["template"]["metadata"] = of_pod
    (found,) = JobsNamespace(cluster, template).findings("burn-in")
    assert re.match(expected, found)


@pytest.mark.parametrize(
    ("replace_after", "result", "words"),
    [("never", "ok", "no step needs a driver"), ("1h", "warning", "set replaceAfter to never")],
)
def test_a_config_with_only_jobs_passes(cluster, fleet, autoheal, tmp_path, replace_after, result, words):
    fleet.add()
    nodes = {"fixAfter": "1m", "fixJob": "node-logs", "rebootAfter": "never", "replaceAfter": replace_after}
    config = {"jobs": {"namespace": JobsNamespace(cluster, shipped("node-logs")).name}, "nodes": nodes}
    (tmp_path / "config").write_text(json.dumps(config))
    done = autoheal("check", "--config", tmp_path / "config", "-o", "json")
    *_, of_jobs, of_drivers = json.loads(done.stdout)["findings"]
    assert (done.returncode, of_jobs["check"], of_drivers["result"]) == (0, "jobs", result)
    assert words in of_drivers["message"]


def test_the_controllers_own_namespace_fails_the_check_and_the_start(autoheal, tmp_path):
    (tmp_path / "config").write_text("nodes: {verifyJob: burn-in}")
    flags = "--config", tmp_path / "config", "-n", "autoheal-jobs"
    checked, started = autoheal("check", *flags), autoheal("run", *flags, "--listen=127.0.0.1:0", timeout=60)
    assert (checked.returncode, "controller's own namespace" in checked.stdout) == (1, True)
    assert (started.returncode, "controller's own namespace" in started.stderr) == (2, True)
