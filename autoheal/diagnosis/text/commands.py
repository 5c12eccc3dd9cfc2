"""Sends each command that is shown to the cluster that it is about."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from autoheal.diagnosis.text.sections import Command, Section

QUOTED_COMMAND = re.compile(r"`((?:autoheal|kubectl|env) [^`]+)`")
_WITHOUT_A_CLUSTER = ("crds", "demo", "replay", "sandbox")


def flagged(command: str, flags: Sequence[str]) -> str:
    """Add those of --kubeconfig, --context and --namespace, each with its value, that the command takes."""
    program, _, rest = command.partition(" ")
    verb = rest.partition(" ")[0]
    if program not in ("autoheal", "kubectl") or (program == "autoheal" and verb in _WITHOUT_A_CLUSTER):
        return command
    values = dict(zip(flags[::2], flags[1::2], strict=True))
    if program == "kubectl" or verb == "trace":  # there it is an object's namespace, not autoheal's
        values.pop("--namespace", None)
    start = [program]
    if os.pathsep in values.get("--kubeconfig", ""):  # kubectl's flag takes only one file
        start = ["env", f"KUBECONFIG={values.pop('--kubeconfig')}", program]
    added = shlex.join(chain.from_iterable(values.items()))
    # kubectl's come first, because what follows its `--` belongs to another program.
    parts = (added, rest) if program == "kubectl" else (rest, added)
    return " ".join(filter(None, (shlex.join(start), *parts)))


def flagged_message(message: str, flags: Sequence[str]) -> str:
    """Add the flags to each command that the message has in backticks."""

    def pipeline(found: re.Match[str]) -> str:
        return "`" + " | ".join(flagged(each, flags) for each in found[1].split(" | ")) + "`"

    return QUOTED_COMMAND.sub(pipeline, message)


def flagged_sections(sections: Iterable[Section], flags: Sequence[str]) -> list[Section]:
    """Add the flags in all messages. A `Command` has them already."""
    return [
        replace(
            section,
            rows=[
                row if isinstance(row, Command) else tuple(flagged_message(cell, flags) for cell in row)
                for row in section.rows
            ],
        )
        for section in sections
    ]
