"""The node affinity of a volume: which nodes can use it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

from autoheal.config.selector import EVERYTHING, Selector, Term

Json = Mapping[str, Any]

_OPERATORS = {
    "In": "in",
    "NotIn": "notin",
    "Exists": "present",
    "DoesNotExist": "absent",
    "Gt": ">",
    "Lt": "<",
}
# Each cloud's storage driver has keys of its own, as topology.gke.io/zone and csi.hetzner.cloud/location.
_PLACE = re.compile(r"(^|[/._-])(zone|region|location)$|^disk-type\.gke\.io/", re.IGNORECASE)
_HOST = re.compile(r"(host|node)(-?(name|id))?$", re.IGNORECASE)


class Labelled(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...


@dataclass(frozen=True, slots=True)
class NodeSelectorTerm:
    """An affinity is a list of these, of which a node must meet one."""

    labels: Selector
    fields: Selector = EVERYTHING

    @classmethod
    def read(cls, raw: Json) -> Self:
        return cls(_selector(raw.get("matchExpressions")), _selector(raw.get("matchFields")))

    @classmethod
    def of_node(cls, name: str | None, labels: Mapping[str, str]) -> Self:
        """Return the term for a pod's nodeName or, if it has none, its nodeSelector."""
        if name:
            return cls(EVERYTHING, Selector(terms=(Term("metadata.name", "in", (name,)),)))
        return cls(Selector(terms=tuple(Term(key, "in", (value,)) for key, value in labels.items())))

    def is_met_by(self, node: Labelled) -> bool:
        is_empty = not (self.labels.terms or self.fields.terms)  # Kubernetes lets no node meet that
        return (
            not is_empty
            and self.labels.matches(node.labels)
            and self.fields.matches({"metadata.name": node.name})
        )

    @property
    def names_only_a_place(self) -> bool:
        """Tell whether any new node of the same zone or region would meet it."""
        return not self.fields.terms and all(_PLACE.search(term.key) for term in self.labels.terms)

    @property
    def names_a_host(self) -> bool:
        return any(
            it.operator == "in" and (it.key == "metadata.name" or _HOST.search(it.key))
            for it in (*self.labels.terms, *self.fields.terms)
        )


def label_selector(raw: Json) -> Selector:
    """Read a label selector in the form that objects have, as a disruption budget does."""
    equal = ({"key": key, "operator": "In", "values": [it]} for key, it in raw.get("matchLabels", {}).items())
    return _selector([*equal, *raw.get("matchExpressions", ())])


def _selector(requirements: list[Json] | None) -> Selector:
    terms = (
        Term(it["key"], _OPERATORS[it["operator"]], tuple(it.get("values", ()))) for it in requirements or ()
    )
    return Selector(terms=tuple(terms))
