"""Run a program with a time limit, and leave none of its processes behind."""

import os
import signal
import subprocess
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from threading import Thread

from autoheal.plugin import OutcomeUnknown, Rejected

_KEPT_LINES = 2000
_LONGEST_LINE = 4096


@dataclass(frozen=True)
class Finished:
    code: int
    lines: list[str]  # the last ones of both output streams


def run_program(path: str, stdin: str, environment: Mapping[str, str], timeout: timedelta) -> Finished:
    """Run a program without arguments. Raise Rejected if it cannot start, and OutcomeUnknown if it hangs."""
    reading, writing = os.pipe()
    lines: deque[str] = deque(maxlen=_KEPT_LINES)
    reader = Thread(target=_collect, args=(reading, lines), daemon=True)
    reader.start()
    try:
        process = subprocess.Popen(
            [path],
            stdin=subprocess.PIPE,
            stdout=writing,
            stderr=writing,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise Rejected(f"cannot run {path}: {error.strerror}", retryable=True) from None
    finally:
        os.close(writing)
    with process:
        try:
            process.communicate(stdin.encode(), timeout.total_seconds())
        except subprocess.TimeoutExpired:
            seconds = timeout.total_seconds()
            raise OutcomeUnknown(f"{Path(path).name} did not finish in {seconds:g}s, and was ended") from None
        finally:
            _end_with_children(process)  # one that lives on could still cut the power, at any later time
    reader.join(timeout.total_seconds())
    return Finished(process.returncode, list(lines.copy()))


def _collect(descriptor: int, lines: deque[str]) -> None:
    """Read to the end. A line that is too long is left out whole, because a cut could split a secret."""
    with open(descriptor, encoding="utf-8", errors="replace") as output:
        at_start = True
        while piece := output.readline(_LONGEST_LINE):
            at_end = piece.endswith("\n") or len(piece) < _LONGEST_LINE
            if at_start and at_end:
                lines.append(piece.rstrip("\n"))
            at_start = at_end


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    _signal_group(process.pid, signal.SIGSTOP)  # so that it starts no child while we look
    family = _family(process.pid)
    for pid in family:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
    _signal_group(process.pid, signal.SIGKILL)
    process.wait()
    # In its container, autoheal is process 1, so these are now its own children and would stay as zombies.
    for pid in family:
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _family(leader: int) -> list[int]:
    """List the other processes of a session and their descendants, parents first.

    The process group is not enough: an ssh that runs on a terminal has a session of its own.
    """
    children: dict[int, list[int]] = defaultdict(list)
    members: dict[int, int] = {}  # each one's parent
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # it has just ended
            pid, fields = int(folder.name), (folder / "stat").read_bytes().rpartition(b")")[2].split()
            parent, _, session = map(int, fields[1:4])
            children[parent].append(pid)
            if session == leader:
                members[pid] = parent
    family = [pid for pid, parent in members.items() if parent not in members]
    for pid in family:
        family.extend(children.pop(pid, ()))
    return [pid for pid in family if pid != leader]
