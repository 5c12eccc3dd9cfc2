"""The text, against the files in golden/. UPDATE_GOLDEN=1 rewrites them."""

from pathlib import Path
from typing import get_args

import pytest

from autoheal.apps.argocd.application import Application, Ref
from autoheal.cli.screen import lay_out
from autoheal.diagnosis.app import explain_app
from autoheal.diagnosis.deployed import Deployed
from autoheal.diagnosis.explain import Explanation
from autoheal.diagnosis.faults import ByFault
from autoheal.diagnosis.history import History, history_of
from autoheal.diagnosis.leader import Leader
from autoheal.diagnosis.node import Surroundings, explain_node
from autoheal.diagnosis.page.commits import CommitLog
from autoheal.diagnosis.page.timeline import timeline_of
from autoheal.diagnosis.pool import explain_group
from autoheal.diagnosis.status import Status, status_of
from autoheal.diagnosis.text.explain import explanation_text
from autoheal.diagnosis.text.history import history_text
from autoheal.diagnosis.text.status import status_text
from autoheal.diagnosis.tracing.commit import CommitTrace
from autoheal.diagnosis.tracing.origin import Origin
from autoheal.diagnosis.views import Unread
from autoheal.errors import Failure
from autoheal.records.base import with_entry
from autoheal.records.budget import HealBudget
from autoheal.records.targets import Target
from tests.diagnosis.golden_files import check_golden
from tests.diagnosis.story import Story, node

story = Story()
night = story.snapshot()
WEB = Application(story.app())


def of_node(name, raw, snapshot=night):
    return explain_node(snapshot, name, Surroundings(raw=raw, apps=[WEB]))


def of_app():
    written = {
        "manager": "night-scaler",
        "time": "2030-01-31T02:43:00Z",
        "fieldsV1": {"f:spec": {"f:replicas": {}}},
    }
    metadata = {Ref("apps", "Deployment", "default", "web"): {"managedFields": [written]}}
    return explain_app(night, Target("app", "web", "argocd"), Deployed(app=WEB, metadata=metadata))


def dry_run():
    leader = Leader("autoheal-0_ac70", "autoheal", story.leader(dry_run=True))
    budget = HealBudget(
        metadata={"name": "cluster"}, status={"dry_run": {"limit": 30, "spent": {"nodes": 2}}}
    )
    incidents = (story.waiting("workers-1", 5, dry_run=True),)
    return story.snapshot(leader=leader, known_budget=budget, node_incidents=incidents, app_incidents=())


UNREADABLE = (
    Unread(source="Lease", message="it is forbidden"),
    Unread(source="HealBudget", message="so is this"),
)
STATUSES = {
    "status": night,
    "status-crowd": story.snapshot(node_incidents=tuple(story.crowd(5000))),
    "status-dry-run": dry_run(),
    "status-no-leader": story.snapshot(
        node_incidents=(), app_incidents=(), leader=Leader("", "autoheal", None)
    ),
    "status-unread": story.snapshot(node_incidents=(), leader=None, known_budget=None, unread=UNREADABLE),
}
EXPLANATIONS = {
    "node-outage": of_node("edge-1", node("edge-1", zone="zone-b")),
    "node-refused": of_node("gpu-1", node("gpu-1")),
    "node-paused": of_node("batch-4", node("batch-4")),
    "node-deleted": of_node("workers-3", None),
    "node-successor": of_node("workers-9", node("workers-9", ready="True")),
    "pool": explain_group(
        night, Target("pool", "gpu"), None, (Unread(source="Nodes", message="it is forbidden"),)
    ),
    "app": of_app(),
}


@pytest.mark.parametrize("name", STATUSES)
def test_status_reads_as_recorded(name):
    check_golden(name, status_text(status_of(STATUSES[name])))


@pytest.mark.parametrize("name", EXPLANATIONS)
def test_an_explanation_reads_as_recorded(name):
    check_golden(name, explanation_text(EXPLANATIONS[name]))


def test_history_reads_as_recorded():
    check_golden("history", history_text(history_of(night, None)))


def test_status_fits_one_screen_with_thousands_of_incidents_while_its_data_has_each():
    status = status_of(STATUSES["status-crowd"])
    lines = lay_out(status_text(status), 80, crop=True)
    assert len(status.incidents) == 2551
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80


def test_history_leaves_out_what_closed_earlier_and_counts_no_dry_run():
    incidents = (*night.node_incidents, story.rebooted("workers-7", 60, dry_run=True))
    history = history_of(story.snapshot(node_incidents=incidents), story.ago(60))
    (pool,) = history.pools
    assert [each.target for each in history.incidents] == [
        "node/workers-2",
        "node/workers-3",
        "node/workers-7",
    ]
    assert (pool.incidents, pool.rebooted, pool.reboot_was_enough, pool.median_recovery_seconds) == (
        2,
        2,
        1,
        26 * 60,
    )


def test_text_from_the_cluster_cannot_steer_the_terminal_or_forge_a_line():
    forged = story.refused("gpu-1", 52, "\x1b[2Jgone\nWhat you can do\r\u202e")
    lines = lay_out(
        explanation_text(of_node("gpu-1", node("gpu-1"), story.snapshot(node_incidents=(forged,))))
    )
    assert lines.count("What you can do") == 1
    assert all(line.isprintable() for line in lines)


def test_holds_that_a_waiting_node_will_meet_come_with_the_command_that_ends_each():
    raw = node("batch-4", annotations={"autoheal.dev/hold": "true"}, unschedulable=True)
    explained = of_node("batch-4", raw)
    assert [each.reason for each in explained.holds] == ["Paused", "NodeHold", "Cordoned"]
    assert [each.command for each in explained.advice[:3]] == [
        "autoheal resume pool/batch",
        "kubectl annotate node batch-4 autoheal.dev/hold-",
        "kubectl uncordon batch-4",
    ]


def test_no_repair_is_advised_in_a_dry_run_or_for_a_node_that_is_gone():
    assert not of_node("workers-1", node("workers-1"), dry_run()).advice
    assert [each.command for each in of_node("gpu-1", None).advice] == [
        "autoheal explain pool/gpu",
        "autoheal dismiss node/gpu-1",
    ]


def test_a_node_outside_the_selector_is_said_to_be_left_alone():
    leader = Leader("me", "autoheal", story.leader(selector="repair=yes"))
    assert (
        "does not match nodes.selector" in of_node("a-1", node("a-1"), story.snapshot(leader=leader)).summary
    )


def test_drift_with_no_incident_says_why_nothing_heals_it():
    quiet, target = story.snapshot(node_incidents=(), app_incidents=()), Target("app", "web", "argocd")
    managed = story.app()
    managed["metadata"]["annotations"]["autoheal.dev/self-heal"] = "managed"
    assert "Nothing heals it" in explain_app(quiet, target, Deployed(app=WEB)).summary
    assert "the app loop off" in explain_app(quiet, target, Deployed(app=Application(managed))).summary


def test_what_argo_cd_said_of_a_secret_is_in_neither_the_stage_nor_the_timeline():
    said, raw, fight = 'Invalid value: {"pin": "8675309"}', story.app(), story.fight()
    state = raw["status"]["operationState"]
    state |= {"phase": "Failed", "message": f"one or more objects failed to apply, reason: {said}"}
    state["syncResult"]["resources"] = [
        {"kind": "Secret", "name": "key", "status": "SyncFailed", "message": said}
    ]
    state["operation"], raw["operation"] = {"sync": {}}, None
    recorded = f"Heal 1 failed: {Application(raw).operation.error}."
    assert "failed to apply" in recorded
    entry = fight.status.timeline[-1].replace(event="HealFailed", message=recorded)
    fight = fight.replace(status=fight.status.replace(resources=("Secret/key",), timeline=(entry,)))
    snapshot = story.snapshot(app_incidents=(fight,))
    explained = explain_app(snapshot, Target("app", "web", "argocd"), Deployed(app=Application(raw)))
    assert explained.stage.name == "Sync"
    commits = {"app/argocd/web": CommitLog().commits(Application(raw))}
    assert "8675309" not in str([explained.to_json(), timeline_of(snapshot, commits, ())])


def test_a_paused_apps_bar_stays_red_when_argo_cd_gets_one_more_heal_in():
    fight = story.fight()
    timeline = with_entry(fight.status.timeline, story.ago(16), "AppHealed", "Heal 5.")
    snapshot = story.snapshot(
        node_incidents=(), app_incidents=(fight.replace(status=fight.status.replace(timeline=timeline)),)
    )
    (lane,) = timeline_of(snapshot, {}, ())["incidents"]
    assert (lane["spans"][-1]["state"], len(lane["marks"])) == ("failed", 5)


@pytest.mark.parametrize("schema", [Status, History, ByFault, *get_args(Explanation), Origin, CommitTrace])
def test_every_json_field_is_in_the_manual(schema):
    manual = (Path(__file__).parents[2] / "docs" / "diagnosing.md").read_text()
    schema = schema.model_json_schema()
    fields = {field for each in (schema, *schema["$defs"].values()) for field in each.get("properties", ())}
    assert not {field for field in fields if f"`{field}`" not in manual}


def test_a_target_that_nothing_knows_is_an_error():
    with pytest.raises(Failure, match="there is no node typo"):
        of_node("typo", None)
    with pytest.raises(Failure, match="there is no pool bat"):
        explain_group(night, Target("pool", "bat"), [], ())
    with pytest.raises(Failure, match="there is no Application typo"):
        explain_app(night, Target("app", "typo", "argocd"), Deployed())
