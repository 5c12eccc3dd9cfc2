"""An incident that 0.1 has stored means the same in today's shape."""

from datetime import datetime, timedelta

import pytest

from autoheal.records.incident import IncidentStatus, NodeIncident
from tests.records.samples import holds_all_of, stored_records

STORED = [each for each in stored_records() if each["kind"] == "NodeIncident"]
TODAYS_FIELDS = {field.alias for field in IncidentStatus.model_fields.values()}
each_sample = pytest.mark.parametrize(
    "raw", STORED, ids=[f"{it['status']['phase']}-{n}" for n, it in enumerate(STORED)]
)


def time(text):
    return text and datetime.fromisoformat(text)


def sample(name):
    return next(each for each in STORED if each["metadata"]["name"] == name)


@each_sample
def test_the_fields_that_stay_are_unchanged_and_no_old_one_is_left(raw):
    incident = NodeIncident.read(raw)
    kept = {key: value for key, value in raw["status"].items() if key in TODAYS_FIELDS}
    assert holds_all_of(incident.to_json(), {"spec": raw["spec"], "status": kept})
    assert (incident.unreadable, incident.status.model_extra) == ("", {})
    assert NodeIncident.read(incident.to_json()) == incident


@each_sample
def test_each_old_field_can_be_told_from_the_new_ones(raw):
    old, new = raw["status"], NodeIncident.read(raw).status
    assert new.healthy_since == time(old.get("healthySince"))
    assert new.healthy_seconds == pytest.approx(old["healthySeconds"], abs=0.001)
    assert new.preparing == old.get("preparation", {}).get("action")
    assert (new.successor and new.successor.to_json()) == old.get("successor")
    assert (new.failure and new.failure.at) == time(old.get("failedAt"))
    assert new.approvals_asked == old.get("approvalsAsked", [])
    assert (new.others.planned, new.machine.parked) == (old.get("planned", False), old.get("parked", False))
    assert new.progress("Cordon").started_at == time(old.get("cordon", {}).get("at"))
    fence = old.get("fence", {})
    assert (new.progress("Fence").tainted_at, new.is_fencing) == (
        time(fence.get("taintedAt")),
        bool(fence) and "endedAt" not in fence,
    )


def test_a_fault_with_waits_of_its_own_keeps_its_time():
    raw = sample("own-clocks")
    faults = NodeIncident.read(raw).status.stopwatches.faults
    began_at = time(raw["status"]["unhealthySince"])
    assert faults["Slow=True"].running_since == faults["Slow=True"].began_at == began_at
    assert faults["Ready"].began_at == faults["Ready"].running_since  # so earlier steps are not its own
    assert faults["Ready"].running_since - began_at == pytest.approx(
        timedelta(hours=1), abs=timedelta(seconds=1)
    )


@pytest.mark.parametrize(
    ("name", "steps", "takes_slot"),
    [("mid-drain", ("Reboot",), True), ("cordoned", ("Cordon",), True), ("replacing", ("Replace",), False)],
)
def test_a_node_that_was_out_of_service_still_is(name, steps, takes_slot):
    record = NodeIncident.read(sample(name)).status.out_of_service
    assert (record.steps, record.takes_slot) == (steps, takes_slot)


def test_a_command_of_the_old_release_that_adds_its_defaults_loses_nothing():
    incident = NodeIncident.read(sample("mid-fence"))
    raw = incident.to_json()
    raw["status"] |= {
        "healthySeconds": 0,
        "clocks": [],
        "carriedSeconds": {},
        "planned": False,
        "poolFailure": "",
    }
    assert NodeIncident.read(raw) == incident


def test_a_node_that_the_first_release_took_for_its_own_successor_must_prove_it():
    raw = sample("replacing")
    actions = [
        {key: it for key, it in each.items() if key != "newestNodeCreated"}
        for each in raw["status"]["actions"]
    ]
    itself = {"name": "n1", "uid": raw["spec"]["node"]["uid"]}
    status = NodeIncident.read(
        raw | {"status": raw["status"] | {"actions": actions, "successor": itself}}
    ).status
    assert (status.successor, bool(status.actions[-1].newest_node_created)) == (None, True)


@pytest.mark.parametrize(
    "damage", [{"fence": "yes"}, {"healthySeconds": 1e30}, {"preparation": {"since": 1}}]
)
def test_old_fields_that_make_no_sense_hold_only_their_incident(damage):
    raw = sample("mid-drain")
    assert "cannot be read" in NodeIncident.read(raw | {"status": raw["status"] | damage}).unreadable
