"""Replace a node by deleting its Cluster API Machine. For reboots, list a cloud's driver too."""

from autoheal.plugin import Context, Driver, Machine, MachineState, NodeRef, Refused, Rejected, Request
from autoheal_providers._objects import Forbidden, Json, Objects
from autoheal_providers._preflight import failed_check, skipped_checks
from autoheal_providers._recheck import only_reading, recheck
from autoheal_providers._removal import machine_waits_for
from autoheal_providers._settings import CamelCase, File

_GROUP = "cluster.x-k8s.io"
_VERSIONS = ("v1beta2", "v1beta1")
_MACHINE = f"{_GROUP}/machine"
_NAMESPACE = f"{_GROUP}/cluster-namespace"
_PAUSED = f"{_GROUP}/paused"
_SKIP = f"{_GROUP}/skip-remediation"


class ClusterApiSettings(CamelCase):
    kubeconfig: File | None = None  # of the management cluster


class ClusterApi(Driver):
    Settings = ClusterApiSettings

    sees_opt_outs = True

    def __init__(self, settings: ClusterApiSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._kube = context.kube(str(settings.kubeconfig) if settings.kubeconfig else None)

    def describe(self, node: NodeRef) -> Machine | None:
        if _MACHINE not in node.annotations:
            return _pool_member(node)
        machines = self._machines(node)
        found = machines.find(node.annotations[_MACHINE])
        if found is None:
            # The wrong management cluster has no such Machine either.
            self._cluster(machines, node.annotations.get(f"{_GROUP}/cluster-name", ""))
            return Machine(id=node.annotations[_MACHINE], state=MachineState.GONE)
        cluster = self._cluster(machines, found["spec"]["clusterName"])
        objection = _objection(node, found, cluster) or self._why_no_successor(machines, found, cluster)
        name = found["metadata"]["name"]
        opted_out = _SKIP in found["metadata"].get("annotations", {})
        hold = Refused(f"Machine {name} has the annotation {_SKIP}")
        return Machine(
            id=found["metadata"]["uid"],
            state=MachineState.BUSY if found["metadata"].get("deletionTimestamp") else MachineState.UNKNOWN,
            can_reboot=hold if opted_out else False,  # so that no other driver reboots it
            can_replace=hold if opted_out else Refused(f"Machine {name} {objection}") if objection else True,
            removal_waits_for=machine_waits_for(found, is_paused=_is_paused(found) or _is_paused(cluster)),
        )

    def replace(self, request: Request) -> None:
        machine = recheck(self, request, "replace")
        with only_reading():
            machines = self._machines(request.node)
        machines.delete(request.node.annotations[_MACHINE], machine.id)

    def _machines(self, node: NodeRef) -> Objects:
        for version in _VERSIONS:
            machines = Objects(
                self._kube, f"{_GROUP}/{version}", "machines", node.annotations.get(_NAMESPACE, "")
            )
            if machines.served():
                return machines
        raise Rejected(f"no Machines of {_GROUP} are served here: set kubeconfig to the management cluster's")

    def _cluster(self, machines: Objects, name: str) -> Json:
        cluster = Objects(self._kube, machines.api_version, "clusters", machines.namespace).find(name)
        if cluster is None:
            raise Rejected(
                f"there is no Cluster {machines.namespace}/{name}: set kubeconfig to its management cluster's"
            )
        return cluster

    def _why_no_successor(self, machines: Objects, machine: Json, cluster: Json) -> str:
        owners = machine["metadata"].get("ownerReferences", ())
        name = next((owner["name"] for owner in owners if owner["kind"] == "MachineSet"), None)
        machine_sets = Objects(self._kube, machines.api_version, "machinesets", machines.namespace)
        found = machine_sets.find(name) if name else None
        if not found:
            cause = "is not owned by a MachineSet"
        elif found["metadata"].get("deletionTimestamp"):
            cause = f"is in MachineSet {name}, which is being deleted"
        elif _is_paused(found):
            cause = f"is in MachineSet {name}, which is paused"
        elif cluster["metadata"].get("deletionTimestamp"):
            cause = f"is in Cluster {cluster['metadata']['name']}, which is being deleted"
        elif failure := self._preflight_failure(cluster, found):
            return f"would get no successor from MachineSet {name} now, because {failure}"
        else:
            return ""
        return f"{cause}, so none would take its place"

    def _preflight_failure(self, cluster: Json, machine_set: Json) -> str:
        ref = cluster.get("spec", {}).get("controlPlaneRef")
        if not ref or "All" in skipped_checks(machine_set):
            return ""
        group = ref.get("apiGroup") or ref["apiVersion"].partition("/")[0]  # v1beta2, and v1beta1
        name = f"{ref['kind']} {ref['name']}"
        try:
            objects = Objects.of_kind(self._kube, group, ref["kind"], cluster["metadata"]["namespace"])
            control_plane = objects.find(ref["name"])
        except Forbidden:  # the right is optional, and `autoheal check` warns without it
            return ""
        except Exception as error:  # raising would hold another driver's reboot too
            return f"its {name} cannot be read: {error}"
        if control_plane is None:
            return f"its {name} does not exist"
        return failed_check(cluster, machine_set, control_plane)


def _pool_member(node: NodeRef) -> Machine | None:
    if node.annotations.get(f"{_GROUP}/owner-kind") != "MachinePool":
        return None
    hold = Refused("the node belongs to a MachinePool, and only a MachineSet's Machines are replaced")
    return Machine(id=node.provider_id or node.name, state=MachineState.UNKNOWN, can_replace=hold)


def _is_paused(found: Json) -> bool:
    return bool(found.get("spec", {}).get("paused")) or _PAUSED in found["metadata"].get("annotations", {})


def _objection(node: NodeRef, machine: Json, cluster: Json) -> str:
    metadata = machine["metadata"]
    # The annotation that led here is one that the node's kubelet can write.
    claimed = (machine["spec"].get("providerID"), machine.get("status", {}).get("nodeRef", {}).get("name"))
    if not node.provider_id or claimed != (node.provider_id, node.name):
        return "has another providerID or nodeRef than this node"
    if f"{_GROUP}/control-plane" in metadata.get("labels", {}):
        return "is part of the control plane"
    if _is_paused(machine):
        return "is paused"  # a deletion would wait, and take effect when the pause ends
    if _is_paused(cluster):
        return f"is in Cluster {cluster['metadata']['name']}, which is paused"
    return ""
