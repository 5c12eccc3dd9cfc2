"""Time each command and the page, on a cluster with a past, some faults, pods and Applications.

All of it grows with the number of nodes, so a cost that grows faster shows between two sizes.
"""

import shutil
import sys
import time
from contextlib import closing, contextmanager
from random import Random

import urllib3

from autoheal.kube.records import read_all, resource_of
from autoheal.kube.resources import DEPLOYMENTS, PODS
from autoheal.records.incident import NodeIncident
from autoheal.sandbox import argo_objects
from autoheal.sandbox.control_plane import SERVICE_ACCOUNTS
from autoheal.sandbox.git import Repository
from autoheal.sandbox.processes import Process, scratch_folder, wait_for
from tests.diagnosis.browser import Browser
from tools.bench import objects, scenarios
from tools.bench.measure import mebibytes, report, whole_process

PODS_PER_NODE = 30


def every_command(cluster):
    with lived_in(cluster) as (controller, down, commit):
        first, second = (f"node/{objects.name_of(number)}" for number in down[:2])
        config = f"--config {controller.config_file}"
        for command in (
            "status",
            "status -o json",
            "history",
            "history --by-fault",
            "history -o csv",
            "history -o yaml",
            f"explain {first}",
            "explain node/old-1",
            "explain pool/pool-0",
            "explain zone/zone-0",
            "explain app/argocd/app-0",
            "trace deployment/part-0-0 -n shop",
            f"trace --commit {commit}",
            "plan",
            f"plan {config}",
            f"check {config}",
            "init",
        ):
            _time(cluster, command)
        _time_page(cluster, first)
        for command in (
            "pause zone/zone-0",
            "resume zone/zone-0",
            f"pause {first}",
            f"resume {first}",
            f"approve {first}",
            f"dismiss {first}",
            f"repair {second} --action reboot --yes",
            "breaker reset",
        ):
            _time(cluster, command, runs=1)
        controller.stop()
        _time(cluster, "cleanup", runs=1)


@contextmanager
def lived_in(cluster):
    """Yield the controller, the numbers of the nodes that are down, and the commit that the apps run."""
    client, size = cluster.client, cluster.size
    down = Random(size).sample(range(0, size, 2), max(2, size // 100))
    incidents = resource_of(NodeIncident).path()
    cluster.in_parallel(lambda n: client.create(incidents, objects.closed_incident(n)), range(size // 5))
    cluster.plane.ensure_namespace("shop")
    if not client.find(SERVICE_ACCOUNTS.path("default", "shop")):
        client.create(SERVICE_ACCOUNTS.path(namespace="shop"), {"metadata": {"name": "default"}})
    pods = [objects.pod(objects.name_of(number), n) for number in down for n in range(PODS_PER_NODE)]
    cluster.in_parallel(lambda pod: client.create(PODS.path(namespace="shop"), pod), pods)
    config = {"nodes": {"settleTime": "1s", "requireApproval": ["Reboot"]}, "apps": {"enabled": True}}
    with (
        _deployed(cluster, size * 2 // 5) as commit,
        cluster.heartbeats(),
        cluster.controller(**config) as controller,
    ):
        cluster.in_parallel(lambda number: cluster.set_ready(number, "Unknown"), down)
        wait_for(
            lambda: sum(it.is_open for it in read_all(client, NodeIncident)) == len(down),
            "incidents",
            every=2,
        )
        yield controller, down, commit
    client.request("DELETE", PODS.path(namespace="shop"), {"gracePeriodSeconds": 0}, timeout=120)
    cluster.plane.kubectl("delete", "lease", "--all")  # `cleanup` holds it for a minute
    scenarios.forget_incidents(cluster)


@contextmanager
def _deployed(cluster, count):
    """Make Applications that each deploy a folder of one repository, and yield its commit."""
    client, path = cluster.client, argo_objects.APPLICATIONS.path(namespace=argo_objects.NAMESPACE)
    cluster.plane.install_crds(argo_objects.definitions())
    cluster.plane.ensure_namespace(argo_objects.NAMESPACE)
    with scratch_folder() as folder:
        repository = Repository(folder)
        repository.commit({f"app-{n}/part.yaml": objects.deployment(n, replicas=1) for n in range(count)})
        commit = repository.commit({"app-0/part.yaml": objects.deployment(0, replicas=2)})
        apps = (objects.synced_application(n, repository.url, commit) for n in range(count))
        cluster.in_parallel(lambda app: client.create(path, app), apps)
        client.create(DEPLOYMENTS.path(namespace="shop"), objects.deployment(0, replicas=2))
        yield commit
    client.request("DELETE", path, timeout=300)
    client.request("DELETE", DEPLOYMENTS.path(namespace="shop"))


def _time(cluster, command, runs=3):
    arguments = (*command.split(), "--kubeconfig", cluster.plane.kubeconfig)
    seconds, cpu, peak = whole_process("-m", "autoheal", *arguments, runs=runs)
    report(command[:60], f"{seconds:.2f} s, {cpu:.2f} s CPU, {peak:.0f} MiB")


def _time_page(cluster, target):
    command = [sys.executable, "-m", "autoheal", "ui", "--kubeconfig", cluster.plane.kubeconfig]
    with scratch_folder() as folder:
        with _timed("ui: until it prints its address"):
            server = Process(command, folder / "ui.log")
            url = wait_for(lambda: "\n" in server.log and server.log.split()[0], "the address", every=0.02)
        with _timed("ui: the first timeline"):
            assert urllib3.request("GET", f"{url}timeline", timeout=60).status == 200
        with _timed("ui: the panel of a node"):
            assert urllib3.request("GET", f"{url}explanation?target={target}", timeout=60).status == 200
        if shutil.which("chromium"):
            with closing(Browser(folder)) as browser, _timed("ui: until Chromium has drawn the page"):
                browser.open(url)
        report("ui: peak memory", f"{mebibytes(server.pid):.0f} MiB")
        server.kill()


@contextmanager
def _timed(what):
    began = time.monotonic()
    yield
    report(what, f"{time.monotonic() - began:.2f} s")
