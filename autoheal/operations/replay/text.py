"""Writes the text of `autoheal replay`: one screen, for a reader who does not know autoheal."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise, zip_longest
from math import ceil

from autoheal.diagnosis.text.sections import Row, Section, filled
from autoheal.diagnosis.text.totals import count_steps, held_rows, hours, labelled, totals_rows
from autoheal.durations import format_duration
from autoheal.nodes.steps.ladder import LADDER
from autoheal.operations.replay.report import Comparison, Replay, Scope
from autoheal.records.actions import CALLED_ACTIONS
from autoheal.records.base import show_duration
from autoheal.wording import count

BAR_WIDTH, WORST_NODES = 24, 3
_EDGES = (timedelta(minutes=5), timedelta(hours=2), timedelta(days=1))


def replay_text(replay: Replay) -> list[Section]:
    rows = [*totals_rows(replay, _needless(replay)), *held_rows(replay), *_worst(replay)]
    if not replay.quarantined_nodes and any(each.repeat_limit.repairs for each in replay.policy.policies):
        rows.insert(2, ("Quarantined", "no machine"))
    return filled(
        Section(_title(replay), rows),
        Section("How long the faults lasted", _histogram(replay)),
        _assumptions(replay),
    )


def comparison_text(comparison: Comparison) -> list[Section]:
    runs, key = comparison.runs, next(iter(comparison.runs[0].settings))
    columns = {
        key: [each.settings[key] for each in runs],
        "DRAINS": [str(each.drains) for each in runs],
        "FIXES": [str(each.fixes) for each in runs],
        "FENCES": [str(each.fences) for each in runs],
        "REBOOTS": [str(each.reboots) for each in runs],
        "REPLACEMENTS": [str(each.replacements) for each in runs],
        "QUARANTINED": [str(each.quarantined_nodes) for each in runs],
        "NEEDLESS": [str(each.likely_needless) for each in runs],
        "HELD": [str(sum(bool(it.held) for it in each.incidents)) for each in runs],
        "SAVED AT MOST": [f"{hours(each.node_hours_after_first_step)} h" for each in runs],
    }
    for optional in ("DRAINS", "FIXES", "FENCES", "QUARANTINED"):
        if set(columns[optional]) == {"0"}:
            del columns[optional]
    raised = [
        f"With {each.settings[key]}, {other} is raised to {value}, to keep the steps in order."
        for each in runs
        for other, value in each.settings.items()
        if other != key
    ]
    return [
        Section(_title(comparison), totals_rows(runs[0])[:1]),
        Section("For each value", list(zip(*columns.values(), strict=True)), tuple(columns)),
        _assumptions(comparison, "HELD counts the incidents in which a step was held back.", *raised),
    ]


def _title(scope: Scope) -> str:
    dates = f"from {scope.since:%Y-%m-%d} to {scope.until:%Y-%m-%d}"
    return f"What autoheal would have done for {count(scope.nodes, 'node')}, {dates}"


def _assumptions(scope: Scope, *more: str) -> Section:
    return Section("What these figures assume", [(each,) for each in (*scope.assumptions, *more)])


def _needless(replay: Replay) -> str:
    found = [(it.action, each.node) for each in replay.incidents for it in each.actions if it.likely_needless]
    actions, nodes = Counter(action for action, _ in found), Counter(node for _, node in found)
    steps = ", ".join(count_steps(actions[each], each) for each in CALLED_ACTIONS if actions[each])
    return f"{steps}, for example on {nodes.most_common(1)[0][0]}" if found else ""


def _worst(replay: Replay) -> list[Row]:
    seconds: dict[str, float] = defaultdict(float)
    for spell in replay.each_spell:
        seconds[spell.node] += spell.length.total_seconds()
    faults = Counter(each.node for each in replay.each_spell)
    lines = [
        f"{name}: {_length(timedelta(seconds=seconds[name]))} in {count(faults[name], 'fault')}"
        for name in sorted(seconds, key=lambda each: (-seconds[each], each))[:WORST_NODES]
    ]
    return labelled("Worst nodes", lines)


def _histogram(replay: Replay) -> list[Row]:
    """Count the faults by length. Each wait begins a bar, so the faults that reach a step can be read off."""
    if not replay.each_spell:
        return []
    waits = defaultdict(list)  # a cordon, a drain and a fix may have the same wait
    for step in LADDER:
        if (wait := step.wait(replay.policy)) is not None:
            waits[wait].append(step.action.noun)
    edges = sorted({*_EDGES, *filter(None, waits)})
    # A fault that has not ended has no length yet, so it gets a bar after all the others.
    not_ended = len(edges) + 1
    counts = Counter(bisect_left(edges, it.length) if it.has_ended else not_ended for it in replay.each_spell)
    shown = list(map(format_duration, edges))
    names = [f"up to {shown[0]}", *(f"{low} to {high}" for low, high in pairwise(shown)), f"over {shown[-1]}"]
    names += ["not ended"] if counts[not_ended] else []
    most = max(counts.values())
    rows: list[Row] = []
    for index, (name, low) in enumerate(zip_longest(names, (timedelta(), *edges))):
        bar = "#" * ceil(BAR_WIDTH * counts[index] / most)
        mark = f"<- {', '.join(waits[low])} after {format_duration(low)}" if low in waits else ""
        rows.append((name, str(counts[index]).rjust(len(str(most))), bar, mark))
    return rows


def _length(length: timedelta) -> str:
    return count(round(length / timedelta(days=1)), "day") if length.days >= 3 else show_duration(length)
