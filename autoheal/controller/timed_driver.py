"""Wrap a driver, to measure how long each of its calls takes."""

from collections.abc import Iterable
from functools import partial

from autoheal.plugin import Driver, Machine, NodeRef, Request
from autoheal.telemetry.metrics import Metrics


class TimedDriver(Driver):
    def __init__(self, provider: str, driver: Driver, metrics: Metrics) -> None:
        self._driver, self.sees_opt_outs = driver, driver.sees_opt_outs
        self._latency = partial(metrics.provider_duration.labels, provider)

    def configured_machines(self) -> Iterable[tuple[str, str]]:
        return self._driver.configured_machines()

    def describe(self, node: NodeRef) -> Machine | None:
        with self._latency("describe").time():
            return self._driver.describe(node)

    def reboot(self, request: Request) -> None:
        with self._latency("reboot").time():
            self._driver.reboot(request)

    def power_off(self, request: Request) -> None:
        with self._latency("power_off").time():
            self._driver.power_off(request)

    def replace(self, request: Request) -> None:
        with self._latency("replace").time():
            self._driver.replace(request)
