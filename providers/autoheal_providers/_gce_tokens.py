"""Get access tokens from Google's Application Default Credentials."""

import re
import threading
from datetime import timedelta
from typing import Any

import google.auth
import requests
from google.auth.exceptions import DefaultCredentialsError
from google.auth.transport.requests import Request

from autoheal.plugin import Rejected

_SCOPES = ("https://www.googleapis.com/auth/compute", "https://www.googleapis.com/auth/cloud-platform")
_ERROR_CODE = re.compile(
    r"invalid_(client|grant|request|scope|target)|unauthorized_client|access_denied|PERMISSION_DENIED"
)


class _Transport(Request):  # type: ignore[misc]
    """This replaces the library's default timeout, which is two minutes."""

    def __init__(self, http: requests.Session, timeout: timedelta) -> None:
        super().__init__(http)
        self._seconds = timeout.total_seconds()

    def __call__(self, *args: Any, timeout: float | None = None, **kwargs: Any) -> Any:
        return super().__call__(*args, timeout=min(timeout or self._seconds, self._seconds), **kwargs)


class GceTokens:
    def __init__(self, http: requests.Session, timeout: timedelta) -> None:
        self._transport = _Transport(http, timeout)
        self._credentials: Any = None
        self._lock = threading.Lock()

    def get(self) -> str:
        """Return a valid token. The credentials are looked for late, because that may take requests."""
        try:
            with self._lock:
                if self._credentials is None:
                    self._credentials, _ = google.auth.default(_SCOPES, self._transport)
                if not self._credentials.valid:
                    self._credentials.refresh(self._transport)
                return str(self._credentials.token)
        except DefaultCredentialsError:
            message = (
                "no usable Google credentials: set up Workload Identity, or name a valid file in "
                "GOOGLE_APPLICATION_CREDENTIALS"
            )
        except Exception as error:  # its text may hold the token server's whole answer
            code = _ERROR_CODE.search(str(error))
            cause = code[0] if code else type(error).__name__
            message = f"Google gave no access token for these credentials ({cause})"
        raise Rejected(message, retryable=True)
