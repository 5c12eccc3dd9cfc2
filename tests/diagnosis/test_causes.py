"""One command names the cause: with the real controller, API server and Argo CD."""

import shlex

import pytest

from autoheal.diagnosis.app import explain_app
from autoheal.diagnosis.deployed import look_at
from autoheal.diagnosis.snapshot import take_snapshot
from autoheal.kube.records import read_all
from autoheal.kube.resources import DEPLOYMENTS, NODES
from autoheal.records.app_incident import AppIncident
from autoheal.records.incident import NodeIncident
from autoheal.records.targets import Target
from autoheal.sandbox.argo_objects import application
from autoheal.sandbox.workloads import deployment, ready_pods

QUICK = {"settleTime": "200ms", "rebootAfter": "1s", "replaceAfter": "2s"}
WAVE, HOOK = "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/hook"
NO_RETRY = {"automated": {}, "retry": {"limit": 0}}


def in_phase(cluster, kind, target, phase):
    return any(
        each.target == target and each.status.phase == phase for each in read_all(cluster.client, kind)
    )


def summary(text):
    return text.splitlines()[1]


def test_a_zone_outage_and_a_refused_replacement_are_each_named(
    cluster, fleet, start_controller, ask, wait_for
):
    fleet.add_many(4)
    lost = fleet.add_many(3, pool="edge", zone="zone-b")
    fleet.on_call = lambda call: 403 if call.path == "/replace" else None
    for machine in (*lost, fleet["workers-1"]):
        fleet.report_not_ready(machine.name, reboot_cures=False)
    wait_for(lambda: sum("KubeletNotReady" in str(node) for node in cluster.client.items(NODES.path())) == 4)
    start_controller({"nodes": QUICK})
    wait_for(lambda: in_phase(cluster, NodeIncident, "node/workers-1", "Failed"))

    held = ask("explain", "node/edge-1")
    assert "Held (Outage): So many nodes in zone zone-b are unhealthy" in summary(held)
    assert "3 of 3 nodes in zone zone-b are unhealthy: edge-1, edge-2, edge-3. The hold of" in held
    assert "autoheal repair node/edge-1 --action reboot" in held

    refused = ask("explain", "node/workers-1")
    assert "webhook refused the replacement" in summary(refused)
    assert "403" in summary(refused)
    assert "zone-b" not in refused

    status = ask("status", data=True)
    assert (status["mode"], status["budget"]["nodes"]) == ("Active", 2)
    assert status["leader"]
    assert status["lastPassAt"]
    assert [each["group"] for each in status["outages"]] == ["zone/zone-b"]
    assert sorted(each["reason"] for each in status["incidents"]) == [*["Outage"] * 3, "ReplaceRefused"]
    assert "Unhealthy nodes: 3 of 3" in ask("explain", "pool/edge")


def test_an_app_paused_by_a_rival_writer_names_that_writer(cluster, argo, start_controller, ask, wait_for):
    repository = argo.new_repository()
    revision = repository.commit({"web.yaml": deployment("web", 0)})
    argo.create_app(application("web", repository.url))
    start_controller({"apps": {"enabled": True, "retry": {"limit": 1}}})
    argo.wait_synced("web", revision)
    web = DEPLOYMENTS.path("web", "default")

    def fight_is_lost():
        # As autoscalers do it. The API server keeps no time for a write through /scale.
        scale = {"spec": {"replicas": 5}}
        cluster.client.request("PATCH", f"{web}/scale", scale, params={"fieldManager": "night-scaler"})
        app = argo.app("web")
        is_quiet = "operation" not in app and not app["spec"]["syncPolicy"]["automated"].get("selfHeal")
        is_paused = in_phase(cluster, AppIncident, "app/argocd/web", "Paused")
        return is_quiet and is_paused and app["status"]["sync"]["status"] == "OutOfSync"

    wait_for(fight_is_lost, "the app to be paused", 90)

    text = ask("explain", "app/argocd/web")
    assert "Deployment/default/web differs from Git: night-scaler wrote to it last" in summary(text)
    assert "Self-heal paused (RetryLimit)" in summary(text)
    assert "spec.replicas" in text
    assert revision[:10] in text
    assert "autoheal resume app/argocd/web" in text


def test_an_app_degraded_by_a_replacement_names_the_node_and_the_node_names_the_app(
    cluster, fleet, argo, start_controller, ask, wait_for
):
    fleet.add("db-1", pool="db")
    fleet.pools["db"].joins = False
    fleet.wait_schedulable()
    repository = argo.new_repository()
    revision = repository.commit({"apps/db.yaml": deployment("db", 1)}, "Add the database")
    argo.create_app(application("db", repository.url, path="apps"))
    (pod,) = wait_for(lambda: ready_pods(cluster.client, "db"))
    argo.wait_synced("db", revision)

    origin = ask("trace", f"po/{pod}", data=True)
    assert (origin["app"], origin["owners"][-1]) == ("app/argocd/db", "Deployment/default/db")
    assert (origin["commit"]["sha"], origin["commit"]["subject"]) == (revision, "Add the database")
    assert origin["location"] == {
        "tool": "Directory",
        "file": "apps/db.yaml",
        "line": 1,
        "exact": True,
        "note": "",
    }

    start_controller({"nodes": {**QUICK, "rebootAfter": "never", "replaceTimeout": "10m"}})
    fleet.report_not_ready("db-1", reboot_cures=False)
    wait_for(
        lambda: fleet.actions() and not cluster.client.find(NODES.path("db-1")), "the Node to be deleted"
    )
    wait_for(lambda: argo.app("db")["status"]["health"]["status"] != "Healthy")

    assert f"node/db-1, which ran default/{pod}, is being replaced" in summary(
        ask("explain", "app/argocd/db")
    )
    node = ask("explain", "node/db-1")
    assert "The Node is deleted. Replacing." in summary(node)
    assert "app/argocd/db" in node


def config_map(name, **annotations):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": annotations}}


@pytest.fixture
def explained(cluster, wait_for):
    def once(name, is_ready):
        def look():
            target, snapshot = Target("app", name, "argocd"), take_snapshot(cluster.client, None)
            found = explain_app(snapshot, target, look_at(cluster.client, snapshot, target))
            return found if found.sync and is_ready(found) else None

        found = wait_for(look, f"the app {name} to get stuck", 90)
        print(found.summary, found.stage, sep="\n")
        return found

    return once


def test_a_sync_that_is_stuck_names_its_stage_and_what_is_missing(cluster, argo, ask, explained):
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "migrate", "annotations": {HOOK: "PreSync"}},
        "spec": {
            "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "m", "image": "m"}]}}
        },
    }
    needy = deployment("needy", 1, volumes=[{"name": "tls", "secret": {"secretName": "needy-tls"}}])
    needy["metadata"]["annotations"] = {WAVE: "2"}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "key"},
        "stringData": {"pin": 8675309},
    }
    repository = argo.new_repository()
    repository.commit(
        {
            "crd/widget.yaml": {
                "apiVersion": "example.com/v1",
                "kind": "Widget",
                "metadata": {"name": "one"},
            },
            "render/broken.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: [",
            "hook/job.yaml": job,
            "hook/later.yaml": config_map("after-hook"),
            "wave/needy.yaml": needy,
            "wave/later.yaml": config_map("after-wave", **{WAVE: "3"}),
            "secret/key.yaml": secret,
        }
    )
    for name in ("crd", "nowhere", "render", "hook", "wave", "secret"):
        argo.create_app(application(name, repository.url, path=name))

    assert explained("nowhere", bool).stage.name == "Source"
    assert explained("render", bool).stage.name == "Render"
    assert explained("hook", lambda it: it.stage.hook).stage.hook == "PreSync Job/default/migrate"

    wave = explained("wave", lambda it: it.stage.wave and it.missing)
    assert (wave.stage.name, wave.stage.wave) == ("Sync", 2)
    assert wave.summary.startswith("The Secret default/needy-tls is missing")

    refused = explained("secret", lambda it: "fail" in it.stage.message.lower())
    assert "Secret/default/key: (the message about a Secret is withheld" in refused.summary

    explained("crd", lambda it: "fail" in it.stage.message)
    text = ask("explain", "app/argocd/crd")
    assert "The CustomResourceDefinition Widget.example.com is missing" in summary(text)
    assert "Sync, wave 0" in text


def test_the_commands_that_explain_offers_work_and_plan_agrees_with_the_controller(
    cluster, fleet, start_controller, ask, run_cli, wait_for
):
    fleet.add_many(6)
    fleet.add("gpu-1", pool="gpu")
    fleet.pools["workers"].joins = False
    overrides = [{"selector": "agentpool=gpu", "replaceAfter": "never", "bootTimeout": "1s"}]
    start_controller({"nodes": {**QUICK, "replaceTimeout": "3s", "overrides": overrides}})
    for name in ("gpu-1", "workers-4"):
        fleet.report_not_ready(name, reboot_cures=False)
    wait_for(lambda: in_phase(cluster, NodeIncident, "node/gpu-1", "Held"))
    wait_for(lambda: in_phase(cluster, NodeIncident, "node/workers-4", "Failed"))
    wait_for(lambda: not cluster.client.find(NODES.path("workers-4")), "the Node to be deleted")

    (planned,) = ask("plan", data=True)["nodes"]
    assert (planned["name"], planned["nextAction"], planned["reason"]) == ("gpu-1", None, "CannotReplace")
    assert "because it has the label agentpool=gpu" in ask("explain", "gpu-1")
    refused = run_cli(
        "repair", "node/workers-4", "--action", "replace", "-y", "--kubeconfig", cluster.kubeconfig
    )
    assert "autoheal explain node/workers-4" in refused.stderr

    offered = [
        it["command"] for name in ("workers-4", "gpu-1") for it in ask("explain", name, data=True)["advice"]
    ]
    commands = [shlex.split(each)[1:] for each in offered]
    assert [each[0] for each in commands] == ["explain", "dismiss", "repair", "repair", "dismiss"]
    for command in commands[:-1]:  # the replacement closes the last incident
        done = run_cli(*command, *(["--yes"] if command[0] == "repair" else []))
        assert done.returncode == 0, (command, done.stderr)
