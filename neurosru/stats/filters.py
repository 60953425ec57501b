"""Label-free preparation of ``(subjects, nodes, channels)`` features for contrasts along a tract."""

import numpy as np
from scipy.linalg import toeplitz

from neurosru.design.matrices import Design
from neurosru.stats.welch import divided

NODE, WHOLE = 0.0, np.inf
"""The window widths that mean single nodes and the whole tract."""

_OBSERVED_SHARE = 0.3
_RIDGE, _RIDGE_NODES = 0.43, 33


def residuals(features: np.ndarray, design: Design, rounding: float) -> np.ndarray:
    """Without the nuisance terms; zero in each column whose spread is no more than ``rounding``."""
    rest = design.residualize(features)
    return rest * (rest.std(axis=0) > rounding)


def softened(values: np.ndarray, design: Design) -> np.ndarray:
    """Residuals with long tails drawn in, so that one failed fit does not hide a difference at its node."""
    centred = values - np.median(values, axis=0)
    scale = np.maximum(1.4826 * np.median(np.abs(centred), axis=0), 0.05 * values.std(axis=0))
    return design.residualize(scale * np.arcsinh(divided(centred, scale)))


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
    solved = []
    for channel in divided(values, spread).T:
        observed = channel @ channel.T / n
        stationary = toeplitz([observed.trace(lag) / nodes for lag in range(nodes)])
        shrunk = _OBSERVED_SHARE * observed + (1 - _OBSERVED_SHARE) * stationary + ridge
        solved.append(np.linalg.solve(shrunk, channel))
    return divided(np.array(solved).T, spread)


def windowed(values: np.ndarray, width: float) -> np.ndarray:
    """``(subjects, columns)`` of Gaussian-weighted sums; sigma is ``width`` times the tract's length."""
    n, nodes, _ = values.shape
    if width == NODE:
        return values.reshape(n, -1)
    sigma = width * nodes
    centres = np.linspace(0, nodes - 1, min(nodes, 1 + round((nodes - 1) / (0.8 * sigma))))
    return (np.exp(-0.5 * ((np.arange(nodes) - centres[:, None]) / sigma) ** 2) @ values).reshape(n, -1)
