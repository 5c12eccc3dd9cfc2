"""Nodes fail: one recovers by itself, one by a Job, one by a reboot, one is replaced, and one is fenced.

They fail one after the other, because three of six at once would be an outage, and autoheal would hold.
"""

from autoheal.kube.client import Json
from autoheal.kube.resources import NODES, VOLUME_ATTACHMENTS
from autoheal.sandbox.demo.act import confirm, expect
from autoheal.sandbox.kubelet import is_ready
from autoheal.sandbox.stage import MACHINES, WORKLOAD, Stage
from autoheal.sandbox.workloads import STATEFUL_SETS, database, preferring, ready_pods

TIMINGS = {"rebootAfter": "6s", "replaceAfter": "12s", "stableAfter": "3s"}
_DATABASE = "db"
_FENCING = {"selector": f"role={_DATABASE}", "fenceAfter": "2s", "replaceAfter": "never"}
_RUNTIME = "ContainerRuntimeUnhealthy"
_OWN_STEPS = {"type": _RUNTIME, "fixAfter": "0s", "fixJob": "restart-containerd", "verifyJob": "burn-in"}
_FIXING = {"selector": "role=gpu", "conditions": [_OWN_STEPS], "settleTime": "0s", "stableAfter": "1s"}
CONFIG = {**TIMINGS, "overrides": [_FENCING, _FIXING]}


def play(stage: Stage) -> None:
    stage.narrator.say(
        f"\nA real control plane, {MACHINES} simulated machines, and autoheal with shorter waits: "
        f"a reboot after {TIMINGS['rebootAfter']} NotReady, a replacement after {TIMINGS['replaceAfter']} "
        "(by default 15m and 30m)."
    )
    a_blip_is_left_alone(stage, "workers-1")
    a_job_fixes_a_node(stage, "workers-1")
    a_hung_machine_is_rebooted(stage, "workers-2")
    hosts = set(ready_pods(stage.plane.client, WORKLOAD).values())
    dead = min(hosts - {"workers-1", "workers-2"})
    a_dead_machine_is_replaced(stage, dead)
    a_database_is_fenced(stage, "workers-5" if dead == "workers-6" else "workers-6")


def a_blip_is_left_alone(stage: Stage, name: str) -> None:
    stage.narrator.heading("A short network fault needs no repair")
    stage.narrator.event(name, "Fault", "the machine loses its network")
    stage.fleet.silence(name)
    stage.wait_for(lambda: _incident(stage, name), f"an incident for {name}")
    stage.pause(2)
    stage.narrator.event(name, "Fixed", "the network is back")
    stage.fleet.recover(name)
    _expect_ending(stage, name, "Recovered", [])
    confirm(stage, f"{name} recovered by itself, and autoheal did not touch it.")


def a_job_fixes_a_node(stage: Stage, name: str) -> None:
    client = stage.plane.client
    stage.narrator.heading("Your own Jobs fix a node and test it, with fixJob and verifyJob")
    client.patch(NODES.path(name), {"metadata": {"labels": {"role": "gpu"}}})
    stage.narrator.event(name, "Fault", "containerd hangs")
    stage.fleet.make_fixable(name)
    stage.fleet.report_condition(name, _RUNTIME)
    stage.wait_for(lambda: "closedAt" not in (_incident(stage, name) or {}), f"a new incident for {name}")
    status = _expect_ending(stage, name, "Recovered", [])
    outcomes = [status["steps"].get(step, {}).get("job", {}).get("outcome") for step in ("Fix", "Verify")]
    expect("the outcome of the fix and the test", outcomes, ["Succeeded", "Succeeded"])
    expect(f"the cordon of {name}", client.get(NODES.path(name))["spec"].get("unschedulable", False), False)
    confirm(stage, f"a Job cured {name} with no reboot, and it passed its test before it took work again.")


def a_hung_machine_is_rebooted(stage: Stage, name: str) -> None:
    stage.narrator.heading("A hung machine is rebooted")
    stage.narrator.event(name, "Fault", "the machine hangs")
    stage.fleet.silence(name)
    _expect_ending(stage, name, "Recovered", ["reboot"])
    expect(f"Ready of {name}", is_ready(stage.plane.client.get(NODES.path(name))), True)
    confirm(stage, f"{name} was rebooted once, and is Ready.")


def a_dead_machine_is_replaced(stage: Stage, name: str) -> None:
    client = stage.plane.client
    before = ready_pods(client, WORKLOAD)

    def moved_pods() -> dict[str, str] | None:
        pods = ready_pods(client, WORKLOAD)
        if len(pods) < MACHINES or name in pods.values():
            return None
        return {pod: host for pod, host in pods.items() if pod not in before}

    stage.narrator.heading("A dead machine is replaced")
    stage.narrator.event(name, "Fault", f"the machine dies, with a pod of the Deployment {WORKLOAD} on it")
    stage.fleet.kill(name)
    for pod, host in stage.wait_for(moved_pods, f"the pods of {name} to run elsewhere").items():
        stage.narrator.event(host, "PodMoved", f"Kubernetes runs {pod} here instead", source="cluster")
    status = _expect_ending(stage, name, "Replaced", ["reboot", "replace"])
    successor = status["steps"]["Replace"]["successor"]["name"]
    expect(f"the Node {name}", "there" if client.find(NODES.path(name)) else "gone", "gone")
    expect("the number of Ready nodes", sum(map(is_ready, client.items(NODES.path()))), MACHINES)
    confirm(
        stage,
        f"a reboot did not help {name}, so {successor} took its place. "
        f"All {MACHINES} pods of {WORKLOAD} run on healthy nodes.",
    )


def a_database_is_fenced(stage: Stage, name: str) -> None:
    client, pod = stage.plane.client, f"{_DATABASE}-0"
    stage.narrator.heading(f"A database's node is fenced, with fenceAfter: {_FENCING['fenceAfter']}")
    client.patch(NODES.path(name), {"metadata": {"labels": {"role": _DATABASE}}})
    client.create(STATEFUL_SETS.path(namespace="default"), database(_DATABASE, affinity=preferring(name)))
    stage.wait_for(lambda: ready_pods(client, _DATABASE) == {pod: name}, f"{pod} to run on {name}")
    stage.narrator.event(
        name, "Fault", f"the machine hangs, with the StatefulSet's pod {pod} and its volume on it"
    )
    stage.fleet.silence(name)
    (host,) = stage.wait_for(lambda: {*ready_pods(client, _DATABASE).values()} - {name}, f"{pod} to move")
    stage.narrator.event(host, "PodMoved", f"Kubernetes runs {pod} here instead", source="cluster")
    attached_to = [each["spec"]["nodeName"] for each in client.items(VOLUME_ATTACHMENTS.path())]
    expect("the nodes that have the volume", attached_to, [host])
    status = _expect_ending(stage, name, "Recovered", ["poweroff", "reboot"])
    steps = ["NodeFenced", "NodeEvacuated", "RebootRequested"]
    expect("the order of events", [it["event"] for it in status["timeline"] if it["event"] in steps], steps)
    confirm(
        stage,
        f"{name} was powered off, {pod} and its volume moved to {host}, "
        f"and only then was {name} started again.",
    )


def _incident(stage: Stage, name: str) -> Json | None:
    ours = [each for each in stage.narrator.records("NodeIncident") if each["spec"]["node"]["name"] == name]
    return max(ours, key=lambda incident: incident["spec"]["number"])["status"] if ours else None


def _expect_ending(stage: Stage, name: str, phase: str, actions: list[str]) -> Json:
    def ended() -> Json | None:
        status = _incident(stage, name)
        return status if status and ("closedAt" in status or status["phase"] == "Failed") else None

    status = stage.wait_for(ended, f"the incident of {name} to close")
    expect(f"the phase of {name}'s incident", status["phase"], phase)
    expect(f"the list of calls for {name}", [action for action, _ in stage.fleet.actions(name)], actions)
    return status
