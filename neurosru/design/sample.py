"""Who is compared with whom: the two groups and their covariates, blocks and pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.cells import header_key, label_key
from neurosru.tables.covariates import as_covariate, as_labels
from neurosru.tables.matching import match_subjects
from neurosru.tables.subjects import Subjects, bare_id
from neurosru.text import listing

__all__ = ["Sample", "balance", "match_subjects", "select_sample"]

REFERENCE_LEVELS = frozenset(
    ["control", "controls", "ctrl", "ctl", "ctr", "con", "cn", "nc", "hc", "hv", "td", "normal"]
    + ["healthy", "healthycontrol", "healthycontrols", "placebo", "sham", "baseline", "pre", "before"]
    + ["0", "false", "no"]
)
"""Levels that are plainly the reference, and so go second unless the user orders the two."""


@dataclass(frozen=True)
class Sample:
    """The scans that enter a comparison.

    Attributes
    ----------
    subjects : tuple of str
        Scan IDs, in an order that depends on neither the table's rows nor the ``sub-`` prefix.
    levels : (str, str)
        Groups A and B. Effects are A minus B.
    first : (subjects,) ndarray of bool
        Whether the scan is in A.
    covariates : DataFrame
        Indexed by scan ID, in the same order: float columns for numbers, text columns for categories.
    blocks, pairs : (subjects,) ndarray of str, or None
    left_out : DataFrame
        ``subject``, ``group`` and ``reason``. A reason names a column, never a covariate's value.
    """

    subjects: tuple[str, ...]
    levels: tuple[str, str]
    first: np.ndarray
    covariates: pd.DataFrame
    blocks: np.ndarray | None
    pairs: np.ndarray | None
    left_out: pd.DataFrame


def select_sample(
    subjects: Subjects,
    *,
    group: str = "group",
    compare: tuple[str, str] | None = None,
    covariates: Sequence[str] = (),
    blocks: str | None = None,
    paired: str | None = None,
) -> Sample:
    """Pick the two groups and leave out scans that lack a value, or raise one error with every problem."""
    path = subjects.path
    table = subjects.table.loc[
        sorted(subjects.table.index, key=lambda s: (bare_id(s).casefold(), bare_id(s)))
    ]
    problems: list[str] = []

    def column(name: str | None, option: str) -> str | None:
        try:
            return None if name is None else subjects.column(name, option)
        except InputError as error:
            problems.extend(error.problems)
            return None

    group_column, block_column, pair_column = map(
        column, (group, blocks, paired), ("--group", "--blocks", "--paired")
    )
    adjusted = [name for name in dict.fromkeys(column(name, "--covariates") for name in covariates) if name]
    needed = [name for name in dict.fromkeys([*adjusted, block_column, pair_column]) if name]
    if group_column in needed:
        problems.append(
            f"{path}: column {group_column!r} holds the groups; it cannot also be a covariate, block or pair."
        )

    labels = as_labels(table[group_column]) if group_column else pd.Series("", table.index)
    reasons = pd.Series("", table.index, dtype=object)
    levels = None
    if group_column:
        try:
            levels = _levels(labels, compare, f"{path}: column {group_column!r}")
            reasons[~labels.isin(levels)] = "not in the two groups compared"
            reasons[labels == ""] = f"no value for {group_column}"
        except InputError as error:
            problems.extend(error.problems)
    for scan in table.index[reasons == ""]:
        if lacking := [name for name in needed if not table.at[scan, name]]:
            reasons[scan] = f"no value for {', '.join(lacking)}"
    kept = table[reasons == ""]
    for level in levels or ():
        if level not in set(labels[kept.index]):
            problems.append(
                f"{path}: nobody in group {level!r} is left ({listing(reasons[labels == level].unique())}). "
                "Fill in those values, or leave that column out of the design."
            )

    values = pd.DataFrame(index=kept.index)
    for name in adjusted:
        try:
            values[name] = as_covariate(kept[name], path)
        except InputError as error:
            problems.extend(error.problems)

    def strata(name: str | None) -> np.ndarray | None:
        if name is None:
            return None
        return (kept[name].map(bare_id) if name == "subject" else as_labels(kept[name])).to_numpy(dtype=str)

    pairs = strata(pair_column)
    if levels and (pair_column or not paired):
        problems.extend(f"{path}: {problem}" for problem in _repeated_people(kept, pairs))
    if problems or levels is None:
        raise InputError(*problems)
    left_out = pd.DataFrame({"subject": table.index, "group": labels, "reason": reasons})[reasons != ""]
    return Sample(
        subjects=tuple(kept.index),
        levels=levels,
        first=(labels[kept.index] == levels[0]).to_numpy(dtype=bool),
        covariates=values,
        blocks=strata(block_column),
        pairs=pairs,
        left_out=left_out.reset_index(drop=True),
    )


def _levels(labels: pd.Series, compare: tuple[str, str] | None, where: str) -> tuple[str, str]:
    counts = labels[labels != ""].value_counts()
    found = {label_key(level): level for level in sorted(counts.index, key=label_key)}
    held = listing((f"{level!r} ({counts[level]})" for level in found.values()), 12) or "no values"
    if compare is not None:
        keys = [label_key(level) for level in compare]
        if len(keys) != 2 or keys[0] == keys[1] or not found.keys() >= set(keys):
            raise InputError(
                f"{where} holds {held}, but --compare asks for {' and '.join(map(repr, compare))}. "
                "Name two different groups that it holds."
            )
        return found[keys[0]], found[keys[1]]
    if len(found) > 2:
        raise InputError(f"{where} holds {len(found)} groups: {held}. Pick two with --compare A,B.")
    if len(found) < 2:
        raise InputError(f"{where} holds {held}, and two groups are needed. Name their column with --group.")
    a, b = sorted(found.values(), key=lambda level: level == "-" or header_key(level) in REFERENCE_LEVELS)
    return a, b


def _repeated_people(kept: pd.DataFrame, pairs: np.ndarray | None) -> list[str]:
    """Two scans of one person are not exchangeable with other people's, unless they are a pair."""
    people = kept["subject"].map(lambda subject: bare_id(subject).partition("_ses-")[0])
    units = pd.Series(np.arange(len(kept)) if pairs is None else pairs, kept.index)
    split = units.groupby(people).nunique().loc[lambda count: count > 1].index
    if split.empty:
        return []
    scans = listing(kept.index[people.isin(split)])
    if pairs is None:
        return [
            f"one person has several scans ({scans}), which are not independent. Keep one row per person or, "
            "to compare each person's two scans, name the column of people with --paired."
        ]
    return [f"one person's scans are in different pairs ({scans}). Keep one pair per person."]


def balance(sample: Sample) -> pd.DataFrame:
    """How the groups compare on each covariate and over the blocks, in aggregates only.

    Returns
    -------
    DataFrame
        ``variable``, ``level`` ("" for a number), ``a`` and ``b`` ("mean (SD)" or "count (share)") and
        ``smd``: A minus B over the root mean of the groups' variances, NaN where neither group varies.
    """
    variables = list(sample.covariates.items())
    if sample.blocks is not None:
        variables.append(("block", pd.Series(sample.blocks, dtype=object)))
    rows: list[tuple] = []
    for name, column in variables:
        groups = column.to_numpy()[sample.first], column.to_numpy()[~sample.first]
        if column.dtype == float:
            if min(map(len, groups)) < 3:  # a mean and SD would give two people's values away
                rows.append((name, "", "too few", "too few", np.nan))
                continue
            moments = [(group.mean(), group.var(ddof=1)) for group in groups]
            rows.append((name, "", *(_mean_sd(*moment) for moment in moments), _smd(*moments)))
            continue
        for level in sorted(set(column)):
            hits = [group == level for group in groups]
            texts = [f"{hit.sum()} ({hit.mean():.0%})" for hit in hits]
            rows.append((name, level, *texts, _smd(*((hit.mean(), hit.var()) for hit in hits))))
    return pd.DataFrame(rows, columns=["variable", "level", "a", "b", "smd"])


def _mean_sd(mean: float, variance: float) -> str:
    sd = np.sqrt(variance)
    decimals = int(np.clip(1 - np.floor(np.log10(sd)), 1, 8)) if sd else 1
    return f"{mean:.{decimals}f} ({sd:.{decimals}f})"


def _smd(a: tuple[float, float], b: tuple[float, float]) -> float:
    spread = np.sqrt((a[1] + b[1]) / 2)
    return float((a[0] - b[0]) / spread) if spread else np.nan
