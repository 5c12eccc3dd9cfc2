"""Limit the size and the time of an HTTP answer."""

import http.client
import io
import socket
import time
from collections.abc import Iterable
from typing import Any

from autoheal.plugin._failures import OutcomeUnknown

DEFAULT_TIMEOUT_SECONDS = 30.0
MAX_ANSWER_MIB = 8
CHUNK_BYTES = 1 << 16


def join_limited(chunks: Iterable[bytes]) -> bytes:
    """Join the chunks of a body, and stop reading at the limit."""
    body = io.BytesIO()
    for chunk in chunks:
        body.write(chunk)
        if body.tell() > MAX_ANSWER_MIB << 20:
            raise OutcomeUnknown(f"the answer is larger than the limit of {MAX_ANSWER_MIB} MiB")
    return body.getvalue()


class DeadlineResponse(http.client.HTTPResponse):
    """This applies the socket's timeout to the whole answer, headers included, not to each read."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(self.fp.detach(), sock))


class _DeadlineReader(io.RawIOBase):
    def __init__(self, raw: Any, sock: socket.socket) -> None:
        self._raw = raw
        self._sock = sock
        self._deadline = time.monotonic() + (sock.gettimeout() or DEFAULT_TIMEOUT_SECONDS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        self._sock.settimeout(left)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()
