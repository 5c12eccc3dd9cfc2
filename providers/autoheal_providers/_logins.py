"""Keep a refused login from being sent again, because a BMC locks the account after a few failures.

The wait is kept here, and is no `retry_after`: the controller goes on asking, so a new secret is seen.
"""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from threading import Lock

from autoheal.plugin import Rejected

WAIT_HOURS = 1


class LoginRefused(Rejected):
    """The device has said that the name or the password is wrong."""


@dataclass(frozen=True, kw_only=True)
class Login:
    account: Hashable  # the device and the user's name
    files: tuple[Path, ...]
    secrets: Sequence[str] = field(repr=False)  # as they are now


@dataclass
class _History:
    login: Login
    has_worked: bool = False
    refusal: str = ""
    refused_until: float = 0
    turn: Lock = field(default_factory=Lock)


class Logins:
    def __init__(self, timeout: timedelta) -> None:
        self._timeout = timeout
        self._histories: dict[Hashable, _History] = {}
        self._lock = Lock()

    @contextmanager
    def using(self, login: Login) -> Iterator[None]:
        """Run the block, unless one with the same login has lately raised LoginRefused."""
        history = self._history_of(login)
        with ExitStack() as stack:
            if not history.has_worked:  # the nodes of one device could use up its tries all at once
                if not history.turn.acquire(timeout=self._timeout.total_seconds()):
                    raise Rejected(
                        "the device has not yet answered the login for another call", retryable=True
                    )
                stack.callback(history.turn.release)
            if time.monotonic() < history.refused_until:
                raise Rejected(history.refusal, retryable=True)
            if history.has_worked:  # it did while we waited, so the others need not wait for us
                stack.close()
            try:
                yield
            except LoginRefused as error:
                history.refusal = f"{str(error).rstrip('.')}. {_advice(login)}"
                history.refused_until = time.monotonic() + WAIT_HOURS * 3600
                history.has_worked = False
                raise Rejected(history.refusal, retryable=True) from None
            history.has_worked = time.monotonic() >= history.refused_until

    def _history_of(self, login: Login) -> _History:
        key = login.account, login.files
        with self._lock:
            if key not in self._histories or self._histories[key].login != login:
                self._histories[key] = _History(login)
            return self._histories[key]


def _advice(login: Login) -> str:
    events = [*(f"{file} changes" for file in login.files), "autoheal restarts"]
    return (
        f"So that the account is not locked, this login is tried again only after {WAIT_HOURS}h, "
        f"or at once when {' or '.join(events)}"
    )
