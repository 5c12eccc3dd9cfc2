"""A list that is parsed while it arrives is the same list, and what is left out of it can be read later."""

import pytest

from autoheal.diagnosis.snapshot import (
    read_closed_since,
    read_without_past_pods,
    take_snapshot,
    with_details_of,
)
from autoheal.kube import listing
from autoheal.kube.client import Json
from autoheal.kube.records import read_all, resource_of
from autoheal.operations.cluster import Cluster
from autoheal.records.incident import NodeIncident, Owner
from tests.diagnosis.staging import store


@pytest.mark.parametrize("piece", [1, 700, 4000])
def test_an_object_or_a_text_inside_an_item_does_not_begin_one(cluster, story, monkeypatch, wait_for, piece):
    owners = tuple(Owner(api_version="v1", kind="A", name=',{"apiVersion":', uid=str(n)) for n in range(30))
    incidents = [story.rebooted(f"workers-{n}", 90) for n in range(20)]
    store(cluster, *(it.with_node(it.spec.node.replace(owner_references=owners)) for it in incidents))
    monkeypatch.setattr(listing, "BYTES_PER_READ", piece)
    path, received, parsed_at = resource_of(NodeIncident).path(), [], []
    wait_for(lambda: len(cluster.client.table(path)) == 20, "the API server's cache")
    monkeypatch.setattr(cluster.client, "request", noting(cluster.client.request, received))

    def parse(raw):
        parsed_at.append(len(received))
        return raw

    assert listing.list_cached(cluster.client, path, Json, parse) == cluster.client.get(path)["items"]
    assert parsed_at.count(0) > 10  # before the request had ended


def noting(request, ended):
    def noted(*arguments, **options):
        ended.append(request(*arguments, **options))
        return ended[-1]

    return noted


def test_the_pods_of_past_incidents_are_read_only_for_the_node_that_is_explained(cluster, story, wait_for):
    store(cluster, story.rebooted("workers-1", 90), story.rebooted("workers-2", 90))
    wait_for(lambda: len(cluster.client.table(resource_of(NodeIncident).path())) == 2, "the cache")
    whole = take_snapshot(cluster.client, None).node_incidents
    snapshot = take_snapshot(cluster.client, None, read=read_without_past_pods)
    first, second = with_details_of(cluster.client, snapshot, "node/workers-1").node_incidents
    assert first == whole[0]
    assert first.status.actions[0].pods
    assert (second.status.actions[0].pods, second.status.timeline) == ((), whole[1].status.timeline)


def test_a_command_about_one_node_reads_no_other_incident(cluster, story, monkeypatch):
    store(cluster, story.rebooted("workers-1", 90), story.rebooted("workers-2", 90))
    operator, received = Cluster(str(cluster.kubeconfig), None, None), []
    monkeypatch.setattr(operator.client, "request", noting(operator.client.request, received))
    assert [each.target for each in operator.incidents_of("workers-2", with_closed=True).view().items] == [
        "node/workers-2"
    ]
    assert [len(each.get("items", ())) for each in received] == [0, 1]  # the table, and that incident


@pytest.mark.parametrize("has_column", [True, False])
def test_only_the_incidents_that_closed_lately_are_read(cluster, story, monkeypatch, has_column):
    store(cluster, story.rebooted("workers-1", 90), story.rebooted("workers-2", 900))
    rows, received = cluster.client.table(resource_of(NodeIncident).path()), []
    rows = [{key: it for key, it in row.items() if has_column or key != "Closed"} for row in rows]
    monkeypatch.setattr(cluster.client, "table", lambda _: rows)
    monkeypatch.setattr(cluster.client, "request", noting(cluster.client.request, received))
    assert [each.target for each in read_closed_since(cluster.client, story.ago(300))] == ["node/workers-1"]
    assert len(received) == (1 if has_column else 2)


def test_the_rights_to_list_and_update_are_enough(cluster, story, ask, kubeconfig_with_verbs):
    store(cluster, *story.node_incidents(), story.budget())
    kubeconfig = kubeconfig_with_verbs("list", "update")
    assert "node/gpu-1" in ask("status", kubeconfig=kubeconfig)
    ask("resume", "node/gpu-1", kubeconfig=kubeconfig)
    ask("dismiss", "node/gpu-1", kubeconfig=kubeconfig)
    dismissed = [each.target for each in read_all(cluster.client, NodeIncident) if each.spec.dismissal]
    assert dismissed == ["node/gpu-1"]
