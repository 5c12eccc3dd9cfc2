"""Warn of the nodes that a managed service may repair too. Its healer knows nothing of autoheal's holds."""

from collections import defaultdict
from collections.abc import Iterable

from autoheal.nodes.observe import distributions
from autoheal.nodes.observe.node import Node
from autoheal.operations.checks.finding import Finding, Level
from autoheal.wording import some

_LEAVE_OUT = "leave these nodes out with nodes.selector"
_BY_LABEL = {
    "eks.amazonaws.com/nodegroup": (
        "if their managed node group has node repair enabled, EKS replaces them after 30 minutes too: "
        f"turn that off, or {_LEAVE_OUT}"
    ),
    "cloud.google.com/gke-nodepool": (
        "unless their node pool has auto-repair off, GKE recreates them after about 10 minutes: "
        f"turn that off, or {_LEAVE_OUT}"
    ),
    "kubernetes.azure.com/cluster": (
        "AKS reboots and then reimages them itself, beginning after 5 to 10 minutes: "
        f"give it time with longer waits, or {_LEAVE_OUT}"
    ),
}


def findings(nodes: Iterable[Node]) -> list[Finding]:
    names: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        if warning := _warning(node):
            names[warning].append(node.name)
    return [Finding(Level.WARNING, f"{some(found)}: {warning}") for warning, found in names.items()]


def _warning(node: Node) -> str:
    if service := distributions.owning_service(node.name, node.labels):
        return f"{service} owns their machines, and repairs them itself: {_LEAVE_OUT}"
    return next((warning for label, warning in _BY_LABEL.items() if label in node.labels), "")
