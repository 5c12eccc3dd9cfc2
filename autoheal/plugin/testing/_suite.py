"""Check a driver. Each check guards against one way in which a driver could make an outage worse."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from datetime import timedelta
from typing import Any, ClassVar, TypeVar
from unittest import SkipTest  # pytest knows it, and need not be installed to import this module

from pydantic import ValidationError

from autoheal.plugin import Machine, MachineState, NodeRef, Rejected
from autoheal.plugin.testing._lab import Bench, Lab, bench
from autoheal.plugin.testing._proxy import Fault

_AMPLE = timedelta(seconds=20)
# A stall is waited out, so the timeout is short; longer only if a busy machine trips over it too early.
_SHORT = (timedelta(seconds=0.25), timedelta(seconds=2), _AMPLE)
_POLL_SECONDS = 0.1
_OFF = (MachineState.STOPPED, MachineState.GONE)
_FOREIGN = NodeRef(name="foreign", uid="00000000-0000-4000-8000-000000000000", provider_id="foreign://zone/1")

Hook = TypeVar("Hook")


class Conformance:
    actions: ClassVar[tuple[str, ...]] = ("reboot", "replace")
    patience: ClassVar[timedelta] = timedelta(seconds=45)  # past its timeout, until a call counts as hung

    def pytest_generate_tests(self, metafunc: Any) -> None:
        cases = {
            "action": self.actions,
            "fault": ("drop", "stall", 500, 503),
            "read_fault": (403, "stall", 500),
        }
        for name, values in cases.items():
            if name in metafunc.fixturenames and metafunc.function.__module__ == __name__:
                metafunc.parametrize(name, values)

    def test_describe_tells_machines_apart_and_changes_nothing(self, lab: Lab) -> None:
        with self._bench(lab) as rig:
            first, other, again = (rig.driver.describe(n) for n in (lab.node, lab.neighbour, lab.node))
        assert first and other and again, "describe gave None for one of the lab's nodes"  # noqa: PT018
        assert first.id == again.id, "a machine's id changed, which autoheal takes to mean that it is gone"
        assert first.id != other.id, "two machines have the same id"
        assert not rig.proxy.mutations, "describe sent a mutating request (if it only reads, set Lab.mutates)"

    def test_a_foreign_node_gives_none(self, lab: Lab) -> None:
        with self._bench(lab) as rig:
            found = rig.driver.describe(_FOREIGN)
        assert found is None, f"describe claimed a node that is not this driver's: {found}"

    def test_an_unknown_setting_is_refused(self, lab: Lab) -> None:
        try:
            lab.driver.Settings.model_validate({**lab.settings(lab.url, "1s"), "noSuchSetting": "x"})
        except ValidationError:
            return
        raise AssertionError('a mistyped setting would be ignored: give Settings extra="forbid"')

    def test_an_action_reaches_its_machine_and_spares_the_neighbour(self, lab: Lab, action: str) -> None:
        target, neighbour = deepcopy((lab.observe(lab.node), lab.observe(lab.neighbour)))
        with self._bench(lab) as rig:
            _perform(rig, action)
        assert lab.observe(lab.node) != target, f"{action} did nothing to the machine"
        assert lab.observe(lab.neighbour) == neighbour, f"{action} touched the neighbour"

    def test_a_call_without_a_clear_answer_is_sent_once_and_is_no_refusal(
        self, lab: Lab, action: str, fault: Fault
    ) -> None:
        with self._bench(lab) as rig:
            machine = _machine(rig, action)
        for timeout in _SHORT if fault == "stall" else (_AMPLE,):
            with self._bench(lab, timeout) as rig:
                rig.describe()  # as the controller does first
                rig.proxy.write_fault = fault
                outcome = rig.act(action, machine)
            if rig.proxy.broken:
                break
        _require_one_request(rig, action)
        assert isinstance(outcome, Exception), f"{action} reported success without an answer that says so"
        assert not isinstance(outcome, Rejected), f"{action} raised Rejected, but it may have taken effect"

    def test_a_forbidden_call_is_a_refusal(self, lab: Lab, action: str) -> None:
        with self._bench(lab) as rig:
            machine = _machine(rig, action)
            rig.proxy.write_fault = 403
            outcome = rig.act(action, machine)
        assert isinstance(outcome, Rejected), f"a 403 must raise Rejected, but {action} gave {outcome!r}"

    def test_a_failed_look_up_is_neither_gone_nor_foreign(self, lab: Lab, read_fault: Fault) -> None:
        for timeout in _SHORT if read_fault == "stall" else (_AMPLE,):
            with self._bench(lab, timeout) as rig:
                rig.proxy.read_fault = read_fault
                outcome = rig.describe()
            if rig.proxy.broken:
                break
        assert outcome is not None, "describe gave None, which hands the node to the next driver: raise"
        gone = isinstance(outcome, Machine) and outcome.state == MachineState.GONE
        assert not gone, "describe said Gone, which lets autoheal delete the Node: raise"

    def test_no_error_or_log_line_holds_a_secret(self, lab: Lab, action: str, caplog: Any) -> None:
        caplog.set_level(logging.INFO)
        outcomes = []
        faults: tuple[Fault, ...] = (403, 500, "drop")
        with self._bench(lab) as rig:
            machine = _machine(rig, action)
            for fault in faults:
                rig.proxy.read_fault, rig.proxy.write_fault = None, fault
                outcomes.append(rig.act(action, machine))
                rig.proxy.read_fault = fault
                outcomes.append(rig.describe())
        for text in (repr(machine), *map(str, outcomes), caplog.text):
            for secret in lab.secrets:
                assert secret not in text, f"a secret would reach records and logs: {text}"

    def test_a_stopped_machine_is_stopped_and_not_gone(self, lab: Lab) -> None:
        stop = _given(lab.stop, "stop", "a stopped machine")
        with self._bench(lab) as rig:
            running = _described(rig, "a running")
            stop(lab.node)
            stopped = _described(rig, "a stopped")
        assert running.state not in _OFF, f"describe said {running.state} of a running machine"
        assert stopped.state != MachineState.GONE, (
            "describe said Gone of a stopped machine, which lets autoheal delete the Node: say Stopped"
        )
        assert stopped.state == MachineState.STOPPED, f"describe said {stopped.state} of a stopped machine"
        assert stopped.id == running.id, "a stopped machine's id changed, which means that it is gone"
        _require_fenceable(running, stopped)

    def test_a_reboot_powers_a_stopped_machine_on(self, lab: Lab) -> None:
        if "reboot" not in self.actions:
            raise SkipTest('"reboot" is not in `actions`')
        stop = _given(lab.stop, "stop", "powering on")
        is_on = _given(lab.is_on, "is_on", "powering on")
        stop(lab.node)
        assert not is_on(lab.node), "Lab.stop must return only once Lab.is_on is false"
        with self._bench(lab) as rig:
            _perform(rig, "reboot")
        assert self._soon(lambda: is_on(lab.node)), "reboot left a stopped machine off: power it on"
        _require_one_request(rig, "reboot")

    def test_a_deleted_machine_is_gone(self, lab: Lab) -> None:
        delete = _given(lab.delete, "delete", "a deleted machine")
        with self._bench(lab) as rig:
            running = _described(rig, "a running")
            delete(lab.node)
            deleted = _described(rig, "a deleted")
            neighbour = rig.driver.describe(lab.neighbour)
        for each in filter(None, (running, neighbour)):
            assert each.state not in _OFF, f"describe said {each.state} of a running machine"
        assert deleted.state == MachineState.GONE, f"describe said {deleted.state} of a deleted machine"
        _require_fenceable(running, deleted)

    def test_a_power_off_cuts_the_power_and_describe_then_says_so(self, lab: Lab) -> None:
        with self._bench(lab) as rig:
            if "power_off" not in self.actions and not _described(rig, "a running").can_power_off:
                raise SkipTest("the driver does not offer power_off")
            is_on = _given(lab.is_on, "is_on", "power_off")
            assert "power_off" in self.actions, 'the driver can power off: add "power_off" to `actions`'
            assert is_on(lab.node), "Lab.is_on must be true of a running machine"

            def said_to_be_off() -> bool:
                return _described(rig, "a powered-off").state in _OFF

            _perform(rig, "power_off")
            was_seen_off = self._soon(said_to_be_off)
            assert was_seen_off or not is_on(lab.node), "power_off left the machine on"
            assert was_seen_off, "describe never said Stopped after power_off, so no fence would be confirmed"
            assert not is_on(lab.node), (
                "describe said that the machine is off while it was on, so its pods could run twice"
            )
        assert is_on(lab.neighbour), "power_off stopped the neighbour"

    def _soon(self, probe: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self.patience.total_seconds()
        while not probe():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _bench(self, lab: Lab, timeout: timedelta = _AMPLE) -> AbstractContextManager[Bench]:
        return bench(lab, timeout, self.patience)


def _given(hook: Hook | None, field: str, subject: str) -> Hook:
    if hook is None:
        raise SkipTest(f"{subject} is not checked: set Lab.{field}")
    return hook


def _described(rig: Bench, kind: str) -> Machine:
    machine = rig.driver.describe(rig.lab.node)
    assert machine is not None, f"describe gave None for {kind} machine, as if it were another driver's"
    return machine


def _require_fenceable(running: Machine, off: Machine) -> None:
    assert off.can_power_off or not running.can_power_off, (
        f"can_power_off is lost once the machine is {off.state}, so its node could not be fenced"
    )


def _require_one_request(rig: Bench, action: str) -> None:
    sent = len(rig.proxy.mutations)
    assert sent == 1, f"{action} sent {sent} mutating requests, not one: turn the client's retries off"


def _perform(rig: Bench, action: str) -> None:
    outcome = rig.act(action, _machine(rig, action))
    if isinstance(outcome, Exception):
        raise outcome


def _machine(rig: Bench, action: str) -> Machine:
    machine = rig.driver.describe(rig.lab.node)
    assert machine is not None, "describe gave None for the lab's node"
    assert getattr(machine, f"can_{action}"), f"the lab's node cannot {action}: fix that, or set `actions`"
    return machine
