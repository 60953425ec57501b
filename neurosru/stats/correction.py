"""Step-down family-wise correction under shared relabellings (Westfall and Young, 1993)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosru.stats.permutation import TIE_TOLERANCE, own_tails

_BLOCK = 64


def min_p(family: Sequence[np.ndarray]) -> np.ndarray:
    """The corrected p of each statistic, given as its values with the observed one first."""
    pvalues = [own_tails(values) for values in family]
    observed = np.array([each[0] for each in pvalues])
    order, smallest, corrected = np.argsort(-observed, kind="stable"), np.ones(1), np.empty(len(family))
    for k in order:
        smallest = np.minimum(smallest, pvalues[k])
        corrected[k] = np.mean(smallest <= observed[k])
    corrected[order[::-1]] = np.maximum.accumulate(corrected[order[::-1]])
    return corrected


@dataclass(frozen=True)
class MaxT:
    """Step-down max-t over a family too large to keep its values under every relabelling.

    Each batch is `enter`ed into a `blank` array, and reduced to `counts`, which add up.

    Attributes
    ----------
    places : (statistics,) ndarray of int
        Each statistic's rank from 1, the least observed value first. The pooled ones share rank 0.
    thresholds : (blocks, block) ndarray
        Each rank's observed value, less the tolerance for ties, and padded with infinity.
    """

    places: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, observed: np.ndarray, pooled: int = 0) -> "MaxT":
        """The ``pooled`` least statistics get a p of 1. Only their maximum is kept, for the others' sake."""
        order = np.argsort(observed, kind="stable")
        ranked = observed[order[pooled:]]
        thresholds = np.pad(ranked, (1, -(len(ranked) + 1) % _BLOCK), constant_values=(0, np.inf))
        places = np.maximum(np.argsort(order) + 1 - pooled, 0)
        return cls(places, thresholds.reshape(-1, _BLOCK) * (1 - TIE_TOLERANCE))

    def blank(self, rows: int) -> np.ndarray:
        return np.zeros((self.thresholds.size, rows), self.thresholds.dtype)

    @staticmethod
    def enter(values: np.ndarray, places: np.ndarray, scores: np.ndarray) -> None:
        """Write the ``(..., rows)`` scores of some statistics, whose ranks are ``places``, into a blank."""
        ranked = np.nonzero(places)
        values[places[ranked]] = kept = scores[ranked]
        if len(kept) < places.size:
            # Masking the others in place is several times quicker than gathering the pooled ones.
            scores[ranked] = 0
            np.maximum(values[0], scores.max(axis=tuple(range(places.ndim))), out=values[0])
            scores[ranked] = kept

    def counts(self, values: np.ndarray) -> np.ndarray:
        """For each rank, in how many rows the largest value up to that rank reaches the observed one."""
        blocks = values.reshape(*self.thresholds.shape, -1)
        after = np.maximum.accumulate(blocks.max(axis=1))
        if np.isnan(after[-1]).any():
            raise FloatingPointError("The test statistic is not finite, so no p-value can be given.")
        before = np.vstack([np.zeros_like(after[:1]), after[:-1]])
        # In most blocks a row is above every threshold or below all, and needs no look inside.
        above = before >= self.thresholds[:, -1:]
        counts = np.repeat(above.sum(axis=1), _BLOCK).reshape(-1, _BLOCK)
        block, row = np.nonzero(~above & (after >= self.thresholds[:, :1]))
        running = np.maximum.accumulate(np.maximum(blocks[block, :, row], before[block, row, None]), axis=1)
        looked, starts = np.unique(block, return_index=True)
        counts[looked] += np.add.reduceat(running >= self.thresholds[block], starts, dtype=int)
        return counts.ravel()

    def corrected(self, counts: np.ndarray, rows: int) -> np.ndarray:
        """Each rank's p, from the summed ``counts`` of all ``rows`` but the observed one."""
        pvalues = (counts[: self.places.max() + 1] + 1) / rows
        return np.maximum.accumulate(pvalues[::-1])[::-1]
