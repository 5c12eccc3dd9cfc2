"""Talk to a ClusterLabs fence agent: options go in on standard input, and an exit code comes out."""

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from threading import Semaphore
from xml.etree import ElementTree

from autoheal.plugin import OutcomeUnknown, Rejected
from autoheal_providers._fence_kinds import Kind
from autoheal_providers._fence_output import cause_in, is_login_refused
from autoheal_providers._fence_settings import by_canonical_name, canonical, plugs_of
from autoheal_providers._logins import Login, LoginRefused, Logins
from autoheal_providers._program import Finished, run_program

# Each agent is a Python process, so one for each node of a dead rack would fill the pod's memory.
# Actions do not count: the budget keeps them few, and a power-on must never wait.
MOST_LOOK_UPS = 8
_look_ups = Semaphore(MOST_LOOK_UPS)

_EXIT_OFF = 2
_SAYS_OFF = "Status: OFF"
_SAYS_SWITCHED_OFF = "Success: Powered OFF"
_SAYS_STILL_ON = "Timed out waiting to power OFF"
_POLL_SECONDS = 2
_VM_ID = re.compile(r"'vm': '([^']+)'")
# The rest of our environment can hold the secrets of other drivers.
_INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|TZ|SSL_CERT_(FILE|DIR)|(CURL|REQUESTS)_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
)
_IPMITOOL = Path(__file__).with_name("_ipmitool.sh")


@dataclass(frozen=True, repr=False)
class Target:
    """A Target holds all the options for one machine."""

    options: Mapping[str, str]
    secrets: Sequence[str] = ()
    secret_files: tuple[Path, ...] = ()

    @property
    def login(self) -> Login:
        """Return the login, which all the machines of one device share."""
        named = by_canonical_name(self.options)
        host = named.get("plug") if "port_as_ip" in named else named.get("ip") or named.get("auth_url")
        # Where the options name no host, any of them may pick the device.
        device = host or frozenset(each for each in named.items() if each[1] not in self.secrets)
        account = device, named.get("ipport"), named.get("username")
        return Login(account=account, files=self.secret_files, secrets=self.secrets)

    def each_plug(self) -> list["Target"]:
        """Split it up, because some agents that are given several plugs read and switch only the first."""
        names = [name for name in self.options if canonical(name) == "plug"]  # a script may know only `port`
        each = ({**self.options, **dict.fromkeys(names, plug)} for plug in plugs_of(self.options))
        return [replace(self, options=options) for options in each] or [self]


@dataclass(frozen=True)
class Metadata:
    actions: frozenset[str]
    defaults: Mapping[str, str]  # for each of its options; "" if it has none
    plug_is_ip: bool


class Agent:
    def __init__(self, name: str, timeout: timedelta, kind: Kind) -> None:
        path = shutil.which(name)
        if path is None:
            raise Rejected(f"there is no {name} on the PATH: build the image with FENCE_PACKAGES set")
        self._name, self._path, self._timeout, self._kind = name, path, timeout, kind
        self._logins = Logins(timeout)
        self.metadata = self._read_metadata()

    def is_on(self, target: Target) -> bool:
        """Tell whether any of its plugs is on."""
        with self._logins.using(target.login):
            return any(self._plug_is_on(plug) for plug in target.each_plug())

    def send(self, action: str, target: Target) -> bool:
        """Run an action once for each plug, also after a failure. Tell whether each went from on to off.

        A failure is no refusal: a wrong login and a lost answer both exit with 1.
        """
        finished: list[Finished] = []
        errors: list[Exception] = []
        for plug in target.each_plug():
            try:
                # By default, an agent repeats a cycle or a power-on. On some devices that presses the button.
                finished.append(done := self._run(action, plug, retry_on="0"))
                if done.code != 0:
                    raise OutcomeUnknown(self._failure(action, done, plug))
            except (OutcomeUnknown, Rejected) as error:
                errors.append(error)
        if errors:
            nothing_ran = not finished and all(isinstance(error, Rejected) for error in errors)
            raise errors[0] if nothing_ran else OutcomeUnknown(str(errors[0]))
        return all(_SAYS_SWITCHED_OFF in done.lines for done in finished)

    def await_late_off(self, target: Target, failure: OutcomeUnknown) -> None:
        """Give a power-off that the agent has sent, and stopped waiting for, another `timeout` to happen."""
        deadline = time.monotonic() + self._timeout.total_seconds()
        while _SAYS_STILL_ON in str(failure) and time.monotonic() < deadline:
            with suppress(OutcomeUnknown, Rejected):  # some agents fail while the machine is stopping
                if not self.is_on(target):
                    return
            time.sleep(_POLL_SECONDS)

    def _read_metadata(self) -> Metadata | None:
        """Return what the agent says of itself, or None if it says nothing. This reaches no device."""
        with suppress(OutcomeUnknown, ElementTree.ParseError):
            output = "\n".join(self._start({"action": "metadata"}, {}).lines)
            if document := re.search(r"<resource-agent\b.*</resource-agent>", output, re.DOTALL):
                root = ElementTree.fromstring(document[0])
                return Metadata(
                    actions=frozenset(each.get("name", "") for each in root.iter("action")),
                    defaults={
                        canonical(each.get("name", "")): next(
                            (content.get("default", "") for content in each.iter("content")), ""
                        )
                        for each in root.iter("parameter")
                    },
                    plug_is_ip="--port-as-ip" in document[0],
                )
        return None

    def _plug_is_on(self, target: Target) -> bool:
        if not _look_ups.acquire(timeout=self._timeout.total_seconds()):
            raise Rejected(f"{self._name} had to wait too long for other look-ups", retryable=True)
        try:
            level = self._kind.verbose_level
            done = self._run("status", target, **({"verbose_level": str(level)} if level else {}))
        finally:
            _look_ups.release()
        # Python, a shell and many option parsers also exit with 2, so the code alone does not mean off.
        says_off = _SAYS_OFF in done.lines
        if done.code != (_EXIT_OFF if says_off else 0):
            failure = LoginRefused if is_login_refused(done.lines) else OutcomeUnknown
            raise failure(self._failure("status", done, target))
        if self._kind.counts_vms and len(vms := sorted(set(_VM_ID.findall("\n".join(done.lines))))) != 1:
            found = (
                f"{' and '.join(vms)}: rename all but one" if vms else "no VM's id: remove the option quiet"
            )
            raise Rejected(f"{self._name} takes the first VM of a name, and for this one it shows {found}")
        return not says_off

    def _run(self, action: str, target: Target, **ours: str) -> Finished:
        options = {**target.options, **ours, "action": action}
        named = by_canonical_name(self.metadata.defaults if self.metadata else {}, options)
        # The agent would give the password to ipmitool as an argument, which any user of the host can read.
        # sudo would drop the environment.
        if (
            not (named.get("ipmitool_path") and named.get("password"))
            or named.get("use_sudo")
            or named.get("sudo")
        ):
            return self._start(options, {})
        if not shutil.which(ipmitool := named["ipmitool_path"]):
            raise Rejected(f"there is no {ipmitool}: add ipmitool to FENCE_PACKAGES", retryable=True)
        options = _without(options, "password", "ipmitool_path") | {"ipmitool_path": str(_IPMITOOL)}
        return self._start(options, {"AUTOHEAL_IPMITOOL": ipmitool, "IPMITOOL_PASSWORD": named["password"]})

    def _start(self, options: Mapping[str, str], variables: Mapping[str, str]) -> Finished:
        stdin = "".join(f"{name}={_quoted(value)}\n" for name, value in options.items())
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        return run_program(self._path, stdin, {**inherited, **variables}, self._timeout)

    def _failure(self, action: str, done: Finished, target: Target) -> str:
        return f"{self._name} {action} exited with {done.code}: {cause_in(done.lines, target.secrets)}"


def _without(options: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in options.items() if canonical(name) not in names}


def _quoted(value: str) -> str:
    """Protect a value from the agent, which removes the spaces at its end and one pair of quotes."""
    return f'"{value}"' if value.endswith((" ", '"')) else value
