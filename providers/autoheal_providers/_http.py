"""Call a JSON API, and tell which failures mean that nothing happened. No message holds a secret."""

import json
import re
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, reduce
from operator import getitem
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from pydantic import BaseModel, ValidationError

from autoheal.plugin import OutcomeUnknown, Rejected, http_failure

Model = TypeVar("Model", bound=BaseModel)

LONGEST_DETAIL = 300
_MOST_ITEMS = 10


@dataclass(frozen=True)
class Complaint:
    """This is what the body of an error says."""

    cause: str
    is_passing: bool = False  # its code says that nothing happened, and that a later try may work


def joined(*parts: str, by: str = ": ") -> str:
    return by.join(filter(None, parts))


def retry_after(headers: Mapping[str, str]) -> timedelta | None:
    try:
        return timedelta(seconds=urllib3.Retry().parse_retry_after(headers["retry-after"]))
    except (KeyError, ValueError, OverflowError, urllib3.exceptions.InvalidHeader):
        return None


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short value, like the 1 of ?v=1, is hidden only where it stands alone.
        edge = r"\b" if len(secret) < 8 and secret.isalnum() else ""
        text = re.sub(edge + re.escape(secret) + edge, "***", text)
    return text


def basic_auth(username: str, password: str) -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


@dataclass(frozen=True)
class Answer:
    source: str
    response: requests.Response
    hide: Callable[[str], str]
    read_error: Callable[["Answer"], Complaint]

    @property
    def status(self) -> int:
        return self.response.status_code

    def text_at(self, *keys: str | int) -> str:
        """Return the string at these keys of the JSON body, or "" if there is none, as on a proxy's page."""
        value = self._at(keys)
        return value if isinstance(value, str) else ""

    def places_in(self, *keys: str | int) -> list[tuple[str | int, ...]]:
        """Return the keys of each of the first items in the list at these keys."""
        value = self._at(keys)
        return (
            [(*keys, index) for index in range(min(len(value), _MOST_ITEMS))]
            if isinstance(value, list)
            else []
        )

    def quote(self, cause: str) -> str:
        """Make the server's own words fit to be shown."""
        return self.hide(cause)[:LONGEST_DETAIL]

    def summary(self) -> str:
        return joined(f"{self.source} answered {self.status}", self.quote(self.read_error(self).cause))

    def require_success(self) -> None:
        if 200 <= self.status < 300:
            return
        wait = retry_after(self.response.headers)
        if self.read_error(self).is_passing:
            raise Rejected(self.summary(), retryable=True, retry_after=wait)
        raise http_failure(self.status, self.summary(), retry_after=wait)

    def parse(self, model: type[Model]) -> Model:
        self.require_success()
        try:
            # pydantic's own parser refuses the whole body for half a surrogate pair in any text.
            return model.model_validate(json.loads(self.response.content.decode("utf-8-sig", "replace")))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the body"
            raise OutcomeUnknown(f"{self.source} gave an unusable answer: {where}: {first['msg']}") from None
        except (ValueError, RecursionError):
            raise OutcomeUnknown(f"{self.source} gave an unusable answer: the body: Invalid JSON") from None

    def _at(self, keys: Iterable[str | int]) -> Any:
        try:
            return reduce(getitem, keys, self._body)
        except (LookupError, TypeError):
            return None

    @cached_property
    def _body(self) -> Any:
        try:
            return self.response.json()
        except (ValueError, RecursionError):
            return None


def _plain_message(answer: Answer) -> Complaint:
    return Complaint(answer.text_at("message") or answer.text_at("error", "message"))


@dataclass(frozen=True, kw_only=True, repr=False)
class Api:
    http: requests.Session
    name: str  # for messages
    url: str
    timeout: timedelta
    credentials: Mapping[str, str] = field(default_factory=dict)  # headers
    secrets: Sequence[str] = ()  # any that the headers do not show as they are
    verify: bool | str = True
    read_error: Callable[[Answer], Complaint] = _plain_message

    def call(
        self, method: str, path: str, body: Any = None, params: Mapping[str, str | int] | None = None
    ) -> Answer:
        base = urlsplit(self.url)
        source = f"{self.name} at {base.netloc.rpartition('@')[2]}"
        try:
            response = self.http.request(
                method,
                base._replace(path=base.path.rstrip("/") + path).geturl(),
                json=body,
                params=params,
                headers={"Accept": "application/json", "User-Agent": "autoheal"},
                auth=self._sign if self.credentials else None,  # as headers, ~/.netrc would override them
                timeout=self.timeout.total_seconds(),
                verify=self.verify,
            )
        except (OSError, ValueError) as error:  # its text quotes the URL
            raise self._no_answer(source, error) from None
        return Answer(source, response, self._hide, self.read_error)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update(self.credentials)
        return request

    def _no_answer(self, source: str, error: Exception) -> Exception:
        if cause := why_never_sent(error):
            return Rejected(f"cannot connect to {source}: {cause}", retryable=True)
        late_body = isinstance(error.__context__, urllib3.exceptions.ReadTimeoutError)
        if isinstance(error, requests.Timeout) or late_body:
            return OutcomeUnknown(f"no answer from {source} in {self.timeout.total_seconds():g}s")
        if "WRONG_VERSION_NUMBER" in str(error):  # mostly in the handshake, but also in place of the answer
            return OutcomeUnknown(f"{source} answered without TLS")
        tls_alert = re.search(r"\[SSL: (\w+)\]", str(error))
        return OutcomeUnknown(
            f"no answer from {source} ({tls_alert[1] if tls_alert else type(error).__name__})"
        )

    def _hide(self, text: str) -> str:
        """Mask our secrets in a text, because a server may quote the request back."""
        url = urlsplit(self.url)
        in_url = [url.username or "", url.password or "", url.path.strip("/")]
        in_url += [pair.split("=", 1)[-1] for pair in url.query.split("&")]
        headers = [*self.credentials.values(), basic_auth(unquote(in_url[0]), unquote(in_url[1]))]
        secrets = {*self.secrets, *in_url, *map(unquote, in_url), *(h.split(" ", 1)[-1] for h in headers)}
        return hide(text, secrets)


def why_never_sent(error: BaseException) -> str:
    """Return the cause if the connection or its certificate check certainly failed, and "" otherwise."""
    inner: Any = error
    while isinstance(inner, BaseException):
        if isinstance(inner, urllib3.exceptions.NewConnectionError):
            return getattr(inner.__cause__, "strerror", None) or "the connection failed"
        if isinstance(inner, urllib3.exceptions.ConnectTimeoutError):
            return "timed out"
        if isinstance(inner, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({getattr(inner, 'verify_message', 'wrong host')})"
        inner = getattr(inner, "reason", None) or next(reversed(inner.args), None)
    return ""
