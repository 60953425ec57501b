"""What the measures, the tensors and the model each hand to the combined test. No label is used."""

from collections.abc import Iterator, Sequence

import numpy as np

from neurosru.design.matrices import Design
from neurosru.geometry.spd import logm
from neurosru.stats.combined import Features
from neurosru.stats.evening import evened, is_large
from neurosru.stats.filters import (
    NODE,
    WHOLE,
    by_covariance,
    by_variance,
    residuals,
    softened,
    standardised,
    windowed,
)

_USUAL_PRIOR, _STRONG_PRIOR, _WEIGHTS_PRIOR = 6.0, 20.0, 5.0
"""Narrow windows are many, so only a large effect can be found in them, and a small g would cap its score
in a small cohort."""

_MEASURE_ROUNDING = 1e-7
"""A measure that varies by less than this share of its size is constant: files often hold float32."""

_WEIGHTS_SHARE = 0.10
_COMPONENTS = (1, 2, 4, 8)
_OFF_DIAGONAL = [0, 0, 1], [1, 2, 2]
# Size, anisotropy, axial and radial, from a diagonal whose principal axis is last.
_COMBINATIONS = np.array([[1, 1, 1], [-1, -1, 2], [0, 0, 1], [1, 1, 0]])


def _windows(
    part: str, values: np.ndarray, shares: dict[float, float], prior: float = _USUAL_PRIOR
) -> Iterator[Features]:
    for width, share in shares.items():
        columns = windowed(values, width)
        if columns.any():
            yield Features(part, share, columns[:, columns.any(axis=0)], prior)


def _tamed(rest: np.ndarray, design: Design, nodes: int) -> np.ndarray:
    return rest if is_large(design, nodes) else softened(evened(rest, design, nodes), design)


def _prepared(values: np.ndarray, design: Design, rounding: float, nodes: int) -> np.ndarray:
    return _tamed(residuals(values, design, rounding), design, nodes)


def measure_residuals(values: np.ndarray, design: Design) -> np.ndarray:
    """Of ``(scans, nodes, measures)`` values, each as a share of its largest."""
    return residuals(
        values / np.maximum(np.abs(values).max(axis=(0, 1)), np.finfo(float).tiny), design, _MEASURE_ROUNDING
    )


def log_diffusivities(values: np.ndarray, diffusivities: Sequence[bool]) -> np.ndarray:
    """``(scans, nodes, measures)`` values with these measures on a log scale about one, whatever their unit.

    Age and scanners scale diffusivities, which only on a log scale is a shift that regression removes.
    """
    logged = np.array(diffusivities) & (values > 0).all(axis=(0, 1))
    values = np.log(values, out=values.astype(float), where=logged)
    return values + logged * (1 - values.mean(axis=(0, 1)))


def measure_features(values: np.ndarray, design: Design) -> list[Features]:
    """From ``(scans, nodes, measures)`` values, after `log_diffusivities`."""
    rest = _tamed(measure_residuals(values, design), design, values.shape[1])
    return [
        # Real effects are mostly broad.
        *_windows("profile", by_variance(rest), {WHOLE: 0.60}),
        *_windows("profile", by_covariance(rest), {0.03: 0.10, 0.08: 0.15, 0.2: 0.08, WHOLE: 0.05}),
        # A strong lesion inflates the pooled covariance at its own nodes, and so hides from the above. In a
        # small cohort, only such a one can be found.
        *_windows("profile", standardised(rest), {NODE: 0.01, 0.03: 0.08}, _STRONG_PRIOR),
    ]


def rounding_level(logs: np.ndarray) -> float:
    """The spread below which a dimensionless feature of a cohort with these centred logs is noise."""
    return 1e-5 * float(np.median(np.abs(logs).max(axis=(-1, -2)))) + 1e-11


def _planarity(tensors: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """How far the two minor eigenvalues lie apart, as where fibres cross. The four measures hardly see it.

    It is zero at nodes whose mean is nearly a cylinder. There the noisiest subjects choose the minor axes,
    and so would seem more planar.
    """
    values = logs[..., 1, 1] - logs[..., 0, 0]
    gaps = np.diff(np.linalg.eigvalsh(logm(tensors).mean(axis=0)))[:, 0]
    return (values * (gaps > 2 * values.std(axis=0)))[..., None]


def tensor_features(tensors: np.ndarray, logs: np.ndarray, design: Design) -> list[Features]:
    """What the measures do not show, from aligned tensors and their centred logs."""
    rounding, nodes = rounding_level(logs), logs.shape[1]
    planarity = _prepared(_planarity(tensors, logs), design, rounding, nodes)
    turns = _prepared(logs[..., *_OFF_DIAGONAL], design, rounding, nodes)
    return [
        *_windows("profile", by_covariance(planarity), {0.08: 0.02, 0.2: 0.01, WHOLE: 0.01}),
        *_windows("orientation", by_covariance(turns), {0.08: 0.03, 0.2: 0.03}),
    ]


def innovation_features(innovations: np.ndarray, logs: np.ndarray, design: Design) -> list[Features]:
    """From what the pooled model did not predict, ``(scans, nodes - 1, 3, 3)``."""
    rounding, nodes = rounding_level(logs), logs.shape[1]
    local = by_variance(
        _prepared(innovations.diagonal(axis1=-2, axis2=-1) @ _COMBINATIONS.T, design, rounding, nodes)
    )
    # The model's own rotations leave off-diagonal innovations even where the tensors have none.
    oriented = residuals(logs[..., *_OFF_DIAGONAL], design, rounding).any(axis=(0, 1))
    turns = by_variance(_prepared(innovations[..., *_OFF_DIAGONAL] * oriented, design, rounding, nodes))
    roughness = np.log((innovations**2).mean(axis=(1, 2, 3)) + rounding**2)[:, None, None]
    return [
        *_windows("local", local, {NODE: 0.02, 0.03: 0.04}, _STRONG_PRIOR),
        *_windows("local", local, {0.08: 0.02}),
        *_windows("orientation", turns, {0.03: 0.03}, _STRONG_PRIOR),
        *_windows("orientation", turns, {0.08: 0.03}),
        *_windows("roughness", softened(residuals(roughness, design, rounding), design), {WHOLE: 0.03}),
    ]


def weight_features(gradients: np.ndarray, design: Design) -> list[Features]:
    """The leading principal components of the subjects' ``(scans, weights)`` gradients.

    A Newton step from the pooled weights is linear in a group's mean gradient, so the groups' weights
    differ exactly as far as their gradients do.
    """
    components, sizes, _ = np.linalg.svd(design.residualize(gradients), full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-5 * np.linalg.norm(gradients))
    counts = [k for k in _COMPONENTS if k <= rank and (k == 1 or k < design.freedom / 3)]
    return [
        Features("weights", _WEIGHTS_SHARE / len(counts), components[:, :k], _WEIGHTS_PRIOR, joint=True)
        for k in counts
    ]
