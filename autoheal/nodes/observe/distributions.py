"""How each Kubernetes distribution and managed service labels its pools, spot nodes and control plane."""

import re
from collections.abc import Mapping
from typing import NamedTuple

Labels = Mapping[str, str]
ANY_VALUE = None

DEFAULT_POOL = "default"
ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
CLUSTER_API_OWNER = "cluster.x-k8s.io/owner-name"
OPENSHIFT_MACHINE = "machine.openshift.io/machine"
EKS_COMPUTE_TYPE = "eks.amazonaws.com/compute-type"

# The first that a node has names its pool. Add to the end, or the pools of some cluster change their names.
POOL_KEYS = (
    "karpenter.sh/nodepool",
    "k8s.scaleway.com/pool-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "hcloud/node-group",
    CLUSTER_API_OWNER,
    "kops.k8s.io/instancegroup",
    "worker.gardener.cloud/pool",
    "hypershift.openshift.io/nodePool",
    "ibm-cloud.kubernetes.io/worker-pool-name",
    OPENSHIFT_MACHINE,
    "lke.linode.com/pool-id",
    "oci.oraclecloud.com/node-pool-id",
    "alibabacloud.com/nodepool-id",
    "tke.cloud.tencent.com/nodepool-id",
    "cce.cloud.com/cce-nodepool",
    "vke.vultr.com/node-pool",
    "kubernetes.civo.com/civo-node-pool",
    "node.exoscale.net/nodepool-id",
    "cloud.ionos.com/nodepool-name",
    "yandex.cloud/node-group-id",
    "magnum.openstack.org/nodegroup",
    "spotinst.io/ocean-vng-id",
    "scheduling.cast.ai/node-template",
    "workerset",
    "nodepool",
)
POOL_ANNOTATIONS = frozenset({CLUSTER_API_OWNER, OPENSHIFT_MACHINE, "oci.oraclecloud.com/node-pool-id"})

# Each label, with the values that count, in lower case.
CONTROL_PLANE_LABELS: Mapping[str, tuple[str, ...] | None] = {
    "node-role.kubernetes.io/control-plane": ANY_VALUE,
    "node-role.kubernetes.io/controlplane": ANY_VALUE,
    "node-role.kubernetes.io/master": ANY_VALUE,
    "node-role.kubernetes.io/etcd": ANY_VALUE,
    "node-role.kubernetes.io/api-server": ANY_VALUE,
    "node.kubernetes.io/microk8s-controlplane": ANY_VALUE,
    "kubernetes.io/role": ("master", "api-server"),
    "magnum.openstack.org/role": ("master",),
    "juju-application": ("kubernetes-control-plane",),
}
SPOT_LABELS: Mapping[str, tuple[str, ...] | None] = {
    "karpenter.sh/capacity-type": ("spot",),
    "eks.amazonaws.com/capacityType": ("spot",),
    "node-lifecycle": ("spot",),
    "cloud.google.com/gke-spot": ("true",),
    "cloud.google.com/gke-preemptible": ("true",),
    "cloud.google.com/gke-provisioning": ("spot", "preemptible"),
    "kubernetes.azure.com/priority": ("spot",),
    "kubernetes.azure.com/scalesetpriority": ("spot",),
    "cluster.x-k8s.io/interruptible": ANY_VALUE,
    "machine.openshift.io/interruptible-instance": ANY_VALUE,
    "node-role.kubernetes.io/spot-worker": ("true",),
    "oci.oraclecloud.com/oke-is-preemptible": ("true",),
    "node.alibabacloud.com/spot-strategy": ("spotwithpricelimit", "spotaspricego"),
    "yandex.cloud/preemptible": ("true",),
    "spotinst.io/node-lifecycle": ("spot",),
    "scheduling.cast.ai/spot": ("true",),
}
VIRTUAL_LABELS: Mapping[str, tuple[str, ...] | None] = {
    EKS_COMPUTE_TYPE: ("fargate",),
    "type": ("virtual-kubelet",),
}

# A MachineDeployment adds five random characters to name a MachineSet; older versions added a hash.
# From 58 characters on, its own name is cut and there is no dash.
_MACHINE_SET = re.compile(r"(.+)-[a-z0-9]{5}|(.+)-[4-9bcdf]{6,10}|(.{58})[a-z0-9]{5}")
# OpenShift names a Machine NAMESPACE/MACHINESET-XXXXX. One that is in no MachineSet has no such ending.
_OPENSHIFT_MACHINE = re.compile(r"[^/]+/(.+)-[a-z0-9]{5}")


class Pool(NamedTuple):
    name: str
    # Shared by all pools in which a node's successor may join. It differs from the name under Cluster API,
    # where each rollout makes a new MachineSet for the same MachineDeployment.
    lineage: str
    labelled: bool = True


def pool_of(labels: Labels, annotations: Labels, pool_label: str) -> Pool:
    """Return a node's pool, by `pool_label` if that is set, and otherwise by the first well-known key."""
    for key in (pool_label,) if pool_label else POOL_KEYS:
        name = (annotations if key in POOL_ANNOTATIONS and not pool_label else labels).get(key, "")
        if name and key == OPENSHIFT_MACHINE:
            name = _stem(_OPENSHIFT_MACHINE, name)
        if name:
            kind = annotations.get("cluster.x-k8s.io/owner-kind", "MachineSet")
            rolls_out = key == CLUSTER_API_OWNER and kind == "MachineSet"
            return Pool(name, (rolls_out and _stem(_MACHINE_SET, name)) or name)
    return Pool(DEFAULT_POOL, DEFAULT_POOL, labelled=False)


def zone_of(labels: Labels) -> str:
    return next(filter(None, map(labels.get, ZONE_LABELS)), "")


def is_control_plane(labels: Labels) -> bool:
    return _has_any(labels, CONTROL_PLANE_LABELS)


def control_plane_label(labels: Labels) -> str:
    return next((key for key, value in labels.items() if is_control_plane({key: value})), "")


def is_spot(labels: Labels) -> bool:
    return _has_any(labels, SPOT_LABELS)


def is_virtual(labels: Labels) -> bool:
    """Tell whether the Node stands for a service that runs pods, and not for a machine."""
    return _has_any(labels, VIRTUAL_LABELS)


def owning_service(name: str, labels: Labels) -> str:
    """Name the service that lets nobody else act on the node's machine, if there is one."""
    if labels.get(EKS_COMPUTE_TYPE) == "auto":
        return "EKS Auto Mode"
    return "GKE Autopilot" if name.startswith("gk3-") else ""


def _has_any(labels: Labels, table: Mapping[str, tuple[str, ...] | None]) -> bool:
    return any(
        (values := table[key]) is ANY_VALUE or labels[key].lower() in values
        for key in table.keys() & labels.keys()
    )


def _stem(pattern: re.Pattern[str], name: str) -> str:
    found = pattern.fullmatch(name)
    return next(filter(None, found.groups())) if found else ""
