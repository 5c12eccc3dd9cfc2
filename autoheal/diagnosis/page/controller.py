"""Tells whether a controller is there to do what the records say will happen."""

from autoheal.diagnosis.snapshot import Snapshot
from autoheal.kube.client import Json


def controller_of(snapshot: Snapshot) -> Json:
    leader = snapshot.leader
    if leader is None:
        return {"state": "unknown"}
    return {"state": "running" if leader.is_running else "stopped", "namespace": leader.namespace}


def records_are_old(snapshot: Snapshot, target: str) -> bool:
    """Tell whether the controller is known to have stopped, or to be unable to see this target."""
    reported = snapshot.leader and snapshot.leader.status
    is_blind = reported and (reported.problem or (target.startswith("app/") and reported.apps.problem))
    return snapshot.is_running is False or bool(is_blind)


def keeps_deadlines(snapshot: Snapshot, target: str) -> bool:
    """Tell whether a step is known to come when it is due. Only then is a countdown true."""
    return bool(snapshot.is_running) and not records_are_old(snapshot, target)
