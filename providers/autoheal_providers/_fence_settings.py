"""Define the settings of the fence-agents driver, and refuse those that could do harm."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from autoheal_providers._fence_kinds import KINDS, Kind
from autoheal_providers._settings import CamelCase, File, Timeout

# Each name also stands for its variants, such as fence_scsi_check.
_REFUSED_AGENTS = {
    "cuts storage or the network, and leaves the machine running": (
        "aws_vpc_net brocade cisco_mds ifmib mpath sanbox2 scsi"
    ),
    "does not read the machine's power state": (
        "ack_manual compute crosslink dummy evacuate heuristics kdump ovh rcd_serial sbd watchdog"
    ),
    "reports off for a machine that it cannot find or that has an error": "ibmz lpar skalar zvmip",
    "takes the first VM that a search for the name finds": "rhevm",
}
# A reboot through an agent is a stop and a start.
_CLOUD_AGENTS = {
    **{f"fence_{name}": f"the {name} driver" for name in ("aws", "gce")},
    "fence_azure_arm": "the azure driver",
    **dict.fromkeys(("fence_aliyun", "fence_ibm_vpc"), "a webhook"),
}
# Whatever their value: the agents only test whether such an option is there.
_REFUSED_OPTIONS = {
    "missing_as_off": "makes the agent report off for a machine that it cannot find",
    "network_fencing": "makes the agent report off for a machine that only lost its network",
    "baremetalsolution": "makes the agent invent the power state",
    **dict.fromkeys(("action", "option", "retry_on"), "is set by autoheal"),
    **dict.fromkeys(("help", "version"), "makes the agent report success and do nothing"),
}
_OLDER_NAMES = {"ipaddr": "ip", "login": "username", "passwd": "password", "port": "plug"}
_SECRET_OPTION = re.compile(r"passw|secret|token|key|community|_kg$", re.IGNORECASE)


def canonical(option: str) -> str:
    """Return one name for all the spellings that an agent takes for an option."""
    name = option.replace("-", "_")
    return _OLDER_NAMES.get(name, name)


def by_canonical_name(*layers: Mapping[str, str]) -> dict[str, str]:
    """Merge options as an agent does, where the later one wins."""
    return {canonical(name): value for layer in layers for name, value in layer.items()}


def is_secret(option: str) -> bool:
    return bool(_SECRET_OPTION.search(canonical(option)))


def plugs_of(options: Mapping[str, str]) -> list[str]:
    named = by_canonical_name(options)
    plugs = named.get("plug", "").split(named.get("plug_separator") or ",")
    return [plug.strip() for plug in plugs if plug.strip()]


def _usable_names(options: Mapping[str, object]) -> Mapping[str, object]:
    for name, value in options.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name):
            raise ValueError("write each option's name as in the agent's manual, with no dashes before it")
        if reason := _REFUSED_OPTIONS.get(canonical(name)):
            raise ValueError(f"{name} {reason}: remove it")
        if canonical(name) == "ssl_insecure" and str(value).lower() in ("0", "no", "off", "false"):
            raise ValueError(f"{name} turns the certificate check off whatever its value is: remove it")
    return options


def _one_line(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("write it in quotes, because YAML reads 010 as 8, which is another plug")
    if not value.isprintable():
        raise ValueError("must be one line, with no control characters")
    return value


Options = Annotated[dict[str, Annotated[str, BeforeValidator(_one_line)]], AfterValidator(_usable_names)]


class FenceAgentsSettings(CamelCase):
    agent: str
    options: Options = {}
    secret_files: Annotated[dict[str, File], AfterValidator(_usable_names)] = {}
    # Never read from a Node: its kubelet could point us, and the password, anywhere.
    nodes: dict[str, Options] = Field(min_length=1)
    timeout: Timeout = timedelta(minutes=2)  # some agents wait a minute for the power to change

    @property
    def kind(self) -> Kind:
        return KINDS.get(self.agent, Kind())

    @field_validator("agent")
    @classmethod
    def _cuts_power(cls, agent: str) -> str:
        if not re.fullmatch(r"fence_[A-Za-z0-9_.-]+", agent):
            raise ValueError("write the name of a program on the PATH that begins with fence_, and no folder")
        for reason, names in _REFUSED_AGENTS.items():
            if any(f"{agent}_".startswith(f"fence_{name}_") for name in names.split()):
                raise ValueError(f"{agent} {reason}, so a pod could run twice: use another agent")
        if instead := _CLOUD_AGENTS.get(agent):
            raise ValueError(
                f"{agent} reboots with a stop, which can erase a cloud instance's local disks "
                f"or make its group destroy it: use {instead}"
            )
        return agent

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        secret = set(map(canonical, self.secret_files))
        for name, own in self.nodes.items():
            options = by_canonical_name(self.options, own)
            if both := sorted(secret & options.keys()):
                raise ValueError(f"node {name} has {both[0]} as an option and in secretFiles: remove one")
            if self.kind.required and self.kind.required not in secret | options.keys():
                raise ValueError(
                    f"node {name} needs {self.kind.required}, or {self.agent} would pick a machine by itself"
                )
            for plug in plugs_of(options):
                if not re.fullmatch(self.kind.plug, plug):
                    raise ValueError(f"node {name} has the plug {plug}: {self.kind.advice}")
        return self
