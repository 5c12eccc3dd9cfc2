"""The agent here is a script that hands its work to the test. test_real_fence_agents.py runs real ones."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from autoheal.errors import BadInput
from autoheal.kube.resources import PODS
from autoheal.plugin import MachineState, OutcomeUnknown, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal.sandbox.processes import wait_for
from autoheal_providers import fence_agents
from autoheal_providers._fence_agent import MOST_LOOK_UPS
from autoheal_providers.fence_agents import FenceAgents
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow

PASSWORD = "bmc-password"
NODE = node("a")
NAMES = ("fence_test", "fence_ipmilan", "fence_pve", "fence_apc_snmp")
# As the real ones do, it reads the power first, and exits with 1 for every failure.
AGENT = """#!{python} -IS
import json, socket, sys

text = sys.stdin.read()
options = dict(line.split("=", 1) for line in text.splitlines())

def call(path):
    body = json.dumps(dict(options, arguments=sys.argv[1:]))
    device = socket.create_connection(("127.0.0.1", int(options["ipport"])))
    device.sendall(f"POST /{{path}} HTTP/1.0\\r\\nContent-Length: {{len(body)}}\\r\\n\\r\\n{{body}}".encode())
    head, _, answer = device.makefile().read().partition("\\n\\n")
    if head[9:12] != "200":
        sys.exit(f"2030-01-01 00:00:00,000 ERROR: {{path}} failed with {{options.get('password')}}\\n")
    return answer

if options["action"] == "metadata":
    sys.exit(1)
power = call("status")
if options["action"] == "status":
    print("Status:", power.upper())
    sys.exit(2 if power == "off" else 0)
if options["action"] != power:
    print("Success: Powered", call(options["action"]).upper())
"""


class Device:
    def __init__(self):
        self.power = {"1": "on", "2": "on"}
        self.switches = {"1": [], "2": []}
        self.failing = set()  # these take effect, and then fail

    def __call__(self, received):
        plug, action = received.json.get("plug") or received.json["port"], received.path[1:]
        if action != "status":
            self.switches[plug].append(action)
            self.power[plug] = "off" if action == "off" else "on"
        return 500 if action in self.failing else 200, self.power[plug].encode()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(script):
        for name in NAMES:
            (tmp_path / name).write_text(script)
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    return write


@pytest.fixture
def device(serve, install, tmp_path):
    install(AGENT.format(python=os.path.realpath(sys.executable)))
    (tmp_path / "password").write_text(PASSWORD + "\n")
    fake = Device()
    fake.server = serve(fake)
    fake.settings = lambda url=fake.server.url, **options: {
        "agent": "fence_ipmilan",
        "options": {"ipport": url.rpartition(":")[2], **options},
        "secretFiles": {"password": str(tmp_path / "password")},
        "nodes": {"a": {"plug": "1"}, "b": {"plug": "2"}},
    }
    return fake


@pytest.fixture
def driver(device):
    return load("fence-agents", **device.settings())


@pytest.fixture
def scripted(install):
    """Load the driver, and then put a shell script in its agent's place."""

    def make(script, **settings):
        install("#!/bin/sh\nexit 1")
        loaded = load("fence-agents", agent="fence_test", nodes={"a": {}}, **settings)
        install(f"#!/bin/sh\n{script}")
        return loaded

    return make


class TestConformance(Conformance):
    actions = ("reboot", "power_off")

    @pytest.fixture
    def lab(self, device):
        plugs = {"a": "1", "b": "2"}
        return Lab(
            driver=FenceAgents,
            url=device.server.url,
            settings=lambda url, timeout: device.settings(url) | {"timeout": timeout},
            node=NODE,
            neighbour=node("b"),
            observe=lambda each: device.switches[plugs[each.name]],
            secrets=[PASSWORD],
            mutates=lambda request: request.path != "/status",
            stop=lambda each: device.power.update({plugs[each.name]: "off"}),
            is_on=lambda each: device.power[plugs[each.name]] == "on",
        )

    def test_a_forbidden_call_is_a_refusal(self):
        pytest.skip("an agent exits in the same way for a refusal and for a lost answer")


def test_options_go_on_standard_input_and_a_nodes_own_win_under_any_spelling(device, tmp_path):
    driver = load("fence-agents", **device.settings(port="2", login="me", prompt="$ ", name='"x"'))
    (tmp_path / "password").write_text("rotated=#1")
    driver.describe(node("a", labels={"plug": "2"}, annotations={"plug": "2"}))
    assert device.server.posts[0].json == {
        "ipport": str(device.server.server_port),
        "login": "me",
        "prompt": '"$ "',
        "name": '""x""',
        "plug": "1",
        "password": "rotated=#1",
        "verbose_level": "2",
        "action": "status",
        "arguments": [],
    }


@pytest.mark.parametrize("agent", ["fence_test", "fence_apc_snmp"])
def test_an_agent_whose_off_proves_nothing_reboots_and_never_fences(device, agent):
    driver = load("fence-agents", **device.settings() | {"agent": agent})
    request = request_for(driver, NODE)
    with pytest.raises(Rejected, match="cannot power off"):
        driver.power_off(request)
    driver.reboot(request)
    assert (request.machine.can_power_off, device.switches["1"]) == (False, ["off", "on"])
    device.power["1"] = "off"
    assert driver.describe(NODE).can_power_off is False


@pytest.fixture
def hypervisor(device):
    return load("fence-agents", **device.settings() | {"agent": "fence_pve"})


def test_a_hypervisors_off_counts_only_after_our_own_power_off(device, hypervisor):
    device.power["2"] = "off"
    hypervisor.power_off(request_for(hypervisor, NODE))
    machine = hypervisor.describe(NODE)
    assert (machine.state, machine.can_power_off) == (MachineState.STOPPED, True)
    assert "suspended" in hypervisor.describe(node("b")).can_power_off.reason


@pytest.mark.parametrize("since", ["our start", "another start", "a long time"])
def test_our_power_off_proves_nothing_about_a_later_off(device, hypervisor, monkeypatch, since):
    if since == "a long time":
        monkeypatch.setattr(fence_agents, "SWITCH_PROVES_FOR_SECONDS", 0)
    hypervisor.power_off(request_for(hypervisor, NODE))
    if since == "our start":
        hypervisor.reboot(request_for(hypervisor, NODE))
    if since == "another start":
        device.power["1"] = "on"
        hypervisor.describe(NODE)
    device.power["1"] = "off"
    assert "suspended" in hypervisor.describe(NODE).can_power_off.reason


def test_a_machine_that_is_suspended_just_before_our_power_off_is_not_fenced(device, hypervisor):
    def suspend(received):
        if received.json["action"] == "off":
            device.power["1"] = "off"
        return device(received)

    device.server.answer = suspend
    with pytest.raises(Rejected, match="off or suspended already"):
        hypervisor.power_off(request_for(hypervisor, NODE))
    assert not hypervisor.describe(NODE).can_power_off


def test_each_plug_is_read_and_switched_by_itself_also_after_a_failure(device):
    settings = device.settings() | {"agent": "fence_apc_snmp", "nodes": {"a": {"port": "1,2"}}}
    driver = load("fence-agents", **settings)
    device.power["1"] = "off"
    request = request_for(driver, NODE)
    assert request.machine.state is MachineState.RUNNING
    device.failing = {"on"}
    with pytest.raises(OutcomeUnknown, match="may be left off"):
        driver.reboot(request)
    assert device.switches == {"1": ["on"], "2": ["off", "on"]}


@pytest.mark.parametrize("name", ["plug", "port"])
def test_a_script_gets_each_plug_under_the_name_that_the_config_uses(scripted, tmp_path, name):
    scripted(f"cat >>{tmp_path}/given; echo 'Status: OFF'; exit 2", options={name: "3,4"}).describe(NODE)
    given = (tmp_path / "given").read_text().split()
    assert given == [f"{name}=3", "action=status", f"{name}=4", "action=status"]


def test_an_agent_gets_none_of_our_secret_variables(scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("HCLOUD_TOKEN", "another-drivers-secret")
    monkeypatch.setenv("no_proxy", "bmc.test")
    scripted(f"env >{tmp_path}/env").describe(NODE)
    given = (tmp_path / "env").read_text()
    assert "no_proxy=bmc.test" in given
    assert "another-drivers-secret" not in given


def test_a_reboot_is_an_off_and_an_on(device, driver):
    driver.reboot(request_for(driver, NODE))
    assert device.switches["1"] == ["off", "on"]


def test_a_cycle_and_a_power_on_are_sent_without_retries(device):
    driver = load("fence-agents", **device.settings(method="cycle"))
    driver.reboot(request_for(driver, NODE))
    assert device.switches["1"] == ["reboot"]
    retries = {(post.json["action"], post.json.get("retry_on")) for post in device.server.posts}
    assert retries == {("status", None), ("reboot", "0"), ("on", "0")}


def test_a_reboot_whose_off_has_no_clear_answer_does_not_leave_the_machine_off(device, driver):
    device.failing = {"off"}
    with pytest.raises(
        OutcomeUnknown, match=r"left off: fence_ipmilan off exited with 1: off failed with \*\*\*$"
    ):
        driver.reboot(request_for(driver, NODE))
    assert device.switches["1"] == ["off", "on"]


def test_a_reboot_that_cannot_power_on_again_says_so_and_is_no_refusal(device, driver, tmp_path):
    def remove_the_agent(received):
        if received.path == "/off":
            (tmp_path / "fence_ipmilan").unlink()
        return device(received)

    device.server.answer = remove_the_agent
    with pytest.raises(OutcomeUnknown, match="may be left off: cannot run"):
        driver.reboot(request_for(driver, NODE))


def test_autoheal_does_not_switch_off_its_own_node_to_reboot_it(device, cluster, monkeypatch):
    spec = {"containers": [{"name": "autoheal", "image": "autoheal"}]}
    for name, host in (("leader", "a"), ("standby", "b")):
        pod = {"metadata": {"name": name}, "spec": spec | {"nodeName": host}}
        cluster.client.create(PODS.path(namespace="default"), pod)
    cached = {"resourceVersion": "0"}
    wait_for(lambda: len(cluster.client.request("GET", PODS.path(), params=cached)["items"]) >= 2, "the pods")
    monkeypatch.setenv("AUTOHEAL_POD_NAME", "leader")
    driver = load("fence-agents", cluster.client, **device.settings())
    with pytest.raises(Rejected, match="autoheal itself runs on this node") as raised:
        driver.reboot(request_for(driver, NODE))
    driver.reboot(request_for(driver, node("b")))
    assert (raised.value.retryable, device.switches) == (True, {"1": [], "2": ["off", "on"]})
    cycling = load("fence-agents", cluster.client, **device.settings(method="cycle"))
    cycling.reboot(request_for(cycling, NODE))
    assert device.switches["1"] == ["reboot"]


@pytest.mark.parametrize("action", ["reboot", "power_off"])
def test_a_machine_that_someone_stopped_after_the_look_up_is_left_for_a_new_decision(device, driver, action):
    request = request_for(driver, NODE)
    device.power["1"] = "off"
    with pytest.raises(Rejected, match="has become Stopped"):
        getattr(driver, action)(request)
    assert device.switches["1"] == []


@pytest.mark.parametrize(
    "script",
    ["echo 'bad option' >&2; exit 2", "echo Status: OFF", "echo Status: OFF; exit 1", "kill -9 $$"],
)
def test_off_takes_both_the_exit_code_and_the_words(scripted, script):
    with pytest.raises(OutcomeUnknown, match="fence_test status exited with"):
        scripted(script).describe(NODE)


def test_a_flood_of_output_does_not_hide_the_answer(scripted):
    driver = scripted("yes | head -n 300000; head -c 9000000 /dev/zero; echo; echo Status: OFF; exit 2")
    assert driver.describe(NODE).state is MachineState.STOPPED


@pytest.mark.parametrize(
    "said", ["it's secret", "'it'\"'\"'s secret'", "it%27s%20secret", "x" * 4090 + "it's secret"], ids=len
)
def test_a_password_among_the_options_is_hidden_in_each_form(scripted, tmp_path, said):
    (tmp_path / "said").write_text(said)
    driver = scripted(f"cat {tmp_path}/said; exit 1", options={"passwd": "it's secret"})
    with pytest.raises(OutcomeUnknown, match=r"exited with 1: (\*\*\*|it printed nothing)$"):
        driver.describe(NODE)


@pytest.mark.parametrize(
    ("said", "runs"),
    [
        ("> RAKP 2 HMAC is invalid", 1),
        ("DEBUG: 1  Invalid user name", 1),
        ("ERROR: Failed: Unauthorized: The request you have made requires authentication. (HTTP 401)", 1),
        ("RAKP 2 message indicates an error : insufficient resources for session", 3),
        ("Error: Unable to establish IPMI v2 / RMCP+ session", 3),
        ("ERROR: Unable to connect/login to fencing device", 3),  # it may as well be the network
        ("ERROR: no VM 401", 3),
    ],
)
def test_only_a_login_that_is_clearly_refused_is_held_back(scripted, tmp_path, said, runs):
    driver = scripted(f"echo >>{tmp_path}/runs; echo '{said}'; exit 1")
    for _ in range(3):
        with pytest.raises((Rejected, OutcomeUnknown), match="status exited with 1"):
            driver.describe(NODE)
    assert len((tmp_path / "runs").read_text()) == runs


def test_the_plugs_of_one_device_share_a_refused_login_and_other_devices_do_not(install, tmp_path):
    install(f"#!/bin/sh\ngrep ^ip= >>{tmp_path}/asked && echo 'RAKP 2 HMAC is invalid'; exit 1")
    nodes = {"a": {"ip": "x", "plug": "1"}, "b": {"ip": "x", "plug": "2"}, "c": {"ip": "y", "plug": "1"}}
    driver = load("fence-agents", agent="fence_test", nodes=nodes)
    for name in nodes:
        with pytest.raises(Rejected, match="only after 1h, or at once when autoheal restarts"):
            driver.describe(node(name))
    assert (tmp_path / "asked").read_text().split() == ["ip=x", "ip=y"]


def test_an_agent_that_dies_in_a_request_shows_none_of_its_tokens(scripted):
    driver = scripted("echo 'Cookie: PVEAuthCookie=a'; echo 'CSRFPreventionToken: b'; kill -9 $$")
    with pytest.raises(OutcomeUnknown, match="it printed nothing"):
        driver.describe(NODE)


def is_running(pid):
    try:
        return "zombie" not in Path("/proc", pid, "status").read_text()
    except OSError:
        return False


def test_a_hung_agent_is_ended_with_all_its_children(scripted, tmp_path):
    note = f"echo $! >>{tmp_path}/pids"
    children = f"sleep 600 & {note}; setsid sleep 600 & {note}; (sleep 600 & {note})"
    driver = scripted(f"trap '' TERM HUP; echo $$ >{tmp_path}/pids; {children}; wait", timeout="2s")
    with pytest.raises(OutcomeUnknown, match="did not finish in 2s"):
        driver.describe(NODE)
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 4
    wait_for(lambda: not any(map(is_running, pids)), "the processes to end", 10)


def test_a_child_does_not_outlive_an_agent_that_has_finished(scripted, tmp_path):
    driver = scripted(f"sleep 600 & echo $! >{tmp_path}/pid")
    assert driver.describe(NODE).state is MachineState.RUNNING
    wait_for(lambda: not is_running((tmp_path / "pid").read_text().strip()), "the child to end", 10)


def test_only_a_few_look_ups_run_at_once(device, driver):
    release = threading.Event()
    driver.describe(NODE)  # until its login has worked, a device gets one look-up at a time
    device.server.received.clear()
    impatient = load("fence-agents", **device.settings(), timeout="1s")
    device.server.answer = lambda received: release.wait(30) and device(received)
    with ThreadPoolExecutor(MOST_LOOK_UPS) as pool:
        waiting = [pool.submit(driver.describe, NODE) for _ in range(MOST_LOOK_UPS)]
        try:
            wait_for(lambda: len(device.server.posts) == MOST_LOOK_UPS, "the look-ups to start")
            with pytest.raises(Rejected, match="other look-ups"):
                impatient.describe(NODE)
        finally:
            release.set()
    assert all(each.result() for each in waiting)
    assert driver.describe(NODE).state is MachineState.RUNNING


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"agent": "sh"}, "begins with fence_"),
        ({"agent": "fence_x/../sh"}, "begins with fence_"),
        ({"agent": "fence_absent"}, "no fence_absent on the PATH"),
        ({"agent": "fence_scsi"}, "cuts storage"),
        ({"agent": "fence_mpath_check"}, "cuts storage"),
        ({"agent": "fence_kdump"}, "does not read the machine's power state"),
        ({"agent": "fence_zvmip"}, "reports off for a machine that it cannot find"),
        ({"options": {"missing_as_off": "0"}}, "report off for a machine that it cannot find"),
        ({"nodes": {"a": {"network-fencing": "1"}}}, "only lost its network"),
        ({"secretFiles": {"missing-as-off": __file__}}, "report off"),
        ({"options": {"action": "off"}}, "set by autoheal"),
        ({"options": {"help": "1"}}, "do nothing"),
        ({"options": {"ssl-insecure": "false"}}, "whatever its value is"),
        ({"options": {"ip": "x\naction=off"}}, r"options\.ip: must be one line"),
        ({"nodes": {"a": {"ip": "x\rmissing_as_off=1"}}}, "must be one line"),
        ({"options": {"action=off\nip": "x"}}, "each option's name"),
        ({"nodes": {"a": {"plug": 8}}}, "write it in quotes"),
        ({"options": {"passwd": "x"}}, "password as an option and in secretFiles"),
        ({"nodes": {"a": {"plug": "1"}, "b": {"port": "1"}}}, "a and b both have"),
        ({"agent": "fence_azure_arm"}, "erase a cloud instance's local disks .* use the azure driver"),
        ({"agent": "fence_aws"}, "use the aws driver"),
        ({"agent": "fence_rhevm"}, "takes the first VM"),
        ({"agent": "fence_redfish"}, "node a needs systems_uri"),
        ({"agent": "fence_virsh"}, "plug 1: libvirt gives that number to another VM"),
        ({"agent": "fence_vmware_soap"}, "two VMs can have one name"),
        ({"agent": "fence_apc_snmp", "nodes": {"a": {"port": "3,web"}}}, "plug web: two outlets"),
    ],
)
def test_unsafe_settings_stop_the_start(device, settings, complaint):
    with pytest.raises(BadInput, match=complaint):
        load("fence-agents", **device.settings() | settings)


def test_a_secret_that_gains_a_line_is_never_passed_on(device, driver, tmp_path):
    request = request_for(driver, NODE)
    (tmp_path / "password").write_text("x\nplug=2")
    with pytest.raises(Rejected, match="must hold one line"):
        driver.power_off(request)
    assert len(device.server.posts) == 1
