"""Generate the CustomResourceDefinitions from the record types."""

from copy import copy
from typing import Any

from autoheal.records.app_incident import AppIncident
from autoheal.records.base import GROUP, VERSION, Record
from autoheal.records.budget import HealBudget
from autoheal.records.incident import NodeIncident
from autoheal.records.json_schema import described_schema

KINDS: tuple[type[Record], ...] = (NodeIncident, AppIncident, HealBudget)
_KEPT = ("type", "format", "enum", "description", "required")
_WIDE = ("Closed", "Message")  # the columns that only `kubectl get -o wide` shows


def definitions() -> list[dict[str, Any]]:
    return [_definition(kind) for kind in KINDS]


def _definition(kind: type[Record]) -> dict[str, Any]:
    generated = described_schema(kind)
    schema = _structural(generated, generated["$defs"])
    _keep_unknown_fields(schema["properties"]["status"])  # in a spec, a person's typo should be refused
    text = {"type": "string"}
    schema["properties"] |= {"apiVersion": text, "kind": dict(text), "metadata": {"type": "object"}}
    columns: list[dict[str, Any]] = [
        {"name": title, "jsonPath": path, "type": _type_at(schema, path), "priority": int(title in _WIDE)}
        for title, path in kind.columns.items()
    ]
    columns.append({"name": "Age", "jsonPath": ".metadata.creationTimestamp", "type": "date"})
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {
                "kind": kind.__name__,
                "singular": kind.__name__.lower(),
                "plural": kind.plural,
                "categories": ["autoheal"],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _structural(schema: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a schema as Kubernetes requires it: with no references, and one type for each field."""
    if "anyOf" in schema:  # an optional field, which is left out rather than null
        (present,) = (each for each in schema["anyOf"] if each.get("type") != "null")
        schema = present | schema
    if "$ref" in schema:
        schema = named[schema["$ref"].rpartition("/")[2]] | schema
    result = {key: copy(schema[key]) for key in _KEPT if key in schema}
    if "properties" in schema:
        result["properties"] = {key: _structural(each, named) for key, each in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            result[key] = _structural(schema[key], named)
    return result


def _keep_unknown_fields(schema: dict[str, Any]) -> None:
    """Stop the API server from pruning what a later version stored, once the chart is rolled back."""
    if "properties" in schema:
        schema["x-kubernetes-preserve-unknown-fields"] = True
    for inner in filter(
        None,
        (*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")),
    ):
        _keep_unknown_fields(inner)


def _type_at(schema: dict[str, Any], path: str) -> str:
    for key in path.split(".")[1:]:
        schema = schema["properties"][key]
    return str(schema["type"])
