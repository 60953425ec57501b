"""Figures that single out scans. Each function gives a figure and its alternative text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon
from matplotlib.transforms import TransformedBbox

from neurosru.profiles import Measure
from neurosru.report.evidence import Evidence
from neurosru.report.figures.canvas import FAINT, INK, WIDTH, Sheet, label
from neurosru.report.figures.cells import Cell, grid
from neurosru.report.figures.grouping import Grouping, sample
from neurosru.report.figures.strips import margin, name_rows
from neurosru.report.wording import measure_heading, measure_scale
from neurosru.stats.outliers import scores
from neurosru.text import series

_MAX_DOTS = 300
_BAND_SCANS = 1000
"""Enough for the 5th and 95th percentiles."""
_TRACT_COLOUR = np.array([1.0, 0.55, 0.0])


def distances(tracts: Sequence[Evidence], qc: pd.DataFrame, grouping: Grouping) -> tuple[Figure, str]:
    """Each scan's distance from the cohort's mean profile, by tract and group, flagged ones ringed."""
    height, left = len(tracts) * (0.45 if len(tracts) < 7 else 0.2), margin(tracts)
    ring: dict[str, Any] = {"linestyle": "", "marker": "o", "color": INK, "fillstyle": "none", "mew": 0.7}
    keys = [*grouping.keys(linestyle="", marker="o", markersize=4), ("flagged", Line2D([], [], **ring))]
    sheet = Sheet(height + 0.55, "Each scan's distance from the cohort", keys)
    axes = sheet.axes(left, 0.08, WIDTH - left - 0.2, height)
    row = pd.Index([tract.name for tract in tracts]).get_indexer(qc["tract"])
    shown = (row >= 0) & qc["included"].to_numpy()
    qc, row = qc[shown], row[shown]
    codes = grouping.scans["code"].reindex(qc["subject"], fill_value=0).to_numpy()
    groups = len(grouping.names)
    x, y = qc["distance"].to_numpy(), row + 0.7 * ((codes + 0.5) / groups - 0.5)
    flagged = (qc["flag"] != "").to_numpy()
    chosen = np.union1d(sample(row * groups + codes, _MAX_DOTS * len(tracts)), np.flatnonzero(flagged))
    for code, look in enumerate(grouping.looks):
        own = chosen[codes[chosen] == code]
        axes.plot(x[own], y[own], "o", color=look["color"], ms=3.2, alpha=0.55, mew=0, rasterized=True)
    axes.plot(x[flagged], y[flagged], rasterized=True, **ring)
    axes.hlines(np.arange(len(tracts) - 1) + 0.5, 0, 1, FAINT, transform=axes.get_yaxis_transform(), lw=0.4)
    axes.set(ylim=(len(tracts) - 0.5, -0.5), xlim=(0, None), yticks=[], xlabel="Distance")
    name_rows(axes, [label(tract.name) for tract in tracts])
    return sheet.figure, "One dot per scan and tract, by group: its distance from the cohort."


def flagged_scans(cases: Sequence[tuple[Evidence, Any]], measures: Sequence[Measure]) -> tuple[Figure, str]:
    """For each tract and row of ``qc``, the scan's profile, and its picture where there is one."""
    side = 1.05
    height, places = grid(len(cases), 3, side)
    keys = [("the scan", Line2D([], [], color=INK)), ("90% of the cohort", Patch(color=FAINT))]
    sheet = Sheet(height, "Flagged scans, by node", keys)
    for (tract, flag), (left, top, width, _) in zip(cases, places, strict=True):
        subject = flag.subject
        if (snapshot := tract.detail.snapshots.get(subject)) is not None:
            width -= side + 0.08
            _draw_snapshot(sheet, snapshot, left + width + 0.08, top, side)
        measure, nodes = _flagged_measure(tract, flag, measures), tract.detail.nodes
        values, scale = tract.detail.values[measure.name], measure_scale(measure)
        profile = values[tract.detail.subjects.index(subject)] * scale
        low, high = np.quantile(values[_band_rows(tract)], [0.05, 0.95], axis=0) * scale
        limits = min(low.min(), profile.min()), max(high.max(), profile.max())
        cell = Cell(sheet, (left, top, width, side), (nodes[0], nodes[-1]), limits)
        cell.add(
            Polygon(np.column_stack([np.r_[nodes, nodes[::-1]], np.r_[low, high[::-1]]]), color=FAINT, lw=0)
        )
        cell.line(nodes, profile, color=INK, linewidth=1.1)
        cell.scales()
        sheet.text(left - 0.3, top - 0.12, f"{label(subject, 19)} in {label(tract.name, 25)}", size=8)
        sheet.text(
            left + width / 2, top + side + 0.1, label(measure_heading(measure), 18), size=7, ha="center"
        )
    names = series(f"{flag.subject} in {tract.name}" for tract, flag in cases)
    return sheet.figure, f"The profiles of flagged scans against their cohort: {names}."


def _flagged_measure(tract: Evidence, flag: Any, measures: Sequence[Measure]) -> Measure:
    """The one that a local fault names or, for a scan that is only far from its cohort, the farthest."""
    for measure in measures:
        if flag.flag.startswith(f"{measure.name.upper()} is "):
            return measure
    rows = np.r_[tract.detail.subjects.index(flag.subject), _band_rows(tract)]
    z = scores(np.stack([tract.detail.values[measure.name][rows] for measure in measures], axis=-1))
    return measures[(z[0] ** 2).mean(axis=0).argmax()]


def _band_rows(tract: Evidence) -> np.ndarray:
    size = len(tract.detail.subjects)
    return np.arange(0, size, -(-size // _BAND_SCANS))


def _draw_snapshot(sheet: Sheet, snapshot: np.ndarray, left: float, top: float, side: float) -> None:
    """FA in grey, tinted by the tract's weight."""
    fa, weight = np.split(snapshot / 255, 2, axis=-1)
    height, width = side * np.array(snapshot.shape[:2]) / max(snapshot.shape[:2])
    image = BboxImage(TransformedBbox(sheet.box(left, top, width, height), sheet.figure.transFigure))
    image.set_data(fa + 0.6 * weight * (_TRACT_COLOUR - fa))
    sheet.figure.add_artist(image)
