"""Checks and functions of SPD matrices, batched over leading axes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurosru.errors import InputError
from neurosru.geometry.batched import blocks, each_matrix, map_eigenvalues, pivots

ASYMMETRY_TOLERANCE = 1e-5
"""Relative to the largest entry; admits products formed in float32."""

_ROUNDING_ASYMMETRY = 1e-14
"""Relative to the largest entry. Products in float64 leave this much, which is not worth a copy to remove."""

_CLEAR_PIVOT = 1e-6
"""A matrix whose pivots all exceed this share of its largest entry is far from singular."""


def symmetrize(x: np.ndarray) -> np.ndarray:
    return (x + x.mT) / 2


def is_spd(x: np.ndarray) -> np.ndarray:
    """Which symmetric matrices of ``(..., n, n)`` are finite and positive definite beyond rounding."""
    floor = _CLEAR_PIVOT * np.abs(np.einsum("...ii", x))
    good = np.asarray((pivots(x) > floor[..., None]).all(axis=-1))
    doubtful = np.asarray(~good)
    doubtful[doubtful] = np.isfinite(x[doubtful]).all(axis=(-1, -2))
    values = np.linalg.eigvalsh(x[doubtful])
    good[doubtful] = values[:, 0] > np.finfo(float).eps * x.shape[-1] * np.abs(values[:, -1])
    return good


def as_floats(x: ArrayLike, name: str) -> np.ndarray:
    """A user's array, torch tensor or nested list of them as float64, not copied if it is that already."""
    try:
        return np.asarray(unwrapped(x, name)).astype(float, casting="same_kind", copy=False)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be one regular array of real numbers: {error}") from None


def unwrapped(x: Any, name: str) -> Any:
    """``x`` without the wrappers that NumPy would drop silently or fail on."""
    if isinstance(x, list | tuple):
        return [each if isinstance(each, float) else unwrapped(each, name) for each in x]
    if isinstance(x, np.ma.MaskedArray):
        raise InputError(
            f"{name} is or holds a masked array, whose masked values would be read as data. Leave out the "
            "masked subjects or nodes, and pass a plain array."
        )
    return x.detach().cpu() if hasattr(x, "detach") else x


def as_matrices(x: ArrayLike, name: str) -> np.ndarray:
    """`as_floats`, of shape ``(..., n, n)``."""
    matrices = as_floats(x, name)
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2] or not matrices.shape[-1]:
        raise InputError(f"{name} must have shape (..., n, n), got {matrices.shape}.")
    return matrices


def plainly_spd(x: np.ndarray, its_pivots: np.ndarray) -> bool:
    """A quick test of all the matrices together. It passes ordinary input, and none that `as_spd` refuses."""
    largest = x.diagonal(0, -2, -1).max(initial=0)
    if not its_pivots.min(initial=np.inf) > _CLEAR_PIVOT * largest:
        return False
    # The differences come in pairs of opposite sign.
    return (x - x.mT).max(initial=0) <= _ROUNDING_ASYMMETRY * largest


def as_spd(x: ArrayLike, name: str) -> np.ndarray:
    """Return ``x`` as float64 ``(..., n, n)``, or raise naming the first matrix that is not SPD.

    The result may be ``x`` itself, so it must not be written to.
    """
    given = as_matrices(x, name)
    flat = given.reshape(-1, *given.shape[-2:])
    if all(plainly_spd(flat[part], pivots(flat[part])) for part in blocks(len(flat), flat[:1].size)):
        return given

    def require(good: np.ndarray, fault: str) -> None:
        if not good.all():
            index = np.argwhere(~good)[0].tolist()
            raise InputError(
                f"{name}{index or ''} {fault}: {given[tuple(index)].tolist()} "
                f"({np.count_nonzero(~good)} of {good.size} matrices). Refit these or leave them out."
            )

    require(np.isfinite(given).all(axis=(-1, -2)), "is not finite")
    require(each_matrix(_is_symmetric, given), "is not symmetric")
    matrices = each_matrix(symmetrize, given)
    require(is_spd(matrices), "is not positive definite")
    return matrices


def _is_symmetric(x: np.ndarray) -> np.ndarray:
    return (x - x.mT).max(axis=(1, 2)) <= ASYMMETRY_TOLERANCE * np.abs(x).max(axis=(1, 2))


def logm(x: np.ndarray) -> np.ndarray:
    return map_eigenvalues(x, np.log)


def expm(x: np.ndarray) -> np.ndarray:
    return map_eigenvalues(x, np.exp)


def log_determinants(x: np.ndarray) -> np.ndarray:
    return np.log(pivots(x)).sum(axis=-1)


def congruence(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    """``factor @ x @ factor.T``, exactly symmetric."""
    return symmetrize(factor @ x @ np.ascontiguousarray(factor.mT))
