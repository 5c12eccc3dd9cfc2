import pytest

from autoheal.config.model import Config
from autoheal.sandbox.policy import config_for_sandbox
from tests.support.recipes import PRINTED, recipe

CLOUD = "http://127.0.0.1:1"


def in_sandbox(config, *, fast):
    return Config.model_validate(
        config_for_sandbox(Config.model_validate(config), CLOUD, fast=fast, with_argo=False)
    )


@pytest.mark.parametrize("heading", PRINTED)
def test_each_recipe_keeps_its_waits_or_gets_a_second_for_each_minute(heading):
    own = Config.model_validate(recipe(heading)).nodes
    for fast, times in ((False, 1), (True, 60)):
        policies = in_sandbox(recipe(heading), fast=fast).nodes.policies
        waits = [it.first_wait * times for policy in policies for it in policy.variants]
        assert waits == [it.first_wait for policy in own.policies for it in policy.variants]
        assert policies[0].windows == own.windows


@pytest.mark.parametrize(
    "nodes",
    [
        {"rebootAfter": "90s", "replaceAfter": "never"},
        {"replaceAfter": "never", "overrides": [{"selector": "a", "replaceAfter": "2h"}]},
        {"overrides": [{"selector": "a", "rebootAfter": "1h", "replaceAfter": "never"}]},
        {
            "bootTimeout": "5m",
            "overrides": [{"selector": "a", "replaceAfter": "never", "bootTimeout": "auto"}],
        },
        {"conditions": [{"type": "A", "rebootAfter": "1m", "replaceAfter": "never"}]},
        {},
    ],
)
def test_the_time_for_a_boot_gets_a_second_for_each_minute_too(nodes):
    def boot_times(config):
        return [it.reboot_grace for policy in config.nodes.policies for it in policy.variants]

    fast = boot_times(in_sandbox({"nodes": nodes}, fast=True))
    assert [each * 60 for each in fast] == boot_times(Config.model_validate({"nodes": nodes}))


def test_each_time_of_the_own_steps_gets_a_second_for_each_minute_whether_written_or_not():
    def times(config):
        keys = ("drain_after", "fix_after", "escalate_after", "max_pod_hold", "drain_timeout")
        variants = [it for policy in config.nodes.policies for it in policy.variants]
        found = [getattr(it, key) for it in variants for key in keys]
        return found + [it.repeat_limit.within for it in variants if it.repeat_limit.repairs]

    entry = {"type": "A", "drainAfter": "0s", "fixAfter": "3m", "drainTimeout": "6h"}
    nodes = {"drainAfter": "1m", "fixAfter": "2m", "fixJob": "fix", "maxPodHold": "1d", "conditions": [entry]}
    nodes["repeatLimit"] = {"repairs": 3}
    nodes["overrides"] = [
        {"selector": "a", "repeatLimit": {"repairs": 1}},
        {"selector": "b", "repeatLimit": {"repairs": 2, "within": "7d"}, "escalateAfter": "2h"},
    ]
    own = {"nodes": nodes, "jobs": {"namespace": "repairs"}}
    fast, written = in_sandbox(own, fast=True), times(Config.model_validate(own))
    assert [each * 60 for each in times(fast)] == written == times(in_sandbox(own, fast=False))
    assert fast.jobs.namespace == "repairs"


def test_nothing_of_the_users_reaches_outside():
    gate = {"name": "a", "url": "https://prometheus.example", "query": "up", "tokenFile": "/token"}
    own = {
        "nodes": {"overrides": [{"selector": "a", "gates": [gate]}]},
        "apps": {"enabled": True, "kubeconfig": "/other", "destinations": ["there"]},
        "providers": [{"driver": "aws"}],
        "notifications": [{"urlFile": "/url"}],
    }
    config = in_sandbox(own, fast=False)
    assert [(each.url, each.token_file) for each in config.nodes.all_gates] == [(CLOUD, "")]
    assert ([each.settings for each in config.providers], config.notifications) == ([{"url": CLOUD}], ())
    assert not config.apps.kubeconfig
