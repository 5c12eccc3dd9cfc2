"""`history` shows each step of a dry run or a real run, and the totals, from the real loop's records."""

from autoheal.cli.screen import lay_out
from autoheal.diagnosis.history import history_of
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.diagnosis.text.history import history_text
from autoheal.diagnosis.text.totals import WHY_HELD
from autoheal.kube.records import LAST_ENTRIES_KEPT, read_abridged
from autoheal.records.holds import Reason
from autoheal.records.incident import NodeIncident
from tests.diagnosis.golden_files import check_golden
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation


def history(sim):
    """As the command reads the records."""
    stored = tuple(read_abridged(NodeIncident, each) for each in sim.store.objects["nodeincidents"].values())
    return history_of(Snapshot(now=sim.now, node_incidents=stored), None)


def steps(incident):
    return [
        (each.action, round((each.at - incident.since) / MINUTE), each.likely_needless)
        for each in incident.actions
    ]


def test_a_dry_run_shows_each_step_that_it_would_have_taken():
    sim = Simulation({"dryRun": True})
    sim.kill("n1", "n2", "n3")
    sim.after(20 * MINUTE, lambda: sim.recover("n1"))
    sim.after(HOUR, lambda: sim.recover("n2"))
    sim.run(2 * HOUR)
    found = history(sim)
    rebooted, replaced, still_down = *found.incidents, *found.open_dry_runs
    assert steps(rebooted) == [("Reboot", 15, True)]
    assert steps(replaced) == steps(still_down) == [("Reboot", 15, False), ("Replace", 30, False)]
    assert found.totals is None
    assert found.dry_run_totals.to_json() == {
        "spells": 3,
        "reboots": 3,
        "replacements": 2,
        "fences": 0,
        "drains": 0,
        "fixes": 0,
        "jobs": {},
        "quarantinedNodes": 0,
        "held": {},
        "unhealthyNodeHours": round((20 + 60 + 120) / 60, 2),
        "nodeHoursAfterFirstStep": round((5 + 45 + 105) / 60, 2),
        "likelyNeedless": 1,
    }
    check_golden("history-dry-run", history_text(found))


def test_a_step_is_judged_by_the_stable_after_of_its_node():
    sim = Simulation({"dryRun": True, "nodes": {"stableAfter": "3m"}})
    sim.kill("n1")
    sim.after(20 * MINUTE, lambda: sim.recover("n1"))
    sim.run(HOUR)
    assert steps(*history(sim).incidents) == [("Reboot", 15, False)]


def test_an_abridged_record_keeps_its_cordon_holds_and_relapses():
    sim = Simulation({"dryRun": True, "nodes": {"cordonAfter": "1m", "replaceAfter": "never"}})
    for _ in range(5):
        sim.kill("n1")
        sim.run(20 * MINUTE)
        sim.recover("n1")
        sim.run(2 * MINUTE)
    sim.run(HOUR)
    found = history(sim)
    totals = found.dry_run_totals
    assert steps(*found.incidents)[:2] == [("Cordon", 1, None), ("Reboot", 15, False)]
    assert (totals.spells, totals.unhealthy_node_hours, totals.held) == (5, 1.67, {"CannotReplace": 1})


def test_a_held_dry_run_says_why_in_plain_words():
    sim = Simulation({"dryRun": True, "nodes": {"replaceAfter": "never"}})
    sim.kill("n1")
    sim.run(HOUR)
    text = "\n".join(lay_out(history_text(history(sim))))
    assert "Would have been rebooted after 15m. No step is left, because" in text
    assert "1 incident, because no step was left to try" in text
    assert Reason.CANNOT_REPLACE not in text


def test_every_hold_has_plain_words():
    assert WHY_HELD.keys() == set(Reason)


def test_a_real_run_shows_what_was_done_and_the_time_to_recover():
    sim = Simulation()
    sim.hang("n1")
    sim.kill("n2")
    sim.run(2 * HOUR)
    found = history(sim)
    rebooted, replaced = found.incidents
    assert (steps(rebooted), round(rebooted.recovery_seconds)) == ([("Reboot", 15, None)], 16 * 60 + 20)
    assert steps(replaced) == [("Reboot", 15, None), ("Replace", 30, None)]
    assert round(replaced.recovery_seconds) == 33 * 60
    totals = found.totals
    assert (totals.reboots, totals.replacements, totals.likely_needless) == (2, 1, None)
    assert (totals.unhealthy_node_hours, totals.node_hours_after_first_step) == (0.82, 0.32)
    assert found.dry_run_totals is None
    assert "Rebooted after 15m, replaced after 30m." in "".join(lay_out(history_text(found)))


def test_the_relapses_of_a_closed_incident_are_counted_but_not_kept_in_memory():
    sim = Simulation()
    for _ in range(10):
        sim.kill("n1")
        sim.run(MINUTE / 2)
        sim.recover("n1")
        sim.run(MINUTE / 2)
    sim.run(5 * MINUTE)
    (abridged,) = (read_abridged(NodeIncident, it) for it in sim.store.objects["nodeincidents"].values())
    assert len(abridged.status.timeline) == 1 + LAST_ENTRIES_KEPT
    assert history_of(Snapshot(now=sim.now, node_incidents=(abridged,)), None).totals.spells == 10
