"""Read a user's YAML or JSON, within limits on its size and depth."""

import io
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from autoheal.errors import BadInput

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 100_000
_BYTES_PER_READ = 1 << 20
_CHARACTERS_PER_VALUE = 100  # a long text counts as many values
_FENCE = re.compile(r"(?:\A\s*|\n)(```|~~~)")
_HINTS = {
    b"\t": " (indent with spaces, not tabs)",
    "\u00a0".encode(): " (it has no-break spaces: retype them)",
    b"// ": " (remove any // comment)",
}


def read_bytes(path: Path, limit_mib: int) -> bytes:
    """Read a file, or standard input if the path is `-`."""
    limit, data = limit_mib << 20, io.BytesIO()
    too_large = BadInput(f"{path} is larger than the limit of {limit_mib} MiB")
    try:
        if path.is_file() and path.stat().st_size > limit:
            raise too_large
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            # In pieces, because `read` first reserves all the memory that it is allowed to fill.
            while data.tell() <= limit and (piece := file.read(_BYTES_PER_READ)):
                data.write(piece)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if data.tell() > limit:
        raise too_large
    return data.getvalue()


def refuse_markdown(data: bytes, source: str) -> None:
    """Fail on a pasted Markdown code fence, because the parser's error would not name it."""
    text = data.decode(json.detect_encoding(data), "replace")
    if ("```" in text or "~~~" in text) and (found := _FENCE.search(text)):  # `in` is far quicker
        line = text.count("\n", 0, found.end()) + 1
        raise BadInput(
            f"{source}, line {line}: {found[1]} is a Markdown code fence: "
            "remove the fences, and any text around them"
        )


class _TextLoader(yaml.CSafeLoader):
    """This keeps each scalar except null as text, so 1.10 does not become 1.1, nor `no` False."""


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def load_yaml(data: bytes, source: str, *, as_text: bool = False, max_scalar: float = math.inf) -> list[Any]:
    """Return the documents that are not empty. With `as_text`, no scalar becomes a number or a boolean."""
    with _naming_the_line(data, source):
        _check(data, max_scalar)
        documents = yaml.load_all(data, _TextLoader if as_text else yaml.CSafeLoader)
        return [each for each in documents if each is not None]


@contextmanager
def _naming_the_line(data: bytes, source: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "".join(words for bytes_, words in _HINTS.items() if bytes_ in data)
        raise BadInput(f"{source}{line}: {error.problem}{hint}") from error
    except yaml.YAMLError as error:
        raise BadInput(f"{source} is not UTF-8 or UTF-16 text: save it as UTF-8") from error
    except (ValueError, LookupError, AttributeError) as error:  # such as 2030-13-45, or `!!bool maybe`
        raise BadInput(f"{source}: a value cannot be read ({error}): correct it, or quote it") from error


class _Open:
    """This tracks a mapping or a list whose end has not been read yet."""

    def __init__(self, event: Any, values_before: int) -> None:
        self.anchor: str | None = event.anchor
        self.is_mapping = isinstance(event, yaml.MappingStartEvent)
        self.values_before = values_before
        self.children = 0
        self.keys: set[str] = set()
        self.last_key = ""

    def add(self, event: Any) -> bool:
        """Count one more child. Return False if it repeats a key."""
        self.children += 1
        if not (self.is_mapping and self.children % 2 and isinstance(event, yaml.ScalarEvent)):
            return True
        self.last_key, is_new = event.value, event.value not in self.keys
        self.keys.add(event.value)
        return is_new

    def step(self) -> str:
        return f".{self.last_key}" if self.is_mapping else f"[{self.children - 1}]"


def _path(stack: list[_Open]) -> str:
    return "".join(each.step() for each in stack).lstrip(".")[:200] or "the top level"


def _check(data: bytes, max_scalar: float) -> None:
    """Refuse YAML that would crash the loader, and repeated keys, of which it silently keeps the last."""
    stack: list[_Open] = []
    sizes: dict[str | None, int] = {}
    values = aliased = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        problem = ""
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            sizes[closed.anchor] = values + aliased - closed.values_before
        elif isinstance(event, yaml.NodeEvent):
            if stack and not stack[-1].add(event):
                problem = f"{_path(stack)} is given twice: keep one"
            length = len(getattr(event, "value", ""))
            if length > max_scalar:
                problem = f"{_path(stack)} is longer than the limit of {max_scalar} characters"
            size = 1 + length // _CHARACTERS_PER_VALUE
            if isinstance(event, yaml.AliasEvent):
                aliased += sizes.get(event.anchor, 1)
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Open(event, values + aliased))
                sizes[event.anchor] = MAX_ALIASED_VALUES + 1  # an alias inside it would never end
            else:
                sizes[event.anchor] = size
            values += size
        if problem := problem or _past_limit(len(stack), aliased):
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def _past_limit(depth: int, aliased: int) -> str:
    if depth > MAX_DEPTH:
        return f"nested deeper than the limit of {MAX_DEPTH} levels"
    if aliased > MAX_ALIASED_VALUES:
        return f"aliases expand past the limit of {MAX_ALIASED_VALUES} values"
    return ""
