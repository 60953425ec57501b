"""Where: tests of single nodes, of stretches of every length, and of the whole tract's mean."""

from dataclasses import dataclass

import numpy as np

from neurosru.design.matrices import Design
from neurosru.stats.evening import evened
from neurosru.stats.features import measure_residuals
from neurosru.stats.filters import standardised
from neurosru.stats.scores import ClusterT, RobustT, studentised

_SHORTEST_SHARE = 0.03
"""Of the tract. Shorter stretches only repeat their nodes, which lie closer than the voxels."""

_LENGTH_POWER, _LONG_SHARE = 0.15, 0.25
"""t² is multiplied by this power of a stretch's length, up to that share of the tract. Short stretches are
many, and would otherwise use up nearly all of the family's error rate."""


def stretch_bounds(nodes: int) -> np.ndarray:
    """``(stretches, 2)`` starts and stops: single nodes, then 2, 4, 8 ... at half overlap, then all."""
    bounds = []
    for length in sorted({min(2**power, nodes) for power in range(nodes.bit_length() + 1)}):
        if length == 1 or length >= _SHORTEST_SHARE * nodes:
            starts = {*range(0, nodes - length, max(1, length // 2)), nodes - length}
            bounds += [(start, start + length) for start in sorted(starts)]
    return np.array(bounds)


def stretch_means(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """``(scans, stretches)`` from ``(scans, nodes)``."""
    nodes = np.arange(values.shape[1])[:, None]
    inside = (nodes >= bounds[:, 0]) & (nodes < bounds[:, 1])
    return values @ (inside / inside.sum(axis=0)).astype(values.dtype)


@dataclass(frozen=True)
class StretchTests:
    """From a batch of relabellings to t² of the nodes, of the stretches, and of the tract's plain mean.

    Each is ``(contrasts, measures, places, rows)``. A stretch sums its nodes in units of their own spread, so
    that a noisy end does not drown its neighbours.
    """

    scorer: RobustT | ClusterT
    nodes: int
    measures: int
    weights: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, design: Design, dtype: type) -> "StretchTests":
        """From ``(scans, nodes, measures)`` values as measured."""
        nodes, measures = values.shape[1:]
        rest: np.ndarray = evened(measure_residuals(values, design), design, nodes).astype(dtype)
        bounds, columns = stretch_bounds(nodes), []
        for measure in np.moveaxis(rest, -1, 0):
            columns += [stretch_means(standardised(measure), bounds), measure.mean(axis=1, keepdims=True)]
        weights = np.minimum(np.diff(bounds[nodes:]), max(_LONG_SHARE * nodes, 1)) ** _LENGTH_POWER
        return cls(studentised(np.hstack(columns), design, dtype), nodes, measures, weights.astype(dtype))

    def __call__(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self.scorer(batch)
        scores = scores.reshape(len(scores), self.measures, -1, len(batch))
        scores[:, :, self.nodes : -1] *= self.weights
        return scores[:, :, : self.nodes], scores[:, :, :-1], scores[:, :, -1:]


def innermost(bounds: np.ndarray) -> np.ndarray:
    """Which of these distinct stretches hold none of the others."""
    holds = (bounds[:, None, 0] <= bounds[:, 0]) & (bounds[:, None, 1] >= bounds[:, 1])
    return holds.sum(axis=1) == 1
