"""Checks on the two arrays of matrices that a test is given."""

import numpy as np
from numpy.typing import ArrayLike

from neurosru.errors import InputError
from neurosru.geometry.spd import as_spd
from neurosru.profiles import MAX_NODES

MAX_TENSORS = 2_000_000
"""Subjects times nodes, in one tract."""

_MAX_SIZE_RATIO = 100


def check_size(subjects: int, nodes: int) -> None:
    if nodes > MAX_NODES or subjects * nodes > MAX_TENSORS:
        raise InputError(
            f"{subjects} subjects of {nodes} nodes exceed the limits of {MAX_NODES} nodes and {MAX_TENSORS} "
            "tensors per tract. Use fewer nodes."
        )


def stack_groups(x: ArrayLike, y: ArrayLike, *, tensors: bool) -> tuple[np.ndarray, np.ndarray]:
    """Both groups as one ``(subjects, nodes, n, n)`` array, and which subjects are x's.

    With ``tensors`` they must be sequences of 3x3 matrices; otherwise a subject may be any one matrix.
    """
    groups = []
    for name, given in (("x", x), ("y", y)):
        if len(shape := getattr(given, "shape", ())) == 4:
            check_size(*shape[:2])
        group = as_spd(given, name)
        if tensors and (group.ndim != 4 or group.shape[-1] != 3):
            raise InputError(f"{name} must have shape (subjects, nodes, 3, 3), got {group.shape}.")
        if group.ndim not in (3, 4) or 0 in group.shape[1:]:
            raise InputError(
                f"{name} must have shape (subjects, nodes, n, n) or (subjects, n, n), got {group.shape}."
            )
        groups.append(group if group.ndim == 4 else group[:, None])
    first, second = groups
    if first.shape[1:] != second.shape[1:]:
        raise InputError(
            f"x and y must have the same nodes and matrix size, got {first.shape} and {second.shape}. "
            "Resample them to one length."
        )
    check_size(len(first) + len(second), first.shape[1])
    return np.concatenate(groups), np.arange(len(first) + len(second)) < len(first)


def check_units(tensors: np.ndarray, first: np.ndarray) -> None:
    """Refuse stacked groups in which some subjects' tensors are far larger than any tissue explains."""
    sizes = np.median(np.trace(tensors, axis1=-2, axis2=-1), axis=1) / 3
    if sizes.max() > _MAX_SIZE_RATIO * sizes.min():
        large = sizes > np.sqrt(sizes.max() * sizes.min())
        sets = [
            f"about {np.median(sizes[side]):.2g} in x{np.flatnonzero(side[first]).tolist()} and "
            f"y{np.flatnonzero(side[~first]).tolist()}"
            for side in (large, ~large)
        ]
        raise InputError(f"Mean diffusivity is {sets[0]}, but {sets[1]}. Convert all subjects to one unit.")
