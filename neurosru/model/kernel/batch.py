"""A cohort of 3x3 sequences laid out for the compiled SPD-SRU: predictions, losses and gradients."""

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.tensors import from_components, to_components
from neurosru.model.kernel.lanes import LANES
from neurosru.model.kernel.sweep import COEFFICIENTS, FRAME, sweep
from neurosru.model.weights import coefficients


class Kernel:
    """Predicts each node from the ones before it, under squared Stein distance. Not thread-safe.

    Parameters
    ----------
    sequences : (subjects, nodes, 3, 3) ndarray
        SPD matrices of order one.
    initial_state : (3, 3) ndarray
    layers : int
    dtype : float32 or float64
    """

    def __init__(self, sequences: np.ndarray, initial_state: np.ndarray, layers: int, dtype: type) -> None:
        self.subjects, self._steps = len(sequences), sequences.shape[1] - 1
        self._dtype, self._newton = dtype, 2 if dtype is np.float32 else 4
        blocks = -(-self.subjects // LANES)
        # Spare lanes repeat the first subjects.
        self._lanes = (np.arange(blocks * LANES) % self.subjects).reshape(blocks, LANES)
        packed = np.moveaxis(to_components(sequences)[self._lanes], 1, -1)
        self._inputs, self._targets, self._outputs = (self._zeros(blocks, self._steps, 6) for _ in range(3))
        self._inputs[:], self._targets[:] = packed[:, :-1], packed[:, 1:]
        self._start = self._zeros(6)
        self._start[:] = to_components(initial_state)[:, None]
        self._excess = self._zeros(blocks, self._steps)
        self._coefficients, self._gradients = (self._zeros(blocks, layers, COEFFICIENTS) for _ in range(2))
        self._scratch = (
            self._zeros(layers, self._steps + 1, FRAME),
            self._zeros(self._steps, 6),
            self._zeros(FRAME),
        )

    def predict(self, weights: np.ndarray) -> np.ndarray:
        """``(subjects, nodes - 1, 3, 3)``: the outputs that predict the second node onwards."""
        self._sweep(coefficients(weights[None])[0], self._targets)
        return from_components(self._unpacked(self._outputs))

    def gradients(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's mean loss ``(subjects,)`` and its gradient ``(subjects, layers, 21)``."""
        values, chain = coefficients(weights[None])
        self._sweep(values, self._targets, differentiate=True)
        by_layer = self._unpacked(self._gradients).swapaxes(0, 1) @ chain[0]
        return self._losses(), by_layer.swapaxes(0, 1) / self._steps

    def group_gradients(self, models: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Gradients of several ``(models, layers, 21)`` in one pass, each lane running its subject's model.

        ``shares`` is ``(models, subjects)``: the weight of each subject's loss, in at most one model.
        """
        values, chain = coefficients(models)
        self._sweep(values, self._targets, shares.argmax(axis=0), differentiate=True)
        summed = np.tensordot(shares, self._unpacked(self._gradients), axes=1)
        return (summed[..., None, :] @ chain)[..., 0, :] / self._steps

    def distance(self, models: np.ndarray) -> float:
        """Mean squared Stein distance between the predictions of two ``(2, layers, 21)`` models."""
        values = coefficients(models)[0]
        self._sweep(values[:1], self._targets)
        self._sweep(values[1:], self._outputs.copy())
        return float(self._losses().mean())

    def _sweep(
        self,
        values: np.ndarray,
        targets: np.ndarray,
        model: np.ndarray | None = None,
        differentiate: bool = False,
    ) -> None:
        chosen = values[..., None] if model is None else np.moveaxis(values[model[self._lanes]], 1, -1)
        self._coefficients[:] = chosen
        self._gradients[:] = 0
        given = self._inputs, targets, self._start, self._coefficients
        sweep(
            *given, self._outputs, self._excess, self._gradients, *self._scratch, self._newton, differentiate
        )
        if not (np.isfinite(self._excess).all() and np.isfinite(self._gradients).all()):
            raise InputError(
                "The tensors are too extreme for the model. Check them for failed fits and mixed units."
            )

    def _losses(self) -> np.ndarray:
        return np.log1p(self._unpacked(self._excess)).mean(axis=1) / 2

    def _unpacked(self, packed: np.ndarray) -> np.ndarray:
        by_subject = np.moveaxis(packed, -1, 1).astype(float, order="C")
        return by_subject.reshape(-1, *packed.shape[1:-1])[: self.subjects]

    def _zeros(self, *shape: int) -> np.ndarray:
        """Zeros with the lanes last, starting on a cache line so that no vector load straddles two."""
        size = int(np.prod(shape)) * LANES
        spare: np.ndarray = np.zeros(size + 16, self._dtype)
        first = -spare.ctypes.data % 64 // spare.itemsize
        return spare[first : first + size].reshape(*shape, LANES)
