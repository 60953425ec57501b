"""The SPD-SRU's part in a test: its features and, under the paper's protocol, its retraining."""

import time
from functools import partial

import numpy as np

from neurosru.design.matrices import Design
from neurosru.design.relabellings import Relabellings
from neurosru.files import Arrays, content_key
from neurosru.model.cohort import PooledModel, Retraining
from neurosru.parallel import Executor
from neurosru.stats.combined import Features
from neurosru.stats.features import innovation_features, rounding_level, tensor_features, weight_features
from neurosru.stats.filters import residuals
from neurosru.stats.permutation import own_tails, permute

_RETRAININGS_PER_CHUNK = 50
"""About a second's work, which is all that an interrupted run loses."""


def model_features(model: PooledModel, aligned: np.ndarray, design: Design) -> list[Features]:
    """All that the tensors and the pooled model add to the measures."""
    if not residuals(model.logs, design, rounding_level(model.logs)).any():
        return []  # the subjects are identical, and the model's outputs differ by rounding only
    return [
        *tensor_features(aligned, model.logs, design),
        *innovation_features(model.innovations, model.logs, design),
        *weight_features(model.gradients, design),
    ]


def _distances(retraining: Retraining, directions: np.ndarray) -> Arrays:
    return {"distance": retraining(directions[:, 0])}


def retrained(
    scores: np.ndarray, retraining: Retraining, relabellings: Relabellings, executor: Executor, label: str
) -> np.ndarray:
    """The weights part's Newton ``scores``, reordered by the distance between retrained models.

    A distance between predictions has no scale in common with the scores, so it takes their ranks.
    """
    key = content_key("retraining", retraining.problem.sequences, retraining.pooled)
    statistic = partial(_distances, retraining)
    found = permute(statistic, relabellings, executor, label=label, chunk=_RETRAININGS_PER_CHUNK, key=key)
    at_least = np.rint(own_tails(found["distance"]) * len(scores)).astype(int)
    return np.sort(scores)[-at_least]


def seconds_per_retraining(retraining: Retraining, design: Design) -> float:
    start = time.perf_counter()
    retraining(np.tile(design.regressors, (2, 1)))
    return (time.perf_counter() - start) / 2
