"""Fitting the SPD-SRU to centred sequences: the pooled model, and each group's from it."""

from dataclasses import dataclass

import numpy as np

from neurosru.geometry.sampling import evenly_ranked
from neurosru.model.kernel.batch import Evaluation, Kernel
from neurosru.model.kernel.lanes import LANES
from neurosru.model.problem import LAYERS, PredictionProblem
from neurosru.model.weights import FIELDS, SIZE

POOLED_STEPS, POOLED_RATE = 40, 0.05
"""In natural steps. On real tracts the last ten steps lower the loss by under a thousandth."""

GROUP_STEPS, GROUP_RATE = 20, 0.01
"""A group's model starts from the pooled one, and has less far to go."""

_WARM_UP = 0.1
"""The share of the steps over which the rate rises, while Adam's estimates of scale are still rough."""

_MAX_BATCHES, _MAX_TRAINING_SUBJECTS = 8, 512
"""Each subject trained on is then seen five times or more. More subjects do not improve 63 weights."""

_NEWTON_DIRECTIONS = 8
"""As many principal components of the gradients as the test compares."""
_PROBE = 0.01
"""In natural steps: far enough for a difference of float32 gradients, and near enough to be linear."""
_NEWTON_DAMPING = 0.1
"""As a share of the largest curvature. It keeps the step short in directions where the loss is flat."""


def initial_weights() -> np.ndarray:
    """Close to copying the previous node, with no root so near zero that its gradient vanishes."""
    weights = np.zeros((LAYERS, SIZE))
    weights[:, FIELDS["root_y"]] = np.sqrt(0.2)
    weights[:, FIELDS["root_t"]] = np.sqrt([0.04, 0.96])
    weights[:, FIELDS["root_s"]] = np.sqrt([0.96, 0.01, 0.01, 0.01, 0.01])
    return weights


def _rates(problem: PredictionProblem, rate: float, steps: int) -> np.ndarray:
    """``(steps, 21)``: a short warm-up and a cosine decay."""
    done = np.arange(steps) / steps
    schedule = np.minimum(1, (done + 1 / steps) / _WARM_UP) * np.cos(np.pi / 2 * done) ** 2
    return rate * np.outer(schedule, problem.step)


def _deal_batches(difficulty: np.ndarray) -> np.ndarray:
    """``(batches, size)`` subjects, dealt out by rank so that the batches are alike and no label matters.

    A batch fills whole blocks of the kernel's lanes, and has -1 in those that it leaves empty.
    """
    chosen = evenly_ranked(difficulty, _MAX_TRAINING_SUBJECTS)
    size = LANES * -(-len(chosen) // (LANES * _MAX_BATCHES))
    padded = np.pad(chosen[::-1], (0, -len(chosen) % size), constant_values=-1)
    return padded.reshape(size, -1).T


@dataclass(frozen=True)
class PooledFit:
    """The outcome of `fit_pooled`.

    Attributes
    ----------
    weights : (layers, 21) ndarray
    batches : (batches, size) ndarray of int
        The subjects that the steps took in turn, and -1 in unused places.
    batch_losses : (steps, size) ndarray
        Those of each step's subjects, before the step.
    """

    weights: np.ndarray
    batches: np.ndarray
    batch_losses: np.ndarray

    def curve(self, final_losses: np.ndarray) -> np.ndarray:
        """The cohort's mean loss before each step and after the last, given each subject's final loss.

        The cohort is taken to have had as far to fall, in proportion, as one round of batches about the step.
        """
        members = self.batches[np.arange(len(self.batch_losses)) % len(self.batches)]
        then, at_end = (
            np.convolve(np.vecdot(losses, members >= 0), np.ones(len(self.batches)), "same")
            for losses in (self.batch_losses, final_losses[members])
        )
        ratios = np.divide(then, at_end, out=np.ones(len(then)), where=at_end > 0)
        return np.append(ratios, 1) * final_losses.mean()


def fit_pooled(problem: PredictionProblem, difficulty: np.ndarray) -> PooledFit:
    """Fit all subjects' model by Adam steps on one batch of them after another.

    ``difficulty`` is roughly each subject's loss. Batches are dealt by it.
    """
    batches = _deal_batches(difficulty)
    kernel = problem.subset(batches.ravel()).kernel()
    shares = (batches >= 0).reshape(1, -1)
    rates = _rates(problem, POOLED_RATE, POOLED_STEPS)
    (weights,), losses = kernel.train(initial_weights()[None], shares, rates, len(batches))
    return PooledFit(weights, batches, losses)


def group_shares(regressor: np.ndarray) -> np.ndarray:
    """Subjects' weights ``(2, subjects)`` in the groups' losses, from the residualised group regressor."""
    shares = np.maximum([regressor, -regressor], 0)
    return shares / shares.sum(axis=1, keepdims=True)


def retrain_groups(
    problem: PredictionProblem, kernel: Kernel, pooled: np.ndarray, regressor: np.ndarray
) -> np.ndarray:
    """Both groups' weights ``(2, layers, 21)``, retrained from the pooled ones as in the paper."""
    rates = _rates(problem, GROUP_RATE, GROUP_STEPS)
    return kernel.train(np.stack([pooled, pooled]), group_shares(regressor), rates)[0]


def newton_groups(
    problem: PredictionProblem, pooled: np.ndarray, at_pooled: Evaluation, regressor: np.ndarray
) -> np.ndarray:
    """Both groups' weights ``(2, layers, 21)``, one damped Newton step from the pooled ones.

    The step is taken in the span of the gradients' leading principal components, where subjects differ.
    The pooled loss's curvature comes from finite differences on one block of subjects. A subject's
    curvature grows with their loss, so they are drawn in proportion to it, and weighted by its inverse.
    """
    if not (at_pooled.losses > 0).all():
        return np.stack([pooled, pooled])
    gradients = (at_pooled.gradients * problem.step).reshape(len(regressor), -1)
    centred = gradients - gradients.mean(axis=0)
    directions = np.linalg.eigh(centred.T @ centred)[1].T[-min(_NEWTON_DIRECTIONS, len(regressor) - 1) :]
    moves = directions.reshape(-1, LAYERS, SIZE) * problem.step

    order = np.argsort(at_pooled.losses)
    so_far = at_pooled.losses[order].cumsum()
    drawn = order[np.searchsorted(so_far, (np.arange(LANES) + 0.5) / LANES * so_far[-1])]
    importance = at_pooled.losses.mean() / at_pooled.losses[drawn] / LANES
    kernel = problem.subset(drawn).kernel()
    moved = np.stack([kernel.evaluate(pooled + _PROBE * move).gradients for move in moves]) * problem.step
    hessian = importance @ (moved.reshape(len(moves), LANES, -1) - gradients[drawn]) @ directions.T / _PROBE

    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    damped = np.abs(curvatures) + _NEWTON_DAMPING * np.abs(curvatures).max() + np.finfo(np.float32).tiny
    slopes = group_shares(regressor) @ gradients @ directions.T
    return pooled - np.tensordot(slopes @ axes / damped @ axes.T, moves, axes=1)
