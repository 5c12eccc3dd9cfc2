"""Finds the traits that failing nodes have more often than chance explains.

Each trait gets Fisher's exact test. Its score is that p-value divided by the share of the nodes that have it,
so a label with 200 values gets no more tries than one with two. A score is a lead only if, with failures at
random, any trait at all would score as well in at most FALSE_LEADS of the cases. That chance is bounded by
adding up the exact chance of each trait, which holds however the traits go together.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import timedelta
from itertools import chain
from math import exp, inf, lgamma, log, log1p
from typing import NamedTuple

FALSE_LEADS = 0.04
RECENT = timedelta(hours=24)  # a failure counts for this long
FEWEST_FAILED = 2  # one node shares nothing
MOST_LEADS = 3
NEARLY_THE_SAME = 0.75  # of the nodes that have either of two traits, this share has both
_ROUNDING = 1e-9
_size = int.bit_count


class Trait(NamedTuple):
    name: str
    value: str


class Comparison(NamedTuple):
    """The nodes of which some kinds of traits are known, and those of them that have each trait."""

    nodes: Set[str]
    holders: Mapping[Trait, Iterable[str]]
    may_have_lost: Callable[[Trait], Iterable[str]] = lambda trait: ()  # these do not count as lacking it


class Lead(NamedTuple):
    traits: tuple[Trait, ...]  # exactly the same nodes have each of them
    nodes: frozenset[str]
    failed: int
    others_failed: int
    others_of: int


class _Group(NamedTuple):
    traits: tuple[Trait, ...]
    nodes: int  # a bit for each node, because as sets, hundreds of groups would take hundreds of MiB
    among: int


class _Bits:
    """Turns a set of nodes into the bits of a number, and back."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self._places = {node: place for place, node in enumerate(set(nodes))}

    def of(self, nodes: Iterable[str]) -> int:
        data = bytearray(len(self._places) // 8 + 1)
        for place in map(self._places.__getitem__, nodes):
            data[place // 8] |= 1 << place % 8
        return int.from_bytes(data, "little")

    def nodes(self, bits: int) -> frozenset[str]:
        return frozenset(node for node, place in self._places.items() if bits >> place & 1)


class _Shape(NamedTuple):
    """All that a trait's chances depend on."""

    nodes: int
    failed: int
    holders: int


def find(comparisons: Sequence[Comparison], failed: Set[str]) -> list[Lead]:
    """Return the leads, the strongest first.

    The nodes of a lead are left out before the next is sought, or a rack would bring its zone along.
    """
    bits = _Bits(chain(failed, *(each.nodes for each in comparisons)))
    groups, found, failures, explained = _merged(comparisons, bits), list[_Group](), bits.of(failed), 0
    while len(found) < MOST_LEADS and (ranked := _beyond_chance(groups, failures, explained)):
        best = ranked[0].nodes
        # The counts can hardly tell such traits apart, and one of them may be only an effect of the failure.
        found += [it for it in ranked if _size(it.nodes & best) >= NEARLY_THE_SAME * _size(it.nodes | best)]
        explained |= best
        groups = [each for each in groups if each not in found]
    return [_counted(each, failures, bits) for each in found[:MOST_LEADS]]


def _merged(comparisons: Iterable[Comparison], bits: _Bits) -> list[_Group]:
    traits: dict[tuple[int, int], list[Trait]] = defaultdict(list)
    for comparison in comparisons:
        compared = bits.of(comparison.nodes)
        for trait, holders in comparison.holders.items():
            nodes = bits.of(holders)
            among = compared & ~bits.of(comparison.may_have_lost(trait)) | nodes
            if FEWEST_FAILED <= _size(nodes) < _size(among):
                traits[nodes, among].append(trait)
    return [_Group(tuple(same), nodes, among) for (nodes, among), same in traits.items()]


def _beyond_chance(groups: Sequence[_Group], failed: int, left_out: int) -> list[_Group]:
    failed &= ~left_out
    shapes = [
        _Shape(_size(it.among & ~left_out), _size(it.among & failed), _size(it.nodes & ~left_out))
        for it in groups
    ]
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
        if (hits := _size(group.nodes & failed)) >= FEWEST_FAILED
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


def _counted(group: _Group, failed: int, bits: _Bits) -> Lead:
    others = group.among & ~group.nodes
    counts = map(_size, (group.nodes & failed, others & failed, others))
    return Lead(group.traits, bits.nodes(group.nodes), *counts)
