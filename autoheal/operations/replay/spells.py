"""Measures each spell: an unbroken time for which a node that autoheal may repair was unhealthy."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from autoheal.nodes.observe.node import Node


@dataclass(slots=True)
class Spell:
    node: str
    running_since: datetime | None  # None during a gap in the data
    length: timedelta = timedelta()
    has_ended: bool = True
    is_start_up: bool = False  # a new node is NotReady at first, which is no fault


class Spells:
    def __init__(self, until: datetime) -> None:
        self._until = until
        self._all: list[Spell] = []
        self._current: dict[str, Spell] = {}

    def see(self, uid: str, node: Node | None, at: datetime) -> None:
        """Take in a change of a node. None stands for its deletion."""
        self.pause(uid, at)
        if node is None or node.healthy or not node.selected:
            self._current.pop(uid, None)
        elif uid in self._current:
            self._current[uid].running_since = at
        else:
            self._current[uid] = Spell(node.name, at)
            self._all.append(self._current[uid])

    def pause(self, uid: str, at: datetime) -> None:
        if (spell := self._current.get(uid)) and spell.running_since:
            spell.length += at - spell.running_since
            spell.running_since = None

    def mark_start_up(self, uid: str, *, is_start_up: bool) -> None:
        if uid in self._current:
            self._current[uid].is_start_up = is_start_up

    def finish(self) -> list[Spell]:
        for uid, spell in self._current.items():
            self.pause(uid, self._until)
            spell.has_ended = False
        return [each for each in self._all if not each.is_start_up]
