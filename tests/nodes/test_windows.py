from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoheal.config.windows import Window
from autoheal.nodes.holds import windows
from autoheal.records.actions import Action
from tests.nodes.helpers import ask_for_repair
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation


def window(kind, schedule, duration, **more):
    return Window.model_validate({"kind": kind, "schedule": schedule, "duration": duration, **more})


def until(time, *applying):
    hold = windows.hold(applying, Action.REBOOT, datetime.fromisoformat(f"{time}Z"))
    return hold and (hold.until.strftime("%Y-%m-%dT%H:%M") if hold.until else "no end")


NIGHT = window("allow", "0 22 * * *", "8h")
NOON = window("allow", "0 12 * * *", "1h")
NEW_YEAR = window("deny", "0 0 1 1 *", "23h")


@pytest.mark.parametrize(
    ("time", "applying", "end"),
    [
        ("2030-01-02T03:00", [NIGHT], None),
        ("2030-01-02T06:00", [NIGHT], "2030-01-02T22:00"),
        ("2030-01-02T06:00", [NIGHT, NOON], "2030-01-02T12:00"),
        ("2030-01-02T12:30", [NIGHT, NOON], None),
        ("2030-01-01T03:00", [NIGHT, NEW_YEAR], "2030-01-01T23:00"),
        ("2030-01-01T03:00", [NOON, NEW_YEAR], "2030-01-02T12:00"),
        ("2030-01-01T23:00", [NEW_YEAR], None),
        ("2030-01-01T03:00", [window("deny", "0 * * * *", "2h")], "no end"),
        ("2030-01-01T03:00", [window("allow", "0 12 * * *", "1h", steps=["Replace"])], None),
        # With a day and a weekday, either is enough, as in cron. This is a Wednesday.
        ("2030-01-02T00:30", [window("deny", "0 0 15 * WED", "1h")], "2030-01-02T01:00"),
        # In Paris 02:30 does not exist on the first day, and comes twice on the second.
        (
            "2030-03-31T00:00",
            [window("allow", "30 2 * * *", "2h", timeZone="Europe/Paris")],
            "2030-03-31T01:00",
        ),
        (
            "2030-10-27T01:10",
            [window("deny", "30 2 * * *", "1h", timeZone="Europe/Paris")],
            "2030-10-27T02:30",
        ),
    ],
)
def test_a_deny_wins_and_one_allow_must_be_open(time, applying, end):
    assert until(time, *applying) == end


@pytest.mark.parametrize(("schedule", "minutes"), [("30 2 * * *", 45), ("0 2 * * *", 60), ("15 2 * * *", 10)])
def test_a_window_whose_start_the_clocks_skip_opens_when_they_jump_and_lasts_its_time(schedule, minutes):
    deny = [window("deny", schedule, f"{minutes}m", timeZone="Europe/Paris")]
    jump = datetime(2030, 3, 31, 1, tzinfo=UTC)
    held = [each for each in range(-120, 180) if windows.hold(deny, Action.REBOOT, jump + each * MINUTE)]
    assert held == list(range(minutes))


@given(
    st.sampled_from(["Europe/Paris", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    st.sampled_from([(3, 7), (3, 28), (4, 4), (10, 3), (10, 24), (10, 31)]),  # before changes of the clocks
    st.integers(0, 7 * 24 * 60),
    st.integers(4, 12),
    st.integers(1, 11),
)
def test_a_daily_window_is_open_exactly_when_the_local_clock_is_in_it(zone, day, minutes, hour, hours):
    now = datetime(2030, *day, tzinfo=UTC) + timedelta(minutes=minutes)
    is_open = hour <= now.astimezone(ZoneInfo(zone)).hour < hour + hours
    for kind, ends_at in (("deny", hour + hours), ("allow", hour)):
        hold = windows.hold([window(kind, f"0 {hour} * * *", f"{hours}h", timeZone=zone)], Action.FENCE, now)
        assert bool(hold) == (is_open == (kind == "deny"))
        if hold:
            assert hold.until.astimezone(ZoneInfo(zone)).strftime("%H:%M") == f"{ends_at:02}:00"
            assert now < hold.until <= now + 25 * HOUR


def test_a_window_that_opens_during_a_drain_stops_the_step_and_a_person_passes_it():
    deny = {"kind": "deny", "schedule": "31 1 * * *", "duration": "5h"}
    sim = Simulation({"nodes": {"windows": [deny], "rebootAfter": "never"}})
    sim.cloud.add_pod("slow", "n1", protected=True)
    sim.cloud.set_fault("n1", "False")
    sim.run(30 * MINUTE + MINUTE / 2)
    assert sim.is_cordoned("n1")
    sim.run(HOUR)
    assert (sim.state("n1"), sim.is_cordoned("n1"), sim.actions()) == ("Held/Window", False, [])
    ask_for_repair(sim, "n1", Action.REPLACE)
    sim.run(3 * MINUTE)
    assert sim.actions() == ["replace n1"]
