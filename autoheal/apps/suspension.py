"""Switches an Observed app's selfHeal off and back on. Each change is recorded first, and then patched."""

from datetime import datetime, timedelta

from autoheal.apps.argocd.app import App
from autoheal.apps.argocd.parents import remedy
from autoheal.apps.decision import Decision, PatchKind
from autoheal.records.app_incident import AppEvent, AppIncidentStatus, Mode, Suspension
from autoheal.records.base import with_entry

# An ApplicationSet or a parent app that undoes a suspension mostly does so within a few seconds.
WAIT_FOR_REVERT = timedelta(seconds=10)


def suspend(decision: Decision, app: App) -> Decision:
    """Switch selfHeal off, but not again after a revert: we would only be fighting the app's parent."""
    state = decision.status.self_heal
    if state is Suspension.RETURNING and not app.self_heal:
        return request_patch(decision, PatchKind.RESTORE)
    if decision.dry_run or state in (Suspension.TAKEN, Suspension.REVERTED):
        return decision
    if state is not Suspension.TAKING:
        decision = decision.with_status(self_heal=Suspension.TAKING, annotated=app.annotated)
    return request_patch(decision, PatchKind.SUSPEND)


def restore(decision: Decision) -> Decision:
    """Switch selfHeal back on, if we switched it off."""
    if not decision.status.owes_self_heal:
        return decision
    return request_patch(decision.with_status(self_heal=Suspension.RETURNING), PatchKind.RESTORE)


def request_patch(decision: Decision, kind: PatchKind) -> Decision:
    """Ask for a patch, or wait if the same patch has just been refused."""
    result = decision.patch_result
    is_same = result and (result.kind is kind or (result.kind, kind) == (PatchKind.HEAL, PatchKind.REHEARSE))
    if result and is_same and (due := result.retry_at(decision.now)):
        return decision.with_requeue(due)
    return decision.replace(patch=kind)


def record_patch_result(decision: Decision) -> Decision:
    """Record the result of the last patch."""
    result, status = decision.patch_result, decision.status
    if result is None:
        return decision
    if result.error:
        # While selfHeal cannot be switched off, Argo CD's heals come between the refusals.
        repeated = result.kind is PatchKind.SUSPEND and status.has_entry_since_stop(AppEvent.PATCH_REFUSED)
        last = next(each for each in reversed(status.timeline) if each.event != AppEvent.HEAL_WITHDRAWN)
        if repeated or last.event == AppEvent.PATCH_REFUSED:
            return decision
        return decision.with_entry(AppEvent.PATCH_REFUSED, result.error)
    if result.kind is PatchKind.SUSPEND and status.self_heal is Suspension.TAKING:
        if not result.applied:
            return decision.with_status(self_heal=None)
        decision = decision.with_status(self_heal=Suspension.TAKEN)
        return decision.with_entry(AppEvent.SELF_HEAL_TAKEN, "selfHeal is off. New commits still deploy.")
    if result.kind is PatchKind.RESTORE and status.self_heal is Suspension.RETURNING:
        status = after_restore(status, decision.now, switched_on=result.applied)
        return decision.replace(incident=decision.incident.replace(status=status))
    return decision


def after_restore(status: AppIncidentStatus, now: datetime, *, switched_on: bool) -> AppIncidentStatus:
    """Return the status with its suspension ended."""
    timeline = with_entry(status.timeline, now, AppEvent.SELF_HEAL_RETURNED, "selfHeal is on again.")
    return status.replace(self_heal=None, timeline=timeline if switched_on else status.timeline)


def mode_of(decision: Decision, app: App) -> Mode | None:
    """Return the mode that the app would have if we had not switched its selfHeal off."""
    if not decision.status.owes_self_heal or not app.eligible or app.self_heal:
        return app.mode
    return Mode.MANAGED if app.annotated and not decision.status.annotated else Mode.OBSERVED


def notice_revert(decision: Decision, app: App) -> Decision:
    """Record that someone else has switched selfHeal back on."""
    if decision.status.self_heal is Suspension.TAKEN and app.self_heal:
        decision = decision.with_status(self_heal=Suspension.REVERTED)
        return decision.with_entry(AppEvent.PAUSE_REVERTED, explain_revert(app))
    # Making the app Managed is one of the remedies that we suggest.
    return forget_revert(decision) if decision.status.mode is Mode.MANAGED else decision


def forget_revert(decision: Decision) -> Decision:
    """Allow one more suspension, because the app's parent may have been corrected."""
    return (
        decision.with_status(self_heal=None) if decision.status.self_heal is Suspension.REVERTED else decision
    )


def explain_revert(app: App) -> str:
    undone = "autoheal switched selfHeal off, but something switched it back on, so Argo CD goes on healing."
    return f"{undone} {remedy(app.parent)}"


def announce_stop(decision: Decision) -> Decision:
    """Write AppPaused or AppHeld on the timeline, once for each pause or hold, when heals have stopped."""
    status, event = decision.status, decision.status.stop_event
    if not event or status.has_entry_since_stop(event):
        return decision
    # After the clock was set back, the entry would look older than the stop, and be written again.
    if decision.now < (stopped_at := status.paused_at or status.held_since or decision.now):
        return decision.with_requeue(stopped_at)
    if status.mode is Mode.OBSERVED and not decision.dry_run:
        if status.self_heal is not Suspension.TAKEN:
            return decision
        suspended_at = [each.at for each in status.timeline if each.event == AppEvent.SELF_HEAL_TAKEN]
        if suspended_at and decision.now < (due := suspended_at[-1] + WAIT_FOR_REVERT):
            return decision.with_requeue(due)
    cause = f"{status.reason}: " if event is AppEvent.APP_HELD else ""
    return decision.with_entry(event, cause + status.message)
