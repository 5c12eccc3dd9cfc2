"""Objects that tests put into the cluster: silent Nodes, disruption budgets and users with few rights."""

from collections import defaultdict
from uuid import uuid4

from autoheal.kube.resources import NODES, Resource
from autoheal.operations.checks.access import is_allowed
from autoheal.sandbox.control_plane import SERVICE_ACCOUNTS
from autoheal.sandbox.processes import wait_for

RBAC = "rbac.authorization.k8s.io/v1"
LONG_AGO = "2020-01-01T00:00:00Z"


def disruption_budget(name, min_available):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": name}}},
    }


def add_silent_node(plane, name, provider_id, **metadata):
    ready = {
        "type": "Ready",
        "status": "Unknown",
        "reason": "NodeStatusUnknown",
        "lastTransitionTime": LONG_AGO,
    }
    body = {
        "metadata": {"name": name, **metadata},
        "spec": {"providerID": provider_id},
        "status": {"conditions": [ready]},
    }
    plane.client.create(NODES.path(), body)


def kubeconfig_with(plane, permissions):
    """That of a new ServiceAccount."""
    name = f"user-{uuid4().hex[:8]}"
    plane.client.create(SERVICE_ACCOUNTS.path(namespace="default"), {"metadata": {"name": name}})
    rules = defaultdict(list)
    for permission in permissions:
        rule = {
            "apiGroups": [permission.group],
            "resources": [permission.resource],
            "verbs": [permission.verb],
        }
        rules[permission.namespace].append(
            rule | {"resourceNames": [permission.name] if permission.name else []}
        )
    for namespace, granted in rules.items():
        kind = "Role" if namespace else "ClusterRole"
        binding = {
            "roleRef": {"kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }
        for plural, body in ((f"{kind}s", {"rules": granted}), (f"{kind}Bindings", binding)):
            path = Resource(RBAC, plural.lower()).path(namespace=namespace)
            plane.client.create(path, {"metadata": {"name": name}, **body})
    token = plane.service_account_token(name)
    client = plane.client_for(token)
    # The API server applies a new binding a moment after it has stored it.
    wait_for(lambda: all(is_allowed(client, each) for each in permissions), "the rights to apply")
    return plane.kubeconfig_for(token)
