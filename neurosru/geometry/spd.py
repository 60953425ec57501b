"""Checks and functions of SPD matrices, batched over leading axes."""

import numpy as np
from numpy.typing import ArrayLike

from neurosru.errors import InputError
from neurosru.geometry.batched import each_matrix, map_eigenvalues, pivots

ASYMMETRY_TOLERANCE = 1e-5
"""Relative to the largest entry; admits products formed in float32."""

_CLEAR_PIVOT = 1e-6
"""A matrix whose pivots all exceed this share of its trace is far from singular, and needs no eigenvalues."""


def symmetrize(x: np.ndarray) -> np.ndarray:
    return (x + x.mT) / 2


def is_spd(x: np.ndarray) -> np.ndarray:
    """Which symmetric matrices of ``(..., n, n)`` are finite and positive definite beyond rounding."""
    return _is_spd(x, pivots(x))


def _is_spd(x: np.ndarray, its_pivots: np.ndarray) -> np.ndarray:
    clear = (its_pivots > _CLEAR_PIVOT * np.einsum("...ii", x)[..., None]) & (its_pivots > 0)
    if clear.all():
        return np.ones(x.shape[:-2], bool)
    good = np.asarray(clear.all(axis=-1))
    doubtful = ~good & np.isfinite(x).all(axis=(-1, -2))
    values = np.linalg.eigvalsh(x[doubtful])
    good[doubtful] = values[:, 0] > np.finfo(float).eps * x.shape[-1] * np.abs(values[:, -1])
    return good


def as_floats(x: ArrayLike, name: str) -> np.ndarray:
    """A user's array, torch tensor or nested list of them as float64, not copied if it is that already."""
    try:
        return np.asarray(_plain(x, name)).astype(float, casting="same_kind", copy=False)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be one regular array of real numbers: {error}") from None


def _plain(x: ArrayLike, name: str) -> ArrayLike:
    """``x`` without the wrappers that NumPy would drop silently or fail on."""
    if isinstance(x, list | tuple):
        return [each if isinstance(each, float) else _plain(each, name) for each in x]
    if isinstance(x, np.ma.MaskedArray):
        raise InputError(
            f"{name} is or holds a masked array, whose masked values would be read as data. Leave out the "
            "masked subjects or nodes, and pass a plain array."
        )
    return x.detach().cpu() if hasattr(x, "detach") else x


def as_spd(x: ArrayLike, name: str) -> np.ndarray:
    """Return ``x`` as float64 ``(..., n, n)``, or raise naming the first matrix that is not SPD.

    The result may be ``x`` itself, so it must not be written to.
    """
    return spd_with_pivots(x, name)[0]


def spd_with_pivots(x: ArrayLike, name: str) -> tuple[np.ndarray, np.ndarray]:
    """`as_spd`, and the pivots ``(..., n)`` that it judged by."""
    given = matrices = as_floats(x, name)
    if given.ndim < 2 or given.shape[-1] != given.shape[-2] or not given.shape[-1]:
        raise InputError(f"{name} must have shape (..., n, n), got {given.shape}.")

    def require(good: np.ndarray, fault: str) -> None:
        if not good.all():
            index = np.argwhere(~good)[0].tolist()
            raise InputError(
                f"{name}{index or ''} {fault}: {given[tuple(index)].tolist()} "
                f"({np.count_nonzero(~good)} of {good.size} matrices). Refit these or leave them out."
            )

    if not np.isfinite(given).all():
        require(np.isfinite(given).all(axis=(-1, -2)), "is not finite")
    if not (given == given.mT).all():
        require(each_matrix(_is_symmetric, given), "is not symmetric")
        matrices = each_matrix(symmetrize, given)
    found = pivots(matrices)
    require(_is_spd(matrices, found), "is not positive definite")
    return matrices, found


def _is_symmetric(x: np.ndarray) -> np.ndarray:
    # The differences come in pairs of opposite sign. One comparison mostly settles all the matrices.
    differences = x - x.mT
    if differences.max() <= ASYMMETRY_TOLERANCE * x[:, 0, 0].min():
        return np.ones(len(x), bool)
    return differences.max(axis=(1, 2)) <= ASYMMETRY_TOLERANCE * np.abs(x).max(axis=(1, 2))


def logm(x: np.ndarray) -> np.ndarray:
    return map_eigenvalues(x, np.log)


def expm(x: np.ndarray) -> np.ndarray:
    return map_eigenvalues(x, np.exp)


def log_determinants(x: np.ndarray) -> np.ndarray:
    return np.log(pivots(x)).sum(axis=-1)


def congruence(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    """``factor @ x @ factor.T``, exactly symmetric."""
    return symmetrize(factor @ x @ np.ascontiguousarray(factor.mT))
