"""Ask the controller to close an incident."""

from autoheal.clock import utc_now
from autoheal.errors import Failure
from autoheal.nodes.recorded import kept_out
from autoheal.operations.cluster import Cluster, Tell, edit_spec
from autoheal.records.incident import Dismissal, Phase
from autoheal.records.targets import Target


def dismiss(cluster: Cluster, target: Target, reason: str, tell: Tell) -> None:
    dismiss_target = _dismiss_app if target.kind == "app" else _dismiss_nodes
    dismiss_target(cluster, target, Dismissal(by=cluster.user, reason=reason, at=utc_now()), tell)


def _dismiss_app(cluster: Cluster, target: Target, dismissal: Dismissal, tell: Tell) -> None:
    found = cluster.open_incidents_of(target)
    if not found:
        raise Failure(f"{target} has no open incident: see `autoheal status`")
    for incident in found:
        edit_spec(cluster.app_incidents, incident, dismissal=dismissal)
    tell(f"Dismissed {', '.join(incident.name for incident in found)}.")
    tell(f"Its heals resume, and its failure count is reset. `autoheal pause {target}` holds them.")


def _dismiss_nodes(cluster: Cluster, target: Target, dismissal: Dismissal, tell: Tell) -> None:
    """Dismiss the open incident of a node, or the failed incidents of a pool."""
    incidents = (cluster.incidents_of if target.kind == "node" else cluster.failed_incidents_of)(target.name)
    found = [each for each in incidents.view().items if each.is_open]
    # A successor with the same name can have an incident too. Then the person means the failed one.
    failed = [each for each in found if each.status.phase is Phase.FAILED]
    chosen = failed or (found if target.kind == "node" else [])
    if not chosen:
        state = "open" if target.kind == "node" else "failed"
        raise Failure(f"{target} has no {state} incident: see `autoheal status`")
    for incident in chosen:
        edit_spec(incidents, incident, dismissal=dismissal)
        tell(f"Dismissed {incident.name}.")
        if why := kept_out(incident):
            tell(
                f"{incident.target} was {why.lower()}, so it stays cordoned, and that cordon is now yours. "
                f"autoheal does not test the node, and holds its repairs until you run "
                f"`kubectl uncordon {incident.spec.node.name}`."
            )
    if not (failed or any(map(kept_out, chosen))):
        tell(f"If the node is still unhealthy, its waits start again. `autoheal pause {target}` holds it.")
