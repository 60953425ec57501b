"""Choosing a few scans to stand for a cohort."""

import numpy as np


def evenly_ranked(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of ``count`` of the values, or of all if they are fewer, at evenly spaced ranks.

    The choice follows the values and not their order, which may follow the groups. A permutation test of
    anything computed from it therefore stays exact.
    """
    count = min(count, len(values))
    ranks = (2 * np.arange(count) + 1) * len(values) // (2 * count)
    return np.argsort(values, kind="stable")[ranks]
