"""A stand-in for Compute Engine. Its answers are made, and its bodies read, by the official SDK's types."""

import json
import re
from itertools import count

from google.cloud import compute_v1

from tests.providers.token_server import ACCESS_TOKEN
from tests.support.drivers import node

PROJECT, REGION, ZONE = "shop", "europe-west1", "europe-west1-b"
ZONAL = f"zones/{ZONE}/instanceGroupManagers/workers"
REGIONAL = f"regions/{REGION}/instanceGroupManagers/spread"
_ROOT = f"/compute/v1/projects/{PROJECT}/"
_AFTER = {"reset": "RUNNING", "start": "RUNNING", "stop": "TERMINATED"}


def node_of(name):
    return node(name, f"gce://{PROJECT}/{ZONE}/{name}")


def mutates(request):
    return request.method == "POST" and "/listManagedInstances" not in request.path


def error(status, reason, message):
    details = [{"domain": "global", "reason": reason, "message": message}]
    return status, {"error": {"code": status, "message": message, "errors": details}}


def _not_found(path):
    return error(404, "notFound", f"The resource '{path.removeprefix('/compute/v1/')}' was not found")


def _ok(message):
    return 200, json.loads(type(message).to_json(message))


class Project:
    def __init__(self, serve, tokens, folder):
        self.instances, self.groups, self.acted_on = {}, {ZONAL: {}, REGIONAL: {}}, []
        self.action_answer = None
        self.lifecycle_policy = {}
        self._ids = count(7001)
        self.server = serve(self._answer)
        identity = {
            "type": "external_account",
            "audience": "stand-in",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": tokens.url,
            "credential_source": {"file": str(tokens.pod_token_file)},
        }
        (folder / "google.json").write_text(json.dumps(identity))
        self.environment = {
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "google.json"),
            "GOOGLE_CLOUD_PROJECT": PROJECT,
        }

    def add(self, name, group=ZONAL):
        instance = compute_v1.Instance(id=next(self._ids), name=name, status="RUNNING")
        instance.disks = [compute_v1.AttachedDisk(type_="PERSISTENT")]
        if group:
            instance.metadata.items = [compute_v1.Items(key="created-by", value=f"projects/123/{group}")]
            url = f"https://www.googleapis.com{_ROOT}zones/{ZONE}/instances/{name}"
            self.groups[group][name] = compute_v1.ManagedInstance(instance=url, current_action="NONE")
        self.instances[name] = instance
        return node_of(name)

    @property
    def actions(self):
        return [each for each in self.server.received if mutates(each)]

    def _answer(self, received):
        if received.headers.get("authorization") != f"Bearer {ACCESS_TOKEN}":
            return error(401, "authError", "Invalid Credentials")
        if not received.path.startswith(_ROOT):
            return _not_found("/".join(received.path.split("/")[:5]))
        if self.action_answer and mutates(received):
            return self.action_answer
        target, action = re.fullmatch(r"((?:[^/]+/){3}[^/]+)/?(.*)", received.path[len(_ROOT) :]).groups()
        if target in self.groups:
            return self._on_group(target, action, received)
        instance = self.instances.get(target.removeprefix(f"zones/{ZONE}/instances/"))
        if instance is None:
            return _not_found(_ROOT + target)
        if received.method == "GET":
            return _ok(instance)
        if action == "reset" and instance.status != "RUNNING":
            return error(400, "resourceNotReady", "The resource is not ready")
        instance.status = _AFTER[action]
        self.acted_on.append(instance.name)
        return _ok(compute_v1.Operation(name="operation-1", status="RUNNING"))

    def _on_group(self, group, action, received):
        if received.method == "GET":
            return _ok(
                compute_v1.InstanceGroupManager(instance_lifecycle_policy=self.lifecycle_policy or None)
            )
        if action == "listManagedInstances":  # one to a page
            members, at = list(self.groups[group].values()), int(received.query.get("pageToken", 0))
            page = compute_v1.InstanceGroupManagersListManagedInstancesResponse(
                managed_instances=members[at : at + 1],
                next_page_token=str(at + 1) if members[at + 1 :] else None,
            )
            return _ok(page)
        assert action == "recreateInstances"
        body = compute_v1.InstanceGroupManagersRecreateInstancesRequest.from_json(json.dumps(received.json))
        for name in (path.removeprefix(f"zones/{ZONE}/instances/") for path in body.instances):
            assert name in self.groups[group]
            self.add(name, group)
            self.acted_on.append(name)
        return _ok(compute_v1.Operation(name="operation-1", status="DONE"))
