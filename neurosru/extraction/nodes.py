"""One tract's sequences and QC rows, from its subjects' cross-sections."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurosru.dti.nodes import node_tensors, place, window_share
from neurosru.dti.sections import ScanTract
from neurosru.files import Arrays
from neurosru.geometry.gaps import fill_gaps, gap_fault
from neurosru.profiles import Tract


@dataclass(frozen=True)
class Measured:
    """One subject's cross-sections of one tract."""

    cut: ScanTract
    sections: Arrays

    @property
    def head(self) -> np.ndarray:
        """The brain's centre and size, in the tract's world."""
        return self.sections["head"]

    @property
    def outside(self) -> float:
        """The share of the tract's weight that lies outside the brain or the image."""
        return max(0.0, float(1 - self.sections["inside"].sum() / self.sections["mass"].sum()))


@dataclass(frozen=True)
class TractNodes:
    """One tract of a cohort.

    Attributes
    ----------
    spans : dict
        For each included subject, its positions of the nodes' start and end.
    rule : str, optional
        How positions were matched, where the subjects have files of their own.
    window : float
        A node's thickness as a share of the span.
    length_share : float
        The span as a share of the median subject's whole tract.
    """

    tract: Tract
    qc: list[dict[str, Any]]
    measured: dict[str, Measured] = field(default_factory=dict)
    spans: dict[str, np.ndarray] = field(default_factory=dict)
    rule: str | None = None
    window: float = 0.0
    length_share: float = 1.0


def cut_nodes(
    tract: str,
    names: Sequence[str],
    measured: dict[str, Measured],
    empty: dict[str, str],
    posed: bool,
    nodes: int,
) -> TractNodes:
    """``names`` are all subjects, ``empty`` says why some have no tract, ``posed`` that maps are native."""
    rows = {name: _row(name, tract, empty.get(name, "not read")) for name in names}
    if not measured:
        return TractNodes(Tract((), np.empty((0, nodes, 3, 3)), np.arange(nodes)), [*rows.values()])
    sections = [each.sections for each in measured.values()]
    heads = np.array([each.head for each in measured.values()]) if posed else None
    placement = place(sections, [each.cut.course for each in measured.values()], heads)
    window = window_share(sections, placement.spans, nodes)
    tensors, spans = [], {}
    for (name, each), span in zip(measured.items(), placement.spans, strict=True):
        sequence, missing = node_tensors(each.sections, span, nodes, window)
        fault, angles = gap_fault(missing), each.sections["angles"][:, 0]
        rows[name] |= {
            "included": not fault,
            "reason": fault,
            "nodes_filled": 0 if fault else int(missing.sum()),
            "voxels_used": int(each.sections["voxels"][0]),
            "voxels_dropped": int(each.sections["voxels"][1]),
            "angle_deg": round(float(np.median(angles)), 1) if len(angles) else np.nan,
            "share_outside": round(each.outside, 3),
            "length_mm": round(float(np.ptp(span)), 1),
        }
        if not fault:
            tensors.append(fill_gaps(sequence, missing))
            spans[name] = span
    shares = np.ptp(placement.spans, axis=1) / [np.ptp(each["edges"]) for each in sections]
    own_files = next(iter(measured.values())).cut.cloud is None
    return TractNodes(
        Tract(tuple(spans), np.reshape(tensors, (-1, nodes, 3, 3)), np.arange(nodes)),
        [*rows.values()],
        measured,
        spans,
        placement.rule if own_files else None,
        window,
        float(np.median(shares)),
    )


def _row(name: str, tract: str, reason: str) -> dict[str, Any]:
    counts = dict.fromkeys(("nodes_filled", "voxels_used", "voxels_dropped"), 0)
    measures = dict.fromkeys(("angle_deg", "share_outside", "length_mm"), np.nan)
    return {"subject": name, "tract": tract, "included": False, "reason": reason} | counts | measures
