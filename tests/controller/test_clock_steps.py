"""A step of the clock lengthens no wait of the controller, and a wait with no end fails its probe."""

import threading
import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from autoheal.clock import utc_now
from autoheal.config.model import Config
from autoheal.controller.manager import Manager
from autoheal.controller.replica import Replica
from autoheal.kube.lease import Elector
from autoheal.reconcile.runner import PASSES_IN_A_BURST, SECONDS_BETWEEN_PASSES, Runner
from autoheal.sandbox.ports import LOOPBACK


@pytest.fixture
def machine_clock(mocker):
    """The clock as APScheduler and our use of it read it. Set `error` to step it."""

    class Stepped(datetime):
        error = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.error

    for module in ("apscheduler.schedulers.base", "apscheduler.executors.base", "autoheal.clock"):
        mocker.patch(f"{module}.datetime", Stepped)
    return Stepped


@pytest.fixture
def replica(cluster):
    stopped = threading.Event()
    replica = Replica(Config.model_validate({"interval": "1s"}), None, cluster.client, {}, "default")
    thread = threading.Thread(target=replica.run, args=((LOOPBACK, 0), stopped), daemon=True)
    yield SimpleNamespace(start=thread.start, is_healthy=replica._is_healthy)
    stopped.set()
    thread.join(30)


@pytest.mark.parametrize("step", [timedelta(hours=-1), timedelta(days=3650)], ids=["back", "forward"])
def test_the_lists_go_on_after_a_step_of_the_machines_clock(machine_clock, replica, mocker, wait_for, step):
    refresh = mocker.spy(Manager, "_refresh")
    replica.start()
    wait_for(lambda: refresh.call_count, "the first interval")
    machine_clock.error, before = step, refresh.call_count
    wait_for(lambda: refresh.call_count >= before + 3, "more intervals", timeout=30)


def test_a_replica_whose_election_hangs_is_not_healthy(replica, mocker, wait_for):
    released, refresh = threading.Event(), mocker.spy(Manager, "_refresh")
    replica.start()
    wait_for(lambda: refresh.call_count and replica.is_healthy(), "a healthy leader")
    mocker.patch.object(Elector, "step", side_effect=lambda _: released.wait(60))
    mocker.patch("autoheal.controller.replica.STALLED_AFTER_SECONDS", 3)
    wait_for(lambda: not replica.is_healthy(), "the probe to fail", timeout=30)
    released.set()


def test_a_loop_wakes_on_time_although_its_clock_is_set_back(wait_for):
    passes, errors = [], iter([timedelta()])

    def clock():  # it is set back once the loop has begun to sleep
        return utc_now() - next(errors, timedelta(hours=1))

    def run_pass():
        passes.append(utc_now())
        return utc_now() + timedelta(seconds=1)

    runner = Runner("test", clock)
    runner.start(SimpleNamespace(run_pass=run_pass))
    try:
        wait_for(lambda: len(passes) > 1, "the second pass", timeout=20)
    finally:
        runner.stop(finish=False)


def test_a_loop_that_always_wakes_itself_takes_breaks_after_a_burst(wait_for):
    passes, runner = [], Runner("test", utc_now)
    runner.start(SimpleNamespace(run_pass=lambda: (passes.append(time.monotonic()), runner.wake())[1]))
    try:
        wait_for(lambda: len(passes) > 4 * PASSES_IN_A_BURST, "the passes")
    finally:
        runner.stop(finish=False)
    assert passes[4 * PASSES_IN_A_BURST] - passes[0] > 2 * PASSES_IN_A_BURST * SECONDS_BETWEEN_PASSES
