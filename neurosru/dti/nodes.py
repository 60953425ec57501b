"""From each subject's cross-sections to nodes that mean the same anatomy in every subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosru.dti.axis import TractAxis
from neurosru.dti.head import Head
from neurosru.dti.sections import Sections
from neurosru.geometry.spd import expm
from neurosru.geometry.tensors import from_components

MIN_USABLE_SHARE = 1 / 3
"""A node with less of its weight in usable voxels is missing."""

RULES = {
    "space": "position in the common space",
    "ends": "share of each tract's own length",
    "head": "position relative to the brain's centre and size",
    "anchored": "the tract's ends and, where it stopped early, the brain's centre and size",
}
"""The ways in which positions along different subjects' tracts can correspond."""

_COMPARED_NODES = 24
_CLEAR_GAIN = 0.85
"""Between rules that are both right, chance alone makes the disagreement differ by up to a tenth."""


@dataclass(frozen=True)
class Placement:
    """Where each subject's nodes lie.

    Attributes
    ----------
    rule : str
        A key of ``RULES``.
    spans : (subjects, 2) ndarray
        Each subject's own positions, in mm, of the start and end of the stretch that the cohort shares.
    """

    rule: str
    spans: np.ndarray


def place(
    sections: Sequence[Sections], courses: Sequence[TractAxis], known: Sequence[Head] | None
) -> Placement:
    """Match the subjects' tracts, without their group labels.

    Maps that differ in length may belong to heads of different size, or may have stopped early at either
    end. Geometry gives the first rule; another replaces it only if the subjects' eigenvalue profiles agree
    clearly better under it.

    Parameters
    ----------
    heads : (subjects, 4) ndarray, optional
        Each brain's centre and size in mm; None where the tracts already lie in one space.
    """
    extents = np.array([each.edges[[0, -1]] for each in sections])
    ones = np.ones(len(sections))
    centred = np.tile([0.0, 0, 0, 1], (len(sections), 1))
    frames = {"space": (_landmarks(courses, centred), ones)}
    if known is not None:
        heads = np.array([[*each.centre, each.size] for each in known])
        lengths, sizes = np.ptp(extents, axis=1), heads[:, 3]
        landmarks = _landmarks(courses, heads)
        frames = {
            "anchored": (_anchored(extents, landmarks, sizes), sizes),
            "head": (landmarks, sizes),
            "ends": (extents[:, 0], lengths),
            **frames,
        }
        if all(each.registered for each in known):
            frames = {"head": frames["head"]} | frames
        elif np.ptp(lengths) <= np.median([each.thickness for each in sections]):
            frames = {"ends": frames["ends"]} | frames
    covered = np.array([_covered(each) for each in sections])
    placements = [
        Placement(rule, origins[:, None] + scales[:, None] * span)
        for rule, (origins, scales) in frames.items()
        if (span := _shared_span(*(((each.T - origins) / scales).T for each in (extents, covered))))
        is not None
    ]
    if len(placements) < 2:
        return placements[0] if placements else Placement("ends", extents)
    costs = np.array([_disagreement(sections, each.spans) for each in placements])
    # The first rule stands unless another is clearly better; the floor makes ties of noiseless data.
    clearly_better = costs.min() + 1e-8 < _CLEAR_GAIN * (costs[0] + 1e-8)
    return placements[costs.argmin() if clearly_better else 0]


def window_share(sections: Sequence[Sections], spans: np.ndarray, nodes: int) -> float:
    """A node's thickness as a share of the span: never under a voxel's, and the same for all subjects."""
    voxels = np.array([each.thickness for each in sections]) / np.ptp(spans, axis=1)
    return max(1 / nodes, float(np.median(voxels)))


def node_tensors(
    sections: Sections, span: np.ndarray, nodes: int, window: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ``(nodes, 3, 3)`` weighted log-Euclidean means, and which nodes are missing."""
    logs, missing = _node_logs(sections, span, nodes, window)
    return expm(logs), missing


def node_metrics(sections: Sections, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    mass, sums, weights = (
        _node_sums(sections, name, span, nodes, window) for name in ("mass", "metric_sums", "metric_weights")
    )
    return sums / np.where(weights > MIN_USABLE_SHARE * mass, weights, np.nan)


def node_centres(sections: Sections, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    """The ``(nodes, 3)`` centres of mass in world mm; a gap in the map is bridged."""
    mass, sums = (_node_sums(sections, name, span, nodes, window) for name in ("mass", "centres"))
    present = np.flatnonzero(mass[:, 0] > 1e-6 * mass.max())
    centres = sums[present] / mass[present]
    return np.stack([np.interp(np.arange(nodes), present, axis) for axis in centres.T], axis=1)


def _node_sums(sections: Sections, name: str, span: np.ndarray, nodes: int, window: float) -> np.ndarray:
    middles = (np.arange(nodes) + 0.5) / nodes
    bounds = span[0] + (span[1] - span[0]) * np.clip([middles - window / 2, middles + window / 2], 0, 1)
    edges, values = sections.edges, getattr(sections, name)
    overlap = np.minimum(bounds[1, :, None], edges[1:]) - np.maximum(bounds[0, :, None], edges[:-1])
    return overlap.clip(0) / np.diff(edges) @ (values if values.ndim > 1 else values[:, None])


def _node_logs(
    sections: Sections, span: np.ndarray, nodes: int, window: float
) -> tuple[np.ndarray, np.ndarray]:
    mass, usable, logs = (
        _node_sums(sections, name, span, nodes, window) for name in ("mass", "usable", "logs")
    )
    missing = (
        (usable < MIN_USABLE_SHARE * mass) | (mass <= 0.01 * np.median(mass)) | (usable <= 1e-6 * mass.max())
    )
    return from_components(np.where(missing, 0, logs / np.where(missing, 1, usable))), missing[:, 0]


def _landmarks(courses: Sequence[TractAxis], heads: np.ndarray) -> np.ndarray:
    """Each subject's position along its tract of one point that is fixed in the head."""
    points = heads[:, :3]
    if courses[0].line is not None:
        middles = np.array(
            [course.line[len(course.line) // 2] for course in courses if course.line is not None]
        )
        points = points + heads[:, 3:] * np.median((middles - points) / heads[:, 3:], axis=0)
    return np.array([course.locate(point[None])[0][0] for course, point in zip(courses, points, strict=True)])


def _anchored(extents: np.ndarray, landmarks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where each subject's whole tract would start.

    A map's two ends leave a range for that, narrow if the map is whole. The brain's centre only chooses
    within the range, because a field of view that cuts the head elsewhere moves it by millimetres.
    """
    whole = np.quantile(np.ptp(extents, axis=1) / sizes, 0.75) * sizes
    ranges = np.sort([extents[:, 0], extents[:, 1] - whole], axis=0)
    # The median of all bounds is the offset from the centre that strays least from the ranges.
    offset = np.median((ranges - landmarks) / sizes)
    return np.clip(landmarks + offset * sizes, *ranges)


def _covered(sections: Sections) -> np.ndarray:
    """From the first to the last section that lies in the subject's brain and field of view."""
    inside = np.flatnonzero(sections.inside > 0.5 * sections.mass)
    return sections.edges[[inside[0], inside[-1] + 1] if len(inside) else [0, -1]]


def _shared_span(extents: np.ndarray, covered: np.ndarray) -> np.ndarray | None:
    """The stretch that the cohort shares, from ``(subjects, 2)`` ends in common units."""
    length = float(np.median(np.ptp(extents, axis=1)))
    span = []
    for side, sign in enumerate((1, -1)):
        own, seen = sign * extents[:, side], sign * covered[:, side]
        bound = _shared_start(own, length)
        # An end that few images lack is their gap; one that many lack is not part of the study.
        if np.count_nonzero(seen > bound + 1e-6 * length) > max(len(seen) / 4, min(1, len(seen) - 1)):
            bound = max(bound, _shared_start(seen, length))
        span.append(sign * bound)
    return np.array(span) if span[1] - span[0] > 0.2 * length else None


def _shared_start(starts: np.ndarray, length: float) -> float:
    """The start that best trades the tract's length against the number of subjects that reach it."""
    starts = np.sort(starts)
    remaining = 1 - (starts - starts[len(starts) // 2]) / length
    return float(starts[(remaining * np.arange(1, len(starts) + 1) ** 3).argmax()])


def _disagreement(sections: Sequence[Sections], spans: np.ndarray) -> float:
    """The variance of log eigenvalues between subjects, raised for nodes that a rule leaves empty."""
    window = window_share(sections, spans, _COMPARED_NODES)
    nodes = [
        _node_logs(each, span, _COMPARED_NODES, window) for each, span in zip(sections, spans, strict=True)
    ]
    values = np.linalg.eigvalsh(np.array([logs for logs, _ in nodes]))
    present = ~np.array([missing for _, missing in nodes])[..., None]
    counts = present.sum(axis=0)
    degrees = (counts - 1).clip(0).sum()
    if not degrees:
        return np.inf
    deviations = (values - (values * present).sum(axis=0) / counts.clip(1)) * present
    return float((deviations**2).sum() / degrees / present.mean() ** 3)
