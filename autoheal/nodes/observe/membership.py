"""Which Nodes are in each pool, and on each machine. It is kept up to date, so that no pass has to count."""

from collections import Counter, defaultdict, deque
from datetime import datetime, timedelta

from autoheal.nodes.observe.node import Node

DAY = timedelta(days=1)


class Membership:
    def __init__(self) -> None:
        self.pool_sizes: Counter[str] = Counter()
        # The sizes that a pool had before it shrank, each with its end. They get smaller toward the present.
        self._earlier_sizes: dict[str, deque[tuple[int, datetime]]] = defaultdict(deque)
        self.twin_left_at: dict[str, datetime] = {}  # by name: when a Ready Node of the same machine went
        self.twin_changes = 0  # how often a Node began or ceased to share a machine
        self._names: dict[str, list[str]] = {}  # by each key of a machine

    def add(self, node: Node) -> None:
        self.pool_sizes[node.pool] += 1
        for key in node.machine_keys:
            self._names.setdefault(key, []).append(node.name)
        self.twin_changes += bool(self.sharing(node))

    def remove(self, node: Node, now: datetime) -> None:
        size, earlier = self.pool_sizes[node.pool], self._earlier_sizes[node.pool]
        while earlier and earlier[-1][0] <= size:
            earlier.pop()
        earlier.append((size, now))
        self.pool_sizes[node.pool] -= 1
        twins = self.sharing(node)
        self.twin_changes += bool(twins)
        self.twin_left_at.pop(node.name, None)
        self.twin_left_at |= dict.fromkeys(twins if node.ready == "True" else (), now)
        for key in node.machine_keys:
            self._names[key].remove(node.name)
            if not self._names[key]:
                del self._names[key]

    def largest_size(self, pool: str, now: datetime) -> int:
        """Return the most nodes that the pool was seen to have in the last 24 hours."""
        earlier = (size for size, until in self._earlier_sizes.get(pool, ()) if now < until + DAY)
        return max(self.pool_sizes[pool], next(earlier, 0))

    def sharing(self, node: Node) -> dict[str, str]:
        """Return the other Nodes of this one's machine by name, each with what they have in common."""
        keys = reversed(node.machine_keys)
        return {name: key for key in keys for name in self._names.get(key, ()) if name != node.name}
