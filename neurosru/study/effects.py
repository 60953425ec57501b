"""The tables of where and how much: nodes, stretches and each tract's summary."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurosru.files import Arrays
from neurosru.results.data import ALPHA
from neurosru.stats.estimates import estimate
from neurosru.stats.stretches import innermost, stretch_bounds, stretch_means
from neurosru.study.outcomes import Outcome


def _table(pieces: Sequence[Arrays], leading: str) -> pd.DataFrame:
    """The pieces' columns end to end. A column that some lack is NaN there."""
    names = dict.fromkeys([*leading.split(), *(name for piece in pieces for name in piece)])
    blanks = [np.full(len(piece["effect"]), np.nan) for piece in pieces]
    return pd.DataFrame(
        {
            name: np.concatenate(
                [piece.get(name, blank) for piece, blank in zip(pieces, blanks, strict=True)]
            )
            for name in names
        }
    )


def _rows(outcome: Outcome, values: np.ndarray, labels: Arrays, p_fwer: np.ndarray) -> Arrays:
    """A row for each contrast and each of the ``(scans, columns)`` values, which ``labels`` describe."""
    design = outcome.plan.design
    contrasts = np.array([[contrast.name] for contrast in design.term.contrasts], dtype=object)
    columns = estimate(values, design) | labels
    columns |= {"tract": np.array(outcome.plan.name, dtype=object), "contrast": contrasts, "p_fwer": p_fwer}
    return {name: np.broadcast_to(column, p_fwer.shape).ravel() for name, column in columns.items()}


def _nodes(outcome: Outcome, measures: np.ndarray) -> Arrays:
    tract, p_fwer = outcome.plan.tract, outcome.located.nodes
    values = np.stack([tract.values[name] for name in measures], axis=-1).reshape(len(tract.subjects), -1)
    labels = {"node": tract.nodes.repeat(len(measures)), "measure": np.tile(measures, len(tract.nodes))}
    if tract.anatomy is not None:
        labels |= dict(zip("xyz", tract.anatomy.centres.repeat(len(measures), axis=0).T, strict=True))
    return _rows(outcome, values, labels, p_fwer.mT.reshape(len(p_fwer), -1))


def _summary(outcome: Outcome, measures: np.ndarray) -> Arrays:
    values = np.column_stack([outcome.plan.tract.values[name].mean(axis=1) for name in measures])
    return _rows(outcome, values, {"measure": measures}, outcome.located.summary[..., 0])


def _stretches(outcome: Outcome, measures: np.ndarray) -> Arrays:
    """The significant ones that hold no smaller significant one."""
    tract, p_fwer = outcome.plan.tract, outcome.located.stretches
    bounds, listed = stretch_bounds(len(tract.nodes)), p_fwer <= ALPHA
    for family in listed.reshape(-1, len(bounds)):
        family[np.flatnonzero(family)] = innermost(bounds[family])
    measure, stretch = np.nonzero(listed.any(axis=0))
    order = np.lexsort((bounds[stretch, 0], measure))
    measure, stretch = measure[order], stretch[order]
    values = [
        stretch_means(tract.values[name], bounds[stretch[measure == k]]) for k, name in enumerate(measures)
    ]
    first, last = tract.nodes[bounds[stretch] - [0, 1]].T
    labels = {"measure": measures[measure], "first": first, "last": last}
    rows = _rows(outcome, np.hstack(values), labels, p_fwer[:, measure, stretch])
    return {name: column[listed[:, measure, stretch].ravel()] for name, column in rows.items()}


def effect_tables(outcomes: Sequence[Outcome], names: Sequence[str]) -> dict[str, pd.DataFrame]:
    """``nodes``, ``stretches`` and ``summary`` for the measures of these names."""
    measures = np.array(names, dtype=object)
    layouts = {
        "nodes": (_nodes, "tract node measure effect p_fwer contrast"),
        "stretches": (_stretches, "tract measure contrast first last effect p_fwer"),
        "summary": (_summary, "tract measure contrast difference effect p_fwer"),
    }
    return {
        name: _table([rows(outcome, measures) for outcome in outcomes], leading)
        for name, (rows, leading) in layouts.items()
    }
