"""Asks the gates. All nodes of a gate share one request."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial

from autoheal.clock import soonest
from autoheal.config.gates import Gate
from autoheal.config.nodes import Policy
from autoheal.errors import Failure
from autoheal.nodes.questions import GateAnswer, GateAnswers
from autoheal.prometheus import Prometheus
from autoheal.reconcile.workers import Workers
from autoheal.records.base import clip

SHORTEST_POLL, LONGEST_POLL = timedelta(milliseconds=500), timedelta(seconds=15)
ANSWER_LASTS = timedelta(seconds=30)


def ask(gate: Gate) -> GateAnswer:
    try:
        series = Prometheus(gate.url, gate.timeout, gate.token_file, gate.ca_file).query(gate.query)
    except Failure as failure:
        return GateAnswer({}, clip(str(failure)))
    by_node: dict[str, list[str]] = {}
    spares = {}
    for labels in (each.metric for each in series):
        pairs = ", ".join(f'{key}="{text}"' for key, text in sorted(labels.items()) if key != "__name__")
        shown = labels.get("__name__", "") + (f"{{{pairs}}}" if pairs else "")
        by_node.setdefault(labels.get(gate.node_label, ""), []).append(shown or "a series with no labels")
        if spared := labels.get("except_node"):
            spares[shown] = spared
    return GateAnswer({node: tuple(sorted(found)) for node, found in by_node.items()}, spares=spares)


class GatePoller:
    """Keeps the answers of the gates that are needed fresh. It has its own workers, as a gate may hang."""

    def __init__(self, workers: Workers[GateAnswer], ask: Callable[[Gate], GateAnswer] = ask) -> None:
        self._workers = workers
        self._ask = ask
        self._asked: dict[str, tuple[Gate, datetime]] = {}  # the last request of each gate
        self._answers: dict[Gate, tuple[GateAnswer, datetime]] = {}

    def answers(self, now: datetime) -> GateAnswers:
        """Return the answers that are fresh. A request that outlasts its timeout counts as an error."""
        for key, answer in self._workers.collect():
            gate, at = self._asked[key]  # while the API server is away, no pass comes to collect an answer
            self._answers[gate] = answer or GateAnswer({}, "see the log"), min(now, _overdue_at(gate, at))
        found = {gate: it for gate, (it, at) in self._answers.items() if at <= now < at + ANSWER_LASTS}
        for key, (gate, at) in self._asked.items():
            if self._workers.is_running(key) and now >= _overdue_at(gate, at):
                found[gate] = GateAnswer({}, f"{gate.url} does not answer")
        return found

    def poll(self, gates: Iterable[Gate], policy: Policy, now: datetime) -> datetime | None:
        """Ask each gate whose turn it is. Return when to call this again."""
        every, times = min(max(policy.settle, SHORTEST_POLL), LONGEST_POLL), []
        for gate in gates:
            key = repr(gate)
            _, at = self._asked.get(key, (gate, now - every))
            if not at <= now < at + every and self._workers.start(key, partial(self._ask, gate), now):
                self._asked[key], at = (gate, now), now
            times.append(_overdue_at(gate, at) if self._workers.is_running(key) else at + every)
        return soonest(times, now)


def _overdue_at(gate: Gate, asked_at: datetime) -> datetime:
    # The timeout covers neither the look-up of the name nor the sum of connecting and reading.
    return asked_at + gate.timeout + timedelta(seconds=5)
