"""All tests of all tracts, corrected together and laid out as the result tables."""

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from neurosru.design.relabellings import Relabellings
from neurosru.files import Arrays, content_key
from neurosru.geometry.alignment import align
from neurosru.geometry.stein import frechet_mean, stein_distance
from neurosru.parallel import Executor
from neurosru.stats.correction import max_t, min_p
from neurosru.stats.cramer import Cramer
from neurosru.stats.nodewise import compare_nodes
from neurosru.stats.parts import PARTS
from neurosru.stats.permutation import permute, summarize, tail
from neurosru.study.plan import Plan, TractPlan

if TYPE_CHECKING:
    from neurosru.stats.model_distance import ModelTest

logger = logging.getLogger(__name__)

TESTS = ("spdsru", "spdsru_mean", "cramer")
_TRAINING = ["tract", "step", "loss", "previous_node", "mean", "stride"]


@dataclass(frozen=True)
class Outcome:
    """One tract, uncorrected.

    Attributes
    ----------
    own, shared : dict
        Each statistic's values under the plan's relabellings of that name.
    means : (2, nodes, 3, 3) ndarray
    distances : (subjects,) ndarray
        From the cohort's mean profile.
    """

    tract: TractPlan
    own: Arrays
    shared: Arrays
    nodes: pd.DataFrame
    means: np.ndarray
    distances: np.ndarray
    training: list[tuple] = field(default_factory=list)
    models: dict[str, Arrays] = field(default_factory=dict)


def analyse(plan: Plan, refit: Literal["newton", "full"] | None, executor: Executor) -> list[Outcome]:
    """Test each tract. Without ``refit`` no model is fitted, or imported."""
    outcomes: list[Outcome] = []
    for tract in plan.tracts:
        aligned, model = align(tract.tensors), None
        if refit:
            from neurosru.stats.model_distance import ModelTest

            model = ModelTest(aligned, tract.design, refit)
            if refit == "full" and not outcomes:
                _announce(plan, model.seconds_per_retraining(), executor)
        outcomes.append(_test(tract, aligned, model, executor))
    return outcomes


def _announce(plan: Plan, seconds: float, executor: Executor) -> None:
    """Scale the time of one retraining in the first tract to the whole run."""
    work = sum(len(tract.shared) * tract.tensors.size for tract in plan.tracts)
    minutes = (
        seconds * work / plan.tracts[0].tensors.size / 60 / (1 if executor.scheduler else executor.n_jobs)
    )
    logger.info(
        "Retraining under %s relabellings will take about %s%s, less what an earlier run finished.",
        f"{sum(len(tract.shared) for tract in plan.tracts):,}",
        f"{minutes:.0f} minutes" if minutes >= 2 else f"{60 * minutes:.0f} seconds",
        " divided by the number of workers" if executor.scheduler else "",
    )


def _test(tract: TractPlan, aligned: np.ndarray, model: "ModelTest | None", executor: Executor) -> Outcome:
    design = tract.design
    cramer = Cramer.from_sequences(aligned, design)
    nodes, largest = compare_nodes(tract.tensors, tract.nodes, design)

    def values(relabellings: Relabellings) -> Arrays:
        found = model.values(relabellings, executor, tract.name) if model else {}
        for name, label, statistic, content in (
            ("cramer", "baseline", cramer, cramer.distances),
            ("max_t", "nodes", largest, largest.residuals),
        ):
            key = content_key(name, content)
            found[name] = permute(statistic, relabellings, executor, label=f"{tract.name}: {label}", key=key)
        return found

    shared = values(tract.shared)
    by_node = aligned.swapaxes(0, 1)
    return Outcome(
        tract=tract,
        own=shared if tract.own.exact == tract.shared.exact else values(tract.own),
        shared=shared,
        nodes=nodes,
        means=np.stack([frechet_mean(by_node[:, group]) for group in (design.first, ~design.first)]),
        distances=np.sqrt((stein_distance(aligned, frechet_mean(by_node)) ** 2).mean(axis=1)),
        training=_training(tract.name, model) if model else [],
        models=model.models() if model else {},
    )


def _training(name: str, test: "ModelTest") -> list[tuple]:
    trivial = test.model.task.trivial_losses()
    return [(name, step, loss, *trivial, test.model.stride) for step, loss in enumerate(test.model.losses)]


def _corrected(outcomes: list[Outcome], names: tuple[str, ...]) -> dict[tuple[str, str], tuple[float, float]]:
    """Raw and corrected p by tract and statistic, with these statistics of all tracts as one family."""
    family = [(outcome, name) for outcome in outcomes for name in names if name in outcome.own]
    corrected = min_p([outcome.shared[name] for outcome, name in family])
    found = {}
    for (outcome, name), p_fwer in zip(family, corrected, strict=True):
        p = float(tail(outcome.own[name], outcome.own[name][0]))
        found[outcome.tract.name, name] = p, max(p, float(p_fwer))
    return found


def tabulate(plan: Plan, outcomes: list[Outcome]) -> tuple[dict[str, pd.DataFrame], Arrays]:
    """The tables ``results``, ``parts``, ``nodes``, ``qc`` and ``training``, and the arrays beside them."""
    corrected = {key: value for test in TESTS for key, value in _corrected(outcomes, (test,)).items()}
    rows, arrays = [], {}
    distances: dict[tuple[str, str], float] = {}
    for k, outcome in enumerate(outcomes):
        tract = outcome.tract
        arrays[f"means_{k}"] = outcome.means
        distances |= {(s, tract.name): d for s, d in zip(tract.subjects, outcome.distances, strict=True)}
        for test in (test for test in TESTS if test in outcome.own):
            result = summarize(outcome.own[test], tract.own)
            arrays[f"null_{test}_{k}"] = result.null_distribution
            rows.append(
                (tract.name, test, tract.design.n, result.statistic, *corrected[tract.name, test])
                + (*result.group_sizes, *result.pvalue_interval, result.smallest_pvalue)
                + (len(result.null_distribution), result.exact)
            )
    nodes = pd.concat([each.nodes.assign(tract=each.tract.name) for each in outcomes], ignore_index=True)
    nodes["p_fwer"] = max_t([each.shared["max_t"] for each in outcomes], nodes["t"].to_numpy())
    leading = ["tract", "node", "measure", "effect", "p_fwer"]
    qc = plan.qc.copy()
    qc.insert(
        5, "distance", [distances.get(key, np.nan) for key in zip(qc["subject"], qc["tract"], strict=True)]
    )
    columns = "tract test n statistic p p_fwer n_a n_b p_low p_high p_min resamples exact"
    parts = [(*key, *pvalues) for key, pvalues in _corrected(outcomes, PARTS).items()]
    return {
        "results": pd.DataFrame(rows, columns=columns.split()),
        "parts": pd.DataFrame(parts, columns=["tract", "part", "p", "p_fwer"]),
        "nodes": nodes[[*leading, *nodes.columns.drop(leading)]],
        "qc": qc,
        "training": pd.DataFrame([row for each in outcomes for row in each.training], columns=_TRAINING),
    }, arrays
