"""Says what a replay takes for granted, and which parts of the config it cannot try."""

from collections.abc import Collection, Iterator, Sequence

from autoheal.config.model import Config
from autoheal.config.nodes import Nodes
from autoheal.durations import format_duration
from autoheal.wording import some


def general(configs: Sequence[Config]) -> Iterator[str]:
    """Say what holds for any source of data, in one run or in all that are compared."""
    soon = sorted({policy.stable_after for each in configs for policy in each.nodes.policies})
    within = format_duration(soon[0]) if len(soon) == 1 else "stableAfter"
    yield "Saved time is an upper bound. It assumes that the first step cures the node."
    yield f"A step is likely needless if the node came back anyway within {within}."
    yield "A real reboot can cure a node, so there may be fewer replacements."
    yield "Every step can be done, takes no time, and no pod or local data blocks it."
    yield from dict.fromkeys(sentence for each in configs for sentence in _not_tried(each))


def _not_tried(config: Config) -> Iterator[str]:
    if config.nodes.all_gates:
        yield "All gates count as open."
    variants = [each for policy in config.nodes.policies for each in policy.variants]
    if any(each.drain_after is not None for each in variants):
        yield "A node whose kubelet is silent is not drained."
    if any(each.let_jobs_finish for each in variants):
        yield "No drain waits for a pod, despite letJobsFinish."
    if config.nodes.job_templates:
        yield "Each Job ends at once. No fix cures a node, and every test passes."
    if any(each.repeat_limit.repairs for each in variants):
        yield "A quarantine ends with its fault, and the count goes on. Each machine is counted once."
        yield "repeatLimit also counts repairs from before a replacement, so there may be fewer quarantines."
    if any(each.require_approval for each in variants):
        yield "Each approval counts as given at once."
    if config.apps.enabled:
        yield "App heals spend nothing from the budget."
    if not (config.enabled and config.nodes.enabled):
        yield "Repair counts as switched on, although the config has enabled: false."


def selector_keys(config: Nodes) -> set[str]:
    """Return the labels that the config selects nodes by."""
    selectors = (config.selector, *(each.selector for each in config.overrides))
    return {term.key for selector in selectors for term in selector.terms}


def unknown_labels(config: Nodes, known: Collection[str]) -> Iterator[str]:
    if unknown := sorted(selector_keys(config).difference(known)):
        yield f"The config selects nodes by {some(unknown, 3)}, but no node has such a label in this data."
