import re
from datetime import UTC, datetime, timedelta

from autoheal.kube.records import resource_of
from autoheal.records.base import MAX_TIMELINE, incident_name, with_entry
from autoheal.records.crds import KINDS
from autoheal.records.incident import NodeIncident
from autoheal.records.migration import migrated
from autoheal.records.retention import MAX_CLOSED, Closed, expired
from tests.records.samples import holds_all_of, stored_records

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def test_a_timeline_is_bounded_and_keeps_its_beginning():
    timeline = ()
    for _ in range(200):
        timeline = with_entry(timeline, NOW, "Event", "x" * 5000)
    assert [entry.number for entry in timeline] == [1, *range(202 - MAX_TIMELINE, 201)]
    assert len(timeline[0].message) < 1024


def test_an_incidents_name_is_valid_for_the_longest_node_name():
    name = incident_name("a" * 199 + "." + "b" * 53, "uid", 12, dry_run=True)
    assert re.fullmatch(r"[a-z0-9][-a-z0-9]{0,252}", name)


def test_past_the_cap_incidents_without_an_action_go_first_and_none_with_a_recent_one():
    def closed(name, hours, acted, copies=1):
        return [Closed(name, NOW - timedelta(hours=hours), acted)] * copies

    everything = closed("acted long ago", 50, True) + closed("quiet", 1, False) + closed("old", 900, False)
    month = timedelta(days=30)
    assert expired(everything + closed("acted", 2, True, MAX_CLOSED - 1), month, NOW) == ["old", "quiet"]
    assert expired(everything + closed("acted", 2, True, 2000), month, NOW) == [
        "old",
        "quiet",
        "acted long ago",
    ]


def test_records_stored_by_any_release_pass_the_crds_and_open_whole(cluster):
    kinds = {kind.__name__: kind for kind in KINDS}
    assert {record["kind"] for record in stored_records()} == kinds.keys()
    for number, record in enumerate(stored_records()):
        kind, record["metadata"] = kinds[record["kind"]], {"name": f"stored-{number}"}
        served = cluster.client.create(resource_of(kind).path(), record)
        assert holds_all_of(served, record), record
        written_back = cluster.client.replace(
            resource_of(kind).path(f"stored-{number}"), kind.model_validate(served).to_json()
        )
        assert holds_all_of(written_back, migrated(record) if kind is NodeIncident else record), record
