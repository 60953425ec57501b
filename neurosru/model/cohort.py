"""The pooled SPD-SRU of one tract, and what it says of each subject. No label is used."""

from dataclasses import dataclass

import numpy as np

from neurosru.files import Arrays
from neurosru.model.centring import ANCHOR, centred_logs, innovations
from neurosru.model.training import Task, fit_pooled, newton_groups, retrain_groups
from neurosru.model.weights import state_dict

_FEWEST_THINNED_NODES = 25


@dataclass(frozen=True)
class PooledModel:
    """The model fitted to all subjects of a tract.

    Attributes
    ----------
    logs : (subjects, nodes, 3, 3) ndarray
        The centred logs.
    stride : int
        The model reads every ``stride``-th node.
    weights : (layers, 21) ndarray
    losses : ndarray
        The mean loss before each step and after the last.
    innovations : (subjects, nodes read - 1, 3, 3) ndarray
    gradients : (subjects, layers * 21) ndarray
        Of each subject's loss, per natural step of each weight.
    """

    task: Task
    logs: np.ndarray
    stride: int
    weights: np.ndarray
    losses: np.ndarray
    innovations: np.ndarray
    gradients: np.ndarray

    @classmethod
    def fit(cls, tensors: np.ndarray) -> "PooledModel":
        """From aligned ``(subjects, nodes, 3, 3)`` tensors.

        Means cannot extrapolate, so where nodes lie much closer than the voxels the model cannot beat a copy
        of the previous one. It then reads every second node, or every fourth, until it does.
        """
        logs, stride = centred_logs(tensors), 1
        while True:
            task = Task.from_logs(logs[:, ::stride])
            kernel = task.kernel()
            weights, losses = fit_pooled(task, kernel)
            loss, gradients = kernel.gradients(weights)
            if logs.shape[1] < 2 * stride * _FEWEST_THINNED_NODES or loss.mean() < task.trivial_losses()[0]:
                break
            stride *= 2
        return cls(
            task=task,
            logs=logs,
            stride=stride,
            weights=weights,
            losses=np.r_[losses, loss.mean()],
            innovations=innovations(kernel.predict(weights), task.sequences[:, 1:]),
            gradients=(gradients * task.step).reshape(len(logs), -1),
        )

    def state_dicts(self, regressor: np.ndarray, *, retrain: bool) -> dict[str, Arrays]:
        """The ``pooled``, ``group_a`` and ``group_b`` models for a residualised group regressor."""
        fit = retrain_groups if retrain else newton_groups
        first, second = fit(self.task, self.task.kernel(), self.weights, regressor)
        models = {"pooled": self.weights, "group_a": first, "group_b": second}
        return {name: state_dict(weights, ANCHOR) for name, weights in models.items()}


@dataclass(frozen=True)
class Retraining:
    """The paper's statistic: both groups' models are retrained, and their predictions compared."""

    task: Task
    pooled: np.ndarray

    def __call__(self, regressors: np.ndarray) -> np.ndarray:
        kernel = self.task.kernel()
        distances = np.zeros(len(regressors))
        for row in np.flatnonzero(regressors.any(axis=1)):
            # One sign and no rounding noise, so that equal relabellings tie to the last bit.
            regressor = regressors[row].round(10)
            regressor *= np.sign(regressor[np.flatnonzero(regressor)[0]])
            distances[row] = kernel.distance(retrain_groups(self.task, kernel, self.pooled, regressor))
        return distances
