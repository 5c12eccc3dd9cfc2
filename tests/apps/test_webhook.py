"""An admission webhook that hangs for some Applications, on a real API server. No Argo CD runs."""

import socket
from datetime import timedelta

from autoheal.budget.store import BudgetStore
from autoheal.clock import utc_now
from autoheal.kube.errors import ApiError
from autoheal.kube.records import read_all
from autoheal.kube.resources import Resource
from autoheal.records.app_incident import AppIncident
from autoheal.records.base import show_time
from autoheal.sandbox.argo_objects import APPLICATIONS, definitions
from autoheal.sandbox.ports import LOOPBACK
from tests.apps import samples
from tests.apps.live import MANAGED

WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")
TENANTS = "tenants"  # the Argo CD of other tests does not look there
HOOKED = [f"hooked-{number}" for number in range(20)]  # more than the apps have points


def create_drifted_app(client, name):
    synced_at = show_time(utc_now() - timedelta(hours=1))
    app = samples.drifted(
        samples.policy(automated={"selfHeal": False}),
        samples.last_operation(startedAt=synced_at, finishedAt=synced_at),
    )
    labels = {"team": name.partition("-")[0]}
    app["metadata"] = {"name": name, "labels": labels, "annotations": MANAGED}
    client.create(APPLICATIONS.path(namespace=TENANTS), app)


def webhook_at(port):
    rule = {"apiGroups": ["argoproj.io"], "apiVersions": ["*"], "resources": ["applications"]}
    webhook = {
        "name": "apps.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "objectSelector": {"matchLabels": {"team": "hooked"}},
        "clientConfig": {"url": f"https://{LOOPBACK}:{port}"},
        "rules": [rule | {"operations": ["UPDATE"]}],
    }
    return {"metadata": {"name": "apps"}, "webhooks": [webhook]}


def test_a_hanging_webhook_delays_no_other_app_and_spends_nothing(cluster, start_controller, wait_for):
    client = cluster.client

    def is_in_force():
        try:
            client.request("PATCH", path_of(HOOKED[0]), {}, params={"dryRun": "All"}, timeout=2)
        except ApiError:
            return True

    def path_of(name):
        return APPLICATIONS.path(name, TENANTS)

    def is_healing(name):
        return "operation" in client.get(path_of(name))

    def messages():
        return [it.status.message for it in read_all(client, AppIncident) if it.spec.app.name in HOOKED]

    def charged():
        return [each.target for each in BudgetStore.read(client).current().status.ledger]

    cluster.install_crds(definitions())
    cluster.ensure_namespace(TENANTS)
    for name in HOOKED:
        create_drifted_app(client, name)
    with socket.create_server((LOOPBACK, 0), backlog=200) as silent:
        client.create(WEBHOOKS.path(), webhook_at(silent.getsockname()[1]))
        try:
            wait_for(is_in_force, "the webhook")
            start_controller({"leaseDuration": "15s", "apps": {"enabled": True, "namespaces": [TENANTS]}})
            wait_for(lambda: len(messages()) == len(HOOKED), "the incidents")
            create_drifted_app(client, "other")
            wait_for(lambda: is_healing("other"), "the other app's heal")
            assert charged() == [f"app/{TENANTS}/other"]
            wait_for(lambda: all("apps.example.com" in each for each in messages()), "the webhook's name")
            assert charged() == [f"app/{TENANTS}/other"]
        finally:
            client.delete(WEBHOOKS.path("apps"))
    wait_for(lambda: sum(map(is_healing, HOOKED)) == 14, "the heals that the budget allows")
