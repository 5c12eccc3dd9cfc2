"""Gather what `plan` needs, from a file of Nodes or from the cluster, and run it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from autoheal.budget.store import BLANK, BudgetStore
from autoheal.clock import utc_now
from autoheal.config.model import Config
from autoheal.diagnosis.leader import read_leader
from autoheal.diagnosis.snapshot import Gaps, read_abridged_history
from autoheal.kube.client import Client
from autoheal.kube.driver_client import driver_context
from autoheal.kube.errors import unless_missing
from autoheal.nodes.effects import leases, pods, queries
from autoheal.nodes.effects.drivers import Evidence, describe_node, load_drivers
from autoheal.nodes.effects.listing import list_nodes
from autoheal.nodes.effects.storage import Storage
from autoheal.nodes.forecast import assumed_description, snapshot_of
from autoheal.nodes.observe.node import Node, node_ref
from autoheal.nodes.observe.reports import all_as_reported
from autoheal.nodes.observe.snapshot import NodeSnapshot
from autoheal.nodes.questions import Describe, ReadLocalData, ReadMedik8sLease, ReadPodHolds
from autoheal.nodes.recorded import kept_out
from autoheal.operations.node_file import read_nodes
from autoheal.operations.plan import Planned, plan
from autoheal.records.budget import HealBudget
from autoheal.records.incident import NodeIncident

_ASKED_AT_ONCE = 8


class Plan(NamedTuple):
    at: datetime
    nodes: list[Node]  # all of them, also those that are healthy or not selected
    planned: list[Planned]
    assumption: str = ""  # which config was used, if the user named none
    doubt: str = ""  # which faults may be missing


def plan_from_file(config: Config, at: datetime | None, file: Path) -> Plan:
    """Plan with no incidents and an unused budget, a driver that can do every step, and open gates."""
    nodes, now = read_nodes(file, config.nodes), at or utc_now()
    assumed: dict[type, Any] = {Describe: assumed_description()}
    described = dict.fromkeys((node.uid for node in nodes), assumed)
    unasked = "No query is asked, so their faults are left out." if config.nodes.searches else ""
    return Plan(now, nodes, plan(snapshot_of(config, now, nodes, (), BLANK), described), doubt=unasked)


def plan_from_cluster(config: Config, at: datetime | None, client: Client) -> Plan:
    drivers = load_drivers(config.providers, driver_context(client))
    nodes, (incidents, budget) = list_nodes(client, config.nodes), _read_records(client)
    out = {each.target_uid for each in incidents if kept_out(each)}
    storage, now, searches = Storage(), at or client.clock(), config.nodes.searches
    with ThreadPoolExecutor(_ASKED_AT_ONCE) as pool:
        matches = dict(
            zip(searches, pool.map(partial(queries.ask_query, config.prometheus), searches), strict=True)
        )
    as_seen = all_as_reported(nodes, matches, incidents, config, now)
    troubled = [node for node in as_seen if node.selected and (not node.healthy or node.uid in out)]
    found_by = {it.target_uid: it.status.machine.found_by for it in incidents if it.is_open}

    def describe(node: Node) -> dict[type, Any]:
        if not drivers:
            return {}
        evidence, recorded = Evidence(found_by.get(node.uid, ()), node.pool, nodes), node.record()
        return {
            Describe: describe_node(drivers, node_ref(recorded), node.policy, evidence),
            ReadPodHolds: pods.read_holds(client, node, now),
            ReadMedik8sLease: leases.medik8s_hold(client, node.name, client.clock()),
            ReadLocalData: storage.local_data(
                client, recorded, nodes, min(node.changed_at, now), client.clock
            ),
        }

    needed = list({gate for node in troubled for gate in node.policy.gates})
    with ThreadPoolExecutor(_ASKED_AT_ONCE) as pool:
        described = dict(zip((node.uid for node in troubled), pool.map(describe, troubled), strict=True))
        answers = dict(
            zip(needed, pool.map(partial(queries.ask_gate, config.prometheus), needed), strict=True)
        )
    cluster = snapshot_of(config, now, nodes, incidents, budget, answers, matches)
    failed = (f"The query {it.name} fails: {answer.error}." for it, answer in matches.items() if answer.error)
    return Plan(now, _nodes_of(cluster), plan(cluster, described), doubt=" ".join(failed))


def plan_as_controller(at: datetime | None, client: Client, namespace: str | None) -> Plan:
    """Plan with the policy on the controller's Lease, or else the defaults. No driver or gate is asked."""
    (incidents, budget), gaps = _read_records(client), Gaps()
    leader = gaps.read("Lease", lambda: read_leader(client, budget, namespace))
    if leader and leader.config:
        config = leader.config
        assumption = (
            "This uses the running controller's policy, and what it has recorded of drivers, gates and pods."
            if leader.is_running
            else "autoheal is not running, so none of this will happen. This uses its last policy."
        )
    else:
        config = Config()
        cause = leader.why_no_config if leader else f"The Lease cannot be read: {gaps.unread[0].message}."
        assumption = f"{cause} So this assumes the default waits and no providers: pass --config for others."
    nodes, now = list_nodes(client, config.nodes), at or client.clock()
    cluster = snapshot_of(config, now, nodes, incidents, budget)
    return Plan(now, _nodes_of(cluster), plan(cluster, None), assumption)


def _nodes_of(cluster: NodeSnapshot) -> list[Node]:
    return [each.node for each in cluster.observations.values()]


def _read_records(client: Client) -> tuple[list[NodeIncident], HealBudget]:
    stored = unless_missing(
        lambda: (read_abridged_history(client, NodeIncident), BudgetStore.read(client).current())
    )
    return stored or ([], BLANK)  # autoheal may not be installed yet
