from dataclasses import replace
from datetime import timedelta

import pytest
from azure.core.credentials import AccessToken
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.compute.models import AutomaticRepairsPolicy, VirtualMachineScaleSetProperties

from autoheal.plugin import MachineState, OutcomeUnknown, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal_providers.azure import API_VERSION, Azure
from tests.providers.azure_subscription import GROUP, ROOT, SCALE_SET, SCALE_SET_ID, SUBSCRIPTION, error
from tests.providers.token_server import ACCESS_TOKEN, POD_TOKEN
from tests.providers.wire import taken_from
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow

EPHEMERAL = {"diffDiskSettings": {"option": "Local"}}
SDK_OPTIONS = {"enforce_https": False, "params": {"api-version": API_VERSION}}


@pytest.fixture
def azure(subscription):
    return load("azure", endpoint=subscription.server.url)


def lab_of(subscription, name, neighbour):
    return Lab(
        driver=Azure,
        url=subscription.server.url,
        settings=lambda url, timeout: {"endpoint": url, "timeout": timeout},
        node=subscription.add(name),
        neighbour=subscription.add(neighbour),
        observe=lambda each: subscription.vm(each).actions,
        secrets=[ACCESS_TOKEN, POD_TOKEN],
        stop=lambda each: setattr(subscription.vm(each), "power", "deallocated"),
        delete=subscription.delete,
        is_on=lambda each: subscription.vm(each).power == "running",
    )


class TestConformanceInAUniformScaleSet(Conformance):
    actions = ("power_off", "reboot", "replace")

    @pytest.fixture
    def lab(self, subscription):
        return lab_of(subscription, "1", "2")


class TestConformanceOfOtherVms(Conformance):
    actions = ("power_off", "reboot")

    @pytest.fixture
    def lab(self, subscription):
        return lab_of(subscription, "a", "b")


class FixedToken:
    def get_token(self, *_, **__):
        return AccessToken(ACCESS_TOKEN, 2**32)


def official_client(subscription):
    return ComputeManagementClient(FixedToken(), SUBSCRIPTION, subscription.server.url)


def official(subscription, name):
    """The SDK's operations on that kind of VM, and the arguments that name the VM."""
    client = official_client(subscription)
    if name.isdigit():
        return client.virtual_machine_scale_set_vms, (GROUP, SCALE_SET, name)
    return client.virtual_machines, (GROUP, name)


@pytest.mark.parametrize(
    ("name", "action", "power", "method", "options"),
    [
        *[(name, "reboot", "running", "begin_restart", {}) for name in "1a"],
        *[(name, "reboot", "stopped", "begin_start", {}) for name in "1a"],
        *[(name, "power_off", "running", "begin_power_off", {"skip_shutdown": True}) for name in "1a"],
        ("1", "replace", "running", "begin_reimage", {}),
    ],
)
def test_the_requests_are_the_official_sdks(subscription, azure, name, action, power, method, options):
    target = subscription.add(name)
    subscription.vm(target).power = power
    request = request_for(azure, target)
    subscription.server.received.clear()
    getattr(azure, action)(request)
    ours = taken_from(subscription.server)

    operations, where = official(subscription, name)
    operations.get(*where, expand="instanceView", **SDK_OPTIONS)
    if name.isdigit() and power == "running":
        official_client(subscription).virtual_machine_scale_sets.get(GROUP, SCALE_SET, **SDK_OPTIONS)
    getattr(operations, method)(*where, polling=False, **SDK_OPTIONS, **options)
    assert ours == taken_from(subscription.server)


def test_the_official_sdk_reads_the_stand_ins_vm_as_the_driver_does(subscription, azure):
    target = subscription.add("1")
    subscription.vm(target).os_disk |= EPHEMERAL
    subscription.vm(target).properties["protectionPolicy"] = {"protectFromScaleIn": True}
    operations, where = official(subscription, "1")
    theirs = operations.get(*where, expand="instanceView", **SDK_OPTIONS).properties
    ours = azure.describe(target)
    assert ours.id == f"{theirs.vm_id}/{theirs.storage_profile.os_disk.name}".lower()
    assert (theirs.instance_view.statuses[-1].code, ours.state) == ("PowerState/running", "Running")
    assert (theirs.storage_profile.os_disk.diff_disk_settings.option, ours.can_power_off) == ("Local", False)
    assert theirs.protection_policy.protect_from_scale_in
    assert "protection" in ours.can_replace.reason


def test_a_reimaged_vm_is_another_machine_and_is_spared(subscription, azure):
    request = request_for(azure, subscription.add("1"))
    azure.replace(request)
    assert azure.describe(request.node).id != request.machine.id
    for action in (azure.replace, azure.reboot, azure.power_off):
        with pytest.raises(Rejected, match="no longer belongs to this node"):
            action(request)
    assert subscription.vm(request.node).actions == ["reimage"]


def test_a_vm_of_a_flexible_scale_set_is_restarted_and_never_reimaged(subscription, azure):
    target = subscription.add("workers_12345678")
    subscription.vm(target).properties["virtualMachineScaleSet"] = {"id": f"{ROOT}/virtualMachineScaleSets/x"}
    request = request_for(azure, target)
    azure.reboot(request)
    with pytest.raises(Rejected, match="cannot replace"):
        azure.replace(request)
    assert subscription.vm(target).actions == ["restart"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda vm: vm.properties.update(protectionPolicy={"protectFromScaleIn": True}), "protection"),
        (
            lambda vm: vm.properties.update(protectionPolicy={"protectFromScaleSetActions": True}),
            "protection",
        ),
        (lambda vm: vm.os_disk.update(EPHEMERAL), "ephemeral OS disk"),
        (lambda vm: setattr(vm, "power", "stopped"), "powered off"),
    ],
)
def test_these_vms_may_be_rebooted_but_not_reimaged(subscription, azure, change, reason):
    target = subscription.add("1")
    change(subscription.vm(target))
    request = request_for(azure, target)
    with pytest.raises(Rejected, match=reason):
        azure.replace(request)
    assert (request.machine.can_reboot, subscription.server.posts) == (True, [])


@pytest.mark.parametrize(
    ("work", "power", "state"),
    [
        ("Succeeded", "stopping", "Busy"),
        ("Succeeded", "deallocating", "Busy"),
        ("Succeeded", "", "Unknown"),
        ("Failed", "running", "Running"),
        ("Updating", "running", "Busy"),
        ("Updating", "starting", "Busy"),
        ("Updating", "stopped", "Stopped"),  # as while a fenced node's disks are detached
        ("Creating", "stopped", "Busy"),
        ("Deleting", "stopped", "Busy"),
    ],
)
def test_the_state_comes_from_the_power_and_the_work_under_way(subscription, azure, work, power, state):
    target = subscription.add("a")
    subscription.vm(target).properties["provisioningState"] = work
    subscription.vm(target).power = power
    assert azure.describe(target).state == state


@pytest.mark.parametrize(
    ("size", "destroys"),
    [
        *[(size, False) for size in ("D4s_v5", "D2_v4", "E8-4as_v5", "DC4as_v5", "F8als_v6", "B2ats_v2")],
        *[(size, True) for size in ("D4ds_v5", "D4ads_v6", "D4s_v3", "DS2_v2", "F8s_v2", "B2s", "L8s_v4")],
        ("NV16as_v4", True),
    ],
)
def test_a_power_off_may_erase_the_disks_of_any_size_not_known_to_have_none(
    subscription, azure, size, destroys
):
    target = subscription.add("a")
    subscription.vm(target).properties["hardwareProfile"] = {"vmSize": f"Standard_{size}"}
    loss = f"a stop may erase the temporary or NVMe disks of its size, Standard_{size}"
    assert azure.describe(target).power_off_destroys == (loss if destroys else "")


@pytest.mark.parametrize("name", ["1", "flexible"])
@pytest.mark.parametrize(
    ("policy", "verb"),
    [
        ({"enabled": False}, ""),
        ({"enabled": True, "repair_action": "Restart"}, ""),
        ({"enabled": True, "repair_action": "Reimage"}, "reimage"),
        ({"enabled": True}, "replace"),
    ],
)
def test_automatic_repairs_destroy_a_stopped_vm(subscription, azure, name, policy, verb):
    target = subscription.add(name)
    if name == "flexible":
        subscription.vm(target).properties["virtualMachineScaleSet"] = {"id": SCALE_SET_ID}
    properties = VirtualMachineScaleSetProperties(automatic_repairs_policy=AutomaticRepairsPolicy(**policy))
    subscription.scale_set_answer = 200, {"properties": properties.as_dict()}
    loss = verb and f"the automatic repairs of its scale set workers {verb} a stopped VM"
    assert azure.describe(target).power_off_destroys == loss


def test_a_scale_set_that_cannot_be_read_may_destroy_and_the_other_steps_work(subscription, azure):
    subscription.scale_set_answer = error(403, "AuthorizationFailed")
    request = request_for(azure, subscription.add("1"))
    doubt = "may replace a stopped VM (the look-up needs Microsoft.Compute/virtualMachineScaleSets/read"
    assert doubt in request.machine.power_off_destroys
    azure.reboot(request)
    azure.replace(request)
    assert subscription.vm(request.node).actions == ["restart", "reimage"]


def test_a_hibernated_vm_is_not_off(subscription, azure):
    target = subscription.add("a")
    subscription.vm(target).power = "deallocated"
    subscription.vm(target).more_statuses = ["HibernationState/Hibernated"]
    machine = azure.describe(target)
    assert machine.state is MachineState.BUSY
    assert "hibernated" in machine.can_power_off.reason


@pytest.mark.parametrize(
    ("work", "power", "more", "parked"),
    [
        ("Succeeded", "deallocated", [], "VM workers_1 is deallocated"),
        ("Updating", "deallocating", [], "VM workers_1 is being deallocated"),
        ("Succeeded", "deallocated", ["HibernationState/Hibernated"], "VM workers_1 is deallocated"),
        ("Deleting", "deallocating", [], ""),
        ("Updating", "starting", [], ""),
        ("Succeeded", "stopped", [], ""),
    ],
)
def test_a_deallocated_vm_is_parked(subscription, azure, work, power, more, parked):
    target = subscription.add("1")
    vm = subscription.vm(target)
    vm.power, vm.more_statuses, vm.properties["provisioningState"] = power, more, work
    assert azure.describe(target).parked == parked


def test_a_vm_that_we_fenced_is_not_parked_and_not_started_once_someone_parks_it(subscription, azure):
    target = subscription.add("a")
    azure.power_off(request_for(azure, target))
    request = request_for(azure, target)
    subscription.vm(target).power = "deallocated"
    with pytest.raises(Rejected, match="has been parked, because VM a is deallocated"):
        azure.reboot(request)
    assert (request.machine.parked, subscription.vm(target).actions) == ("", ["powerOff"])


def test_every_form_of_provider_id_is_understood(subscription, azure):
    target = subscription.add("7")
    forms = (target.provider_id.lower(), target.provider_id.removesuffix("7") + "WORKERS_7")
    assert {azure.describe(replace(target, provider_id=form)) for form in forms} == {azure.describe(target)}


@pytest.mark.parametrize(
    "rest",
    [
        "virtualMachineScaleSets/workers",
        "virtualMachineScaleSets/workers/virtualMachines/..",
        "virtualMachineScaleSets/workers/virtualMachines/workers_12345678",  # a Flexible set's name for a VM
        "virtualMachines/..",
        "virtualMachines/a/../../virtualMachineScaleSets/workers",
        "virtualMachines/a?x=",
    ],
)
def test_a_provider_id_cannot_lead_to_anything_but_one_vm(subscription, azure, rest):
    assert (azure.describe(node("a", f"azure://{ROOT}/{rest}")), subscription.server.received) == (None, [])


@pytest.mark.parametrize("answer", [error(404, "SubscriptionNotFound"), (404, b"<html>no route</html>")])
def test_not_every_404_means_gone(subscription, azure, answer):
    subscription.server.answer = lambda _: answer
    with pytest.raises(Rejected, match="404"):
        azure.describe(subscription.add("a"))


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("ScopeLocked", Rejected),
        ("OperationNotAllowed", Rejected),
        ("AllocationFailed", Rejected),
        ("ZonalAllocationFailed", Rejected),
        ("ResourceUpdateBlockedOnPlatformUpdate", Rejected),
        ("OperationPreempted", OutcomeUnknown),
    ],
)
def test_the_code_of_a_conflict_decides_what_is_a_refusal(subscription, azure, code, outcome):
    subscription.action_answer = error(409, code, "the cause")
    with pytest.raises(outcome, match=f"{code}: the cause") as raised:
        azure.reboot(request_for(azure, subscription.add("a")))
    assert outcome is OutcomeUnknown or raised.value.retryable


def test_the_inner_error_is_named(subscription, azure):
    inner = {"code": "KeyVaultAccessForbidden", "message": "the key is off"}
    subscription.action_answer = (
        400,
        {"error": {"code": "BadRequest", "message": "See details.", "details": [inner]}},
    )
    with pytest.raises(Rejected, match="KeyVaultAccessForbidden: the key is off"):
        azure.reboot(request_for(azure, subscription.add("a")))


@pytest.mark.parametrize("name", ["1", "a"])
@pytest.mark.parametrize("power", ["running", "stopped", "deallocated"])
def test_a_look_up_reads_the_vm_once(subscription, azure, name, power):
    target = subscription.add(name)
    subscription.vm(target).power = power
    azure.describe(target)
    assert sum("/virtualMachines/" in each.path for each in subscription.server.received) == 1


def test_a_throttled_read_of_the_scale_set_is_a_wait_and_no_guess(subscription, azure):
    subscription.scale_set_answer = (*error(429, "OperationNotAllowed"), {"Retry-After": "20"})
    with pytest.raises(Rejected) as raised:
        azure.describe(subscription.add("1"))
    assert raised.value.retry_after == timedelta(seconds=20)


def test_a_throttled_call_waits_as_long_as_azure_asks(subscription, azure):
    subscription.action_answer = (*error(429, "OperationNotAllowed"), {"Retry-After": "90"})
    with pytest.raises(Rejected) as raised:
        azure.reboot(request_for(azure, subscription.add("a")))
    assert (raised.value.retry_after, len(subscription.server.posts)) == (timedelta(seconds=90), 1)


def test_the_token_is_for_the_configured_cloud_and_entras_error_code_is_named(subscription, azure):
    subscription.tokens.error = "AADSTS700213: No matching federated identity record found"
    with pytest.raises(Rejected, match=r"no access token \(AADSTS700213\)"):
        azure.describe(subscription.add("a"))
    assert subscription.tokens.forms[0]["scope"] == f"{subscription.server.url}/.default"
