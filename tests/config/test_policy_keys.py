"""Mistakes in windows, gates, faults and approvals. The command and Helm both refuse them."""

import calendar
from importlib.resources import files

import pytest
import yaml

from autoheal.config.faults import Waits
from autoheal.config.load import load_config
from autoheal.errors import BadInput
from tests.chart.helm import HelmError, config_text, render
from tests.support.recipes import PRINTED, recipe

WINDOW = {"kind": "deny", "schedule": "0 18 * * 5", "duration": "62h"}
GATE = {"name": "ceph", "url": "http://prometheus:9090", "query": "up"}
GPU = {"type": "BadGpu"}
SPOT = {"selector": "spot", "rebootAfter": "Never", "replaceAfter": "5m"}
WRONG_FOR_THE_SCHEMA = [
    ({"windows": [WINDOW | {"schedule": "0 18 * *"}]}, "windows[0].schedule", 'like "0 18 * * 5"'),
    ({"windows": [WINDOW | {"schedule": "0 25 * * 5"}]}, "windows[0].schedule", "bad hour"),
    ({"windows": [WINDOW | {"schedule": "0 0 18 * * 5"}]}, "windows[0].schedule", "not five plain fields"),
    ({"windows": [WINDOW | {"timeZone": "+01:00"}]}, "windows[0].timeZone", "like Europe/Paris"),
    ({"windows": [WINDOW | {"timeZone": "Paris"}]}, "windows[0].timeZone", "did you mean Europe/Paris?"),
    ({"windows": [WINDOW | {"timeZone": "CEST"}]}, "windows[0].timeZone", "name a place"),
    ({"windows": [WINDOW | {"timeZone": "WEST"}]}, "windows[0].timeZone", "name a place"),
    ({"windows": [WINDOW | {"timeZone": "GMT+2"}]}, "windows[0].timeZone", "name a place"),
    ({"windows": [WINDOW | {"timeZone": "Europa/Paris"}]}, "windows[0].timeZone", "mean Europe/Paris?"),
    ({"windows": [WINDOW | {"schedule": "0 18 * * FRY"}]}, "windows[0].schedule", "bad day-of-week"),
    ({"windows": [WINDOW | {"schedule": "0 18 * FRI *"}]}, "windows[0].schedule", "bad month"),
    ({"windows": [WINDOW | {"schedule": "*/0 * * * *"}]}, "windows[0].schedule", "bad minute"),
    ({"windows": [WINDOW | {"steps": ["Restart"]}]}, "windows[0].steps[0]", "'Reboot'"),
    ({"windows": [WINDOW | {"steps": []}]}, "windows[0].steps", "at least"),
    ({"windows": [WINDOW | {"kind": "block"}]}, "windows[0].kind", "'allow' or 'deny'"),
    ({"gates": [GATE | {"url": "prometheus:9090"}]}, "gates[0].url", "http"),
    ({"gates": [GATE | {"nodeLabel": "node=n1"}]}, "gates[0].nodeLabel", "write only the name"),
    ({"requireApproval": ["Cordon"]}, "requireApproval[0]", "'Fence', 'Reboot' or 'Replace'"),
    ({"conditions": [GPU | {"reason": "Xid(79|48)"}]}, "conditions[0].reason", "write two entries"),
    ({"conditions": [GPU | {"reason": "Xid[79"}]}, "conditions[0].reason", "is not a glob"),
    ({"conditions": [GPU | {"rebootAfter": "1h"}]}, "conditions[0].replaceAfter", "raise it"),
    (
        {"taints": [{"key": "a", "cordonAfter": "20m"}]},
        "taints[0].rebootAfter",
        "not above cordonAfter (20m)",
    ),
    ({"cordonAfter": "5m", "fenceAfter": "1m"}, "fenceAfter", "not above cordonAfter (5m)"),
    (
        {
            "conditions": [GPU | {"rebootAfter": "20m"}],
            "overrides": [{"selector": "a", "replaceAfter": "18m"}],
        },
        "conditions[0].replaceAfter",
        "with the waits of overrides[0]",
    ),
    (
        {"overrides": [SPOT | {"conditions": [GPU | {"rebootAfter": "20m"}]}]},
        "overrides[0].conditions[0].replaceAfter",
        "not above rebootAfter (20m)",
    ),
    (
        {"conditions": [GPU | {"cordonAfter": "10m", "rebootAfter": "20m"}], "overrides": [SPOT]},
        "conditions[0].replaceAfter",
        "not above cordonAfter (10m) with the waits of overrides[0]",
    ),
    (
        {
            "rebootAfter": "never",
            "taints": [{"key": "a", "rebootAfter": "20m"}],
            "overrides": [{"selector": "a", "replaceAfter": "5m"}],
        },
        "taints[0].replaceAfter",
        "not above rebootAfter (20m) with the waits of overrides[0]",
    ),
]
WRONG_ONLY_FOR_THE_COMMAND = [
    ({"windows": [WINDOW | {"timeZone": "Europe/Pari"}]}, "windows[0].timeZone", "mean Europe/Paris?"),
    ({"windows": [WINDOW | {"schedule": "0 0 30 2 *"}]}, "windows[0].schedule", "is not a cron line"),
    ({"gates": [GATE | {"timeout": "5m"}]}, "gates[0].timeout", "at most 30s"),
    ({"taints": [{"key": "node.kubernetes.io/unschedulable"}]}, "taints[0].key", "would never recover"),
    ({"conditions": [{"type": "Ready", "rebootAfter": "1m"}]}, "conditions[0].status", "write which"),
]


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "config.yaml").write_text(
            content if isinstance(content, str) else yaml.safe_dump(content)
        )
        return load_config(tmp_path / "config.yaml")

    return load


@pytest.mark.parametrize(("nodes", "path", "fix"), WRONG_FOR_THE_SCHEMA + WRONG_ONLY_FOR_THE_COMMAND)
def test_a_mistake_is_named_with_its_path_and_the_fix(load, nodes, path, fix):
    with pytest.raises(BadInput) as raised:
        load({"nodes": nodes})
    assert f"nodes.{path}: " in str(raised.value)
    assert fix in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize(("nodes", "path", "fix"), WRONG_FOR_THE_SCHEMA)
def test_helm_refuses_it_too(nodes, path, fix):
    with pytest.raises(HelmError, match=path.rpartition(".")[2].partition("[")[0]):
        render({"config": {"nodes": nodes}})


@pytest.mark.slow
def test_the_command_and_helm_accept_every_zone_and_every_name_of_a_day_or_month(load):
    zones = [*files("tzdata").joinpath("zones").read_text().split(), "europe/paris", "utc", " UTC "]
    months = ",".join(calendar.month_abbr[1:])
    schedules = [f"0 18 * {months} {','.join(calendar.day_abbr)}", "*/05 0 * jan-DEC/2 mon-FRI"]
    windows = [WINDOW | {"timeZone": it} for it in zones] + [WINDOW | {"schedule": it} for it in schedules]
    rendered = config_text(render({"config": {"nodes": {"windows": windows}}}))
    assert len(load(rendered).nodes.windows) == len(windows)


WAITS = {
    "cordonAfter": "1m",
    "drainAfter": "1m",
    "fixAfter": "1m30s",
    "fenceAfter": "2m",
    "rebootAfter": "20m",
    "replaceAfter": "40m",
}


@pytest.mark.parametrize("never", WAITS)
@pytest.mark.parametrize(("key", "entry"), [("conditions", GPU), ("taints", {"key": "a"})])
def test_an_overrides_never_wins_over_the_entries_that_it_inherits_and_no_others(load, key, entry, never):
    def waits(policy):
        (found,) = getattr(policy, key)
        return policy.for_entry(found).model_dump(mode="json", by_alias=True, include=set(Waits.model_fields))

    entries, override = {key: [entry | WAITS]}, {"selector": "a", never: "never"}
    overrides = [override, override | entries, {"selector": "b", "replaceAfter": "9h"}]
    policies = load(
        {"nodes": {never: "never", "fixJob": "a", **entries, "overrides": overrides}}
    ).nodes.policies
    assert list(map(waits, policies)) == [WAITS, WAITS | {never: "never"}, WAITS, WAITS]


@pytest.mark.slow
@pytest.mark.parametrize("major", [3, 4])
def test_the_command_and_helm_accept_an_inherited_wait_that_a_never_takes_out_of_the_order(load, major):
    slow = {"rebootAfter": "20m"}
    nodes = {"conditions": [GPU | slow], "taints": [{"key": "a"} | slow], "overrides": [SPOT]}
    assert load(config_text(render({"config": {"nodes": nodes}}, major=major))) == load({"nodes": nodes})


def test_names_may_be_in_any_letter_case(load):
    typed = WINDOW | {"kind": "Deny", "timeZone": "europe/paris", "steps": ["replace"]}
    clean = WINDOW | {"timeZone": "Europe/Paris", "steps": ["Replace"]}
    assert load({"nodes": {"windows": [typed], "requireApproval": ["REBOOT"]}}) == load(
        {"nodes": {"windows": [clean], "requireApproval": ["Reboot"]}}
    )


@pytest.mark.slow
@pytest.mark.parametrize("heading", PRINTED)
def test_each_recipe_means_the_same_as_a_file_and_in_the_chart(load, heading):
    mounts = [{"secretName": "slack", "mountPath": "/secrets/slack"}]
    rendered = config_text(render({"config": recipe(heading), "secretMounts": mounts}))
    assert load(rendered).model_dump() == load(PRINTED[heading]).model_dump()
