import socketserver
import threading
from email import message_from_bytes

import pytest
from apprise.plugins.slack import NotifySlack

from autoheal.config.load import load_config
from autoheal.config.notifications import Notification
from autoheal.errors import BadInput, Failure
from autoheal.telemetry.notifications.receiver import check_receivers, send
from autoheal.telemetry.notifications.text import Message
from tests.telemetry.inbox import SECRET

MESSAGE = Message("A title", "A <b>body</b>", "warning")


def test_a_json_receiver_gets_the_fields_unless_its_url_sets_them(new_inbox):
    inbox = new_inbox()
    inbox.url_file.write_text(inbox.url_file.read_text().strip() + "&:pool=mine")
    fields = {"node": 'a "b"', "pool": "web", "more": [{"node": "c"}]}
    send(str(inbox.url_file), Message("A title", "A body", "warning", fields))
    assert inbox.messages[0].items() >= {**fields, "pool": "mine", "title": "A title"}.items()


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ("[{urlFile: /a, events: [NodeReplace]}]", r"notifications\[0\].events\[0\]: must be .*NodeReplaced"),
        ("[{urlFile: /a, events: []}]", r"notifications\[0\].events"),
        ("[{urlFile: /a}, {urlFile: /a}]", r"notifications\[1\].urlFile: is listed twice"),
        (f"[{{url: 'json://host/{SECRET}'}}]", r"notifications\[0\].url: unknown key"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, entries, complaint):
    (tmp_path / "config").write_text(f"notifications: {entries}")
    with pytest.raises(BadInput, match=complaint) as caught:
        load_config(tmp_path / "config")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read"),
        (b"", "must hold one URL"),
        (f"json://127.0.0.1/{SECRET}".encode("utf-16"), "not UTF-16"),
        (f"json://127.0.0.1/{SECRET}\njson://127.0.0.1/b".encode(), "must hold one URL"),
        (f"nosuch://{SECRET}".encode(), "that Apprise knows"),
        (f"slack://{SECRET}".encode(), "that Apprise knows"),
    ],
)
def test_a_bad_url_file_is_refused_at_start_without_quoting_it(tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "url").write_bytes(content)
    with pytest.raises(BadInput, match=rf"notifications\[0\].urlFile: .*{complaint}") as caught:
        check_receivers([Notification.model_validate({"urlFile": str(tmp_path / "url")})])
    assert SECRET not in str(caught.value)


@pytest.mark.slow
def test_a_url_file_may_be_saved_on_windows_and_rotated(new_inbox):
    first, second = new_inbox(), new_inbox()
    send(str(first.url_file), MESSAGE)
    first.url_file.write_text(f"\n{second.url_file.read_text()}\n", encoding="utf-8-sig", newline="\r\n")
    send(str(first.url_file), MESSAGE)
    for inbox in (first, second):
        assert [(m["title"], m["message"], m["type"]) for m in inbox.messages] == [
            (MESSAGE.title, MESSAGE.body, MESSAGE.type)
        ]


@pytest.mark.slow
@pytest.mark.parametrize("status", [403, 302])  # the page that a redirect leads to would answer 200
def test_a_refusal_is_reported_with_its_status(new_inbox, status):
    inbox = new_inbox()
    inbox.status = status
    with pytest.raises(Failure, match=f"it answered {status}"):
        send(str(inbox.url_file), MESSAGE)


@pytest.mark.slow
def test_slack_is_sent_text_that_is_no_markup(new_inbox, monkeypatch):
    inbox = new_inbox()
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://127.0.0.1:{inbox.server_port}")
    inbox.url_file.write_text("slack://TA/BB/cc")
    send(str(inbox.url_file), Message("<!here>", "<!channel> <https://example.com|*see*>", "warning"))
    (message,) = inbox.messages
    assert not message["mrkdwn"]
    assert "!channel" in str(message)
    assert "<" not in str(message)


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n"))))
            self.wfile.write(b"550 no such user\r\n" if b"<left@" in line else b"250 ok\r\n")


@pytest.fixture
def mail_to(tmp_path):
    """Sends MESSAGE to the addresses, and gives the mails that arrived."""

    def mail(addresses):
        with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
            server.mails = []
            threading.Thread(target=server.handle_request, daemon=True).start()
            port = server.server_address[1]
            (tmp_path / "url").write_text(f"mailto://127.0.0.1:{port}?from=a@example.com&to={addresses}")
            send(str(tmp_path / "url"), MESSAGE)
        return server.mails

    return mail


@pytest.mark.slow
def test_mail_is_delivered_with_the_text_kept_as_text(mail_to):
    (mail,) = mail_to("b@example.com")
    assert mail.get_content_type() == "text/plain"
    assert mail.get_payload(decode=True).decode().strip() == MESSAGE.body
    assert mail["To"] == "b@example.com"


@pytest.mark.slow
def test_one_bad_address_does_not_have_the_others_sent_a_message_for_ever(mail_to, caplog):
    assert [each["To"] for each in mail_to("b@example.com,left@example.com")] == ["b@example.com"]
    assert "reached only some" in caplog.text
    with pytest.raises(Failure):
        mail_to("left@example.com,left@example.org")
