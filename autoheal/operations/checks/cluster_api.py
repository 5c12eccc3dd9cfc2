"""Warn of what would make a replacement through Cluster API wait without end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from autoheal.config.model import Config
from autoheal.kube.client import Client, Json
from autoheal.kube.connect import connect
from autoheal.kube.resources import Resource
from autoheal.nodes.observe.distributions import CLUSTER_API_OWNER
from autoheal.operations.checks.access import is_allowed
from autoheal.operations.checks.coverage import Described
from autoheal.operations.checks.finding import Finding, Level
from autoheal.operations.rbac import Permission
from autoheal.records.actions import Action
from autoheal.wording import some

_GROUP = "cluster.x-k8s.io"
_NO_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
_TIMEOUT_FIELDS = {"v1beta2": "deletion.nodeDrainTimeoutSeconds", "v1beta1": "nodeDrainTimeout"}


def findings(config: Config, local: Client, described: Described) -> Iterator[Finding]:
    for provider in config.providers:
        if provider.driver == "cluster-api" and (pools := _machine_sets(described, provider.label)):
            kubeconfig = provider.settings.get("kubeconfig")
            yield from _check(connect(kubeconfig) if kubeconfig else local, pools)


def _machine_sets(described: Described, provider: str) -> set[tuple[str, str]]:
    """Return the namespace and the name of each MachineSet in which this provider would replace a node."""
    return {
        (node.annotations.get(f"{_GROUP}/cluster-namespace", ""), node.annotations[CLUSTER_API_OWNER])
        for node, found in described
        if (capability := found.capabilities.get(Action.REPLACE))
        and capability.provider == provider
        and not capability.error
        and node.policy.replace_after
        and node.annotations.get(f"{_GROUP}/owner-kind") == "MachineSet"
        and node.annotations.get(CLUSTER_API_OWNER)
    }


def _check(client: Client, pools: Iterable[tuple[str, str]]) -> Iterator[Finding]:
    endless: dict[str, list[str]] = defaultdict(list)  # by the field that is missing
    clusters: set[str] = set()  # their paths
    for namespace, name in sorted(pools):
        for version, field in _TIMEOUT_FIELDS.items():
            if found := client.find(Resource(f"{_GROUP}/{version}", "machinesets").path(name, namespace)):
                spec = found["spec"]
                clusters.add(Resource(f"{_GROUP}/{version}", "clusters").path(spec["clusterName"], namespace))
                if _drains_without_end(spec.get("template", {})):
                    endless[field].append(f"{namespace}/{name}")
                break
    for field, names in endless.items():
        yield Finding(
            Level.WARNING,
            f"MachineSet {some(names)}: with no drain timeout, a disruption budget can keep Cluster API "
            f"from deleting a dead Machine for ever: set {field} in the MachineDeployment's "
            "spec.template.spec, well below nodes.replaceTimeout",
        )
    for cluster in filter(None, map(client.find, sorted(clusters))):
        yield from _unread_control_plane(client, cluster)


def _drains_without_end(template: Json) -> bool:
    spec = template.get("spec", {})
    timeout = spec.get("deletion", {}).get("nodeDrainTimeoutSeconds") or spec.get("nodeDrainTimeout", "")
    is_limited = any(digit in str(timeout) for digit in "123456789")  # 0 and "0s" mean no limit
    return not is_limited and _NO_DRAIN not in template.get("metadata", {}).get("annotations", {})


def _unread_control_plane(client: Client, cluster: Json) -> Iterator[Finding]:
    if not (ref := cluster.get("spec", {}).get("controlPlaneRef")):
        return
    permission = Permission(
        group=ref.get("apiGroup") or ref["apiVersion"].partition("/")[0],
        resource=f"{ref['kind'].lower()}s",  # Cluster API requires a CRD to be named after its kind
        namespace=cluster["metadata"]["namespace"],
        name=ref["name"],
        verb="get",
    )
    if not is_allowed(client, permission):
        yield Finding(
            Level.WARNING,
            f"cluster-api may not get {permission.target}, so it may delete a Machine "
            "while an upgrade keeps Cluster API from making another: grant that right",
        )
