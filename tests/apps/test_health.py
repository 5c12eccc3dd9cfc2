"""What /healthz makes of the app loop."""

import threading
import time
from datetime import timedelta

import pytest

from autoheal.apps.controller import AppController
from autoheal.clock import utc_now
from autoheal.config.model import Config
from autoheal.controller.manager import Manager
from autoheal.kube.lease import Leadership
from autoheal.telemetry.metrics import Metrics
from tests.simulation.clock import HOUR, MINUTE, SECOND


@pytest.fixture
def hung(cluster, mocker, wait_for):
    """A manager and its app loop, whose pass does not end. A runner is stalled as soon as it is busy."""
    loops, released = [], threading.Event()

    def hang(loop):
        loops.append(loop)
        released.wait()

    mocker.patch.object(AppController, "run_pass", hang)
    mocker.patch("autoheal.reconcile.runner.STALLED_AFTER_SECONDS", 0)
    config, leadership = Config(), Leadership(float("inf"), time.monotonic)
    manager = Manager(
        config, cluster.client, {}, Metrics(config, list), leadership, namespace="default", identity="one"
    )
    manager.start()
    yield manager, wait_for(lambda: loops)[0]
    released.set()
    manager.stop()


def test_an_app_loop_that_hangs_stalls_the_manager_and_one_that_is_slow_does_not(hung, wait_for):
    manager, loop = hung
    wait_for(lambda: manager.last_pass_at and not manager.stalled, "the node loop to rest")
    loop.last_step_at = utc_now() - timedelta(minutes=11)
    assert manager.stalled


def test_each_app_in_a_long_pass_is_a_step(simulate):
    names = [f"app{each}" for each in range(12)]
    sim, waits = simulate(**dict.fromkeys(names, "Managed")), []

    def slow_argo(method, plural, sent):
        if (method, plural, sent) == ("PUT", "appincidents", False):
            sim.now += MINUTE
            waits.append(sim.now - sim.replicas[0].app_loop.last_step_at)

    sim.around_request = slow_argo
    for name in names:
        sim.argo.drift(name)
    sim.run(HOUR)
    assert len(waits) >= len(names)
    assert max(waits) < MINUTE + SECOND
