"""The user's own steps, with the real Job controller and scheduler, and with the least rights."""

import json
import re
import shlex
from datetime import UTC, datetime

import pytest

from autoheal.config.model import Config
from autoheal.kube.records import resource_of
from autoheal.kube.resources import CRON_JOBS, JOBS, NODES, PODS
from autoheal.nodes.effects import jobs
from autoheal.nodes.effects.job_template import JobSubject, job_from
from autoheal.nodes.questions import CheckJob
from autoheal.operations.rbac import needed_permissions
from autoheal.records.base import format_time
from autoheal.records.incident import NodeIncident
from autoheal.records.progress import JobRun
from autoheal.sandbox.control_plane import NAMESPACES
from autoheal.sandbox.controller_process import sandbox_config
from autoheal.sandbox.jobs import RUNS_FOR, template
from autoheal.sandbox.processes import wait_for
from autoheal.sandbox.workloads import preferring
from tests.controller.proxy import ApiProxy
from tests.support.cluster import kubeconfig_with

NODE, OTHER = "workers-1", "workers-2"
NAMESPACE = "own-steps"
INCIDENTS = resource_of(NodeIncident)
NO_LATER_STEP = {"rebootAfter": "10m", "replaceAfter": "20m"}


class Steps:
    """The namespace of the Jobs, on a cluster of two machines."""

    def __init__(self, plane):
        self.client = plane.client

    def add_template(self, name, *, on_node=False, endless=False, **options):
        body = template(name, on_node=on_node, **options)
        if endless:
            job = body["spec"]["jobTemplate"]["spec"]
            job["template"]["metadata"] = {"annotations": {RUNS_FOR: "never"}}
        return self.client.create(CRON_JOBS.path(namespace=NAMESPACE), body)

    def make(self, name, **options):
        """Make a Job for NODE as the controller does."""
        body = job_from(self.add_template(name, **options), name, JobSubject(NODE, "", "", "", ""))
        self.client.create(JOBS.path(namespace=NAMESPACE), body)

    def state(self, name):
        return jobs.check(self.client, CheckJob(JobRun(namespace=NAMESPACE, name=name, template=name)), None)

    def result(self, name):
        wait_for(lambda: self.state(name).outcome, f"the end of Job {name}")
        return self.state(name)

    def jobs(self):
        return list(self.client.items(JOBS.path(namespace=NAMESPACE)))

    def pods(self, prefix=""):
        found = self.client.items(PODS.path(namespace=NAMESPACE))
        return [pod for pod in found if pod["metadata"]["name"].startswith(prefix)]

    def pod(self, prefix, has=lambda pod: pod["status"]["phase"] == "Running"):
        return wait_for(lambda: next(filter(has, self.pods(prefix)), None), f"a pod of {prefix}")

    def patch(self, pod, change, subresource=""):
        self.client.patch(PODS.path(pod["metadata"]["name"], NAMESPACE, subresource), change)

    def finish(self, pod):
        self.patch(pod, {"metadata": {"annotations": {RUNS_FOR: "0s"}}})


@pytest.fixture
def steps(cluster, fleet):
    cluster.ensure_namespace(NAMESPACE)
    # With this level, the API server makes a Job whose pods have too many rights, but not its pods.
    enforced = {"pod-security.kubernetes.io/enforce": "baseline"}
    cluster.client.patch(NAMESPACES.path(NAMESPACE), {"metadata": {"labels": enforced}})
    fleet.add_many(2)
    fleet.wait_schedulable()
    return Steps(cluster)


@pytest.fixture
def start(cluster, fleet, start_controller):
    def with_least_rights(server="", **nodes):
        config = {"leaseDuration": "4s", "jobs": {"namespace": NAMESPACE}, "nodes": nodes}
        rights = needed_permissions(Config.model_validate(sandbox_config(fleet.url, **config)), "default")
        token = json.loads(kubeconfig_with(cluster, rights).read_text())["users"][0]["user"]["token"]
        return start_controller(config, kubeconfig=cluster.kubeconfig_for(token, server=server))

    return with_least_rights


def told(incident, event):
    return [each.message for each in incident.status.timeline if each.event == event]


def resume(cluster, incident):
    resumption = {"at": format_time(datetime.now(UTC)), "by": "ada"}
    cluster.client.patch(INCIDENTS.path(incident.name), {"spec": {"resumption": resumption}})


def environment(container):
    """Expand the values by the rules of EnvVar.value: $$ is $, and $(NAME) is an earlier or envFrom one."""
    values = {"X": "a secret"}
    for each in container["env"]:
        values[each["name"]] = re.sub(
            r"\$\$|\$\((.*?)\)", lambda it: "$" if it[0] == "$$" else values.get(it[1], it[0]), each["value"]
        )
    return {name: value for name, value in values.items() if name != "X"}


def only_on(*nodes):
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [it]}]} for it in nodes]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def test_killing_the_leader_as_it_makes_each_job_makes_none_twice(cluster, fleet, steps, start, seen):
    steps.add_template("restart")
    steps.add_template("burn-in", on_node=True)
    controllers, made = [], []

    def kill_the_maker(method, path):
        if method == "POST" and path.endswith("/jobs"):
            seen.leader_of(controllers).kill()
            made.append(path)

    with ApiProxy(cluster) as proxy:
        proxy.throttle = kill_the_maker
        server = f"http://127.0.0.1:{proxy.server_port}"
        policy = {"fixAfter": "0s", "fixJob": "restart", "verifyJob": "burn-in", **NO_LATER_STEP}
        controllers += [start(server, **policy) for _ in range(3)]
        fleet.make_fixable(NODE)
        fleet.report_not_ready(NODE)
        incident = seen.reaches(NODE, "Recovered")

    assert (len(made), len(steps.jobs()), len(steps.pods()), fleet.actions()) == (2, 2, 2, [])
    assert [each.outcome for each in incident.status.actions] == ["Unknown"]
    assert len(told(incident, "JobSucceeded")) == 2


def test_a_job_runs_on_the_node_or_never_there_whatever_its_template_says(cluster, steps):
    def is_decided(pod):
        return any(each["type"] == "PodScheduled" for each in pod["status"].get("conditions", ()))

    def hosts(on_node, **templates):
        for name, spec in templates.items():
            steps.make(name, on_node=on_node, **spec)
        return {name: steps.pod(name, is_decided)["spec"].get("nodeName") for name in templates}

    assert hosts(
        False,
        likes={"affinity": preferring(NODE)},
        either={"affinity": only_on(NODE, OTHER)},
        other={"nodeName": OTHER},
        needs={"affinity": only_on(NODE)},
        named={"nodeName": NODE},
    ) == {"likes": OTHER, "either": OTHER, "other": OTHER, "needs": None, "named": None}
    assert "0/2 nodes are available" in steps.state("named").message

    cluster.kubectl("cordon", NODE)
    cluster.kubectl("taint", "node", NODE, "broken:NoExecute")
    near_nothing = [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}]
    assert hosts(
        True,
        plain={},
        pinned={"nodeName": OTHER},
        elsewhere={"affinity": only_on(OTHER)},
        beside={
            "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": near_nothing}}
        },
    ) == dict.fromkeys(("plain", "pinned", "elsewhere", "beside"), NODE)


def test_only_a_command_that_ran_to_its_own_end_gives_a_verdict(cluster, fleet, steps):
    def report(name, phase, *states):
        """Play the kubelet of a silent machine."""
        pod = steps.pod(name, lambda pod: pod["spec"].get("nodeName"))
        statuses = [
            {
                "name": it["name"],
                "image": "a",
                "imageID": "",
                "ready": False,
                "restartCount": 0,
                "state": state,
            }
            for it, state in zip(pod["spec"]["containers"], states, strict=True)
        ]
        steps.patch(pod, {"status": {"phase": phase, "containerStatuses": statuses}}, "status")

    # `kubectl create cronjob` writes OnFailure. The command would run again, and its pod would be deleted.
    steps.make("restarts", on_node=True, restartPolicy="OnFailure")
    assert steps.pod("restarts", bool)["spec"]["restartPolicy"] == "Never"

    steps.make("evicted", on_node=True, endless=True)
    name = steps.pod("evicted")["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    cluster.client.create(PODS.path(name, NAMESPACE, "eviction"), eviction)
    assert steps.result("evicted").outcome == "Deleted"

    fleet.silence(NODE)
    two = [{"name": "main", "image": "wrong"}, {"name": "proxy", "image": "proxy"}]
    steps.make("image", on_node=True, containers=two)
    steps.make("program", on_node=True)
    steps.make("memory", on_node=True)
    report(
        "image", "Pending", {"waiting": {"reason": "ErrImagePull", "message": "no image"}}, {"running": {}}
    )
    report(
        "program", "Failed", {"terminated": {"reason": "StartError", "exitCode": 128, "message": "no file"}}
    )
    report("memory", "Failed", {"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": "pass 2"}})
    states = (steps.state("image"), steps.result("program"), steps.result("memory"))
    assert [(each.has_started, each.outcome, each.message) for each in states] == [
        (False, None, "no image"),
        (False, "Failed", "main exited with 128 (StartError): no file"),
        (True, "Failed", "main exited with 137 (OOMKilled): pass 2"),
    ]

    # At the deadline the pod is deleted. What its kubelet then says must not hide why it never ran.
    cluster.client.patch(JOBS.path("image", NAMESPACE), {"spec": {"activeDeadlineSeconds": 1}})
    assert steps.result("image").outcome == "TimedOut"
    lost = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137, "message": "not located"}}
    report("image", "Pending", lost, lost)
    assert "not located" not in steps.state("image").message


def test_on_a_dead_node_the_job_is_deleted_at_its_deadline_and_the_reboot_follows(fleet, steps, start, seen):
    steps.add_template("restart", on_node=True, deadline_seconds=3)
    start(fixAfter="0s", fixJob="restart", rebootAfter="2s", replaceAfter="10m")
    jobs_at_reboot = []
    fleet.on_call = lambda call: jobs_at_reboot.append(steps.jobs()) if call.path == "/reboot" else None
    fleet.silence(NODE)

    assert steps.pod("fix", lambda pod: pod["spec"].get("nodeName"))["spec"]["nodeName"] == NODE
    incident = seen.reaches(NODE, "Recovered")
    assert (fleet.actions(), jobs_at_reboot) == ([("reboot", NODE)], [[]])
    assert incident.status.progress("Fix").job.outcome == "NeverStarted"
    wait_for(lambda: not steps.pods(), "the pod to go, so that it does not run after the reboot")


def test_a_test_that_cannot_run_is_told_and_destroys_nothing(cluster, fleet, steps, start, seen):
    def label_pods(value):
        job = {"spec": {"template": {"metadata": {"labels": {"job-name": value}}}}}
        cluster.client.patch(CRON_JOBS.path("burn-in", NAMESPACE), {"spec": {"jobTemplate": job}})

    def held_for(words):
        wait_for(lambda: words in seen.incidents(NODE)[-1].status.message, words)
        incident = seen.reaches(NODE, "Held/NotVerified")
        assert (seen.is_cordoned(NODE), fleet.actions()) == (True, [("reboot", NODE)])
        return incident

    start(fixAfter="0s", fixJob="missing", collectJob="missing", verifyJob="burn-in", rebootAfter="1s")
    fleet.report_not_ready(NODE)
    seen.reaches(NODE, "Held/NotVerified")
    incident = held_for(f"there is no CronJob burn-in in namespace {NAMESPACE}")
    fix, collection, _ = told(incident, "JobNotMade")
    assert "there is no CronJob missing" in fix
    assert "there is no CronJob missing" in collection
    assert "there is no CronJob burn-in" in told(incident, "ManualActionNeeded")[0]

    steps.add_template("burn-in", on_node=True, deadline_seconds=2, hostPID=True)
    label_pods("copied")  # a CronJob may have this label, but a Job only with its own name
    resume(cluster, incident)
    held_for("was answered 422")

    label_pods(None)
    resume(cluster, incident)
    message = held_for("never started").status.message
    wait_for(lambda: not steps.jobs(), "the Job to be deleted")
    assert "violates PodSecurity" in cluster.kubectl(*shlex.split(re.search("`kubectl (.*?)`", message)[1]))


def test_a_failed_test_quarantines_until_a_resumption_runs_it_again(cluster, fleet, steps, start, seen):
    steps.add_template("burn-in", on_node=True)
    start(verifyJob="burn-in", rebootAfter="1s", replaceAfter="never")
    fleet.make_flawed(NODE)
    fleet.report_not_ready(NODE)
    incident = seen.reaches(NODE, "Held/Quarantined")
    assert "main exited with 1: the memory has errors" in incident.status.message
    assert seen.is_cordoned(NODE)

    fleet.recover(NODE)
    resume(cluster, incident)
    seen.reaches(NODE, "Recovered")
    assert sorted(pod["status"]["phase"] for pod in steps.pods("verify")) == ["Failed", "Succeeded"]
    assert (seen.is_cordoned(NODE), fleet.actions()) == (False, [("reboot", NODE)])


def test_a_fix_gets_its_variables_outlasts_a_drain_reports_and_goes_with_its_incident(
    cluster, fleet, steps, start, seen
):
    client, reason = cluster.client, "Xid $(X) $$(X) $(AUTOHEAL_NODE) $"
    own = [{"name": "AUTOHEAL_NODE", "value": "wrong"}, {"name": "TARGET", "value": "$(AUTOHEAL_NODE)"}]
    containers = [{"name": name, "image": name, "env": own} for name in ("first", "main", "beside")]
    steps.add_template(
        "reset", on_node=True, endless=True, initContainers=containers[:1], containers=containers[1:]
    )
    addresses = [{"type": "InternalIP", "address": it} for it in ("-oProxyCommand=a", "192.0.2.7")]
    client.patch(NODES.path(NODE, subresource="status"), {"status": {"addresses": addresses}})
    faults = [{"type": "Gpu", "fixAfter": "0s", "fixJob": "reset"}, {"type": "Leaving", "drainAfter": "0s"}]
    start(conditions=faults, **NO_LATER_STEP)
    fleet.make_fixable(NODE)
    fleet.report_condition(NODE, "Gpu", reason=reason)

    pod = steps.pod("fix")
    assert (pod["spec"]["nodeName"], seen.is_cordoned(NODE)) == (NODE, True)
    expected = {
        "AUTOHEAL_NODE": NODE,
        "AUTOHEAL_NODE_IP": "192.0.2.7",
        "AUTOHEAL_PROVIDER_ID": fleet[NODE].provider_id,
        "AUTOHEAL_FAULT": f"Gpu is True ({reason})",
        "AUTOHEAL_INCIDENT": seen.incidents(NODE)[0].name,
        "TARGET": NODE,
    }
    assert list(map(environment, pod["spec"]["initContainers"] + pod["spec"]["containers"])) == [expected] * 3

    client.create(
        PODS.path(namespace="default"),
        {"metadata": {"name": "work"}, "spec": {"nodeName": NODE, "containers": containers[:1]}},
    )
    fleet.report_condition(NODE, "Leaving")
    wait_for(lambda: told(seen.incidents(NODE)[0], "NodeDrained") == ["Its pods have left."], "the drain")
    assert client.find(PODS.path("work", "default")) is None

    steps.finish(pod)
    incident = seen.reaches(NODE, "Recovered")
    assert f"succeeded: restarted the services of {NODE}" in told(incident, "JobSucceeded")[0]
    assert [job["spec"]["ttlSecondsAfterFinished"] for job in steps.jobs()] == [24 * 3600]
    client.delete(INCIDENTS.path(incident.name))
    wait_for(lambda: not steps.jobs() + steps.pods(), "the garbage collector")
