"""In a large fleet, each trait is known of other nodes, because nodes restart all the time."""

import tracemalloc
from datetime import UTC, datetime, timedelta

from autoheal.config.nodes import Nodes
from autoheal.leads.fleet import fleet_of
from autoheal.nodes.observe.node import parse_node
from autoheal.records.base import show_time

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def node(number, *, is_down):
    labels = {"rack": str(number // 10), "shelf": str(number % 97)}
    since = show_time(NOW - timedelta(minutes=number * 7 % 1000))
    ready = {"type": "Ready", "status": "Unknown" if is_down else "True", "lastTransitionTime": since}
    metadata = {"name": f"n{number}", "labels": labels, "creationTimestamp": "2029-01-01T00:00:00Z"}
    return {"metadata": metadata, "status": {"conditions": [ready]}}


def test_its_leads_need_no_set_of_nodes_for_each_trait():
    config = Nodes()
    nodes = [parse_node(node(it, is_down=it // 10 == 1 or it % 23 == 0), config) for it in range(2000)]
    fleet = fleet_of(nodes, (), NOW)
    tracemalloc.start()
    try:
        leads, peak = fleet.leads(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [each.traits for each in leads] == [(("label rack", "1"),)]
    assert peak < 2000 * len(nodes)
