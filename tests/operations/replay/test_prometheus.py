"""`replay --prometheus` on a real Prometheus. Each case is one cluster of the same store."""

import json
import time
from datetime import UTC, datetime
from itertools import count

import pytest
import urllib3

from autoheal.errors import BadInput, Failure
from autoheal.prometheus import MAX_POINTS
from tests.operations.replay.backfill import Scrapes
from tests.operations.replay.command import replay_json, replay_text

pytestmark = pytest.mark.debian

DAY = 24 * 60
START = int(time.time()) // 60 * 60 - 9 * DAY * 60
HOURS = range(300)
ODD_NAME = "a} or up{b=~'\\"


def replicas(past):
    past.node(range(200), range(100, 140), cluster="replicas", node="n1", pod="ksm-0")
    past.node(range(50, 300), range(101, 140), cluster="replicas", node="n1", pod="ksm-1")


def long_time(past):
    """The fault lasts over the end of the first query's points."""
    past.node(range(9 * DAY + 60), range(MAX_POINTS - 100, MAX_POINTS + 100), cluster="long", node="n1")


def gaps(past):
    """Prometheus shows a series for five minutes after its last sample, so there is a gap from 55 to 150."""
    minutes = [*range(50), *range(150, 300)]
    past.node(minutes, range(45, 170), cluster="gaps", node="still-down")
    past.node(minutes, range(45, 100), cluster="gaps", node="back-unseen")
    past.node(minutes, cluster="gaps", node="healthy")


def turnover(past):
    def life(name, minutes, status):
        past.condition(minutes, status, cluster="turnover", node=name)
        past.add(
            "kube_node_created",
            minutes,
            lambda _: START + minutes[0] * 60 - 30,
            cluster="turnover",
            node=name,
        )

    life("stays", HOURS, lambda _: "true")
    life("scaled-down", range(100), lambda _: "true")
    life("joins", range(120, 300), lambda minute: "false" if minute < 123 else "true")
    life("dies", range(100), lambda minute: "unknown" if minute >= 80 else "true")
    life("reborn", range(150), lambda minute: "unknown" if minute >= 140 else "true")
    life("reborn", range(150, 300), lambda minute: "false" if minute < 160 else "true")


def marks(past):
    for number in range(16):
        node = {"cluster": "marks", "node": f"n{number}"}
        past.node(HOURS, range(100, 140) if number < 3 else range(200, 220) if number < 7 else (), **node)
        labels = {"label_agentpool": "gpu" if number < 3 else "web", "label_topology_kubernetes_io_zone": "a"}
        past.add("kube_node_labels", HOURS, **labels, **node)
        past.add("kube_node_created", HOURS, lambda _: 1e9, **node)
        past.add("kube_node_spec_unschedulable", HOURS, lambda it, n=number: n == 3 and it > 150, **node)
    past.add("kube_node_role", HOURS, role="control-plane", cluster="marks", node="n4")
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}
    past.add("kube_node_spec_taint", range(190, 300), **taint, cluster="marks", node="n5")


def renamed(past):
    node = {"cluster": ODD_NAME, "exported_node": "gpu-1", "node": "where-the-exporter-runs"}
    past.node(HOURS, **node)
    past.condition(HOURS, lambda minute: str(100 <= minute < 110).lower(), "GpuBroken", **node)


def hub(past):
    past.node(HOURS, range(100, 120), site="hub", node="own")
    past.node(HOURS, range(100, 120), site="hub", cluster="edge", node="remote")


def steady(past):
    """Most of these nodes never change, so only a reading of the full state finds them."""
    for number, down in enumerate([range(20, 60), range(90, 160), range(200, 220), *[()] * 17]):
        node = {"cluster": "steady", "node": f"n{number}"}
        past.node(HOURS, down, **node)
        past.add("kube_node_labels", HOURS, label_agentpool="web", **node)
        past.add("kube_node_created", HOURS, lambda _: 1e9, **node)


def labelled_later(past):
    past.node(HOURS, cluster="later", node="n1")
    past.add("kube_node_labels", range(120, 300), label_agentpool="web", cluster="later", node="n1")


def brief(past):
    for name in ("a", "b"):
        past.node(range(400, 410), site="brief", cluster=name, node="n1")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    past = Scrapes(START)
    for case in (replicas, long_time, gaps, turnover, marks, renamed, hub, steady, labelled_later, brief):
        case(past)
    server = past.serve(tmp_path_factory.mktemp("prometheus"))
    yield server
    server.kill()


@pytest.fixture
def of_cluster(prometheus):
    return lambda name, *more: replay_json(
        "--prometheus", prometheus.url, "--since", "10d", "--selector", f"cluster={name}", *more
    )


def steps(result):
    """List each step's node, action and minute."""
    return [
        (each["node"], it["action"], (datetime.fromisoformat(it["at"]).timestamp() - START) / 60)
        for each in result["incidents"]
        for it in each["actions"]
    ]


def shown(minute):
    return f"{datetime.fromtimestamp(START + minute * 60, UTC):%Y-%m-%dT%H:%M:%SZ}"


def test_two_replicas_of_the_exporter_show_one_node_and_one_fault(of_cluster):
    result = of_cluster("replicas")
    assert (result["nodes"], result["spells"], result["unhealthyNodeHours"]) == (1, 1, 0.67)
    assert steps(result) == [("n1", "Reboot", 115), ("n1", "Replace", 130)]


def test_a_time_with_more_points_than_one_query_may_have_is_read_whole(prometheus):
    result = replay_json("--prometheus", prometheus.url, "--since", "9d", "--selector", "cluster=long")
    assert (result["spells"], result["unhealthyNodeHours"]) == (1, 3.33)
    assert steps(result) == [("n1", "Reboot", MAX_POINTS - 85), ("n1", "Replace", MAX_POINTS - 70)]


def test_a_gap_is_neither_health_nor_a_fault(of_cluster):
    result = of_cluster("gaps")
    assert steps(result) == [("still-down", "Reboot", 156)]
    assert (result["spells"], result["unhealthyNodeHours"]) == (2, round((9 + 29) / 60, 2))
    said = "".join(result["assumptions"])
    assert "Gaps in the data, 1h36m in all" in said
    assert f"from {shown(54)} to {shown(150)}" in said
    assert f"There is data only from {shown(0)} to {shown(304)}, which is 5h4m of the 10d" in said


def test_a_metric_that_begins_later_than_the_others_is_named_with_that_time(of_cluster):
    said = "".join(of_cluster("later")["assumptions"])
    assert f"There is no kube_node_labels from {shown(0)} to {shown(120)}, so all nodes count as one" in said


def test_nodes_that_come_and_go_are_no_faults_and_a_new_node_does_not_inherit_a_clock(of_cluster):
    result = of_cluster("turnover")
    assert steps(result) == [("dies", "Reboot", 95)]
    assert [(each["node"], each["unhealthySeconds"] / 60) for each in result["incidents"]] == [
        ("dies", 24),
        ("reborn", 10),
    ]
    assert result["spells"] == 2


def test_pools_cordons_roles_and_taints_hold_nodes_as_in_the_cluster(of_cluster):
    result = of_cluster("marks")
    assert result["held"] == {"Outage": 3, "Busy": 1, "ControlPlane": 1, "Cordoned": 1}
    assert steps(result) == [("n6", "Reboot", 215)]
    assert "kube_node" not in "".join(result["assumptions"])


def test_each_missing_metric_is_named_with_what_that_leaves_out(prometheus, tmp_path):
    (tmp_path / "config").write_text("nodes: {selector: team=a, conditions: [{type: GpuBroken}]}")
    arguments = "--since", "10d", "--selector", "cluster=replicas", "--config", tmp_path / "config"
    text = replay_text("--prometheus", prometheus.url, *arguments)
    for metric in ("labels", "role", "created", "spec_taint", "spec_unschedulable"):
        assert f"There is no kube_node_{metric}, so " in text
    assert "has no GpuBroken" in text
    assert "selects nodes by team" in text


def test_other_conditions_a_renamed_node_label_and_a_selector_with_odd_characters(of_cluster, tmp_path):
    (tmp_path / "config").write_text("nodes: {conditions: [{type: GpuBroken, rebootAfter: 2m}]}")
    assert steps(of_cluster(f'"{ODD_NAME}"', "--config", tmp_path / "config")) == [("gpu-1", "Reboot", 102)]


def test_several_clusters_are_never_mixed(prometheus):
    with pytest.raises(BadInput, match=r"several clusters.*gaps.*--selector"):
        replay_json("--prometheus", prometheus.url, "--since", "10d")


def test_two_clusters_with_only_minutes_of_data_are_not_mixed_either(prometheus):
    with pytest.raises(BadInput, match='several clusters, whose label cluster is "a", "b"'):
        replay_json("--prometheus", prometheus.url, "--since", "30d", "--selector", "site=brief")


def test_a_cluster_without_the_label_is_a_cluster_of_its_own(prometheus):
    source = "--prometheus", prometheus.url, "--since", "10d", "--selector"
    with pytest.raises(BadInput, match='several clusters, whose label cluster is "", "edge"'):
        replay_json(*source, "site=hub")
    assert steps(replay_json(*source, 'site=hub,cluster=""')) == [("own", "Reboot", 115)]


def test_no_data_is_an_error_that_names_the_metric(of_cluster):
    with pytest.raises(Failure, match="has no kube_node_status_condition"):
        of_cluster("typo")


def test_a_server_with_a_low_limit_on_samples_is_asked_in_smaller_pieces(tmp_path):
    past = Scrapes(START + 8 * DAY * 60)
    replicas(past)
    server = past.serve(tmp_path, ["--query.max-samples=300"])
    try:
        result = replay_json("--prometheus", server.url, "--since", "2d")
    finally:
        server.kill()
    assert (result["reboots"], result["replacements"], result["unhealthyNodeHours"]) == (1, 1, 0.67)


def forward(request, prometheus, **changed):
    answer = urllib3.request("GET", prometheus.url + request.path, fields=request.query | changed)
    return answer.status, answer.data


NOTHING = {"status": "success", "data": {"resultType": "matrix", "result": []}}


def like_mimir(prometheus, limits, aligns=False):
    """As the limits and the step alignment of Mimir's query-frontend. Each request takes the next limit."""

    def answer(request):
        start, end, step = (int(request.query[key]) for key in ("start", "end", "step"))
        if end < (limit := next(limits)):
            return 200, NOTHING
        start = max(start, limit)
        if aligns:
            start, end = start // step * step, end // step * step
        return forward(request, prometheus, start=start, end=end)

    return answer


def steady_through(proxy, since="30d"):
    return replay_json("--prometheus", proxy.url, "--since", since, "--selector", "cluster=steady")


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("pace", [0, 20], ids=["a quick read", "the limit moves 20s with each request"])
def test_the_time_that_a_store_still_keeps_is_replayed_whole_and_named(prometheus, serve, pace, aligns):
    result = steady_through(serve(like_mimir(prometheus, count(START + 100 * 60 + 7.25, pace), aligns)))
    first = round((datetime.fromisoformat(result["since"]).timestamp() - START) / 60)
    assert 105 <= first <= (120 if pace else 106)
    assert (result["nodes"], result["spells"]) == (20, 2)
    assert steps(result) == [
        ("n1", "Reboot", first + 15),
        ("n1", "Replace", first + 30),
        ("n2", "Reboot", 215),
    ]
    assert {each["pool"] for each in result["incidents"]} == {"web"}
    said = "".join(result["assumptions"])
    assert f"There is data only from {shown(first)} to {shown(304)}" in said
    assert "There is no kube_node_labels" not in said


def test_a_limit_before_all_data_changes_nothing(prometheus, serve):
    limited = serve(like_mimir(prometheus, count(START - DAY * 60 + 7.25, 1)))
    assert steady_through(limited) == steady_through(prometheus)


def test_a_store_that_keeps_none_of_that_time_is_an_error(serve):
    with pytest.raises(Failure, match="answers no query about that time: check its retention"):
        steady_through(serve(lambda _: (200, NOTHING)))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda ask, start: NOTHING, "left .* out of an answer"),
        (lambda ask, start: ask(start=start + 7), "left .* out of an answer"),
        (lambda ask, start: ask(end=START + 100 * 60), f"left {shown(101)} out of an answer"),
        (lambda ask, start: ask() | {"warnings": ["a store is away"]}, "may be incomplete: a store is away"),
        (lambda ask, start: ask() | {"isPartial": True}, "may be incomplete: it is marked as partial"),
    ],
    ids=["empty", "moved", "cut short", "a warning", "partial"],
)
def test_one_answer_that_is_not_whole_fails_the_replay_with_the_cause(prometheus, serve, spoil, words):
    def answer(request):
        def ask(**changed):
            return json.loads(forward(request, prometheus, **changed)[1])

        start, end = int(request.query["start"]), int(request.query["end"])
        is_spoiled = "kube_node_labels" in request.query["query"] and start < START < end
        return 200, spoil(ask, start) if is_spoiled else ask()

    with pytest.raises(Failure, match=words):
        steady_through(serve(answer), "10d")


def test_a_proxy_that_gives_up_on_long_queries_gets_shorter_ones(prometheus, serve):
    def impatient(request):
        is_long = int(request.query["end"]) - int(request.query["start"]) > 3 * DAY * 60
        return (504, b"<html>") if is_long else forward(request, prometheus)

    source = "--prometheus", serve(impatient).url, "--since", "10d", "--selector", "cluster=replicas"
    assert steps(replay_json(*source)) == [("n1", "Reboot", 115), ("n1", "Replace", 130)]


def test_the_token_and_the_ca_file_open_a_proxy_in_front_of_it(prometheus, serve, tls, tmp_path):
    def guarded(request):
        given = request.headers.get("authorization")
        refusal = 401, {"status": "error", "error": f"unknown: {given}"}
        return forward(request, prometheus) if given == "Bearer s3cret" else refusal

    context, ca_file = tls
    (tmp_path / "token").write_text("s3cret\n")
    source = "--prometheus", serve(guarded, context).url, "--since", "10d", "--selector", "cluster=replicas"
    assert replay_json(*source, "--ca-file", ca_file, "--token-file", tmp_path / "token")["reboots"] == 1
    with pytest.raises(Failure, match="answered 401: it needs a token file"):
        replay_json(*source, "--ca-file", ca_file)
    with pytest.raises(Failure, match="certificate"):
        replay_json(*source, "--token-file", tmp_path / "token")
    (tmp_path / "token").write_text("0ld-s3cret")
    with pytest.raises(Failure, match="answered 401: it does not accept the token in ") as refusal:
        replay_json(*source, "--ca-file", ca_file, "--token-file", tmp_path / "token")
    assert "s3cret" not in str(refusal.value)
