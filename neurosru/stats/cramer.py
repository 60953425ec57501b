"""The paper's baseline: a permutation Cramér test on each subject's Fréchet mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurosru.design.matrices import Design, make_design
from neurosru.design.relabellings import Relabellings, as_seed
from neurosru.geometry.spd import congruence, expm, logm
from neurosru.geometry.stein import frechet_mean, pairwise_distances
from neurosru.parallel import Executor
from neurosru.stats.inputs import stack_groups
from neurosru.stats.permutation import PermutationResult, permute, summarize

_ROUNDING = 1e-11


@dataclass(frozen=True)
class Cramer:
    """The Cramér statistic ``-u' D u / 2`` of a unit group regressor u and Stein distances D.

    For two plain groups that is ``mn / (m + n) * (mean d(X, Y) - mean d(X, X) / 2 - mean d(Y, Y) / 2)``.
    """

    distances: np.ndarray

    @classmethod
    def from_sequences(cls, sequences: np.ndarray, design: Design) -> "Cramer":
        """From ``(subjects, nodes, n, n)``, with covariates and blocks regressed out of the means."""
        means = frechet_mean(sequences)
        if design.basis.shape[1] > 1:
            # Distances are not linear in a covariate's effect, so it is removed before they are taken.
            whiten = np.linalg.inv(np.linalg.cholesky(frechet_mean(means)))
            means = expm(design.residualize(logm(congruence(whiten, means))))
        distances = pairwise_distances(means)
        return cls(np.where(distances > _ROUNDING, distances, 0))

    def __call__(self, regressors: np.ndarray) -> np.ndarray:
        return -((regressors @ self.distances) * regressors).sum(axis=1) / 2


def cramer_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    covariates: Any = None,
    blocks: ArrayLike | None = None,
    pairs: ArrayLike | None = None,
    n_resamples: int = 10_000,
    rng: int | np.random.Generator | None = None,
) -> PermutationResult:
    """Test whether two groups' SPD matrices differ, by the Cramér statistic on Stein distances.

    Parameters
    ----------
    x, y : (subjects, nodes, n, n) or (subjects, n, n) array_like
        SPD matrices in one unit. A sequence is reduced to its Fréchet mean. They are used as given: where
        head pose may differ between the groups, pass them through `neurosru.align` first.
    covariates : array_like, dict or DataFrame, optional
        One row per subject, x's then y's. Text columns are categories.
    blocks, pairs : (subjects,) array_like, optional
        Labels are exchanged only within a block. A pair is a block with one subject of each group.
    n_resamples : int
        Relabellings to draw. A design that has no more than this is enumerated.
    rng : int or Generator, optional

    References
    ----------
    Baringhaus and Franz (2004), On a new multivariate two-sample test, J. Multivariate Anal. 88, 190-206.
    """
    sequences, first = stack_groups(x, y, tensors=False)
    design = make_design(first, covariates, blocks, pairs)
    relabellings = Relabellings(design, n_resamples, as_seed(rng))
    return summarize(
        permute(Cramer.from_sequences(sequences, design), relabellings, Executor()), relabellings
    )
