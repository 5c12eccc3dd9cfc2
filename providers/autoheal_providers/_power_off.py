"""Say what a power-off would destroy. A driver that cannot find out says that it may destroy."""

from collections.abc import Callable
from dataclasses import replace

from autoheal.plugin import Machine, MachineState, OutcomeUnknown, Refused, Rejected


def with_losses(machine: Machine, *look_ups: Callable[[], str]) -> Machine:
    """Add the first loss that a look-up names. They are made only for a machine that would be powered off."""
    if not machine.can_power_off or machine.state is MachineState.STOPPED:
        return machine
    loss = next(filter(None, (look_up() for look_up in look_ups)), "")
    if loss and isinstance(machine.can_replace, Refused):  # what forbids a replacement forbids this too
        machine = replace(machine, can_power_off=Refused(f"{machine.can_replace.reason}, and {loss}"))
    return replace(machine, power_off_destroys=loss)


def or_assumed(look_up: Callable[[], str], doubt: str, right: str) -> str:
    """Return the look-up's answer, or the doubt if it fails. Raising would hold the reboot too."""
    try:
        return look_up()
    except (Rejected, OutcomeUnknown) as error:
        if isinstance(error, Rejected) and error.retry_after:  # the true answer comes after that wait
            raise
        return f"{doubt} (the look-up needs {right}, and failed: {str(error).rstrip('.')})"
