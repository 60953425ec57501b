"""Atlases, whose values name regions, beside maps, whose values are weights."""

import numpy as np
from scipy import ndimage

from neurosru.errors import InputError
from neurosru.images.volumes import Image
from neurosru.text import listing

_LABEL_INTENTS = (1002, 1003)

_MAX_LABELS = 2000
"""The finest parcellations have a thousand regions."""

_MIN_INTERIOR_SHARE = 0.1
"""Of voxels equal to all six neighbours: 0.25 in a region four voxels wide, and near 0 in visit counts."""

_MIN_REGION_VOXELS = 65
"""Visit counts that were resampled to voxels four times smaller come in blocks of 64."""

_MIN_PIECE_SHARE = 1 / 3
"""A label is one piece, or one on each side. A count recurs in many scattered pieces."""

_NESTED_EXPOSURE = 0.25
"""A map's high values lie inside its low ones, so they touch the background under this share as often."""


def chosen_labels(volume: np.ndarray, labels: tuple[int, ...], image: Image) -> np.ndarray:
    """The mask of ``labels``: empty if the atlas holds none of them, and refused if it lacks some."""
    values = np.unique(volume[np.isfinite(volume)])
    if not _whole_numbers(values):
        raise InputError(
            f"{image.path} holds fractions, so it has no labels {listing(labels)}. If it was resampled, do "
            "that again by nearest neighbour."
        )
    missing = sorted(set(labels) - set(np.rint(values).tolist()))
    if 0 < len(missing) < len(set(labels)):
        raise InputError(f"{image.path} has no label {listing(missing)}. Choose from {_listed(values)}.")
    return np.isin(np.rint(volume), labels)


def require_weights(volume: np.ndarray, voxels: np.ndarray, image: Image) -> None:
    """Refuse an atlas. ``voxels`` are the ``(n, 3)`` indices of its positive values."""
    values = np.unique(volume[tuple(voxels.T)])
    if not 2 <= len(values) <= _MAX_LABELS or not _whole_numbers(values):
        return
    box = volume[tuple(map(slice, voxels.min(axis=0), voxels.max(axis=0) + 1))]
    ranks = np.where(box > 0, np.searchsorted(values, box) + 1, 0)
    if image.intent in _LABEL_INTENTS or _is_patchwork(ranks):
        raise InputError(
            f"{image.path} looks like an atlas of {len(values)} labels ({_listed(values)}), not one tract. "
            f"Choose labels after its name, as in {image.path.name}:{values[0]:.0f},{values[1]:.0f}. If its "
            f"values are the weights of one tract, write {image.path.name}:weights."
        )


def _listed(values: np.ndarray) -> str:
    return listing(f"{value:.0f}" for value in values[values != 0])


def _whole_numbers(values: np.ndarray) -> bool:
    # A header's scale factor leaves labels a little off.
    return np.allclose(values, np.rint(values), rtol=0, atol=0.01)


def _is_patchwork(ranks: np.ndarray) -> bool:
    """Whether the values, numbered from 1, are compact regions side by side."""
    padded, marked = np.pad(ranks, 1), ranks > 0
    around = [np.roll(padded, step, axis)[1:-1, 1:-1, 1:-1][marked] for axis in range(3) for step in (-1, 1)]
    neighbours, own = np.array(around), ranks[marked]
    if (neighbours == own).all(axis=0).mean() < _MIN_INTERIOR_SHARE:
        return False
    exposed, high = (neighbours == 0).any(axis=0), own > own.max() / 2
    if exposed[high].mean() < _NESTED_EXPOSURE * exposed[~high].mean():
        return False
    in_regions = 0
    for rank, box in enumerate(ndimage.find_objects(ranks), 1):
        sizes = np.bincount(ndimage.label(ranks[box] == rank)[0].ravel())[1:]
        in_regions += sizes[sizes >= max(_MIN_REGION_VOXELS, _MIN_PIECE_SHARE * sizes.sum())].sum()
    return bool(in_regions > len(own) / 2)
