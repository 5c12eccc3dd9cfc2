"""Records and Applications for one made-up night. Times are minutes before `NOW`."""

from datetime import UTC, datetime, timedelta

from autoheal.diagnosis.leader import Leader
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.records.app_incident import AppIncident
from autoheal.records.base import format_time, show_time
from autoheal.records.budget import HealBudget
from autoheal.records.incident import NodeIncident
from autoheal.records.leader import LeaderStatus
from autoheal.sandbox.argo_objects import application

NOW = datetime(2030, 1, 31, 3, 0, tzinfo=UTC)
SHA, OLDER_SHA = "5eede47a67" * 4, "83a3e0a239" * 4
SILENT = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
OUTAGE = "So many nodes in zone zone-b are unhealthy that it looks like an outage."


class Story:
    def __init__(self, now=NOW):
        self.now = now

    def ago(self, minutes):
        return self.now - timedelta(minutes=minutes)

    def timeline(self, *entries):
        return [
            dict(
                zip(
                    ("number", "at", "event", "message", "subject"),
                    (number, self.ago(minutes), *rest),
                    strict=False,
                )
            )
            for number, (minutes, *rest) in enumerate(entries, 1)
        ]

    def incident(self, name, since, phase, message, *entries, zone="zone-a", dry_run=False, **status):
        opened = (since, "IncidentOpened", "Unhealthy: Ready is Unknown (NodeStatusUnknown).")
        node = {"name": name, "uid": f"uid-{name}", "pool": name.rpartition("-")[0], "zone": zone}
        times = {"opened_at": self.ago(since), "unhealthy_since": self.ago(since)}
        times |= {"stopwatches": {"node": {"running_since": self.ago(since)}}}
        return NodeIncident(
            metadata={"name": f"{name}-{round(since)}"},
            spec={"node": node, "dry_run": dry_run},
            status={
                "phase": phase,
                "message": message,
                "timeline": self.timeline(opened, *entries),
                **times,
                **status,
            },
        )

    def attempt(self, action, minutes, outcome="Accepted", message=""):
        return {
            "action": action,
            "request_id": f"request-{action.lower()}",
            "provider": "aws",
            "machine_id": "i-0abc",
            "outcome": outcome,
            "message": message,
            "requested_at": self.ago(minutes),
            "conditions": [
                {**SILENT, "type": "DiskPressure"},
                {**SILENT, "message": "Kubelet stopped posting node status."},
                {"type": "KernelDeadlock", "status": "True", "reason": "TaskHung"},
            ],
            "pods": [
                {"namespace": "default", "name": "web-c9f96-4bqmj", "owner": "ReplicaSet/web-c9f96"},
                {"namespace": "kube-system", "name": "proxy-x7", "owner": "DaemonSet/proxy"},
            ],
        }

    def waiting(self, name, since, **more):
        due = self.ago(since - 15)
        message = f"Unhealthy: Ready is Unknown (NodeStatusUnknown). Reboot at {show_time(due)}."
        return self.incident(
            name, since, "Waiting", message, next_action="Reboot", next_action_at=due, **more
        )

    def held(self, name, since):
        hold = {"reason": "Outage", "next_action": "Reboot", "next_action_at": self.ago(since - 15)}
        return self.incident(
            name, since, "Held", OUTAGE, (since - 15, "Held", f"Outage: {OUTAGE}"), zone="zone-b", **hold
        )

    def rebooted(self, name, since, took=18, **more):
        message = f"Recovered after a reboot, in {took}m."
        entries = [
            (since - 15, "RebootRequested", "Asking aws to reboot machine i-0abc."),
            (since - took, "NodeHealthy", "The node is healthy again, so its unhealthy time stops counting."),
            (since - took - 10, "NodeRecovered", message),
        ]
        watch = {"counted_seconds": took * 60, "stopped_at": self.ago(since - took)}
        times = {"stopwatches": {"node": watch}, "closed_at": self.ago(since - took - 10)}
        return self.incident(
            name,
            since,
            "Recovered",
            message,
            *entries,
            actions=[self.attempt("Reboot", since - 15)],
            **times,
            **more,
        )

    def _both_steps(self, since, *answer):
        entries = [
            (since - 15, "RebootRequested", "Asking aws to reboot machine i-0abc."),
            (since - 30, "ReplaceRequested", "Asking aws to replace machine i-0abc."),
        ]
        return entries, [self.attempt("Reboot", since - 15), self.attempt("Replace", since - 30, *answer)]

    def replaced(self, name, since, successor):
        entries, actions = self._both_steps(since)
        message = f"Replaced by {successor}, in 34m."
        entries += [
            (since - 34, "SuccessorJoined", f"Node {successor} has joined as the successor."),
            (since - 44, "NodeReplaced", message),
        ]
        joined = {"name": successor, "uid": f"uid-{successor}", "healthy_since": self.ago(since - 34)}
        return self.incident(
            name,
            since,
            "Replaced",
            message,
            *entries,
            actions=actions,
            steps={"Replace": {"successor": joined}},
            closed_at=self.ago(since - 44),
        )

    def refused(self, name, since, answer="the instance has termination protection"):
        entries, actions = self._both_steps(since, "Refused", answer)
        cause = f"aws refused the replacement: {answer}."
        entries.append((since - 30, "RepairFailed", cause))
        return self.incident(
            name,
            since,
            "Failed",
            f"{cause} Manual action is needed.",
            *entries,
            actions=actions,
            reason="ReplaceRefused",
        )

    def fight(self):
        message = "Deployment/web keeps drifting: it was changed again after each of 4 heals."
        heals = [
            (at, "AppHealed", f"Heal {n} restored Deployment/web.")
            for n, at in enumerate((24, 23, 21, 18), 1)
        ]
        status = {
            "phase": "Paused",
            "reason": "RetryLimit",
            "message": message,
            "mode": "Managed",
            "failures": 4,
        }
        entries = [(25, "IncidentOpened", "Drift in Deployment/web."), *heals, (17, "AppPaused", message)]
        return AppIncident(
            metadata={"name": "web-1"},
            spec={"app": {"namespace": "argocd", "name": "web", "uid": "uid-web"}},
            status={
                **status,
                "opened_at": self.ago(25),
                "resources": ["Deployment/web"],
                "timeline": self.timeline(*entries),
            },
        )

    def budget(self):
        charges = [(55, "nodes", "node/workers-3", 4), (37, "nodes", "node/gpu-1", 2)]
        charges += [(at, "apps", "app/argocd/web", 1) for at in (24, 23, 21, 18)]
        pause = {"target": "pool/batch", "reason": "kernel upgrade", "until": self.ago(-110)}
        entries = [
            (80, "BreakerOpened", "Repairs failed in a row."),
            (65, "BreakerHalfOpen", "The cooldown is over: one repair may run as a trial."),
            (41, "BreakerClosed", "The trial succeeded."),
            (
                32,
                "OutageBegan",
                "3 of 4 nodes in zone zone-b are unhealthy: edge-1, edge-2, edge-3. Repairs there are held.",
                "zone/zone-b",
            ),
            (
                10,
                "Paused",
                f"A person paused pool/batch until {show_time(pause['until'])}: kernel upgrade.",
                "pool/batch",
            ),
        ]
        status = {
            "limit": 30,
            "spent": {"nodes": 6, "apps": 4},
            "ledger": [
                {"id": str(at), "at": self.ago(at), "loop": loop, "target": to, "points": n}
                for at, loop, to, n in charges
            ],
            "breaker": {"failures": [{"at": self.ago(22), "loop": "nodes", "target": "node/gpu-1"}]},
            "outages": [{"group": "zone/zone-b", "since": self.ago(32)}],
            "timeline": self.timeline(*entries),
        }
        return HealBudget(metadata={"name": "cluster"}, spec={"paused_targets": [pause]}, status=status)

    def node_incidents(self):
        return (
            self.rebooted("workers-1", 600, took=17),
            self.rebooted("workers-2", 72),
            self.replaced("workers-3", 85, "workers-9"),
            self.refused("gpu-1", 52),
            *(self.held(f"edge-{number}", 34 - number * 0.5) for number in (1, 2, 3)),
            self.waiting("batch-4", 12),
        )

    def crowd(self, number):
        """Half of it is one zone's outage; the rest is spread over the hours before."""
        pools = ("workers", "batch", "gpu", "edge", "ingress")
        for index in range(number):
            name, since = f"{pools[index % 5]}-{index}", 50 + index * 37 % 200
            if index % 2:
                yield self.held(name, 25 + index * 7 % 90 / 10)
            elif index % 100 == 0:
                yield self.refused(name, 50 + since / 4)
            else:
                yield self.rebooted(name, since) if index % 3 else self.replaced(name, since, f"{name}0")

    def leader(self, **changes):
        said = {
            "version": "1",
            "environment": "prod",
            "enabled": True,
            "dry_run": False,
            "nodes_enabled": True,
        }
        return LeaderStatus(**said | {"providers": ["aws"], "last_pass_at": self.ago(0.5)} | changes)

    def snapshot(self, **changes):
        parts = {
            "node_incidents": self.node_incidents(),
            "app_incidents": (self.fight(),),
            "known_budget": self.budget(),
            "leader": Leader("autoheal-0_ac70", "autoheal", self.leader()),
        }
        return Snapshot(now=self.now, **parts | changes)

    def app(self, url="https://git.example/shop.git"):
        """OutOfSync at the commit that it last synced."""
        raw = application("web", url, path="web", self_heal=False)
        result = {"revision": SHA, "source": raw["spec"]["source"]}
        web = {
            "group": "apps",
            "kind": "Deployment",
            "namespace": "default",
            "name": "web",
            "status": "OutOfSync",
        }
        raw["metadata"]["uid"] = "uid-web"
        raw["status"] = {
            "sync": {"status": "OutOfSync", "revision": SHA},
            "health": {"status": "Degraded"},
            "resources": [web],
            "operationState": {"phase": "Succeeded", "operation": {"sync": {}}, "syncResult": result},
            "history": [
                {"revision": sha, "deployedAt": format_time(self.ago(at))}
                for sha, at in ((OLDER_SHA, 58), (SHA, 27))
            ],
        }
        return raw


def node(name, *, ready="Unknown", zone="zone-a", annotations=None, **spec):
    labels = {"agentpool": name.rpartition("-")[0], "topology.kubernetes.io/zone": zone}
    reason = "KubeletReady" if ready == "True" else "NodeStatusUnknown"
    return {
        "metadata": {"name": name, "uid": f"uid-{name}", "labels": labels, "annotations": annotations or {}},
        "spec": spec,
        "status": {"conditions": [{"type": "Ready", "status": ready, "reason": reason}]},
    }
