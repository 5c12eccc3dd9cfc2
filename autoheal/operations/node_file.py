"""Read Nodes from the saved output of `kubectl get nodes -o json` or `-o yaml`."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import yaml

from autoheal.config.documents import load_yaml, read_bytes, refuse_markdown
from autoheal.config.nodes import Nodes
from autoheal.errors import BadInput
from autoheal.nodes.observe.node import Node, parse_node
from autoheal.nodes.observe.schema import NodeSchema
from autoheal.records.base import parse_time

MAX_MIB = 2048
_FIX = "save it with `kubectl get nodes -o json`"


class _Document(TypedDict, total=False):
    kind: str
    items: list[msgspec.Raw] | None


def read_nodes(path: Path, config: Nodes) -> list[Node]:
    source = "standard input" if str(path) == "-" else str(path)
    nodes: dict[str, Node] = {}
    where = source
    try:
        for number, item in enumerate(_items(read_bytes(path, MAX_MIB), source), start=1):
            where = f"{source}, item {number}"
            node = parse_node(_checked(item), config)
            if nodes.setdefault(node.name, node) is not node:
                raise BadInput(f"{where}: node {node.name} is there twice: keep one")
            where = source
    except RecursionError as error:
        raise BadInput(f"{where} is nested too deeply to be Nodes: {_FIX}") from error
    except (msgspec.MsgspecError, ValueError, TypeError) as error:
        raise BadInput(f"{where} does not hold Nodes ({error}): {_FIX}") from error
    return list(nodes.values())


def _items(data: bytes, source: str) -> Iterator[Any]:
    refuse_markdown(data, source)
    text = data.decode(json.detect_encoding(data))
    documents: Sequence[str | bytes] = [text] if re.match(r"\s*\{", text) else _from_yaml(data, source)
    del data
    if not documents:
        raise BadInput(f"{source} is empty: {_FIX}")
    for document in documents:
        outer = msgspec.json.decode(document, type=_Document)
        if outer.get("kind", "Node").lower() not in ("node", "nodelist", "list"):
            raise ValueError(f"its kind is {outer['kind']}")
        yield from (outer["items"] or ()) if "items" in outer else [document]


def _from_yaml(data: bytes, source: str) -> list[bytes]:
    """Return each document as JSON. People leave quotes out, so the field decides a value's type."""
    return [msgspec.json.encode(_typed(each)) for each in load_yaml(data, source, as_text=True)]


def _typed(value: Any, field: str = "") -> Any:
    if isinstance(value, list):
        return [_typed(each) for each in value]
    if isinstance(value, dict) and field in ("labels", "annotations"):
        return {key: "" if text is None else text for key, text in value.items()}
    if isinstance(value, dict):
        return {key: _typed(each, key) for key, each in value.items()}
    return yaml.SafeLoader.bool_values.get(str(value).lower(), value) if field == "unschedulable" else value


def _checked(item: Any) -> NodeSchema:
    raw = msgspec.json.decode(item, type=NodeSchema, strict=False)  # YAML's numbers and booleans are text
    if raw.get("kind", "Node").lower() != "node":
        raise ValueError(f"its kind is {raw['kind']}")
    if not (raw["metadata"].get("creationTimestamp") or raw.get("status")):
        raise ValueError("it has neither a status nor a creationTimestamp")
    conditions = (raw.get("status") or {}).get("conditions") or []
    times = [
        raw["metadata"].get("creationTimestamp"),
        *(each.get("lastTransitionTime") for each in conditions),
    ]
    for time in filter(None, times):
        parse_time(time)
    for condition in conditions:
        condition["type"] = "Ready" if condition["type"].lower() == "ready" else condition["type"]
        condition["status"] = condition["status"].capitalize()
        if condition["type"] == "Ready" and condition["status"] not in ("True", "False", "Unknown"):
            raise ValueError(f"Ready is {condition['status']!r}, not True, False or Unknown")
    return raw
