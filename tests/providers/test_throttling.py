"""A look-up that is throttled tells the controller how long to wait, in each driver that speaks HTTP."""

from datetime import timedelta
from uuid import uuid4

import pytest

from autoheal.kube.connect import connect
from autoheal.plugin import OwnerReference, Rejected
from tests.providers.aws_account import REGION, node_of
from tests.providers.cluster_api_objects import PREFIX
from tests.support.drivers import load, node

pytestmark = pytest.mark.slow

WAIT = {"Retry-After": "120"}


@pytest.fixture
def url(serve):
    return serve(lambda _: (429, b"<html>Slow down", WAIT)).url


def wait_asked_by(driver, target):
    with pytest.raises(Rejected) as raised:
        driver.describe(target)
    assert raised.value.retryable
    return raised.value.retry_after / timedelta(seconds=1)


def test_azure(subscription):
    subscription.server.answer = lambda _: (429, {"error": {"code": "OperationNotAllowed"}}, WAIT)
    assert wait_asked_by(load("azure", endpoint=subscription.server.url), subscription.add("a")) == 120


@pytest.mark.parametrize("status", [429, 403])
def test_gce(project, status):
    project.server.answer = lambda _: (status, {"error": {"errors": [{"reason": "rateLimitExceeded"}]}}, WAIT)
    assert wait_asked_by(load("gce", endpoint=project.server.url), project.add("a")) == 120


@pytest.mark.parametrize(
    "answer",
    [
        (429, b"<html>Slow down"),
        (503, b"<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"),
    ],
    ids=["a proxy", "EC2"],
)
def test_aws(account, serve, monkeypatch, answer):
    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(lambda _: (*answer, WAIT)).url)
    assert wait_asked_by(load("aws", region=REGION), node_of("i-0123456789abcdef0")) == 120


def test_hetzner(url, monkeypatch):
    monkeypatch.setenv("HCLOUD_ENDPOINT", url)
    monkeypatch.setenv("HCLOUD_TOKEN", "dummy")
    assert wait_asked_by(load("hetzner"), node("a", "hcloud://1")) == 120


def test_scaleway(url, monkeypatch):
    monkeypatch.setenv("SCW_API_URL", url)
    monkeypatch.setenv("SCW_SECRET_KEY", "dummy")
    driver = load("scaleway", clusterId=str(uuid4()), region="fr-par")
    assert wait_asked_by(driver, node("a", "scaleway://a")) == 120


def test_redfish(url, tmp_path):
    (tmp_path / "password").write_text("dummy")
    bmc = {"url": f"{url}/redfish/v1/Systems/1", "username": "me", "passwordFile": str(tmp_path / "password")}
    assert wait_asked_by(load("redfish", nodes={"a": bmc}), node("a")) == 120


def test_webhook(url):
    assert wait_asked_by(load("webhook", url=url), node("a")) == 120


@pytest.mark.parametrize("driver", ["karpenter", "cluster-api"])
def test_the_drivers_of_custom_resources(control_plane, url, driver):
    client = connect(str(control_plane.kubeconfig_for("unused", server=url)))
    claim = OwnerReference(api_version="karpenter.sh/v1", kind="NodeClaim", name="a", uid="a")
    target = node("a", owner_references=(claim,), annotations={PREFIX + "machine": "a"})
    assert wait_asked_by(load(driver, client), target) == 120
