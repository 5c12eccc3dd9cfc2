"""Reads autoheal's records once, with the user's own rights."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, TypedDict, TypeVar

import msgspec

from autoheal.budget.store import BLANK, BudgetStore
from autoheal.diagnosis.leader import Leader, read_leader
from autoheal.diagnosis.views import Incident, Unread
from autoheal.kube.client import FROM_CACHE, READS_AT_ONCE, Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.listing import list_cached
from autoheal.kube.records import R, read_abridged, resource_of
from autoheal.records.app_incident import AppIncident
from autoheal.records.base import parse_time
from autoheal.records.budget import Account, HealBudget
from autoheal.records.incident import NodeIncident, Phase

if TYPE_CHECKING:  # these are slow to import, and `status` seldom needs them
    from autoheal.config.model import Config
    from autoheal.config.nodes import Nodes
    from autoheal.nodes.observe.node import Node
    from autoheal.nodes.observe.snapshot import NodeSnapshot

T = TypeVar("T")

MOST_FETCHED_SINGLY = 400
CLOSED_PHASES = (Phase.RECOVERED, Phase.REPLACED, Phase.GONE, Phase.DISMISSED)  # apps use the same names
_CALLS = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])


class Reader(Protocol):
    def __call__(self, client: Client, kind: type[R]) -> list[R]: ...


class _Stored(TypedDict, total=False):
    """An incident whose status is not decoded yet. Of a large one, nine tenths are lists of pods."""

    apiVersion: str
    kind: str
    metadata: Json
    spec: Json
    status: dict[str, msgspec.Raw]


class Gaps:
    """Collects the optional sources that could not be read. The answer does without them, and names them."""

    def __init__(self, *known: Unread) -> None:
        self._found = {each.source: each for each in known}

    @property
    def unread(self) -> tuple[Unread, ...]:
        return tuple(self._found.values())

    def note(self, source: str, message: str) -> None:
        self._found.setdefault(source, Unread(source=source, message=message))

    def read(self, source: str, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except ApiError as error:
            if error.status in (0, 401):  # then nothing else can be read either
                raise
            self.note(source, str(error))
            return None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    now: datetime
    node_incidents: tuple[NodeIncident, ...] = ()
    app_incidents: tuple[AppIncident, ...] = ()
    known_budget: HealBudget | None = BLANK  # None if it could not be read
    leader: Leader | None = None  # None if the Lease could not be read
    unread: tuple[Unread, ...] = ()

    @property
    def incidents(self) -> tuple[Incident, ...]:
        return (*self.node_incidents, *self.app_incidents)

    @property
    def budget(self) -> HealBudget:
        return self.known_budget or BLANK

    @property
    def config(self) -> "Config | None":
        """The controller's policy, if it shows it."""
        return self.leader.config if self.leader else None

    @property
    def node_config(self) -> "Nodes":
        from autoheal.config.nodes import Nodes

        return self.leader.node_config if self.leader else Nodes()

    @property
    def is_running(self) -> bool | None:
        """Whether a controller leads. None if the Lease could not be read."""
        return self.leader.is_running if self.leader else None

    @property
    def mode(self) -> str | None:
        reported = self.leader and self.leader.status
        if not reported:
            return None
        return "Disabled" if not reported.enabled else "DryRun" if reported.dry_run else "Active"

    @property
    def account(self) -> Account:
        """The account that the controller uses. A dry run has its own."""
        return self.budget.account(self.mode == "DryRun")

    def as_controller_sees(self, nodes: "Iterable[Node] | None") -> "NodeSnapshot | None":
        """Build what the controller decides on, if both its policy and all Nodes are known."""
        if self.config is None or nodes is None:
            return None
        from autoheal.nodes.forecast import snapshot_of  # all the rules, which `status` does not need

        seen = snapshot_of(self.config, self.now, nodes, self.node_incidents, self.budget)
        # The controller has watched the nodes for longer, so its outages are the ones that count.
        seen.account = seen.account.replace(outages=self.account.outages)
        return seen


def read_whole(client: Client, kind: type[R]) -> list[R]:
    return list_cached(client, resource_of(kind).path(), Json, kind.read)


def read_open(client: Client, kind: type[R]) -> list[R]:
    return _read_some(
        client,
        kind,
        lambda row: row.get("Phase") not in CLOSED_PHASES,
        lambda stored: None if _is_closed(stored) else kind.read(_decoded(stored)),
    )


def read_with_details_of(node: str, client: Client, kind: type[R]) -> list[R]:
    """Read all incidents, but abridge the closed ones of other nodes."""

    def parse(stored: _Stored) -> R:
        if _is_past_of_node(stored) and stored["spec"]["node"].get("name") != node:
            return read_abridged(kind, _without_pods(stored))
        return kind.read(_decoded(stored))

    return _list(client, kind, parse)


def read_abridged_history(client: Client, kind: type[R]) -> list[R]:
    return read_with_details_of("", client, kind)  # no node has that name


def read_without_past_pods(client: Client, kind: type[R]) -> list[R]:
    """Read all incidents with their whole timelines. `with_details_of` adds the pods."""
    return _list(
        client, kind, lambda it: kind.read(_without_pods(it) if _is_past_of_node(it) else _decoded(it))
    )


def read_closed_since(client: Client, since: datetime) -> list[NodeIncident]:
    """Read the nodes' incidents that closed since then, abridged."""

    def is_recent(closed_at: object) -> bool:
        with suppress(ValueError):
            return parse_time(str(closed_at)) >= since
        return False

    def parse(stored: _Stored) -> NodeIncident | None:
        closed_at = msgspec.json.decode(stored.get("status", {}).get("closedAt", b"null"))
        return read_abridged(NodeIncident, _without_pods(stored)) if is_recent(closed_at) else None

    # The chart may be older than this command, and lack the column.
    return _read_some(
        client, NodeIncident, lambda row: "Closed" not in row or is_recent(row["Closed"]), parse
    )


def with_details_of(client: Client, snapshot: Snapshot, target: str) -> Snapshot:
    """Read what was left out of the target's incidents."""
    names = [each.name for each in snapshot.node_incidents if each.abridged and each.target == target]
    fetched = _fetch(client, NodeIncident, names, lambda stored: NodeIncident.read(_decoded(stored)))
    whole = {each.name: each for each in fetched}
    return replace(snapshot, node_incidents=tuple(whole.get(it.name, it) for it in snapshot.node_incidents))


def take_snapshot(
    client: Client, namespace: str | None, *, need_records: bool = True, read: Reader = read_whole
) -> Snapshot:
    """Read the records. `namespace` is the Lease's, if the user named it."""
    gaps = Gaps()
    if need_records:
        nodes = read(client, NodeIncident)
    else:
        nodes = gaps.read("NodeIncidents", lambda: read(client, NodeIncident)) or []
    apps = gaps.read("AppIncidents", lambda: read(client, AppIncident)) or []
    budget = gaps.read("HealBudget", lambda: BudgetStore.read(client).current())
    if budget and budget.unreadable:
        gaps.note("HealBudget", budget.unreadable)
        budget = None
    elif budget and budget.set_aside:
        lists = ", ".join(sorted({".".join(map(str, location)) for location, _ in budget.set_aside}))
        gaps.note("HealBudget", f"Some entries cannot be read, and do not count. They are in {lists}.")
    now = client.clock()
    leader = gaps.read("Lease", lambda: read_leader(client, budget or BLANK, namespace))
    return Snapshot(
        now=now,
        node_incidents=tuple(nodes),
        app_incidents=tuple(apps),
        known_budget=budget,
        leader=leader,
        unread=gaps.unread,
    )


def _list(client: Client, kind: type[R], parse: Callable[[_Stored], R | None]) -> list[R]:
    return list_cached(client, resource_of(kind).path(), _Stored, parse)


def _read_some(
    client: Client, kind: type[R], may_be_wanted: Callable[[Json], bool], parse: Callable[[_Stored], R | None]
) -> list[R]:
    """Choose by their rows in the table. A full history is tens of megabytes, so a few are fetched singly."""
    rows = client.table(resource_of(kind).path())
    names = [row["Name"] for row in rows if may_be_wanted(row)]
    are_few = len(names) <= max(READS_AT_ONCE, min(len(rows) // 4, MOST_FETCHED_SINGLY))
    return _fetch(client, kind, names, parse) if are_few else _list(client, kind, parse)


def _fetch(
    client: Client, kind: type[R], names: Iterable[str], parse: Callable[[_Stored], R | None]
) -> list[R]:
    return list(filter(None, map(parse, client.named(resource_of(kind).path(), names, FROM_CACHE, _Stored))))


def _is_closed(stored: _Stored) -> bool:
    return "closedAt" in stored.get("status", ())


def _is_past_of_node(stored: _Stored) -> bool:
    return _is_closed(stored) and "node" in stored.get("spec", ())


def _decoded(stored: _Stored, left_out: str = "") -> Json:
    fields = stored.get("status", {}).items()
    return {**stored, "status": {key: msgspec.json.decode(it) for key, it in fields if key != left_out}}


def _without_pods(stored: _Stored) -> Json:
    """Decode an incident, except the pods and conditions that were seen before its calls."""
    raw = _decoded(stored, "actions")
    raw["status"]["actions"] = [
        {key: msgspec.json.decode(it) for key, it in call.items() if key not in ("pods", "conditions")}
        for call in _CALLS.decode(stored["status"].get("actions", b"[]"))
    ]
    return raw | {"abridged": True}
