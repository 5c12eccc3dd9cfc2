"""Loads the drivers that the config names, and asks them about a node."""

import heapq
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.metadata import EntryPoint, entry_points

from pydantic import ValidationError

from autoheal.config.load import describe_errors
from autoheal.config.model import Provider
from autoheal.config.nodes import Policy
from autoheal.errors import BadInput
from autoheal.nodes.observe.node import Node, node_ref
from autoheal.nodes.questions import Capability, Description, is_off_limits
from autoheal.nodes.steps.base import DriverStep
from autoheal.nodes.steps.ladder import steps_of
from autoheal.plugin import Context, Driver, Machine, MachineState, NodeRef, Refused, Rejected
from autoheal.records.actions import Action
from autoheal.records.base import MAX_MESSAGE, clip

ENTRY_POINT_GROUP = "autoheal.providers"
WITNESSES_ASKED = 5


@dataclass(frozen=True)
class Sighting:
    """One driver's answer, as far as it is believed."""

    machine: Machine | None
    looks_in_right_place: bool = False
    doubt: str = ""  # set if the driver said Gone, which was turned into Unknown


@dataclass(frozen=True)
class Evidence:
    """What can show that a driver looks in the right place. In another account, every machine is Gone."""

    found_by: Collection[str] = ()  # the providers that have shown it earlier in the incident
    pool: str = ""
    nodes: Sequence[Node] = ()

    def look_up(self, provider: str, driver: Driver, node: NodeRef) -> Sighting:
        machine = describe_machine(driver, node)
        if not (machine and machine.state is MachineState.GONE):
            return Sighting(machine, _is_found(machine))
        if provider in self.found_by or self._finds_ready_machine(driver, node):
            return Sighting(machine, looks_in_right_place=True)
        doubt = (
            f"{provider} does not find machine {machine.id}, nor has it found those of the Ready nodes of "
            f"pool {self.pool}, so it may be looking in the wrong account or region"
        )
        return Sighting(replace(machine, state=MachineState.UNKNOWN), doubt=doubt)

    def witnesses(self, node: NodeRef) -> list[Node]:
        return [it for it in self.nodes if it.pool == self.pool and it.ready == "True" and it.uid != node.uid]

    def _finds_ready_machine(self, driver: Driver, node: NodeRef) -> bool:
        def likeness(other: Node) -> int:  # a pool may have machines of several drivers or accounts
            return len(os.path.commonprefix([other.provider_id, node.provider_id]))  # noqa: RUF071 - not paths

        found: list[Machine] = []
        for witness in heapq.nlargest(WITNESSES_ASKED, self.witnesses(node), key=likeness):
            with suppress(Exception):  # that proves nothing, and the next one may
                found += filter(None, [describe_machine(driver, node_ref(witness.record()))])
        return bool(found) and all(map(_is_found, found))  # a Ready node that is Gone refutes the driver


NO_EVIDENCE = Evidence()


def _is_found(machine: Machine | None) -> bool:
    return machine is not None and machine.state is not MachineState.GONE


def load_drivers(providers: Sequence[Provider], context: Context) -> dict[str, Driver]:
    """Return the drivers by label, in the config's order. No request is made."""
    drivers = {
        provider.label: _load(provider, f"providers[{index}]", context)
        for index, provider in enumerate(providers)
    }
    owners: dict[str, str] = {}
    for index, driver in enumerate(drivers.values()):
        for node, address in driver.configured_machines():
            if (owner := owners.setdefault(address, node)) != node:
                raise BadInput(
                    f"providers[{index}].settings: {owner} and {node} both have {address}, "
                    "so the repair of one would hit the other: give each node its own"
                )
    return drivers


def describe_node(
    drivers: Mapping[str, Driver], node: NodeRef, policy: Policy, evidence: Evidence = NO_EVIDENCE
) -> Description:
    """Ask the drivers in turn, until one has answered for each step that the node's policy may need."""
    steps, retry_after = [each for each in steps_of(policy) if isinstance(each, DriverStep)], None
    actions = [step.action for step in steps]
    capabilities: dict[Action, Capability] = {}
    sightings: dict[str, Sighting] = {}
    for provider, driver in drivers.items():
        if len(capabilities) == len(actions) and not driver.sees_opt_outs:
            continue
        try:
            sightings[provider] = evidence.look_up(provider, driver, node)
        except Exception as error:
            retry_after = retry_after_of(error)
            # It might have been this driver's node, so no later one is asked.
            capabilities = (
                dict.fromkeys(actions, Capability(provider, error=error_text(error))) | capabilities
            )
            break
        if machine := sightings[provider].machine:
            answers = {step.action: step.capability(machine) for step in steps}
            if is_off_limits(machine):
                capabilities.clear()  # it holds the whole machine, also against the drivers listed before it
                answers = {
                    it: can if isinstance(can, Refused) else machine.can_reboot for it, can in answers.items()
                }
            for action, can in answers.items():
                if isinstance(can, Refused):
                    reason = clip(str(can.reason or "no reason given"))
                    capabilities.setdefault(action, Capability(provider, machine, refusal=reason))
                elif can:
                    capabilities.setdefault(action, Capability(provider, machine))
    machines = [each.machine for each in sightings.values() if each.machine]
    return Description(
        _without_refused_destruction(capabilities),
        states=frozenset(each.state for each in machines),
        found_by=frozenset(provider for provider, each in sightings.items() if each.looks_in_right_place),
        doubt=next((each.doubt for each in sightings.values() if each.doubt), ""),
        lacks_witness=any(each.doubt for each in sightings.values()) and not evidence.witnesses(node),
        parked=next((clip(str(each.parked)) for each in machines if each.parked), ""),
        removal_waits_for=next(filter(None, map(describe_removal, machines)), ""),
        retry_after=retry_after,
    )


def _without_refused_destruction(capabilities: dict[Action, Capability]) -> dict[Action, Capability]:
    """Let whatever stops the replacement also stop a power-off that destroys the machine."""
    fence, replacement = capabilities.get(Action.FENCE), capabilities.get(Action.REPLACE)
    machine = fence.machine if fence else None
    if machine and machine.power_off_destroys and replacement and (replacement.refusal or replacement.error):
        return capabilities | {Action.FENCE: replace(replacement, machine=machine)}
    return capabilities


def describe_machine(driver: Driver, node: NodeRef) -> Machine | None:
    """Ask one driver, and check its answer, because a wrong one must not get into a record."""
    machine: object = driver.describe(node)
    if machine is None:
        return None
    if not (isinstance(machine, Machine) and isinstance(machine.id, str) and machine.id):
        raise TypeError("describe must return None, or a Machine whose id is text")
    if clip(machine.id) != machine.id:  # a changed id would look like another machine
        raise ValueError(f"a machine's id must be valid Unicode of at most {MAX_MESSAGE} characters")
    return machine


def describe_removal(machine: Machine) -> str:
    blocker = str(machine.removal_waits_for or "").rstrip(".")
    return blocker and clip(f"Its removal waits for: {blocker}.")


def retry_after_of(error: Exception) -> timedelta | None:
    asked_for = error.retry_after if isinstance(error, Rejected) else None
    return asked_for if isinstance(asked_for, timedelta) else None


def error_text(error: BaseException) -> str:
    return clip(str(error) or type(error).__name__)


def _load(provider: Provider, key: str, context: Context) -> Driver:
    driver = _import(_find(provider.driver, key), key)
    try:
        settings = driver.Settings.model_validate(provider.settings)
    except ValidationError as error:
        raise BadInput(describe_errors(error, f"{key}.settings")) from None
    try:
        return driver(settings, context)
    except Exception as error:  # a driver is anyone's code
        cause = str(error) or type(error).__name__
        raise BadInput(f"{key}: the {provider.driver} driver cannot start: {cause}") from error


def _find(name: str, key: str) -> EntryPoint:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    found = {point.value: point for point in installed.select(name=name)}
    if not found:
        names = ", ".join(sorted(installed.names))
        raise BadInput(f"{key}.driver: no driver is named {name!r}; those installed are {names}")
    if len(found) > 1:
        rivals = " and ".join(sorted(found))
        raise BadInput(f"{key}.driver: {rivals} are both installed as {name!r}: uninstall one")
    return next(iter(found.values()))


def _import(point: EntryPoint, key: str) -> type[Driver]:
    problem = f"{key}.driver: the {point.name} driver ({point.value})"
    try:
        driver = point.load()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and point.dist and _has_extra(point):
            raise BadInput(
                f"{problem} needs {error.name}: in a checkout of {point.dist.name}, "
                f"run `pip install '.[{point.name}]'`"
            ) from error
        raise BadInput(f"{problem} failed to import: {type(error).__name__}: {error}") from error
    if not (isinstance(driver, type) and issubclass(driver, Driver)):
        raise BadInput(f"{problem} is not a subclass of autoheal.plugin.Driver")
    return driver


def _has_extra(point: EntryPoint) -> bool:
    """Tell whether the driver has optional dependencies, which are the extra that has its name."""
    return point.dist is not None and point.name in (point.dist.metadata.get_all("Provides-Extra") or ())
