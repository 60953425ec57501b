"""The SPD-SRU test: a permutation test of the distance between two groups' models."""

import time
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from neurosru.design.matrices import Design, make_design
from neurosru.design.relabellings import Relabellings, as_seed
from neurosru.errors import InputError
from neurosru.files import Arrays, content_key
from neurosru.geometry.alignment import align
from neurosru.model.cohort import PooledModel, Retraining
from neurosru.parallel import Executor
from neurosru.stats.inputs import check_units, stack_groups
from neurosru.stats.parts import (
    MEAN_PARTS,
    PARTS,
    ModelDistance,
    innovation_contrasts,
    tensor_contrasts,
    total,
    weight_contrasts,
)
from neurosru.stats.permutation import PermutationResult, permute, summarize, tail

Refit = Literal["newton", "full"]
_RETRAININGS_PER_CHUNK = 50


@dataclass(frozen=True)
class SPDSRUResult(PermutationResult):
    """`PermutationResult` for any difference between the groups, with the following.

    Attributes
    ----------
    mean : PermutationResult
        The test for a difference in mean tensors.
    pvalue_mean : float
        Its p-value. Where only ``pvalue`` is small, the groups may differ in variability alone.
    parts : dict
        The uncorrected p of each part of the distance that had something to test.
    models : dict
        The ``pooled``, ``group_a`` (x) and ``group_b`` (y) weights, as arrays by ``state_dict`` name.
    losses : dict
        Mean squared Stein distance of the predictions of the pooled ``model``, the ``previous_node`` and the
        cohort's ``mean``.
    """

    mean: PermutationResult
    pvalue_mean: float
    parts: dict[str, float]
    models: dict[str, Arrays]
    losses: dict[str, float]


class ModelTest:
    """The pooled model of one tract's aligned tensors, ready to score any relabelling."""

    def __init__(self, tensors: np.ndarray, design: Design, refit: Refit) -> None:
        if tensors.shape[1] < 2:
            raise InputError("The SPD-SRU needs at least 2 nodes. Use the Cramér test for single tensors.")
        self.design, self.refit = design, refit
        self.model = model = PooledModel.fit(tensors)
        contrasts = tensor_contrasts(tensors, model.logs, design)
        if contrasts:  # otherwise the subjects are identical, and the model's outputs differ by rounding only
            contrasts += innovation_contrasts(model.innovations, model.logs, design)
            contrasts += weight_contrasts(model.gradients, design)
        self.distance = ModelDistance(contrasts, design)
        self.retraining = Retraining(model.task, model.weights)

    def values(self, relabellings: Relabellings, executor: Executor, label: str) -> dict[str, np.ndarray]:
        """Under each relabelling: ``spdsru``, ``spdsru_mean`` and each part of the distance."""
        key = content_key("distance", *(each.columns for each in self.distance.contrasts))
        scores = permute(self.distance, relabellings, executor, label=f"{label}: relabelling", key=key)
        parts = dict(zip(self.distance.parts, scores.T, strict=True))
        if self.refit == "full" and "weights" in parts:
            key = content_key("retraining", self.model.task.sequences, self.model.weights)
            distances = permute(
                self.retraining,
                relabellings,
                executor,
                label=f"{label}: retraining",
                chunk=_RETRAININGS_PER_CHUNK,
                key=key,
            )
            # A distance between predictions has no scale in common with the scores, so it takes their ranks.
            at_least = np.rint(tail(distances, distances) * len(distances)).astype(int)
            parts["weights"] = np.sort(parts["weights"])[-at_least]
        rows = len(relabellings)
        return {"spdsru": total(parts, PARTS, rows), "spdsru_mean": total(parts, MEAN_PARTS, rows)} | parts

    def seconds_per_retraining(self) -> float:
        start = time.perf_counter()
        self.retraining(np.tile(self.design.regressor, (2, 1)))
        return (time.perf_counter() - start) / 2

    def models(self) -> dict[str, Arrays]:
        return self.model.state_dicts(self.design.regressor, retrain=self.refit == "full")


def spdsru_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    covariates: Any = None,
    blocks: ArrayLike | None = None,
    pairs: ArrayLike | None = None,
    n_resamples: int = 10_000,
    rng: int | np.random.Generator | None = None,
    refit: Refit = "newton",
    n_jobs: int = 1,
) -> SPDSRUResult:
    """Test whether two groups' diffusion tensors differ along a tract.

    Parameters
    ----------
    x, y : (subjects, nodes, 3, 3) array_like
        SPD tensors in one unit, with nodes that mean the same anatomy in every subject. Each subject's
        rigid rotation is removed first.
    covariates : array_like, dict or DataFrame, optional
        One row per subject, x's then y's. Text columns are categories.
    blocks, pairs : (subjects,) array_like, optional
        Labels are exchanged only within a block. A pair is a block with one subject of each group.
    n_resamples : int
        Relabellings to draw. A design that has no more than this is enumerated.
    rng : int or Generator, optional
    refit : {"newton", "full"}
        Each group's weights are one Newton step from the pooled ones or, as in the paper, retrained under
        every relabelling, which takes minutes.
    n_jobs : int
        Worker processes; -1 means all allocated CPUs. The result does not depend on it.

    References
    ----------
    Chakraborty et al. (2018), A statistical recurrent model on the manifold of symmetric positive definite
    matrices, NeurIPS 31.
    """
    if refit not in ("newton", "full"):
        raise InputError(f"refit must be 'newton' or 'full', got {refit!r}.")
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for all CPUs, got {n_jobs!r}.")
    tensors, first = stack_groups(x, y, tensors=True)
    check_units(tensors, first)
    design = make_design(first, covariates, blocks, pairs)
    relabellings = Relabellings(design, n_resamples, as_seed(rng))
    test = ModelTest(align(tensors), design, refit)
    values = test.values(relabellings, Executor(n_jobs), "SPD-SRU")
    mean = summarize(values["spdsru_mean"], relabellings)
    previous_node, cohort_mean = test.model.task.trivial_losses()
    return SPDSRUResult(
        **vars(summarize(values["spdsru"], relabellings)),
        mean=mean,
        pvalue_mean=mean.pvalue,
        parts={part: float(tail(values[part], values[part][0])) for part in test.distance.parts},
        models=test.models(),
        losses={"model": float(test.model.losses[-1]), "previous_node": previous_node, "mean": cohort_mean},
    )
