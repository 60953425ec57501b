"""Counts and lists of names, for messages and sentences."""

from collections.abc import Iterable


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def series(items: Iterable[str], limit: int | None = None) -> str:
    """``a, b and c``, or ``a, b and 7 more``."""
    names = list(items)
    if limit is not None and len(names) > limit + 1:
        names = [*names[:limit], f"{len(names) - limit} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
