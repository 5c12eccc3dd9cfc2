"""`autoheal plan --nodes`, which calls nothing."""

import json
import resource
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from autoheal.cli.main import app
from autoheal.errors import BadInput

AT = "2030-01-01T12:00:00Z"


def node(name, ready="True", since="2030-01-01T11:50:00Z", labels=None, **spec):
    condition = {"type": "Ready", "status": ready, "lastTransitionTime": since}
    metadata = {"name": name, "creationTimestamp": "2029-01-01T00:00:00Z", "labels": labels or {}}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": {"conditions": [condition]}}


def listed(*nodes):
    return {"kind": "List", "items": list(nodes)}


@pytest.fixture
def run_plan(tmp_path):
    def run(content, *options, config=""):
        content = json.dumps(content) if isinstance(content, dict) else content
        (tmp_path / "nodes").write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "config").write_text(config)
        files = ["--nodes", str(tmp_path / "nodes"), "--config", str(tmp_path / "config")]
        return CliRunner().invoke(app, ["plan", *files, "--at", AT, *options], catch_exceptions=False)

    return run


@pytest.fixture
def plan(run_plan):
    return lambda content, config="": json.loads(run_plan(content, "-o", "json", config=config).stdout)[
        "nodes"
    ]


NODES = listed(
    node("fine"),
    node("recent", "Unknown", labels={"cloud.google.com/gke-nodepool": "web"}),
    node("cordoned", "False", "2030-01-01T09:00:00Z", unschedulable=True),
)
PLANNED = [
    {
        "name": "cordoned",
        "pool": "default",
        "unhealthySince": "2030-01-01T09:00:00Z",
        "nextAction": "Reboot",
        "nextActionAt": "2030-01-01T09:15:00Z",
        "reason": "Cordoned",
        "keptOut": None,
    },
    {
        "name": "recent",
        "pool": "web",
        "unhealthySince": "2030-01-01T11:50:00Z",
        "nextAction": "Reboot",
        "nextActionAt": "2030-01-01T12:05:00Z",
        "reason": None,
        "keptOut": None,
    },
]
AS_JSON, AS_YAML = json.dumps(NODES, indent=2), yaml.safe_dump(NODES)


@pytest.mark.parametrize(
    "content",
    [
        AS_JSON,
        AS_JSON.encode("utf-8-sig"),
        AS_JSON.replace("\n", "\r\n").encode("utf-16"),
        "\n\n" + AS_JSON,
        AS_YAML,
        AS_YAML.encode("utf-16"),
        AS_YAML.replace("Z'", "Z").replace("'20", "20"),
        AS_YAML.replace("'True'", "'true'").replace("Ready", "ready"),
        yaml.safe_dump_all(NODES["items"]),
        AS_YAML.replace("'", ""),
        AS_YAML.replace("unschedulable: true", "unschedulable: yes"),
        AS_YAML.replace("name: fine", "name: fine\n    annotations:\n      note: |\n        ```"),
    ],
    ids=[
        "JSON",
        "BOM",
        "PowerShell",
        "empty lines",
        "YAML",
        "UTF-16",
        "bare times",
        "letter case",
        "documents",
        "no quotes",
        "yes",
        "a fence in a value",
    ],
)
def test_the_plan_is_the_same_however_the_file_was_saved(plan, content):
    assert plan(content) == PLANNED


@pytest.mark.parametrize("value", ["true", "no", "0", "010", "1.10", "1_000", "12:30", "2030-01-01", "=", ""])
def test_an_unquoted_label_is_read_as_it_was_typed(plan, value):
    dump = yaml.safe_dump(node("a", "False", labels={"pool": "VALUE"})).replace("VALUE", value)
    assert plan(dump, "nodes: {poolLabel: pool, selector: pool}")[0]["pool"] == (value or "default")


def test_an_unquoted_number_is_a_name_and_a_zone(plan):
    dead = [node(f"1{n}", "Unknown", labels={"topology.kubernetes.io/zone": "0"}) for n in range(3)]
    dump = yaml.safe_dump(listed(*dead, *(node(f"c{n}") for n in range(20)))).replace("'", "")
    assert {each["name"]: each["reason"] for each in plan(dump)} == dict.fromkeys(
        ["10", "11", "12"], "Outage"
    )


def test_the_table_says_when_and_why(run_plan):
    assert run_plan(NODES).stdout.splitlines() == [
        "NODE       POOL      UNHEALTHY   NEXT     DUE     HELD       WHY",
        "cordoned   default   3h          Reboot   now     Cordoned   Someone else cordoned it, and may be "
        "working on it. `kubectl uncordon cordoned` ends the hold.",
        "recent     web       10m         Reboot   in 5m   -",
    ]


def test_text_from_a_node_cannot_steer_the_terminal(run_plan):
    assert "\x1b" not in run_plan(node("a\x1b[2J", "False")).stdout


def test_a_node_with_no_ready_condition_is_unhealthy_since_its_creation(plan):
    bare = {"metadata": {"name": "bare", "creationTimestamp": "2030-01-01T11:00:00Z"}, "spec": {}}
    assert [each["nextActionAt"] for each in plan(bare)] == ["2030-01-01T11:15:00Z"]


def test_a_transition_in_the_future_counts_from_now(plan):
    assert plan(node("skewed", "False", "2031-01-01T00:00:00Z"))[0]["unhealthySince"] == AT


@pytest.mark.parametrize(("until", "reason"), [("12:04", None), ("12:06", "NodeHold")])
def test_only_a_hold_that_outlasts_the_wait_is_a_reason(plan, until, reason):
    held = node("held", "Unknown")
    held["metadata"]["annotations"] = {"autoheal.dev/hold": f"2030-01-01T{until}:00Z"}
    assert plan(held)[0]["reason"] == reason


def test_a_zone_is_known_by_its_legacy_label_too(plan):
    dead = [
        node(f"a{n}", "Unknown", labels={"failure-domain.beta.kubernetes.io/zone": "0"}) for n in range(3)
    ]
    planned = plan(listed(*dead, node("b", "Unknown"), *(node(f"c{n}") for n in range(20))))
    assert [each["reason"] for each in planned] == ["Outage", "Outage", "Outage", None]


@pytest.mark.parametrize(
    ("config", "reasons"),
    [
        ("budget: {limit: 4}", [None, None, "BudgetExhausted"]),
        ("nodes: {rebootAfter: never, maxReplacing: 1}", [None, "PoolBusy", "PoolBusy"]),
        ("enabled: false", ["Disabled"] * 3),
        ("nodes: {selector: gpu}", []),
    ],
)
def test_steps_that_are_due_take_their_turns(plan, config, reasons):
    dead = [node(f"a{n}", "Unknown", "2030-01-01T09:00:00Z") for n in range(3)]
    planned = plan(listed(*dead, *(node(f"c{n}") for n in range(20))), config)
    assert [each["reason"] for each in planned] == reasons


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (AS_JSON[:200], "truncated"),
        ("NAME  STATUS\nn1    Ready\n", "kubectl get nodes -o json"),
        ({"kind": "Pod", "metadata": {"name": "a"}}, "its kind is Pod"),
        (listed(node("a"), {**node("b"), "kind": "Pod"}), "item 2 does not hold Nodes"),
        (listed(node("a"), node("a")), "node a is there twice"),
        ({"metadata": {"name": "a"}}, "neither a status nor"),
        (node("a", "NotReady"), "not True, False or Unknown"),
        (node("a", "False", "2030-01-01 09:00"), "is not a time with a zone"),
        (f"// saved on Monday\n{AS_JSON}", "remove any // comment"),
        (f"```yaml\n{AS_YAML}```\n", "line 1: ``` is a Markdown code fence"),
        (f"My nodes:\n\n```json\n{AS_JSON}\n```".encode("utf-16"), "line 3: ``` is a Markdown code fence"),
        (f"{AS_JSON}\n~~~\n", "~~~ is a Markdown code fence"),
        ('{"a":' * 200_000, "nested too deeply"),
        (b"\x89PNG\r\n\xff\xfe", "does not hold Nodes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_not_nodes_names_the_cause(plan, content, words):
    with pytest.raises(BadInput) as raised:
        plan(content)
    assert words in str(raised.value)


def test_nodes_can_come_on_standard_input(run_cli):
    done = run_cli("plan", "--nodes", "-", "--at", AT, "-o", "yaml", stdin=AS_YAML)
    assert yaml.safe_load(done.stdout) == {"nodes": PLANNED}


@pytest.mark.parametrize("piped", [False, True])
def test_a_small_file_needs_less_memory_than_the_limit_on_its_size(tmp_path, piped):
    (tmp_path / "nodes").write_text(AS_YAML)
    command = [sys.executable, "-m", "autoheal", "plan", "--at", AT, "-o", "yaml", "--nodes"]
    done = subprocess.run(
        [*command, "-" if piped else tmp_path / "nodes"],
        input=AS_YAML,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    assert (done.stderr, yaml.safe_load(done.stdout)) == ("", {"nodes": PLANNED})


def test_a_cordon_a_window_and_an_approval_show_as_the_controller_would_have_them(plan):
    config = """
nodes:
  overrides:
    - {selector: a, cordonAfter: 1m}
    - {selector: b, windows: [{kind: deny, schedule: "0 12 * * *", duration: 1h}]}
    - {selector: c, windows: [{kind: deny, schedule: "0 12 * * *", duration: 1m}]}
    - {selector: d, requireApproval: [Reboot]}
  outage: {minNodes: 9}
"""
    planned = plan(listed(*(node(name, "Unknown", labels={name: ""}) for name in "abcd")), config)
    assert [(each["nextAction"], each["reason"]) for each in planned] == [
        ("Cordon", None),
        ("Reboot", "Window"),
        ("Reboot", None),  # that window will have closed when the reboot is due
        ("Reboot", "AwaitingApproval"),
    ]
