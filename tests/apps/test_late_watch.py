"""A fight that autoheal sees late, or only in part."""

import pytest

from tests.apps import samples
from tests.simulation.clock import HOUR, MINUTE, SECOND

lags = pytest.mark.parametrize("lag", [0, 5, 10, 30, 60, 120])
rivals = pytest.mark.parametrize("after", [0, 3, 20])


def fight(simulate, lag, after, config=None):
    sim = simulate(config, web="Observed")
    sim.watch_lag = lambda: lag * SECOND
    sim.argo.fight("web", after=after * SECOND)
    return sim


def run_until(sim, probe):
    deadline = sim.now + HOUR
    while not probe():
        assert sim.now < deadline
        sim.run(SECOND / 4)


@lags
@rivals
def test_the_first_look_after_the_fourth_heal_was_undone_ends_the_fight(simulate, lag, after):
    sim = fight(simulate, lag, after)
    run_until(sim, lambda: sim.heals("web") == 4 and sim.argo.workloads["web"].drifted)
    sim.run((lag + 5) * SECOND)
    assert not sim.argo.self_heal("web")


@lags
@rivals
def test_each_heal_is_counted_listed_and_in_the_message(simulate, lag, after):
    sim = fight(simulate, lag, after)
    sim.run(HOUR)
    status, heals = sim.app_incident("web").status, sim.heals("web")
    listed = [each.message.partition(",")[0] for each in status.timeline if each.event == "AppHealed"]
    assert listed == [f"Heal {number + 1}" for number in range(heals)]
    assert (status.heals, status.failures) == (heals, heals)
    assert f"after each of {heals} heals." in status.message


def test_a_fight_is_paused_although_a_sync_is_under_way_at_each_look(simulate):
    sim = fight(simulate, 3600, 0, {"apps": {"retry": {"limit": 2}}})
    sim.argo.workloads["web"].sync_takes = SECOND
    run_until(sim, lambda: sim.heals("web") == 4 and "operation" in sim.argo.raw("web"))
    sim.replicas[0].run_a_pass_now()
    sim.run(SECOND / 4)
    assert (sim.app_state("web"), sim.argo.self_heal("web")) == ("Paused/RetryLimit", False)


def test_the_message_names_all_heals_if_only_some_are_in_the_row_of_failures(simulate):
    sim = fight(simulate, 0, 3)
    sim.run(5 * MINUTE)
    sim.edit_app_incident("web", resumed_at=sim.now)
    sim.run(HOUR)
    assert "after 4 heals in a row, of 8 in all." in sim.app_incident("web").status.message


def test_a_long_absence_loses_no_heal_from_the_count(simulate):
    sim = fight(simulate, 0, 10)
    sim.run(5 * SECOND)
    sim.stop()
    sim.run(4 * HOUR)
    sim.start()
    sim.run(HOUR)
    assert sim.app_incident("web").status.heals == sim.heals("web") > 40


@pytest.mark.parametrize(
    ("before", "now", "phase", "heals"),
    [
        (2, 5, "Succeeded", 3),
        (2, 5, "Running", 2),
        (2, 3, "Running", 0),
        (5, 5, "Succeeded", 1),
        (5, 3, "Succeeded", 3),  # the counter was cleared in between
        (5, 3, "Running", 2),
    ],
)
def test_heals_are_counted_from_the_counter_of_argo_cd(before, now, phase, heals):
    def app(attempts, **state):
        sync = {"autoHealAttemptsCount": attempts, "resources": [samples.WEB]}
        return samples.view(samples.drifted(samples.last_operation(operation={"sync": sync}, **state)))

    later = app(now, phase=phase, startedAt="2030-01-01T00:01:00Z")
    assert later.heals_since(app(before).operation.counted) == heals
