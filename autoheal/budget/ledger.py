"""Count the points that are spent within a sliding window."""

from collections.abc import Sequence
from datetime import datetime

from autoheal.config.budget import Budget
from autoheal.records.budget import Account, Charge, Loop
from autoheal.records.holds import Hold, Reason
from autoheal.wording import count

# Heals that Argo CD has already made are charged whatever is left, and the record must stay small.
APP_CHARGES_KEPT_PAST_SHARE = 200


def is_charged(account: Account, charge_id: str) -> bool:
    return any(charge.id == charge_id for charge in account.ledger)


def refusal(account: Account, rules: Budget, loop: Loop, points: int) -> Hold | None:
    nodes, apps = account.spent.nodes, account.spent.apps
    if _fits(account, rules, loop, points, nodes, apps):
        return None
    until = None
    for charge in account.ledger:  # oldest first, as they will expire
        nodes -= charge.points if charge.loop is Loop.NODES else 0
        apps -= charge.points if charge.loop is Loop.APPS else 0
        if _fits(account, rules, loop, points, nodes, apps):
            until = charge.at + rules.window
            break
    need = f"{'A heal' if loop is Loop.APPS else 'The step'} costs {count(points, 'point')}"
    return Hold(Reason.BUDGET_EXHAUSTED, f"{need}, and the budget has too few left for {loop}.", until)


def _fits(account: Account, rules: Budget, loop: Loop, points: int, nodes: int, apps: int) -> bool:
    share = rules.app_limit(account.limit)
    if loop is Loop.APPS and apps + points > share:
        return False
    return nodes + min(apps, share) + points <= account.limit


def charge(account: Account, rules: Budget, new: Charge) -> Account:
    """Add a charge, unless its id is there already. This does not check that points are left."""
    if is_charged(account, new.id):
        return account
    ledger = [*account.ledger, new]
    of_apps = [each for each in ledger if each.loop is Loop.APPS]
    if len(of_apps) > rules.app_limit(account.limit) + APP_CHARGES_KEPT_PAST_SHARE:
        ledger.remove(of_apps[0])
    return _with_ledger(account, ledger)


def refund(account: Account, charge_id: str) -> Account:
    return _with_ledger(account, [charge for charge in account.ledger if charge.id != charge_id])


def expire(account: Account, rules: Budget, now: datetime) -> Account:
    window_began = now - rules.window
    return _with_ledger(account, [charge for charge in account.ledger if charge.at > window_began])


def _with_ledger(account: Account, ledger: Sequence[Charge]) -> Account:
    """Set the ledger, and add up `spent` again, because a person may have edited the entries."""
    spent = {loop.value: sum([each.points for each in ledger if each.loop is loop]) for loop in Loop}
    return account.replace(ledger=tuple(ledger), spent=account.spent.replace(**spent))
