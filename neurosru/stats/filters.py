"""Label-free preparation of ``(subjects, nodes, channels)`` features for contrasts along a tract."""

import numpy as np

from neurosru.design.matrices import Design
from neurosru.stats.scores import divided

NODE, WHOLE = 0.0, np.inf
"""The window widths that mean single nodes and the whole tract."""

_OBSERVED_SHARE = 0.3
"""Of the correlations between nodes; the rest depends on distance alone."""

_RIDGE, _RIDGE_NODES = 0.43, 33
"""A ridge that makes 30% of the whole the identity at 33 nodes. It grows with the number of nodes, as the
other eigenvalues do, so that sampling a tract more finely does not sharpen the filter."""

_MAD_TO_SD = 1.4826


def residuals(features: np.ndarray, design: Design, rounding: float) -> np.ndarray:
    """Without the nuisance terms; zero in each column whose spread is no more than ``rounding``."""
    rest = design.residualize(features)
    rest *= rest.std(axis=0) > rounding
    return rest


def robust_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median and its standard deviation by the MAD, which is zero only if all are equal."""
    centre = _median(values)
    return centre, np.maximum(_MAD_TO_SD * _median(np.abs(values - centre)), 0.05 * values.std(axis=0))


def _median(values: np.ndarray) -> np.ndarray:
    """Over the first axis. NumPy's vectorised sort is several times quicker than its median."""
    ordered = np.sort(np.moveaxis(values, 0, -1))
    return (ordered[..., (len(values) - 1) // 2] + ordered[..., len(values) // 2]) / 2


def softened(values: np.ndarray, design: Design) -> np.ndarray:
    """Residuals with long tails drawn in, so that one failed fit does not hide a difference at its node."""
    centre, scale = robust_spread(values)
    return design.residualize(scale * np.arcsinh(divided(values - centre, scale)))


def standardised(values: np.ndarray) -> np.ndarray:
    return divided(values, values.std(axis=0))


def by_variance(values: np.ndarray) -> np.ndarray:
    """Each node divided by its variance: the best weighting if nodes were independent."""
    return divided(values, values.var(axis=0))


def by_covariance(values: np.ndarray) -> np.ndarray:
    """Each channel multiplied along the tract by the inverse of its covariance between nodes.

    A window over the result is the matched filter for a difference of that window's shape. There are few
    subjects for so many nodes, so the correlations are shrunk towards ones that depend on distance alone.
    """
    n, nodes, _ = values.shape
    spread = values.std(axis=0)
    ridge = _RIDGE * max(1, nodes / _RIDGE_NODES) * np.eye(nodes)
    lags = np.abs(np.arange(nodes) - np.arange(nodes)[:, None])
    solved = []
    for channel in divided(values, spread).T:
        observed = channel @ channel.T / n
        stationary = (np.bincount(lags.ravel(), np.triu(observed).ravel()) / nodes)[lags]
        shrunk = _OBSERVED_SHARE * observed + (1 - _OBSERVED_SHARE) * stationary + ridge
        solved.append(np.linalg.solve(shrunk, channel))
    return divided(np.array(solved).T, spread)


def windowed(values: np.ndarray, width: float) -> np.ndarray:
    """``(subjects, columns)`` of Gaussian-weighted sums; sigma is ``width`` times the tract's length."""
    n, nodes, _ = values.shape
    if width == NODE:
        return values.reshape(n, -1)
    sigma = width * nodes
    # Windows 0.8 sigma apart keep at least 98% of the signal of a lesion that falls between two of them.
    centres = np.linspace(0, nodes - 1, min(nodes, 1 + round((nodes - 1) / (0.8 * sigma))))
    return (np.exp(-0.5 * ((np.arange(nodes) - centres[:, None]) / sigma) ** 2) @ values).reshape(n, -1)
