"""Adapts the text of `autoheal explain` to the page's panel."""

import re
from dataclasses import replace

from autoheal.diagnosis.advice import advise, with_flags
from autoheal.diagnosis.explain import Explanation, explain
from autoheal.diagnosis.leads import recorded_changes
from autoheal.diagnosis.node import NodeExplanation
from autoheal.diagnosis.page.controller import keeps_deadlines, records_are_old
from autoheal.diagnosis.snapshot import Snapshot
from autoheal.diagnosis.text.commands import flagged_sections
from autoheal.diagnosis.text.explain import explanation_text
from autoheal.diagnosis.text.sections import Command, Row, Section
from autoheal.diagnosis.views import Advice, Incident, state_of
from autoheal.errors import Failure
from autoheal.kube.client import Client, Json
from autoheal.leads.statistics import RECENT
from autoheal.records.incident import NodeIncident
from autoheal.records.targets import Target

_TERMINAL_HINT = re.compile(r" \([^()]*-o json[^()]*\)")  # follows a list that was cut short
_REPAIR = re.compile(r"\bautoheal (repair|approve) ")


def explanation_of(client: Client, snapshot: Snapshot, target: Target, incident: str) -> list[Json]:
    """Explain one incident, or with none named, the target as it is now.

    Each section also has `staleRows`, which the page shows once its data is old,
    and `commands`, which get a Copy button.
    """
    chosen = _find(snapshot, target, incident) if incident else None
    explained = explain(client, _without_others(snapshot, chosen) if chosen else snapshot, target)
    explained = _for_panel(explained)
    if chosen and not chosen.is_open:
        live = stale = _of_the_past(explained, chosen, snapshot)
    else:
        trusted = explained if keeps_deadlines(snapshot, str(target)) else _without_deadlines(explained)
        stale = explanation_text(_without_repairs(_without_deadlines(explained)))
        live = stale if records_are_old(snapshot, str(target)) else explanation_text(trusted)
    as_json = advise("shows the whole list", "autoheal", "explain", str(target), "-o", "json")
    as_json = with_flags(as_json, client.flags)
    live, stale = (flagged_sections(_without_hints(each, as_json), client.flags) for each in (live, stale))
    stale_rows = {each.title: each.rows for each in stale}
    return [
        {
            "title": each.title,
            "rows": each.rows,
            "header": each.header,
            "staleRows": stale_rows.get(each.title, ()),
            "commands": [row.command for row in each.rows if isinstance(row, Command)],
        }
        for each in live
    ]


def _find(snapshot: Snapshot, target: Target, name: str) -> Incident:
    for each in snapshot.incidents:
        if (each.name, each.target) == (name, str(target)):
            return each
    if target.kind == "app" and any(each.source == "AppIncidents" for each in snapshot.unread):
        raise Failure(f"The incident {name} cannot be shown, because the AppIncidents could not be read.")
    raise Failure(
        f"This cluster has no incident {name} of {target}. "
        "Closed incidents are deleted after the time that `retention` sets."
    )


def _without_others(snapshot: Snapshot, chosen: Incident) -> Snapshot:
    """Leave out the target's other incidents, so that the headline is about the chosen one.

    Closed ones stay beside an open one, which comes first anyway: they may have the change that led to it.
    """

    def stays(each: Incident) -> bool:
        return each is chosen or each.target != chosen.target or (chosen.is_open and not each.is_open)

    return replace(
        snapshot,
        node_incidents=tuple(filter(stays, snapshot.node_incidents)),
        app_incidents=tuple(filter(stays, snapshot.app_incidents)),
    )


def _for_panel(explained: Explanation) -> Explanation:
    """Leave out what the page shows by itself: the warnings, and the list of other incidents."""
    shown = [each for each in explained.incidents if not each.closed_at] or explained.incidents[:1]
    return explained.replace(warnings=(), incidents=tuple(shown))


def _of_the_past(explained: Explanation, incident: Incident, snapshot: Snapshot) -> list[Section]:
    """Keep only the sections that come from this closed incident. The others describe the present."""
    present = explained.replace(incidents=())
    if isinstance(explained, NodeExplanation) and isinstance(incident, NodeIncident):
        present = present.replace(apps=(), leads=(), changes=())
        counts_for_leads = snapshot.now - (incident.status.closed_at or snapshot.now) < RECENT
        leads, changes = explained.leads if counts_for_leads else (), recorded_changes(snapshot, incident)
        # Its pods are those of that time, but an app's health is not.
        apps = (each.replace(health=each.health and f"{each.health} now") for each in explained.apps)
        explained = explained.replace(apps=tuple(apps), leads=leads, changes=changes)
    titles = {each.title for each in explanation_text(present)}
    headline = Section(explained.target, [(f"This incident is over. {state_of(incident)}",)])
    return [headline, *(each for each in explanation_text(explained) if each.title not in titles)]


def _without_deadlines(explained: Explanation) -> Explanation:
    return explained.replace(
        holds=tuple(each.replace(until=None) for each in explained.holds),
        incidents=tuple(each.replace(next_action_at=None, held_until=None) for each in explained.incidents),
    )


def _without_repairs(explained: Explanation) -> Explanation:
    """Leave out the commands that would take a machine down. On old data, it may have recovered."""
    return explained.replace(
        advice=tuple(each for each in explained.advice if not _REPAIR.search(each.command))
    )


def _without_hints(sections: list[Section], as_json: Advice) -> list[Section]:
    """Replace the terminal's hint at a flag with the whole command, which can be copied."""
    found = []
    for section in sections:
        title = _TERMINAL_HINT.sub("", section.title)
        rows: list[Row] = [
            row if isinstance(row, Command) else tuple(_TERMINAL_HINT.sub("", cell) for cell in row)
            for row in section.rows
        ]
        if (title, rows) != (section.title, list(map(tuple, section.rows))):
            rows.append(Command.of(as_json))
        found.append(Section(title, rows, section.header))
    return found
