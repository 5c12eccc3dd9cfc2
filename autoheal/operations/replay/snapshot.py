"""A snapshot that is kept up to date, so that a pass looks only at the nodes that have changed."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from functools import cached_property

from autoheal.budget import account as accounts
from autoheal.budget.store import BLANK
from autoheal.config.model import Config
from autoheal.nodes.observe import outage
from autoheal.nodes.observe.membership import DAY
from autoheal.nodes.observe.node import Node
from autoheal.nodes.observe.observations import Observation, Observations
from autoheal.nodes.observe.snapshot import NodeSnapshot
from autoheal.nodes.observe.vanished import VanishedNodes
from autoheal.nodes.questions import OPEN
from autoheal.records.incident import NodeIncident
from autoheal.records.retention import KEPT_IF_ACTED

_CACHED = [name for name, member in vars(NodeSnapshot).items() if isinstance(member, cached_property)]


class RunningSnapshot(NodeSnapshot):
    def __init__(self, config: Config, now: datetime) -> None:
        self._reader, self._vanished = Observations(), VanishedNodes(config)
        open_gates = dict.fromkeys(config.nodes.all_gates, OPEN)
        super().__init__(config, now, self._reader, self._vanished, (), BLANK, open_gates, {}, {})
        self._census: outage.Census = Counter()
        self._counted: dict[str, tuple[str, str, bool]] = {}  # each node's key in the census, if it counts

    def advance(self, now: datetime, changed: Iterable[Node], touched: Collection[str]) -> list[Observation]:
        """Move to `now`, and return the nodes that were deleted. `touched` also names the `changed` ones."""
        self.now, self.budget_queue = now, False
        before = {uid: self.observations.pop(uid) for uid in touched if uid in self.observations}
        self._reader.by_uid = before  # so that it reads only these nodes
        self._reader.read(changed, now, watched=True)
        self.observations.update(self._reader.by_uid)
        for name in _CACHED:
            vars(self).pop(name, None)
        if self._reader.departed or self._vanished.missing:
            self._vanished.update(self._reader.departed, self.observations, (), now)
        account = self.account.replace(limit=self.config.budget.limit_for(len(self.observations)))
        self.account = accounts.advance(account, self.config.budget, now)
        return self._reader.departed

    def track_outages(self, uids: Collection[str]) -> None:
        """Count these nodes again, and begin or end outages."""
        config, rules = self.config, self.config.nodes.outage
        for uid in uids:
            observed = self.observations.get(uid)
            is_off = observed and outage.is_off(observed.node, parked=observed.node.parked)
            counted = [observed] if observed and not is_off else []
            if (before := self._counted.pop(uid, None)) is not None:
                self._census[before] -= 1
                if not self._census[before]:
                    del self._census[before]
            for key in outage.take_census(counted, (), self.now, config):
                self._counted[uid] = key
                self._census[key] += 1
        if not (uids or self.account.outages or self._vanished.missing):
            return
        census = self._census
        if missing := self._vanished.missing.values():
            census = census + outage.take_census((), missing, self.now, config)
        moved_away = self._vanished.moved_away(self.now)
        self.account = outage.track(self.account, census, moved_away, self.observations, rules, self.now)

    def prune(self, closed: NodeIncident) -> None:
        """Forget what no rule will read again: its node's earlier incidents, and its pool's replacements."""
        pool, since = closed.spec.node.pool, self.now - DAY
        counted = self.counted_replacements[pool].items()
        self.counted_replacements[pool] = {name: it for name, it in counted if it.requested_at > since}
        policy = self.config.nodes.policy_for(closed.spec.node.labels)
        if_acted = max(
            KEPT_IF_ACTED, policy.repeat_limit.within if policy.repeat_limit.repairs else timedelta()
        )
        for each in self.history(closed.target_uid):
            keep_for = max(policy.flap_window or timedelta(), if_acted if each.status.acted else timedelta())
            if each is not closed and (each.status.closed_at or self.now) + keep_for < self.now:
                self.counted_replacements[each.spec.node.pool].pop(each.name, None)
                del self.incidents[each.name], self._by_target[each.target_uid][each.name]
