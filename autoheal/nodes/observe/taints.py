"""A Node's taints, and which pods tolerate them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from sys import intern
from typing import Any

Json = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str
    effect: str
    time_added: str = field(default="", compare=False)

    @classmethod
    def read(cls, raw: Json) -> "Taint":
        key, value, effect = (intern(raw.get(each) or "") for each in ("key", "value", "effect"))
        return cls(key, value, effect, raw.get("timeAdded") or "")

    def to_json(self) -> dict[str, str]:
        fields = {"key": self.key, "value": self.value, "effect": self.effect, "timeAdded": self.time_added}
        return {name: text for name, text in fields.items() if text}

    def is_tolerated(self, tolerations: Iterable[Json]) -> bool:
        return self.effect == "PreferNoSchedule" or any(
            each.get("key", self.key) == self.key
            and each.get("effect", self.effect) == self.effect
            and (each.get("operator") == "Exists" or each.get("value", "") == self.value)
            for each in tolerations
        )


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
# With this on a node that is not Ready, Kubernetes deletes its pods and detaches its volumes by force.
OUT_OF_SERVICE = Taint("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute")
