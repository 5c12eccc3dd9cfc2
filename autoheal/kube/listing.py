"""Lists from the API server's cache, with little memory. Paging through etcd would take seconds."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import urllib3

from autoheal.kube.client import FROM_CACHE, TIMEOUT_SECONDS, Client, Page, Params

T = TypeVar("T")

BYTES_PER_READ = 100_000
_FIRST_ITEM = re.compile(rb'"items":\[(\{"\w+":)')


def list_cached(
    client: Client,
    path: str,
    schema: Any,
    parse: Callable[[Any], T | None],
    selectors: Params | None = None,
    timeout: float = TIMEOUT_SECONDS,
) -> list[T]:
    """Parse the items while they arrive, and keep only the results that are not None.

    The cache ignores `limit`, so an answer can have 100 MB, and five times that once it is decoded.
    """
    found: list[T] = []
    items = msgspec.json.Decoder(list[schema])

    def keep(raws: list[Any]) -> None:
        found.extend(each for each in map(parse, raws) if each is not None)

    def take_items(text: bytearray) -> None:
        """Parse and remove the items before the last place where one seems to begin."""
        if not (first := _FIRST_ITEM.search(text)):
            return
        start = first.start(1)
        end = len(text)
        # It may also be an object inside an item. Then what comes before it is not a valid list.
        while (end := text.rfind(b"," + first[1], start, end)) > 0:
            try:
                whole = items.decode(b"[" + text[start:end] + b"]")
            except msgspec.DecodeError:
                continue
            keep(whole)
            del text[start : end + 1]
            return

    def read(response: urllib3.BaseHTTPResponse) -> bytes:
        text = bytearray()
        while piece := response.read(max(BYTES_PER_READ, len(text))):
            text += piece
            take_items(text)
        return bytes(text)

    params = {**(selectors or {}), **FROM_CACHE}
    rest = client.request("GET", path, params=params, timeout=timeout, schema=Page[schema], read=read)
    keep(rest["items"] or [])
    return found
