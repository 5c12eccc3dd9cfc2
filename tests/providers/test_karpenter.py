import pytest

from autoheal.kube.driver_client import DriverClient
from autoheal.plugin import MachineState, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal_providers._objects import Objects
from autoheal_providers.karpenter import Karpenter
from tests.providers.custom_resources import NODE_CLAIMS, create_claim, plain_front
from tests.support.drivers import load, node, request_for


def claimed_node(plane, name="a", **metadata):
    return node(
        name, f"cloud://{name}", owner_references=(create_claim(plane, f"cloud://{name}", **metadata),)
    )


def claim_path(target):
    return NODE_CLAIMS.path(target.owner_references[0].name)


@pytest.fixture
def driver(control_plane):
    return load("karpenter", control_plane.client)


class TestConformance(Conformance):
    actions = ("replace",)

    @pytest.fixture
    def lab(self, control_plane, serve):
        return Lab(
            driver=Karpenter,
            url=serve(plain_front(control_plane)).url,
            settings=lambda url, timeout: {},
            node=claimed_node(control_plane, "a"),
            neighbour=claimed_node(control_plane, "b"),
            observe=lambda each: control_plane.client.find(claim_path(each)),
            delete=lambda each: control_plane.client.delete(claim_path(each)),
        )


def test_a_claim_is_busy_while_it_terminates_and_then_gone(control_plane, driver):
    target = claimed_node(control_plane, finalizers=["karpenter.sh/termination"])
    request = request_for(driver, target)
    assert (request.machine.can_reboot, request.machine.refills) == (False, False)
    driver.replace(request)
    assert driver.describe(target).state is MachineState.BUSY
    control_plane.client.patch(claim_path(target), {"metadata": {"finalizers": None}})
    assert driver.describe(target).state is MachineState.GONE


def test_a_node_that_names_the_claim_of_another_is_refused(control_plane, driver):
    victim = claimed_node(control_plane)
    request = request_for(driver, node("b", "cloud://b", owner_references=victim.owner_references))
    assert "another providerID" in request.machine.can_replace.reason
    with pytest.raises(Rejected, match="another providerID"):
        driver.replace(request)
    assert control_plane.client.find(claim_path(victim))


def test_a_new_claim_under_the_old_name_is_spared(control_plane, driver):
    target = claimed_node(control_plane)
    old = target.owner_references[0]
    control_plane.client.delete(claim_path(target))
    create_claim(control_plane, target.provider_id, name=old.name)
    assert driver.describe(target).state is MachineState.GONE
    claims = Objects(DriverClient(control_plane.client), NODE_CLAIMS.api_version, NODE_CLAIMS.plural)
    with pytest.raises(Rejected, match="no longer the object"):  # had it come after the last look
        claims.delete(old.name, old.uid)
    assert control_plane.client.find(claim_path(target))


def test_a_kind_that_is_not_served_is_an_error_and_not_gone(control_plane):
    with pytest.raises(Rejected, match="does not serve nodeclaims"):
        Objects(DriverClient(control_plane.client), "karpenter.sh/v9", "nodeclaims").find("a")


def test_a_claim_that_opts_out_is_refused_both_steps(control_plane, driver):
    target = claimed_node(control_plane)
    request = request_for(driver, target)
    opt_out = {"karpenter.sh/do-not-repair": "true"}
    control_plane.client.patch(claim_path(target), {"metadata": {"annotations": opt_out}})
    machine = driver.describe(target)
    assert "do-not-repair" in machine.can_reboot.reason
    with pytest.raises(Rejected, match="do-not-repair"):
        driver.replace(request)


EVICTIONS = (
    "Karpenter's drain of the node, "
    "which a disruption budget or a pod with karpenter.sh/do-not-disrupt can block"
)


@pytest.mark.parametrize(
    ("conditions", "spec", "waits_for"),
    [
        ({}, {}, "the finalizer karpenter.sh/termination"),
        (
            {"Drained": "Unknown"},
            {},
            f"{EVICTIONS} for ever, because the NodeClaim has no terminationGracePeriod",
        ),
        (
            {"Drained": "Unknown"},
            {"terminationGracePeriod": "2h"},
            f"{EVICTIONS} for the NodeClaim's terminationGracePeriod of 2h",
        ),
        ({"Drained": "True", "VolumesDetached": "Unknown"}, {}, "the node's volumes to be detached"),
        ({"Drained": "True", "VolumesDetached": "False"}, {}, "the cloud to terminate the machine"),
        ({"Drained": "Unknown", "InstanceTerminating": "True"}, {}, "the cloud to terminate the machine"),
    ],
)
def test_a_deleted_claim_says_what_it_waits_for(control_plane, driver, conditions, spec, waits_for):
    target = claimed_node(control_plane, finalizers=["karpenter.sh/termination"])
    status = {"conditions": [{"type": kind, "status": it} for kind, it in conditions.items()]}
    control_plane.client.patch(claim_path(target), {"spec": spec, "status": status})
    request = request_for(driver, target)
    driver.replace(request)
    assert (request.machine.removal_waits_for, driver.describe(target).removal_waits_for) == ("", waits_for)


def test_a_claim_that_karpenter_has_done_with_waits_for_the_other_finalizer(control_plane, driver):
    opt_out = {"karpenter.sh/do-not-repair": "true"}
    target = claimed_node(control_plane, finalizers=["acme.test/audit"], annotations=opt_out)
    status = {"conditions": [{"type": "InstanceTerminating", "status": "True"}]}
    control_plane.client.patch(claim_path(target), {"status": status})
    control_plane.client.delete(claim_path(target))
    assert driver.describe(target).removal_waits_for == "the finalizer acme.test/audit"
