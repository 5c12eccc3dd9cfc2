"""Reboot and stop through EC2, and replace through the instance's Auto Scaling group."""

import re
from dataclasses import replace
from typing import Any

from pydantic import field_validator

from autoheal.plugin import (
    Context,
    Driver,
    Machine,
    MachineState,
    NodeRef,
    OutcomeUnknown,
    Refused,
    Rejected,
    Request,
)
from autoheal_providers._aws_client import AwsClient, Denied, NoSuchInstance
from autoheal_providers._power_off import or_assumed, with_losses
from autoheal_providers._recheck import recheck
from autoheal_providers._refusals import refusing_all
from autoheal_providers._settings import DEFAULT_TIMEOUT, CamelCase, Timeout

# Fargate's ids end in fargate-..., so they do not match.
_PROVIDER_ID = re.compile(r"(?:aws://[^/]*/(?:(?P<zone>[^/]*)/)?)?(?P<id>i-[0-9a-f]{8}(?:[0-9a-f]{9})?)")
_COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
_GROUP_TAG = "aws:autoscaling:groupName"
_KARPENTER_TAGS = {"karpenter.sh/nodepool", "karpenter.sh/nodeclaim", "karpenter.sh/provisioner-name"}
_STATES = {
    "running": MachineState.RUNNING,
    "stopped": MachineState.STOPPED,
    **dict.fromkeys(("pending", "stopping", "shutting-down"), MachineState.BUSY),
}
_SHUT_DOWN = ("Client.UserInitiatedShutdown", "Client.InstanceInitiatedShutdown")


class AwsSettings(CamelCase):
    region: str
    timeout: Timeout = DEFAULT_TIMEOUT

    @field_validator("region")
    @classmethod
    def _not_a_zone(cls, region: str) -> str:
        if not re.fullmatch(r"([a-z]+-)+[0-9]+", region):
            raise ValueError("write a region such as eu-west-1, not a zone such as eu-west-1a")
        return region


class Aws(Driver):
    Settings = AwsSettings
    settings: AwsSettings

    def __init__(self, settings: AwsSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._aws = AwsClient(context.http, settings.region, settings.timeout)
        self._has_instance_store: dict[str, bool] = {}  # by instance type

    def describe(self, node: NodeRef) -> Machine | None:
        match = _PROVIDER_ID.fullmatch(node.provider_id)
        # Asked about another region's instance, EC2 would say that it does not exist.
        if not match or (match["zone"] and not match["zone"].startswith(self.settings.region)):
            return None
        if node.labels.get(_COMPUTE_TYPE) == "auto":  # EC2 may hide it, which would look like Gone
            unseen = Machine(id=match["id"], state=MachineState.UNKNOWN)
            return refusing_all(unseen, f"instance {unseen.id} belongs to EKS Auto Mode, which repairs it")
        instance = self._instance(match["id"])
        if instance is None or instance["State"]["Name"] == "terminated":
            return Machine(id=match["id"], state=MachineState.GONE, can_power_off=True)
        state = _STATES.get(instance["State"]["Name"], MachineState.UNKNOWN)
        machine = Machine(id=match["id"], state=state, can_reboot=True, can_power_off=_can_be_off(instance))
        if (operator := instance.get("Operator", {})).get("Managed"):
            manager = operator.get("Principal") or "an AWS service"
            return refusing_all(machine, f"only {manager} may act on instance {machine.id}, which it manages")
        tags = {tag["Key"] for tag in instance.get("Tags", ())}
        machine, by_group = self._as_member(machine) if _GROUP_TAG in tags else (machine, "")
        # Karpenter does so only if it has an interruption queue, which cannot be seen from here.
        by_karpenter = "Karpenter may terminate a stopped instance" if tags & _KARPENTER_TAGS else ""
        return with_losses(
            machine, lambda: by_group or by_karpenter, lambda: self._erased_disks(instance["InstanceType"])
        )

    def reboot(self, request: Request) -> None:
        machine = recheck(self, request, "reboot")
        operation = "start_instances" if machine.state is MachineState.STOPPED else "reboot_instances"
        self._aws.call("ec2", operation, InstanceIds=[machine.id])

    def power_off(self, request: Request) -> None:
        machine = recheck(self, request, "power off")
        # With Force alone, EC2 still waits some minutes for a clean shutdown.
        self._aws.call("ec2", "stop_instances", InstanceIds=[machine.id], Force=True, SkipOsShutdown=True)

    def replace(self, request: Request) -> None:
        machine = recheck(self, request, "replace")
        self._aws.call(
            "autoscaling",
            "terminate_instance_in_auto_scaling_group",
            InstanceId=machine.id,
            ShouldDecrementDesiredCapacity=False,
        )

    def _instance(self, instance_id: str) -> Any:
        try:
            found = self._aws.call("ec2", "describe_instances", InstanceIds=[instance_id])
        except NoSuchInstance:
            return None
        return next((each for group in found["Reservations"] for each in group["Instances"]), None)

    def _as_member(self, machine: Machine) -> tuple[Machine, str]:
        """Return the machine as its group allows it to be treated, and what the group does after a stop."""
        found = self._aws.call("autoscaling", "describe_auto_scaling_instances", InstanceIds=[machine.id])
        if not found["AutoScalingInstances"]:
            return machine, ""
        member = found["AutoScalingInstances"][0]
        name, stage = member["AutoScalingGroupName"], member["LifecycleState"]
        if stage != "InService":
            # A group terminates an instance that we have fenced, and its hooks can take an hour.
            state = machine.state if machine.state is MachineState.STOPPED else MachineState.BUSY
            reason = f"instance {machine.id} is {stage} in Auto Scaling group {name}"
            is_parked = stage.startswith("Warmed:") and machine.state is not MachineState.RUNNING
            parked = (
                f"instance {machine.id} is in the warm pool of Auto Scaling group {name}" if is_parked else ""
            )
            return refusing_all(replace(machine, state=state, parked=parked), reason), ""
        found = self._aws.call("autoscaling", "describe_auto_scaling_groups", AutoScalingGroupNames=[name])
        group: dict[str, Any] = next(iter(found["AutoScalingGroups"]), {})
        suspended = {process["ProcessName"] for process in group.get("SuspendedProcesses", ())}
        if member["ProtectedFromScaleIn"]:  # the terminate call itself would ignore that
            reason = f"instance {machine.id} is protected from scale-in"
        elif not group or group.get("Status"):
            reason = f"Auto Scaling group {name} is being deleted"
        elif blocking := sorted(suspended & {"Launch", "Terminate"}):
            reason = f"Auto Scaling group {name} has {' and '.join(blocking)} suspended"
        else:
            reason = self._termination_protection(machine.id)
        spared = suspended & {"ReplaceUnhealthy", "Terminate"}
        loss = "" if spared else f"its Auto Scaling group {name} terminates a stopped instance"
        return replace(machine, can_replace=Refused(reason) if reason else True), loss

    def _termination_protection(self, instance_id: str) -> str:
        """Name the protection if it is on, because a group would ignore it."""
        try:
            found = self._aws.call(
                "ec2",
                "describe_instance_attribute",
                InstanceId=instance_id,
                Attribute="disableApiTermination",
            )
        except Denied:  # the right is optional
            return ""
        except (Rejected, OutcomeUnknown) as error:  # raising would hold the reboot too
            return f"the termination protection of instance {instance_id} cannot be read: {error}"
        is_on = found["DisableApiTermination"]["Value"]
        return f"instance {instance_id} has termination protection" if is_on else ""

    def _erased_disks(self, kind: str) -> str:
        """Ask about the instance's type, because its own description lists only EBS volumes."""

        def look_up() -> str:
            if kind not in self._has_instance_store:
                found = self._aws.call("ec2", "describe_instance_types", InstanceTypes=[kind])
                self._has_instance_store[kind] = found["InstanceTypes"][0]["InstanceStorageSupported"]
            return "a stop erases its instance-store disks" if self._has_instance_store[kind] else ""

        return or_assumed(look_up, "a stop may erase instance-store disks", "ec2:DescribeInstanceTypes")


def _can_be_off(instance: dict[str, Any]) -> bool:
    """Tell whether the instance is really off, or can be stopped."""
    if instance["State"]["Name"] == "stopped":
        # A hibernated instance is "stopped" too, but its pods would run on at its next start.
        can_hibernate = instance.get("HibernationOptions", {}).get("Configured")
        return not can_hibernate or instance.get("StateReason", {}).get("Code") in _SHUT_DOWN
    return instance.get("RootDeviceType") != "instance-store" and instance.get("InstanceLifecycle") != "spot"
