"""Reset and stop Compute Engine instances, and recreate them through their managed instance group."""

import re
from dataclasses import replace

from autoheal.plugin import Context, Driver, Machine, MachineState, NodeRef, Rejected, Request
from autoheal_providers._gce_api import NAME, Member, Project, read_error
from autoheal_providers._gce_tokens import GceTokens
from autoheal_providers._http import Api
from autoheal_providers._power_off import or_assumed, with_losses
from autoheal_providers._recheck import only_reading, recheck
from autoheal_providers._refusals import refusing_all
from autoheal_providers._settings import TimeoutSettings, Url
from autoheal_providers._token_api import TokenApi

# An old project's id may begin with a domain, as in example.com:shop.
_PROVIDER_ID = re.compile(
    rf"gce://(?P<project>(?:[-a-z0-9.]+:)?[-a-z0-9]+)/(?P<zone>{NAME})/(?P<name>{NAME})"
)
_AUTOPILOT_PREFIX = "gk3-"
_STATES = {
    "RUNNING": MachineState.RUNNING,
    "TERMINATED": MachineState.STOPPED,  # powered off, not deleted
    "STOPPED": MachineState.STOPPED,
    **dict.fromkeys(("PENDING", "PROVISIONING", "STAGING", "REPAIRING"), MachineState.BUSY),
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "DEPROVISIONING"), MachineState.BUSY),
}
_SUSPENDED = ("SUSPENDING", "SUSPENDED")
_ON_STANDBY = ("STOPPED", "SUSPENDED")  # as a group's target for an instance
_POWERING_ON = ("RESTARTING", "RESUMING", "STARTING")


class GceSettings(TimeoutSettings):
    endpoint: Url = "https://compute.googleapis.com"


class Gce(Driver):
    Settings = GceSettings

    def __init__(self, settings: GceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = TokenApi(
            Api(
                http=context.http,
                name="Compute Engine",
                url=settings.endpoint,
                timeout=settings.timeout,
                read_error=read_error,
            ),
            GceTokens(context.http, settings.timeout).get,
        )

    def describe(self, node: NodeRef) -> Machine | None:
        match = _PROVIDER_ID.fullmatch(node.provider_id)
        if not match:
            return None
        name = match["name"]
        if name.startswith(_AUTOPILOT_PREFIX):  # the API may hide it, which would look like Gone
            unseen = Machine(id=name, state=MachineState.UNKNOWN)
            return refusing_all(unseen, f"instance {name} belongs to GKE Autopilot, which repairs it")
        project, path = self._locate(node)
        instance = project.instance(path)
        if instance is None:
            return Machine(id=name, state=MachineState.GONE, can_power_off=True)
        member = project.member(instance.group, path) if instance.group else None
        group = f"managed instance group {instance.group.rpartition('/')[2]}"
        is_parked = member and member.target_status in _ON_STANDBY and instance.status != "RUNNING"
        parked = f"instance {name} is in the standby pool of {group}" if is_parked else ""
        if instance.status in _SUSPENDED:  # its pods would run on when it is resumed
            asleep = Machine(id=instance.id, state=MachineState.BUSY, parked=parked)
            return refusing_all(asleep, f"instance {name} is {instance.status}: resume or stop it")
        state = _STATES.get(instance.status, MachineState.UNKNOWN)
        # A stop would discard what is on a Local SSD, and a reset keeps it.
        can_power_off = state is MachineState.STOPPED or not instance.has_local_ssd
        machine = Machine(
            id=instance.id, state=state, can_reboot=True, can_power_off=can_power_off, parked=parked
        )
        if member is None:
            return machine
        machine = _as_member(machine, member, name, group)
        return with_losses(machine, lambda: _loss_in_group(project, instance.group, group))

    def reboot(self, request: Request) -> None:
        machine = recheck(self, request, "reboot")
        project, path = self._locate(request.node)
        action = "start" if machine.state is MachineState.STOPPED else "reset"
        project.start_operation(f"{path}/{action}", request.id)

    def power_off(self, request: Request) -> None:
        recheck(self, request, "power off")
        project, path = self._locate(request.node)
        project.start_operation(f"{path}/stop", request.id, noGracefulShutdown="true")

    def replace(self, request: Request) -> None:
        project, path = self._locate(request.node)
        with only_reading():
            instance = project.instance(path)
        recheck(self, request, "replace")
        if not (instance and instance.group):
            raise Rejected(f"machine {request.machine.id} changed while it was being read", retryable=True)
        project.start_operation(f"{instance.group}/recreateInstances", request.id, {"instances": [path]})

    def _locate(self, node: NodeRef) -> tuple[Project, str]:
        match = _PROVIDER_ID.fullmatch(node.provider_id)
        assert match, "it has been described"
        return Project(self._api, match["project"]), f"zones/{match['zone']}/instances/{match['name']}"


def _as_member(machine: Machine, member: Member, name: str, group: str) -> Machine:
    if member.current_action != "NONE":
        # A group recreates an instance that we have fenced. The old one is still off meanwhile.
        stays_off = machine.state is MachineState.STOPPED and member.current_action not in _POWERING_ON
        machine = machine if stays_off else replace(machine, state=MachineState.BUSY)
        return refusing_all(machine, f"{group} is {member.current_action} instance {name}")
    if member.target_status != "RUNNING":
        return refusing_all(machine, f"{group} wants instance {name} to be {member.target_status}")
    return replace(machine, can_replace=True)


def _loss_in_group(project: Project, path: str, group: str) -> str:
    return or_assumed(
        lambda: f"its {group} recreates a stopped instance" if project.recreates_stopped(path) else "",
        f"its {group} may recreate a stopped instance",
        "compute.instanceGroupManagers.get",
    )
