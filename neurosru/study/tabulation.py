"""The tables of whole-tract tests, corrected over the tracts, and those of quality and training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurosru.results.data import TractDetail
from neurosru.stats.combined import PARTS
from neurosru.stats.correction import min_p
from neurosru.stats.permutation import summarize, tail
from neurosru.study.outcomes import Outcome

_TESTS_OF_MEANS = ("spdsru_mean", "profile")


def _corrected(
    outcomes: Sequence[Outcome], names: Sequence[str]
) -> dict[tuple[str, str], tuple[float, float]]:
    """Raw and corrected p by tract and statistic, with these statistics of all tracts as one family."""
    family = [(outcome, name) for outcome in outcomes for name in names if name in outcome.own]
    corrected = min_p([outcome.matched[name] for outcome, name in family])
    found = {}
    for (outcome, name), p_fwer in zip(family, corrected, strict=True):
        p = float(tail(outcome.own[name], outcome.own[name][0]))
        found[outcome.plan.name, name] = p, max(p, float(p_fwer))
    return found


def results_table(outcomes: Sequence[Outcome], people: np.ndarray) -> pd.DataFrame:
    """``people`` has the person of each of the cohort's scans."""
    tests = {test for outcome in outcomes for test in outcome.prepared.tests}
    corrected = {test: _corrected(outcomes, [test]) for test in tests}
    rows = []
    for outcome in outcomes:
        plan, sizes = outcome.plan, outcome.plan.design.sizes
        for test in outcome.prepared.tests:
            result = summarize(outcome.own[test], outcome.relabellings)
            rows.append(
                {
                    "tract": plan.name,
                    "test": test,
                    "n": plan.design.n,
                    "statistic": result.statistic,
                    "p": result.pvalue,
                    "p_fwer": corrected[test][plan.name, test][1],
                    "n_a": sizes[0] if len(sizes) == 2 else np.nan,
                    "n_b": sizes[1] if len(sizes) == 2 else np.nan,
                    "p_low": result.pvalue_interval[0],
                    "p_high": result.pvalue_interval[1],
                    "p_min": result.smallest_pvalue,
                    "resamples": len(result.null_distribution),
                    "exact": result.exact,
                    "people": len(set(people[plan.present])),
                    "allowed_for": ", ".join(plan.allowed_for),
                    "p_unadjusted": outcome.p_unadjusted if test in _TESTS_OF_MEANS else np.nan,
                }
            )
    return pd.DataFrame(rows)


def parts_table(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    rows = [(*key, *pvalues) for key, pvalues in _corrected(outcomes, PARTS).items()]
    return pd.DataFrame(rows, columns=["tract", "part", "p", "p_fwer"])


def qc_table(outcomes: Sequence[Outcome], planned: pd.DataFrame) -> pd.DataFrame:
    """The plan's QC, with each tested scan's distance and flag."""
    keys = [(scan, outcome.plan.name) for outcome in outcomes for scan in outcome.plan.tract.subjects]
    places = {key: place for place, key in enumerate(keys)}
    # Scans that were not tested take the blank entry at the end.
    rows = [
        places.get(key, -1)
        for key in zip(planned["subject"].tolist(), planned["tract"].tolist(), strict=True)
    ]
    distances = np.concatenate([*(outcome.prepared.distances for outcome in outcomes), [np.nan]])
    flags = [flag for outcome in outcomes for flag in outcome.prepared.flags] + [""]
    qc = planned.copy()
    qc.insert(5, "distance", distances[rows])
    qc.insert(6, "flag", [flags[row] for row in rows])
    return qc


def training_table(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    rows = [
        (outcome.plan.name, step, loss, *training.trivial_losses, training.stride)
        for outcome in outcomes
        if (training := outcome.prepared.training)
        for step, loss in enumerate(training.losses)
    ]
    return pd.DataFrame(rows, columns=["tract", "step", "loss", "previous_node", "mean", "stride"])


def tract_detail(outcome: Outcome) -> TractDetail:
    tract, prepared = outcome.plan.tract, outcome.prepared
    flagged = [row for row, flag in enumerate(prepared.flags) if flag]
    return TractDetail(
        nodes=tract.nodes,
        nulls={test: outcome.own[test][0 if outcome.relabellings.exact else 1 :] for test in prepared.tests},
        subjects=tract.subjects,
        values=tract.values,
        mean_tensors=prepared.mean_tensors,
        models=prepared.training.models if prepared.training else {},
        anatomy=tract.anatomy,
        snapshots={} if tract.snapshots is None else {tract.subjects[k]: tract.snapshots[k] for k in flagged},
    )
