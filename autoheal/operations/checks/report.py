"""Run the checks of `autoheal check`. To add one, write a function and list it in SECTIONS."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from autoheal.config.model import Config
from autoheal.errors import Failure
from autoheal.kube.client import Client, Json
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import CRDS, SELF_REVIEWS
from autoheal.nodes.effects.listing import list_nodes
from autoheal.nodes.effects.queries import ask_gate
from autoheal.nodes.holds import gates
from autoheal.operations.checks import apps, cluster_api, coverage, jobs, karpenter, platforms, queries
from autoheal.operations.checks.access import is_allowed
from autoheal.operations.checks.finding import Finding, Level
from autoheal.operations.rbac import (
    Permission,
    needed_permissions,
    node_pool_permissions,
    preflight_permissions,
    window_permissions,
)
from autoheal.plugin import Driver
from autoheal.records.base import API_VERSION
from autoheal.records.crds import definitions
from autoheal.wording import some

_INSTALL_CRDS = "upgrade the chart, or run `autoheal crds | kubectl apply -f -`"


@dataclass(frozen=True)
class Subject:
    config: Config
    client: Client
    namespace: str  # of the controller's Lease


def check_config(subject: Subject) -> Iterator[Finding]:
    if not subject.config.enabled:
        yield Finding(Level.WARNING, "valid, but enabled is false: nothing is repaired")
    elif subject.config.dry_run:
        yield Finding(Level.WARNING, "valid, but dryRun is true: repairs are only reported")
    else:
        yield Finding(Level.OK, "valid")


def check_crds(subject: Subject) -> Iterator[Finding]:
    # Anyone may read discovery; the controller's ServiceAccount may not read the CRDs themselves.
    discovery = subject.client.find(f"/apis/{API_VERSION}") or {"resources": []}
    served = {each["name"] for each in discovery["resources"]}
    wanted = definitions()
    missing = [d["metadata"]["name"] for d in wanted if d["spec"]["names"]["plural"] not in served]
    if missing:
        yield Finding(Level.PROBLEM, f"{', '.join(missing)} not installed: {_INSTALL_CRDS}")
        return
    try:
        stale = [d["metadata"]["name"] for d in wanted if _differs(subject.client, d)]
    except ApiError as error:
        if error.status != 403:
            raise
        yield Finding(Level.OK, "installed; this user may not read them to see if they are current")
        return
    if stale:  # the API server would silently drop the fields that it does not know
        yield Finding(Level.PROBLEM, f"{', '.join(stale)} of another version of autoheal: {_INSTALL_CRDS}")
    else:
        yield Finding(Level.OK, "installed and current")


def check_rbac(subject: Subject) -> Iterator[Finding]:
    user = subject.client.create(SELF_REVIEWS.path(), {})["status"]["userInfo"]["username"]
    denied: dict[Permission, list[str]] = defaultdict(list)
    # These are optional, or narrower rights will do. The checks of apps and drivers test them.
    tested_later = window_permissions() | preflight_permissions() | node_pool_permissions()
    for permission in sorted(needed_permissions(subject.config, subject.namespace) - tested_later):
        if not is_allowed(subject.client, permission):
            denied[replace(permission, verb="")].append(permission.verb)
    for permission, verbs in denied.items():
        yield Finding(Level.PROBLEM, f"{user} may not {', '.join(verbs)} {permission.target}")
    if not denied:
        yield Finding(Level.OK, f"{user} has every right that this config needs")


def check_gates(subject: Subject) -> Iterator[Finding]:
    for gate in subject.config.nodes.all_gates:
        answer = ask_gate(subject.config.prometheus, gate)
        if answer.error:
            yield Finding(Level.PROBLEM, f"{gate.name} cannot be queried: {answer.error}")
        elif found := [series for each in answer.series.values() for series in each]:
            closed = f"{gate.name} is closed now: its query returns {some(found)}"
            nodes = list_nodes(subject.client, subject.config.nodes) if gate.node_label else []
            if not gates.of_no_node(answer, {each.name for each in nodes}):
                yield Finding(Level.WARNING, f"{closed}. That holds {some(sorted(answer.series))}")
            elif gate.node_label:
                yield Finding(Level.WARNING, f"{closed}. {gates.names_no_node(gate)}")
            else:
                yield Finding(Level.WARNING, f"{closed}. With no nodeLabel, that holds every node")
        else:
            yield Finding(Level.OK, f"{gate.name} is open now")


def check_queries(subject: Subject) -> Iterator[Finding]:
    if subject.config.nodes.searches:
        yield from queries.findings(subject.config, list_nodes(subject.client, subject.config.nodes))


SECTIONS: dict[str, Callable[[Subject], Iterable[Finding]]] = {
    "config": check_config,
    "crds": check_crds,
    "rbac": check_rbac,
    "gates": check_gates,
    "queries": check_queries,
    "jobs": lambda subject: jobs.findings(subject.config, subject.client, subject.namespace),
    "apps": lambda subject: apps.findings(subject.config, subject.client),
}


def _differs(client: Client, wanted: Json) -> bool:
    def schemas(definition: Json) -> Json:
        return {version["name"]: version["schema"] for version in definition["spec"]["versions"]}

    return schemas(client.get(CRDS.path(wanted["metadata"]["name"]))) != schemas(wanted)


@dataclass
class Report:
    findings: list[tuple[str, Finding]] = field(default_factory=list)  # each with its section
    pools: list[coverage.Row] = field(default_factory=list)

    @property
    def problems(self) -> int:
        return sum(finding.level is Level.PROBLEM for _, finding in self.findings)


def run_checks(subject: Subject, drivers: Mapping[str, Driver]) -> Report:
    """Run every check. One that cannot run counts as a problem, and the others still run."""
    subject.client.get("/version")  # so that an unreachable cluster gives one error, not one for each check
    report = Report()

    def check_drivers(subject: Subject) -> Iterator[Finding]:
        config = subject.config.nodes
        nodes = list_nodes(subject.client, config) if config.enabled else []
        described = coverage.describe_all(drivers, nodes, config)
        report.pools = coverage.rows(described, config)
        yield from coverage.findings(described, config, list(drivers))
        yield from coverage.shared_machines(nodes)
        yield from coverage.without_pool(described, config)
        if drivers:
            yield from platforms.findings(node for node, _ in coverage.to_repair(described, config))
        yield from cluster_api.findings(subject.config, subject.client, described)
        yield from karpenter.findings(subject.config, subject.client)

    for name, check in (SECTIONS | {"drivers": check_drivers}).items():
        try:
            for finding in check(subject):  # one by one, to keep those before a failure
                report.findings.append((name, finding))
        except Failure as failure:
            report.findings.append((name, Finding(Level.PROBLEM, str(failure))))
    return report
