"""The ways in which a scan can break a convention, and the part of its profile that each one negates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurosru.errors import InputError
from neurosru.profiles import Tract
from neurosru.text import listing

_FEWEST_NODES = 8
"""With fewer, chance alone makes one profile the mirror image of another."""

_BINS = 16
"""Means over this many stretches keep a profile's shape, and bound the work."""

_MIRRORED_ENTRIES = {"x": [0, 1], "y": [0, 2], "z": [1, 2]}
"""Which of xy, xz and yz change sign."""


@dataclass(frozen=True)
class Flip:
    """One way to break a convention, and the scans' ``(scans, features)`` odd parts under it, with NaN."""

    fault: str
    remedy: str
    odd: np.ndarray

    def agreement(self, some: np.ndarray, others: np.ndarray) -> float:
        """The product of two sets' mean odd parts: most negative under the flip that separates them."""
        return float(_known_mean(self.odd[some]) @ _known_mean(self.odd[others]))

    def refusal(self, name: str, some: np.ndarray, others: np.ndarray) -> InputError:
        return InputError(
            f"{name}: {self.fault} in {listing(some, 20)}, compared with {listing(others, 20)}. {self.remedy}"
        )


def flips(tract: Tract) -> Iterator[Flip]:
    """Reversal first and then, for tensors with an orientation, the mirror of each axis."""
    if len(tract.nodes) < _FEWEST_NODES:
        return
    profiles = list(tract.values.values())
    if tract.tensors is not None:
        entries = tract.tensors.reshape(*tract.tensors.shape[:2], 9)
        trace = entries[..., ::4].sum(axis=-1)
        if not profiles:
            profiles = [trace, np.sqrt(np.einsum("...i,...i", entries, entries)) / trace]
    yield Flip(
        "the order of the nodes is reversed",
        "Number every scan's nodes from the same end.",
        np.hstack([_odd_along(profile) for profile in profiles]),
    )
    if tract.tensors is not None and (np.abs(entries[:, len(tract.nodes) // 2, [1, 2, 5]]) > 0).any():
        odd = _unexplained_by_pose(_binned(entries, _BINS) / _binned(trace, _BINS)[..., None])
        for axis, mirrored in _MIRRORED_ENTRIES.items():
            yield Flip(
                f"the tensors are mirrored in {axis}",
                "Give every scan's tensors in the same axes, and its nodes in the same order.",
                odd[..., mirrored].reshape(len(odd), -1),
            )


def _binned(profiles: np.ndarray, bins: int) -> np.ndarray:
    """Sums over up to so many stretches of ``(scans, nodes, ...)``."""
    nodes = profiles.shape[1]
    bins = min(bins, nodes)
    return np.add.reduceat(profiles, np.arange(bins) * nodes // bins, axis=1)


def _known_mean(values: np.ndarray) -> np.ndarray:
    """Over the scans that are not NaN; zero where there is none."""
    known = ~np.isnan(values)
    return np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)


def _odd_along(profiles: np.ndarray) -> np.ndarray:
    """Each profile less its reverse, in units of the scatter of their sum, which reversing leaves alone."""
    half = profiles.shape[1] // 2
    near, far = _binned(profiles[:, :half], _BINS // 2), _binned(profiles[:, ::-1][:, :half], _BINS // 2)
    scatter = _known_mean(np.abs(near + far - _known_mean(near + far)))
    return (near - far) / np.where(scatter > 0, scatter, np.inf)


def _unexplained_by_pose(entries: np.ndarray) -> np.ndarray:
    """xy, xz and yz of ``(scans, nodes, 9)``, less what turning the head does to them.

    The mirror image of a straight tract is the same tract turned, which is harmless: poses are removed.
    """
    diagonal = _known_mean(entries[..., ::4])
    basis = np.linalg.qr(diagonal[:, :2] - diagonal[:, 2:])[0]
    off_diagonal = entries[..., [1, 2, 5]]
    return off_diagonal - basis @ (basis.T @ np.nan_to_num(off_diagonal))
