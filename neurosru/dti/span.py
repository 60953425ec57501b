"""Which stretch of a tract a cohort shares, and a first guess at how positions along it correspond."""

from collections.abc import Sequence

import numpy as np

from neurosru.dti.axis import TractAxis
from neurosru.dti.head import Head
from neurosru.dti.match import Match
from neurosru.dti.nodes import even_nodes
from neurosru.dti.sections import Sections
from neurosru.geometry.gaps import shared_span

_MIN_SPAN = 0.2
"""Of the typical length. Tracts that share less than this have no span in common."""

_STEPS = 500
"""Into which a tract is divided, to weigh its length against the scans that reach it."""

_COMPARED_NODES = 24
_CLEAR_GAIN = 0.85
"""Between guesses that are both right, chance alone makes the disagreement differ by up to a tenth."""


def first_guess(
    sections: Sequence[Sections], axes: Sequence[TractAxis], heads: Sequence[Head] | None
) -> list[Match]:
    """Each scan's origin and scale from geometry. The origins lie mid-tract, and the median scale is one.

    The scale is the head's, so that a map that stopped early is not stretched.

    Parameters
    ----------
    heads : optional
        None where the tracts already lie in one space.
    """
    extents = _extents(sections)
    if heads is None:
        scales = np.ones(len(sections))
        origins = _landmarks(axes, np.zeros((len(sections), 3)), scales)
    else:
        scales = np.array([each.size for each in heads]) / np.median([each.size for each in heads])
        origins = _landmarks(axes, np.array([each.centre for each in heads]), scales)
        if not all(each.registered for each in heads):
            origins = _between_ends(sections, origins, scales)
    middle = np.median((extents.mean(axis=1) - origins) / scales)
    return [Match(origin + middle * scale, scale) for origin, scale in zip(origins, scales, strict=True)]


def common_spans(sections: Sequence[Sections], matches: Sequence[Match]) -> np.ndarray:
    """Each scan's own positions of the start and end of the stretch that loses least, as ``(scans, 2)``."""
    origins, scales = np.array([(each.origin, each.scale) for each in matches]).T[..., None]
    ends = (np.array([covered(each) for each in sections]) - origins) / scales
    step = np.median(np.ptp(ends, axis=1)) / _STEPS
    first, last = np.rint(ends / step).astype(int).T
    start, stop = shared_span(first, last)
    return origins + scales * [ends[first == start, 0].max(), ends[last == stop, 1].min()]


def template_span(sections: Sequence[Sections]) -> np.ndarray:
    """The span of a tract that all scans share: all of it, less an end that many images lack."""
    extents, seen = _extents(sections), np.array([covered(each) for each in sections])
    length = float(np.median(np.ptp(extents, axis=1)))
    span = []
    for side, sign in enumerate((1, -1)):
        bound, starts = sign * extents[0, side], sign * seen[:, side]
        # An end that few images lack is their gap; one that many lack is not part of the study.
        if np.count_nonzero(starts > bound + 1e-6 * length) > max(len(seen) / 4, min(1, len(seen) - 1)):
            bound = max(bound, _shared_start(starts, length))
        span.append(sign * bound)
    return np.array(span) if span[1] - span[0] > _MIN_SPAN * length else extents[0]


def _shared_start(starts: np.ndarray, length: float) -> float:
    """The start that best trades the tract's length against the number of subjects that reach it."""
    starts = np.sort(starts)
    remaining = 1 - (starts - starts[len(starts) // 2]) / length
    return float(starts[(remaining * np.arange(1, len(starts) + 1) ** 3).argmax()])


def covered(sections: Sections) -> np.ndarray:
    """From the first to the last section that lies in the subject's brain and field of view."""
    inside = np.flatnonzero(sections.inside > 0.5 * sections.mass)
    return sections.edges[[inside[0], inside[-1] + 1] if len(inside) else [0, -1]]


def _extents(sections: Sequence[Sections]) -> np.ndarray:
    return np.array([each.edges[[0, -1]] for each in sections])


def _landmarks(axes: Sequence[TractAxis], centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each subject's position along its tract of one point that is fixed in the head."""
    lines = [axis.line for axis in axes if axis.line is not None]
    if lines:
        middles = np.array([line[len(line) // 2] for line in lines])
        centres = centres + scales[:, None] * np.median((middles - centres) / scales[:, None], axis=0)
    return np.array([axis.locate(point[None])[0][0] for axis, point in zip(axes, centres, strict=True)])


def _between_ends(sections: Sequence[Sections], landmarks: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The heads' landmarks, moved as far as the maps' ends demand.

    A map's two ends leave a range for its origin, narrow if the map is whole. The brain's centre only chooses
    within the range, because a field of view that cuts the head elsewhere moves it by millimetres. Maps of
    one length may also have stopped at different ends; their profiles then agree clearly better unmoved.
    """
    extents = _extents(sections)
    whole = np.quantile(np.ptp(extents, axis=1) / scales, 0.75) * scales
    ranges = np.sort([extents[:, 0], extents[:, 1] - whole], axis=0)
    # The median of all bounds is the offset from the centre that strays least from the ranges.
    unmoved = landmarks + np.median((ranges - landmarks) / scales) * scales
    moved = np.clip(unmoved, *ranges)
    before, after = (_disagreement(sections, origins, scales) for origins in (unmoved, moved))
    # The floor makes ties of noiseless data.
    return unmoved if before + 1e-8 < _CLEAR_GAIN * after else moved


def _disagreement(sections: Sequence[Sections], origins: np.ndarray, scales: np.ndarray) -> float:
    """The variance of log eigenvalues between subjects, raised for nodes that are left empty."""
    spans = common_spans(sections, [Match(*pair) for pair in zip(origins, scales, strict=True)])
    logs = np.array([each.logs() for each in even_nodes(sections, spans, _COMPARED_NODES)])
    present = np.isfinite(logs[..., :1, 0])
    values, counts = np.linalg.eigvalsh(np.nan_to_num(logs)), present.sum(axis=0)
    degrees = (counts - 1).clip(0).sum()
    if not degrees:
        return np.inf
    deviations = (values - values.sum(axis=0) / counts.clip(1)) * present
    return float((deviations**2).sum() / degrees / present.mean() ** 3)
