"""Spell a device's address in one way, so that two Nodes with one machine are found, also across drivers."""

from contextlib import suppress
from ipaddress import ip_address

_WEB_PORTS = ("80", "443")  # a device that answers on both is still one device


def device_address(host: str, port: str = "", path: str = "") -> str:
    host = host.strip("[]").rstrip(".")
    with suppress(ValueError):
        host = str(ip_address(host))
    if port and port not in _WEB_PORTS:
        host = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return "/".join(filter(None, (host, *path.split("/")))).lower()
