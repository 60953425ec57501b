"""What the SPD-SRU is fitted to: predicting each node of a centred sequence from the ones before it."""

from dataclasses import dataclass, replace

import numpy as np

from neurosru.geometry.batched import blockwise, eigenvalues
from neurosru.geometry.stein import squared_distance
from neurosru.model.centring import ANCHOR, anchored
from neurosru.model.kernel.batch import Kernel
from neurosru.model.weights import ROOTS, SCALES, SIZE, SKEWS

LAYERS = 3
"""As in the paper's tract study."""

_FLOAT32_LOGS = (1e-3, 1.5)
"""float32 serves while the centred logs' typical size is above the first and all are below the second."""

_LEAST_LAG = LAYERS * SCALES[0]
"""Even its quickest state keeps some of the past, so the model trails its input by this share of a node."""


@dataclass(frozen=True)
class PredictionProblem:
    """Next-node prediction on one cohort.

    Attributes
    ----------
    sequences : (subjects, nodes, 3, 3) ndarray
        Centred and anchored.
    dtype : type
        The precision that they need.
    step : (21,) ndarray
        Each weight's natural step. A rotation moves the anchor, so it must be small beside the data's spread.
    """

    sequences: np.ndarray
    dtype: type
    step: np.ndarray

    @classmethod
    def from_logs(cls, logs: np.ndarray) -> "PredictionProblem":
        """From centred ``(subjects, nodes, 3, 3)`` logs."""
        squares = np.einsum("stij,stij->st", logs, logs)
        spread = float(np.sqrt(squares.mean() / 3))
        step = np.empty(SIZE)
        step[ROOTS], step[SKEWS] = 1, min(spread, 1.0)
        least, most = _FLOAT32_LOGS
        narrow = spread > least and (np.abs(eigenvalues(logs[squares >= most**2])) < most).all()
        return cls(blockwise(anchored, logs), np.float32 if narrow else np.float64, step)

    def subset(self, subjects: np.ndarray | slice) -> "PredictionProblem":
        return replace(self, sequences=self.sequences[subjects])

    def kernel(self) -> Kernel:
        return Kernel(self.sequences, ANCHOR, LAYERS, self.dtype)

    def trivial_losses(self) -> np.ndarray:
        """``(subjects, 2)``: the losses of predicting the previous node, and the cohort's mean."""

        def of_block(sequences: np.ndarray) -> np.ndarray:
            guesses = sequences[:, :-1], ANCHOR
            return np.column_stack([squared_distance(x, sequences[:, 1:]).mean(axis=1) for x in guesses])

        return blockwise(of_block, self.sequences)


def forecast_loss_ratio(logs: np.ndarray) -> float:
    """About what the fitted model's loss will be, as a share of that of copying the previous node.

    On close matrices the model is nearly linear in the logs. It ends up copying the previous node with its
    least lag, drawn towards the cohort's mean as far as helps, and that much is a regression. On real tracts
    the fitted loss is mostly within 0.005 of this.
    """

    def products(block: np.ndarray) -> np.ndarray:
        flat = block.reshape(len(block), -1, 9)
        changes = np.diff(flat, axis=1, prepend=0)
        errors = changes[:, 1:] + _LEAST_LAG * changes[:, :-1]
        series = np.stack([errors, flat[:, :-1], changes[:, 1:]], axis=1).reshape(len(block), 3, -1)
        return series @ series.mT

    (error, overlap, _), (_, level, _), (_, _, copy) = blockwise(products, logs).sum(axis=0)
    gain = overlap**2 / level if overlap < 0 else 0
    return float((error - gain) / copy) if copy else np.inf
