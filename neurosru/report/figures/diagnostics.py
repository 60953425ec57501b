"""How the tests and the model behaved. Each function gives a figure and its alternative text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, StepPatch

from neurosru.report.evidence import Evidence
from neurosru.report.figures.canvas import FAINT, INK, MUTED, Sheet
from neurosru.report.figures.cells import Cell, grid
from neurosru.report.wording import TEST_NAMES, format_p
from neurosru.text import series

_OBSERVED = "#b4236e"
_LOSSES: dict[str, tuple[str, dict[str, Any]]] = {
    "loss": ("SPD-SRU", {"color": INK}),
    "previous_node": ("copy the previous node", {"color": "#009e73", "linestyle": "--"}),
    "mean": ("predict the cohort's mean", {"color": MUTED, "linestyle": ":"}),
}


def nulls(cases: Sequence[tuple[Evidence, str]]) -> tuple[Figure, str]:
    """For each tract and test, a histogram of the statistic under relabelling, with the observed value."""
    height, places = grid(len(cases), 3, 0.7)
    keys = [("relabelled", Patch(color=FAINT)), ("observed", Line2D([], [], color=_OBSERVED))]
    sheet = Sheet(height, "Test statistics under relabelling", keys)
    for (tract, test), place in zip(cases, places, strict=True):
        null, row = tract.detail.nulls[test], tract.tests[test]
        low, high = min(null.min(), row.statistic), max(null.max(), row.statistic)
        pad = 0.01 * (high - low) + 1e-9 * max(1.0, abs(high))
        counts, edges = np.histogram(null, 50, (low - pad, high + pad))
        cell = Cell(sheet, place, (edges[0], edges[-1]), (0, 1.35 * counts.max()))
        cell.add(StepPatch(counts, edges, fill=True, color=FAINT, linewidth=0))
        cell.line([row.statistic] * 2, [0, counts.max()], color=_OBSERVED)
        cell.title(tract.name, weight="bold")
        sheet.text(cell.left, cell.top + 0.06, f"{TEST_NAMES[test]}: raw p = {format_p(row.p)}", size=8)
        cell.scales(y=False)
    names = series(dict.fromkeys(tract.name for tract, _ in cases))
    return sheet.figure, f"Null distributions, with the observed statistic marked, for {names}."


def training(tracts: Sequence[Evidence], table: pd.DataFrame) -> tuple[Figure, str]:
    """The pooled model's loss beside those of the two trivial predictors."""
    height, places = grid(len(tracts), 4 if len(tracts) > 3 else 3, 0.9)
    keys = [(name, Line2D([], [], **look)) for name, look in _LOSSES.values()]
    sheet = Sheet(height, "Error by training step", keys)
    for tract, place in zip(tracts, places, strict=True):
        rows = table[table["tract"] == tract.name]
        copying = rows["previous_node"].max() or 1.0
        losses = {column: rows[column].to_numpy() / copying for column in _LOSSES}
        low, high = min(1.0, losses["loss"].min(), losses["mean"].min()), max(1.0, losses["loss"].max())
        room = 0.15 * max(high - low, 0.04)
        cell = Cell(sheet, place, (rows["step"].min(), rows["step"].max()), (low - room, high + room))
        for column, (_, look) in _LOSSES.items():
            cell.line(rows["step"].to_numpy(), losses[column], **look)
        cell.title(tract.name)
        cell.scales()
    return sheet.figure, "Training curves of the pooled model against two trivial predictors."
