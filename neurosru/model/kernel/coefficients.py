"""A layer's 21 weights as the 41 coefficients that its operations use, and gradients the other way."""

import math

import numpy as np

from neurosru.model.kernel.compiling import routine
from neurosru.model.weights import FIELDS, SCALES, SKEWS

# Where they start: each mean's weight on its second point, less 1/2, then three rotation matrices.
C_Y, C_T, C_S, C_STATE, G_R, G_P, G_Y, COEFFICIENTS = 0, 4, 5, 9, 14, 23, 32, 41

# Each recursive mean's range of weights, and its first coefficient.
_MEANS = tuple(
    (FIELDS[name].start, FIELDS[name].stop, first)
    for name, first in (("root_y", C_Y), ("root_t", C_T), ("root_s", C_S))
)
_FIRST_SKEW = SKEWS.start

_LEAST_ANGLE = 1e-8
"""Radians. Below it, Rodrigues' ratios equal their limits to rounding."""

Triple = tuple[float, float, float]


@routine
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@routine
def _rodrigues(weights: np.ndarray, turn: int) -> tuple[Triple, float, float, float]:
    """A rotation's vector, and a, b, c: it is ``I + a K + b K^2``, and its Jacobian ``I + b K + c K^2``."""
    at = _FIRST_SKEW + 3 * turn
    x, y, z = -weights[at + 2], weights[at + 1], -weights[at]
    angle = math.sqrt(x * x + y * y + z * z + _LEAST_ANGLE * _LEAST_ANGLE)
    a, half = math.sin(angle) / angle, math.sin(angle / 2) / angle
    return (x, y, z), a, 2 * half * half, (1 - a) / (angle * angle)


@routine
def set_coefficients(weights: np.ndarray, out: np.ndarray) -> None:
    """Write one layer's ``(COEFFICIENTS,)`` from its ``(21,)`` weights."""
    for start, stop, first in _MEANS:
        # The recursive estimator gives each new point its share of the weights so far.
        total = weights[start] * weights[start]
        for k in range(start + 1, stop):
            total += weights[k] * weights[k]
            out[first + k - start - 1] = weights[k] * weights[k] / total - 0.5
    for k in range(len(SCALES)):
        out[C_STATE + k] = 0.5 - SCALES[k]
    for turn in range(3):
        vector, a, b, _ = _rodrigues(weights, turn)
        for column in range(3):
            unit = (1.0 * (column == 0), 1.0 * (column == 1), 1.0 * (column == 2))
            once = _cross(vector, unit)
            twice = _cross(vector, once)
            for row in range(3):
                out[G_R + 9 * turn + 3 * row + column] = unit[row] + a * once[row] + b * twice[row]


@routine
def pull_back(weights: np.ndarray, bars: np.ndarray, out: np.ndarray) -> None:
    """Write the gradient in one layer's weights, from ``bars``, that in its coefficients.

    A rotation's first three ``bars`` hold its torque: the gradient in a further turn about x, y and z.
    """
    for start, stop, first in _MEANS:
        total, out[start] = weights[start] * weights[start], 0.0
        for k in range(start + 1, stop):
            total += weights[k] * weights[k]
            scale = 2 * bars[first + k - start - 1] / total
            out[k] = scale * weights[k]
            for j in range(start, k + 1):
                out[j] -= scale * weights[j] * weights[k] * weights[k] / total
    for turn in range(3):
        vector, _, b, c = _rodrigues(weights, turn)
        torque = bars[G_R + 9 * turn], bars[G_R + 9 * turn + 1], bars[G_R + 9 * turn + 2]
        once = _cross(vector, torque)
        twice = _cross(vector, once)
        for axis in range(3):
            slope = torque[axis] - b * once[axis] + c * twice[axis]
            out[_FIRST_SKEW + 3 * turn + 2 - axis] = slope if axis == 1 else -slope
