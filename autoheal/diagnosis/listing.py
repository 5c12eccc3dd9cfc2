"""Lists from the API server's cache, with little memory. Paging through etcd would take seconds."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypedDict, TypeVar

import msgspec
import urllib3

from autoheal.kube.client import FROM_CACHE, Client

T = TypeVar("T")

BYTES_PER_READ = 100_000
_FIRST_ITEM = re.compile(rb'"items":\[(\{"\w+":)')


class _Page(TypedDict, Generic[T]):
    items: list[T] | None


def list_cached(client: Client, path: str, schema: Any, parse: Callable[[Any], T]) -> list[T]:
    """Parse the items while they arrive. The cache ignores `limit`, and an answer can have 100 MB."""
    found: list[T] = []
    items = msgspec.json.Decoder(list[schema])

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
            found.extend(map(parse, whole))
            del text[start : end + 1]
            return

    def read(response: urllib3.BaseHTTPResponse) -> bytes:
        text = bytearray()
        while piece := response.read(max(BYTES_PER_READ, len(text))):
            text += piece
            take_items(text)
        return bytes(text)

    rest = client.request("GET", path, params=FROM_CACHE, schema=_Page[schema], read=read)
    return [*found, *map(parse, rest["items"] or ())]
