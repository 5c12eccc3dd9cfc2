import pytest

from autoheal.apps.argocd.application import Application
from autoheal.apps.argocd.redaction import without_credentials
from autoheal.diagnosis.deployed import required_by
from autoheal.diagnosis.drift import last_writer
from autoheal.diagnosis.stage import stage_of
from autoheal.records.observed import SeenPod
from tests.diagnosis.story import OLDER_SHA, SHA, Story


def app(**status):
    raw = Story().app()
    return Application(raw | {"status": raw["status"] | status})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:hunter2@git.example/a.git", "https://git.example/a.git"),
        ("https://ghp_token@git.example/a.git", "https://git.example/a.git"),
        ("https://me:p@ss@git.example/a.git", "https://git.example/a.git"),
        ("https://me:a/b?c@git.example/a.git", "https://git.example/a.git"),
        ("https://git.example/a.git?private_token=x", "https://git.example/a.git"),
        ("ssh://git:hunter2@git.example:22/a.git", "ssh://git@git.example:22/a.git"),
        ("git@git.example:a.git", "git@git.example:a.git"),
        ("oci://charts.example:5000/web@sha256:ab", "oci://charts.example:5000/web@sha256:ab"),
        ('Get "HTTPS://me:x@git.example/info?t=1": EOF', 'Get "HTTPS://git.example/info": EOF'),
    ],
)
def test_credentials_are_taken_out_of_urls(text, shown):
    assert without_credentials(text) == shown


def test_credentials_reach_neither_the_source_nor_the_stage():
    url = "https://me:hunter2@git.example/a.git"
    raw = Story().app(url)
    raw["status"]["conditions"] = [{"type": "InvalidSpecError", "message": f"repo {url} is not permitted"}]
    assert "hunter2" not in Application(raw).sources[0].url + stage_of(Application(raw)).message


def failed_sync(revision, **resource):
    result = {"revision": revision, "resources": [{"kind": "Job", "name": "smoke", **resource}]}
    return {"phase": "Failed", "operation": {"sync": {}}, "syncResult": result}


SYNCED = {"sync": {"status": "Synced", "revision": SHA}}


@pytest.mark.parametrize(
    ("status", "name", "words"),
    [
        ({}, "Diff", "differs from the commit last synced. selfHeal is off"),
        ({"sync": {"status": "OutOfSync", "revision": OLDER_SHA}}, "Diff", "not synced yet"),
        ({"sync": {}}, "Source", "has not looked"),
        (
            {"conditions": [{"type": "ComparisonError", "message": "Failed to load live state"}]},
            "Diff",
            "live",
        ),
        (
            {"operationState": failed_sync(SHA, status="SyncFailed", message="denied")},
            "Sync",
            "Job/smoke: denied",
        ),
        ({"operationState": failed_sync(OLDER_SHA, status="SyncFailed")}, "Diff", "not synced yet"),
        (
            SYNCED | {"operationState": failed_sync(SHA, hookType="PostSync", hookPhase="Failed")},
            "Sync",
            "failed",
        ),
        (SYNCED, "Health", "Degraded"),
        (SYNCED | {"health": {"status": "Healthy"}}, "Done", "Healthy"),
    ],
)
def test_the_stage_is_the_first_that_is_not_through(status, name, words):
    stage = stage_of(app(**status))
    assert stage.name == name
    assert words in stage.message


def wrote(manager, second=None, **more):
    time = {} if second is None else {"time": f"2030-01-31T03:00:0{second}Z"}
    return {"manager": manager, **time, **more}


@pytest.mark.parametrize(
    ("entries", "manager"),
    [
        (
            [wrote("argocd-controller", 1), wrote("kubectl-edit", 2), wrote("kcm", 3, subresource="status")],
            "kubectl-edit",
        ),
        ([wrote("argocd-controller", 1), wrote("rival", 1)], "rival"),
        ([wrote("argocd-controller", 2), wrote("long-ago", 1)], "argocd-controller"),
        ([wrote("argocd-controller", 2), wrote("kubectl", subresource="scale")], "kubectl"),
    ],
)
def test_the_last_writer_is_found_among_the_managed_fields(entries, manager):
    assert last_writer({"managedFields": entries}).manager == manager


def test_a_writers_fields_are_named_without_any_value():
    containers = {'k:{"name":"hunter2"}': {".": {}, "f:image": {}}, 'k:{"name":"b"}': {"f:image": {}}}
    fields = {"f:spec": {"f:containers": containers, "f:tags": {'v:"hunter2"': {}}}}
    writer = last_writer({"managedFields": [wrote("rival", 1, fieldsV1=fields)]})
    assert writer.fields == ("spec.containers[].image", "spec.tags")


def test_a_pod_needs_each_config_map_and_secret_that_is_not_optional():
    env = [{"name": "A", "value": "a"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "by-key"}}}]
    spec = {
        "volumes": [
            {"configMap": {"name": "mounted"}},
            {"secret": {"secretName": "maybe", "optional": True}},
            {"projected": {"sources": [{"secret": {"name": "projected"}}]}},
        ],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "whole"}}]}],
        "containers": [{"env": env}],
    }
    assert set(required_by(spec)) == {
        ("ConfigMap", "mounted"),
        ("ConfigMap", "whole"),
        ("Secret", "projected"),
        ("Secret", "by-key"),
    }


@pytest.mark.parametrize(
    ("namespace", "owner", "owned"),
    [
        ("default", "ReplicaSet/web-c9f96", True),
        ("default", "ReplicaSet/web-admin-c9f96", False),
        ("other", "ReplicaSet/web-c9f96", False),
        ("default", "StatefulSet/web", False),
    ],
)
def test_a_pod_belongs_to_the_app_that_deploys_its_controller(namespace, owner, owned):
    assert app().owns(SeenPod(namespace=namespace, name="pod", owner=owner)) is owned
