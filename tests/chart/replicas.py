"""A Helm release on simulated nodes, seen as the places where its replicas run."""

import yaml

from autoheal.kube.resources import NODES, PODS
from autoheal.sandbox.kubelet import is_ready
from autoheal.sandbox.processes import wait_for
from tests.chart.helm import NAMESPACE, helm
from tests.support.cleaning import delete_all


class Replicas:
    """Each deployed config has its own `environment`, by which its pods are told from the others."""

    def __init__(self, plane, fleet, major=4):
        self.plane, self.client, self.fleet, self.major = plane, plane.client, fleet, major

    def __enter__(self):
        self.plane.ensure_namespace(NAMESPACE)
        return self

    def __exit__(self, *_):
        self.helm("uninstall", "autoheal", "--no-hooks")
        self.plane.kubectl("delete", "jobs,replicasets", "--all", f"--namespace={NAMESPACE}")
        self.plane.kubectl("delete", "pods", "--all", "--force", f"--namespace={NAMESPACE}")
        delete_all(self.client, NODES)

    def add_nodes(self, *names):
        for name in names:
            self.fleet.add(name)
        self.fleet.wait_schedulable()

    def helm(self, command, *arguments, values=None):
        flags = f"--kubeconfig={self.plane.kubeconfig}", "--timeout=2m"
        return helm(command, *flags, *arguments, values=values, major=self.major)

    def deploy(self, chart, environment, *flags, **values):
        values |= {"config": {"environment": environment}, "crds": {"enabled": False}}
        self.helm("upgrade", "--install", "autoheal", chart, *flags, values=values)

    def restart(self):
        for arguments in (["restart"], ["status", "--timeout=1m"]):
            self.plane.kubectl("rollout", *arguments, "deployment/autoheal", f"--namespace={NAMESPACE}")

    def pods(self, component="controller"):
        selector = {"labelSelector": f"app.kubernetes.io/component={component}"}
        pods = self.client.items(PODS.path(namespace=NAMESPACE), selector)
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def running(self):
        """List the environment and the node of each Ready replica."""
        return sorted((_environment(pod), pod["spec"]["nodeName"]) for pod in self.pods() if is_ready(pod))

    def reach(self, environment, nodes, pending=0):
        """Wait until only this config runs, on these nodes, and the scheduler has refused all other pods."""

        def reached():
            others = [_is_unschedulable(pod) for pod in self.pods() if not is_ready(pod)]
            return self.running() == [(environment, node) for node in nodes] and others == [True] * pending

        wait_for(reached, f"{environment} to run on {nodes}, with {pending} pending")


def _environment(pod):
    """It is None for a release whose pods do not carry their config."""
    text = pod["metadata"]["annotations"].get("autoheal.dev/config", "{}")
    return yaml.safe_load(text).get("environment")


def _is_unschedulable(pod):
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))
