"""One app's story, on a virtual clock."""

from itertools import count

import pytest

from autoheal.apps.argocd.app import parse_app
from autoheal.apps.rules import decide
from autoheal.apps.snapshot import Observation, Snapshot
from autoheal.budget import pauses
from autoheal.kube.errors import ApiError
from autoheal.records.budget import Pause, TargetPause
from autoheal.records.incident import Dismissal
from tests.apps.live import MANAGED
from tests.apps.refusals import allow_all, refuse
from tests.simulation.api import Crash
from tests.simulation.app_chaos import BY_HAND
from tests.simulation.argo import self_heal_patch
from tests.simulation.clock import DAY, HOUR, MINUTE, SECOND

both_modes = pytest.mark.parametrize("mode", ["Observed", "Managed"])


def paused(simulate, mode="Observed", config=None):
    sim = simulate(config, web=mode)
    sim.argo.fight("web")
    sim.run(5 * MINUTE)
    assert sim.app_state("web") == "Paused/RetryLimit"
    return sim


@both_modes
def test_healthy_apps_and_their_deploys_cause_no_write(simulate, mode):
    sim, writes = simulate(web=mode), []
    sim.around_request = lambda method, plural, sent: method == "GET" or writes.append(plural)
    sim.argo.commit("web")
    sim.run(DAY)
    assert writes == []


@both_modes
def test_a_heal_that_holds_closes_the_incident_after_stable_after(simulate, mode):
    sim = simulate(web=mode)
    sim.argo.drift("web")
    sim.run(10 * MINUTE)
    assert (sim.app_state("web"), sim.budget.status.spent.apps) == ("Healing", 1)
    sim.run(10 * SECOND)
    assert sim.app_state("web") == "Recovered"


@both_modes
def test_drift_that_returns_more_slowly_than_stable_after_is_never_paused(simulate, mode):
    sim = simulate(web=mode)
    sim.argo.fight("web", after=11 * MINUTE)
    sim.run(HOUR)
    assert [each.status.failures for each in sim.app_incidents()] == [0] * 6


def test_managed_waits_double_up_to_the_longest(simulate):
    sim = simulate({"apps": {"retry": {"limit": 6}}}, web="Managed")
    sim.argo.fight("web")
    sim.run(10 * MINUTE)
    timeline = sim.app_incident("web").status.timeline
    failed, asked = ([it.at for it in timeline if it.event == e] for e in ("HealFailed", "HealRequested"))
    waits = [round((then - since) / SECOND) for since, then in zip(failed, asked[1:], strict=False)]
    assert waits == [5, 10, 20, 40, 60, 60]


@both_modes
@pytest.mark.parametrize("limit", [0, 1, 3])
def test_a_fight_gets_the_first_heal_and_its_retries(simulate, mode, limit):
    sim = paused(simulate, mode, {"apps": {"retry": {"limit": limit}}})
    assert 0 <= sim.heals("web") - (limit + 1) <= (mode == "Observed")
    assert sim.budget.status.spent.apps == limit + 1
    before = sim.heals("web")
    sim.run(DAY)
    assert (sim.heals("web"), sim.app_state("web")) == (before, "Paused/RetryLimit")


@both_modes
def test_a_pause_on_probation_is_no_failure_for_the_breaker(simulate, mode):
    sim = paused(simulate, mode)
    assert len(sim.budget.status.breaker.failures) == 1
    sim.run(2 * HOUR)
    sim.argo.commit("web")
    sim.run(5 * MINUTE)
    assert (sim.app_events("web").count("AppPaused"), sim.budget.status.breaker.failures) == (2, ())


@both_modes
def test_a_fixing_commit_ends_in_recovery(simulate, mode):
    sim = paused(simulate, mode)
    sim.argo.commit("web", fixes=True)
    sim.run(11 * MINUTE)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Recovered", mode == "Observed")


@both_modes
def test_a_fix_that_arrives_while_the_last_heal_is_failing_ends_the_pause_too(simulate, mode):
    sim = simulate({"apps": {"retry": {"limit": 0}}}, web=mode)
    workload = sim.argo.workloads["web"]
    workload.heals_fail, workload.sync_takes = True, 5 * MINUTE
    sim.argo.drift("web")
    sim.run(MINUTE)
    sim.argo.commit("web")
    sim.run(HOUR)
    assert "HealFailed" in sim.app_events("web")
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Recovered", mode == "Observed")


def test_a_heal_that_a_deploy_overtakes_is_withdrawn_and_free(simulate):
    sim = simulate(web="Managed")

    def around_request(method, plural, sent):
        if (method, plural, sent) == ("PATCH", "applications", False) and sim.budget.status.ledger:
            allow_all(sim)
            sim.argo.commit("web")
            sim.argo.start("web", {"revision": "r2"})

    sim.around_request = around_request
    sim.argo.drift("web")
    sim.run(MINUTE)
    assert (sim.heals("web"), sim.budget.status.spent.apps) == (0, 0)
    assert sim.app_events("web")[-1] == "HealWithdrawn"


@pytest.mark.parametrize(
    "helm",
    [{"values": "replicas: 5"}, {"valuesObject": {"hpa": {"enabled": False}}}, {"valuesObject": {"min": 0}}],
)
def test_a_changed_source_is_as_good_as_a_commit(simulate, helm):
    sim = paused(simulate, "Managed")
    sim.argo.edit("web", {"spec": {"source": {"helm": helm}}})
    sim.run(SECOND)
    assert sim.app_state("web") == "Healing/Probation"


def test_commits_during_a_fight_do_not_reset_its_failures(simulate):
    sim = simulate(web="Managed")
    sim.argo.fight("web")
    for _ in range(4):
        sim.run(40 * SECOND)
        sim.argo.commit("web")
    assert "AppPaused" in sim.app_events("web")


@both_modes
def test_resume_grants_all_the_retries_again(simulate, mode):
    sim = paused(simulate, mode)
    before = sim.heals("web")
    sim.edit_app_incident("web", resumed_at=sim.now)
    sim.run(HOUR)
    assert (sim.heals("web") - before, sim.app_state("web")) == (4, "Paused/RetryLimit")


def test_an_old_counter_is_not_charged(simulate):
    sim = simulate(web="Observed")
    sim.stop()
    sim.argo.drift("web")
    sim.run(MINUTE)
    sim.start()
    sim.run(HOUR / 2)
    assert (sim.heals("web"), sim.app_incidents(), sim.budget.status.ledger) == (1, [], ())


def test_heals_while_nobody_led_are_charged_from_the_counter(simulate):
    sim = simulate(web="Observed")
    sim.argo.fight("web", after=10 * SECOND)
    sim.run(5 * SECOND)
    sim.stop()
    sim.run(10 * MINUTE)
    sim.start()
    sim.run(10 * MINUTE)
    assert sim.app_incident("web").status.heals == sim.heals("web") > 5
    assert sim.budget.status.spent.apps == 4
    sim.run(15 * MINUTE)
    assert sim.app_state("web") == "Paused/RetryLimit"


def lose_sight(sim, how, duration):
    if how == "no controller":
        sim.stop()
        sim.after(duration, sim.start)
    else:
        sim.api_outage(duration)
    sim.run(duration + 2 * MINUTE)


@pytest.mark.parametrize("how", ["no controller", "no API server"])
@pytest.mark.parametrize("away", [25 * MINUTE, 90 * MINUTE, 101 * MINUTE])
@both_modes
def test_heals_that_held_while_we_were_away_are_no_failures(simulate, mode, away, how):
    sim = simulate({"apps": {"retry": {"limit": 0}}}, web=mode)
    sim.argo.fight("web", after=20 * MINUTE)
    sim.run(MINUTE)
    lose_sight(sim, how, away)
    assert "HealFailed" not in sim.app_events("web")
    assert (sim.app_incident("web").status.paused_at, sim.budget.status.breaker.failures) == (None, ())


@both_modes
def test_a_heal_that_ended_and_held_while_we_were_away_ends_the_row_of_failures(simulate, mode):
    sim = simulate(web=mode)
    for _ in range(3):
        sim.argo.drift("web")
        sim.run(30 * SECOND)
    sim.argo.drift("web")
    while "operation" not in sim.argo.raw("web"):
        sim.run(SECOND / 2)
    assert sim.app_incident("web").status.failures >= 2
    lose_sight(sim, "no controller", HOUR)
    sim.argo.drift("web")
    sim.run(MINUTE)
    assert (sim.app_state("web"), sim.app_incident("web").status.failures) == ("Healing", 0)


def test_heals_that_were_undone_during_a_short_absence_are_failures(simulate):
    sim = simulate(web="Observed")
    sim.argo.fight("web", after=10 * SECOND)
    sim.run(5 * SECOND)
    lose_sight(sim, "no controller", 4 * MINUTE)
    assert sim.app_state("web") == "Paused/RetryLimit"


@both_modes
def test_stable_after_counts_from_the_end_of_a_slow_sync(simulate, mode):
    sim = simulate({"apps": {"retry": {"limit": 0}}}, web=mode)
    sim.argo.workloads["web"].sync_takes = 15 * MINUTE
    sim.argo.fight("web", after=MINUTE)
    sim.run(40 * MINUTE)
    assert sim.app_state("web") == "Paused/RetryLimit"


@both_modes
def test_a_heal_that_changed_nothing_is_free(simulate, mode):
    sim = simulate(web=mode)
    sim.argo.drift("web")
    sim.run(2 * SECOND)
    assert "operation" in sim.argo.raw("web")
    sim.argo.workloads["web"].drifted = False
    sim.run(MINUTE)
    assert sim.budget.status.ledger == ()
    assert bool(sim.app_incidents()) == (mode == "Managed")


@both_modes
def test_a_difference_that_no_sync_removes_costs_nothing_and_is_paused_all_the_same(simulate, mode):
    sim = simulate(web=mode)
    sim.argo.workloads["web"].never_converges = True
    sim.argo.drift("web")
    sim.run(10 * MINUTE)
    assert (sim.app_state("web"), sim.budget.status.spent.apps) == ("Paused/RetryLimit", 0)


@both_modes
def test_a_crash_before_or_after_any_write_repeats_nothing_and_loses_no_self_heal(simulate, mode):
    for fatal in count():
        sim, steps = simulate(web=mode), count()

        def around_request(method, plural, sent, steps=steps, fatal=fatal):
            if method != "GET" and next(steps) == fatal:
                raise Crash

        sim.around_request = around_request
        sim.argo.fight("web", after=20 * SECOND)
        sim.run(15 * MINUTE)
        assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Paused/RetryLimit", False), fatal
        # A heal by Argo CD that was seen but not yet recorded is an old count to the next leader.
        unrecorded = mode == "Observed" and fatal == 0
        assert sim.budget.status.spent.apps == sim.heals("web") - unrecorded == 4, fatal
        sim.argo.commit("web", fixes=True)
        sim.run(12 * MINUTE)
        assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Recovered", mode == "Observed"), fatal
        assert "PauseReverted" not in sim.app_events("web"), fatal
        if next(steps) <= fatal:
            break
    assert fatal > 30


@pytest.mark.parametrize(
    "config",
    [
        {"enabled": False},
        {"apps": {"enabled": False}},
        {"apps": {"namespaces": ["elsewhere"]}},
        {"apps": {"selector": "team=other"}},
        {"apps": {"destinations": ["other"]}},
    ],
)
def test_a_config_that_no_longer_covers_an_app_gives_its_self_heal_back(simulate, config):
    sim = paused(simulate)
    sim.restart(config)
    sim.run(MINUTE)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Dismissed", True)
    assert sim.argo.raw("web")["metadata"]["annotations"] == {}


def test_without_the_right_to_give_it_back_the_incident_stays_open_and_says_so_once(simulate):
    sim = paused(simulate)
    refuse(sim, "applications")
    sim.restart({"apps": {"enabled": False}})
    sim.run(HOUR)
    assert "forbidden" in sim.replicas[0].app_loop.problem
    assert "kubectl -n argocd patch" in sim.app_incident("web").status.message
    assert sim.app_events("web").count("PatchRefused") == 1
    allow_all(sim)
    sim.run(MINUTE)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Dismissed", True)
    assert not sim.replicas[0].app_loop.problem


def test_a_refused_heal_is_paid_once_and_sent_when_it_can_be(simulate):
    sim = simulate(web="Managed")
    refuse(sim, "applications", ["PATCH"])
    sim.argo.drift("web")
    sim.run(5 * MINUTE)
    assert "Cannot start a heal" in sim.app_incident("web").status.message
    assert (sim.budget.status.ledger, sim.app_events("web")) == ((), ["IncidentOpened", "PatchRefused"])
    allow_all(sim)
    sim.run(MINUTE)
    assert (sim.heals("web"), sim.budget.status.spent.apps) == (1, 1)


def fail_after_the_dry_run(sim, status):
    def around_request(method, plural, sent):
        if (method, plural) == ("PATCH", "applications") and sim.budget.status.ledger:
            raise ApiError(status, "it failed")

    sim.around_request = around_request


def test_a_heal_that_is_refused_after_its_dry_run_is_refunded_at_once(simulate):
    sim = simulate(web="Managed")
    fail_after_the_dry_run(sim, 500)
    sim.argo.drift("web")
    sim.run(5 * SECOND)
    status = sim.app_incident("web").status
    assert (status.heals, sim.budget.status.ledger, "it failed" in status.message) == (0, (), True)
    assert sim.app_events("web")[1:] == ["HealRequested", "PatchRefused", "HealWithdrawn"]
    allow_all(sim)
    sim.run(MINUTE)
    assert (sim.heals("web"), sim.budget.status.spent.apps) == (1, 1)


def test_a_heal_that_was_never_sent_is_refunded_if_a_hold_comes_first(simulate):
    sim = simulate(web="Managed")
    fail_after_the_dry_run(sim, 0)
    sim.argo.drift("web")
    sim.run(MINUTE)
    assert sim.budget.status.spent.apps == 1  # with no answer, it may have started
    sim.edit_budget(lambda budget: pauses.pause(budget, Pause(), sim.now))
    allow_all(sim)
    sim.run(MINUTE)
    assert (sim.heals("web"), sim.budget.status.spent.apps, sim.app_state("web")) == (0, 0, "Held/Paused")


@both_modes
def test_a_budget_that_cannot_be_written_grants_nothing_and_loses_no_charge(simulate, mode):
    sim = simulate(web=mode)
    refuse(sim, "healbudgets", ["PUT"])
    sim.argo.fight("web")
    sim.run(20 * MINUTE)
    assert (sim.heals("web"), sim.app_state("web")) == (mode == "Observed", "Held/BudgetExhausted")
    allow_all(sim)
    sim.run(10 * MINUTE)
    assert sim.budget.status.spent.apps == sim.heals("web") == 4


@pytest.mark.parametrize(
    "choice",
    [{"managedFields": BY_HAND}, {"annotations": MANAGED}],
    ids=["by hand", "made Managed"],
)
def test_a_self_heal_that_someone_has_since_chosen_to_have_off_stays_off(simulate, choice):
    sim = paused(simulate)
    sim.stop()
    sim.argo.edit("web", {"metadata": choice})
    sim.start({"enabled": False})
    sim.run(MINUTE)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Dismissed", False)


def test_an_app_that_a_person_switches_off_is_let_be(simulate):
    sim = simulate(web="Observed")
    sim.argo.drift("web")
    sim.run(MINUTE)
    sim.argo.edit("web", self_heal_patch(False))
    sim.argo.commit("web")
    sim.run(HOUR)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Dismissed", False)


def test_a_self_heal_that_a_person_removed_before_it_could_be_taken_is_not_given_back(simulate):
    sim = simulate(web="Observed")
    refuse(sim, "applications", ["PATCH"])
    sim.argo.fight("web")
    sim.run(5 * MINUTE)
    sim.argo.edit("web", self_heal_patch(None))
    allow_all(sim)
    sim.run(MINUTE)
    sim.argo.commit("web", fixes=True)
    sim.run(MINUTE)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Dismissed", False)


def test_an_annotated_app_whose_self_heal_was_on_gets_it_back(simulate):
    sim = simulate(web="Managed")
    sim.argo.edit("web", self_heal_patch(True))
    sim.argo.fight("web")
    sim.run(5 * MINUTE)
    sim.argo.commit("web", fixes=True)
    sim.run(MINUTE)
    assert "SelfHealTaken" in sim.app_events("web")
    assert sim.argo.self_heal("web")


def test_dismissing_or_deleting_the_incident_gives_self_heal_back(simulate):
    for end in (
        lambda sim: sim.edit_app_incident("web", dismissal=Dismissal(at=sim.now)),
        lambda sim: sim.store.remove("appincidents", sim.app_incident("web").name),
    ):
        sim = paused(simulate)
        end(sim)
        sim.run(SECOND)
        assert sim.argo.self_heal("web")


def test_a_heal_that_outlives_its_incident_is_not_charged_again(simulate):
    sim = simulate(web="Managed")
    sim.argo.fight("web", after=SECOND * 0)
    sim.run(2 * SECOND)
    sim.edit_app_incident("web", dismissal=Dismissal(at=sim.now))
    while sim.heals("web") < 2:
        sim.run(SECOND)
    assert sim.budget.status.spent.apps == 2


def test_a_leader_whose_view_of_the_app_is_older_than_the_record_starts_no_second_heal(simulate):
    sim = simulate(web="Managed")
    sim.argo.drift("web")
    while "operation" not in sim.argo.raw("web"):
        sim.run(SECOND / 100)
    sim.run(SECOND / 5)
    now, incident = sim.now, sim.app_incident("web")
    assert incident.status.last_heal.outcome == "Running"
    before = [it["object"] for it in sim.store.events["applications"] if "operation" not in it["object"]][-1]
    app = parse_app(before, sim.config.apps)
    observation = Observation(app, incident.status.counted, drift_confirmed_at=now)
    snapshot = Snapshot(
        sim.config,
        now,
        {app.uid: observation},
        [incident],
        sim.budget,
        limit=30,
        readable=["argocd"],
    )
    assert decide(snapshot, incident).needs_windows
    rec = decide(snapshot, incident, windows=[])
    assert (rec.patch, rec.status.heals, rec.account.spent.apps) == (None, 1, 1)


def test_a_deleted_app_is_gone_and_its_incident_is_kept_for_the_retention(simulate):
    sim = paused(simulate, config={"retention": "1h"})
    sim.store.remove("applications", "web")
    sim.run(59 * MINUTE)
    assert sim.app_state("web") == "Gone"
    sim.run(10 * MINUTE)
    assert sim.app_incidents() == []


def test_a_reverted_pause_is_not_fought_and_ends_when_the_drift_does(simulate):
    sim = simulate(web="Observed")
    sim.argo.workloads["web"].parent = True
    sim.argo.fight("web")
    sim.run(DAY)
    assert sim.app_state("web") == "Paused/PauseReverted"
    assert [sim.app_events("web").count(each) for each in ("SelfHealTaken", "PauseReverted")] == [1, 1]
    assert sim.budget.status.spent.apps == 0
    sim.argo.workloads["web"].rival = None
    sim.run(20 * MINUTE)
    assert sim.app_state("web") == "Recovered"


def test_a_pause_is_no_longer_called_reverted_once_the_app_is_managed(simulate):
    sim = simulate(web="Observed")
    sim.argo.workloads["web"].parent = True
    sim.argo.fight("web")
    sim.run(HOUR)
    sim.argo.workloads["web"].parent = False
    sim.argo.edit("web", self_heal_patch(False) | {"metadata": {"annotations": MANAGED}})
    sim.run(MINUTE)
    assert sim.app_state("web") == "Paused/RetryLimit"


@pytest.mark.parametrize(("held_for", "failures"), [(9 * MINUTE, 2), (11 * MINUTE, 0)])
def test_a_heal_that_holds_while_the_app_is_stopped_has_worked(simulate, held_for, failures):
    sim = simulate(web="Observed")
    for _ in range(2):
        sim.argo.drift("web")
        sim.run(20 * SECOND)
    pause = TargetPause(target="app/argocd/web")
    sim.edit_budget(lambda budget: pauses.pause(budget, pause, sim.now))
    sim.run(held_for)
    sim.argo.drift("web")
    sim.run(MINUTE)
    assert (sim.app_state("web"), sim.app_incident("web").status.failures) == ("Held/Paused", failures)


@both_modes
def test_pausing_one_app_keeps_a_change_by_hand_until_the_pause_ends(simulate, mode):
    sim = simulate(web=mode)
    pause = TargetPause(target="app/argocd/web", until=sim.now + HOUR)
    sim.edit_budget(lambda budget: pauses.pause(budget, pause, sim.now))
    sim.run(SECOND)
    sim.argo.drift("web")
    sim.run(59 * MINUTE)
    assert (sim.heals("web"), sim.app_state("web")) == (0, "Held/Paused")
    sim.run(2 * MINUTE)
    assert (sim.heals("web"), sim.budget.status.spent.apps) == (1, 1)


def test_a_dry_run_tells_all_and_changes_no_application(simulate):
    sim, writes = simulate({"dryRun": True}, seen="Observed", ours="Managed"), set()
    sim.around_request = lambda method, plural, sent: method == "GET" or writes.add(plural)
    sim.argo.fight("seen", "ours")
    sim.run(HOUR / 2)
    assert (sim.app_state("seen"), sim.app_state("ours")) == ("Paused/RetryLimit", "Healing/DryRun")
    assert writes == {"appincidents", "healbudgets"}
    assert (sim.budget.status.spent.apps, sim.budget.status.dry_run.spent.apps) == (0, 5)
    sim.restart({})
    sim.run(SECOND)
    assert {each.status.phase for each in sim.app_incidents() if each.spec.dry_run} == {"Dismissed"}


@pytest.mark.parametrize("seconds", range(0, 24, 2))
def test_a_clock_that_is_set_back_during_a_fight_delays_no_heal(simulate, seconds):
    sim = simulate(web="Managed")
    sim.argo.fight("web")
    sim.run(seconds * SECOND)
    sim.clock_error = -HOUR
    sim.run(10 * MINUTE)
    assert (sim.heals("web"), sim.app_state("web")) == (4, "Paused/RetryLimit")


def test_a_clock_that_is_set_back_restarts_the_wait_for_a_recovery(simulate):
    sim = simulate(web="Observed")
    sim.argo.drift("web")
    sim.run(MINUTE)
    sim.clock_error = -HOUR
    sim.run(16 * MINUTE)
    assert sim.app_state("web") == "Recovered"
