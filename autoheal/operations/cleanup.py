"""Undo all that autoheal has done to Nodes and Applications, and end its Jobs. The records stay."""

from functools import partial
from pathlib import Path

from autoheal.apps.cleanup import Released, release_apps
from autoheal.budget.store import BudgetStore
from autoheal.config.model import Config
from autoheal.config.nodes import Nodes
from autoheal.diagnosis.snapshot import read_abridged_history, read_open
from autoheal.errors import BadInput, Failure
from autoheal.kube.cache import Cache
from autoheal.kube.client import Client, Json
from autoheal.kube.connect import connect
from autoheal.kube.errors import ApiError, retry_on_conflict, unless_missing
from autoheal.kube.resources import JOBS, LEASES, NODES
from autoheal.nodes.effects import jobs
from autoheal.nodes.effects.job_template import OUR_JOB
from autoheal.nodes.observe import own_marks
from autoheal.nodes.observe.node import Node, parse_node
from autoheal.nodes.observe.owed_test import PASSED
from autoheal.nodes.observe.schema import NodePage
from autoheal.nodes.steps import evacuation
from autoheal.operations.cluster import Tell
from autoheal.operations.takeover import Takeover
from autoheal.records.actions import Action
from autoheal.records.incident import NodeIncident
from autoheal.records.leader import LEASE_NAME
from autoheal.records.progress import VERIFY

EVERY_NAMESPACE = ("",)


def clean_up(client: Client, namespace: str | None, config: Config | None, *, say: Tell, tell: Tell) -> None:
    """Take the Lease, end our Jobs, remove our marks and turn selfHeal back on. No failure stops the rest.

    `say` receives what was done and what is left to do. `tell` receives the progress.
    """
    remote = _argo_cluster(config)
    takeover = Takeover(client, _lease_namespace(client, namespace), tell)
    with takeover.held() as holds:
        client = client.leader_guarded(holds)
        problems = _end_jobs(client, config, say) + _unmark_nodes(client, say)
        released = _release_apps(client, remote and remote.leader_guarded(holds), config)
        for target in released.returned:
            say(f"{target}: selfHeal is on again")
        for target in released.not_covered:
            say(
                f"{target}: is marked as paused, but the config does not cover it: "
                "unless another installation does, set its selfHeal to true"
            )
        for target in released.managed:
            say(f"{target}: is Managed, so nothing will heal it: set its selfHeal to true")
        for incident in unless_missing(partial(read_open, client, NodeIncident)) or ():
            if not incident.spec.dry_run and (left := _left_to_do(incident)):
                say(f"{incident.target}: {left}")
    if problems := problems + released.problems:
        raise Failure("\n".join(["not all could be undone:", *problems]))
    tell(f"Done. A controller that is still installed goes back to work in {takeover.seconds_held}s.")


def _real_incidents(client: Client) -> list[NodeIncident]:
    stored = unless_missing(partial(read_abridged_history, client, NodeIncident)) or ()
    return [each for each in stored if not each.spec.dry_run]


def _end_jobs(client: Client, config: Config | None, say: Tell) -> list[str]:
    """Delete our Jobs that still run. A finished one stays, because its log may be evidence."""
    try:
        steps = (step for each in _real_incidents(client) for step in each.status.steps.values())
        recorded = {step.job.namespace for step in steps if step.job and not step.job.outcome}
    except ApiError as error:
        return [str(error)]
    problems = []
    for namespace in sorted(recorded.union((config.jobs.namespace,) if config else EVERY_NAMESPACE)):
        try:
            ours = list(client.items(JOBS.path(namespace=namespace), {"labelSelector": OUR_JOB}))
        except ApiError as error:
            # The chart grants no right to Jobs if the config has none, or if their namespace is gone.
            if error.status != 403 or namespace in recorded:
                problems.append(f"a Job may still run: {error}")
            continue
        for job in (each["metadata"] for each in ours if _is_running(each)):
            target = f"job/{job['namespace']}/{job['name']}"
            try:
                jobs.delete(client, job["namespace"], job["name"])
                say(f"{target}: ended")
            except ApiError as error:
                problems.append(f"{target}: {error}")
    return problems


def _is_running(job: Json) -> bool:
    conditions = job.get("status", {}).get("conditions", ())
    return not any(it["type"] in ("Complete", "Failed") and it["status"] == "True" for it in conditions)


def _left_to_do(incident: NodeIncident) -> str:
    if incident.status.requested(Action.REPLACE):
        return "its replacement is unfinished: check that a new node joins"
    if left_off := evacuation.describe_left_off(incident.status):
        return left_off
    if incident.quarantine:
        return f"it was quarantined, because {incident.quarantine.cause}: cordon it to keep work off it"
    test = incident.status.progress(VERIFY).job
    return "it has not passed its test" if test and test.outcome not in PASSED else ""


def _lease_namespace(client: Client, given: str | None) -> str:
    budget = unless_missing(partial(BudgetStore.read, client))  # the CRDs may be deleted already
    recorded = budget.current().status.lease_namespace if budget else ""
    if given and recorded and given != recorded and not client.find(LEASES.path(LEASE_NAME, given)):
        raise BadInput(
            f"the controller keeps its Lease in namespace {recorded}: pass -n {recorded}, or no -n"
        )
    return given or recorded or client.namespace


def _unmark_nodes(client: Client, say: Tell) -> list[str]:
    nodes = Cache(client, NODES, partial(parse_node, config=Nodes()), schema=NodePage)
    nodes.relist()
    problems = []
    for node in filter(own_marks.has_our_marks, nodes.view().items):
        try:
            retry_on_conflict(partial(_unmark, nodes, node.name))
            undone = {"out-of-service taint removed": node.has_our_taint, "uncordoned": node.cordoned_by_us}
            done = ", ".join(what for what, applies in undone.items() if applies)
            say(f"node/{node.name}: {done or 'annotations removed'}")
        except ApiError as error:
            problems.append(f"node/{node.name}: {error}")
    return problems


def _unmark(nodes: Cache[Node], name: str) -> None:
    if (node := nodes.get(name)) and (patch := own_marks.undo(node)):
        nodes.patch(name, patch)  # after a conflict, this reads the Node again for the next try


def _argo_cluster(config: Config | None) -> Client | None:
    """Connect to a remote Argo CD. With apps off, do so if the file exists: an app may still be paused."""
    if config and config.apps.kubeconfig and (config.apps.enabled or Path(config.apps.kubeconfig).is_file()):
        return connect(config.apps.kubeconfig)
    return None


def _release_apps(client: Client, remote: Client | None, config: Config | None) -> Released:
    if config is None:
        return release_apps(client, remote, EVERY_NAMESPACE)
    out_of_reach = config.apps.kubeconfig and not remote
    return release_apps(client, remote, () if out_of_reach else config.apps.namespaces, config.apps)
