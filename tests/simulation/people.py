"""People who pause, resume, dismiss, approve, uncordon, power off and delete, at any moment."""

from autoheal.budget import breaker, pauses
from autoheal.records.actions import MACHINE_ACTIONS
from autoheal.records.base import Signed
from autoheal.records.budget import Pause, TargetPause
from autoheal.records.incident import Approval, Dismissal, Repair
from tests.simulation.clock import HOUR
from tests.simulation.invariants import HOLDS, cordoned_by_us


class People:
    def __init__(self, chaos):
        self.sim = chaos

    def hold_a_node(self):
        sim = self.sim
        name = sim.any_node()
        if sim.is_cordoned(name) or sim.chance(0.5):
            key = sim.random.choice(HOLDS)
            do, undo = ({"metadata": {"annotations": {key: value}}} for value in ("true", None))
        else:
            do, undo = ({"metadata": {"byHand": it}, "spec": {"unschedulable": it}} for it in (True, None))
        sim.change_for_a_while(name, lambda: sim.edit_node(name, **do), lambda: sim.edit_node(name, **undo))

    def steer(self, name=None):
        sim = self.sim
        name = name or sim.any_node()
        deeds = [self.pause_all, self.pause, self.reset, self.uncordon, self.power_off, self.delete_node]
        if sim.incidents(name):
            deeds += [self.dismiss, self.ask_for_repair, self.approve, self.delete_incident]
        if sim.node(name) and not sim.calm:
            deed = sim.random.choice(deeds)
            sim.tally[f"people: {deed.__name__}"] += 1
            deed(name)

    def pause_all(self, _):
        self._pause(Pause(at=self.sim.now), "")

    def pause(self, name):
        self._pause(TargetPause(target=f"node/{name}", at=self.sim.now), f"node/{name}")

    def _pause(self, pause, target):
        sim = self.sim
        sim.edit_budget(lambda budget: pauses.pause(budget, pause, sim.now))
        sim.after(
            sim.some(HOUR), lambda: sim.edit_budget(lambda it: pauses.resume(it, target, sim.now, Signed()))
        )

    def reset(self, _):
        def reset(budget):
            return budget.with_account(
                breaker.reset(budget.status, self.sim.now, Signed()).replace(pools=()), False
            )

        self.sim.edit_budget(reset)

    def uncordon(self, name):
        if cordoned_by_us(self.sim.node(name)):
            self.sim.edit_node(name, spec={"unschedulable": None})

    def power_off(self, name):
        self.sim.cloud.switch_off(name)
        self.sim.after(self.sim.some(3 * HOUR), lambda: self.sim.cloud.switch_on(name))

    def delete_node(self, name):
        """The machine stays, and another joins."""
        if name != "master":
            self.sim.cloud.host(name).deleted_by_hand = True
            self.sim.store.remove("nodes", name)
            self.sim.cloud.add(labels=self.sim.cloud.host(name).labels)

    def dismiss(self, name):
        self.sim.edit_incident(name, dismissal=Dismissal(at=self.sim.now))

    def ask_for_repair(self, name):
        action = self.sim.random.choice(MACHINE_ACTIONS)
        self.sim.edit_incident(name, repair=Repair(action=action, at=self.sim.now))

    def approve(self, name):
        approval = Approval(action=self.sim.random.choice(MACHINE_ACTIONS), at=self.sim.now)
        self.sim.edit_incident(name, approvals=(*self.sim.incident(name).spec.approvals, approval))

    def delete_incident(self, name):
        self.sim.store.remove("nodeincidents", self.sim.incident(name).name)
