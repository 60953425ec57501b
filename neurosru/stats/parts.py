"""The distance between two groups' models: a soft maximum over contrasts, in five parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from neurosru.design.matrices import Design
from neurosru.geometry.spd import logm
from neurosru.geometry.tensors import scalar_measures
from neurosru.stats.filters import NODE, WHOLE, by_covariance, by_variance, residuals, softened, windowed
from neurosru.stats.welch import Welch, divided

MEAN_PARTS = ("profile", "local", "orientation")
PARTS = (*MEAN_PARTS, "weights", "roughness")

_WIDE_PRIOR, _NARROW_PRIOR, _WEIGHTS_PRIOR = 6.0, 20.0, 5.0
"""Zellner's g: the non-centrality that a contrast is expected to have where the groups differ. Narrow windows
are many, so only a large effect can be found in them, and a small g would cap its score in a small cohort."""
_NARROW = 0.03

_WEIGHTS_SHARE = 0.10
_COMPONENTS = (1, 2, 4, 8)
_OFF_DIAGONAL = [0, 0, 1], [1, 2, 2]
# Size, anisotropy, axial and radial, from a diagonal whose principal axis is last.
_COMBINATIONS = np.array([[1, 1, 1], [-1, -1, 2], [0, 0, 1], [1, 1, 0]])


@dataclass(frozen=True)
class Contrasts:
    """``(subjects, columns)`` residuals that divide one share of the distance evenly.

    Each column is scored by itself or, if ``joint``, all are orthonormal and scored together.
    """

    part: str
    share: float
    columns: np.ndarray
    prior: float
    joint: bool = False


def rounding_level(logs: np.ndarray) -> float:
    """The spread below which a dimensionless feature of a cohort with these centred logs is noise."""
    return 1e-5 * float(np.median(np.abs(logs).max(axis=(-1, -2)))) + 1e-11


def _windows(part: str, values: np.ndarray, shares: dict[float, float]) -> Iterator[Contrasts]:
    for width, share in shares.items():
        columns = windowed(values, width)
        if columns.any():
            prior = _NARROW_PRIOR if width <= _NARROW else _WIDE_PRIOR
            yield Contrasts(part, share, columns[:, columns.any(axis=0)], prior)


def _planarity(tensors: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """How far the two minor eigenvalues lie apart, as where fibres cross. The four measures hardly see it.

    It is zero at nodes whose mean is nearly a cylinder. There the noisiest subjects choose the minor axes,
    and so would seem more planar.
    """
    values = logs[..., 1, 1] - logs[..., 0, 0]
    gaps = np.diff(np.linalg.eigvalsh(logm(tensors).mean(axis=0)))[:, 0]
    return (values * (gaps > 2 * values.std(axis=0)))[..., None]


def tensor_contrasts(tensors: np.ndarray, logs: np.ndarray, design: Design) -> list[Contrasts]:
    """The contrasts of the groups' mean profiles, from aligned tensors and their centred logs."""
    rounding = rounding_level(logs)
    measures = scalar_measures(tensors)
    # Age and scanners scale diffusivities, which only on a log scale is a shift that regression removes.
    measures[..., 1:] = np.log(measures[..., 1:])
    measures = softened(residuals(measures, design, rounding), design)
    turns = softened(residuals(logs[..., *_OFF_DIAGONAL], design, rounding), design)
    planarity = softened(residuals(_planarity(tensors, logs), design, rounding), design)
    widths = {NODE: 0.04, 0.03: 0.12, 0.08: 0.08, 0.2: 0.04, WHOLE: 0.10}
    return [
        *_windows("profile", by_covariance(measures), widths),
        # A strong lesion inflates the pooled covariance at its own nodes, and so hides from the above.
        *_windows("profile", divided(measures, measures.std(axis=0)), {NODE: 0.05, 0.03: 0.06}),
        *_windows("profile", by_variance(measures), {WHOLE: 0.25}),
        *_windows("profile", by_covariance(planarity), {0.08: 0.02, 0.2: 0.01, WHOLE: 0.01}),
        *_windows("orientation", by_covariance(turns), {0.08: 0.03, 0.2: 0.03}),
    ]


def innovation_contrasts(innovations: np.ndarray, logs: np.ndarray, design: Design) -> list[Contrasts]:
    """The contrasts of what the pooled model did not predict, ``(subjects, nodes - 1, 3, 3)``."""
    rounding = rounding_level(logs)

    def prepared(features: np.ndarray) -> np.ndarray:
        return by_variance(softened(residuals(features, design, rounding), design))

    local = prepared(innovations.diagonal(axis1=-2, axis2=-1) @ _COMBINATIONS.T)
    # The model's own rotations leave off-diagonal innovations even where the tensors have none.
    oriented = residuals(logs[..., *_OFF_DIAGONAL], design, rounding).any(axis=(0, 1))
    turns = prepared(innovations[..., *_OFF_DIAGONAL] * oriented)
    roughness = prepared(np.log((innovations**2).mean(axis=(1, 2, 3)) + rounding**2)[:, None, None])
    return [
        *_windows("local", local, {NODE: 0.02, 0.03: 0.04, 0.08: 0.02}),
        *_windows("orientation", turns, {0.03: 0.03, 0.08: 0.03}),
        *_windows("roughness", roughness, {WHOLE: 0.03}),
    ]


def weight_contrasts(gradients: np.ndarray, design: Design) -> list[Contrasts]:
    """The leading principal components of the subjects' ``(subjects, weights)`` gradients.

    A Newton step from the pooled weights is linear in a group's mean gradient, so the groups' weights
    differ exactly as far as their gradients do.
    """
    components, sizes, _ = np.linalg.svd(design.residualize(gradients), full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-5 * np.linalg.norm(gradients))
    counts = [k for k in _COMPONENTS if k <= rank and (k == 1 or k < design.freedom / 3)]
    return [
        Contrasts("weights", _WEIGHTS_SHARE / len(counts), components[:, :k], _WEIGHTS_PRIOR, joint=True)
        for k in counts
    ]


def _score(unexplained: np.ndarray, freedom: np.ndarray | int, columns: int, prior: float) -> np.ndarray:
    """The log Bayes factor, under a g-prior, of a regression that leaves this share of the variance."""
    return ((freedom - columns) * np.log1p(prior) - freedom * np.log(1 + prior * unexplained)) / 2


@dataclass(frozen=True)
class ModelDistance:
    """From regressors to each part's ``log sum(share * exp(score))``, as ``(rows, parts)``."""

    contrasts: Sequence[Contrasts]
    design: Design

    @property
    def parts(self) -> list[str]:
        """Those that have something to test."""
        return [part for part in PARTS if any(each.part == part for each in self.contrasts)]

    def __call__(self, regressors: np.ndarray) -> np.ndarray:
        values = np.full((len(regressors), len(self.parts)), -np.inf)
        for each in self.contrasts:
            scores = self._scores(each, regressors)
            top = scores.max(axis=1)
            mean = top + np.log(each.share * np.exp(scores - top[:, None]).mean(axis=1))
            column = values[:, self.parts.index(each.part)]
            np.logaddexp(column, mean, out=column)
        return values

    def _scores(self, each: Contrasts, regressors: np.ndarray) -> np.ndarray:
        if each.joint:
            explained = ((regressors @ each.columns) ** 2).sum(axis=1, keepdims=True)
            return _score(1 - explained, self.design.freedom, each.columns.shape[1], each.prior)
        slopes, variance, freedom = Welch.from_residuals(each.columns, self.design)(regressors)
        variance *= freedom
        return _score(variance / (variance + slopes**2), freedom + 1, 1, each.prior)


def total(parts: dict[str, np.ndarray], names: Sequence[str], rows: int) -> np.ndarray:
    """The distance over those of the named parts that exist; zero throughout if none does."""
    return logsumexp([parts[name] for name in names if name in parts] or [np.zeros(rows)], axis=0)
