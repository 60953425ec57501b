"""One tract's work before any relabelling: alignment, the pooled model, features and quality control."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from neurosru.design.matrices import Design
from neurosru.files import Arrays
from neurosru.geometry.alignment import align, distances_from_mean, mean_profile
from neurosru.model.centring import centred_logs
from neurosru.profiles import DIFFUSIVITY_UNIT, Measure
from neurosru.stats import outliers
from neurosru.stats.combined import CombinedTest, Features
from neurosru.stats.cramer import Cramer
from neurosru.stats.families import WholeTractTests
from neurosru.stats.features import log_diffusivities, measure_features, tensor_features
from neurosru.stats.inputs import Refit
from neurosru.stats.stretches import StretchTests
from neurosru.study.question import TractPlan

if TYPE_CHECKING:
    from neurosru.model.cohort import Retraining


@dataclass(frozen=True)
class Training:
    """The pooled model's fit.

    Attributes
    ----------
    losses : ndarray
        Before each step and after the last.
    trivial_losses : (float, float)
        Of predicting the previous node, and the cohort's mean.
    retraining : Retraining, optional
        Only under the full refit.
    """

    losses: np.ndarray
    trivial_losses: tuple[float, float]
    stride: int
    models: dict[str, Arrays]
    retraining: "Retraining | None"


@dataclass(frozen=True)
class PreparedTract:
    """A tract that is ready to be relabelled.

    Attributes
    ----------
    tests : tuple of str
        The names of its rows in the results.
    unadjusted : CombinedTest, optional
        Under the plan's design of that name.
    distances, flags
        For each scan, as in the QC table.
    """

    tests: tuple[str, ...]
    whole: WholeTractTests
    local: StretchTests
    unadjusted: CombinedTest | None
    training: Training | None
    mean_tensors: np.ndarray | None
    distances: np.ndarray
    flags: list[str]


def _test_names(plan: TractPlan, refit: Refit | None) -> tuple[str, ...]:
    if refit is None:
        return ("cramer",)
    if plan.tract.tensors is None:
        return ("profile",)
    if not plan.design.exchangeable:
        return ("spdsru_mean",)
    # The model needs a sequence.
    return ("spdsru", "spdsru_mean", "cramer") if len(plan.tract.nodes) > 1 else ("spdsru_mean", "cramer")


def prepare(
    plan: TractPlan, measures: tuple[Measure, ...], refit: Refit | None, dtype: type
) -> PreparedTract:
    """Without ``refit`` this is the baseline, and no model is fitted or imported."""
    tract, design, tests = plan.tract, plan.design, _test_names(plan, refit)
    values = np.stack([tract.values[measure.name] for measure in measures], axis=-1)
    logged = log_diffusivities(values, [measure.unit == DIFFUSIVITY_UNIT for measure in measures])
    aligned = None if tract.tensors is None else align(tract.tensors)
    distances, flags = _quality(logged, aligned, tract.nodes, measures)
    mean_tensors = _group_means(aligned, design)
    cramer = Cramer.from_sequences(aligned, design) if aligned is not None and "cramer" in tests else None
    designs = [design, plan.unadjusted] if plan.unadjusted and refit else [design]
    of_tensors, training = _tensor_features(aligned, designs, refit, modelled="spdsru" in tests)

    def combined(design: Design, features: list[Features]) -> CombinedTest:
        measured = measure_features(logged, design) if refit else []
        return CombinedTest.of(measured + features, design, len(tract.nodes), dtype)

    whole, *unadjusted = map(combined, designs, of_tensors)
    return PreparedTract(
        tests=tests,
        whole=WholeTractTests(whole, cramer),
        local=StretchTests.of(values, design, dtype),
        unadjusted=unadjusted[0] if unadjusted else None,
        training=training,
        mean_tensors=mean_tensors,
        distances=distances,
        flags=flags,
    )


def _quality(
    logged: np.ndarray, aligned: np.ndarray | None, nodes: np.ndarray, measures: tuple[Measure, ...]
) -> tuple[np.ndarray, list[str]]:
    z = outliers.scores(logged)
    distances = np.sqrt((z**2).mean(axis=(1, 2))) if aligned is None else distances_from_mean(aligned)
    return distances, outliers.flags(z, distances, nodes, [measure.name for measure in measures])


def _tensor_features(
    aligned: np.ndarray | None, designs: list[Design], refit: Refit | None, *, modelled: bool
) -> tuple[list[list[Features]], Training | None]:
    """What the tensors add under each design, and the model's fit. The model's large arrays end here."""
    if refit is None or aligned is None:
        return [[] for _ in designs], None
    if not modelled:
        logs = centred_logs(aligned)
        return [tensor_features(aligned, logs, each) for each in designs], None

    from neurosru.model.cohort import PooledModel, Retraining
    from neurosru.stats.model_test import model_features

    model, design = PooledModel.fit(aligned), designs[0]
    models = model.state_dicts(design.regressors[0] if design.two_groups else None, retrain=refit == "full")
    retraining = Retraining(model.problem, model.weights) if refit == "full" else None
    training = Training(model.losses, model.trivial_losses, model.stride, models, retraining)
    return [model_features(model, aligned, each) for each in designs], training


def _group_means(aligned: np.ndarray | None, design: Design) -> np.ndarray | None:
    if aligned is None or design.groups is None:
        return None
    return np.stack([mean_profile(aligned[design.groups == k]) for k in range(len(design.term.levels))])
