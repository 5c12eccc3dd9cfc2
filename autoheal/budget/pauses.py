"""Keep the pauses that people have asked for."""

from datetime import datetime

from autoheal.records.base import Signed, show_time
from autoheal.records.budget import BudgetSpec, HealBudget, Pause, TargetPause
from autoheal.records.holds import Hold, Reason


def in_force(pause: Pause, now: datetime) -> bool:
    return pause.until is None or now < pause.until


def hold(spec: BudgetSpec, now: datetime, *targets: str) -> Hold | None:
    """Return the hold of the longest pause that covers everything or one of these targets."""
    found: list[tuple[str, Pause]] = [("", spec.pause)] if spec.pause else []
    found += [(p.target, p) for p in spec.paused_targets if p.target in targets]
    found = [(target, pause) for target, pause in found if in_force(pause, now)]
    if not found:
        return None
    target, pause = max(found, key=lambda each: (each[1].until is None, each[1].until or now))
    command = f"autoheal resume {target}".strip()
    return Hold(Reason.PAUSED, f"{describe(target, pause)} `{command}` ends the hold.", pause.until)


def describe(target: str, pause: Pause) -> str:
    until = f" until {show_time(pause.until)}" if pause.until else ""
    return pause.sentence(f"paused {target or 'all repairs'}{until}")


def pause(budget: HealBudget, new: Pause, now: datetime) -> HealBudget:
    target = new.target if isinstance(new, TargetPause) else ""
    spec = _without(budget.spec, target, now)
    spec = spec.replace(paused_targets=(*spec.paused_targets, new)) if target else spec.replace(pause=new)
    return budget.replace(spec=spec, status=budget.status.noted(now, "Paused", describe(target, new), target))


def is_paused(spec: BudgetSpec, target: str, now: datetime) -> bool:
    """Tell whether exactly this target is paused. The empty target means the pause of everything."""
    own = [each for each in spec.paused_targets if each.target == target] if target else [spec.pause]
    return any(each and in_force(each, now) for each in own)


def resume(budget: HealBudget, target: str, now: datetime, signed: Signed) -> HealBudget:
    status = budget.status.noted(
        now, "Resumed", signed.sentence(f"resumed {target or 'all repairs'}"), target
    )
    return budget.replace(spec=_without(budget.spec, target, now), status=status)


def _without(spec: BudgetSpec, target: str, now: datetime) -> BudgetSpec:
    kept = tuple(each for each in spec.paused_targets if each.target != target and in_force(each, now))
    return spec.replace(paused_targets=kept, pause=spec.pause if target else None)
