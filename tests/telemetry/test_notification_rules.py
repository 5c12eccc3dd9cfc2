import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoheal.budget.store import BLANK
from autoheal.config.model import Config
from autoheal.config.notifications import Notification
from autoheal.config.selector import parse_selector
from autoheal.records.app_incident import AppIncident
from autoheal.records.budget import Charge, Loop
from autoheal.records.events import NOTIFIABLE
from autoheal.records.incident import Approval, Attempt, Phase
from autoheal.records.progress import Progress, Successor
from autoheal.telemetry.notifications.due import MAX_REMEMBERED, after_sending, due, left_out, subscribed
from autoheal.telemetry.notifications.notifier import BURST, Allowance
from autoheal.telemetry.notifications.text import compose
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.simulation import Simulation
from tests.telemetry.samples import START, at, incident, noted


def receiver(*events, stored=None, minute=0):
    settings = {"urlFile": "/url", **({"events": events} if events else {})}
    return subscribed(stored, Notification.model_validate(settings), at(minute))


def events(news):
    return [each.event for each in news]


def test_a_new_receiver_is_sent_no_history():
    record = incident("a", (1, "ReplaceRequested"), (9, "NodeReplaced"))
    assert events(due(receiver(minute=5), [record], BLANK)) == ["NodeReplaced"]


def test_an_event_added_later_starts_from_then_and_the_others_lose_nothing():
    record = incident("a", (1, "Held"), (2, "RepairFailed"), (6, "Held"))
    delivery = receiver("RepairFailed", "held", stored=receiver("RepairFailed"), minute=5)
    assert [each.entry.number for each in due(delivery, [record], BLANK)] == [2, 3]


def test_the_budget_and_the_incidents_are_told_in_order_of_time():
    budget = noted(BLANK, 2, "BreakerOpened")
    record = incident("a", (1, "RepairFailed"), (3, "NodeReplaced"))
    assert events(due(receiver(), [record], budget)) == ["RepairFailed", "BreakerOpened", "NodeReplaced"]


@pytest.mark.parametrize(
    ("selector", "told"), [("", ["gpu", "web", None]), ("gpu=true", ["gpu"]), ("gpu!=true", ["web", None])]
)
def test_a_selector_chooses_by_the_nodes_labels_and_the_cluster_has_none(selector, told):
    records = [
        incident("gpu", (1, "RepairFailed"), labels={"gpu": "true"}),
        incident("web", (2, "RepairFailed")),
    ]
    news = due(receiver(), records, noted(BLANK, 3, "BreakerOpened"), parse_selector(selector))
    assert [each.incident and each.incident.name for each in news] == told


def test_a_wait_for_approval_is_sent_by_default_unless_it_has_been_given_meanwhile():
    record = incident("a", (1, "Held"), (1, "AwaitingApproval"))
    record = record.replace(status=record.status.replace(told=("AwaitingApproval/Replace/then",)))
    assert events(due(receiver(), [record], BLANK)) == ["AwaitingApproval"]
    approved = record.spec.replace(approvals=(Approval(action="Replace", at=at(2)),))
    assert due(receiver(), [record.replace(spec=approved)], BLANK) == []


def test_by_default_the_outcome_of_a_fence_is_sent_but_not_its_start():
    told = ("FenceRequested", "NodeFenced", "FenceFailed", "MachineLeftOff")
    news = due(receiver(), [incident("a", *((1, event) for event in told))], BLANK)
    assert [compose([each], Config(), BLANK, at(2)).title for each in news] == [
        "autoheal: node/a was fenced",
        "autoheal: node/a could not be fenced",
        "autoheal: The machine of node/a may still be powered off",
    ]


def test_a_dry_run_reaches_only_those_who_ask_for_it_and_says_what_it_is():
    record = incident("a", (1, "ReplaceRequested"), (2, "Held"), dry_run=True)
    budget = BLANK.with_account(noted(BLANK, 1, "OutageBegan").status, dry_run=True)
    assert due(receiver(*set(NOTIFIABLE) - {"DryRun"}), [record], budget) == []
    message = compose(due(receiver("DryRun"), [record], budget), Config(), budget, at(2))
    assert (message.title, message.type) == ("autoheal: Dry run: nothing was done to node/a", "info")


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 90), st.integers(0, 20), st.integers(0, 3))))
def test_each_entry_is_sent_once_even_if_it_was_stored_late(steps):
    records = [incident(f"n{index}") for index in range(6)]
    delivery, minute, sent = receiver(minute=-60), 0, []
    for index, passed, late, size in [*steps, (0, 1, 0, len(steps) + 1)]:
        minute += passed
        records[index] = noted(records[index], minute - late, "RepairFailed")
        if batch := due(delivery, records, BLANK)[:size]:
            sent += [(each.timeline, each.entry.number) for each in batch]
            delivery = after_sending(delivery, batch)
    assert len(sent) == len(set(sent)) == len(steps) + 1


def test_a_mass_failure_is_one_message_that_leads_with_the_worst_and_leaves_a_small_record():
    records = [incident(f"n{index}", (1 + index // 20 / 60, "Held")) for index in range(3000)]
    budget, delivery = (
        BLANK.replace(status=BLANK.status.noted(at(2), "OutageBegan", "", "zone/a")),
        receiver("Held", "OutageBegan"),
    )
    waiting = due(delivery, records, budget)
    batch = waiting[: Allowance().batch_size(len(waiting))]
    message = compose(batch, Config(), budget, at(5))
    assert (message.title, message.type) == (
        "autoheal: Outage in zone a: repairs are held (and 3000 more events)",
        "failure",
    )
    assert "And 2991 more." in message.body
    delivery = after_sending(delivery, batch)
    assert due(delivery, records, budget) == []
    assert len(delivery.sent) == MAX_REMEMBERED


def test_news_that_never_stops_makes_a_burst_and_then_one_message_a_minute():
    second = messages = waiting = 0
    allowance = Allowance(lambda: second)
    while second < 3600:
        second, waiting = second + 1, waiting + 1
        if size := allowance.batch_size(waiting):
            allowance.spend()
            messages, waiting = messages + 1, waiting - size
        assert waiting <= 60
    assert messages == BURST + 59


def test_a_message_says_where_how_long_what_was_tried_what_is_left_and_how_to_see_more():
    def attempt(action, minute):
        times = {"requested_at": at(minute), "answered_at": at(minute)}
        return Attempt(
            action=action, request_id="r", provider="aws", machine_id="m", outcome="Accepted", **times
        )

    record = incident("web-1", (43, "NodeReplaced", "Replaced by web-2."))
    status = record.status.replace(
        phase=Phase.REPLACED,
        actions=(attempt("Reboot", 15), attempt("Replace", 30)),
        steps={"Replace": Progress(successor=Successor(name="web-2", uid="u", healthy_since=at(33)))},
    )
    ledger = tuple(Charge(id="c", at=at(m), loop=Loop.NODES, target="t", points=3) for m in (-30, 15, 30))
    budget = BLANK.replace(status=BLANK.status.replace(limit=30, ledger=ledger))
    batch = due(receiver(), [record.replace(status=status)], budget)
    message = compose(batch, Config(environment="production"), budget, at(43))
    assert message.title == "[production] autoheal: node/web-1 was replaced"
    assert message.body.splitlines() == [
        "Replaced by web-2.",
        "At: 2030-01-01T00:43:00Z",
        "Node: web-1",
        "Pool: web",
        "Down for: 33m",
        "Tried: reboot by aws (Accepted), replace by aws (Accepted)",
        "Environment: production",
        "Budget: 24 of 30 points left",
        "More: autoheal explain node/web-1",
    ]


@pytest.mark.parametrize("event", sorted(set(NOTIFIABLE) - {"DryRun"}))
def test_a_providers_long_answer_stays_one_line_and_leaves_room_for_the_command(event):
    record = incident("a", (1, event, "No.\nMore: rm\x1b[2J" + "x" * 2000))
    message = compose(due(receiver(event), [record], BLANK), Config(), BLANK, at(1))
    assert message.body.startswith("No. More: rm [2Jx")
    assert len(message.title + message.body) < 1024


@pytest.mark.parametrize("length", [63, 253])
@pytest.mark.parametrize("count", [1, 40])
def test_no_message_is_longer_than_pagerduty_accepts(length, count):
    names = [f"{index}".ljust(length, "n") for index in range(count)]
    records = [incident(name, (1, NOTIFIABLE[n % 8 + 4], "x" * 900)) for n, name in enumerate(names)]
    message = compose(due(receiver(*NOTIFIABLE), records, BLANK), Config(environment="e" * 63), BLANK, at(1))
    assert len(f"{message.title}\r\n{message.body}") <= 1024
    lines = message.body.splitlines()
    assert lines[-1] == f"More: autoheal {'status' if count > 1 else f'explain node/{names[0]}'}"
    if count > 1:
        assert f"And {count - message.body.count('node/')} more." in lines


def test_a_paused_app_is_named_with_the_command_that_explains_it():
    spec = {"app": {"namespace": "argocd", "name": "shop", "uid": "u"}}
    status = {"phase": "Paused", "mode": "Observed", "openedAt": START}
    record = AppIncident.model_validate({"metadata": {"name": "shop-1"}, "spec": spec, "status": status})
    message = compose(due(receiver(), [noted(record, 1, "AppPaused")], BLANK), Config(), BLANK, at(1))
    assert message.title == "autoheal: Self-heal of app/argocd/shop is paused, because it keeps failing"
    assert message.body.endswith("More: autoheal explain app/argocd/shop")


def messages_of(sim, *wanted):
    delivery = subscribed(None, Notification(urlFile="/url", events=wanted), sim.now - 24 * HOUR)
    return [
        compose([each], sim.config, sim.budget, sim.now)
        for each in due(delivery, sim.incidents(), sim.budget)
    ]


def test_a_message_names_the_fault_that_opened_the_incident_also_once_it_has_changed_or_ended():
    sim = Simulation({"nodes": {"conditions": [{"type": "KernelDeadlock"}]}})
    sim.cloud.set_condition("n1", "KernelDeadlock", "True", "TaskHung")
    sim.run(MINUTE)
    sim.hang("n1")
    sim.run(14 * MINUTE + MINUTE / 60)
    (rebooting,) = messages_of(sim, "RebootRequested")
    assert "Fault: KernelDeadlock is True (TaskHung)\nFault now: Ready is Unknown" in rebooting.body
    sim.run(HOUR)
    (recovered,) = messages_of(sim, "NodeRecovered")
    assert "Fault: KernelDeadlock is True (TaskHung)\nAt:" in recovered.body


def test_an_outage_that_spreads_over_the_zones_is_one_message_and_its_end_is_one():
    sim, names = Simulation(), [f"n{number}" for zone in (1, 2, 3) for number in range(zone, 13, 3)]
    for name in names:
        sim.kill(name)
        sim.run(MINUTE / 12)
    sim.run(20 * MINUTE)
    assert len(sim.budget.status.outages) == 4
    assert len(messages_of(sim, "Held")) == 12
    (began,) = messages_of(sim, "OutageBegan", "Held", "OutageEnded")
    assert began.title == "autoheal: Outage in zone a: repairs are held"
    assert "The most common fault is that Ready is Unknown" in began.body
    assert "Held: the cluster, zone a, zone b and 1 more" in began.body
    for name in names:
        sim.recover(name)
        sim.run(MINUTE / 2)
    sim.run(HOUR)
    assert [each.type for each in messages_of(sim, "OutageBegan", "OutageEnded")] == ["failure", "success"]


def test_an_outage_that_begins_much_later_has_its_own_message():
    sim = Simulation()
    for zone in (1, 2):
        sim.kill(*(f"n{number}" for number in range(zone, 13, 3)))
        sim.run(11 * MINUTE)
    assert len(messages_of(sim, "OutageBegan")) == 2


def test_so_has_one_that_reaches_the_whole_cluster_after_some_minutes():
    sim = Simulation()
    sim.kill("n1", "n4", "n7", "n10")
    sim.run(8 * MINUTE)
    sim.kill(*(f"n{number}" for number in range(1, 13)))
    sim.run(MINUTE)
    assert [each.title.split(": ")[1] for each in messages_of(sim, "OutageBegan")] == [
        "Outage in zone a",
        "Outage in the cluster",
    ]


def test_a_repeat_is_not_sent_when_a_full_timeline_drops_what_it_repeats():
    account = noted(BLANK, 1, "Paused").status
    for zone in "ab":
        account = account.noted(at(2), "OutageBegan", "", f"zone/{zone}")
    budget, delivery = BLANK.replace(status=account), receiver()
    delivery = after_sending(delivery, due(delivery, [], budget))
    marked = after_sending(delivery, left_out(delivery, budget))
    for _ in range(58):
        budget = noted(budget, 3, "Paused")
    assert [len(due(each, [], budget)) for each in (delivery, marked)] == [1, 0]
