"""Tell which BMCs, VMs or plugs a fence agent's options reach."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from uuid import UUID

from autoheal_providers._addresses import device_address
from autoheal_providers._fence_agent import Metadata
from autoheal_providers._fence_kinds import KINDS
from autoheal_providers._fence_settings import is_secret, plugs_of

_PICKS_THE_MACHINE = {"ip", "ipport", "systems_uri", "target", "switch", "plug", "uuid"}
# The options that most agents share say how to reach a device, and not which one.
_SAYS_HOW = re.compile(
    r"(ssh|ssl|snmp|inet|verbose|debug|power|stonith).*|.*_(timeout|path|separator|prompt)"
    r"|username|identity_file|delay|method|notls|secure|quiet|(use_)?sudo"
)
_BMC_ITSELF = "32"  # IPMI's target 0x20


def addresses(agent: str, options: Mapping[str, str], metadata: Metadata | None) -> Iterator[str]:
    """Yield one address for each plug. The options have their canonical names."""
    host, plugs = options.get("ip", ""), plugs_of(options)
    if metadata and metadata.plug_is_ip:  # the device has one machine, and the agent ignores a plug
        host = options.get("plug", host) if "port_as_ip" in options else host
        plugs = []
    port = options.get("ipport", "")
    if with_port := re.fullmatch(r"([^:]+|\[.+\]):([0-9]+)", host):
        host, port = with_port.groups()
    port = "" if metadata and _plain(port) == metadata.defaults.get("ipport") else _plain(port)
    device = [device_address(host.rpartition("@")[2] or agent, port, options.get("systems_uri", ""))]
    if (target := _plain(options.get("target", _BMC_ITSELF))) != _BMC_ITSELF:
        device.append(f"target {target}")
    if agent not in KINDS and (others := _digest_of_others(options)):
        device.append(f"options {others}")
    plugs += [options["uuid"]] if "uuid" in options else []
    for plug in plugs:
        yield " ".join([*device, "plug", _outlet(plug, options.get("switch", "1"))])
    if not plugs:
        yield " ".join(device)


def _outlet(plug: str, switch: str) -> str:
    if on_switch := re.fullmatch(r"([0-9]+):([0-9]+)", plug):
        switch, plug = on_switch.groups()
    return _plain(plug) if _plain(switch) == "1" else f"{_plain(switch)}:{_plain(plug)}"


def _plain(text: str) -> str:
    with suppress(ValueError):
        return str(UUID(text))
    with suppress(ValueError):
        return str(int(text, 16 if text.lower().startswith("0x") else 10))
    return text.lower()


def _digest_of_others(options: Mapping[str, str]) -> str:
    """Sum up the options that may pick a machine in an agent that we do not know. Their text stays hidden."""
    others = sorted(
        (name, value)
        for name, value in options.items()
        if not (name in _PICKS_THE_MACHINE or is_secret(name) or _SAYS_HOW.fullmatch(name))
    )
    return sha256(repr(others).encode()).hexdigest()[:8] if others else ""
