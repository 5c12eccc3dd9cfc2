"""Finds the data that a node alone holds: local volumes, Longhorn's last replicas, and Rook's daemons."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from autoheal.clock import Clock
from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError, unless_missing
from autoheal.kube.listing import list_cached
from autoheal.kube.resources import CLAIMS, DEPLOYMENTS, LONGHORN_REPLICAS, PODS, VOLUMES
from autoheal.nodes.effects.affinity import NodeSelectorTerm
from autoheal.nodes.observe.faults import time_or_none
from autoheal.nodes.observe.node import Node
from autoheal.nodes.questions import Claim, LocalData
from autoheal.records.incident import IncidentNode

LISTS_LAST = timedelta(seconds=10)
_LONGHORN_DRIVER = "driver.longhorn.io"
_ROOK_DAEMONS = {"rook-ceph-osd": "Ceph OSD", "rook-ceph-mon": "Ceph monitor"}  # by their `app` label


@dataclass(frozen=True, slots=True)
class _Volume:
    name: str
    claim: tuple[str, str]  # its namespace and name
    affinity: tuple[NodeSelectorTerm, ...]
    pinning: tuple[NodeSelectorTerm, ...]  # the terms that a new node in the same place would not meet
    is_on_one_host: bool  # nothing else is called stranded, because that advises to delete it
    longhorn_name: str


@dataclass(frozen=True, slots=True)
class _Replica:
    node: str
    healthy_since: datetime | None


@dataclass(frozen=True)
class _Inventory:
    volumes: Sequence[_Volume]
    replicas: dict[str, list[_Replica]]  # by Longhorn's name of the volume
    daemons: Sequence[tuple[str, NodeSelectorTerm]]


class Storage:
    """The API server cannot list volumes by node, so nodes that ask at about one time share the lists."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[datetime, _Inventory] | None = None

    def local_data(
        self, client: Client, node: IncidentNode, nodes: Sequence[Node], since: datetime, clock: Clock
    ) -> LocalData:
        """`since` is when the fault began. A node that has joined after that has blank disks."""
        others = [each for each in nodes if each.uid != node.uid]
        try:
            inventory = self._inventory(client, clock)
            found = list(_volumes_on(client, inventory, node, others, since))
        except ApiError as error:
            return LocalData(error=str(error))
        daemons = (name for name, term in inventory.daemons if term.is_met_by(node))
        names = dict.fromkeys([*(name for name, _ in found), *daemons])
        return LocalData(tuple(names), tuple(claim for _, claim in found if claim))

    def _inventory(self, client: Client, clock: Clock) -> _Inventory:
        with self._lock:
            if not (self._last and self._last[0] <= clock() < self._last[0] + LISTS_LAST):
                inventory = _Inventory(list(_volumes(client)), _replicas(client), list(_daemons(client)))
                self._last = clock(), inventory
            return self._last[1]


def _volumes_on(
    client: Client, inventory: _Inventory, node: IncidentNode, others: Sequence[Node], since: datetime
) -> Iterator[tuple[str, Claim | None]]:
    """Name each volume that no healthy node could serve without this one. Add its claim if no node could."""
    present = {each.name: each for each in others}
    copies = [each for each in others if each.healthy and each.created <= since]

    @cache
    def has_copy(affinity: tuple[NodeSelectorTerm, ...]) -> bool:
        return any(term.is_met_by(each) for each in copies for term in affinity)

    def is_usable(replica: _Replica) -> bool:
        host = present.get(replica.node)
        return bool(host and host.healthy and replica.healthy_since and replica.healthy_since >= host.created)

    last_replicas = {
        name
        for name, replicas in inventory.replicas.items()
        if any(it.node == node.name for it in replicas) and not any(map(is_usable, replicas))
    }
    for volume in inventory.volumes:
        if volume.longhorn_name in last_replicas:
            lives_on = any(it.node in present for it in inventory.replicas[volume.longhorn_name])
        elif any(term.is_met_by(node) for term in volume.pinning):
            if has_copy(volume.affinity):
                continue
            lives_on = not volume.is_on_one_host or any(
                term.is_met_by(it) for it in others for term in volume.affinity
            )
        else:
            continue
        raw = client.find(CLAIMS.path(volume.claim[1], volume.claim[0])) if all(volume.claim) else None
        if raw is None or raw["spec"].get("volumeName", volume.name) != volume.name:
            yield f"the volume {volume.name}", None
        elif not _is_ephemeral(raw):
            claim = Claim(*volume.claim, volume.name)
            yield f"the claim {claim}", None if lives_on else claim
    for name in sorted(last_replicas - {each.longhorn_name for each in inventory.volumes}):
        yield f"the Longhorn volume {name}", None


def _is_ephemeral(claim: Json) -> bool:
    """Tell whether the claim is a generic ephemeral volume's, which ends with its pod."""
    name, owners = claim["metadata"]["name"], claim["metadata"].get("ownerReferences", ())
    return any(each["kind"] == "Pod" and name.startswith(f"{each['name']}-") for each in owners)


def _volumes(client: Client) -> Iterator[_Volume]:
    """Yield the PersistentVolumes that have data, and that may be tied to a node."""
    for raw in client.items(VOLUMES.path()):
        spec, phase = raw["spec"], raw.get("status", {}).get("phase")
        claim, csi = spec.get("claimRef", {}), spec.get("csi", {})
        is_discarded = (
            phase in ("Released", "Failed") and spec.get("persistentVolumeReclaimPolicy") != "Retain"
        )
        required = spec.get("nodeAffinity", {}).get("required", {})
        affinity = tuple(map(NodeSelectorTerm.read, required.get("nodeSelectorTerms", ())))
        is_on_host = "local" in spec or "hostPath" in spec
        pinning = tuple(term for term in affinity if is_on_host or not term.names_only_a_place)
        longhorn_name = csi["volumeHandle"] if csi.get("driver") == _LONGHORN_DRIVER else ""
        # Longhorn can leave an old affinity on a volume that has moved.
        is_on_one_host = not longhorn_name and (is_on_host or all(term.names_a_host for term in affinity))
        if (claim or phase == "Bound") and not is_discarded and (pinning or longhorn_name):
            names = claim.get("namespace", ""), claim.get("name", "")
            yield _Volume(raw["metadata"]["name"], names, affinity, pinning, is_on_one_host, longhorn_name)


def _replicas(client: Client) -> dict[str, list[_Replica]]:
    """Return Longhorn's replicas that have held data. One that has failed may still be the only copy."""

    def read() -> dict[str, list[_Replica]]:
        found = defaultdict(list)
        for raw in client.items(LONGHORN_REPLICAS.path()):
            spec = raw.get("spec", {})
            is_lost = spec.get("failedAt") or "deletionTimestamp" in raw["metadata"]
            if spec.get("healthyAt") or spec.get("lastHealthyAt"):
                healthy_since = None if is_lost else time_or_none(spec.get("healthyAt"))
                found[spec.get("volumeName", "")].append(_Replica(spec.get("nodeID", ""), healthy_since))
        return found

    return unless_missing(read) or {}


def _daemons(client: Client) -> Iterator[tuple[str, NodeSelectorTerm]]:
    """Yield Rook's daemons that keep their data on a host and not in a claim, each with that host.

    A Deployment names the host even when it is scaled to zero for maintenance. A pod shows where it runs.
    """
    selectors = {"labelSelector": f"app in ({','.join(_ROOK_DAEMONS)})"}
    for kind in (DEPLOYMENTS, PODS):
        yield from list_cached(client, kind.path(), Json, _daemon_on_host, selectors)


def _daemon_on_host(raw: Json) -> tuple[str, NodeSelectorTerm] | None:
    metadata, spec = raw["metadata"], raw["spec"].get("template", raw)["spec"]
    if any("persistentVolumeClaim" in volume for volume in spec.get("volumes", ())):
        return None
    labels = metadata["labels"]
    daemon = f"{_ROOK_DAEMONS[labels['app']]} {labels.get('ceph_daemon_id', metadata['name'])}"
    host = NodeSelectorTerm.of_node(spec.get("nodeName"), spec.get("nodeSelector", {}))
    return f"the {daemon} in {metadata['namespace']}", host
