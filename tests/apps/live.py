"""Apps on the real Argo CD, for scenarios that run side by side under one controller."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from autoheal.budget.store import BudgetStore
from autoheal.kube.errors import ApiError
from autoheal.kube.records import read_all
from autoheal.kube.resources import DEPLOYMENTS
from autoheal.records.app_incident import AppIncident
from autoheal.sandbox.argo_objects import APPLICATIONS, CONFIG_MAPS, NAMESPACE, application
from autoheal.sandbox.controller_process import merged
from autoheal.sandbox.processes import wait_for
from autoheal.sandbox.workloads import Rival, deployment

MANAGED = {"autoheal.dev/self-heal": "managed"}
PATIENCE = 150
LONGER_THAN_ANY_WAIT = 5  # Argo CD's backoff, ours, and the time that drift takes to be believed


def config(**changes):
    """So much room that no scenario holds up another."""
    apps = {
        "enabled": True,
        "stableAfter": "10m",
        "retry": {"backoff": {"duration": "500ms", "maxDuration": "2s"}},
    }
    return merged({"apps": apps, "budget": {"limit": 400, "breaker": {"failures": 100}}}, changes)


def side_by_side(*scenarios):
    with ThreadPoolExecutor(len(scenarios)) as pool:
        errors = [future.exception() for future in [pool.submit(each) for each in scenarios]]
    if any(errors):
        raise ExceptionGroup("scenarios failed", [error for error in errors if error])


def config_map(name, value):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}}


class LiveApp:
    """By default, one Deployment of its name with 3 replicas."""

    def __init__(self, cluster, argo, name, files=None):
        self.client, self.argo, self.name = cluster.client, argo, name
        self.target = f"app/{NAMESPACE}/{name}"
        self.path = APPLICATIONS.path(name, NAMESPACE)
        self.repository = argo.new_repository()
        self.revision = self.repository.commit(files or {"web.yaml": deployment(name, 3)})

    def manifest(self, mode, automated=None, policy=None, **spec):
        policy = {"automated": {"selfHeal": mode == "Observed", **(automated or {})}, **(policy or {})}
        annotations = MANAGED if mode == "Managed" else None
        return application(self.name, self.repository.url, annotations=annotations, syncPolicy=policy, **spec)

    def deploy(self, mode, **options):
        self.argo.create_app(self.manifest(mode, **options))
        return self.synced()

    def synced(self):
        self.wait(lambda: self.client.find(self.path), "the Application")
        self.argo.wait_synced(self.name, self.revision, PATIENCE)
        return self

    def commit(self, files, refresh=True):
        self.revision = self.repository.commit(files)
        if refresh:
            self.argo.refresh(self.name)

    def wait(self, probe, what):
        try:
            return wait_for(probe, f"{self.name}: {what}", PATIENCE)
        except Exception as error:
            error.add_note(f"{self.incident}\n{self.client.find(self.path)}")
            raise

    def wait_state(self, state):
        self.wait(lambda: self.state == state, state)
        return self.incident.status

    def stays(self, probe, what):
        end = time.monotonic() + LONGER_THAN_ANY_WAIT
        while time.monotonic() < end:
            assert probe(), f"{self.name}: {what}: {self.incident}"
            time.sleep(0.5)

    def comes_to_rest_drifted(self):
        """Argo CD may still start one heal that it had decided on before its selfHeal went off."""
        restless_at = time.monotonic()

        def at_rest():
            nonlocal restless_at
            if self.self_heal or "operation" in self.raw or self.replicas != 5:
                restless_at = time.monotonic()
            return time.monotonic() - restless_at > LONGER_THAN_ANY_WAIT

        self.wait(at_rest, "the heals to end")

    def out_of_sync(self):
        self.wait(lambda: self.raw["status"]["sync"]["status"] == "OutOfSync", "OutOfSync")

    def edit(self, patch, by="kubectl-patch"):
        self.client.request("PATCH", self.path, patch, params={"fieldManager": by})

    def edit_workload(self, patch, by="kubectl-patch"):
        self.client.request(
            "PATCH", DEPLOYMENTS.path(self.name, "default"), patch, params={"fieldManager": by}
        )

    def scale(self, replicas, **options):
        self.edit_workload({"spec": {"replicas": replicas}}, **options)

    def rival(self):
        return Rival(self.client, self.name, 5)

    def remove_config_map(self):
        with suppress(ApiError):
            self.client.delete(CONFIG_MAPS.path(self.name, "default"))

    @property
    def raw(self):
        return self.client.get(self.path)

    @property
    def self_heal(self):
        return self.raw["spec"]["syncPolicy"]["automated"].get("selfHeal", False)

    @property
    def workload(self):
        return self.client.get(DEPLOYMENTS.path(self.name, "default"))

    @property
    def replicas(self):
        return self.workload["spec"]["replicas"]

    @property
    def incident(self):
        own = [each for each in read_all(self.client, AppIncident) if each.target == self.target]
        return max(own, key=lambda each: each.status.opened_at, default=None)

    @property
    def state(self):
        incident = self.incident
        return incident and f"{incident.status.phase}/{incident.status.reason}".rstrip("/")

    @property
    def events(self):
        incident = self.incident
        return [entry.event for entry in incident.status.timeline] if incident else []

    @property
    def charged(self):
        ledger = BudgetStore.read(self.client).current().status.ledger
        return sum(each.points for each in ledger if each.target == self.target)
