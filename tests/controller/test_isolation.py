"""One Node's or one record's trouble stays with it, on a real API server."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager

import pytest

from autoheal.kube.errors import ApiError
from autoheal.kube.records import resource_of
from autoheal.kube.resources import NODES, Resource
from autoheal.records.incident import NodeIncident
from tests.support.drivers import JsonServer
from tools.bench.objects import closed_incident

WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")
INCIDENTS = resource_of(NodeIncident)


@contextmanager
def admission_webhook(cluster, pool, *, hangs):
    """It covers each change of a Node in the pool, but not of its status."""
    ended = threading.Event()

    def review(received):
        ended.wait(60 if hangs else 0)
        verdict = {"uid": received.json["request"]["uid"], "allowed": ended.is_set()}
        return 200, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": verdict}

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.folder / "server.crt", cluster.folder / "server.key")
    with JsonServer(review, tls) as server:
        webhook = {
            "name": "nodes.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 20,  # longer than the timeout of an ordinary request
            "objectSelector": {"matchLabels": {"agentpool": pool}},
            "clientConfig": {
                "url": server.url,
                "caBundle": base64.b64encode(cluster.ca_file.read_bytes()).decode(),
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}
            ],
        }
        cluster.client.create(WEBHOOKS.path(), {"metadata": {"name": "nodes"}, "webhooks": [webhook]})
        try:
            yield server
        finally:
            ended.set()
            cluster.client.delete(WEBHOOKS.path("nodes"))


@pytest.mark.parametrize("hangs", [False, True])
def test_an_admission_webhook_holds_only_its_own_node_and_is_named(
    cluster, fleet, start_controller, seen, wait_for, hangs
):
    def is_in_force():
        probe = {"metadata": {"annotations": {"autoheal.dev/probe": ""}}}
        try:
            cluster.client.request(
                "PATCH", NODES.path("locked-1"), probe, params={"dryRun": "All"}, timeout=2
            )
        except ApiError:
            return True

    fleet.add_many(3)
    fleet.add(pool="locked")
    start_controller()
    with admission_webhook(cluster, "locked", hangs=hangs):
        wait_for(is_in_force, "the webhook to be in force")
        fleet.report_not_ready("locked-1")
        wait_for(lambda: seen.state("locked-1") not in (None, "Waiting"), "its step to be due")
        fleet.report_not_ready("workers-1")
        seen.reaches("workers-1", "Recovered")
        incident = seen.reaches("locked-1", "Held/NodeUpdateFailed")
        assert ("nodes.example.com" in incident.status.message, fleet.actions("locked-1")) == (True, [])
    seen.reaches("locked-1", "Recovered")


def test_an_unreadable_incident_is_shown_and_unknown_fields_are_kept(
    cluster, fleet, start_controller, seen, autoheal
):
    fleet.add_many(4)
    controller = start_controller({"nodes": {"rebootAfter": "1h", "replaceAfter": "2h"}})
    for name in ("workers-1", "workers-2"):
        fleet.report_not_ready(name)
    first, second = (seen.reaches(name, "Waiting").name for name in ("workers-1", "workers-2"))
    assert controller.stop() == 0
    cluster.client.patch(INCIDENTS.path(first), {"status": {"heldUntil": "0000-01-01T00:00:00Z"}})
    cluster.client.patch(INCIDENTS.path(second), {"status": {"gate": {"at": "noon"}}})

    controller = start_controller()
    seen.reaches("workers-2", "Recovered")

    assert cluster.client.get(INCIDENTS.path(second))["status"]["gate"] == {"at": "noon"}
    assert fleet.actions() == [("reboot", "workers-2")]
    assert (
        'autoheal_node_incidents{phase="Held",reason="UnreadableRecord"} 1' in controller.get("/metrics")[1]
    )
    for command in (["status"], ["explain", "node/workers-1"], ["plan"]):
        assert "UnreadableRecord" in autoheal(*command).stdout
    refused = autoheal("dismiss", "node/workers-1")
    assert (refused.returncode, "status.heldUntil" in refused.stderr) == (1, True)


def test_explain_has_all_of_a_closed_incident_that_the_controller_abridges(
    cluster, start_controller, autoheal
):
    cluster.client.create(INCIDENTS.path(), closed_incident(1))
    start_controller()
    (incident,) = json.loads(autoheal("explain", "node/old-1", "-o", "json").stdout)["incidents"]
    assert ([len(each["pods"]) for each in incident["actions"]], len(incident["timeline"])) == (
        [250, 250],
        60,
    )
    assert json.loads(autoheal("status", "-o", "json").stdout)["incidents"] == []
