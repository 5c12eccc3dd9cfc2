"""Pause repairs, and let them go on: end a pause or a quarantine, or reset the breaker."""

from contextlib import suppress
from datetime import datetime, timedelta

from autoheal.budget import breaker, pauses, pools
from autoheal.config.nodes import Nodes
from autoheal.kube import records
from autoheal.kube.errors import ApiError
from autoheal.kube.resources import APPLICATIONS
from autoheal.nodes.effects.listing import get_node, list_nodes
from autoheal.nodes.forecast import awaits_resumption
from autoheal.nodes.recorded import kept_out
from autoheal.operations.cluster import Cluster, Tell, edit_spec
from autoheal.records.app_incident import Suspension
from autoheal.records.base import Signed
from autoheal.records.budget import BreakerState, HealBudget, Pause, TargetPause
from autoheal.records.incident import NodeIncident, Resumption
from autoheal.records.targets import Target


def pause(cluster: Cluster, target: Target | None, length: timedelta | None, reason: str, tell: Tell) -> None:
    """Pause one target, or everything. Without a length, the pause lasts until it is resumed."""
    now = cluster.now()
    new = Pause(at=now, until=now + length if length else None, by=cluster.user, reason=reason)
    if target:
        if target.kind == "node":
            get_node(cluster.client, target.name, Nodes())  # a mistyped name must not look like a pause
        new = TargetPause(**dict(new), target=str(target))
    cluster.budget.update(lambda budget: pauses.pause(budget, new, now))
    tell(pauses.describe(str(target or ""), new))
    with suppress(ApiError):  # the pause is stored, even if this person may read only the budget
        if target and (doubt := _why_it_holds_nothing(target, cluster)):
            tell(f"warning: {doubt}.")


def _why_it_holds_nothing(target: Target, cluster: Cluster) -> str:
    if (kind := target.kind) in ("pool", "zone"):
        nodes = list_nodes(cluster.client, cluster.leader.node_config)
        known = sorted({node.pool if kind == "pool" else node.zone for node in nodes} - {""})
        if target.name not in known:
            return f"no node is in {kind} {target.name} now. The {kind}s are: {', '.join(known) or 'none'}"
    if target.kind == "app" and cluster.leader.status:
        apps, namespace, name = cluster.leader.status.apps, target.namespace, target.name
        if not apps.enabled:
            return "the controller has apps.enabled: false, so Argo CD goes on healing"
        if namespace not in apps.namespaces:
            return f"apps.namespaces does not name {namespace}, so Argo CD goes on healing"
        if not apps.remote and not cluster.client.find(APPLICATIONS.path(name, namespace)):
            return f"there is no Application {name} in namespace {namespace} now"
    return ""


def resume(cluster: Cluster, target: Target | None, reason: str, tell: Tell) -> None:
    """End a person's pause. Also release a pool, an app or a node that autoheal has stopped."""
    name, now, signed = str(target or ""), cluster.now(), cluster.signed(reason)

    def resumed(budget: HealBudget) -> HealBudget:
        if target and target.kind == "pool" and pools.find(budget.status, target.name).stopped_at:
            budget = budget.with_account(pools.resume(budget.status, target.name, now), dry_run=False)
        elif not pauses.is_paused(budget.spec, name, now):
            return budget
        return pauses.resume(budget, name, now, signed)

    app_resumed = target and target.kind == "app" and _resume_app(cluster, target, now, signed)
    before = cluster.budget.current()
    after = cluster.budget.update(resumed)
    what = name or "all repairs"
    was_paused = bool(app_resumed) or resumed(before) != before
    if was_paused:
        tell(f"Resumed {what}.")
    released = False
    if target and target.kind == "node":
        try:
            released = _resume_node(cluster, target, Resumption(**dict(signed), at=now), tell)
        except ApiError as error:
            if not (was_paused and error.status == 403):  # a pause needs only the right to the budget
                raise
            tell(f"warning: a quarantine, if it has one, is not ended: {error}")
    if not (was_paused or released):
        tell(f"There was no pause of {what}.")
    left = [each.target for each in after.spec.paused_targets if pauses.in_force(each, now)]
    left += ["all repairs"] if pauses.is_paused(after.spec, "", now) else []
    left += [f"pool/{pool.name}" for pool in after.status.pools if pool.stopped_at]
    if left:
        tell(f"Still paused or stopped: {', '.join(left)}.")


def _resume_node(cluster: Cluster, node: Target, resumption: Resumption, tell: Tell) -> bool:
    """End a quarantine, or ask for a test that gave no verdict again. Return False if there is neither.

    No other incident gets a resumption, because each one restarts the count of repeatLimit.
    """
    incidents = cluster.incidents_of(node.name)
    found = next((it for it in incidents.view().items if kept_out(it)), None)
    if found is None:
        return False
    before = found

    def resumed(latest: NodeIncident) -> NodeIncident:
        nonlocal before
        before, spec = latest, latest.spec.replace(resumption=resumption)
        return latest.replace(spec=spec) if awaits_resumption(latest) else latest

    records.update(incidents, lambda: incidents.get(found.name) or found, resumed)
    if not awaits_resumption(before):
        if before.awaits_replacement:
            tell(f"The replacement of {node} has been requested, and that cannot be taken back.")
        elif kept_out(before):
            tell(f"{node} stays cordoned until it has passed its test: see `autoheal explain {node}`.")
        return False
    if before.quarantine:
        tell(f"Ended the quarantine of {node}, on incident {found.name}.")
        tell("It is uncordoned once it is healthy, and has passed its verifyJob if it has one.")
    else:
        tell(f"The test of {node} runs again, on incident {found.name}. It stays cordoned until it passes.")
    tell("Its earlier repairs no longer count toward repeatLimit.")
    return True


def _resume_app(cluster: Cluster, app: Target, now: datetime, signed: Signed) -> bool:
    """Ask the controller to end its own pause of an app. Return False if there is no such pause."""
    incidents = cluster.open_incidents_of(app)
    paused = [it for it in incidents if it.status.paused_at or it.status.self_heal is Suspension.REVERTED]
    for incident in paused:
        edit_spec(cluster.app_incidents, incident, resumed_at=now, resumed=signed)
    return bool(paused)


def reset_breaker(cluster: Cluster, reason: str, tell: Tell) -> None:
    signed = cluster.signed(reason)

    def reset(budget: HealBudget) -> HealBudget:
        state = budget.status.breaker
        if state.state is BreakerState.CLOSED and not state.failures:
            return budget
        return budget.with_account(breaker.reset(budget.status, cluster.now(), signed), dry_run=False)

    was = cluster.budget.current().status.breaker.state
    cluster.budget.update(reset)
    tell(f"The breaker was {was}, and is now Closed with no failures counted.")
