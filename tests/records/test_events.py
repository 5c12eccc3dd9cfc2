import runpy
from enum import StrEnum

from autoheal.cli import operating
from autoheal.records import actions, events
from autoheal.records.events import NOTIFIED_BY_DEFAULT, Event, event_named


class Later(StrEnum):
    REIMAGE = "Reimage"
    noun = verb = property(str.lower)


def test_a_new_action_gets_its_events_and_its_flag_with_no_other_edit(monkeypatch):
    for kinds in ("MACHINE_ACTIONS", "CALLED_ACTIONS"):
        monkeypatch.setattr(actions, kinds, (*getattr(actions, kinds), Later.REIMAGE))
    table = runpy.run_path(events.__file__)
    request = table["request_for"](Later.REIMAGE)
    assert request.name == "ReimageRequested"
    assert request.name in table["NOTIFIABLE"]
    assert table["NOTIFIED_BY_DEFAULT"] == NOTIFIED_BY_DEFAULT
    assert request.headline.format("node/a") == "The reimage of node/a has begun"
    assert (request.is_action, request.state, request.mark) == (True, "acting", "reimage")
    assert table["event_named"]("ReimageAccepted").good_news
    assert list(runpy.run_path(operating.__file__)["Step"]) == ["fence", "reboot", "replace", "reimage"]


def test_an_event_with_no_description_is_a_warning_and_nothing_more():
    assert event_named("ClaimStranded") == Event("ClaimStranded", good_news=False)


def test_a_person_is_asked_to_confirm_what_the_step_really_does():
    effects = [events.request_for(actions.Action(it)).effect for it in ("Fence", "Reboot", "Replace")]
    assert effects == ["Power off", "Hard-reset", "Destroy and replace"]
