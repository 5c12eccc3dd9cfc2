"""A fleet in which each of the user's own steps has left a node in another state."""

from tests.simulation.clock import DAY, HOUR, MINUTE
from tests.simulation.simulation import Simulation

LASTS = 3 * HOUR + 4 * MINUTE
NODES = {
    "collectJob": "logs",
    "maxDisrupted": "100%",
    "replaceAfter": "never",
    "conditions": [
        {"type": "BadMemory", "verifyJob": "burn-in"},
        {"type": "BadDisk", "verifyJob": "missing"},
        {"type": "BadFan", "verifyJob": "burn-in", "replaceAfter": "30m"},
        {"type": "Maintenance", "drainAfter": "0s", "letJobsFinish": True, "drainTimeout": "1h"},
        {"type": "Stuck", "drainAfter": "0s", "fixAfter": "1m", "fixJob": "restart"},
        {"type": "Wedged", "fixAfter": "1m", "fixJob": "slow"},
    ],
    "overrides": [
        {"selector": "flaky", "repeatLimit": {"repairs": 1, "within": "10d"}, "replaceAfter": "1d"}
    ],
}
STATES = {
    "n1": "Held/Quarantined",
    "n2": "Held/NotVerified",
    "n3": "Held/AwaitingApproval",
    "n4": "Recovered",
    "n5": "Waiting",  # quarantined by repeatLimit, and healthy again
    "n6": "Stabilizing",  # its test is running
    "n7": "Draining",
    "n8": "Fixing",
}


def fleet_with_own_steps(now=None):
    sim = Simulation({"nodes": NODES, "budget": {"limit": 100}}, nodes=24, now=now and now - LASTS)
    sim.jobs.template("logs")
    sim.jobs.template("restart", sim.jobs.cure)
    sim.jobs.template("slow", takes=DAY)
    sim.jobs.template("burn-in", lambda _: 1, takes=8 * MINUTE, on_node=True)
    sim.edit_node("n5", metadata={"labels": {"flaky": "true"}})
    sim.cloud.add_pod("training", "n7", spec={"restartPolicy": "OnFailure"})
    for name, fault in {"n1": "BadMemory", "n2": "BadDisk", "n3": "BadFan", "n4": "Stuck"}.items():
        sim.cloud.set_condition(name, fault, "True")
    for _ in range(2):
        sim.hang("n5")
        sim.run(HOUR)
    sim.recover("n5")
    sim.run(40 * MINUTE)
    sim.cloud.set_condition("n6", "BadMemory", "True")
    sim.run(20 * MINUTE)
    sim.cloud.set_condition("n7", "Maintenance", "True")
    sim.cloud.set_condition("n8", "Wedged", "True")
    sim.run(3 * MINUTE)
    return sim
