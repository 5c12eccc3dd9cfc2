"""What the Job controller and the kubelets do with a Job. tests/controller and the lab show the real ones."""

from dataclasses import dataclass
from datetime import datetime

from autoheal.records.base import show_time
from tests.simulation.clock import MINUTE, SECOND

NAMESPACE = "autoheal-jobs"


@dataclass
class Made:
    at: datetime
    template: str
    node: str
    name: str


class Jobs:
    def __init__(self, simulation):
        self.sim, self.store = simulation, simulation.store
        self.made = []
        self.scripts = {}  # by template: how long it takes, and what gives its exit code for a host
        self.store.observers.append(self._written)

    def template(self, name, script=lambda host: 0, *, takes=MINUTE, on_node=False, suspend=True, **spec):
        """With no script, its pod never starts."""
        pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": name}]}}
        metadata = {
            "name": name,
            "namespace": NAMESPACE,
            "annotations": {"autoheal.dev/run-on": "node"} if on_node else {},
        }
        template = {"spec": {"template": pod, **spec}}
        self.store.put(
            "cronjobs", {"metadata": metadata, "spec": {"suspend": suspend, "jobTemplate": template}}
        )
        self.scripts[name] = takes, script

    def cure(self, host):
        """A script that does what a reboot would."""
        if host.reboot_cures:
            host.fault, host.conditions = "", {}
            self.sim.cloud.report(host)
        return 0

    def running(self, node):
        """The names of the node's Jobs that exist and have not ended."""
        jobs = self.store.objects["jobs"]
        return [
            it.name
            for it in self.made
            if it.node == node and it.name in jobs and "status" not in jobs[it.name]
        ]

    def _written(self, plural, old, new):
        if plural == "nodeincidents" and not new:  # the garbage collector
            for name, job in list(self.store.objects["jobs"].items()):
                if job["metadata"]["ownerReferences"][0]["uid"] == old["metadata"]["uid"]:
                    self.store.remove("jobs", name)
        elif plural == "jobs" and not new:
            self.store.objects["pods"].pop(old["metadata"]["name"], None)
        elif plural == "jobs" and not old:
            self._start(new)

    def _start(self, job):
        name, pod = job["metadata"]["name"], job["spec"]["template"]
        (container,) = pod["spec"]["containers"]
        made = Made(self.sim.now, container["image"], container["env"][0]["value"], name)
        host, on_node = self.sim.cloud.host(made.node), "tolerations" in pod["spec"]
        takes, script = self.scripts[made.template]
        self.made.append(made)
        labels = pod["metadata"]["labels"] | {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}
        metadata = {
            "name": name,
            "namespace": NAMESPACE,
            "labels": labels,
            "creationTimestamp": show_time(made.at),
        }

        def report(state):
            if name not in self.store.objects["jobs"] or (on_node and (host.fault == "Unknown" or host.off)):
                return False
            status = {"containerStatuses": [{"name": "main", "state": state}]}
            ended = state.get("terminated")
            status["phase"] = "Running" if not ended else "Failed" if ended["exitCode"] else "Succeeded"
            spec = pod["spec"] | {"nodeName": made.node if on_node else "elsewhere"}
            self.store.put("pods", {"metadata": metadata, "spec": spec, "status": status})
            return True

        def finish():
            if report({"running": {}}):
                code = script(host)
                report({"terminated": {"exitCode": code, "message": "bad memory" if code else ""}})
                ended = {"type": "Failed" if code else "Complete", "status": "True"}
                self.store.patch("jobs", name, {"status": {"conditions": [ended]}})

        if script is None:
            self.sim.after(SECOND, lambda: report({"waiting": {"message": "the image cannot be pulled"}}))
        else:
            self.sim.after(SECOND, lambda: report({"running": {}}))
            self.sim.after(takes, finish)
