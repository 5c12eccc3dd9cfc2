"""Finds the traits that failing nodes have more often than chance explains.

Each trait gets Fisher's exact test. Its score is that p-value divided by the share of the nodes that have it,
so a label with 200 values gets no more tries than one with two. A score is a lead only if, with failures at
random, any trait at all would score as well in at most FALSE_LEADS of the cases. That chance is bounded by
adding up the exact chance of each trait, which holds however the traits go together.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import timedelta
from math import exp, inf, lgamma, log, log1p
from typing import NamedTuple

FALSE_LEADS = 0.04
RECENT = timedelta(hours=24)  # a failure counts for this long
FEWEST_FAILED = 2  # one node shares nothing
MOST_LEADS = 3
NEARLY_THE_SAME = 0.75  # of the nodes that have either of two traits, this share has both
_ROUNDING = 1e-9


class Trait(NamedTuple):
    name: str
    value: str


class Comparison(NamedTuple):
    """The nodes of which some kinds of traits are known, and those of them that have each trait."""

    nodes: Set[str]
    holders: Mapping[Trait, Iterable[str]]


class Lead(NamedTuple):
    traits: tuple[Trait, ...]  # exactly the same nodes have each of them
    nodes: frozenset[str]
    failed: int
    others_failed: int
    others_of: int


class _Group(NamedTuple):
    traits: tuple[Trait, ...]
    nodes: frozenset[str]
    among: frozenset[str]


class _Shape(NamedTuple):
    """All that a trait's chances depend on."""

    nodes: int
    failed: int
    holders: int


def find(comparisons: Iterable[Comparison], failed: Set[str]) -> list[Lead]:
    """Return the leads, the strongest first.

    The nodes of a lead are left out before the next is sought, or a rack would bring its zone along.
    """
    groups, found = _merged(comparisons), list[_Group]()
    explained: frozenset[str] = frozenset()
    while len(found) < MOST_LEADS and (ranked := _beyond_chance(groups, failed, explained)):
        best = ranked[0].nodes
        # The counts can hardly tell such traits apart, and one of them may be only an effect of the failure.
        found += [it for it in ranked if len(it.nodes & best) >= NEARLY_THE_SAME * len(it.nodes | best)]
        explained |= best
        groups = [each for each in groups if each not in found]
    return [_counted(each, failed) for each in found[:MOST_LEADS]]


def _merged(comparisons: Iterable[Comparison]) -> list[_Group]:
    traits: dict[tuple[frozenset[str], frozenset[str]], list[Trait]] = defaultdict(list)
    for comparison in comparisons:
        among = frozenset(comparison.nodes)
        for trait, holders in comparison.holders.items():
            if FEWEST_FAILED <= len(nodes := frozenset(holders)) < len(among):
                traits[nodes, among].append(trait)
    return [_Group(tuple(same), nodes, among) for (nodes, among), same in traits.items()]


def _beyond_chance(groups: Sequence[_Group], failed: Set[str], left_out: frozenset[str]) -> list[_Group]:
    failed = failed - left_out
    totals = {among: (len(among - left_out), len(among & failed)) for among in {it.among for it in groups}}
    shapes = [_Shape(*totals[it.among], len(it.nodes) - len(it.nodes & left_out)) for it in groups]
    tried = Counter(shapes)
    scores = {shape: _log_scores(shape) for shape in tried}

    def chance_of_any(score: float) -> float:
        reached = ((shape, bisect_right(scores[shape], score + _ROUNDING)) for shape in tried)
        return sum(
            tried[shape] * exp(scores[shape][count - 1]) * shape.holders / shape.nodes
            for shape, count in reached
            if count
        )

    scored = sorted(
        (scores[shape][min(shape.failed, shape.holders) - hits], index)
        for index, (group, shape) in enumerate(zip(groups, shapes, strict=True))
        if (hits := len(group.nodes & failed)) >= FEWEST_FAILED
        and hits * shape.nodes > shape.failed * shape.holders
    )
    passing = bisect_right(scored, FALSE_LEADS, key=lambda each: chance_of_any(each[0]))
    return [groups[index] for _, index in scored[:passing]]


def _log_scores(shape: _Shape) -> list[float]:
    """List the score of each count of failed holders that could be a lead, from the highest count down.

    They are logarithms, because the chance of a large outage is too small for a float.
    """
    nodes, failed, holders = shape
    fewest = max(FEWEST_FAILED, failed * holders // max(nodes, 1) + 1)
    scores, tail = [], -inf
    for hits in range(min(failed, holders), fewest - 1, -1):
        exactly = _log_choose(holders, hits) + _log_choose(nodes - holders, failed - hits)
        tail = max(tail, exactly) + log1p(exp(-abs(tail - exactly)))
        scores.append(tail - _log_choose(nodes, failed) - log(holders / nodes))
    return scores


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def _counted(group: _Group, failed: Set[str]) -> Lead:
    others = group.among - group.nodes
    return Lead(group.traits, group.nodes, len(group.nodes & failed), len(others & failed), len(others))
