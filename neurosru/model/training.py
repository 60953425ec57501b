"""Fitting the SPD-SRU to centred sequences: the pooled model, and each group's from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurosru.model.centring import ANCHOR, anchored
from neurosru.model.kernel.batch import Kernel
from neurosru.model.weights import FIELDS, ROOTS, SIZE, SKEWS

LAYERS = 3
POOLED_STEPS, POOLED_RATE = 40, 0.05
GROUP_STEPS, GROUP_RATE = 20, 0.01

_FLOAT32_LOGS = (1e-3, 1.5)
"""float32 serves while the centred logs' typical size is above the first and all are below the second."""


@dataclass(frozen=True)
class Task:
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
    def from_logs(cls, logs: np.ndarray) -> "Task":
        sizes = np.abs(np.linalg.eigvalsh(logs))
        spread = float(np.sqrt(np.mean(sizes**2)))
        step = np.empty(SIZE)
        step[ROOTS], step[SKEWS] = 1, min(spread, 1.0)
        narrow = spread > _FLOAT32_LOGS[0] and sizes.max() < _FLOAT32_LOGS[1]
        return cls(anchored(logs), np.float32 if narrow else np.float64, step)

    def kernel(self) -> Kernel:
        return Kernel(self.sequences, ANCHOR, LAYERS, self.dtype)

    def trivial_losses(self) -> tuple[float, float]:
        """The losses of predicting the previous node, and of predicting the cohort's mean."""
        targets = self.sequences[:, 1:]

        def loss(guess: np.ndarray) -> float:
            middle, *ends = (np.linalg.slogdet(x)[1].mean() for x in ((guess + targets) / 2, guess, targets))
            return max(float(middle - sum(ends) / 2), 0.0)

        return loss(self.sequences[:, :-1]), loss(ANCHOR)


def initial_weights() -> np.ndarray:
    """Close to copying the previous node, with no root so near zero that its gradient vanishes."""
    weights = np.zeros((LAYERS, SIZE))
    weights[:, FIELDS["root_y"]] = np.sqrt(0.2)
    weights[:, FIELDS["root_t"]] = np.sqrt([0.04, 0.96])
    weights[:, FIELDS["root_s"]] = np.sqrt([0.96, 0.01, 0.01, 0.01, 0.01])
    return weights


def _adam(
    weights: np.ndarray, gradient: Callable[[np.ndarray], np.ndarray], rate: np.ndarray, steps: int
) -> np.ndarray:
    """Adam with a short warm-up and a cosine decay."""
    first, second = np.zeros_like(weights), np.zeros_like(weights)
    for k in range(1, steps + 1):
        slope = gradient(weights)
        first += 0.2 * (slope - first)
        second += 0.01 * (slope**2 - second)
        size = np.sqrt(second / (1 - 0.99**k))
        # A relative floor keeps rounding noise in a flat direction from being scaled up to a full step.
        size += 1e-4 * size.max(axis=(-1, -2), keepdims=True) + 1e-30
        schedule = min(1, 10 * k / steps) * np.cos(np.pi / 2 * (k - 1) / steps) ** 2
        weights = weights - rate * schedule * first / (1 - 0.8**k) / size
    return weights


def fit_pooled(task: Task, kernel: Kernel) -> tuple[np.ndarray, np.ndarray]:
    """The weights ``(layers, 21)`` fitted to all subjects, and the loss before each step."""
    losses = []

    def gradient(weights: np.ndarray) -> np.ndarray:
        loss, slopes = kernel.gradients(weights)
        losses.append(loss.mean())
        return slopes.mean(axis=0)

    return _adam(initial_weights(), gradient, POOLED_RATE * task.step, POOLED_STEPS), np.array(losses)


def group_shares(regressor: np.ndarray) -> np.ndarray:
    """Subjects' weights ``(2, subjects)`` in the groups' losses, from the residualised group regressor."""
    shares = np.maximum([regressor, -regressor], 0)
    return shares / shares.sum(axis=1, keepdims=True)


def retrain_groups(task: Task, kernel: Kernel, pooled: np.ndarray, regressor: np.ndarray) -> np.ndarray:
    """Both groups' weights ``(2, layers, 21)``, retrained from the pooled ones as in the paper."""
    shares = group_shares(regressor)
    start = np.stack([pooled, pooled])
    return _adam(
        start, lambda models: kernel.group_gradients(models, shares), GROUP_RATE * task.step, GROUP_STEPS
    )


def newton_groups(task: Task, kernel: Kernel, pooled: np.ndarray, regressor: np.ndarray) -> np.ndarray:
    """Both groups' weights ``(2, layers, 21)``, one damped Newton step from the pooled ones.

    The step is taken in the span of the gradients' leading principal components, where subjects differ,
    with the pooled loss's curvature from finite differences.
    """
    gradients = (kernel.gradients(pooled)[1] * task.step).reshape(len(regressor), -1)
    mean = gradients.mean(axis=0)
    directions = np.linalg.svd(gradients - mean, full_matrices=False)[2][: min(8, len(regressor) - 1)]
    moves = directions.reshape(-1, LAYERS, SIZE) * task.step
    probe = 0.01
    moved = np.stack(
        [(kernel.gradients(pooled + probe * move)[1].mean(axis=0) * task.step).ravel() for move in moves]
    )
    hessian = (moved - mean) @ directions.T / probe
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    damped = np.abs(curvatures) + 0.1 * np.abs(curvatures).max() + 1e-30
    slopes = group_shares(regressor) @ gradients @ directions.T
    return pooled - np.tensordot(slopes @ axes / damped @ axes.T, moves, axes=1)
