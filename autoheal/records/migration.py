"""Brings a NodeIncident that 0.1 has written into today's shape. No other code knows the old one.

0.1 keeps the fields that it does not know. So after a rollback, or after a command of 0.1, a record has both
shapes. Then each old field that says something wins, because it was written later.
"""

from copy import deepcopy
from datetime import timedelta
from typing import Any

from autoheal.records.base import Json, format_time, parse_time

_WRITTEN_BY_OLD = "healthySeconds"  # 0.1 always writes it
_MOVED = {
    "planned": ("others", "planned"),
    "inOutage": ("others", "excused"),
    "markedSince": ("others", "markedSince"),
    "parked": ("machine", "parked"),
    "machineBusySince": ("machine", "busySince"),
}


def migrated(raw: Any) -> Any:
    """Return the record in today's shape. Raise ValueError if its old fields make no sense."""
    if not (
        isinstance(raw, dict) and isinstance(status := raw.get("status"), dict) and _WRITTEN_BY_OLD in status
    ):
        return raw
    status = deepcopy(status)
    try:
        _move_times(status)
        _move_steps(status, raw["spec"])
        _move_cordon(status)
        _move_approvals(status, raw["spec"])
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"its status, in the shape of 0.1, is incomplete or wrong: {error!r}") from None
    for old, (group, name) in _MOVED.items():
        if value := status.pop(old, None):
            status.setdefault(group, {})[name] = value
    status.pop("heldSince", None)  # the timeline has it
    return {**raw, "status": status}


def _later(time: str, seconds: float) -> str:
    return format_time(parse_time(time) + timedelta(seconds=seconds))


def _move_times(status: Json) -> None:
    healthy_since, healthy_seconds = status.pop("healthySince", None), status.pop(_WRITTEN_BY_OLD)
    clocks, carried = status.pop("clocks", ()), status.pop("carriedSeconds", {})
    started_at, ready_until = status.pop("startedAt", None), status.pop("readyUntil", None)
    if "stopwatches" in status and not (healthy_since or healthy_seconds or clocks or started_at):
        return
    began_at = status["unhealthySince"]
    counts_from = _later(began_at, healthy_seconds)

    def stopwatch(since: str) -> Json:
        if not healthy_since:
            return {"runningSince": since}
        counted = (parse_time(healthy_since) - parse_time(since)).total_seconds()
        return {"countedSeconds": max(counted, 0), "stoppedAt": healthy_since}

    faults = {name: {"stoppedAt": began_at, "carriedSeconds": it} for name, it in carried.items()}
    for clock in clocks or [{"name": "Ready"}]:
        since = max(
            _later(counts_from, clock.get("behindSeconds", 0)), started_at or began_at, key=parse_time
        )
        stopped = (
            {key: clock[key] for key in ("stoppedAt", "countedSeconds")} if "stoppedAt" in clock else None
        )
        faults[clock["name"]] = (stopped or stopwatch(since)) | {
            "beganAt": _later(began_at, clock.get("behindSeconds", 0)),
            "carriedSeconds": 0 if started_at else carried.get(clock["name"], 0),
            "conditions": clock.get("conditions", ()),
        }
    status["stopwatches"] = {"node": stopwatch(counts_from), "faults": faults}
    if status.get("fault", {}).get("type") == "Ready":
        status["stopwatches"]["notReadySince"] = ready_until or counts_from
    if started_at:
        status.setdefault("machine", {})["wasStarted"] = True


def _last_call(status: Json, action: str) -> Json:
    calls = (it for it in reversed(status.get("actions", ())) if it["action"] == action)
    return next((each for each in calls if each["outcome"] != "Refused"), {})


def _move_steps(status: Json, spec: Json) -> None:
    steps = status.setdefault("steps", {})
    if fence := status.pop("fence", None):
        call, since = _last_call(status, "Fence"), fence.pop("since")
        if fence.pop("runningAgain", False):
            fence["restartedAt"] = fence.get("endedAt", since)
        request_id = call["requestId"] if call.get("requestedAt") == since else ""
        if fence.pop("toldLeftOff", False):
            status["told"] = [*status.get("told", ()), f"MachineLeftOff/{call.get('requestId')}"]
        steps["Fence"] = {**fence, "startedAt": since, "requestId": request_id}
    _move_replacement(status, spec)
    preparation = status.get("preparation") or {}
    if preparation:
        steps.setdefault(preparation["action"], {})["preparingSince"] = preparation["since"]
    if began_at := preparation.get("drainBeganAt"):
        is_blocked = status.get("reason") == "DrainBlocked"
        steps["Evictions"] = {
            "startedAt": began_at,
            "pods": preparation.get("pods", ()),
            "isBlocked": is_blocked,
        }
    if spared := status.pop("drainBlockedBy", ""):
        steps.setdefault("Evictions", {})["spared"] = spared


def _move_replacement(status: Json, spec: Json) -> None:
    successor, failed_at = status.pop("successor", None), status.pop("failedAt", None)
    pool_failure, call = status.pop("poolFailure", ""), _last_call(status, "Replace")
    if not (successor or failed_at or pool_failure):
        progress: Json = {}  # the lifecycle starts it from the call
    else:
        progress = status["steps"].setdefault("Replace", {})
    if call:
        progress |= {"startedAt": call["requestedAt"], "requestId": call["requestId"]}
        progress["countedAgainstPool"] = pool_failure == call["requestId"]
    if call and "newestNodeCreated" not in call and not spec.get("dryRun"):
        # The first release stored no such time, and took a new boot ID for a new machine.
        call["newestNodeCreated"] = _later(call["requestedAt"], -1)
        if successor and successor["uid"] == spec["node"]["uid"] and "closedAt" not in status:
            successor = None
    if successor:
        progress["successor"] = successor
    if failed_at:
        reason = status["reason"] if status["phase"] == "Failed" else "ReplaceTimeout"
        causes = [it["message"] for it in status.get("timeline", ()) if it["event"] == "RepairFailed"]
        progress["failure"] = {"reason": reason, "cause": "".join(causes[-1:]), "at": failed_at}


def _move_cordon(status: Json) -> None:
    """Gather the three places that told why the node was cordoned, or down."""
    cordon, preparation = status.pop("cordon", None), status.pop("preparation", None)
    if "outOfService" in status and not (cordon or preparation):
        return
    causes = []  # each step, when it came, and whether the node was Ready
    if cordon:
        status["steps"]["Cordon"] = {"startedAt": cordon["at"], "endedAt": cordon["at"]}
        causes += [] if cordon.get("uncordoned") else [("Cordon", cordon["at"], cordon.get("wasReady"))]
    if preparation and (preparation.get("wasReady") or preparation["action"] in ("Cordon", "Replace")):
        causes.append((preparation["action"], preparation["since"], preparation.get("wasReady")))
    for call in status.get("actions", ()):
        was_ready = any((it["type"], it["status"]) == ("Ready", "True") for it in call.get("conditions", ()))
        if (call.get("cordoned") or was_ready) and not call.get("uncordoned"):
            causes.append((call["action"], call["requestedAt"], was_ready))
    if causes and "closedAt" not in status:
        status["outOfService"] = {
            "since": min((at for _, at, _ in causes), key=parse_time),
            "steps": sorted({step for step, _, _ in causes}),
            "takesSlot": any(was_ready for _, _, was_ready in causes),
        }


def _move_approvals(status: Json, spec: Json) -> None:
    asked, seen = status.pop("approvalsAsked", ()), status.pop("approvalsSeen", ())
    keys = [f"AwaitingApproval/{action}/{status['unhealthySince']}" for action in asked]
    keys += [
        f"Approved/{it['action']}/{it['at']}" for it in spec.get("approvals", ()) if it["action"] in seen
    ]
    if keys:
        status["told"] = [*status.get("told", ()), *keys]
