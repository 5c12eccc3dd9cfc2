"""What must hold for our out-of-service taint. Judged by what the cloud has told each replica."""

from autoheal.plugin import MachineState
from tests.simulation.clock import MINUTE, SECOND
from tests.simulation.invariants import Invariants, has_our_taint, is_ready, require

SIGHTING_IS_FRESH = 11 * SECOND  # a simulated patch alone takes up to 8 seconds
LIFTED_WITHIN = MINUTE  # a look, a write and a patch, each of them slow


class FenceInvariants(Invariants):
    def __init__(self, simulation):
        super().__init__(simulation)
        self.seen_off_at = {}  # (replica, the machine's providerID) -> when
        self.started_at = {}  # the machine's providerID -> when we last asked to start it
        self.past_recall = []  # each patch sent before its machine was seen to run, with its sighting
        simulation.cloud.after_describe = self._described

    def before_call(self, call):
        super().before_call(call)
        node = self.sim.node(call.node)
        if call.action == "reboot":
            require(not (node and has_our_taint(node)), f"a machine was started under our taint: {call}")

    def took_effect(self, call):
        super().took_effect(call)
        if call.action == "reboot":
            self.started_at[call.request.node.provider_id] = call.at

    def _described(self, host, machine):
        if machine.state in (MachineState.STOPPED, MachineState.GONE):
            self.seen_off_at[self.sim.acting, host.provider_id] = self.sim.now
        elif machine.state is MachineState.RUNNING:
            seen_at = self.seen_off_at.pop((self.sim.acting, host.provider_id), None)
            if seen_at and (patch := self._patch_on_its_way(self.sim.node(host.name))):
                self.past_recall.append((patch, seen_at))
            self._expect_lifting(host.name)

    def _written(self, plural, old, new):
        super()._written(plural, old, new)
        if plural == "nodes" and new and has_our_taint(new):
            if not has_our_taint(old):
                self._check_taint(new)
            if is_ready(new) or not self._is_off(new):
                self._expect_lifting(new["metadata"]["name"])
        elif plural == "nodeincidents" and new and "closedAt" in new["status"] and not new["spec"]["dryRun"]:
            self._check_closed(new)

    def _check_taint(self, node):
        sim, name, machine = self.sim, node["metadata"]["name"], node["spec"]["providerID"]
        earlier = (at for patch, at in self.past_recall if patch is self._patch_on_its_way(node))
        seen_at = self.seen_off_at.get((sim.acting, machine)) or next(earlier, None)
        require(
            seen_at and sim.now < seen_at + SIGHTING_IS_FRESH, f"{name} was tainted, but not just seen off"
        )
        started_at = self.started_at.get(machine)
        require(not started_at or started_at < sim.now - MINUTE, f"{name} was tainted while we started it")
        require(not is_ready(node), f"{name} was tainted while it was Ready")
        config = sim.acting.config
        require(config.enabled and config.nodes.fencing and not config.dry_run, "a taint while switched off")

    def _patch_on_its_way(self, node):
        return node and self.sim.acting.loops[0]._patcher._sent.get(node["metadata"]["uid"])

    def _check_closed(self, incident):
        def check():
            node = self.sim.node(incident["spec"]["node"]["name"])
            owner = node and has_our_taint(node) and node["metadata"]["annotations"]["autoheal.dev/fenced"]
            require(owner != incident["metadata"]["name"], "our taint outlived its incident")

        # A taint whose answer was lost, or that another leader set, is undone once the watch tells of it.
        if self.sim.is_untroubled_since(self.sim.now - LIFTED_WITHIN):
            check()
        else:
            self._later(check)

    def _expect_lifting(self, name):
        node = self.sim.node(name)
        if not (node and has_our_taint(node)):
            return
        cuts = self.sim.cloud.host_of(node).power_cuts

        def check():
            node = self.sim.node(name)
            runs = node and not self._is_off(node) and self.sim.cloud.host_of(node).power_cuts == cuts
            require(not (runs and has_our_taint(node)), f"our taint stays on {name}, which runs")

        self._later(check)

    def _later(self, check):
        """Make a check once the controller has had LIFTED_WITHIN with nothing in its way."""
        since = self.sim.now
        self.sim.after(LIFTED_WITHIN, lambda: self.sim.is_untroubled_since(since) and check())

    def _is_off(self, node):
        host = self.sim.cloud.host_of(node)
        return host.off or host.gone
