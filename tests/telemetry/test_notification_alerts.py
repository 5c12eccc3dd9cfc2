"""What PagerDuty is sent. Apprise is real, and a server on loopback stands in for the Events API."""

from contextlib import contextmanager

import pytest
from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

from autoheal.budget import pools
from autoheal.budget.store import BLANK, BudgetStore
from autoheal.config.model import Config
from autoheal.kube import records
from autoheal.records.app_incident import AppIncident
from autoheal.records.budget import Breaker, Delivery, Outage
from autoheal.records.events import NOTIFIABLE
from autoheal.records.incident import Approval, NodeIncident, Phase
from autoheal.telemetry.notifications import alerts
from autoheal.telemetry.notifications.due import due, subscribed
from autoheal.telemetry.notifications.notifier import Notifier
from tests.telemetry.samples import START, at, incident, noted

EVERY_EVENT = Delivery(receiver="/url", since=dict.fromkeys(NOTIFIABLE, START))


def changed(record, **status):
    return record.replace(status=record.status.replace(**status))


def closed(record, phase):
    return changed(record, phase=Phase(phase), closed_at=at(50))


def opened_by(incidents, budget=BLANK):
    return alerts.with_opened(EVERY_EVENT, due(EVERY_EVENT, incidents, budget))


class Paging:
    def __init__(self, cluster, pager):
        self.pager, self.budget = pager, BudgetStore.read(cluster.client)
        self.incidents = records.listed(cluster.client, NodeIncident)
        self.config = Config.model_validate({"notifications": [pager.config() | {"selector": "team!=other"}]})
        delivery = subscribed(None, self.config.notifications[0], START)
        self.budget.update(lambda old: changed(old, deliveries=(delivery,)))

    def save(self, record):
        return records.save(self.incidents, record)

    @contextmanager
    def running(self, incidents=None):
        notifier = self.notifier = Notifier(
            self.config, [incidents or self.incidents], self.budget, lambda: True
        )
        notifier.start()
        try:
            yield
        finally:
            notifier.stop(30)

    @property
    def open_alerts(self):
        return [each.key for each in self.budget.current().status.deliveries[0].alerts]

    @property
    def sent(self):
        return [(each["event_action"], each["dedup_key"]) for each in self.pager.messages]


@pytest.fixture
def paging(cluster, new_inbox, monkeypatch):
    pager = new_inbox()
    monkeypatch.setitem(PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{pager.server_port}/v2/enqueue")
    pager.url_file.write_text("pagerduty://routing@api?image=no")
    return Paging(cluster, pager)


def test_the_end_of_an_incident_resolves_its_alerts_even_after_a_restart_and_good_news_opens_none(
    paging, wait_for
):
    paging.save(incident("theirs", (1, "RepairFailed"), labels={"team": "other"}))
    replaced = paging.save(incident("a", (1, "ReplaceRequested")))
    paging.save(incident("b", (2, "RepairFailed")))
    with paging.running():
        wait_for(lambda: len(paging.sent) == 2, "both alerts")
    of_a, of_b = paging.open_alerts
    assert "Replacing node/a" in paging.pager.messages[0]["payload"]["summary"]

    paging.save(closed(noted(replaced, 50, "NodeReplaced"), "Replaced"))
    with paging.running():
        wait_for(lambda: paging.open_alerts == [of_b], "one alert to be resolved")
    assert paging.sent == [("trigger", of_a), ("trigger", of_b), ("resolve", of_a)]


def test_an_alert_is_resolved_even_if_the_answer_to_its_trigger_was_lost(paging, wait_for):
    failed, paging.pager.status = paging.save(incident("a", (1, "RepairFailed"))), 504
    with paging.running():
        wait_for(lambda: paging.pager.tries, "a try")
    (key,), paging.pager.status = paging.open_alerts, 200
    paging.save(closed(failed, "Dismissed"))
    with paging.running():
        wait_for(lambda: not paging.open_alerts, "the alert to be resolved")
    assert paging.sent == [("resolve", key)]


def test_a_new_leader_resolves_nothing_before_it_has_read_all_incidents(cluster, paging, wait_for):
    paging.save(incident("unread", (1, "RepairFailed")))
    with paging.running():
        wait_for(lambda: paging.sent, "the alert")
    partly_read = records.cache_of(cluster.client, NodeIncident)
    with paging.running(partly_read):
        for number, name in enumerate("ab", 2):  # a resolve would come between these two
            partly_read.fetch(paging.save(incident(name, (number, "RepairFailed"))).name)
            paging.notifier.wake()
            wait_for(lambda number=number: len(paging.sent) >= number, "the next alert")
    assert [action for action, _ in paging.sent] == ["trigger"] * 3


def test_a_record_that_cannot_be_read_resolves_nothing():
    budget = BLANK.replace(
        status=BLANK.status.replace(breaker=Breaker(state="Open")).noted(at(1), "BreakerOpened", "")
    )
    assert not alerts.over(opened_by([], budget), [], BLANK.replace(unreadable="why"))
    spec = {"app": {"namespace": "argocd", "name": "shop", "uid": "u"}}
    status = {"phase": "Paused", "mode": "Observed", "openedAt": START}
    raw = {"metadata": {"name": "shop-1", "uid": "1"}, "spec": spec, "status": status}
    paused = noted(AppIncident.read(raw), 1, "AppPaused")
    assert not alerts.over(opened_by([paused]), [AppIncident.read(raw | {"status": {"phase": "New"}})], BLANK)


@pytest.mark.parametrize("event", ["NodeRecovered", "NodeReplaced", "OutageEnded", "BreakerClosed"])
def test_good_news_needs_no_alert(event):
    (news,) = due(EVERY_EVENT, [incident("a", (1, event))], BLANK)
    assert not alerts.needs_alert(news, BLANK)


def test_nor_does_trouble_that_is_over_before_it_can_be_sent():
    record = incident("a", (1, "RepairFailed"))
    news = due(EVERY_EVENT, [record, closed(record, "Dismissed")], BLANK)
    assert [alerts.needs_alert(each, BLANK) for each in news] == [True, False]


def test_the_alert_of_a_digest_is_resolved_when_all_that_it_told_of_is_over():
    first, second = incident("a", (1, "RepairFailed")), incident("b", (1, "RepairFailed"))
    delivery = opened_by([first, second])
    assert alerts.over(delivery, [closed(first, "Dismissed"), second], BLANK) == []
    assert alerts.over(delivery, [closed(first, "Dismissed")], BLANK) == [*delivery.alerts]


def test_an_approval_resolves_the_alert_that_asked_for_it():
    record = changed(incident("a", (1, "AwaitingApproval")), told=("AwaitingApproval/Replace/then",))
    approved = record.replace(spec=record.spec.replace(approvals=(Approval(action="Replace", at=at(2)),)))
    assert [len(alerts.over(opened_by([record]), [each], BLANK)) for each in (record, approved)] == [0, 1]


@pytest.mark.parametrize(("phase", "resolved"), [("Dismissed", 0), ("Gone", 0), ("Recovered", 1)])
def test_the_alert_about_a_machine_that_is_off_outlasts_a_dismissal(phase, resolved):
    record = incident("a", (1, "MachineLeftOff"))
    assert len(alerts.over(opened_by([record]), [closed(record, phase)], BLANK)) == resolved
    later = closed(incident("a-2"), phase).replace(spec=record.spec.replace(number=2))
    assert len(alerts.over(opened_by([record]), [later, closed(record, "Dismissed")], BLANK)) == resolved


@pytest.mark.parametrize(
    "account",
    [
        BLANK.status.replace(breaker=Breaker(state="Open")).noted(at(1), "BreakerOpened", ""),
        BLANK.status.replace(outages=(Outage(group="zone/a", since=at(1)),)).noted(at(1), "OutageBegan", ""),
        pools.record_failure(pools.record_failure(BLANK.status, "web", "a", at(1)), "web", "b", at(1)),
    ],
)
def test_an_alert_about_the_cluster_lasts_as_long_as_its_hold(account):
    budget = BLANK.replace(status=account)
    delivery = opened_by([], budget)
    assert [len(alerts.over(delivery, [], each)) for each in (budget, BLANK)] == [0, 1]


def test_a_huge_digest_is_left_to_a_person_and_does_not_push_out_other_alerts():
    delivery = opened_by([incident("a", (1, "RepairFailed"))])
    crowd = [incident(f"n{index}", (2, "RepairFailed")) for index in range(alerts.MAX_CAUSES)]
    assert alerts.with_opened(delivery, due(EVERY_EVENT, crowd, BLANK)) == delivery
