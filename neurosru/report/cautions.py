"""What a reader should know before trusting the finding."""

import math

import pandas as pd

from neurosru.report.evidence import Evidence, gather
from neurosru.report.wording import ALPHA, format_p, group_names
from neurosru.results.folder import Results
from neurosru.text import count, series

IMBALANCE_SMD = 0.5
OUTLIER_RATIO = 2.5
"""A subject is unusual at this many times the tract's median distance from the cohort."""


def cautions(results: Results) -> list[str]:
    """Untested tracts, exclusions by group, weak designs, borderline p-values and poor fits."""
    tracts = gather(results)
    skipped = [f"{name} was not tested: {why.rstrip('.')}." for name, why in results.run["skipped"].items()]
    return [*skipped, *_exclusions(results), *_resolution(tracts), *_design(results, tracts), *_fits(results)]


def excluded(results: Results) -> pd.DataFrame:
    return results.qc[~results.qc["included"]]


def outliers(results: Results) -> pd.DataFrame:
    """The QC rows of subjects far from their cohort, the farthest first."""
    kept = results.qc[results.qc["included"]]
    ratio = kept["distance"] / kept.groupby("tract")["distance"].transform("median")
    return kept.assign(ratio=ratio)[ratio > OUTLIER_RATIO].sort_values("ratio", ascending=False)


def _exclusions(results: Results) -> list[str]:
    names = dict(zip(results.run["groups"], group_names(results.run), strict=True))
    out = excluded(results)
    out = out[out["group"].isin(names) & out["tract"].isin(results.run["tracts"])]

    def by_group(rows: pd.DataFrame) -> str:
        return series(
            f"{rows['subject'][rows['group'] == g].nunique()} in {name}" for g, name in names.items()
        )

    found = []
    everywhere = out.groupby("subject")["tract"].transform("size") == len(results.run["tracts"])
    if everywhere.any():
        found.append(f"Left out of the whole analysis: {by_group(out[everywhere])}.")
    some = sorted(out[~everywhere].groupby("tract", sort=False), key=lambda item: -len(item[1]))
    if some:
        listed = series((f"{tract} ({by_group(rows)})" for tract, rows in some), 5)
        found.append(f"Subjects were left out of {count(len(some), 'tract')}: {listed}.")
    if len(far := outliers(results)):
        found.append(
            f"Far from the cohort, and kept: {series(far['subject'].unique(), 5)}, "
            f"in {series(far['tract'].unique(), 3)}. Look at their images."
        )
    return found


def _resolution(tracts: list[Evidence]) -> list[str]:
    found = []
    if blind := [tract for tract in tracts if tract.main.p_min > ALPHA]:
        remedy = "More subjects are needed" if blind[0].main.exact else "Raise --permutations"
        found.append(
            f"No result could have been significant in {series((tract.name for tract in blind), 5)}: the "
            f"smallest attainable p is {format_p(min(tract.main.p_min for tract in blind))}. {remedy}."
        )
    elif sum(tract.main.p_min for tract in tracts) > ALPHA:
        found.append(
            f"There are too few relabellings for a correction over {len(tracts)} tracts to be sure of "
            f"reaching {ALPHA}, however large the difference."
        )
    borderline = [
        tract.name
        for tract in tracts
        if any(
            not row.exact and abs(row.p_fwer - ALPHA) < 1.96 * math.sqrt(ALPHA * (1 - ALPHA) / row.resamples)
            for test, row in tract.tests.items()
            if test != "cramer" or len(tract.tests) == 1
        )
    ]
    if borderline:
        found.append(
            f"A corrected p of {series(borderline, 5)} is within Monte Carlo error of {ALPHA}, so another "
            "seed could change the verdict. Raise --permutations."
        )
    return found


def _design(results: Results, tracts: list[Evidence]) -> list[str]:
    found = []
    if len(results.balance) and (uneven := results.balance["smd"].abs() > IMBALANCE_SMD).any():
        found.append(
            f"The groups are unbalanced in {series(results.balance['variable'][uneven].unique())} "
            f"(standardised difference above {IMBALANCE_SMD}). The tests adjust for this, but only as far as "
            "its effect is additive and linear."
        )
    if any(max(t.main.n_a, t.main.n_b) >= 3 * min(t.main.n_a, t.main.n_b) for t in tracts):
        found.append(
            "One group is at least three times the size of the other. If the smaller is more variable, a "
            "test of means can reject more often than its level says."
        )
    return found


def _fits(results: Results) -> list[str]:
    if results.training.empty:
        return []
    last = results.training.sort_values("step").groupby("tract", sort=False).last()
    poor = last.index[~(last["loss"] < last[["previous_node", "mean"]].min(axis=1))]
    if poor.empty:
        return []
    return [
        f"In {series(poor, 5)}, the model predicts no better than a trivial rule. It never saw the group "
        "labels, so the p-values hold, but it adds little power there."
    ]
