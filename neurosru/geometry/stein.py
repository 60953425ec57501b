"""The Stein distance and its means (Chakraborty et al., NeurIPS 2018, section 2)."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from neurosru.errors import InputError
from neurosru.geometry.batched import blocks, blockwise, inverse, pivots
from neurosru.geometry.spd import as_floats, as_matrices, as_spd, congruence, plainly_spd, symmetrize

_CLOSE = 1e-4
"""Below this squared distance the determinants would cancel to fewer than eleven digits."""

_TOLERANCE = 1e-10
"""A mean has converged when a step changes it by less than this share. What is left is far less again."""

_PATIENCE, _ROUGH_TOLERANCE = 30, 1e-3
"""Nearly singular matrices lack the digits for `_TOLERANCE`. Their mean is accepted after this many steps
in a row that are shorter than the rough tolerance and lower the gradient no further."""

_FLAT = 1e11
"""Where the curvature is this many times less than for close matrices, rounding hides the minimum."""

_MAX_ITERATIONS = 20_000
"""Tensors need about six. Matrices many orders of magnitude apart leave the objective almost flat."""


def stein_distance(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Stein distance, ``sqrt(logdet((A + B) / 2) - logdet(A B) / 2)``.

    Parameters
    ----------
    a, b : (..., n, n) array_like
        SPD matrices in one unit. Leading axes broadcast.

    Returns
    -------
    (...) ndarray
        Free of the unit, and accurate for close matrices too.

    Examples
    --------
    >>> import numpy as np
    >>> from neurosru import stein_distance
    >>> stein_distance(np.eye(3), [np.eye(3), 2 * np.eye(3)]).round(3)
    array([0.  , 0.42])
    """
    first, second = as_matrices(a, "a"), as_matrices(b, "b")
    if first.shape == second.shape:
        n = first.shape[-1]
        squares = blockwise(_if_plainly_spd, first.reshape(-1, n, n), second.reshape(-1, n, n))
        if squares.min(initial=0) >= 0:
            return np.sqrt(squares.reshape(first.shape[:-2]))
    if first.shape[-1] != second.shape[-1]:
        raise InputError(f"a and b must hold matrices of one size, got {first.shape} and {second.shape}.")
    if any(1 != j != k != 1 for j, k in zip(first.shape[::-1], second.shape[::-1], strict=False)):
        raise InputError(f"The leading axes of a and b must broadcast, got {first.shape} and {second.shape}.")
    return np.sqrt(squared_distance(as_spd(first, "a"), as_spd(second, "b")))


def _if_plainly_spd(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared distances of ``(k, n, n)`` pairs, or NaN. One factorisation serves the check as well."""
    stacked = np.array([a, b, a])
    stacked[2] += b
    found = pivots(stacked)
    return _squares(a, b, *found) if plainly_spd(stacked[:2], found) else np.full(len(a), np.nan)


def squared_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The square of `stein_distance`, for arrays known to be SPD."""
    axes = max(a.ndim, b.ndim) + (a.ndim == b.ndim == 2)
    first, second = (each[(None,) * (axes - each.ndim)] for each in (a, b))
    squares = blockwise(_from_pivots, first, second, pivots(first), pivots(second))
    return squares.reshape(np.broadcast_shapes(a.shape, b.shape)[:-2])


def pairwise_distances(x: np.ndarray) -> np.ndarray:
    """The ``(k, k)`` Stein distances between ``(k, n, n)`` SPD matrices."""
    squares, found = np.zeros((len(x), len(x))), pivots(x)
    for rows in blocks(len(x), x.size):
        earlier = slice(rows.stop)
        squares[rows, earlier] = _from_pivots(x[rows, None], x[earlier], found[rows, None], found[earlier])
    lower = np.sqrt(np.tril(squares, -1))
    return lower + lower.T


def _from_pivots(a: np.ndarray, b: np.ndarray, of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
    return _squares(a, b, of_a, of_b, pivots(a + b))


def _squares(
    a: np.ndarray, b: np.ndarray, of_a: np.ndarray, of_b: np.ndarray, of_sum: np.ndarray
) -> np.ndarray:
    """Squared distances, given the pivots of ``a``, ``b`` and ``a + b``."""
    squares = np.log(of_sum / of_a * (of_sum / of_b) / 4) @ np.full(a.shape[-1], 0.5)
    if squares.min(initial=_CLOSE) < _CLOSE:
        close = squares < _CLOSE
        # It is -logdet(I - F) / 2 for F = ((A + B)^-1 (A - B))^2, and that series has nothing to cancel.
        ratio = inverse((a + b)[close]) @ (a - b)[close]
        f = ratio @ ratio
        series = np.einsum("sii->s", f) + np.einsum("sij,sji->s", f, f / 2 + f @ f / 3)
        squares[close] = np.maximum(series / 2, 0)
    return squares


def two_point_mean(a: np.ndarray, b: np.ndarray, weight: ArrayLike) -> np.ndarray:
    """Stein mean of SPD ``a`` and ``b`` in closed form, with ``weight`` (broadcast) on ``b``.

    With ``T = A^-1 B`` and ``c = weight - 1/2`` it is ``A [sqrt(T + c^2 (I - T)^2) - c (I - T)]``.
    """
    factor = np.linalg.cholesky(a)
    t, vectors = np.linalg.eigh(congruence(np.linalg.inv(factor), b))
    shift = (np.asarray(weight, dtype=float)[..., None] - 0.5) * (t - 1)
    larger = np.sqrt(t + shift**2) + np.abs(shift)
    basis = factor @ vectors
    return symmetrize((basis * np.where(shift >= 0, larger, t / larger)[..., None, :]) @ basis.mT)


def frechet_mean(
    x: ArrayLike, weights: ArrayLike | None = None, *, method: Literal["converged", "recursive"] = "converged"
) -> np.ndarray:
    """Weighted Fréchet mean under the Stein distance, over axis -3.

    Parameters
    ----------
    x : (..., k, n, n) array_like
        SPD matrices.
    weights : (k,) or (..., k) array_like, optional
        Non-negative, of any sum. Equal by default.
    method : {"converged", "recursive"}
        The minimiser of the weighted squared distances, or the paper's one-pass estimator of it,
        which depends on the matrices' order.

    Returns
    -------
    (..., n, n) ndarray

    Examples
    --------
    >>> import numpy as np
    >>> from neurosru import frechet_mean
    >>> frechet_mean([np.diag([1.0, 9.0]), np.diag([4.0, 1.0])]).round(6)
    array([[2., 0.],
           [0., 3.]])
    """
    if method not in ("converged", "recursive"):
        raise InputError(f"method must be 'converged' or 'recursive', got {method!r}.")
    matrices = as_spd(x, "x")
    if matrices.ndim < 3 or not matrices.shape[-3]:
        raise InputError(f"x must have shape (..., k, n, n) with k at least 1, got {matrices.shape}.")
    shares = _normalized(weights, matrices.shape[:-2])
    return converged_mean(matrices, shares) if method == "converged" else _recursive_mean(matrices, shares)


def _normalized(weights: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    if weights is None:
        return np.full(shape, 1 / shape[-1])
    given = as_floats(weights, "weights")
    if given.shape != shape[-max(given.ndim, 1) :]:
        raise InputError(f"weights must have shape {shape[-1:]} or {shape}, got {given.shape}.")
    total = given.sum(axis=-1, keepdims=True)
    if not (np.isfinite(given).all() and (given >= 0).all() and (total > 0).all()):
        raise InputError(f"weights must be finite, non-negative and not all zero, got {given}.")
    return np.broadcast_to(given / total, shape)


def _recursive_mean(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = weights.cumsum(axis=-1)
    steps = np.divide(weights, totals, out=np.ones_like(totals), where=totals > 0)
    mean = x[..., 0, :, :].copy()
    for k in range(1, x.shape[-3]):
        mean = two_point_mean(mean, x[..., k, :, :], steps[..., k])
    return mean


def converged_mean(x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """`frechet_mean` for an array known to be SPD, and ``(..., k)`` weights that sum to one."""
    *lead, k, n, _ = x.shape
    shares = _normalized(None, x.shape[:-2]) if weights is None else weights
    return blockwise(_descend, x.reshape(-1, k, n, n), shares.reshape(-1, k)).reshape(*lead, n, n)


def _weighted_sum(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sets, k, n, _ = x.shape
    return (weights[:, None] @ x.reshape(sets, k, n * n)).reshape(sets, n, n)


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b).sum(axis=1)


def _descend(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Riemannian gradient descent on ``(sets, k, n, n)``, from the arithmetic mean ``factor @ factor.T``.

    The objective's curvature is 1/4 for close matrices and always under 1/2, so 4 times the gradient is a
    step that descends for any data and is Newton's for tight data. For spread data it is lengthened by the
    curvature that the last step met (Barzilai and Borwein, 1988).
    """
    identity = np.eye(x.shape[-1])
    factor = np.linalg.cholesky(_weighted_sum(x, weights))
    moving, least, idle = np.ones(len(x), bool), np.full(len(x), np.inf), np.zeros(len(x), int)
    step = last_descent = np.zeros_like(factor)
    for _ in range(_MAX_ITERATIONS):
        mean = (factor @ factor.mT)[:, None]
        harmonic = sum(
            _weighted_sum(inverse(x[:, part] + mean), weights[:, part])
            for part in blocks(x.shape[1], mean.size)
        )
        descent = 2 * identity - 4 * symmetrize(factor.mT @ harmonic @ factor)
        size = np.sqrt(_inner(descent, descent))

        change = last_descent - descent
        length = _inner(step, change) / (_inner(change, change) + _TOLERANCE**4)
        if length.max(initial=0) > _FLAT:
            break
        # The series for exp(step / 2) below serves up to 2, which the plain step never exceeds.
        length = np.maximum(np.minimum(length, 2 / (size + _TOLERANCE)), 1)
        step = (moving * length)[:, None, None] * descent
        factor = factor @ (identity + step / 2 + step @ step / 8)

        stride = length * size
        idle = (idle + 1) * ((size >= least) & (stride < _ROUGH_TOLERANCE))
        moving &= (stride > _TOLERANCE) & (idle < _PATIENCE)
        if not moving.any():
            return symmetrize(factor @ factor.mT)
        last_descent, least = descent, np.minimum(least, size)
    raise InputError(
        "The Fréchet mean did not converge: the matrices differ by many orders of magnitude, or are "
        "nearly singular. Check that they share one unit."
    )
