"""A left and a right tract as one, in which each scan appears once for each side."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.geometry.alignment import align
from neurosru.geometry.spd import expm, logm
from neurosru.geometry.tensors import to_components
from neurosru.profiles import Profiles, Tract
from neurosru.tables.subjects import Subjects

SUFFIXES = ("_hemi-L", "_hemi-R")
"""Of the IDs of a scan's two sides."""

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right", "": ""}
_MIRROR = np.outer([-1, 1, 1], [-1, 1, 1])

_CLEARLY_BETTER = 4
"""One order of the nodes clearly fits where the other leaves this many times its squared misfit..."""

_NOISE = 9
"""...and both misfits are first raised by this many squared standard errors, so that noise is ignored."""


def side_rows(subjects: Subjects, affected: str | None, used: set[str]) -> tuple[Subjects, np.ndarray]:
    """Each row twice, left and then right, with the columns ``side`` and ``relative``.

    ``used`` has the names in the formula. Also returns which of the new rows stand for the mean of both
    sides: where ``relative`` is used, those of people without an affected side.
    """
    made = {"side", "relative"} if affected else {"side"}
    if clash := sorted(made & used & set(subjects.cells)):
        raise InputError(
            f"{subjects.name} has a column {clash[0]!r}, and `sides` adds a factor of that name. Rename the "
            "column."
        )
    cells = {header: np.repeat(column, 2) for header, column in subjects.cells.items()}
    cells["side"] = side = np.tile(np.array(["left", "right"], dtype=object), len(subjects.ids))
    dtypes = {header: dtype for header, dtype in subjects.dtypes.items() if header not in made}
    averaged = np.zeros(len(side), bool)
    if affected is not None:
        own = np.repeat(_affected_sides(subjects, affected), 2)
        cells["relative"] = np.where(side == np.where(own == "", "left", own), "ipsi", "contra").astype(
            object
        )
        averaged = (own == "") & ("relative" in used)
    if averaged.any():
        # A mean of both sides lies halfway between them, and this slope is still left minus right.
        cells["side"] = np.where(averaged, "0", np.where(side == "left", "0.5", "-0.5")).astype(object)
        dtypes["side"] = "number"
    ids = [scan + suffix for scan in subjects.ids for suffix in SUFFIXES]
    return subjects.rebuilt(ids, cells, dtypes), averaged


def _affected_sides(subjects: Subjects, affected: str) -> np.ndarray:
    column = subjects.column(affected, "affected")
    sides = np.array([_SIDES.get(cell.casefold(), "?") for cell in column.cells], dtype=object)
    if (sides == "?").any():
        raise column.refusal(
            sides == "?", ", which is no side. Write left or right, or n/a to take the mean of both sides."
        )
    if not any(sides):
        raise InputError(f"{column.where} is empty. Write each patient's affected side, left or right.")
    return sides


def join_sides(profiles: Profiles, sides: Mapping[str, tuple[str, str]]) -> tuple[Profiles, list[str]]:
    """Profiles of the joined tracts alone, and a sentence on each."""
    tracts, qc, sentences = {}, [], []
    for name, pair in sides.items():
        for side, suffix in zip(pair, SUFFIXES, strict=True):
            rows = profiles.qc[profiles.qc["tract"] == side]
            qc.append(rows.assign(subject=rows["subject"] + suffix, tract=name))
        if not all(side in profiles.tracts for side in pair):
            continue
        left, right = (profiles.tracts[side] for side in pair)
        if len(left.nodes) != len(right.nodes):
            raise InputError(
                f"{pair[0]} has {len(left.nodes)} nodes and {pair[1]} has {len(right.nodes)}, so `sides` "
                "cannot match them. Sample both with one number of nodes."
            )
        right = replace(right, tensors=None if right.tensors is None else right.tensors * _MIRROR)
        backwards = _runs_backwards(left, right, profiles.oriented)
        tracts[name] = _stacked(left, right.subset(nodes=slice(None, None, -1)) if backwards else right)
        mirrored = ", whose tensors were mirrored in the midsagittal plane" if profiles.oriented else ""
        order = " and numbered from its other end" if backwards else ""
        sentences.append(
            f"{name} joins {pair[0]} and {pair[1]}{mirrored}. The right side was matched node by node"
            f"{order}; node numbers and coordinates are the left's."
        )
    return replace(profiles, tracts=tracts, qc=pd.concat(qc, ignore_index=True)), sentences


def _stacked(left: Tract, right: Tract) -> Tract:
    def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
        return None if first is None or second is None else np.concatenate([first, second])

    sides = zip((left, right), SUFFIXES, strict=True)
    return replace(
        left,
        subjects=tuple(scan + suffix for tract, suffix in sides for scan in tract.subjects),
        tensors=both(left.tensors, right.tensors),
        values={name: np.concatenate([values, right.values[name]]) for name, values in left.values.items()},
        acquisition=pd.concat([left.acquisition, right.acquisition], ignore_index=True),
        snapshots=both(left.snapshots, right.snapshots),
    )


def _runs_backwards(left: Tract, mirrored: Tract, oriented: bool) -> bool:
    """Whether node 0 of the right tract, whose tensors are mirrored, is the mirror of the left's last node.

    So it is in tracts that run across the brain and are numbered from left to right. The anatomy tells; else
    the cohort's mean profiles, if they clearly do; else the direction of the tensors.
    """
    if left.anatomy is not None and mirrored.anatomy is not None:
        first, second = (
            tract.centres - tract.centres.mean(axis=0) for tract in (left.anatomy, mirrored.anatomy)
        )
        second = second * [-1, 1, 1]
        return bool((first * second[::-1]).sum() > (first * second).sum())
    forwards, backwards = (_misfit(left, mirrored, step, oriented) + _NOISE for step in (1, -1))
    if max(forwards, backwards) > _CLEARLY_BETTER * min(forwards, backwards):
        return backwards < forwards
    if not oriented or left.tensors is None:
        return False
    return bool(np.nanmean(left.tensors, axis=(0, 1)).diagonal().argmax() == 0)


def _misfit(left: Tract, right: Tract, step: int, oriented: bool) -> float:
    """The mean squared difference between the shapes of two tracts' mean profiles, in standard errors."""

    def shape(tract: Tract) -> tuple[np.ndarray, np.ndarray]:
        features = [values[..., None] for values in tract.values.values()]
        if oriented and tract.tensors is not None:
            features.append(to_components(tract.tensors))
        stacked = np.ma.masked_invalid(np.concatenate(features, axis=-1))
        stacked = stacked - stacked.mean(axis=1, keepdims=True)
        return stacked.mean(axis=0), stacked.var(axis=0).mean(axis=0) / len(stacked)

    (first, first_error), (second, second_error) = shape(left), shape(right)
    return float(np.ma.filled(((first - second[::step]) ** 2 / (first_error + second_error)).mean(), 0))


def with_means(tract: Tract, averaged: np.ndarray) -> Tract:
    """With the mean of both sides in the ``averaged`` rows, which come in adjacent twos."""
    if not averaged.any():
        return tract

    def mean(values: np.ndarray) -> np.ndarray:
        return np.repeat(values.reshape(-1, 2, *values.shape[1:]).mean(axis=1), 2, axis=0)

    values = {name: values.copy() for name, values in tract.values.items()}
    for measure in values.values():
        measure[averaged] = mean(measure[averaged])
    tensors = tract.tensors
    if tensors is not None:
        # Mirroring turns a tilted head the other way, and a mean across that tilt would be too round.
        tensors = align(tensors)
        tensors[averaged] = expm(mean(logm(tensors[averaged])))
    return replace(tract, values=values, tensors=tensors)
