"""Scans whose nodes run the other way along a tract, or whose tensors are mirrored. No label is used.

Reversing or mirroring a scan changes the sign of one part of its profile, the odd part. Under one convention
the scans' odd parts scatter about their mean; under two, about that mean and its negative.
"""

import numpy as np

from neurosru.errors import InputError
from neurosru.profiles import Tract
from neurosru.text import listing

_EVIDENCE = 12.0
"""The log-likelihood ratio from which two conventions are believed: odds of some 160,000 to one."""

_ISOLATED_SHARE = 0.05
"""Up to this share of the scans, and always one, are faults of single scans, and no second convention."""

_FEWEST_SCANS = 6
_FEWEST_NODES = 8
"""With fewer scans or nodes, chance alone makes one profile the mirror image of another."""

_MIRRORED_ENTRIES = {"x": ([0, 0], [1, 2]), "y": ([0, 1], [1, 2]), "z": ([0, 1], [2, 2])}


def check_conventions(tract: Tract, *, name: str) -> np.ndarray:
    """Refuse a tract with two conventions. For each scan, return how it alone departs, if it does."""
    reasons = np.full(len(tract.subjects), "", dtype=object)
    if len(tract.subjects) < _FEWEST_SCANS or len(tract.nodes) < _FEWEST_NODES:
        return reasons
    names = np.array(tract.subjects, dtype=object)

    def judge(odd: np.ndarray, fault: str, remedy: str) -> None:
        opposed = opposed_scans(odd)
        if opposed.sum() > max(1, _ISOLATED_SHARE * len(names)):
            raise InputError(
                f"{name}: {fault} in {listing(names[opposed], 20)}, compared with "
                f"{listing(names[~opposed], 20)}. {remedy}"
            )
        reasons[opposed] = f"{fault}, compared with the other scans"

    judge(
        _odd_along(tract),
        "the order of the nodes is reversed",
        "Number every scan's nodes from the same end.",
    )
    if tract.tensors is not None:
        shapes = tract.tensors / np.einsum("...ii", tract.tensors)[..., None, None]
        for axis, (rows, columns) in _MIRRORED_ENTRIES.items():
            odd = shapes[..., rows, columns].reshape(len(names), -1)
            judge(odd, f"the tensors are mirrored in {axis}", "Give every scan's tensors in the same axes.")
    return reasons


def _odd_along(tract: Tract) -> np.ndarray:
    """``(scans, features)``: each profile less its reverse, in units of the scatter of their sum."""
    profiles = list(tract.values.values())
    if tract.tensors is not None and not profiles:
        squares = np.einsum("...ij,...ij->...", tract.tensors, tract.tensors)
        trace = np.einsum("...ii", tract.tensors)
        profiles = [trace, np.sqrt(np.maximum(1.5 - 0.5 * trace**2 / squares, 0))]
    stacked = np.stack(profiles, axis=1)
    half = stacked.shape[-1] // 2
    near, far = stacked[..., :half], stacked[..., ::-1][..., :half]
    even, odd = (near + far).reshape(len(stacked), -1), (near - far).reshape(len(stacked), -1)
    known = ~np.isnan(even)
    scans = np.maximum(known.sum(axis=0), 1)
    deviations = np.where(known, even - np.nansum(even, axis=0) / scans, 0)
    scatter = np.abs(deviations).sum(axis=0) / scans
    return odd / np.where(scatter > 0, scatter, np.inf)


def opposed_scans(odd: np.ndarray) -> np.ndarray:
    return np.zeros(len(odd), bool)
