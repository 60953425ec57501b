"""All that an analysis found, as the result folder holds it and the report reads it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from neurosru.design.terms import Term
from neurosru.files import Arrays
from neurosru.profiles import Anatomy, Measure, Volume

TABLES = ("results", "parts", "nodes", "stretches", "summary", "qc", "balance", "training", "scans")

ALPHA = 0.05
"""The family-wise level of every claim."""


@dataclass(frozen=True)
class Record:
    """What ran.

    Attributes
    ----------
    command : str
        ``run``, ``test``, ``baseline`` or ``analyse``.
    coding : tuple of str
        How each term of the formula was coded, a sentence each.
    exchangeable : bool
        Whether labels were permuted. Otherwise clusters' signs were flipped, and only means were tested.
    settings : dict
        Flat. It may hold absolute paths, as ``inputs`` does.
    skipped : dict
        Why a tract was not tested.
    notes, methods : tuple of str
        Sentences without paths.
    """

    command: str
    formula: str
    term: Term
    coding: tuple[str, ...]
    exchangeable: bool
    measures: tuple[Measure, ...]
    oriented: bool
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    inputs: dict[str, str]
    skipped: dict[str, str]
    notes: tuple[str, ...]
    methods: tuple[str, ...]


@dataclass(frozen=True)
class TractDetail:
    """What the tables do not hold of one tested tract.

    Attributes
    ----------
    nodes : (nodes,) ndarray of int
        Those tested.
    nulls : dict
        By test, the statistic under each relabelling.
    subjects : tuple of str
        The IDs of the tested scans.
    values : dict
        By measure, ``(scans, nodes)`` as tested. Empty for a folder of format 1.
    mean_tensors : (levels, nodes, 3, 3) ndarray, optional
        The aligned mean tensors of each level of the term's factor.
    models : dict
        The ``pooled`` weights and, for two groups, ``group_a`` and ``group_b``.
    anatomy : Anatomy, optional
        With one centre for each of ``nodes``.
    snapshots : dict
        For each flagged scan that has one, its picture from `Tract.snapshots`.
    """

    nodes: np.ndarray
    nulls: Arrays
    subjects: tuple[str, ...] = ()
    values: Arrays = field(default_factory=dict)
    mean_tensors: np.ndarray | None = None
    models: dict[str, Arrays] = field(default_factory=dict)
    anatomy: Anatomy | None = None
    snapshots: Arrays = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class ResultData:
    """The tables of an analysis, with its record.

    ``nodes``, ``stretches`` and ``summary`` share the columns ``contrast``, ``effect``, ``p_fwer``,
    ``difference``, ``se``, ``df``, ``t``, ``mean``, ``mean_a`` and ``mean_b``, with pointwise 95% intervals
    in ``_low`` and ``_high`` beside ``effect``, ``difference``, ``mean_a`` and ``mean_b``. ``difference`` is
    the contrast's adjusted estimate in the measure's unit, and ``effect`` the same in standard deviations.
    The means are unadjusted; ``mean_a`` and ``mean_b`` are NaN unless the contrast compares two levels.

    Attributes
    ----------
    results : DataFrame
        ``tract test n statistic p p_fwer n_a n_b p_low p_high p_min resamples exact people allowed_for
        p_unadjusted``. ``test`` is ``spdsru``, ``spdsru_mean``, ``cramer`` or ``profile``. ``n`` counts
        scans, and ``n_a`` and ``n_b`` are missing unless there are two levels. ``allowed_for`` names the
        acquisition differences that were adjusted for, and ``p_unadjusted`` is the test of means without.
    parts : DataFrame
        ``tract part p p_fwer``, corrected over all tracts and parts.
    nodes : DataFrame
        ``tract node measure``, the shared columns and, where the anatomy is known, ``x y z``.
    stretches : DataFrame
        ``tract measure contrast first last`` and the shared columns, for the significant stretches that
        hold no smaller significant one.
    summary : DataFrame
        ``tract measure`` and the shared columns, for the whole tract's mean.
    qc : DataFrame
        ``subject tract group included reason distance flag nodes_filled``, then what extraction measured.
        ``flag`` is empty, or names an outlying profile or a local fault with its measure and node.
    balance : DataFrame
        ``variable level a b smd`` for two levels. For more, ``contrast`` names each pair.
    training : DataFrame
        ``tract step loss previous_node mean stride``.
    scans : DataFrame
        ``subject`` (the scan's ID), ``person``, ``group`` (its level of the term's factor, or empty) and
        ``predictor`` (its value of the term's predictor, or NaN), for each scan that was tested anywhere.
    tracts : dict
        Each tested tract's `TractDetail`, in the input's order.
    """

    results: pd.DataFrame
    parts: pd.DataFrame
    nodes: pd.DataFrame
    stretches: pd.DataFrame
    summary: pd.DataFrame
    qc: pd.DataFrame
    balance: pd.DataFrame
    training: pd.DataFrame
    scans: pd.DataFrame
    tracts: dict[str, TractDetail]
    record: Record
    background: Volume | None = None
