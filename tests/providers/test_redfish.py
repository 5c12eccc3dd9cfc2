import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import bcrypt
import pytest
import requests

from autoheal.errors import BadInput
from autoheal.plugin import MachineState, OutcomeUnknown, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal.plugin.testing._proxy import Proxy
from autoheal.sandbox.ports import LOOPBACK, listening, reserve_port
from autoheal.sandbox.processes import Process
from autoheal_providers import _logins
from autoheal_providers._http import basic_auth
from autoheal_providers.redfish import _STANDARD_PORTS, Redfish
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow

PASSWORD = "bmc-password"
NODE = node("a")
SYSTEM = "/redfish/v1/Systems/1"
IBM = ["On", "ForceOff", "ForceOn", "GracefulRestart", "GracefulShutdown", "PowerCycle", "Nmi"]


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    """sushy-tools' URL, and the paths of running systems that no test has used."""
    folder, port = tmp_path_factory.mktemp("sushy"), reserve_port()
    systems = [{"uuid": str(uuid4()), "name": f"s{n}", "power_state": "On", "nics": []} for n in range(80)]
    (folder / "users").write_text(f"admin:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
    (folder / "config.py").write_text(
        f"SUSHY_EMULATOR_FAKE_SYSTEMS = {systems!r}\n"
        f"SUSHY_EMULATOR_STATE_DIR = {str(folder)!r}\n"
        f"SUSHY_EMULATOR_AUTH_FILE = {str(folder / 'users')!r}\n"
        # A reset takes a random number of seconds. A restart reads Off meanwhile, so an hour makes it
        # certain to be seen. Every other reset is done at once.
        "import flask, random\n"
        "random.randint = lambda *_: 3600 if b'Restart' in flask.request.data else 0\n"
    )
    command = [sys.executable, "-m", "sushy_tools.emulator.main", "--fake", "--config", folder / "config.py"]
    server = Process([*command, "-i", LOOPBACK, "-p", str(port)], folder / "sushy.log")
    try:
        server.wait_until(lambda: listening(port))
        yield f"http://{LOOPBACK}:{port}", (f"/redfish/v1/Systems/{each['uuid']}" for each in systems)
    finally:
        server.kill()


@pytest.fixture
def login(tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    return {"username": "admin", "passwordFile": str(tmp_path / "password")}


def redfish(url, **settings):
    return load("redfish", nodes={"a": {"url": url}}, **settings)


def system(allowed, target="/reset", power="On"):
    reset = {"target": target, "ResetType@Redfish.AllowableValues": allowed}
    return lambda _: (200, {"PowerState": power, "Actions": {"#ComputerSystem.Reset": reset}})


class TestConformance(Conformance):
    actions = ("reboot", "power_off")

    @pytest.fixture
    def lab(self, emulator, login):
        root, unused = emulator
        paths = {name: next(unused) for name in "ab"}

        def power(each):
            return requests.get(root + paths[each.name], auth=("admin", PASSWORD)).json()["PowerState"]

        def stop(each):
            url = f"{root}{paths[each.name]}/Actions/ComputerSystem.Reset"
            requests.post(url, json={"ResetType": "ForceOff"}, auth=("admin", PASSWORD)).raise_for_status()

        return Lab(
            driver=Redfish,
            url=root,
            settings=lambda url, timeout: {
                "nodes": {name: {"url": url + path} for name, path in paths.items()},
                "timeout": timeout,
                **login,
            },
            node=NODE,
            neighbour=node("b"),
            observe=power,
            secrets=[PASSWORD, "YWRtaW46Ym1jLXBhc3N3b3Jk"],
            stop=stop,  # and no `delete`: a BMC cannot say that its machine is gone
            is_on=lambda each: power(each) == "On",
        )


def test_a_running_system_is_restarted_and_one_that_is_off_is_powered_on(emulator, login):
    with Proxy(emulator[0], lambda request: request.method == "POST").running() as recorder:
        driver = redfish(recorder.url + next(emulator[1]), **login)
        for state in (MachineState.RUNNING, MachineState.STOPPED):
            request = request_for(driver, NODE)
            assert request.machine.state is state
            driver.reboot(request)
    assert [json.loads(each.body)["ResetType"] for each in recorder.mutations] == ["ForceRestart", "On"]


def test_a_wrong_url_or_login_is_an_error_and_never_gone(emulator, login):
    with pytest.raises(Rejected, match="answered 404"):
        redfish(emulator[0] + SYSTEM, **login).describe(NODE)
    own_login = {"a": {"url": emulator[0] + next(emulator[1]), "username": "nobody"}}
    with pytest.raises(Rejected, match="answered 401"):
        load("redfish", nodes=own_login, **login).describe(NODE)


@pytest.mark.parametrize(("allowed", "kind"), [(["On", "PowerCycle"], "PowerCycle"), (None, "ForceRestart")])
def test_the_reset_is_one_that_the_bmc_offers_and_stays_on_its_host(serve, login, dead_url, allowed, kind):
    server = serve(system(allowed, target=dead_url + "/reset"))
    driver = redfish(server.url + SYSTEM, **login)
    driver.reboot(request_for(driver, NODE))
    assert [(post.path, post.json) for post in server.posts] == [("/reset", {"ResetType": kind})]


@pytest.mark.parametrize("power", ["PoweringOff", "Off"])
def test_a_system_that_someone_switched_off_after_the_look_up_is_left_for_a_new_decision(serve, login, power):
    server = serve(system(None))
    driver = redfish(server.url + SYSTEM, **login)
    request = request_for(driver, NODE)
    server.answer = system(None, power=power)
    with pytest.raises(Rejected, match="has become") as raised:
        driver.reboot(request)
    assert (raised.value.retryable, server.posts) == (True, [])


def test_a_power_off_is_forced_and_powering_off_is_not_off(serve, login):
    server = serve(system(["GracefulShutdown", "ForceOff"]))
    driver = redfish(server.url + SYSTEM, **login)
    driver.power_off(request_for(driver, NODE))
    assert [post.json for post in server.posts] == [{"ResetType": "ForceOff"}]
    server.answer = system(None, power="PoweringOff")
    assert driver.describe(NODE).state is MachineState.BUSY


@pytest.mark.parametrize(("power", "expected"), [("On", False), ("Off", True)])
def test_a_bmc_that_lists_no_forced_power_off_can_fence_only_what_is_off(serve, login, power, expected):
    server = serve(system(["On", "ForceRestart", "GracefulShutdown"], power=power))
    assert redfish(server.url + SYSTEM, **login).describe(NODE).can_power_off is expected


def with_action_info(info):
    reset = {"target": "/reset", "@Redfish.ActionInfo": SYSTEM + "/ResetActionInfo"}
    body = {"PowerState": "On", "Actions": {"#ComputerSystem.Reset": reset}}
    return lambda received: info if received.path.endswith("Info") else (200, body)


@pytest.mark.parametrize(
    ("info", "kind"),
    [
        (
            (200, {"Parameters": [{"Name": "Delay"}, {"Name": "ResetType", "AllowableValues": IBM}]}),
            "PowerCycle",
        ),
        ((200, {"Parameters": []}), "ForceRestart"),
        ((200, b"<html>"), "ForceRestart"),
        ((404, None), "ForceRestart"),
    ],
)
def test_the_reset_types_of_an_action_info_count_where_it_can_be_read(serve, login, info, kind):
    server = serve(with_action_info(info))
    driver = redfish(server.url + SYSTEM, **login)
    driver.reboot(request_for(driver, NODE))
    assert [post.json for post in server.posts] == [{"ResetType": kind}]


def test_no_reset_type_is_guessed_while_the_action_info_is_unavailable(serve, login):
    server = serve(system(None))
    driver = redfish(server.url + SYSTEM, **login)
    request = request_for(driver, NODE)
    server.answer = with_action_info((503, None))
    with pytest.raises(Rejected, match="503") as raised:
        driver.reboot(request)
    assert (raised.value.retryable, server.posts) == (True, [])


def redirect(location, status=308):
    return lambda _: (status, None, {"Location": location})


@pytest.mark.parametrize(("status", "absolute"), [(308, False), (301, True)])
def test_a_reads_redirect_to_a_final_slash_is_followed(serve, login, status, absolute):
    def answer(received):
        location = f"{server.url if absolute else ''}{received.path}/"
        return (system(None, "/reset/") if received.path.endswith("/") else redirect(location, status))(
            received
        )

    server = serve(answer)
    driver = redfish(server.url + SYSTEM, **login)
    driver.reboot(request_for(driver, NODE))
    assert [post.path for post in server.posts] == ["/reset/"]
    assert all("authorization" in each.headers for each in server.received)


def test_a_writes_redirect_is_not_followed(serve, login):
    server = serve(lambda got: (redirect("/reset/") if got.method == "POST" else system(None))(got))
    driver = redfish(server.url + SYSTEM, **login)
    with pytest.raises(OutcomeUnknown, match="308"):
        driver.reboot(request_for(driver, NODE))
    assert [each.path for each in server.received if "reset" in each.path] == ["/reset"]


def test_a_move_to_https_is_followed_and_the_reset_goes_there(serve, tls, login, monkeypatch):
    secure = serve(system(None), tls[0])
    plain = serve(redirect(secure.url + SYSTEM))
    monkeypatch.setitem(_STANDARD_PORTS, "http", plain.server_port)
    monkeypatch.setitem(_STANDARD_PORTS, "https", secure.server_port)
    driver = redfish(plain.url + SYSTEM, caFile=tls[1], **login)
    driver.reboot(request_for(driver, NODE))
    assert (len(secure.posts), plain.posts) == (1, [])


@pytest.mark.parametrize("standard", ["http", "https"])
def test_a_move_to_https_from_or_to_a_forwarded_port_could_reach_another_bmc(
    serve, tls, login, monkeypatch, standard
):
    other = serve(system(None), tls[0])
    bmc = serve(redirect(other.url + SYSTEM))
    monkeypatch.setitem(_STANDARD_PORTS, standard, (bmc if standard == "http" else other).server_port)
    with pytest.raises(Rejected, match=f"redirects to {other.url}: if that is this BMC"):
        redfish(bmc.url + SYSTEM, caFile=tls[1], **login).describe(NODE)
    assert other.received == []


@pytest.mark.parametrize("change", ["host", "port", "no TLS"])
def test_the_password_follows_no_redirect_away_from_the_bmc(serve, tls, login, change):
    other = serve(system(None), None if change == "no TLS" else tls[0])
    bmc = serve(None, tls[0])
    elsewhere = bmc.url.replace(LOOPBACK, "localhost") if change == "host" else other.url
    bmc.answer = redirect(elsewhere + SYSTEM)
    with pytest.raises(Rejected, match=f"redirects to {elsewhere}: if that is this BMC"):
        redfish(bmc.url + SYSTEM, caFile=tls[1], **login).describe(NODE)
    assert (len(bmc.received), other.received) == (1, [])


def test_redirects_without_end_are_given_up(serve, login):
    with pytest.raises(Rejected, match="redirects more than 3 times"):
        redfish(serve(redirect(SYSTEM)).url + SYSTEM, **login).describe(NODE)


def test_a_bmc_with_no_hard_reset_is_refused(serve, login):
    machine = redfish(serve(system(["GracefulRestart"])).url + SYSTEM, **login).describe(NODE)
    assert "does not offer ForceRestart or PowerCycle" in machine.can_reboot.reason


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_the_certificate_is_verified_unless_that_is_turned_off(serve, tls, login):
    server = serve(system(None), tls[0])
    with pytest.raises(Rejected, match="certificate is not trusted"):
        redfish(server.url + SYSTEM, **login).describe(NODE)
    assert not server.received
    for trust in ({"caFile": tls[1]}, {"insecureSkipVerify": True}):
        assert redfish(server.url + SYSTEM, **login, **trust).describe(NODE).can_reboot is True


def test_settings_that_could_reset_the_wrong_machine_are_refused(login, dead_url):
    url = dead_url + SYSTEM
    with pytest.raises(BadInput, match="a and b both have"):
        load("redfish", nodes={"a": {"url": url}, "b": {"url": url + "/"}}, **login)
    with pytest.raises(BadInput, match=r"nodes\.a\.url: must name one system"):
        redfish(dead_url, **login)
    with pytest.raises(BadInput, match="takes no login"):
        redfish(url.replace("//", "//admin:password@"), **login)
    with pytest.raises(BadInput, match="node a needs a username and a passwordFile"):
        redfish(url)


def error(status, *messages):
    general = {"code": "Base.1.0.GeneralError", "message": "See @Message.ExtendedInfo for more information."}
    return status, {"error": {**general, "@Message.ExtendedInfo": list(messages)}}


@pytest.mark.parametrize(
    ("answer", "cause", "is_passing"),
    [
        (
            error(
                400, {"MessageID": "iLO.0.10.InvalidOperationForSystemState", "MessageArgs": ["Power is off"]}
            ),
            "iLO.0.10.InvalidOperationForSystemState: Power is off",
            True,
        ),
        (
            error(400, {"MessageId": "IDRAC.1.6.SWC0700", "Message": "Not ready."}),
            "SWC0700: Not ready.",
            True,
        ),
        (
            error(503, {"Message": "No data."}, {"MessageId": "Base.1.12.ServiceTemporarilyUnavailable"}),
            "No data.; Base.1.12.ServiceTemporarilyUnavailable",
            True,
        ),
        (error(409, {"MessageId": "Base.1.8.ResourceInUse"}), "ResourceInUse", True),
        (error(403, {"MessageId": "Base.1.4.InsufficientPrivilege"}), "InsufficientPrivilege", False),
        ((400, {"Messages": [{"MessageID": "Base.0.10.ActionNotSupported"}]}), "ActionNotSupported", False),
        (error(400, None, {"MessageId": 7, "MessageArgs": 7}), "Base.1.0.GeneralError: See", False),
    ],
)
def test_a_refusal_has_each_message_and_is_tried_again_if_it_can_pass(
    serve, login, answer, cause, is_passing
):
    server = serve(lambda got: answer if got.method == "POST" else system(None)(got))
    driver = redfish(server.url + SYSTEM, **login)
    with pytest.raises(Rejected, match=cause) as raised:
        driver.reboot(request_for(driver, NODE))
    assert raised.value.retryable is is_passing


def test_an_internal_error_beside_a_passing_one_is_no_refusal(serve, login):
    answer = error(500, {"MessageId": "Base.1.8.InternalError"}, {"MessageId": "Base.1.8.ResourceInUse"})
    server = serve(lambda got: answer if got.method == "POST" else system(None)(got))
    driver = redfish(server.url + SYSTEM, **login)
    with pytest.raises(OutcomeUnknown, match="InternalError"):
        driver.reboot(request_for(driver, NODE))


def test_a_failed_tls_handshake_names_its_cause(serve, tls, login):
    tls[0].sni_callback = lambda *_: ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE
    with pytest.raises(OutcomeUnknown, match="ALERT_HANDSHAKE_FAILURE"):
        redfish(serve(system(None), tls[0]).url + SYSTEM, caFile=tls[1], **login).describe(NODE)


def with_password(password, refusal=(401, None)):
    return lambda got: (
        system(None)(got) if got.headers["authorization"] == basic_auth("admin", password) else refusal
    )


@pytest.mark.parametrize(
    "refusal", [(401, None), error(400, {"MessageId": "iLO.2.14.UnauthorizedLoginAttempt"})]
)
def test_a_refused_password_is_not_sent_again_until_its_file_changes(serve, login, refusal):
    server = serve(with_password("new-password", refusal))
    driver, said = redfish(server.url + SYSTEM, **login), set()
    for _ in range(6):
        with pytest.raises(
            Rejected, match=f"answered 40.*or at once when {login['passwordFile']} changes"
        ) as raised:
            driver.describe(NODE)
        said.add((str(raised.value), raised.value.retryable, raised.value.retry_after))
    # With a retry_after, the controller would not ask, and the new password would go unseen.
    assert (len(server.received), said) == (1, {(str(raised.value), True, None)})
    Path(login["passwordFile"]).write_text("new-password")
    assert driver.describe(NODE).state is MachineState.RUNNING


def test_a_refused_password_is_tried_again_after_the_wait(serve, login, monkeypatch):
    monkeypatch.setattr(_logins, "WAIT_HOURS", 0)
    server = serve(with_password("other"))
    driver = redfish(server.url + SYSTEM, **login)
    with pytest.raises(Rejected, match="401"):
        driver.describe(NODE)
    server.answer = with_password(PASSWORD)
    assert driver.describe(NODE).state is MachineState.RUNNING


def test_the_systems_of_one_bmc_share_one_try_and_another_bmc_is_still_asked(serve, login):
    chassis, other = serve(with_password("other")), serve(with_password(PASSWORD))
    blades = {f"blade-{n}": {"url": f"{chassis.url}{SYSTEM}{n}"} for n in range(8)}
    driver = load("redfish", nodes={**blades, "a": {"url": other.url + SYSTEM}}, **login)
    with ThreadPoolExecutor(len(blades)) as pool:
        asked = [pool.submit(driver.describe, node(name)) for name in blades]
    assert all("answered 401" in str(each.exception()) for each in asked)
    assert (len(chassis.received), driver.describe(NODE).state) == (1, MachineState.RUNNING)


def test_a_login_that_is_refused_at_the_reset_is_not_sent_again_either(serve, login):
    server = serve(lambda got: (401, None) if got.method == "POST" else system(None)(got))
    driver = redfish(server.url + SYSTEM, **login)
    request = request_for(driver, NODE)
    for _ in range(2):
        with pytest.raises(Rejected, match="401") as raised:
            driver.reboot(request)
    assert (len(server.posts), raised.value.retryable) == (1, True)


@pytest.mark.parametrize("status", [403, 404, 503])
def test_no_other_failure_holds_a_password_back(serve, login, status):
    server = serve(lambda _: (status, None))
    driver = redfish(server.url + SYSTEM, **login)
    with pytest.raises((Rejected, OutcomeUnknown), match=f"{status}$"):
        driver.describe(NODE)
    server.answer = system(None)
    assert driver.describe(NODE).state is MachineState.RUNNING
