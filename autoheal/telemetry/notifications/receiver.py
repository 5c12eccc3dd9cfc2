"""Send to one Apprise URL. The URL is a secret, so no error here quotes it."""

import logging
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoheal.config.notifications import Notification
from autoheal.errors import BadInput, Failure
from autoheal.telemetry.notifications.text import Message

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)


def check_receivers(notifications: Sequence[Notification]) -> None:
    """Check that each file holds a usable URL. This sends nothing."""
    if notifications and not find_spec("apprise"):
        raise BadInput(
            "notifications: Apprise is not installed: in a checkout, run `pip install '.[notify]'`"
        )
    for index, notification in enumerate(notifications):
        try:
            _load(notification.url_file)
        except Failure as error:
            raise BadInput(f"notifications[{index}].urlFile: {error}") from None


def opens_alerts(url_file: str) -> bool:
    return _pager_duty(_load(url_file)) is not None


def send(url_file: str, message: Message, alert_key: str = "") -> None:
    """Send one message. The file is read each time, because a mounted Secret can change."""
    receiver = _load(url_file)
    if service := _pager_duty(receiver):
        service.action, service.dedup = "trigger", alert_key
    plugin: Any = receiver[0]
    if plugin.protocol == "json":  # the fields that the URL sets stay as they are
        plugin.payload_extras = {**message.fields, **plugin.payload_extras}
    _notify(receiver, message, url_file)


def resolve(url_file: str, alert_key: str) -> None:
    """Resolve an alert. Do nothing if the file now names another service."""
    receiver = _load(url_file)
    if service := _pager_duty(receiver):
        service.action, service.dedup = "resolve", alert_key
        _notify(receiver, Message("", "Resolved.", "success"), url_file)  # only the key is sent


def _pager_duty(receiver: "Apprise") -> Any:
    service: Any = receiver[0]
    return service if service.secure_protocol == "pagerduty" else None


def _notify(receiver: "Apprise", message: Message, url_file: str) -> None:
    reached = _watch_targets(receiver)
    result = receiver.notify(message.body, message.title, message.type, body_format="text")
    if result:
        return
    if reached:  # another try would repeat it to those, for as long as one address is wrong
        log.warning("a notification reached only some of the targets in %s, and is not tried again", url_file)
        return
    status = re.search(r"\berror=([0-9]{3})\b", " ".join(each.message for each in result.logs()))
    raise Failure(f"it answered {status[1]}" if status else "it cannot be reached, or it refused")


def _watch_targets(receiver: "Apprise") -> list[object]:
    """Return a list that fills with the targets that accept the message. Apprise does not tell which."""
    service: Any = receiver[0]
    mark, reached = service.mark_delivered, []

    def mark_delivered(key: object, per_message: bool = False) -> None:
        mark(key, per_message)
        if len(service) > 1 and not per_message:  # a per-message key is no target, but an icon or the like
            reached.append(key)

    service.mark_delivered = mark_delivered
    return reached


def _load(url_file: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset

    logging.getLogger("apprise").propagate = False  # its warnings quote tokens
    try:
        lines = Path(url_file).read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
    except OSError as error:
        raise Failure(f"cannot read {url_file}: {error.strerror}") from None
    if len(lines) != 1 or not lines[0].isprintable():
        raise Failure(f"{url_file} must hold one URL, as UTF-8 text (not UTF-16, not empty)")
    # With no overall timeout Apprise uses the caller's thread, and not a pool that all receivers share.
    asset = AppriseAsset(app_id="autoheal", app_desc="autoheal", async_mode=False, service_timeout=0)
    asset.http_redirects = False  # a redirect turns the POST into a GET, whose 200 would count as delivery
    receiver = Apprise(asset=asset)
    if not receiver.add(lines[0]) or len(receiver) != 1:
        raise Failure(f"{url_file} does not hold one URL that Apprise knows, like slack://... or json://HOST")
    return receiver
