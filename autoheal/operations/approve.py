"""Approve the step that a node's incident is waiting to take, and never one that the person did not mean."""

from autoheal.errors import Failure
from autoheal.kube import records
from autoheal.nodes.holds.approval import command
from autoheal.operations.cluster import Cluster, Tell
from autoheal.records.actions import Action
from autoheal.records.base import show_time
from autoheal.records.holds import Reason
from autoheal.records.incident import Approval, NodeIncident, Phase
from autoheal.records.targets import Target


def approve(cluster: Cluster, target: Target, wanted: Action | None, reason: str, tell: Tell) -> None:
    incidents = cluster.incidents_of(target.name)
    found, at = _open_incident(incidents.view().items, target), cluster.now()
    action = step_meant(found, wanted)
    approval = Approval(action=action, at=at, by=cluster.user, reason=reason)
    earlier: Approval | None = None

    def approved(latest: NodeIncident) -> NodeIncident:
        nonlocal earlier
        step_meant(latest, action)  # after a conflict, another step may be the next one
        earlier = next((each for each in _in_force(latest) if each.action is action), None)
        others = (each for each in latest.spec.approvals if each.action is not action)
        spec = latest.spec.replace(approvals=(*others, approval))
        return latest if earlier else latest.replace(spec=spec)

    status = records.update(incidents, lambda: incidents.get(found.name) or found, approved).status
    if earlier:
        by = f" by {earlier.by}" if earlier.by else ""
        tell(f"The {action.noun} of {target} was approved already{by}, at {show_time(earlier.at)}.")
        return
    tell(f"Approved the {action.noun} of {target}, on incident {found.name}.")
    if action is Action.REPLACE and status.machine.local_data:
        tell(f"Note that {status.machine.local_data}.")
    if status.phase is Phase.HELD and status.reason != Reason.AWAITING_APPROVAL:
        tell(f"It is still held as {status.reason}: {status.message}")
    elif status.next_action_at and status.next_action_at > at:
        tell(f"It is not due before {show_time(status.next_action_at)}.")


def step_meant(incident: NodeIncident, wanted: Action | None) -> Action:
    """Return the step that the person means, which may have its approval already. Fail if there is doubt."""
    status, target, pending = incident.status, incident.target, incident.status.needs_approval
    given = [each.action for each in _in_force(incident)]
    if wanted and (wanted is pending or wanted in given):
        return wanted
    if pending is None:
        if given and not wanted:
            return given[-1]
        step = wanted.noun if wanted else "next step"
        raise Failure(
            f"the {step} of {target} is not waiting for an approval: see `autoheal explain {target}`"
        )
    others = [each for each in (*status.approvals_asked, *given) if each is not pending]
    is_asked_now = status.reason == Reason.AWAITING_APPROVAL and pending in status.approvals_asked
    if not wanted and (is_asked_now or pending in given or not others):
        return pending
    other = wanted or others[-1]
    state = "was approved already" if other in given else "is not waiting for an approval"
    raise Failure(
        f"the {other.noun} of {target} {state}, and its next step is the {pending.noun}: "
        f"to approve that, run `{' '.join(command(target, pending))}`"
    )


def _in_force(incident: NodeIncident) -> list[Approval]:
    """Leave out an approval that the controller has seen, and asks for again: it was for an earlier fault."""
    status = incident.status
    return [
        it
        for it in incident.spec.approvals
        if not (it.action is status.needs_approval and it.key in status.told)
    ]


def _open_incident(incidents: list[NodeIncident], target: Target) -> NodeIncident:
    found = [each for each in incidents if each.is_open]
    if not found:
        raise Failure(f"{target} has no open incident: see `autoheal status`")
    # A dry run leaves the incident of a real run open, so the newest is the one that is being decided.
    return max(found, key=lambda each: each.status.opened_at)
