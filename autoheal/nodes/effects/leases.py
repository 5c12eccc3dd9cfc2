"""Reads the Leases that say who is at work on a node: its kubelet's, and that of medik8s' operators."""

from datetime import datetime, timedelta

from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import LEASES
from autoheal.nodes.observe.faults import time_or_none
from autoheal.records.holds import Hold, Reason

MEDIK8S_NAMESPACE = "medik8s-leases"


def kubelet_renews(client: Client, node: str, now: datetime) -> bool:
    lease = client.find(LEASES.path(node, "kube-node-lease")) or {}
    # The API server notes the time of each write. The time that a kubelet writes comes from its own clock.
    written = (time_or_none(each.get("time")) for each in lease.get("metadata", {}).get("managedFields", ()))
    return _is_held(lease, now, max(filter(None, written), default=None))


def medik8s_hold(client: Client, node: str, now: datetime) -> Hold | None:
    """Return the hold of a node whose Lease one of medik8s' operators has taken."""
    name = f"node-{node}"
    try:
        lease = client.find(LEASES.path(name, MEDIK8S_NAMESPACE)) or {}
    except ApiError as error:
        if error.status == 403 and not _has_medik8s(client):
            return None
        return Hold(Reason.BUSY, f"medik8s may be working on it, and its Lease cannot be read: {error}")
    if not _is_held(lease, now):
        return None
    holder = lease["spec"].get("holderIdentity") or "medik8s"
    return Hold(Reason.BUSY, f"{holder} is working on it, and holds the Lease {MEDIK8S_NAMESPACE}/{name}.")


def _has_medik8s(client: Client) -> bool:
    return any(group["name"].endswith(".medik8s.io") for group in client.get("/apis")["groups"])


def _is_held(lease: Json, now: datetime, written_at: datetime | None = None) -> bool:
    spec = lease.get("spec", {})
    renewed_at, lasts = time_or_none(spec.get("renewTime")), spec.get("leaseDurationSeconds", 0)
    return renewed_at is not None and now <= (written_at or renewed_at) + timedelta(seconds=lasts)
