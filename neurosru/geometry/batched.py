"""Linear algebra on many symmetric matrices at once.

NumPy calls LAPACK once for each matrix, which for small ones costs ten times the arithmetic. Many small
matrices are instead laid out ``(n, n, matrices)``, so that each step of an algorithm is one array operation.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from math import prod

import numpy as np

_BLOCK_ENTRIES = 60_000
"""A block of this many floats, with its temporaries, stays in the processor's cache."""

_PIVOT_RANGE, _INVERSE_RANGE, _JACOBI_RANGE = (12, 150), (12, 50), (3, 250)
"""The largest size and the least number of matrices at which each algorithm here was quicker than LAPACK."""

_MAX_SWEEPS = 20
"""Jacobi's method converges quadratically, and needs about four."""

_EPSILON = np.finfo(float).eps


def blocks(count: int, entries: int) -> Iterator[slice]:
    """Slices of ``count`` items, of ``entries`` floats each, that fit the cache."""
    size = max(_BLOCK_ENTRIES // max(entries, 1), 1)
    return (slice(start, start + size) for start in range(0, count, size))


def blockwise(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """``function(*arrays)``, where it treats each row of the first axis by itself, in bounded memory.

    The arrays have equally many axes. One with a single row is broadcast.
    """
    count, entries = max(map(len, arrays)), max([prod(each.shape[1:]) for each in arrays])
    if count * entries <= _BLOCK_ENTRIES:
        return function(*arrays)
    for rows in blocks(count, entries):
        part = function(*(each if len(each) == 1 else each[rows] for each in arrays))
        if rows.start == 0:
            result = np.empty((count, *part.shape[1:]), part.dtype)
        result[rows] = part
    return result


def each_matrix(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """`blockwise` over all leading axes of ``(..., n, n)``, for a function of ``(matrices, n, n)``."""
    result = blockwise(function, x.reshape(-1, *x.shape[-2:]))
    return result.reshape(x.shape[:-2] + result.shape[1:])


def _suits(shape: tuple[int, ...], max_size: int, min_count: int) -> bool:
    return shape[-1] <= max_size and prod(shape[:-2]) >= min_count


def _entries_first(x: np.ndarray) -> np.ndarray:
    return x.transpose(1, 2, 0).astype(float, order="C")


def pivots(x: np.ndarray) -> np.ndarray:
    """The diagonal ``(..., n)`` of D in ``x = L D L'``. Where one is not positive, others may be NaN."""
    if _suits(x.shape, *_PIVOT_RANGE):
        return each_matrix(_eliminated, x)
    try:
        return np.linalg.cholesky(x).diagonal(0, -2, -1) ** 2
    except np.linalg.LinAlgError:
        return each_matrix(_eliminated, x)


def _eliminated(x: np.ndarray) -> np.ndarray:
    a = _entries_first(x)
    diagonal = a.diagonal().T
    with np.errstate(all="ignore"):
        for k in range(1, len(a)):
            a[k:, k] -= np.einsum("ijs,js->is", a[k:, :k], a[k, :k] / diagonal[:k])
    return diagonal.T.copy(order="K")


def inverse(x: np.ndarray) -> np.ndarray:
    """Of SPD ``(..., n, n)``."""
    if _suits(x.shape, *_INVERSE_RANGE):
        return each_matrix(_gauss_jordan, x)
    return np.linalg.inv(x)


def _gauss_jordan(x: np.ndarray) -> np.ndarray:
    a = _entries_first(x)
    for k in range(len(a)):
        column = a[:, k].copy()
        a[:, k], a[k, k] = 0, 1
        row = a[k] / column[k]
        a -= column[:, None] * row
        a[k] = row
    return a.transpose(2, 0, 1)


def eigenvalues(x: np.ndarray) -> np.ndarray:
    """Ascending ``(..., n)``, of finite symmetric ``(..., n, n)``."""
    if suits_jacobi(x.shape):
        return each_matrix(lambda block: np.sort(_jacobi(block, rows=0)[0].T), x)
    return np.linalg.eigvalsh(x)


def suits_jacobi(shape: tuple[int, ...]) -> bool:
    """Whether `eigensystems` is quicker than LAPACK for an array of this shape."""
    return _suits(shape, *_JACOBI_RANGE)


def eigensystems(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `numpy.linalg.eigh`, by Jacobi's method and in no particular order."""

    def of_block(block: np.ndarray) -> np.ndarray:
        values, vectors = _jacobi(block, rows=block.shape[-1])
        return np.concatenate([values[:, None], vectors], axis=1).T

    joined = each_matrix(of_block, x)
    return joined[..., 0, :], joined[..., 1:, :]


def map_eigenvalues(x: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The matrix function of symmetric ``x`` that applies an element-wise ``function`` to its eigenvalues."""

    def by_jacobi(block: np.ndarray) -> np.ndarray:
        values, vectors = _jacobi(block, rows=block.shape[-1])
        half = np.einsum("kis,kjs->ijs", vectors * (function(values) / 2)[:, None], vectors)
        return np.ascontiguousarray((half + half.swapaxes(0, 1)).transpose(2, 0, 1))

    def by_lapack(block: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(block)
        half = (vectors * (function(values) / 2)[:, None]) @ vectors.mT
        return half + half.mT

    return each_matrix(by_jacobi if suits_jacobi(x.shape) else by_lapack, x)


def _jacobi(x: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Unordered eigenvalues ``(n, matrices)``, and each eigenvector's first ``rows`` ``(n, rows, matrices)``.

    Plane rotations are as accurate at repeated eigenvalues as elsewhere, which the cubic's roots are not.
    Diagonal matrices need none.
    """
    a = _entries_first(x)
    n, _, count = a.shape
    # A power of two scales without rounding, and keeps the squares below within range in any unit.
    scale = np.ldexp(1.0, np.frexp(np.abs(a).max(axis=(0, 1)))[1])
    a /= scale
    vectors = np.zeros((n, rows, count))
    vectors[range(rows), range(rows)] = 1
    planes = list(combinations(range(n), 2))
    for _ in range(_MAX_SWEEPS):
        if not any([_rotate(a, vectors, p, q) for p, q in planes]):  # noqa: C419 (every plane takes its turn)
            break
    return a.diagonal().T * scale, vectors


def _rotate(a: np.ndarray, vectors: np.ndarray, p: int, q: int) -> bool:
    """Zero the entry ``p < q`` in the upper triangle of ``a``. Returns whether it was more than rounding."""
    entry = a[p, q]
    if np.abs(entry).max() <= _EPSILON / 4:
        return False
    gap = (a[q, q] - a[p, p]) / 2
    # The floor turns 0 / 0 into no rotation.
    tangent = entry / (gap + np.copysign(np.sqrt(gap * gap + entry * entry + _EPSILON**4), gap))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    sine, shift = tangent * cosine, tangent * entry
    a[p, p] -= shift
    a[q, q] += shift
    a[p, q] = 0
    others = [(a[min(r, p), max(r, p)], a[min(r, q), max(r, q)]) for r in range(len(a)) if r not in (p, q)]
    for first, second in [*others, (vectors[p], vectors[q])]:
        moved = sine * first
        first *= cosine
        first -= sine * second
        second *= cosine
        second += moved
    return True
