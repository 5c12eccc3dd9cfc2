"""What the commands say of the user's own steps, and of a node that only looks healthy."""

import pytest

from autoheal.budget import pauses
from autoheal.cli.reports import print_plan
from autoheal.cli.screen import lay_out
from autoheal.diagnosis.history import history_of
from autoheal.diagnosis.page.timeline import timeline_of
from autoheal.diagnosis.pool import explain_group
from autoheal.diagnosis.status import status_of
from autoheal.diagnosis.text.history import history_text
from autoheal.diagnosis.text.sections import job_result
from autoheal.diagnosis.text.status import status_text
from autoheal.diagnosis.text.totals import WHY_HELD
from autoheal.nodes.forecast import awaits_resumption
from autoheal.operations.plan import plan
from autoheal.operations.plan_input import Plan
from autoheal.records.actions import Action
from autoheal.records.budget import TargetPause
from autoheal.records.holds import Reason
from autoheal.records.incident import Dismissal
from autoheal.records.progress import JobOutcome
from autoheal.records.targets import Target
from tests.diagnosis.looking import all_nodes, explained, snapshot, status_line, text_of
from tests.diagnosis.own_steps import STATES, fleet_with_own_steps
from tests.nodes.helpers import approve, ask_for_repair, resume
from tests.simulation.clock import HOUR, MINUTE, SECOND
from tests.simulation.simulation import Simulation

KEPT_OUT = {"n1": "Quarantined", "n2": "Untested", "n3": "Quarantined", "n5": "Quarantined", "n6": "Untested"}


def checked_fleet():
    found = fleet_with_own_steps()
    assert {name: found.state(name) for name in STATES} == STATES
    return found


@pytest.fixture
def sim():
    return checked_fleet()


@pytest.fixture(scope="module")
def shared():
    """One simulation for the tests that only read it."""
    found = checked_fleet()
    before = found.now, found.store.version
    yield found
    assert (found.now, found.store.version) == before


def commands(explanation):
    return {each.command: each.effect for each in explanation.advice}


def printed_plan(sim, capsys):
    seen = snapshot(sim)
    nodes = all_nodes(sim, seen)
    print_plan(Plan(sim.now, nodes, plan(seen.as_controller_sees(nodes), None)), None)
    printed = capsys.readouterr()
    return {line.split()[0]: " ".join(line.split()[2:]) for line in printed.out.splitlines()[1:]}, printed.err


def test_status_names_each_node_that_is_kept_out(shared):
    found = {it["target"][5:]: it["keptOut"] for it in status_of(snapshot(shared)).to_json()["incidents"]}
    assert found == KEPT_OUT | {"n7": None, "n8": None}
    assert status_line(shared, "Quarantined").split(None, 1)[1] == "node/n1, node/n3, node/n5"
    assert "Waiting (quarantined)" in status_line(shared, "node/n5")
    assert "default/training (letJobsFinish" in status_line(shared, "node/n7")
    seen = snapshot(shared)
    pool = explain_group(seen, Target("pool", "workers"), all_nodes(shared, seen), ())
    assert "Quarantined: n1, n3, n5. Untested: n2, n6." in pool.summary


@pytest.mark.parametrize("paused", [2, 12], ids=["few", "a crowd"])
def test_an_incident_that_needs_a_person_comes_before_older_ones_that_are_held(paused):
    sim = Simulation({"nodes": {"replaceAfter": "never"}}, nodes=60)
    for number in range(1, paused + 1):
        sim.edit_node(f"n{number}", spec={"unschedulable": True})
        sim.kill(f"n{number}")
    sim.run(MINUTE)
    sim.kill("n50")
    sim.run(HOUR)
    status = status_of(snapshot(sim))
    target, _, _, coming = status_text(status)[1].rows[0]
    assert (target, coming.startswith("Needs a person. ")) == ("node/n50", True)
    assert [it.manual_action_needed for it in status.incidents] == [None] * paused + ["CannotReplace"]


def test_with_a_fix_but_no_provider_status_does_not_say_that_nothing_is_repaired():
    sim = Simulation({"providers": [], "nodes": {"fixAfter": "1m", "fixJob": "restart"}})
    assert status_of(snapshot(sim)).warnings == (
        "The config has no providers, so no machine is fenced, rebooted or replaced.",
    )


def test_plan_lists_a_node_that_looks_healthy_but_is_kept_out(sim, capsys):
    for name, condition in {"n7": "Maintenance", "n8": "Wedged"}.items():
        sim.cloud.set_condition(name, condition, "")
    rows, notes = printed_plan(sim, capsys)
    assert ({name: row.split()[0].capitalize() for name, row in rows.items()}, notes) == (KEPT_OUT, "")
    assert rows["n2"].startswith("untested - - NotVerified ")
    assert rows["n3"].startswith("quarantined Replace now AwaitingApproval ")
    assert rows["n5"].startswith("quarantined Replace in 21h57m - It is quarantined, because it has had 1")


def test_plan_names_the_jobs_that_go_with_a_step(sim, capsys):
    sim.cloud.set_condition("n9", "BadMemory", "True")
    sim.cloud.set_condition("n10", "Wedged", "True")
    rows, _ = printed_plan(sim, capsys)
    assert "(letJobsFinish)" in rows["n7"]
    assert (
        "The collectJob logs runs first. It then stays cordoned until it passes the verifyJob" in rows["n9"]
    )
    assert rows["n10"].endswith("Fix in 1m - It runs the fixJob slow.")


def test_explain_gives_each_key_with_its_source_even_when_the_fault_is_gone(shared):
    def waits(name):
        return {each.key: (each.value, each.source) for each in explained(shared, name).waits}

    assert waits("n1")["verifyJob"] == ("burn-in", "nodes.conditions[0]")
    assert waits("n2")["verifyJob"] == ("missing", "nodes.conditions[1]")
    assert waits("n5")["repeatLimit"] == ("{repairs: 1, within: 10d}", "nodes.overrides[0]")
    assert waits("n7")["drainAfter"] == ("0s", "nodes.conditions[3]")
    assert waits("n7")["letJobsFinish"] == ("true", "nodes.conditions[3]")
    assert waits("n8")["fixJob"] == ("slow", "nodes.conditions[5]")
    assert waits("n9")["collectJob"] == ("logs", "nodes")
    assert not {"fixJob", "verifyJob", "repeatLimit", "letJobsFinish"} & waits("n9").keys()


def test_explain_shows_each_job_with_its_result_and_its_message(shared):
    found = explained(shared, "n1")
    assert [(it.key, it.template, it.outcome, it.message) for it in found.incidents[0].jobs] == [
        ("collectJob", "logs", "Succeeded", ""),
        ("verifyJob", "burn-in", "Failed", "main exited with 1: bad memory"),
    ]
    assert "  Message   main exited with 1: bad memory\n" in text_of(found)
    assert "It is running." in text_of(explained(shared, "n8"))
    assert explained(shared, "n2").incidents[0].jobs[-1].name is None


def test_every_result_and_every_hold_has_its_words(shared):
    job = explained(shared, "n1").incidents[0].jobs[0]
    assert len({job_result(job.replace(outcome=each)) for each in JobOutcome}) == len(JobOutcome)
    assert WHY_HELD.keys() == set(Reason)


def test_resume_is_advised_only_where_it_does_something(sim):
    advised = [it for it in STATES if f"autoheal resume node/{it}" in commands(explained(sim, it))]
    assert advised == ["n1", "n2", "n3", "n5"]
    approve(sim, "n3", Action.REPLACE)
    sim.run_until(sim.now + 90 * SECOND)
    assert sim.incident("n3").awaits_replacement
    sim.stop()
    resume(sim, "n1")
    resume(sim, "n2")
    assert [it for it in STATES if awaits_resumption(sim.incident(it))] == ["n5"]


def test_each_ending_that_is_no_verdict_lets_the_test_run_again(shared):
    incident = shared.incident("n2")
    test = incident.status.progress("Verify")

    def ended_as(outcome):
        progress = {"Verify": test.replace(job=test.job.replace(outcome=outcome))}
        return incident.replace(status=incident.status.with_progress(progress))

    again = {each for each in JobOutcome if awaits_resumption(ended_as(each))}
    assert again == {"NeverStarted", "NotMade", "Deleted", "Unknown"}


def test_a_quarantine_is_explained_after_its_entry_has_left_the_config(sim):
    sim.restart({"nodes": {"verifyJob": "burn-in"}})
    sim.run(5 * MINUTE)
    assert {each.source for each in explained(sim, "n1").waits} == {"nodes", "default"}


def test_a_pause_does_not_hide_a_quarantine_and_resume_is_said_to_end_both(sim):
    sim.edit_budget(lambda it: pauses.pause(it, TargetPause(target="node/n1", at=sim.now), sim.now))
    sim.run(MINUTE)
    found = explained(sim, "n1")
    assert found.summary.startswith("Quarantined, because the verifyJob burn-in")
    assert [each.effect for each in found.advice if "resume" in each.command] == [
        "ends the pause, and also ends the quarantine, once the machine is mended"
    ]


def test_a_repair_is_advised_only_if_it_would_be_carried_out(sim):
    assert not [each for each in commands(explained(sim, "n8")) if "repair" in each]
    assert "autoheal repair node/n1 --action replace" in commands(explained(sim, "n1"))
    ask_for_repair(sim, "n1", Action.REPLACE)
    sim.run(10 * MINUTE)
    assert sim.actions("n1") == ["reboot n1", "replace n1"]


@pytest.mark.parametrize(("name", "doubt"), [("n1", "was quarantined"), ("n2", "had not passed its test")])
def test_a_dismissal_does_not_make_the_node_fine(sim, name, doubt):
    assert "leaves the cordon to you" in commands(explained(sim, name))[f"autoheal dismiss node/{name}"]
    sim.edit_incident(name, dismissal=Dismissal(at=sim.now))
    sim.run(MINUTE)
    summary = explained(sim, name).summary
    assert (doubt in summary, f"`kubectl uncordon {name}`" in summary) == (True, True)
    sim.edit_node(name, spec={"unschedulable": None})
    assert explained(sim, name).summary == "Healthy: there is nothing to repair."


def test_history_has_the_new_steps_and_gives_a_reboot_no_credit_for_a_failed_test(sim):
    found = history_of(snapshot(sim), None)
    assert {it.target[5:]: it.kept_out for it in found.still_kept_out} == KEPT_OUT
    sim.jobs.template("burn-in")
    resume(sim, "n1")
    sim.run(15 * MINUTE)
    found = history_of(snapshot(sim), None)
    text, totals = "\n".join(lay_out(history_text(found))), found.totals
    assert "given a fix after 1m. The fixJob restart succeeded." in text
    assert "Rebooted after 16m15s, quarantined after 26m49s." in text
    assert (totals.drains, totals.fixes, totals.quarantined_nodes) == (1, 1, 1)
    assert totals.jobs == {"collectJob": 2, "fixJob": 1, "verifyJob": 1}
    assert (found.pools[0].rebooted, found.pools[0].reboot_was_enough) == (2, 1)


def test_a_dry_run_shows_what_it_would_have_done_and_keeps_no_node_out():
    nodes = {"fixAfter": "1m", "fixJob": "restart", "verifyJob": "burn-in", "repeatLimit": {"repairs": 1}}
    sim = Simulation({"dryRun": True, "nodes": nodes})
    sim.kill("n1")
    sim.after(3 * MINUTE, lambda: sim.recover("n1"))
    sim.run(HOUR)
    sim.kill("n1")
    sim.run(20 * MINUTE)
    assert [each.kept_out for each in status_of(snapshot(sim)).incidents] == [None]
    assert "autoheal resume node/n1" not in commands(explained(sim, "n1"))
    sim.recover("n1")
    sim.run(HOUR)
    text = "\n".join(lay_out(history_text(history_of(snapshot(sim), None))))
    assert "Would have been given a fix after 1m (likely needless)." in text
    assert "Would have been quarantined after 1m." in text
    assert "The verifyJob burn-in would have run." in text


def test_the_bar_of_a_quarantined_node_turns_green_only_when_it_is_resumed(sim):
    def colour():
        lanes = timeline_of(snapshot(sim), {}, ())["incidents"]
        return next(it for it in lanes if it["name"] == sim.incident("n5").name)["spans"][-1]["state"]

    assert colour() == "held"
    sim.jobs.template("burn-in")
    resume(sim, "n5")
    sim.run(SECOND)
    assert colour() == "stabilizing"
