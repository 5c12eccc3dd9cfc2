import pytest

from autoheal.plugin import MachineState, OutcomeUnknown, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal_providers.hetzner import Hetzner
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow

TOKEN = "hetzner-token"
NODE = node("a", "hcloud://1")
AFTER = {"poweron": "running", "poweroff": "off"}  # a reset starts no server


class Cloud:
    def __init__(self):
        self.servers = {number: {"status": "running", "locked": False} for number in "12"}
        self.action = 201, {"action": {"id": 7, "status": "running", "error": None}}

    def __call__(self, received):
        if received.headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {"error": {"code": "unauthorized", "message": "unable to authenticate"}}
        server = self.servers.get(received.path.removeprefix("/v1/servers/").partition("/")[0])
        if server is None:
            return 404, {"error": {"code": "not_found", "message": "server not found"}}
        if received.method == "POST" and (status := AFTER.get(received.path.rpartition("/")[2])):
            server["status"] = status
        return self.action if received.method == "POST" else (200, {"server": server})


@pytest.fixture
def cloud(serve, monkeypatch):
    fake = Cloud()
    fake.server = serve(fake)
    monkeypatch.setenv("HCLOUD_ENDPOINT", fake.server.url + "/v1")
    monkeypatch.setenv("HCLOUD_TOKEN", TOKEN)
    return fake


@pytest.fixture
def driver(cloud):
    return load("hetzner")


class TestConformance(Conformance):
    actions = ("reboot", "power_off")

    @pytest.fixture
    def lab(self, cloud, monkeypatch):
        def settings(url, timeout):
            monkeypatch.setenv("HCLOUD_ENDPOINT", url)
            return {"timeout": timeout}

        return Lab(
            driver=Hetzner,
            url=cloud.server.url + "/v1",
            settings=settings,
            node=NODE,
            neighbour=node("b", "hcloud://2"),
            observe=lambda each: [p for p in cloud.server.posts if f"/{each.provider_id[-1]}/" in p.path],
            secrets=[TOKEN],
            stop=lambda each: cloud.servers[each.provider_id[-1]].update(status="off"),
            delete=lambda each: cloud.servers.pop(each.provider_id[-1]),
            is_on=lambda each: cloud.servers[each.provider_id[-1]]["status"] == "running",
        )


@pytest.mark.parametrize(("status", "action"), [("running", "reset"), ("off", "poweron")])
def test_a_reboot_is_a_hard_reset_or_a_power_on(cloud, driver, status, action):
    cloud.servers["1"]["status"] = status
    request = request_for(driver, NODE)
    driver.reboot(request)
    assert [post.path for post in cloud.server.posts] == [f"/v1/servers/1/actions/{action}"]
    assert request.machine.can_replace is False


def test_a_power_off_cuts_the_power_and_stopping_is_not_off(cloud, driver):
    driver.power_off(request_for(driver, NODE))
    assert [post.path for post in cloud.server.posts] == ["/v1/servers/1/actions/poweroff"]
    cloud.servers["1"]["status"] = "stopping"
    assert driver.describe(NODE).state is MachineState.BUSY


@pytest.mark.parametrize("provider_id", ["hcloud://bm-1", "hrobot://1", "hcloud://1/actions"])
def test_robot_servers_are_not_ours(driver, provider_id):
    assert driver.describe(node("a", provider_id)) is None


def test_only_the_apis_own_not_found_means_gone(cloud, driver):
    assert driver.describe(node("c", "hcloud://3")).state is MachineState.GONE
    cloud.server.answer = lambda _: (404, b"<html>no such route</html>")
    with pytest.raises(Rejected, match="404"):
        driver.describe(NODE)


def test_a_locked_server_is_busy_and_its_refusal_is_tried_again(cloud, driver):
    cloud.servers["1"]["locked"] = True
    cloud.action = 423, {"error": {"code": "locked", "message": "server is locked"}}
    request = request_for(driver, NODE)
    with pytest.raises(Rejected, match="server is locked") as raised:
        driver.reboot(request)
    assert (request.machine.state, raised.value.retryable) == (MachineState.BUSY, True)


def test_an_action_that_failed_at_once_is_no_success(cloud, driver):
    cloud.action = (
        201,
        {"action": {"status": "error", "error": {"code": "action_failed", "message": "host is down"}}},
    )
    with pytest.raises(OutcomeUnknown, match="action_failed: host is down"):
        driver.reboot(request_for(driver, NODE))


@pytest.mark.parametrize(("status", "state"), [("rebuilding", "Busy"), ("off", "Stopped")])
def test_a_server_that_someone_took_up_after_the_look_up_is_left_for_a_new_decision(
    cloud, driver, status, state
):
    request = request_for(driver, NODE)
    cloud.servers["1"]["status"] = status
    with pytest.raises(Rejected, match=f"has become {state}") as raised:
        driver.reboot(request)
    assert (raised.value.retryable, cloud.server.posts) == (True, [])


@pytest.mark.parametrize(
    ("status", "code", "is_passing"),
    [
        (403, "maintenance", True),
        (403, "resource_limit_exceeded", True),
        (409, "conflict", True),
        (412, "resource_unavailable", True),
        (503, "unavailable", True),
        (401, "token_readonly", False),
        (403, "forbidden", False),
        (423, "protected", False),
    ],
)
def test_a_start_is_tried_again_if_its_refusal_can_pass(cloud, driver, status, code, is_passing):
    cloud.servers["1"]["status"] = "off"
    cloud.action = status, {"error": {"code": code, "message": "no"}}
    with pytest.raises(Rejected, match=f"{status}: {code}: no") as raised:
        driver.reboot(request_for(driver, NODE))
    assert raised.value.retryable is is_passing


@pytest.mark.parametrize(("status", "code"), [(500, "server_error"), (502, "bad_gateway"), (504, "timeout")])
def test_a_failure_inside_the_api_is_no_refusal(cloud, driver, status, code):
    cloud.action = status, {"error": {"code": code, "message": "please retry"}}
    with pytest.raises(OutcomeUnknown, match=code):
        driver.reboot(request_for(driver, NODE))
