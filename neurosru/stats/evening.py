"""Evening out the subjects' scales, so that groups which differ only in spread become nearly exchangeable.

Permuting a correlation rejects too often when the scans that weigh most in a comparison, such as those of a
small group, are also the most variable. Dividing each scan's profile by its own size cures that, as in a
spatial-sign test. Sizes are found without the labels, and the scans of a person or family share one.
"""

import numpy as np

from neurosru.design.matrices import Design
from neurosru.stats.filters import robust_spread
from neurosru.stats.scores import divided

_FULL_AT_IMBALANCE = 0.25
"""Groups of 10 and 20 are past this, and need all of it."""

_LEAST_BY_SCANS = {16: 1.0, 20: 0.7, 44: 0.7, 80: 1.0}
"""Equal groups need some too. A more variable half leaves t fewer degrees of freedom than its relabellings
have, which shows in the largest of many scores. Partial evening keeps more power, and leaves skewed values a
bias that shows as the cohort grows."""

_NODES_FOR_A_SIZE = 8
"""With fewer, a scan's size cannot be told from its values."""

_LARGE, _LARGE_WITHOUT_SIZES = 200, 60
"""With this many clusters' worth of weight, t allows for any unequal spread by itself. Evening, or drawing in
tails, would then only make the test one of medians, which a large cohort can tell from means."""

_ROUNDS = 4
"""Sizes and the weighted fit depend on each other, and hardly move after this many turns."""

_LEAST_SIZE = 0.2
"""As a share of the median size. Without it, the central scan of a very short tract takes all the weight."""


def _effective_clusters(design: Design) -> float:
    """All of them for two equal groups, and fewer as a contrast's weight gathers on some."""
    return float(design.cluster_freedom.min() + 1)


def _has_sizes(design: Design, nodes: int) -> bool:
    return design.exchange.independent and nodes >= _NODES_FOR_A_SIZE


def is_large(design: Design, nodes: int) -> bool:
    """Whether the residuals of a tract of so many nodes are tested as they are."""
    return round(_effective_clusters(design)) >= (
        _LARGE if _has_sizes(design, nodes) else _LARGE_WITHOUT_SIZES
    )


def needs_studentising(design: Design, nodes: int) -> bool:
    """Whether the test of means scores t, and not the correlation."""
    return not design.exchangeable or is_large(design, nodes)


def evening_strength(design: Design, nodes: int) -> float:
    """The power of its size that each scan is divided by, in tenths from 0 to 1."""
    if is_large(design, nodes):
        return 0.0
    imbalance = 1 - _effective_clusters(design) / design.exchange.n_clusters
    need = float(np.clip(imbalance / _FULL_AT_IMBALANCE, 0, 1))
    if not _has_sizes(design, nodes):
        return round(need, 1)
    least = np.interp(design.n, list(_LEAST_BY_SCANS), list(_LEAST_BY_SCANS.values()))
    # The imbalance grows with the square of the gap in the groups' sizes, and the harm with the gap itself.
    return round(float(least + (1 - least) * np.sqrt(need)), 1)


def evened(residuals: np.ndarray, design: Design, nodes: int) -> np.ndarray:
    """``(scans, places, channels)`` residuals, each scan's channel divided by its size as far as needed.

    ``nodes`` are the tract's, which the model's features have fewer of.
    """
    if not (strength := evening_strength(design, nodes)) or not residuals.any():
        return residuals
    exchange, spread = design.exchange, robust_spread(residuals)[1]
    precision = divided(np.ones_like(spread), spread).T[..., None] ** 2
    values = rest = np.ascontiguousarray(residuals.mT)
    for _ in range(_ROUNDS):
        squares = exchange.cluster_sums @ (rest.swapaxes(0, 1) ** 2 @ precision)[..., 0].T
        sizes = np.sqrt(squares / np.bincount(exchange.clusters)[:, None])[exchange.clusters]
        weights = np.maximum(divided(sizes, np.median(sizes, axis=0)), _LEAST_SIZE)[..., None] ** -strength
        rest = _weighted_residuals(values, design, weights)
    rest *= weights
    # The weighted fit's own error adds to the term's estimate where sizes go with the term, and not under a
    # relabelling. The estimate is shrunk by as much.
    effects = np.tensordot(design.directions, np.tensordot(design.directions, rest, (0, 0)), 1)
    return (rest - effects * (1 - _inflation(design, weights, sizes) ** -0.5)[:, None]).mT


def _inflation(design: Design, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each channel, the factor by which the weighted fit raises a contrast's variance, at most."""
    regressors, variances = design.regressors.T[:, None], (sizes[..., None] * weights) ** 2
    plain, refitted = (
        (each**2 * variances).sum(axis=0)
        for each in (regressors, _weighted_residuals(regressors, design, weights))
    )
    return np.maximum(divided(refitted, plain).max(axis=1), 1)


def _weighted_residuals(values: np.ndarray, design: Design, weights: np.ndarray) -> np.ndarray:
    """Of ``(scans, channels, nodes)`` values, about each channel's weighted fit of blocks and nuisance."""
    sums = design.exchange.block_sums
    totals = (sums @ weights[..., 0])[..., None]

    def centred(columns: np.ndarray) -> np.ndarray:
        means = (sums @ (weights * columns).reshape(design.n, -1)).reshape(*totals.shape[:2], -1) / totals
        return columns - means[design.exchange.blocks]

    rest = centred(values)
    if design.basis.size:
        basis = centred(design.basis[:, None]).swapaxes(0, 1)
        weighted = (basis * weights.swapaxes(0, 1)).mT
        rest -= (basis @ np.linalg.solve(weighted @ basis, weighted @ rest.swapaxes(0, 1))).swapaxes(0, 1)
    return rest
