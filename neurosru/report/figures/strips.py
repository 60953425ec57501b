"""Standardised effects as strips of colour along tracts, with what is significant boxed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.transforms import TransformedBbox

from neurosru.design.terms import Contrast
from neurosru.profiles import Measure
from neurosru.report.evidence import Evidence
from neurosru.report.figures.canvas import LETTER, WIDTH, Sheet, label
from neurosru.report.phrases import contrast_name
from neurosru.report.wording import measure_name, number
from neurosru.text import series

_PALE_T = 5
"""The colour scale reaches at least the effect that has this t, so that noise looks pale."""
_WIDEST_SCALE = 4
_HALF_STRIP = 0.42


def effect_limit(tracts: Sequence[Evidence]) -> float:
    """The end of the colour scale, in standard deviations."""
    rows = np.concatenate([profile for tract in tracts for profile in tract.profiles.values()])
    effect, t = (np.abs(np.nan_to_num(rows[column])) for column in ("effect", "t"))
    if not (varied := (effect > 0) & (t > 0)).any():
        return 1.0
    limit = max(effect.max(), _PALE_T * np.median(effect[varied] / t[varied]))
    return float(f"{min(limit, _WIDEST_SCALE):.2g}")


def effect_colours(effects: np.ndarray, limit: float) -> np.ndarray:
    return colormaps["RdBu_r"](0.5 + np.nan_to_num(effects) / (2 * limit))


def colour_key(sheet: Sheet, left: float, top: float, limit: float) -> None:
    """A bar of 1.5 inches with its limits on either side."""
    bar = BboxImage(TransformedBbox(sheet.box(left, top - 0.05, 1.5, 0.1), sheet.figure.transFigure))
    bar.set_data(effect_colours(np.linspace(-limit, limit, 64)[None], limit))
    sheet.figure.add_artist(bar)
    sheet.text(left - 0.06, top, f"{number(-limit)} SD", ha="right")
    sheet.text(left + 1.56, top, f"+{number(limit)} SD")


def _numbered_alike(tracts: Sequence[Evidence]) -> bool:
    """Whether one axis of nodes suits them all. A tract may have been shortened by some nodes."""
    nodes = np.unique(np.concatenate([tract.detail.nodes for tract in tracts]))
    return all(len(tract.detail.nodes) >= 0.75 * len(nodes) for tract in tracts)


def draw_strips(
    axes: Axes, rows: Sequence[tuple[Evidence, Contrast]], measure: Measure, limit: float
) -> None:
    """A strip for each row, by node where all are numbered alike and otherwise by share of the length."""
    longest = max((tract.detail.nodes for tract, _ in rows), key=len)
    nodes = np.unique(np.concatenate([tract.detail.nodes for tract, _ in rows]))
    by_node = _numbered_alike([tract for tract, _ in rows])
    width = len(nodes) if by_node else len(longest)
    image, boxes = np.ones((len(rows), width, 4)), []
    for row, (tract, contrast) in enumerate(rows):
        own = tract.detail.nodes
        edges = np.linspace(0, width, len(own) + 1).round().astype(int)
        starts = np.searchsorted(nodes, own) if by_node else edges[:-1]
        stops = starts + 1 if by_node else edges[1:]
        colours = effect_colours(tract.profiles[measure.name, contrast.name]["effect"], limit)
        image[row, starts if by_node else slice(None)] = colours.repeat(stops - starts, axis=0)
        for stretch in tract.marked(measure, contrast):
            span, low, high = tract.positions(stretch), row - _HALF_STRIP, row + _HALF_STRIP
            start, stop = starts[span][0], stops[span][-1]
            boxes.append([(start, low), (stop, low), (stop, high), (start, high)])
    axes.imshow(image, extent=(0, width, len(rows) - 0.5, -0.5), aspect="auto", interpolation="none")
    axes.hlines(np.arange(len(rows) - 1) + 0.5, 0, width, "white", linewidth=1.6)
    axes.add_collection(
        PolyCollection(boxes, facecolor="none", edgecolor="black", lw=1, zorder=3, clip_on=False)
    )
    if by_node:
        ticks = np.unique([0, width // 2, width - 1])
        axes.set_xticks(ticks + 0.5, map(str, nodes[ticks]))
    else:
        axes.set_xticks([0, width / 2, width], ["0%", "50%", "100%"])
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def name_rows(axes: Axes, names: Sequence[str], bold: Sequence[bool] = (), **look: Any) -> None:
    """Plain texts, which cost a third of ticks."""
    for row, name in enumerate(names):
        weight = "bold" if bold and bold[row] else "normal"
        axes.text(
            -0.06 / (axes.get_position().width * WIDTH),
            row,
            name,
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center",
            weight=weight,
            **look,
        )


def margin(tracts: Sequence[Evidence]) -> float:
    """Room for the tracts' names."""
    return 0.3 + LETTER * max(len(label(tract.name)) for tract in tracts)


def overview(
    tracts: Sequence[Evidence], measures: Sequence[Measure], contrast: Contrast, limit: float
) -> tuple[Figure, str]:
    """One contrast at every tract, node and measure, and the figure's alternative text."""
    height, left = len(tracts) * (0.34 if len(tracts) < 7 else 0.2), margin(tracts)
    sheet = Sheet(height + 0.72, f"Along each tract: {label(contrast_name(contrast), 44)}")
    colour_key(sheet, 7.3, -0.15, limit)
    pitch = (WIDTH - left) / len(measures)
    for column, measure in enumerate(measures):
        axes = sheet.axes(left + column * pitch, 0.27, pitch - 0.25, height)
        draw_strips(axes, [(tract, contrast) for tract in tracts], measure, limit)
        axes.set_title(label(measure_name(measure), 20), weight="bold")
        axes.set_xlabel("Node" if _numbered_alike(tracts) else "Along the tract")
        if column == 0:
            name_rows(axes, [label(tract.name) for tract in tracts], [tract.significant for tract in tracts])
    located = series(tract.name for tract in tracts if tract.located) or "no tract"
    alt = f"Heat maps of the effect on {series(map(measure_name, measures))}, which is located in {located}."
    return sheet.figure, alt
