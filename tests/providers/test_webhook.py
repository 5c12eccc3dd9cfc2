import os
from datetime import timedelta

import pytest

from autoheal.errors import BadInput
from autoheal.plugin import Machine, MachineState, OutcomeUnknown, Refused, Rejected, Request
from autoheal.plugin.testing import Conformance
from tests.support.drivers import REQUEST_ID, load, request_for
from tests.support.webhook import NODE, RUNNING, Machines, service, webhook_lab

pytestmark = pytest.mark.slow

REQUEST = Request(node=NODE, machine=Machine(id="m-1", state=MachineState.RUNNING), id=REQUEST_ID)


class TestConformance(Conformance):
    actions = ("reboot", "replace", "power_off")

    @pytest.fixture
    def lab(self, serve, tmp_path):
        (tmp_path / "token").write_text("token-secret\n")
        return webhook_lab(serve(Machines()), tokenFile=str(tmp_path / "token"))


def test_the_calls_are_those_of_the_protocol(serve):
    server = serve(service)
    driver = load("webhook", url=server.url + "/v1/")
    driver.replace(request_for(driver, NODE))
    about = {"name": "a", "uid": "uid-a", "providerID": "lab://a", "labels": {"pool": "blue"}}
    body = {"apiVersion": "autoheal.dev/v1alpha1", "node": about}
    assert [(post.path, post.json) for post in server.posts] == [
        ("/v1/describe", body),
        ("/v1/replace", body | {"machine": "a", "requestId": REQUEST_ID}),
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, False), ({"canPowerOff": True}, True), ({"canPowerOff": True, "hold": "no"}, Refused("no"))],
)
def test_only_a_service_that_says_so_can_power_off(serve, fields, expected):
    driver = load("webhook", url=serve(lambda _: (200, RUNNING | fields)).url)
    assert driver.describe(NODE).can_power_off == expected


@pytest.mark.parametrize(("said", "loss"), [(None, ""), ("its disk is in memory", "its disk is in memory")])
def test_a_service_can_say_what_a_power_off_destroys(serve, said, loss):
    answer = RUNNING | {"canPowerOff": True, "powerOffDestroys": said}
    assert load("webhook", url=serve(lambda _: (200, answer)).url).describe(NODE).power_off_destroys == loss


@pytest.mark.parametrize(("key", "field"), [("parked", "parked"), ("removalWaitsFor", "removal_waits_for")])
@pytest.mark.parametrize(("said", "shown"), [(None, ""), ("rack 4, for p4ssword", "rack 4, for ***")])
def test_a_service_can_say_why_a_machine_is_off_or_does_not_go(serve, key, field, said, shown):
    url = serve(lambda _: (200, RUNNING | {key: said})).url.replace("//", "//me:p4ssword@")
    assert getattr(load("webhook", url=url).describe(NODE), field) == shown


def test_a_hold_refuses_both_actions_and_unknown_fields_are_ignored(serve):
    answer = RUNNING | {"canReplace": False, "hold": "rack 4 is being moved", "refills": False, "new": 1}
    hold = Refused("rack 4 is being moved")
    assert load("webhook", url=serve(lambda _: (200, answer)).url).describe(NODE) == Machine(
        id="m-1", state=MachineState.RUNNING, can_reboot=hold, can_replace=hold, refills=False
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, RUNNING | {"state": "Fine"}), "state: Input should be 'Running'"),
        ((200, {"state": "Gone"}), "id: Field required"),
        ((200, b"<html>Sign in</html>"), "the body: Invalid JSON"),
        ((404, b"<html>Not found</html>"), "answered 404"),
    ],
)
def test_an_unusable_description_names_its_fault(serve, answer, cause):
    with pytest.raises((OutcomeUnknown, Rejected), match=cause):
        load("webhook", url=serve(lambda _: answer).url).describe(NODE)


@pytest.mark.parametrize("status", [307, 408, 409, 500, 502])
def test_these_statuses_leave_the_outcome_unknown(serve, status):
    server = serve(lambda _: (status, None, {"Location": "/reboot"}))
    with pytest.raises(OutcomeUnknown, match=str(status)):
        load("webhook", url=server.url).reboot(REQUEST)
    assert len(server.posts) == 1


@pytest.mark.parametrize(
    ("status", "header", "retryable", "wait"),
    [(429, "90", True, timedelta(seconds=90)), (429, "soon", True, None), (422, "90", False, None)],
)
def test_a_refusal_says_why_and_whether_to_try_again(serve, status, header, retryable, wait):
    server = serve(lambda _: (status, {"message": "no spare machine"}, {"Retry-After": header}))
    with pytest.raises(Rejected, match="no spare machine") as raised:
        load("webhook", url=server.url).replace(REQUEST)
    assert (raised.value.retryable, raised.value.retry_after) == (retryable, wait)


def test_a_connection_never_made_is_a_retryable_refusal_that_names_only_the_host(dead_url):
    url = dead_url.replace("//", "//user:secret@") + "/secret?key=secret"
    with pytest.raises(Rejected) as raised:
        load("webhook", url=url).reboot(REQUEST)
    assert raised.value.retryable
    assert str(raised.value) == f"cannot connect to the webhook at {dead_url[7:]}: Connection refused"


def test_a_login_in_the_url_is_hidden_when_the_server_quotes_it(serve):
    server = serve(lambda got: (401, {"message": f"p@ssword in {got.headers['authorization']}"}))
    with pytest.raises(Rejected, match=r"401: \*\*\* in Basic \*\*\*$"):
        load("webhook", url=server.url.replace("//", "//me:p%40ssword@")).reboot(REQUEST)


def test_a_private_certificate_needs_its_ca_file(serve, tls):
    server = serve(service, tls[0])
    with pytest.raises(Rejected, match="certificate is not trusted"):
        load("webhook", url=server.url).reboot(REQUEST)
    load("webhook", url=server.url, caFile=tls[1]).reboot(REQUEST)
    assert len(server.posts) == 1


def test_a_tls_error_after_the_request_is_no_refusal(serve, tls):
    def answer_in_plain_text(_):
        os.write(server.connection.fileno(), b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
        return 202, None

    server = serve(answer_in_plain_text, tls[0])
    server.verify_request = lambda connection, _: setattr(server, "connection", connection) or True
    with pytest.raises(OutcomeUnknown):
        load("webhook", url=server.url, caFile=tls[1]).reboot(REQUEST)
    assert len(server.posts) == 1


def test_a_ca_file_without_a_certificate_stops_the_start(dead_url, tmp_path):
    (tmp_path / "ca.crt").write_text("LS0tLS1CRUdJTi, still in base64")
    with pytest.raises(BadInput, match=r"caFile: .* certificates in PEM form"):
        load("webhook", url=dead_url, caFile=str(tmp_path / "ca.crt"))


def test_a_rotated_token_is_used_however_it_was_saved(serve, tmp_path):
    server, file = serve(service), tmp_path / "token"
    file.write_text("first")
    driver = load("webhook", url=server.url, tokenFile=str(file))
    file.write_bytes(b"\xef\xbb\xbfsecond\r\n\r\n")
    driver.describe(NODE)
    assert server.posts[0].headers["authorization"] == "Bearer second"


@pytest.mark.parametrize("content", [b"", b"secret\nsecret", "secret".encode("utf-16")])
def test_an_unusable_token_stops_the_start_without_being_shown(dead_url, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(BadInput, match="must hold one line of ASCII text") as raised:
        load("webhook", url=dead_url, tokenFile=str(tmp_path / "token"))
    assert "secret" not in str(raised.value)
