"""Evening out the subjects' scales, so that groups which differ only in spread become nearly exchangeable.

Permuting a correlation rejects too often when the scans that weigh most in a comparison, such as those of a
small group, are also the most variable. Dividing each scan's profile by its own size cures that, as in a
spatial-sign test. It uses no label, so the test stays exact for exchangeable subjects. The scans of one
person or family share a size.
"""

import numpy as np

from neurosru.design.matrices import Design, summing
from neurosru.stats.filters import robust_spread
from neurosru.stats.scores import divided

_FULL_AT_IMBALANCE = 0.25
"""Groups of 10 and 20 are past this, and need all of it. Equal groups need none, and would lose power."""

_ENOUGH_TO_STUDENTISE = 60
"""With this many clusters' worth of weight, t allows for any unequal spread by itself. Evening would then only
make the test one of medians, which a large cohort can tell from means."""

_SLIGHT = 0.2
"""A need below this is met by evening in a cohort of any size, which is quicker than t."""

_ROUNDS = 4
"""Sizes and the weighted fit depend on each other, and hardly move after this many turns."""

_LEAST_SIZE = 0.2
"""As a share of the median size. Without it, the central scan of a very short tract takes all the weight."""


def _effective_clusters(design: Design) -> float:
    """All of them for two equal groups, and fewer as a contrast's weight gathers on some."""
    return float(design.cluster_freedom.min() + 1)


def _need(design: Design) -> float:
    imbalance = 1 - _effective_clusters(design) / design.exchange.n_clusters
    return round(float(np.clip(imbalance / _FULL_AT_IMBALANCE, 0, 1)), 9)


def _too_large_to_even(design: Design) -> bool:
    return _effective_clusters(design) >= _ENOUGH_TO_STUDENTISE and _need(design) > _SLIGHT


def needs_studentising(design: Design) -> bool:
    """Whether the test of means scores t, and not the correlation."""
    return not design.exchangeable or _too_large_to_even(design)


def evening_strength(design: Design) -> float:
    """The power of its size that each scan is divided by, from 0 to 1."""
    return 0.0 if _too_large_to_even(design) else _need(design)


def evened(residuals: np.ndarray, design: Design) -> np.ndarray:
    """``(scans, nodes, channels)`` residuals, each scan's channel divided by its size as far as needed."""
    if not (strength := evening_strength(design)):
        return residuals
    channels = [_evened(channel, design, strength) for channel in np.moveaxis(residuals, -1, 0)]
    return np.stack(channels, axis=-1)


def _evened(values: np.ndarray, design: Design, strength: float) -> np.ndarray:
    precision = divided(np.ones(values.shape[1]), robust_spread(values)[1]) ** 2
    clusters, rest = design.exchange.clusters, values
    for _ in range(_ROUNDS):
        sizes = np.sqrt(np.bincount(clusters, rest**2 @ precision) / np.bincount(clusters))[clusters]
        if not np.median(sizes):
            return values
        weights = np.maximum(sizes / np.median(sizes), _LEAST_SIZE) ** -strength
        rest = _weighted_residuals(values, design, weights)
    return rest * weights[:, None]


def _weighted_residuals(values: np.ndarray, design: Design, weights: np.ndarray) -> np.ndarray:
    """About the weighted least-squares fit of the blocks and the nuisance terms."""
    blocks = design.exchange.blocks
    sums, totals = summing(blocks) * weights, np.bincount(blocks, weights)[:, None]
    rest, basis = (each - (sums @ each / totals)[blocks] for each in (values, design.basis))
    if basis.size:
        weighted = basis.T * weights
        rest -= basis @ np.linalg.solve(weighted @ basis, weighted @ rest)
    return rest
