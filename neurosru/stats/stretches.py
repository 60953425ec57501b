"""Where: tests of single nodes, of stretches of every length, and of the whole tract's mean."""

from dataclasses import dataclass

import numpy as np

from neurosru.design.matrices import Design
from neurosru.stats.evening import evened
from neurosru.stats.features import measure_residuals
from neurosru.stats.filters import standardised
from neurosru.stats.scores import ClusterT, RobustT, studentised


def stretch_bounds(nodes: int) -> np.ndarray:
    """``(stretches, 2)`` starts and stops: single nodes, then 2, 4, 8 ... at half overlap, then all."""
    bounds = []
    for length in sorted({min(2**power, nodes) for power in range(nodes.bit_length() + 1)}):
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

    @classmethod
    def of(cls, values: np.ndarray, design: Design, dtype: type) -> "StretchTests":
        """From ``(scans, nodes, measures)`` values as measured."""
        rest = evened(measure_residuals(values, design), design).astype(dtype)
        bounds, columns = stretch_bounds(values.shape[1]), []
        for measure in np.moveaxis(rest, -1, 0):
            columns += [stretch_means(standardised(measure), bounds), measure.mean(axis=1, keepdims=True)]
        return cls(studentised(np.hstack(columns), design, dtype), *values.shape[1:])

    def __call__(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self.scorer(batch)
        scores = scores.reshape(len(scores), self.measures, -1, len(batch))
        return scores[:, :, : self.nodes], scores[:, :, :-1], scores[:, :, -1:]


def innermost(bounds: np.ndarray) -> np.ndarray:
    """Which of these distinct stretches hold none of the others."""
    holds = (bounds[:, None, 0] <= bounds[:, 0]) & (bounds[:, None, 1] >= bounds[:, 1])
    return holds.sum(axis=1) == 1
