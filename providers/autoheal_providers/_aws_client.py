"""Call AWS through boto3 with no retries, and turn its errors into those of the driver contract."""

import io
import os
import threading
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import parse_qs

import boto3
import botocore.session
import requests
import urllib3
from botocore import exceptions
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.parsers import ResponseParserError

from autoheal.plugin import OutcomeUnknown, Rejected, http_failure
from autoheal_providers._http import LONGEST_DETAIL, hide, joined, retry_after, why_never_sent

# These codes mean that nothing happened, although some come with a 5xx status.
_TRY_LATER = {
    "RequestLimitExceeded",
    "Throttling",
    "ScalingActivityInProgress",
    "ResourceContention",
    "IncorrectState",
    "IncorrectInstanceState",
    "IncorrectSpotRequestState",
    "InsufficientCapacity",
    "InsufficientCapacityOnHost",
    "InsufficientHostCapacity",
    "InsufficientInstanceCapacity",
    "InsufficientReservedInstanceCapacity",
    "ReservationCapacityExceeded",
    "InstanceLimitExceeded",
    "VcpuLimitExceeded",
    "ExpiredToken",
    "RequestExpired",
}
_DENIED = {"AccessDenied", "UnauthorizedOperation"}


class NoSuchInstance(Rejected):
    pass


class Denied(Rejected):
    pass


class AwsClient:
    def __init__(self, http: requests.Session, region: str, timeout: timedelta) -> None:
        self._http = http
        self._region = region
        self._seconds = timeout.total_seconds()
        # max_attempts=1 would send twice.
        self._config = Config(retries={"mode": "standard", "total_max_attempts": 1})
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._last = threading.local()

    def call(self, service: str, operation: str, **parameters: Any) -> Any:
        self._last.status, self._last.wait, self._last.secrets = 0, None, []
        try:
            return getattr(self.client(service), operation)(**parameters)
        except exceptions.ClientError as error:
            raise _answered(error, self._last.wait, self._last.secrets) from None
        except ResponseParserError:  # such as a proxy's page
            message = f"AWS {service} answered {self._last.status}"
            raise http_failure(self._last.status, message, retry_after=self._last.wait) from None
        except (Rejected, OutcomeUnknown):
            raise
        except Exception as error:  # its text may hold a URL
            if cause := why_never_sent(error):
                message = f"cannot connect to AWS {service} in {self._region}: {cause}"
                raise Rejected(message, retryable=True) from None
            raise OutcomeUnknown(f"no usable answer from AWS {service} ({type(error).__name__})") from None

    def client(self, service: str) -> Any:
        """Return a service's thread-safe client. It is made late: finding credentials may take requests."""
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self._session().client(service, config=self._config)
                self._clients[service].meta.events.register("before-parse", self._note_status)
            return self._clients[service]

    def _note_status(self, response_dict: dict[str, Any], **_: Any) -> None:
        self._last.status = response_dict["status_code"]

    def _send(self, verify: str | bool, request: Any, **_: Any) -> Any:
        """Send in botocore's place, because it limits neither the size nor the total time of an answer."""
        prepared = requests.Request(request.method, request.url, dict(request.headers), data=request.body)
        answer = self._http.send(prepared.prepare(), timeout=self._seconds, verify=verify)
        self._last.wait, self._last.secrets = retry_after(answer.headers), _secrets_in(request)
        body = urllib3.HTTPResponse(io.BytesIO(answer.content), preload_content=False)
        return AWSResponse(request.url, answer.status_code, answer.headers, body)

    def _session(self) -> Any:
        try:
            core = botocore.session.get_session()
            verify = core.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE") or True
            core.register("before-send", partial(self._send, verify))  # for STS too
            session = boto3.Session(region_name=self._region, botocore_session=core)
            found = session.get_credentials()
        except exceptions.BotoCoreError as error:  # its text may hold a credential process's output
            raise Rejected(f"cannot load AWS credentials ({type(error).__name__})", retryable=True) from None
        if found is None:  # a client made now would stay without them for good
            raise Rejected(
                "no AWS credentials: give the ServiceAccount a role, or set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY",
                retryable=True,
            )
        return session


def _secrets_in(request: Any) -> list[str]:
    def text(value: str | bytes | None) -> str:
        return value.decode() if isinstance(value, bytes) else value or ""

    headers = [text(request.headers.get(name)) for name in ("Authorization", "X-Amz-Security-Token")]
    return headers + parse_qs(text(request.body)).get("WebIdentityToken", [])


def _answered(error: Any, wait: timedelta | None, secrets: list[str]) -> Exception:
    details = error.response.get("Error", {})
    code, status = details.get("Code") or "", error.response["ResponseMetadata"]["HTTPStatusCode"]
    # The message of a wrong signature quotes the whole request, in a form of its own.
    cause = "" if "Signature" in code else hide(details.get("Message") or "", secrets)
    message = joined(f"AWS answered {error.operation_name} with {code or status}", cause[:LONGEST_DETAIL])
    if code == "InvalidInstanceID.NotFound":
        return NoSuchInstance(message)
    if code in _DENIED:
        return Denied(message)
    if code in _TRY_LATER:
        return Rejected(message, retryable=True, retry_after=wait)
    return http_failure(status, message, retry_after=wait)
