"""The simulation with both loops."""

from autoheal.apps.argocd.client import Argo as ArgoClient
from autoheal.apps.argocd.client import applications_in
from autoheal.apps.controller import AppController
from autoheal.config.model import Config
from autoheal.kube.records import incident_cache
from autoheal.reconcile.workers import Workers
from autoheal.records.app_incident import AppIncident
from tests.simulation.api import merged
from tests.simulation.argo import Argo
from tests.simulation.replica import Replica
from tests.simulation.simulation import BASE_CONFIG, Simulation

APPS_ON = {"apps": {"enabled": True}}


class PatchWorkers(Workers):
    """Each patch takes as long as the simulation says for its app."""

    def __init__(self, replica):
        super().__init__(replica.wake, spawn=lambda job: replica.later(self._delay, job))
        self._sim = replica.sim

    def start(self, key, job, now):
        self._delay = self._sim.app_patch_delay(key)
        return super().start(key, job, now)


class ReplicaWithApps(Replica):
    def __init__(self, simulation, config):
        super().__init__(simulation, config)
        heard = {"on_change": self._changed, "monotonic": self._monotonic}
        namespaces = config.apps.namespaces if config.enabled and config.apps.enabled else ()
        apps = {each: applications_in(self.client, each, config.apps, **heard) for each in namespaces}
        incidents = incident_cache(self.client, AppIncident, **heard)
        self.caches += [incidents, *apps.values()]
        self.app_loop = AppController(
            config,
            ArgoClient(config.apps, self.client, lambda: None, apps),
            incidents,
            self.budget,
            PatchWorkers(self),
            clock=lambda: simulation.now + simulation.clock_error,
            ask_for_list=lambda namespace: self._ask_for_list(),
        )
        self.loops.append(self.app_loop)


class WithApps(Simulation):
    """Apps are enabled unless a config says otherwise."""

    def __init__(self, config=None, *, start=True, **options):
        self._given = config or {}
        super().__init__(config, start=False, **options)
        self.argo = Argo(self)
        if start:
            self.start()

    def start(self, config=None):
        self._given = self._given if config is None else config
        self.config = Config.model_validate(merged(BASE_CONFIG | APPS_ON, self._given))
        self.replicas.append(ReplicaWithApps(self, self.config))

    def app_patch_delay(self, uid):
        return self.patch_delay()

    def app_incidents(self, name=None):
        stored = self.store.objects["appincidents"].values()
        return [AppIncident.read(it) for it in stored if name in (None, it["spec"]["app"]["name"])]

    def app_incident(self, name):
        return self.app_incidents(name)[-1]

    def app_state(self, name):
        status = self.app_incident(name).status
        return f"{status.phase}/{status.reason}".rstrip("/")

    def app_events(self, name):
        return [entry.event for entry in self.app_incident(name).status.timeline]

    def edit_app_incident(self, name, **spec):
        incident = self.app_incident(name)
        self.store.put("appincidents", incident.replace(spec=incident.spec.replace(**spec)).to_json())

    def heals(self, name):
        return self.argo.workloads[name].heals
