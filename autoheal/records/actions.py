"""The names of the steps. The command line needs them at start, so this imports no heavy library."""

from enum import StrEnum


class Action(StrEnum):
    # In the order of the ladder.
    CORDON = "Cordon"
    FENCE = "Fence"
    REBOOT = "Reboot"
    REPLACE = "Replace"

    @property
    def noun(self) -> str:
        return "replacement" if self is Action.REPLACE else self.lower()

    @property
    def verb(self) -> str:
        """Return what the driver is asked to do to the machine."""
        return "power off" if self is Action.FENCE else self.lower()


MACHINE_ACTIONS = (Action.FENCE, Action.REBOOT, Action.REPLACE)  # those that a driver carries out
