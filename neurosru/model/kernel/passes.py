"""What Python calls: one pass over a cohort, and a whole run of Adam steps.

Neither returns to Python on the way, so threads can run them side by side.
"""

import math

import numpy as np

from neurosru.model.kernel.coefficients import COEFFICIENTS, pull_back, set_coefficients
from neurosru.model.kernel.compiling import entry_point, routine
from neurosru.model.kernel.lanes import LANES
from neurosru.model.kernel.sweep import Workspace, sweep

_FIRST_DECAY, _SECOND_DECAY = 0.8, 0.99
"""Adam's betas. The usual 0.9 and 0.999 remember too long for a run of 20 to 40 steps."""

_FLOOR = 1e-4
"""As a share of the largest gradient. It keeps rounding noise from being scaled up to a full step."""


@entry_point
def evaluate(
    sequences: np.ndarray,  # (blocks, nodes, 6, LANES)
    targets: np.ndarray,  # as sequences
    weights: np.ndarray,  # (layers, 21)
    predictions: np.ndarray,  # as sequences; written
    excess: np.ndarray,  # (blocks, nodes - 1, LANES); written, see `operations.compare`
    gradients: np.ndarray,  # (blocks, LANES, layers, 21), or no blocks if not wanted; written
    work: Workspace,
) -> None:
    values = np.empty(COEFFICIENTS)
    for layer in range(len(weights)):
        set_coefficients(weights[layer], values)
        for k in range(COEFFICIENTS):
            for lane in range(LANES):
                work.coefficients[layer, k, lane] = values[k]
    for block in range(len(sequences)):
        sweep(sequences[block], targets[block], predictions[block], excess[block], work, len(gradients) > 0)
        for lane in range(LANES if len(gradients) else 0):
            for layer in range(len(weights)):
                for k in range(COEFFICIENTS):
                    values[k] = work.coefficient_bars[layer, k, lane]
                pull_back(weights[layer], values, gradients[block, lane, layer])


@routine
def _adam_step(weights: np.ndarray, moments: np.ndarray, rates: np.ndarray, step: int) -> None:
    """Move one model. ``moments`` is ``(3, layers, 21)``: its gradient, and Adam's two running means."""
    layers, size = weights.shape
    slope, first, second = moments[0], moments[1], moments[2]
    largest = 0.0
    for layer in range(layers):
        for k in range(size):
            first[layer, k] += (1 - _FIRST_DECAY) * (slope[layer, k] - first[layer, k])
            second[layer, k] += (1 - _SECOND_DECAY) * (slope[layer, k] * slope[layer, k] - second[layer, k])
            largest = max(largest, second[layer, k])
    if largest == 0:
        return
    debias = math.sqrt(1 - _SECOND_DECAY ** (step + 1.0)) / (1 - _FIRST_DECAY ** (step + 1.0))
    for layer in range(layers):
        for k in range(size):
            scale = math.sqrt(second[layer, k]) + _FLOOR * math.sqrt(largest)
            weights[layer, k] -= rates[k] * debias * first[layer, k] / scale


@entry_point
def descend(
    sequences: np.ndarray,  # (blocks, nodes, 6, LANES)
    owners: np.ndarray,  # (blocks, LANES): the model that each subject trains
    shares: np.ndarray,  # as owners: the weight of the subject's loss
    models: np.ndarray,  # (models, layers, 21); moved
    moments: np.ndarray,  # (models, 3, layers, 21), zero
    rates: np.ndarray,  # (steps, 21)
    predictions: np.ndarray,  # (nodes, 6, LANES); scratch
    excess: np.ndarray,  # (steps, blocks a step, nodes - 1, LANES); written. Steps take the blocks in turn
    work: Workspace,
) -> None:
    count, layers, _ = models.shape
    values, bars = np.empty((count, layers, COEFFICIENTS)), np.empty((count, layers, COEFFICIENTS))
    block = 0
    for step in range(len(rates)):
        for model in range(count):
            for layer in range(layers):
                set_coefficients(models[model, layer], values[model, layer])
                for k in range(COEFFICIENTS):
                    bars[model, layer, k] = 0
        for turn in range(excess.shape[1]):
            for lane in range(LANES):
                for layer in range(layers):
                    for k in range(COEFFICIENTS):
                        work.coefficients[layer, k, lane] = values[owners[block, lane], layer, k]
            sweep(sequences[block], sequences[block], predictions, excess[step, turn], work, np.True_)
            for lane in range(LANES):
                owner, share = owners[block, lane], shares[block, lane]
                for layer in range(layers):
                    for k in range(COEFFICIENTS):
                        bars[owner, layer, k] += share * work.coefficient_bars[layer, k, lane]
            block = (block + 1) % len(sequences)
        for model in range(count):
            for layer in range(layers):
                pull_back(models[model, layer], bars[model, layer], moments[model, 0, layer])
            _adam_step(models[model], moments[model], rates[step], step)
