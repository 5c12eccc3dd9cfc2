"""The marks on a Node that autoheal reads: labels, taints and annotations of other tools, and its own."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal, TypedDict

from autoheal.nodes.observe.faults import FOREVER, time_or_none
from autoheal.nodes.observe.taints import OUT_OF_SERVICE, Taint

HOLD = "autoheal.dev/hold"
OUR_CORDON = "autoheal.dev/cordoned"
OUR_FENCE = "autoheal.dev/fenced"
OUR_POWER_OFF = "autoheal.dev/powered-off"
OUR_GUARD = "autoheal.dev/scale-down-guard"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
OUR_DISRUPTION_GUARD = "autoheal.dev/disruption-guard"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"


class Present(TypedDict):
    """The marks that one node has, by kind. Only conditions that are True are listed."""

    label: Mapping[str, str]
    annotation: Mapping[str, str]
    taint: Mapping[str, str]
    condition: Mapping[str, str]


@dataclass(frozen=True)
class Mark:
    tool: str
    kind: Literal["label", "annotation", "taint", "condition"]
    key: str
    values: tuple[str, ...] = ()  # those that count, in lower case; any value counts if there are none

    def __str__(self) -> str:
        return f"the {self.kind} {self.key}"

    def removal(self, node: str) -> tuple[str, ...]:
        """Return the command that takes this mark off a node."""
        if self.kind == "condition":
            cleared = json.dumps({"status": {"conditions": [{"type": self.key, "status": "False"}]}})
            return "kubectl", "patch", "node", node, "--subresource=status", "--patch", cleared
        return "kubectl", "annotate" if self.kind == "annotation" else self.kind, "node", node, f"{self.key}-"


# An autoscaler is removing the machine.
SCALE_DOWNS = (
    Mark("cluster-autoscaler", "taint", "ToBeDeletedByClusterAutoscaler"),
    Mark("Karpenter", "taint", "karpenter.sh/disrupted"),
    Mark("Karpenter", "taint", "karpenter.sh/disruption"),
)
# Another tool is working on the node. Tools sometimes forget these, so they hold only for busyTimeout.
AT_WORK = (
    *SCALE_DOWNS,
    Mark("Karpenter", "taint", "karpenter.sh/rebooting"),
    Mark("Gardener", "taint", "node.machine.sapcloud.io/preserved"),
    Mark("GKE", "taint", "cloud.google.com/impending-node-termination"),
    Mark("Gardener", "condition", "Terminating"),
    Mark("Gardener", "label", "node.machine.sapcloud.io/selected-for-update"),
    Mark("GKE", "label", "operation.gke.io/type", ("drain",)),
    Mark("NVSentinel", "label", "dgxc.nvidia.com/nvsentinel-state"),
    Mark("kured", "annotation", "weave.works/kured-reboot-in-progress"),
    Mark("Talos", "annotation", "talos.dev/cordoned", ("true",)),
    Mark("OpenShift", "annotation", "machineconfiguration.openshift.io/state", ("working",)),
    Mark(
        "AKS",
        "annotation",
        "kubernetes.azure.com/azure-cluster-autoscaler-scale-down-disabled-reason",
        ("upgrade",),
    ),
    Mark("draino", "annotation", "draino.planet.com/conditions"),
)
# These hold in the same way. But a person's `kubectl drain` can bring them, so they explain no cordon.
IN_PROGRESS = (
    Mark("Someone", "condition", "DrainInProgress"),
    Mark("Someone", "condition", "GracefulNodeShutdownInProgress"),
)
_OPENSHIFT_CURRENT = "machineconfiguration.openshift.io/currentConfig"
_OPENSHIFT_DESIRED = "machineconfiguration.openshift.io/desiredConfig"

# Someone has declared the machine to be off, and its volumes may be in use elsewhere.
OUT_OF_SERVICE_MARK = Mark("Kubernetes", "taint", OUT_OF_SERVICE.key)
FENCES = (
    Mark("medik8s", "taint", "remediation.medik8s.io/self-node-remediation"),
    Mark("medik8s", "taint", "remediation.medik8s.io/fence-agents-remediation"),
    Mark("medik8s", "taint", "medik8s.io/remediation"),  # self-node-remediation up to 0.11
    Mark("medik8s", "taint", "medik8s.io/fence-agents-remediation"),  # up to 0.6
    OUT_OF_SERVICE_MARK,
)
# By the start of a providerID: the clouds whose controllers never set the out-of-service taint.
_NEVER_TAINT = ("aws:", "gce:", "hcloud:", "vsphere:")

# The node's owner has excluded it from repair. Karpenter reads only the annotation and medik8s only the
# label, but whoever mixed the two up wanted a hold as well.
OPT_OUTS = (
    Mark("Kubernetes", "condition", "MaintenanceInProgress"),  # an admin sets it, and clears it
    Mark("Karpenter", "annotation", "karpenter.sh/do-not-repair", ("true",)),
    Mark("Karpenter", "label", "karpenter.sh/do-not-repair", ("true",)),
    Mark("medik8s", "label", "remediation.medik8s.io/exclude-from-remediation", ("true",)),
    Mark("medik8s", "annotation", "remediation.medik8s.io/exclude-from-remediation", ("true",)),
    Mark(
        "Gardener",
        "annotation",
        "node.machine.sapcloud.io/preserve",
        ("now", "when-failed", "auto-preserved"),
    ),
)

# A new node has these until its cloud, network or storage agent is ready. They are globs.
STARTUP_TAINTS = (
    "*/uninitialized",  # the cloud provider and Cluster API
    "*not-ready",  # Kubernetes, Gardener, Istio, Cilium, and the CSI drivers of AWS and Azure
    "node.kubernetes.io/network-unavailable",
    "karpenter.sh/unregistered",
    "readiness.k8s.io/*",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
    "skyhook.nvidia.com",
    "nodewright.nvidia.com",
)


def held_until(annotations: Mapping[str, str]) -> datetime | None:
    """Return when the hold annotation of a Node or a pod ends, if it has one."""
    value = annotations.get(HOLD, "false")
    # Whoever wrote a value that is not a time wanted a hold.
    return None if value.strip().lower() in ("false", "no", "off", "0") else time_or_none(value) or FOREVER


def find(marks: Iterable[Mark], present: Present) -> Mark | None:
    for mark in marks:
        value = present[mark.kind].get(mark.key)
        if value is not None and (not mark.values or value.strip().lower() in mark.values):
            return mark
    return None


def clouds_taint(taints: Iterable[Taint], present: Present, provider_id: str) -> Taint | None:
    """Return the out-of-service taint, if a cloud controller may have set it because the machine is off.

    Azure's has no value. Xen Orchestra's has the same one as a person's.
    """
    is_shut_down = SHUTDOWN_TAINT in present["taint"] and not provider_id.startswith(_NEVER_TAINT)
    if not (is_shut_down and find(FENCES, present) is OUT_OF_SERVICE_MARK):
        return None
    found = max((it for it in taints if it.key == OUT_OF_SERVICE.key), key=lambda it: it.value)
    is_persons = found.effect != OUT_OF_SERVICE.effect or (found.value and provider_id.startswith("azure:"))
    return None if is_persons else found


def other_tool(present: Present) -> str:
    """Say which tool is working on the node, and how we know. The text is empty if none is."""
    annotations = present["annotation"]
    is_updating = annotations.get(_OPENSHIFT_CURRENT) != annotations.get(_OPENSHIFT_DESIRED)
    return describe(AT_WORK, present) or ("OpenShift is updating its machine config" if is_updating else "")


def describe(marks: Iterable[Mark], present: Present) -> str:
    return f"{mark.tool} marked it with {mark}" if (mark := find(marks, present)) else ""


def startup_taint(effects: Mapping[str, str]) -> str:
    """Return the key of a taint that keeps pods off a new node, given each taint's effect."""
    blocking = (key for key, effect in effects.items() if effect != "PreferNoSchedule")
    return next((key for key in blocking if any(fnmatchcase(key, glob) for glob in STARTUP_TAINTS)), "")
