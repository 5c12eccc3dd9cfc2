import json
from pathlib import Path

import pytest
from botocore.awsrequest import AWSResponse
from botocore.stub import Stubber

from autoheal.errors import BadInput
from autoheal.plugin import MachineState, Refused, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal_providers.aws import Aws
from tests.providers.aws_account import REGION, SECRET_KEY, SESSION_TOKEN, instance_of, mutates, node_of
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow


@pytest.fixture
def aws(account):
    return load("aws", region=REGION)


class TestConformance(Conformance):
    actions = ("power_off", "reboot", "replace")

    @pytest.fixture
    def lab(self, account, monkeypatch):
        def settings(url, timeout):
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            return {"region": REGION, "timeout": timeout}

        _, (first, second) = account.group()
        return Lab(
            driver=Aws,
            url=account.recorder.url,
            settings=settings,
            node=node_of(first),
            neighbour=node_of(second),
            observe=lambda each: account.actions(instance_of(each)),
            secrets=[SECRET_KEY, SESSION_TOKEN],
            mutates=mutates,
            stop=lambda each: account.ec2.stop_instances(InstanceIds=[instance_of(each)]),
            delete=lambda each: account.ec2.terminate_instances(InstanceIds=[instance_of(each)]),
            is_on=lambda each: account.state(instance_of(each)) == "running",
        )


def test_a_replacement_keeps_the_size_of_the_group_and_ends_as_gone(aws, account):
    group, (old, neighbour) = account.group()
    aws.replace(request_for(aws, node_of(old)))
    members = account.members(group)
    assert (len(members), old in members, neighbour in members) == (2, False, True)
    assert aws.describe(node_of(old)).state is MachineState.GONE


def test_a_stopped_instance_is_started(aws, account):
    instance = account.lone_instance()
    account.ec2.stop_instances(InstanceIds=[instance])
    request = request_for(aws, node_of(instance))
    aws.reboot(request)
    assert request.machine.state is MachineState.STOPPED
    assert (account.actions(), account.state(instance)) == (["StartInstances"], "running")


def test_a_power_off_does_not_wait_for_a_shutdown(aws, account):
    _, (instance, neighbour) = account.group()
    aws.power_off(request_for(aws, node_of(instance)))
    (sent,) = account.recorder.mutations
    assert all(each in sent.body for each in (b"Action=StopInstances", b"Force=true", b"SkipOsShutdown=true"))
    assert (account.state(instance), account.state(neighbour)) == ("stopped", "running")


def fail(aws, operation, code, status):
    """Answer one of EC2's operations with an error. moto answers the others."""
    error = {"Error": {"Code": code, "Message": "No."}, "ResponseMetadata": {"HTTPStatusCode": status}}
    answer = AWSResponse("", status, {}, None), error
    aws._aws.client("ec2").meta.events.register(f"before-call.ec2.{operation}", lambda **_: answer)


@pytest.mark.parametrize(
    ("kind", "loss"),
    [
        ("m5.large", ""),
        ("m5d.large", "a stop erases its instance-store disks"),
        ("i3.large", "a stop erases its instance-store disks"),
    ],
)
def test_a_power_off_destroys_instance_store_disks_unless_it_is_off_already(aws, account, kind, loss):
    instance = account.lone_instance(kind)
    machine = aws.describe(node_of(instance))
    assert (machine.can_power_off, machine.power_off_destroys) == (True, loss)
    account.ec2.stop_instances(InstanceIds=[instance])
    assert aws.describe(node_of(instance)).power_off_destroys == ""


@pytest.mark.parametrize(
    ("suspended", "destroys"),
    [("AZRebalance", True), ("Launch", True), ("ReplaceUnhealthy", False), ("Terminate", False)],
)
def test_a_group_terminates_a_stopped_instance_unless_that_is_suspended(aws, account, suspended, destroys):
    group, (instance,) = account.group(1)
    account.autoscaling.suspend_processes(AutoScalingGroupName=group, ScalingProcesses=[suspended])
    loss = f"its Auto Scaling group {group} terminates a stopped instance"
    assert aws.describe(node_of(instance)).power_off_destroys == (loss if destroys else "")


@pytest.mark.parametrize(
    ("tag", "loss"),
    [("karpenter.sh/nodepool", "Karpenter may terminate a stopped instance"), ("karpenter.sh/discovery", "")],
)
def test_karpenter_may_terminate_its_own_instances(aws, account, tag, loss):
    instance = account.lone_instance()
    account.ec2.create_tags(Resources=[instance], Tags=[{"Key": tag, "Value": "default"}])
    assert aws.describe(node_of(instance)).power_off_destroys == loss


def test_a_power_off_that_has_become_destructive_is_left_for_a_new_decision(aws, account):
    group, (instance,) = account.group(1)
    processes = {"AutoScalingGroupName": group, "ScalingProcesses": ["ReplaceUnhealthy"]}
    account.autoscaling.suspend_processes(**processes)
    request = request_for(aws, node_of(instance))
    account.autoscaling.resume_processes(**processes)
    with pytest.raises(Rejected, match="no longer harmless, because its Auto Scaling group") as raised:
        aws.power_off(request)
    assert (raised.value.retryable, account.actions()) == (True, [])


def test_without_the_optional_rights_a_power_off_may_destroy_and_the_other_steps_work(aws, account):
    group, (instance,) = account.group(1)
    account.autoscaling.suspend_processes(AutoScalingGroupName=group, ScalingProcesses=["ReplaceUnhealthy"])
    for operation in ("DescribeInstanceTypes", "DescribeInstanceAttribute"):
        fail(aws, operation, "UnauthorizedOperation", 403)
    request = request_for(aws, node_of(instance))
    assert request.machine.power_off_destroys.startswith(
        "a stop may erase instance-store disks (the look-up needs ec2:DescribeInstanceTypes, and failed: "
    )
    aws.reboot(request)
    aws.replace(request)
    assert account.actions() == ["RebootInstances", "TerminateInstanceInAutoScalingGroup"]


def test_termination_protection_refuses_a_replacement_and_a_power_off_that_would_be_one(aws, account):
    group, (instance,) = account.group(1)
    account.ec2.modify_instance_attribute(InstanceId=instance, DisableApiTermination={"Value": True})
    machine = aws.describe(node_of(instance))
    reason = f"instance {instance} has termination protection"
    assert (machine.can_reboot, machine.can_replace) == (True, Refused(reason))
    assert machine.can_power_off == Refused(f"{reason}, and {machine.power_off_destroys}")
    account.autoscaling.suspend_processes(AutoScalingGroupName=group, ScalingProcesses=["ReplaceUnhealthy"])
    assert aws.describe(node_of(instance)).can_power_off is True


def test_a_protection_that_cannot_be_read_now_holds_only_the_replacement(aws, account):
    _, (instance,) = account.group(1)
    fail(aws, "DescribeInstanceAttribute", "RequestLimitExceeded", 503)
    machine = aws.describe(node_of(instance))
    assert machine.can_reboot is True
    assert "cannot be read" in machine.can_replace.reason


def test_the_documented_policy_allows_each_call_and_a_start_with_a_customers_key(aws, account):
    called = set()
    for service in ("ec2", "autoscaling"):
        aws._aws.client(service).meta.events.register(
            "before-call", lambda event_name, **_: called.add(":".join(event_name.split(".")[1:]))
        )
    group, (instance,) = account.group(1)
    account.autoscaling.suspend_processes(AutoScalingGroupName=group, ScalingProcesses=["ReplaceUnhealthy"])
    for action in (aws.reboot, aws.power_off, aws.reboot, aws.replace):
        action(request_for(aws, node_of(instance)))
    page = (Path(__file__).parents[2] / "docs/drivers/aws.md").read_text()
    statements = json.loads(page.partition("```json")[2].partition("```")[0])["Statement"]
    allowed = {action for statement in statements for action in statement["Action"]}
    assert allowed == {each.replace("auto-scaling", "autoscaling") for each in called} | {"kms:CreateGrant"}
    # DescribeInstanceAttribute is not among these: it also reads user data, which often holds secrets.
    assert {action for each in statements if "Condition" not in each for action in each["Action"]} == {
        "ec2:DescribeInstances",
        "ec2:DescribeInstanceTypes",
        "autoscaling:DescribeAutoScalingInstances",
        "autoscaling:DescribeAutoScalingGroups",
    }


HIBERNATES = {"HibernationOptions": {"Configured": True}}


@pytest.mark.parametrize(
    ("name", "fields", "state", "can_power_off"),
    [
        ("stopping", {}, "Busy", True),
        ("terminated", {}, "Gone", True),
        ("running", {"InstanceLifecycle": "spot"}, "Running", False),
        ("running", {"RootDeviceType": "instance-store"}, "Running", False),
        ("stopped", HIBERNATES | {"StateReason": {"Code": "Client.UserInitiatedShutdown"}}, "Stopped", True),
        (
            "stopped",
            HIBERNATES | {"StateReason": {"Code": "Client.UserInitiatedHibernate"}},
            "Stopped",
            False,
        ),
    ],
)
def test_which_instances_can_be_fenced(aws, name, fields, state, can_power_off):
    with Stubber(aws._aws.client("ec2")) as stub:
        found = {
            "Reservations": [{"Instances": [{"State": {"Name": name}, "InstanceType": "m5.large", **fields}]}]
        }
        stub.add_response("describe_instances", found)
        machine = aws.describe(node_of("i-0123456789abcdef0"))
    assert (machine.state, machine.can_power_off) == (state, can_power_off)


def test_an_auto_mode_node_is_held_and_never_gone(aws):
    machine = aws.describe(node_of("i-0123456789abcdef0", labels={"eks.amazonaws.com/compute-type": "auto"}))
    assert machine.state is MachineState.UNKNOWN
    assert machine.can_reboot == machine.can_replace == machine.can_power_off
    assert "EKS Auto Mode" in machine.can_reboot.reason


@pytest.mark.parametrize("managed", [True, False])
def test_an_instance_that_a_service_manages_is_held_whatever_its_labels(aws, managed):
    instance = {
        "State": {"Name": "running"},
        "InstanceType": "m5.large",
        "Operator": {"Managed": managed, "Principal": "eks.amazonaws.com"},
    }
    with Stubber(aws._aws.client("ec2")) as stub:
        stub.add_response("describe_instances", {"Reservations": [{"Instances": [instance]}]})
        machine = aws.describe(node_of("i-0123456789abcdef0"))
    hold = Refused("only eks.amazonaws.com may act on instance i-0123456789abcdef0, which it manages")
    assert (machine.can_reboot, machine.can_replace) == ((hold, hold) if managed else (True, False))


def test_a_lone_instance_is_rebooted_and_never_terminated(aws, account):
    request = request_for(aws, node_of(account.lone_instance()))
    assert (request.machine.can_reboot, request.machine.can_replace) == (True, False)
    aws.reboot(request)
    with pytest.raises(Rejected, match="cannot replace"):
        aws.replace(request)
    assert account.actions() == ["RebootInstances"]


@pytest.mark.parametrize("process", ["Launch", "Terminate"])
def test_a_process_suspended_even_after_the_look_up_stops_a_replacement(aws, account, process):
    group, (instance,) = account.group(1)
    request = request_for(aws, node_of(instance))
    account.autoscaling.suspend_processes(AutoScalingGroupName=group, ScalingProcesses=[process])
    with pytest.raises(Rejected, match=f"{process} suspended"):
        aws.replace(request)
    assert account.actions() == []
    assert aws.describe(node_of(instance)).can_reboot is True


def test_scale_in_protection_refuses_a_replacement(aws, account):
    group, (instance,) = account.group(1)
    account.autoscaling.set_instance_protection(
        AutoScalingGroupName=group, InstanceIds=[instance], ProtectedFromScaleIn=True
    )
    refusal = Refused(f"instance {instance} is protected from scale-in")
    assert aws.describe(node_of(instance)).can_replace == refusal


def test_an_instance_on_standby_is_left_alone(aws, account):
    group, (instance,) = account.group(1)
    account.autoscaling.enter_standby(
        AutoScalingGroupName=group, InstanceIds=[instance], ShouldDecrementDesiredCapacity=True
    )
    machine = aws.describe(node_of(instance))
    assert "Standby" in machine.can_reboot.reason
    assert "Standby" in machine.can_replace.reason


def test_a_stopped_instance_that_is_no_longer_in_service_is_still_off(aws, account):
    group, (instance,) = account.group(1)
    account.autoscaling.enter_standby(
        AutoScalingGroupName=group, InstanceIds=[instance], ShouldDecrementDesiredCapacity=True
    )
    assert aws.describe(node_of(instance)).state is MachineState.BUSY
    account.ec2.stop_instances(InstanceIds=[instance])
    assert aws.describe(node_of(instance)).state is MachineState.STOPPED


@pytest.mark.parametrize(
    ("stage", "is_stopped", "is_parked"),
    [
        ("Warmed:Stopped", True, True),
        ("Warmed:Hibernated", True, True),
        ("Warmed:Running", False, False),
        ("Standby", True, False),
        ("Terminating:Wait", True, False),
    ],
)
def test_an_instance_that_is_off_in_a_warm_pool_is_parked(aws, account, stage, is_stopped, is_parked):
    def set_stage(parsed, **_):  # moto moves no instance into a warm pool
        parsed["AutoScalingInstances"][0]["LifecycleState"] = stage

    group, (instance,) = account.group(1)
    if is_stopped:
        account.ec2.stop_instances(InstanceIds=[instance])
    aws._aws.client("autoscaling").meta.events.register(
        "after-call.*.DescribeAutoScalingInstances", set_stage
    )
    parked = f"instance {instance} is in the warm pool of Auto Scaling group {group}"
    assert aws.describe(node_of(instance)).parked == (parked if is_parked else "")


def test_every_form_of_provider_id_is_understood(aws, account):
    instance = account.lone_instance()
    for prefix in ("aws:///eu-west-1a/", "aws:////", "aws:///", "", "aws:///eu-west-1-ham-1a/"):
        assert aws.describe(node("a", prefix + instance)).id == instance


@pytest.mark.parametrize(
    "provider_id",
    [
        "aws:///eu-west-1a/0123456789abcdef/fargate-ip-10-0-0-1.eu-west-1.compute.internal",
        "aws:///us-east-1a/i-0123456789abcdef0",
        "",
    ],
)
def test_fargate_and_other_regions_are_not_ours(aws, provider_id):
    assert aws.describe(node("a", provider_id)) is None


def test_an_instance_that_ec2_has_forgotten_is_gone(aws):
    assert aws.describe(node_of("i-0123456789abcdef0")).state is MachineState.GONE


@pytest.mark.parametrize(
    ("code", "status", "retryable"),
    [
        ("ValidationError", 400, False),
        ("AccessDenied", 403, False),
        ("ScalingActivityInProgress", 400, True),
        ("ResourceContention", 500, True),
        ("RequestLimitExceeded", 503, True),
        ("InsufficientInstanceCapacity", 500, True),
        ("InsufficientHostCapacity", 500, True),
        ("VcpuLimitExceeded", 400, True),
        ("RequestExpired", 400, True),
        ("OperationNotPermitted", 400, False),
    ],
)
def test_the_error_code_decides_what_is_a_refusal(aws, code, status, retryable):
    # moto answers these cases with a page of HTML, or not at all.
    with Stubber(aws._aws.client("autoscaling")) as stub:
        stub.add_client_error("terminate_instance_in_auto_scaling_group", code, "the cause", status)
        with pytest.raises(Rejected, match=f"{code}: the cause") as raised:
            aws._aws.call(
                "autoscaling",
                "terminate_instance_in_auto_scaling_group",
                InstanceId="i-0123456789abcdef0",
                ShouldDecrementDesiredCapacity=False,
            )
    assert raised.value.retryable is retryable


def test_the_message_of_a_wrong_signature_is_not_repeated(aws):
    with Stubber(aws._aws.client("ec2")) as stub:
        stub.add_client_error("describe_instances", "SignatureDoesNotMatch", f"token:{SESSION_TOKEN}", 403)
        with pytest.raises(Rejected, match=r"with SignatureDoesNotMatch$"):
            aws.describe(node_of("i-0123456789abcdef0"))


def test_a_session_token_is_hidden_in_any_other_message(account, serve, monkeypatch):
    def quote(received):
        error = (
            f"<Code>InvalidParameter</Code><Message>bad {received.headers['x-amz-security-token']}</Message>"
        )
        return 400, f"<Response><Errors><Error>{error}</Error></Errors></Response>".encode()

    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(quote).url)
    with pytest.raises(Rejected, match=r"InvalidParameter: bad \*\*\*$"):
        load("aws", region=REGION).describe(node_of("i-0123456789abcdef0"))


def test_a_failed_connection_names_its_cause(account, dead_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", dead_url)
    with pytest.raises(Rejected, match=r"cannot connect to AWS .*: Connection refused"):
        load("aws", region=REGION).describe(node_of("i-0123456789abcdef0"))


def test_credentials_that_come_late_are_picked_up(account, monkeypatch):
    target = node_of(account.lone_instance())
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    aws = load("aws", region=REGION)
    with pytest.raises(Rejected, match="no AWS credentials"):
        aws.describe(target)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    assert aws.describe(target).state is MachineState.RUNNING


def test_a_zone_given_as_the_region_is_explained():
    with pytest.raises(BadInput, match=r"providers\[0\].settings.region: write a region"):
        load("aws", region="eu-west-1a")
