"""Missing nodes: the gaps that may be filled, their filling, and the span that loses least.

Arrays are ``(scans, nodes, ...)``, and ``missing`` is ``(scans, nodes)``. Nothing here sees a label.
"""

import numpy as np

MAX_GAP_SHARE = 0.1
"""Longest run of missing nodes that is filled, as a share of the tract (and at least one node)."""

MAX_MISSING_SHARE = 0.2
"""Most nodes that are filled in all."""

NO_USABLE_NODE = "no usable node"

_FEWEST_FOR_SHAPE = 5
"""With fewer scans, their mean change from one node to the next is more noise than anatomy."""


def measured_ends(missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each scan's first and last node that is not missing."""
    return missing.argmin(axis=1), missing.shape[1] - 1 - missing[:, ::-1].argmin(axis=1)


def _neighbours(missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest measured node at or before each node, and at or after it: -1 or ``nodes`` for none."""
    position = np.arange(missing.shape[1])
    before = np.maximum.accumulate(np.where(missing, -1, position), axis=1)
    after = np.minimum.accumulate(np.where(missing, len(position), position)[:, ::-1], axis=1)
    return before, after[:, ::-1]


def inner_gaps(missing: np.ndarray) -> np.ndarray:
    """The missing nodes that have a measured one on either side."""
    before, after = _neighbours(missing)
    return missing & (before >= 0) & (after < missing.shape[1])


def gap_faults(gaps: np.ndarray) -> np.ndarray:
    """For each scan, why its ``gaps`` are too many to fill; empty if they are not."""
    nodes = gaps.shape[1]
    before, after = _neighbours(gaps)
    longest, total = (after - before - 1).max(axis=1, initial=0), gaps.sum(axis=1)
    faults = np.full(len(gaps), "", dtype=object)
    many, long = total > max(1, MAX_MISSING_SHARE * nodes), longest > max(1, MAX_GAP_SHARE * nodes)
    faults[many] = [f"{n} of {nodes} nodes missing" for n in total[many]]
    faults[long] = [f"a gap of {n} of {nodes} nodes" for n in longest[long]]
    return faults


def shared_span(first: np.ndarray, last: np.ndarray) -> tuple[int, int]:
    """The first and last node of the span that keeps most, given each scan's own first and last.

    What a span keeps is its nodes times the square of the number of scans that cover it. Scans count twice
    because they are independent where neighbouring nodes are not, and because those that lack an end may be
    the whole of a small group.
    """
    starts, start = np.unique(first, return_inverse=True)
    stops, stop = np.unique(last, return_inverse=True)
    exactly = np.zeros((len(starts), len(stops)), int)
    np.add.at(exactly, (start, stop), 1)
    covering = exactly.cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1]
    kept = covering**2 * (stops - starts[:, None] + 1)
    row, column = np.unravel_index(kept.argmax(), kept.shape)
    return int(starts[row]), int(stops[column])


def interpolate(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """``values`` with straight lines across the missing nodes, and the nearest value beyond an end."""
    before, after = _neighbours(missing)
    scan, node = np.nonzero(missing & ~missing.all(axis=1, keepdims=True))
    before, after = before[scan, node], after[scan, node]
    before = np.where(before < 0, after, before)
    after = np.where(after == missing.shape[1], before, after)
    share = ((node - before) / np.maximum(after - before, 1)).reshape(-1, *[1] * (values.ndim - 2))
    filled = values.copy()
    filled[scan, node] = values[scan, before] + share * (values[scan, after] - values[scan, before])
    return filled


def fill_inner_gaps(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """``values`` with each inner gap filled from the scan's own neighbours. Missing ends stay as they are.

    A straight line would cut the profile's peaks, and so imitate an effect in the scans that have gaps. The
    line therefore bends as the cohort's profile does.
    """
    trailing = (..., *[None] * (values.ndim - 2))
    both = (~missing[:, 1:] & ~missing[:, :-1])[trailing]
    scans = both.sum(axis=0)
    steps = np.where(both, np.diff(values, axis=1), 0).sum(axis=0) / np.maximum(scans, 1)
    shape = np.insert(steps * (scans >= _FEWEST_FOR_SHAPE), 0, 0, axis=0).cumsum(axis=0)
    return np.where(inner_gaps(missing)[trailing], shape + interpolate(values - shape, missing), values)
