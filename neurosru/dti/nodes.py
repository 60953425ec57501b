"""Cutting nodes from one scan's cross-sections. A ``span`` is where the first starts and the last ends."""

from collections.abc import Sequence

import numpy as np

from neurosru.dti.sections import Sections
from neurosru.geometry.tensors import from_components

MIN_USABLE_SHARE = 1 / 3
"""A node with less of its weight in usable voxels is missing."""

_MIN_MASS_SHARE = 0.01
"""Of the typical node's weight. A node with less lies in a gap of the map."""

_ROUNDING = 1e-6


def window_share(sections: Sequence[Sections], spans: np.ndarray, nodes: int) -> float:
    """A node's thickness as a share of the span: never under a voxel's, and the same for all subjects."""
    voxels = np.array([each.thickness for each in sections]) / np.ptp(spans, axis=1)
    return max(1 / nodes, float(np.median(voxels)))


def node_logs(sections: Sections, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    """The ``(nodes, 3, 3)`` weighted means of log tensors; NaN for a missing node."""
    shares = _shares(sections, span, nodes, window)
    return from_components(_means(shares, sections, sections.logs, sections.usable[:, None]))


def node_metrics(sections: Sections, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    """The ``(nodes, metrics)`` weighted means of the scalar images; NaN where one is missing."""
    shares = _shares(sections, span, nodes, window)
    return _means(shares, sections, sections.metric_sums, sections.metric_weights)


def node_centres(sections: Sections, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    """The ``(nodes, 3)`` centres of mass in world mm; a gap in the map is bridged."""
    shares = _shares(sections, span, nodes, window)
    mass = shares @ sections.mass
    present = np.flatnonzero(mass > _ROUNDING * mass.max())
    centres = shares[present] @ sections.centres / mass[present, None]
    return np.stack([np.interp(np.arange(nodes), present, axis) for axis in centres.T], axis=1)


def _shares(sections: Sections, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    """``(nodes, sections)``: how much of each section lies in each node."""
    middles = (np.arange(nodes) + 0.5) / nodes
    bounds = span[0] + (span[1] - span[0]) * np.clip([middles - window / 2, middles + window / 2], 0, 1)
    edges = sections.edges
    overlap = np.minimum(bounds[1, :, None], edges[1:]) - np.maximum(bounds[0, :, None], edges[:-1])
    return overlap.clip(0) / np.diff(edges)


def _means(shares: np.ndarray, sections: Sections, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mass, weight = (shares @ sections.mass)[:, None], shares @ weights
    sound = (weight >= MIN_USABLE_SHARE * mass) & (weight > _ROUNDING * mass.max())
    return shares @ sums / np.where(sound & (mass > _MIN_MASS_SHARE * np.median(mass)), weight, np.nan)
