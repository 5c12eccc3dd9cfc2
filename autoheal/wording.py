"""Phrases that messages in several layers share."""

from collections.abc import Sequence


def some(names: Sequence[str], limit: int = 3, separator: str = ", ") -> str:
    """List the first few names, and count the others."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + more


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str]) -> str:
    """List names that may have commas in them."""
    return some(names, separator="; ")
