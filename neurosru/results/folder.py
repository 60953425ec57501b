"""The result folder: written once by a test, read back by the report."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from neurosru.errors import InputError
from neurosru.files import Arrays, read_arrays, write_arrays, write_json
from neurosru.tables.text_table import read_table, write_table
from neurosru.version import FORMAT_VERSION

TABLES = ("results", "parts", "nodes", "qc", "balance", "training")
_TEXT = {"subject", "group", "tract", "test", "part", "measure", "reason", "variable", "level", "a", "b"}
_FLAGS = {"included", "exact"}


@dataclass(frozen=True)
class Results:
    """All that a finished test saves. Group A is ``run["groups"][0]``; differences are A minus B.

    Attributes
    ----------
    results : DataFrame
        ``tract test n statistic p p_fwer n_a n_b p_low p_high p_min resamples exact``. ``test`` is
        ``spdsru``, ``spdsru_mean`` or ``cramer`` (the baseline has only the last). ``p_fwer`` is corrected
        over the tracts, per test. ``p_low`` and ``p_high`` are the 95% Monte Carlo interval of ``p``;
        ``p_min`` is the smallest attainable p.
    parts : DataFrame
        ``tract part p p_fwer``, corrected over all tracts and parts. ``profile``, ``local`` and
        ``orientation`` concern mean tensors; ``weights`` and ``roughness`` variability. A part with nothing
        to test, such as the orientation of diagonal tensors, has no row. Empty for the baseline.
    nodes : DataFrame
        ``tract node measure effect p_fwer effect_low effect_high difference difference_low difference_high
        mean_a mean_a_low mean_a_high mean_b mean_b_low mean_b_high t``. ``effect`` is the adjusted
        ``difference`` in within-group SDs; the means are unadjusted; intervals are 95% and pointwise;
        diffusivities are in mm^2/s. ``p_fwer`` is corrected over all tracts, nodes and measures.
    qc : DataFrame
        ``subject tract group included reason nodes_filled distance``, then what extraction measured.
        ``distance`` is the root mean squared Stein distance from the cohort's mean profile.
    balance : DataFrame
        ``variable level a b smd``.
    training : DataFrame
        ``tract step loss previous_node mean stride``: the pooled model's loss per step and the (constant)
        losses of the two trivial predictors, as mean squared Stein distances between every ``stride``-th
        node. Empty for the baseline.
    arrays : dict
        For the k-th tract of ``run["tracts"]``: ``null_<test>_<k>`` (resamples,) and ``means_<k>``
        (2, nodes, 3, 3), the groups' aligned mean tensors. Where images were the input, also ``centres_<k>``
        (nodes, 3) and ``points_<k>`` (m, 3) in world mm with their node ``labels_<k>`` (m,), and possibly
        ``background`` (3-D, RAS-ordered) with ``background_affine``.
    run : dict
        ``format_version``, ``command`` (``run``, ``test`` or ``baseline``), ``settings`` (flat; ``group``,
        ``covariates``, ``blocks``, ``paired``, ``permutations``, ``seed``, ``refit`` and more; it holds
        absolute paths), ``seed``, ``versions`` (by package), ``inputs`` (absolute path to SHA-256),
        ``groups`` (A and B), ``tracts`` (those tested), ``skipped`` (tract to reason), ``models`` (tract to
        its folder), ``oriented``, ``notes`` and ``methods`` (sentences without paths).
    """

    results: pd.DataFrame
    parts: pd.DataFrame
    nodes: pd.DataFrame
    qc: pd.DataFrame
    balance: pd.DataFrame
    training: pd.DataFrame
    arrays: Arrays
    run: dict[str, Any]


def write_results(folder: Path, results: Results) -> None:
    """Write the folder's files. run.json goes last, so a folder that has one is whole."""
    (folder / "run.json").unlink(missing_ok=True)
    for name in TABLES:
        write_table(folder / f"{name}.tsv", getattr(results, name))
    write_arrays(folder / "arrays.npz", results.arrays)
    write_json(folder / "run.json", results.run)


def read_results(folder: str | Path) -> Results:
    """The tables, arrays and record of a finished `run`, `test` or `baseline`."""
    folder = Path(folder)
    try:
        run = json.loads((folder / "run.json").read_bytes())
        arrays = read_arrays(folder / "arrays.npz")
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{folder} holds no finished results ({error}). Run `neurosru run`, `test` or `baseline` "
            "with it as --out."
        ) from None
    if run.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder / 'run.json'} has format version {run.get('format_version')}, and this neurosru reads "
            f"{FORMAT_VERSION}. Upgrade neurosru."
        )
    return Results(
        **{name: read_result_table(folder / f"{name}.tsv") for name in TABLES}, arrays=arrays, run=run
    )


def read_result_table(path: Path) -> pd.DataFrame:
    """One of the folder's tables, with labels as text, flags as booleans and the rest as numbers."""
    table = read_table(path)
    for name, cells in table.items():
        if name in _FLAGS:
            table[name] = cells.str.lower() == "true"
        elif name in _TEXT:
            table[name] = cells.astype(str)
        else:
            # What extraction measured may be text.
            with suppress(ValueError):
                numbers = cells.replace("n/a", "nan")
                table[name] = numbers.astype(int if numbers.str.fullmatch(r"-?\d+").all() else float)
    return table.reset_index(drop=True)
