"""Check a machine again just before acting, because the decision used a description some seconds old."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from autoheal.plugin import Driver, Machine, MachineState, Refused, Rejected, Request


@contextmanager
def only_reading() -> Iterator[None]:
    """Turn any failure inside the block into a retryable Rejected, because the action was not sent yet."""
    try:
        yield
    except Exception as error:
        retry_after = error.retry_after if isinstance(error, Rejected) else None
        raise Rejected(str(error), retryable=True, retry_after=retry_after) from error


def recheck(driver: Driver, request: Request, action: Literal["power off", "reboot", "replace"]) -> Machine:
    """Describe the machine again. Raise Rejected unless it is the same one and still allows the action."""
    with only_reading():
        machine = driver.describe(request.node)
    if machine is None or machine.state is MachineState.GONE or machine.id != request.machine.id:
        raise Rejected(f"machine {request.machine.id} no longer belongs to this node", retryable=True)
    require_undisturbed(request, machine.state)
    if machine.parked and not request.machine.parked:
        raise Rejected(f"machine {machine.id} has been parked, because {machine.parked}", retryable=True)
    answers = {
        "power off": machine.can_power_off,
        "reboot": machine.can_reboot,
        "replace": machine.can_replace,
    }
    allowed = answers[action]
    if isinstance(allowed, Refused):
        raise Rejected(allowed.reason, retryable=True)
    if not allowed:
        raise Rejected(f"this driver cannot {action} machine {machine.id}")
    if action == "power off" and machine.power_off_destroys and not request.machine.power_off_destroys:
        raise Rejected(
            f"a power-off is no longer harmless, because {machine.power_off_destroys}", retryable=True
        )
    return machine


def require_undisturbed(request: Request, state: MachineState) -> None:
    """Reject the call if the machine has become Busy or Stopped: the controller may want to hold it."""
    if state in (MachineState.BUSY, MachineState.STOPPED) and state is not request.machine.state:
        raise Rejected(f"machine {request.machine.id} has become {state}", retryable=True)
