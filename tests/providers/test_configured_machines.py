"""A config that gives two nodes one machine is refused. No device is reached: the agents here only exit."""

import pytest

from autoheal.config.model import Provider
from autoheal.errors import BadInput
from autoheal.kube.driver_client import driver_context
from autoheal.nodes.effects.drivers import load_drivers

VM = "5b1f3c1e-8a0c-4a39-9d55-0d6c4f1f7a10"
SYSTEM = "/redfish/v1/Systems/1"


def agent(name, shared=None, **own):
    return lambda node, _: Provider(
        driver="fence-agents",
        name=node,
        settings={"agent": f"fence_{name}", "options": shared or {}, "nodes": {node: own}},
    )


def redfish(url):
    return lambda node, file: Provider(
        driver="redfish",
        name=node,
        settings={"username": "me", "passwordFile": str(file), "nodes": {node: {"url": url}}},
    )


def strip(**own):
    return agent("apc_snmp", {"ip": "pdu.test"}, **own)


@pytest.fixture
def load_both(tmp_path, monkeypatch):
    for name in ("apc", "apc_snmp", "ipmilan", "openstack", "own", "redfish", "virsh"):
        (tmp_path / f"fence_{name}").write_text("#!/bin/sh\nexit 1")
        (tmp_path / f"fence_{name}").chmod(0o755)
    (tmp_path / "password").write_text("secret")
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda first, second: load_drivers(
        [first("a", tmp_path / "password"), second("b", tmp_path / "password")], driver_context(None)
    )


@pytest.mark.parametrize(
    ("first", "second", "address"),
    [
        (
            redfish(f"https://bmc.test{SYSTEM}"),
            redfish(f"https://BMC.test.:443{SYSTEM}/"),
            f"bmc.test{SYSTEM}",
        ),
        (redfish(f"https://[::1]{SYSTEM}"), redfish(f"http://[0:0::1]{SYSTEM.lower()}"), f"::1{SYSTEM}"),
        (
            redfish(f"https://bmc.test:8443{SYSTEM}"),
            agent("redfish", ip="bmc.test:8443", systems_uri=SYSTEM),
            f"bmc.test:8443{SYSTEM}",
        ),
        (agent("ipmilan", ip="bmc.test"), agent("ipmilan", ipaddr="BMC.test", lanplus="1"), "bmc.test"),
        (strip(plug="3,4"), strip(port="04", community="secret"), "pdu.test plug 4"),
        (strip(plug="3;4", plug_separator=";"), strip(plug="1:4"), "pdu.test plug 4"),
        (strip(plug="2:4"), strip(plug="4", switch="2"), "pdu.test plug 2:4"),
        (strip(plug="4"), agent("apc", ip="pdu.test", plug="4", login="me", ssh="1"), "pdu.test plug 4"),
        (agent("openstack", uuid=VM), agent("openstack", plug=VM.upper()), f"fence_openstack plug {VM}"),
        (agent("own", slot="secret"), agent("own", slot="secret", token="x"), "fence_own options "),
    ],
)
def test_one_machine_is_found_under_any_spelling(load_both, first, second, address):
    with pytest.raises(BadInput) as raised:
        load_both(first, second)
    assert f"providers[1].settings: a and b both have {address.lower()}" in str(raised.value)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (redfish(f"https://bmc.test{SYSTEM}"), redfish(f"https://bmc.test{SYSTEM}2")),
        (redfish(f"https://bmc.test{SYSTEM}"), redfish(f"https://bmc.test:8443{SYSTEM}")),
        (strip(plug="3,4"), strip(plug="5,34")),
        (strip(plug="4"), strip(plug="2:4")),
        (strip(plug="4"), strip(plug="4", ipaddr="other.test")),
        (agent("virsh", ip="host.test", plug="web"), agent("virsh", ip="host.test", plug="db")),
        (agent("ipmilan", ip="bmc.test", ipport="9001"), agent("ipmilan", ip="bmc.test", ipport="9002")),
        (agent("ipmilan", ip="bmc.test", target="0x82"), agent("ipmilan", ip="bmc.test", target="0x84")),
        (agent("own", ip="rack.test", slot="1"), agent("own", ip="rack.test", slot="2")),
    ],
)
def test_neighbours_on_one_device_are_allowed(load_both, first, second):
    assert list(load_both(first, second)) == ["a", "b"]
