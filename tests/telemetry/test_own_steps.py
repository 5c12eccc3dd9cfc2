"""What metrics and notifications say of the user's own steps."""

from autoheal.budget.store import BLANK
from autoheal.records.budget import Delivery
from autoheal.records.events import NOTIFIABLE
from autoheal.records.incident import Dismissal, NodeIncident
from autoheal.telemetry.metrics import Metrics, node_gauges
from autoheal.telemetry.notifications import alerts
from autoheal.telemetry.notifications.due import due
from autoheal.telemetry.notifications.text import compose
from autoheal.telemetry.reporter import Reporter
from tests.diagnosis.looking import all_nodes, snapshot
from tests.diagnosis.own_steps import fleet_with_own_steps
from tests.nodes.helpers import resume
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation
from tests.telemetry.samples import START


def kept_out(sim):
    seen = snapshot(sim)
    families = node_gauges(seen.as_controller_sees(all_nodes(sim, seen)))
    (family,) = (each for each in families if each.name == "autoheal_node_kept_out")
    return {each.labels["node"]: each.labels["reason"] for each in family.samples}


def test_a_node_has_its_gauge_for_just_as_long_as_autoheal_keeps_it_out():
    sim = fleet_with_own_steps()
    quarantined, untested = ("n1", "n3", "n5"), ("n2", "n6")
    assert kept_out(sim) == dict.fromkeys(quarantined, "Quarantined") | dict.fromkeys(untested, "Untested")
    resume(sim, "n1")
    resume(sim, "n5")
    sim.edit_incident("n2", dismissal=Dismissal(at=sim.now))
    sim.store.remove("nodes", "n3")
    sim.edit_node("n6", spec={"unschedulable": None})
    sim.run(MINUTE)
    assert (kept_out(sim), sim.is_cordoned("n6")) == ({"n1": "Untested", "n6": "Untested"}, True)


def test_each_job_and_each_drain_is_counted_once(mocker):
    entry = {"type": "KernelDeadlock", "drainAfter": "0s", "fixAfter": "1m", "fixJob": "restart"}
    sim = Simulation({"nodes": {"conditions": [entry], "verifyJob": "burn-in", "replaceAfter": "never"}})
    sim.jobs.template("restart", sim.jobs.cure)
    sim.jobs.template("burn-in", lambda _: 1)
    metrics = Metrics(sim.config, list)
    reporter = Reporter(mocker.Mock(), metrics)

    def written(plural, old, new):
        if plural == "nodeincidents":
            reporter.node_incident_changed(old and NodeIncident.read(old), NodeIncident.read(new))

    def counted(key, template, outcome):
        labels = {"key": key, "template": template, "outcome": outcome}
        return metrics.registry.get_sample_value("autoheal_jobs_total", labels)

    sim.store.observers.append(written)
    sim.cloud.set_fault("n1", "KernelDeadlock")
    sim.run(HOUR)
    resume(sim, "n1")
    sim.run(HOUR)
    assert counted("fixJob", "restart", "Succeeded") == 1
    assert (counted("verifyJob", "burn-in", "Failed"), counted("verifyJob", "burn-in", "Succeeded")) == (2, 0)
    assert (
        metrics.registry.get_sample_value("autoheal_drains_total")
        == sim.events("n1").count("NodeDrained")
        > 0
    )


def receiver(*events):
    return Delivery(receiver="/url", since=dict.fromkeys(events or NOTIFIABLE, START))


def test_a_message_names_the_quarantine_the_drain_and_each_job():
    sim = fleet_with_own_steps()

    def body(name, event):
        return compose(due(receiver(event), [sim.incident(name)], BLANK), sim.config, BLANK, sim.now).body

    quarantined = body("n1", "NodeQuarantined")
    assert "exited with 1: bad memory. Once it is mended, `autoheal resume node/n1`" in quarantined
    assert "\nNode: n1 (quarantined)\n" in quarantined
    assert "\nJobs: collectJob logs (Succeeded), verifyJob burn-in (Failed)\n" in quarantined
    assert "\nTried: drain, fix by job/restart (Accepted)\n" in body("n4", "NodeRecovered")


def test_resume_resolves_the_alerts_of_a_quarantine_and_a_second_one_is_told():
    sim = fleet_with_own_steps()
    delivery = receiver("NodeQuarantined", "ManualActionNeeded", "AwaitingApproval", "JobNotMade")
    for name in ("n1", "n2", "n3"):
        paged = alerts.with_opened(delivery, due(delivery, [sim.incident(name)], BLANK))
        assert alerts.over(paged, sim.incidents(), BLANK) == []
        resume(sim, name)
        assert alerts.over(paged, sim.incidents(), BLANK) == list(paged.alerts)
    sim.run(HOUR)
    assert [it.event for it in due(delivery, [sim.incident("n1")], BLANK)] == [
        "NodeQuarantined",
        "ManualActionNeeded",
    ]
