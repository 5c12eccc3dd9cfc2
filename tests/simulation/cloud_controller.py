"""A cloud's controller that taints the Node of a stopped machine, again at each look, until it is Ready."""

from tests.simulation.clock import SECOND
from tests.simulation.cloud import SHUTDOWN_TAINT
from tests.simulation.evacuator import OUT_OF_SERVICE

AZURES_TAINT = {"key": OUT_OF_SERVICE["key"], "effect": "NoExecute"}
LOOKS_EVERY = 5 * SECOND


class CloudController:
    def __init__(self, simulation, name, *, lag=SECOND * 0, taint=AZURES_TAINT):
        """It looks after one Node, until that has been off and is Ready again."""
        self.sim, self.name, self.lag, self.taint = simulation, name, lag, taint
        self.uid, self.off_since, self.works = simulation.node(name)["metadata"]["uid"], None, True
        self._look()

    def _look(self):
        sim, node = self.sim, self.sim.node(self.name)
        if not (node and node["metadata"]["uid"] == self.uid):
            return
        taints, is_ready = sim.taints(self.name), node["status"]["conditions"][0]["status"] == "True"
        if self.off_since and (is_ready or not self.works):
            kept = [each for each in taints if each not in (self.taint, SHUTDOWN_TAINT)]
            sim.edit_node(self.name, spec={"taints": kept})
            return
        if sim.cloud.host_of(node).off and not is_ready:
            self.off_since = self.off_since or sim.now
        if self.off_since and sim.now >= self.off_since + self.lag:
            present = {each["key"] for each in taints}
            if missing := [each for each in (SHUTDOWN_TAINT, self.taint) if each["key"] not in present]:
                sim.edit_node(self.name, spec={"taints": [*taints, *missing]})
        if self.works:
            sim.after(LOOKS_EVERY, self._look)
