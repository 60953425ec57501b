"""Which tracts, measures and nodes a question is about."""

from collections.abc import Iterable, Sequence

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.tensors import MEASURES
from neurosru.profiles import Measure
from neurosru.study.exclusions import read_exclusions
from neurosru.study.question import Question
from neurosru.tables.subjects import find_column
from neurosru.text import listing, series


def needed_tracts(question: Question) -> tuple[str, ...]:
    """The input's tracts that must be read to answer the question and to check its names; empty for all."""
    sides = question.sides
    names = [name for pair in sides.values() for name in pair] or list(question.tracts)
    if names:
        excluded = (exclusion.tract for exclusion in read_exclusions(question.exclude))
        names += [name for name in excluded if name and not find_column([*sides, *names], [name])]
    return tuple(dict.fromkeys(names))


def named(name: str, available: Sequence[str], option: str, noun: str) -> str:
    """The one of ``available`` that ``name`` spells, whatever its case and punctuation."""
    found = name if name in available else find_column(available, [str(name)])
    if found is None:
        raise InputError(f"{option} names the {noun} {name!r}, which is not among {listing(available, 30)}.")
    return found


def _chosen(names: Iterable[str], available: Sequence[str], option: str, noun: str) -> list[str]:
    asked = {named(name, available, option, noun) for name in names}
    return [name for name in available if name in asked]


def chosen_tracts(asked: Sequence[str], available: Sequence[str]) -> list[str]:
    """In the input's order."""
    return _chosen(asked or available, available, "`tracts`", "tract")


def chosen_measures(asked: Sequence[str], available: Sequence[Measure]) -> tuple[Measure, ...]:
    """Those asked for; else the default ones; else all."""
    names = [measure.name for measure in available]
    defaults = [measure.name for measure in available if measure.default]
    chosen = _chosen(asked or defaults or names, names, "`measures`", "measure")
    return tuple(measure for measure in available if measure.name in chosen)


def covers_tensors(chosen: Sequence[Measure], available: Sequence[Measure]) -> bool:
    """Whether all default measures of the tensor are chosen. Otherwise testing it would test the others."""
    return all(measure in chosen for measure in available if measure.default and measure.name in MEASURES)


def untested_note(chosen: Sequence[Measure], available: Sequence[Measure], lost_tensors: bool) -> list[str]:
    others = [measure.name for measure in available if measure not in chosen]
    if not others:
        return []
    tensors = " Whole tensors are tested only beside all of their measures." if lost_tensors else ""
    return [f"Not tested: {series(others, 20)}. To add any, name it with the others in `measures`.{tensors}"]


def nodes_within(node_range: tuple[int, int] | None, nodes: np.ndarray) -> np.ndarray:
    if node_range is None:
        return np.ones(len(nodes), bool)
    return (nodes >= node_range[0]) & (nodes <= node_range[1])
