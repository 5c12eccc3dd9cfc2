import re
from uuid import uuid4

import pytest
from scaleway import Client
from scaleway.k8s.v1 import K8SV1API

from autoheal.errors import BadInput
from autoheal.plugin import MachineState, OutcomeUnknown, Rejected
from autoheal.plugin.testing import Conformance, Lab
from autoheal_providers.scaleway import Scaleway
from tests.support.drivers import load, node, request_for

pytestmark = pytest.mark.slow

CLUSTER, POOL, KEY = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "123")
SETTINGS = {"clusterId": CLUSTER, "region": "fr-par"}


class Kapsule:
    def __init__(self):
        self.nodes = []
        self.pool = {"id": POOL, "name": "default", "status": "ready", "autohealing": False}
        self.refusal = None

    def add(self, name):
        provider_id = f"scaleway://instance/fr-par-1/{uuid4()}"
        self.nodes.append(
            {
                "id": str(uuid4()),
                "name": name,
                "pool_id": POOL,
                "provider_id": provider_id,
                "status": "not_ready",
            }
        )
        return node(name, provider_id)

    def remove(self, name):
        self.nodes = [each for each in self.nodes if each["name"] != name]

    def __call__(self, received):
        if received.headers.get("x-auth-token") != KEY:
            return 401, {"type": "denied_authentication", "message": "authentication is denied"}
        path = received.path.removeprefix("/k8s/v1/regions/fr-par")
        if path == f"/clusters/{CLUSTER}/nodes":
            matching = [each for each in self.nodes if received.query.get("name", "") in each["name"]]
            size, page = int(received.query["page_size"]), int(received.query["page"])
            return 200, {"nodes": matching[(page - 1) * size : page * size], "total_count": len(matching)}
        if path == f"/pools/{POOL}":
            return 200, self.pool
        if action := re.fullmatch(r"/nodes/(.*)/(reboot|replace)", path):
            if self.refusal:
                return self.refusal
            (target,) = (each for each in self.nodes if each["id"] == action[1])
            target["status"] = {"reboot": "rebooting", "replace": "deleting"}[action[2]]
            return 200, target
        return 404, {"type": "not_found", "message": "resource is not found"}


@pytest.fixture
def kapsule(serve, monkeypatch):
    fake = Kapsule()
    fake.server = serve(fake)
    monkeypatch.setenv("SCW_API_URL", fake.server.url)
    monkeypatch.setenv("SCW_SECRET_KEY", KEY)
    return fake


@pytest.fixture
def driver(kapsule):
    return load("scaleway", **SETTINGS)


class TestConformance(Conformance):
    @pytest.fixture
    def lab(self, kapsule, monkeypatch):
        def settings(url, timeout):
            monkeypatch.setenv("SCW_API_URL", url)
            return SETTINGS | {"timeout": timeout}

        return Lab(
            driver=Scaleway,
            url=kapsule.server.url,
            settings=settings,
            neighbour=kapsule.add("node-10"),  # the name filter finds it too, and first
            node=kapsule.add("node-1"),
            observe=lambda each: [n["status"] for n in kapsule.nodes if n["name"] == each.name],
            secrets=[KEY],
            delete=lambda each: kapsule.remove(each.name),  # and no `stop`: Kapsule shows no power state
        )


@pytest.mark.parametrize("action", ["reboot", "replace"])
def test_our_requests_are_those_of_the_official_sdk(kapsule, driver, action):
    def drain():
        sent, kapsule.server.received = kapsule.server.received, []
        # The SDK sends an empty object with a GET too.
        return [
            (r.method, r.path, r.query, r.headers["x-auth-token"], r.method == "POST" and r.json)
            for r in sent
        ]

    request = request_for(driver, kapsule.add("a"))
    drain()
    getattr(driver, action)(request)
    ours = drain()
    sdk = K8SV1API(
        Client(
            access_key="SCW" + "X" * 17, secret_key=KEY, api_url=kapsule.server.url, default_region="fr-par"
        )
    )
    (found,) = sdk.list_nodes(
        cluster_id=CLUSTER, name="a", order_by="created_at_asc", page=1, page_size=100
    ).nodes
    assert found.provider_id == request.node.provider_id
    assert sdk.get_pool(pool_id=found.pool_id).autohealing is False
    getattr(sdk, f"{action}_node")(node_id=found.id)
    assert ours == drain()


def test_a_node_under_another_name_is_found_on_the_last_page(kapsule, driver):
    last = [kapsule.add(f"node-{number}") for number in range(250)][-1]
    assert driver.describe(node("renamed", last.provider_id)).id == kapsule.nodes[-1]["id"]


def test_a_look_up_by_name_takes_two_requests_in_a_large_cluster(kapsule, driver):
    driver.describe([kapsule.add(f"node-{number}") for number in range(250)][-1])
    assert len(kapsule.server.received) == 2


def test_a_deletion_between_pages_cannot_make_a_node_look_gone(kapsule, driver):
    skipped = [kapsule.add(f"node-{number}") for number in range(150)][100]

    def shrinking(received):
        if received.query.get("page") == "2":
            del kapsule.nodes[0]
        return kapsule(received)

    kapsule.server.answer = shrinking
    with pytest.raises(OutcomeUnknown, match="changed while"):
        driver.describe(node("renamed", skipped.provider_id))


def test_a_node_that_is_deleted_or_no_longer_listed_is_gone(kapsule, driver):
    target = kapsule.add("a")
    kapsule.nodes[0]["status"] = "deleted"
    assert driver.describe(target).state is MachineState.GONE
    kapsule.nodes.clear()
    assert driver.describe(target).state is MachineState.GONE


def test_a_wrong_cluster_id_is_an_error_and_not_gone(kapsule):
    with pytest.raises(Rejected, match="404: not_found: resource is not found"):
        load("scaleway", **SETTINGS | {"clusterId": POOL}).describe(kapsule.add("a"))


def test_a_pool_that_scaleway_heals_is_refused_even_after_the_look_up(kapsule, driver):
    request = request_for(driver, kapsule.add("a"))
    kapsule.pool["autohealing"] = True
    machine = driver.describe(request.node)
    assert machine.can_reboot == machine.can_replace
    assert "own autohealing is on for pool default" in machine.can_reboot.reason
    with pytest.raises(Rejected, match="own autohealing"):
        driver.replace(request)
    assert not kapsule.server.posts


@pytest.mark.parametrize(
    ("status", "pool", "state", "allowed"),
    [
        ("not_ready", "scaling", "Running", True),
        ("rebooting", "ready", "Busy", True),
        ("not_ready", "upgrading", "Busy", True),
        ("a_future_status", "ready", "Unknown", True),
        ("locked", "ready", "Unknown", False),
    ],
)
def test_the_statuses_of_node_and_pool_give_the_state(kapsule, driver, status, pool, state, allowed):
    target = kapsule.add("a")
    kapsule.nodes[0]["status"], kapsule.pool["status"] = status, pool
    machine = driver.describe(target)
    assert (machine.state, bool(machine.can_reboot)) == (state, allowed)


def test_a_transient_state_is_tried_again(kapsule, driver):
    kapsule.refusal = 409, {"type": "transient_state", "message": "resource is in a transient state"}
    with pytest.raises(Rejected, match="transient state") as raised:
        driver.reboot(request_for(driver, kapsule.add("a")))
    assert raised.value.retryable


@pytest.mark.parametrize(
    ("status", "kind", "fields", "cause", "is_passing"),
    [
        (409, "transient_state", {"current_state": "upgrading"}, "upgrading", True),
        (403, "locked", {"resource": "pool"}, "pool", True),
        (503, "out_of_stock", {"resource": "DEV1-M"}, "DEV1-M", True),
        (403, "quotas_exceeded", {"details": [{"resource": "servers", "quota": 5}]}, "servers", True),
        (412, "precondition_failed", {"precondition": "resource_still_in_use"}, "still_in_use", True),
        (412, "precondition_failed", {"help_message": "set a size"}, "set a size", False),
        (
            403,
            "permissions_denied",
            {"details": [{"resource": "k8s", "action": "write"}]},
            "write k8s",
            False,
        ),
        (401, "denied_authentication", {"method": "api_key", "reason": "expired"}, "api_key expired", False),
    ],
)
def test_a_refusal_has_its_details_and_is_tried_again_if_it_can_pass(
    kapsule, driver, status, kind, fields, cause, is_passing
):
    kapsule.refusal = status, {"type": kind, "message": "no", **fields}
    with pytest.raises(Rejected, match=f"{kind}: no: .*{cause}") as raised:
        driver.replace(request_for(driver, kapsule.add("a")))
    assert raised.value.retryable is is_passing


def test_a_failed_last_look_is_a_retryable_refusal(kapsule, driver):
    request = request_for(driver, kapsule.add("a"))
    kapsule.server.answer = lambda _: (502, b"<html>Bad gateway</html>")
    with pytest.raises(Rejected, match="answered 502") as raised:
        driver.reboot(request)
    assert raised.value.retryable
    assert not kapsule.server.posts


def test_a_missing_key_and_a_zone_for_a_region_stop_the_start(kapsule, monkeypatch):
    with pytest.raises(BadInput, match="not a zone"):
        load("scaleway", **SETTINGS | {"region": "fr-par-1"})
    monkeypatch.delenv("SCW_SECRET_KEY")
    with pytest.raises(BadInput, match="SCW_SECRET_KEY is not set"):
        load("scaleway", **SETTINGS)
