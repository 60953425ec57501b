"""A cohort of 3x3 sequences laid out for the compiled SPD-SRU, to be evaluated or trained on."""

from dataclasses import dataclass
from math import prod

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.tensors import from_components, to_components
from neurosru.model.kernel import passes
from neurosru.model.kernel.coefficients import COEFFICIENTS
from neurosru.model.kernel.lanes import LANES
from neurosru.model.kernel.sweep import FRAME, Workspace

_NEWTON_STEPS = {"float32": 2, "float64": 4}
"""These take the root in a mean to each precision, over the range of matrices that it is used for."""

_CACHE_LINE = 64


@dataclass(frozen=True)
class Evaluation:
    """One model on each subject.

    Attributes
    ----------
    losses : (subjects,) ndarray
        The mean squared Stein distance of its predictions.
    gradients : (subjects, layers, 21) ndarray
    """

    losses: np.ndarray
    gradients: np.ndarray


class Kernel:
    """Predicts each node from the ones before it. It holds working memory, so each thread makes its own.

    Parameters
    ----------
    sequences : (subjects, nodes, 3, 3) ndarray
        SPD matrices of order one.
    initial_state : (3, 3) ndarray
    layers : int
    dtype : float32 or float64
    """

    def __init__(self, sequences: np.ndarray, initial_state: np.ndarray, layers: int, dtype: type) -> None:
        self._subjects, nodes = sequences.shape[:2]
        self._dtype, self._steps = dtype, nodes - 1
        blocks = -(-self._subjects // LANES)
        # Spare lanes repeat the first subjects.
        self._lanes = (np.arange(blocks * LANES) % self._subjects).reshape(blocks, LANES)
        self._sequences, self._predictions = self._zeros(blocks, nodes, 6), self._zeros(blocks, nodes, 6)
        self._sequences[:] = np.moveaxis(to_components(sequences)[self._lanes], 1, -1)
        self._work = Workspace(
            start=self._zeros(6),
            coefficients=self._zeros(layers, COEFFICIENTS),
            coefficient_bars=self._zeros(layers, COEFFICIENTS),
            tape=self._zeros(layers, nodes, FRAME),
            flow=self._zeros(self._steps, 6),
            bars=self._zeros(FRAME),
            newton_steps=_NEWTON_STEPS[np.dtype(dtype).name],
        )
        self._work.start[:] = to_components(initial_state)[:, None]

    def evaluate(self, weights: np.ndarray) -> Evaluation:
        """The loss of ``(layers, 21)`` weights, and its gradient."""
        gradients = np.empty((*self._lanes.shape, *weights.shape))
        losses = self._pass(weights, self._sequences, gradients)
        return Evaluation(losses, gradients.reshape(-1, *weights.shape)[: self._subjects] / self._steps)

    def predictions(self) -> np.ndarray:
        """``(subjects, nodes - 1, 3, 3)``: what the weights last evaluated predict for the second node on."""
        by_subject = np.moveaxis(self._predictions[:, 1:], -1, 1).reshape(-1, self._steps, 6)
        return from_components(by_subject[: self._subjects])

    def distance(self, models: np.ndarray) -> float:
        """Mean squared Stein distance between the predictions of two ``(2, layers, 21)`` models."""
        no_gradients = np.empty((0, LANES, *models.shape[1:]))
        self._pass(models[0], self._sequences, no_gradients)
        return float(self._pass(models[1], self._predictions.copy(), no_gradients).mean())

    def train(
        self, models: np.ndarray, shares: np.ndarray, rates: np.ndarray, batches: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run Adam on several models at once, each lane running its subject's model.

        Parameters
        ----------
        models : (models, layers, 21) ndarray
        shares : (models, subjects) ndarray
            The weight of each subject's loss, in at most one model.
        rates : (steps, 21) ndarray
        batches : int
            The steps take this many equal runs of the subjects in turn. Several must each fill whole blocks.

        Returns
        -------
        models : (models, layers, 21) ndarray
        losses : (steps, subjects in a batch) ndarray
            Before each step.
        """
        trained = np.array(models, float, order="C")
        lane_shares = np.zeros(self._lanes.shape)
        lane_shares.flat[: self._subjects] = shares.sum(axis=0)
        excess = self._zeros(len(rates), len(self._lanes) // batches, self._steps)
        passes.descend(
            self._sequences,
            shares.argmax(axis=0)[self._lanes],
            lane_shares,
            trained,
            np.zeros((len(trained), 3, *trained.shape[1:])),
            rates,
            self._predictions[0],
            excess,
            self._work,
        )
        _require_finite(excess, trained)
        return trained, _losses(excess).reshape(len(rates), -1)[:, : self._subjects]

    def _pass(self, weights: np.ndarray, targets: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        excess = self._zeros(len(self._lanes), self._steps)
        weights = np.array(weights, float, order="C")
        passes.evaluate(self._sequences, targets, weights, self._predictions, excess, gradients, self._work)
        _require_finite(excess, gradients)
        return _losses(excess).ravel()[: self._subjects]

    def _zeros(self, *shape: int) -> np.ndarray:
        """Zeros with the lanes last, starting on a cache line so that no vector load straddles two."""
        size = prod(shape) * LANES
        spare: np.ndarray = np.zeros(size + _CACHE_LINE, self._dtype)
        first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
        return spare[first : first + size].reshape(*shape, LANES)


def _losses(excess: np.ndarray) -> np.ndarray:
    """The mean squared distance over the nodes of ``(..., nodes, LANES)``; see `operations.compare`."""
    return np.log1p(excess).mean(axis=-2, dtype=float) / 2


def _require_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(each).all() for each in arrays):
        raise InputError(
            "The tensors are too extreme for the model. Check them for failed fits and mixed units."
        )
