"""The weights of a 3x3 SPD-SRU as one ``(layers, 21)`` array, and the kernel's coefficients from them."""

import numpy as np

from neurosru.files import Arrays
from neurosru.model.kernel.sweep import C_S, C_STATE, C_T, C_Y, COEFFICIENTS, G_R

SCALES = np.array([0.01, 0.25, 0.5, 0.9, 0.99])
FIELDS = {
    "root_y": slice(0, 5),
    "root_t": slice(5, 7),
    "root_s": slice(7, 12),
    "skew_r": slice(12, 15),
    "skew_p": slice(15, 18),
    "skew_y": slice(18, 21),
}
ROOTS, SKEWS, SIZE = slice(0, 12), slice(12, 21), 21

# The recursive estimator's k-th mean gives its new point that point's share of the weights so far.
_NEW, _SO_FAR = np.zeros((2, 12, C_STATE))
for _name, _first in (("root_y", C_Y), ("root_t", C_T), ("root_s", C_S)):
    _start = FIELDS[_name].start
    for _k, _root in enumerate(range(_start + 1, FIELDS[_name].stop), _first):
        _NEW[_root, _k] = _SO_FAR[_start : _root + 1, _k] = 1

# Skew parameters (xy, xz, yz) to the skew matrix, flattened, and to its rotation vector.
_TO_SKEW = np.zeros((3, 9))
_TO_SKEW[range(3), [1, 2, 5]], _TO_SKEW[range(3), [3, 6, 7]] = 1, -1
_TO_AXIS = np.array([[0, 0, -1], [0, 1, 0], [-1, 0, 0]])


def coefficients(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's coefficients for ``(..., 21)`` weights, and the map from its gradients to the weights'.

    Returns
    -------
    values : (..., COEFFICIENTS) ndarray
    chain : (..., COEFFICIENTS, 21) ndarray
    """
    lead = weights.shape[:-1]
    roots = weights[..., ROOTS]
    totals = roots**2 @ _SO_FAR
    shares = roots**2 @ _NEW / totals

    turns = weights[..., SKEWS].reshape(*lead, 3, 3)
    skew = (turns @ _TO_SKEW).reshape(*lead, 3, 3, 3)
    square = skew @ skew
    angle = np.maximum(np.linalg.norm(turns, axis=-1), 1e-8)[..., None, None]
    first, second = np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    rotations = np.eye(3) + first * skew + second * square
    jacobians = (np.eye(3) + second * skew + (1 - first) / angle**2 * square) @ _TO_AXIS.T

    values = np.empty((*lead, COEFFICIENTS))
    values[..., :C_STATE] = shares - 0.5
    values[..., C_STATE:G_R] = 0.5 - SCALES
    values[..., G_R:] = rotations.reshape(*lead, 27)
    chain = np.zeros((*lead, COEFFICIENTS, SIZE))
    chain[..., :C_STATE, ROOTS] = (
        2 * roots[..., None, :] * (_NEW.T - shares[..., None] * _SO_FAR.T) / totals[..., None]
    )
    for k in range(3):
        torque, parameter = G_R + 9 * k, SKEWS.start + 3 * k
        chain[..., torque : torque + 3, parameter : parameter + 3] = jacobians[..., k, :, :]
    return values, chain


def state_dict(weights: np.ndarray, initial_state: np.ndarray) -> Arrays:
    """The weights under the names that ``SPDSRU.load_state_dict`` takes."""
    layers = {
        f"layers.{i}.{name}": layer[part] for i, layer in enumerate(weights) for name, part in FIELDS.items()
    }
    return {"initial_state": initial_state} | layers
