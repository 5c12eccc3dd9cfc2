"""What scripts and dashboards use of the last release is still there. This version may have more."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from autoheal.clock import utc_now
from autoheal.kube.lease import micro_time
from autoheal.kube.resources import LEASES
from autoheal.records.leader import ANNOTATION, LEASE_NAME
from autoheal.sandbox.argo_objects import CONFIG_MAPS, application
from autoheal.sandbox.controller_process import sandbox_config
from autoheal.sandbox.git import Repository
from tests.diagnosis.staging import store_app

_FLAGS = """
import json, typer
from autoheal.cli.main import app
def flags(command, name):
    yield name
    yield from (f"{name} {flag}" for each in command.params for flag in each.opts if flag[0] == "-")
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")
print(json.dumps(list(flags(typer.main.get_command(app), "autoheal"))))
"""

_PLUGIN_API = """
import json
from autoheal import plugin
def names(name):
    yield name
    if isinstance(kind := getattr(plugin, name), type):
        members = [*dir(kind), *getattr(kind, "__dataclass_fields__", ())]
        yield from (f"{name}.{each}" for each in members if each[0] != "_")
print(json.dumps([each for name in plugin.__all__ for each in names(name)]))
"""


def fields(value, path=""):
    """Yield each field's path, and its type unless it is null."""
    yield path
    if value is not None:
        yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}[]")


def store_story(cluster, story):
    records = {"apiVersion": "v1", "kind": "List", "items": story["records"]}
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(records))
    store_app(cluster, story["app"])


def store_leader(cluster, story):
    metadata = {"name": LEASE_NAME, "annotations": {ANNOTATION: json.dumps(story["leader"])}}
    spec = {"holderIdentity": "a", "leaseDurationSeconds": 3600, "renewTime": micro_time(utc_now())}
    cluster.client.create(LEASES.path(namespace="default"), {"metadata": metadata, "spec": spec})


def store_traceable_app(cluster, folder):
    """Deploy the ConfigMap `traced` from Git as Argo CD would, and return the commit."""
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "traced"}}
    repository = Repository(folder)
    revision = repository.commit({"app/traced.yaml": manifest})
    cluster.ensure(CONFIG_MAPS.path(namespace="default"), manifest)
    app = application("traced", repository.url, path="app", annotations={"team": "a"})
    resource = {"version": "v1", "kind": "ConfigMap", "namespace": "default", "name": "traced"}
    app["status"] = {
        "sync": {"status": "Synced", "revision": revision},
        "health": {"status": "Healthy"},
        "resources": [{**resource, "status": "Synced"}],
    }
    store_app(cluster, app)
    return revision


def test_every_command_and_flag_is_still_there(old, new):
    assert set(old.json("-c", _FLAGS)) - set(new.json("-c", _FLAGS)) == set()


def test_every_name_that_a_driver_can_use_is_still_there(old, new):
    before = set(old.json("-c", _PLUGIN_API))
    assert {"Driver.power_off", "Machine.can_reboot"} <= before
    assert before - set(new.json("-c", _PLUGIN_API)) == set()


def test_every_json_field_is_still_printed(old, new, cluster, fleet, story, tmp_path):
    fleet.add_many(2)
    fleet.report_not_ready("workers-1")
    store_story(cluster, story)
    store_leader(cluster, story)
    revision = store_traceable_app(cluster, tmp_path / "git")
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps(sandbox_config(fleet.url)))
    nodes = sorted({each["spec"]["node"]["name"] for each in story["records"] if "node" in each["spec"]})
    commands = [
        ["status"],
        ["history", "--since", "7d"],
        ["plan", "--config", config],
        ["plan"],
        ["check", "--config", config],
        ["replay", "--faults", old.source / "docs/faults.csv", "--fleet", 20],
        ["replay", "--faults", old.source / "docs/faults.csv", "--compare", "nodes.rebootAfter=5m,15m"],
        ["trace", "configmap/traced"],
        ["trace", "--commit", revision],
        ["explain", "pool/workers"],
        ["explain", "app/argocd/traced"],
        ["explain", "app/argocd/" + story["app"]["metadata"]["name"]],
        *(["explain", f"node/{name}"] for name in nodes),
    ]
    with_json = {each.split()[1] for each in old.json("-c", _FLAGS) if each.endswith(" --output")}
    assert {command[0] for command in commands} == with_json

    def missing(command):
        arguments = ["-m", "autoheal", *command, "-o", "json"]
        before, now = (set(fields(release.json(*arguments))) for release in (old, new))
        return [(*command[:2], field) for field in sorted(before - now)]

    with ThreadPoolExecutor(2) as pool:
        assert [each for found in pool.map(missing, commands) for each in found] == []


def test_every_metric_keeps_its_name_type_and_labels(old, new, cluster, fleet, start, story, wait_for):
    fleet.add_many(2)
    # Without the open incidents of its nodes, whose absence would look like an outage.
    kept = [
        each for each in story["records"] if each["kind"] != "NodeIncident" or "closedAt" in each["status"]
    ]
    store_story(cluster, story | {"records": kept})

    def metrics_of(release, node):
        controller = start(release, {"nodes": {"replaceAfter": "1h"}, "apps": {"enabled": True}})
        fleet.report_not_ready(node, reboot_cures=False)
        wait_for(lambda: 'method="reboot"' in controller.get("/metrics")[1], "a reboot")
        families = list(text_string_to_metric_families(controller.get("/metrics")[1]))
        assert controller.stop() == 0
        return families

    before, now = metrics_of(old, "workers-1"), {each.name: each for each in metrics_of(new, "workers-2")}
    manual = (old.source / "docs/metrics.md").read_text()
    documented = re.findall(r"^\| `(autoheal_\w+?)(?:_total)?`", manual, re.MULTILINE)
    assert documented
    assert set(documented) <= {each.name for each in before}
    for family in before:
        assert now[family.name].type == family.type
        if family.samples and now[family.name].samples:  # an outage, for one, may have ended
            assert family.samples[0].labels.keys() <= now[family.name].samples[0].labels.keys(), family.name
