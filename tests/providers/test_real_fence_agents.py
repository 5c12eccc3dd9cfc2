"""Debian's real agents, and OpenIPMI's simulator on loopback. A machine is on while its file exists."""

import shutil
from pathlib import Path

import pytest

from autoheal.errors import BadInput
from autoheal.plugin import MachineState, OutcomeUnknown, Rejected
from autoheal.sandbox.ports import LOOPBACK, reserve_port
from autoheal_providers._fence_settings import FenceAgentsSettings
from tests.support.drivers import load, node, request_for
from tests.support.ipmi import USER, IpmiBmc

pytestmark = [pytest.mark.debian, pytest.mark.slow]

PASSWORD = "it's=#secret"
NODE = node("a")


@pytest.fixture
def bmc(tmp_path):
    """Its machine does not start while the file `broken` exists, and stops late while `slow` does."""
    power, port = tmp_path / "on", reserve_port()
    power.touch()
    (tmp_path / "password").write_text(PASSWORD)
    late_off = f"sleep 5; rm {power}"
    commands = {
        "is_on": f"test -e {power}",
        "power_on": f"test -e {tmp_path}/broken || touch {power}",
        "power_off": f"if test -e {tmp_path}/slow; then ({late_off}) >/dev/null & else rm -f {power}; fi",
    }
    running = IpmiBmc(tmp_path / "bmc", LOOPBACK, port, PASSWORD, **commands)
    running.driver = lambda **options: load(
        "fence-agents",
        agent="fence_ipmilan",
        options={"lanplus": "1", "cipher": "3", "username": USER, "power_wait": "0", **options},
        secretFiles={"password": str(tmp_path / "password")},
        nodes={"a": {"ip": LOOPBACK, "ipport": str(port)}},
    )
    yield running
    running.kill()


def test_a_machine_is_rebooted_powered_off_and_powered_on(bmc):
    driver = bmc.driver()
    driver.reboot(request_for(driver, NODE))
    assert (bmc.switches, driver.describe(NODE).state) == (["off", "on"], MachineState.RUNNING)
    driver.power_off(request_for(driver, NODE))
    assert (bmc.switches[2:], driver.describe(NODE).state) == (["off"], MachineState.STOPPED)
    driver.reboot(request_for(driver, NODE))
    assert (bmc.switches[3:], driver.describe(NODE).state) == (["on"], MachineState.RUNNING)


def test_a_cycle_leaves_the_machine_on(bmc):
    driver = bmc.driver(method="cycle")
    driver.reboot(request_for(driver, NODE))
    assert (bmc.switches.count("off"), driver.describe(NODE).state) == (1, MachineState.RUNNING)


def test_a_machine_that_stays_off_is_no_success_and_is_powered_on_only_once(bmc, tmp_path):
    (tmp_path / "broken").touch()
    driver = bmc.driver(power_timeout="2")
    with pytest.raises(OutcomeUnknown, match=r"may be left off: .* Timed out waiting to power ON"):
        driver.reboot(request_for(driver, NODE))
    assert bmc.switches == ["off", "on"]


def test_a_machine_that_goes_off_after_the_agents_wait_is_still_powered_on(bmc, tmp_path):
    (tmp_path / "slow").touch()
    driver = bmc.driver(power_timeout="1")
    with pytest.raises(OutcomeUnknown, match="Timed out waiting to power OFF"):
        driver.reboot(request_for(driver, NODE))
    assert (bmc.switches, driver.describe(NODE).state) == (["off", "on"], MachineState.RUNNING)


def test_a_wrong_password_is_never_off_and_sends_nothing(bmc, tmp_path):
    driver = bmc.driver(verbose="1")
    request = request_for(driver, NODE)
    (tmp_path / "password").write_text("mistaken")
    with pytest.raises(Rejected, match="status exited with 1: Failed: Unable to obtain correct plug status"):
        driver.power_off(request)
    assert bmc.switches == []


@pytest.mark.parametrize(
    ("user", "cause"), [(USER, "RAKP 2 HMAC is invalid"), ("nobody", "unauthorized name")]
)
def test_a_refused_login_is_named_and_not_sent_again_until_its_file_changes(bmc, tmp_path, user, cause):
    spy = tmp_path / "ipmitool"
    spy.write_text(f'#!/bin/sh\necho >>{tmp_path}/runs\nexec {shutil.which("ipmitool")} "$@"')
    spy.chmod(0o755)
    driver = bmc.driver(username=user, ipmitool_path=str(spy))
    for password in ["mistaken"] * 6 + ["mistaken too"]:
        (tmp_path / "password").write_text(password)
        with pytest.raises(Rejected, match=f"{cause}.* at once when {tmp_path}/password changes"):
            driver.describe(NODE)
    assert len((tmp_path / "runs").read_text()) == 2


@pytest.mark.parametrize(
    ("agent", "options", "body"),
    [
        ("fence_redfish", {"systems_uri": "/redfish/v1/Systems/1"}, {"error": {}}),
        ("fence_redfish", {"systems_uri": "/redfish/v1/Systems/1"}, None),
        ("fence_pve", {"plug": "100", "pve_node": "host"}, {"data": None}),
        ("fence_vmware_rest", {"plug": "web"}, {"value": {"messages": [{"default_message": "Sign in."}]}}),
        ("fence_vmware_rest", {"plug": "web"}, None),
    ],
)
def test_an_agent_that_gets_a_401_is_not_run_again(serve, tls, agent, options, body):
    server = serve(lambda _: (401, body), tls[0])
    address = {"ip": LOOPBACK, "ipport": str(server.server_port), "ssl_insecure": "1"}
    login = {"username": USER, "password": PASSWORD}
    driver = load("fence-agents", agent=agent, options=address | login, nodes={"a": options})
    for _ in range(3):
        with pytest.raises(Rejected, match=r"401.*the account is not locked") as raised:
            driver.describe(NODE)
    assert (len(server.received), PASSWORD in str(raised.value)) == (1, False)


@pytest.mark.parametrize(("status", "state"), [("running", "Running"), ("stopped", "Stopped")])
def test_the_debug_output_of_proxmox_does_not_hide_the_state(serve, tls, status, state):
    data = {"ticket": "session-token", "CSRFPreventionToken": "csrf-token", "status": status}
    server = serve(
        lambda got: (200, {"data": data if got.path.endswith(("ticket", "current")) else []}), tls[0]
    )
    address = {"ip": LOOPBACK, "ipport": str(server.server_port), "ssl_insecure": "1", "pve_node": "host"}
    login = {"username": USER, "password": PASSWORD}
    driver = load("fence-agents", agent="fence_pve", options=address | login, nodes={"a": {"plug": "100"}})
    assert driver.describe(NODE).state == state


def test_a_session_that_fails_for_another_cause_names_it(bmc):
    with pytest.raises(OutcomeUnknown, match="Authentication type NONE not supported"):
        bmc.driver(lanplus="0").describe(NODE)


def test_a_mistyped_option_stops_the_start_and_other_spellings_do_not(bmc):
    assert bmc.driver(**{"login": USER, "power-timeout": "9"}).describe(NODE).state is MachineState.RUNNING
    with pytest.raises(BadInput, match="fence_ipmilan would ignore lanplsu"):
        bmc.driver(lanplsu="1")


@pytest.mark.parametrize(
    ("agent", "options"),
    [("fence_pve", {"pve_node": "host"}), ("fence_virsh", {}), ("fence_vmware_rest", {})],
)
def test_a_hypervisors_agent_loads_and_does_not_say_off_when_its_host_is_away(tmp_path, agent, options):
    (tmp_path / "password").write_text(PASSWORD)
    driver = load(
        "fence-agents",
        agent=agent,
        options={"ip": LOOPBACK, "ipport": str(reserve_port()), "username": USER, **options},
        secretFiles={"password": str(tmp_path / "password")},
        nodes={"a": {"plug": "100" if agent == "fence_pve" else "web"}},
    )
    with pytest.raises(OutcomeUnknown, match=rf"{agent} status exited with 1: .*connect"):
        driver.describe(NODE)


def test_the_password_is_never_among_ipmitools_arguments(bmc, tmp_path):
    spy = tmp_path / "ipmitool"
    spy.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/arguments\nexec {shutil.which("ipmitool")} "$@"')
    spy.chmod(0o755)
    assert bmc.driver(ipmitool_path=str(spy)).describe(NODE).state is MachineState.RUNNING
    arguments = (tmp_path / "arguments").read_text()
    assert "chassis power status" in arguments
    assert PASSWORD not in arguments


@pytest.mark.parametrize(
    "other",
    [
        {"ip": LOOPBACK, "ipport": "623"},
        {"ipaddr": LOOPBACK, "plug": "2"},
        {"ip": LOOPBACK, "lanplus": "1", "target": "0x20"},
    ],
)
def test_an_ipmi_agents_default_port_and_ignored_plug_do_not_make_another_machine(other):
    with pytest.raises(BadInput, match=f"a and b both have {LOOPBACK},"):
        load("fence-agents", agent="fence_ipmilan", nodes={"a": {"ip": LOOPBACK}, "b": other})


@pytest.fixture
def vcenter(serve):
    """Each of its VMs has the name web."""

    def answer(received):
        if received.path.endswith("/session"):
            return 200, {"value": "session-token"}
        if received.method == "GET":
            return 200, {"value": [{"vm": vm, "name": "web", "power_state": it} for vm, it in vms.items()]}
        vm, _, action = received.path.split("/")[-3:]
        vms[vm] = {"start": "POWERED_ON", "stop": "POWERED_OFF"}[action]
        return 200, None

    server = serve(answer)
    server.vms = vms = {"vm-1": "POWERED_ON"}
    options = {"ip": LOOPBACK, "ipport": str(server.server_port), "username": USER, "password": PASSWORD}
    server.driver = load(
        "fence-agents",
        agent="fence_vmware_rest",
        options=options | {"power_wait": "0"},
        nodes={"a": {"plug": "web"}},
    )
    return server


def test_a_vsphere_vm_is_fenced_by_our_power_off_and_not_when_it_is_suspended(vcenter):
    driver = vcenter.driver
    driver.power_off(request_for(driver, NODE))
    assert (vcenter.vms, driver.describe(NODE).can_power_off) == ({"vm-1": "POWERED_OFF"}, True)
    driver.reboot(request_for(driver, NODE))
    assert vcenter.vms == {"vm-1": "POWERED_ON"}
    vcenter.vms["vm-1"] = "SUSPENDED"
    assert "suspended" in driver.describe(NODE).can_power_off.reason


@pytest.mark.parametrize("action", ["reboot", "power_off"])
def test_of_two_vsphere_vms_with_one_name_neither_is_touched(vcenter, action):
    request = request_for(vcenter.driver, NODE)
    vcenter.vms["vm-2"] = "POWERED_ON"
    with pytest.raises(Rejected, match="vm-1 and vm-2: rename all but one"):
        getattr(vcenter.driver, action)(request)
    assert set(vcenter.vms.values()) == {"POWERED_ON"}


def test_a_vsphere_vm_that_is_missing_is_an_error_without_the_debug_output(vcenter):
    vcenter.vms.clear()
    with pytest.raises(OutcomeUnknown, match="exited with 1: Failed: Unable to obtain correct plug status"):
        vcenter.driver.describe(NODE)


def test_a_storage_agent_is_refused_under_any_name(tmp_path, monkeypatch):
    (tmp_path / "fence_renamed").symlink_to(shutil.which("fence_brocade"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="does not offer reboot, so it cannot control the power"):
        load("fence-agents", agent="fence_renamed", nodes={"a": {}})


def test_each_of_debians_agents_that_cuts_no_power_or_has_no_status_is_refused_by_name():
    marks = (b'"fabric_fencing"', b'"no_status"', b'"no_on"')
    agents = Path(shutil.which("fence_ipmilan")).parent.glob("fence_*")
    unfit = [each.name for each in agents if any(mark in each.read_bytes() for mark in marks)]
    assert "fence_scsi" in unfit
    for name in unfit:
        with pytest.raises(ValueError, match="could run twice"):
            FenceAgentsSettings(agent=name, nodes={"a": {}})
