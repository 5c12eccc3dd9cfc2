"""What several tests of the node loop set up or look at."""

from autoheal.kube.errors import ApiError
from autoheal.nodes.observe.node import parse_node
from autoheal.nodes.observe.observations import Observation
from autoheal.nodes.observe.stage import new_incident
from autoheal.plugin import Rejected
from autoheal.records.incident import Approval, Repair, Resumption
from tests.simulation.api import merged
from tests.simulation.clock import MINUTE, SECOND
from tests.simulation.invariants import has_our_taint
from tests.simulation.simulation import Simulation

ZONE_A = ("n1", "n4", "n7", "n10")  # of the twelve nodes that a simulation has by default
CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}
WATCH_DEADLOCK = {"conditions": [{"type": "KernelDeadlock"}]}
FENCING = {"nodes": {"fenceAfter": "2m"}}


def fencing(config=None):
    """A simulation with fencing on, and a pod on n1."""
    sim = Simulation(merged(FENCING, config or {}))
    sim.cloud.add_pod("db-0", "n1")
    return sim


def tainted_at(sim):
    """Returns a list that collects each time at which a Node gets our taint."""
    times = []

    def note(plural, old, new):
        if plural == "nodes" and old and new and has_our_taint(new) and not has_our_taint(old):
            times.append(sim.now)

    sim.store.observers.append(note)
    return times


def raising(*errors):
    """For the cloud's hooks: each call raises the next error, until they run out."""
    left = list(errors)

    def hook(_):
        if left:
            raise left.pop(0)

    return hook


def annotated(**annotations):
    return {"metadata": {"annotations": annotations}}


def hold(value):
    return annotated(**{"autoheal.dev/hold": value})


OPT_OUT = annotated(**{"karpenter.sh/do-not-repair": "true"})  # it holds a node, but does not freeze it


def entries(sim, event, node=None):
    return [entry for it in sim.incidents(node) for entry in it.status.timeline if entry.event == event]


def held_groups(sim):
    return [outage.group for outage in sim.budget.status.outages]


def block_drains(sim, *names):
    for name in names:
        sim.cloud.add_pod(f"on-{name}", name, protected=True)
        sim.cloud.set_fault(name, "KernelDeadlock")


def refuse(sim, status, wanted):
    """Answers writes to one resource with this status. Returns the list of them."""
    refused = []

    def answer(method, plural, sent):
        if plural == wanted and method != "GET":
            refused.append(method)
            raise ApiError(status, "refused")

    sim.around_request = answer
    return refused


def refusing_simulation():
    """Three replacements, in three pools, have just been refused."""
    sim = Simulation({"nodes": {"rebootAfter": "never"}}, nodes=30)
    sim.cloud.before_call = raising(*[Rejected("no")] * 6)
    for number in range(7):
        sim.cloud.add(f"p{number}", pool=f"p{number}", zone="abc"[number % 3])
    sim.run(MINUTE)
    for number in range(7):
        sim.kill(f"p{number}")
        sim.run(SECOND)
    sim.run(30 * MINUTE)
    return sim


def ask_for_repair(sim, name, action):
    """Do what `autoheal repair` does. A healthy node gets an incident."""
    if not any(each.is_open for each in sim.incidents(name)):
        node = parse_node(sim.node(name), sim.config.nodes)
        seen = Observation(node, sim.now, sim.now, previous_read=None, joining=False, planned=True)
        sim.store.put("nodeincidents", new_incident(seen, sim.incidents(name), sim.now, False).to_json())
    sim.edit_incident(name, repair=Repair(action=action, at=sim.now))


def approve(sim, name, action):
    approvals = sim.incident(name).spec.approvals
    sim.edit_incident(name, approvals=(*approvals, Approval(action=action, at=sim.now)))


def resume(sim, name):
    sim.edit_incident(name, resumption=Resumption(at=sim.now))


def edit_account(sim, **changes):
    sim.edit_budget(lambda budget: budget.with_account(budget.status.replace(**changes), dry_run=False))


def minutes_of_calls(sim, start):
    """Each call to the provider, with the whole minutes since `start`."""
    return [(call.action, (call.at - start + SECOND) // MINUTE) for call in sim.cloud.calls]
