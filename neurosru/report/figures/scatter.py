"""Each scan's mean over a stretch, against the term's predictor or by its groups."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from neurosru.design.terms import Term
from neurosru.profiles import Measure
from neurosru.report.evidence import Estimate, Evidence
from neurosru.report.figures.canvas import INK, label
from neurosru.report.figures.grouping import Grouping, sample
from neurosru.report.wording import measure_scale, node_span

MAX_DOTS = 1000
_BANDWIDTH = 0.15
"""Of the smooth curve, as a share of the predictor's range. It can bend about twice, like a usual spline."""


def draw_scatter(
    axes: Axes, tract: Evidence, measure: Measure, scans: pd.DataFrame, grouping: Grouping, term: Term
) -> None:
    """Over the measure's clearest significant stretch or, without one, over the whole tract."""
    estimate = _shown_estimate(tract, measure)
    y = tract.detail.values[measure.name][:, tract.positions(estimate)].mean(axis=1) * measure_scale(measure)
    codes = scans["code"].to_numpy()
    rows = sample(codes, MAX_DOTS)
    if term.predictor:
        x = scans["predictor"].to_numpy()
        _join_visits(axes, scans.assign(y=y).iloc[rows], grouping)
        _draw_trends(axes, x, y, codes, estimate, grouping, term)
    else:
        x = codes + np.random.default_rng(0).uniform(-0.22, 0.22, len(codes))
        present = np.unique(codes)
        axes.hlines(
            [y[codes == code].mean() for code in present], present - 0.35, present + 0.35, INK, lw=1.3
        )
        axes.set_xticks(range(len(grouping.names)), _tick_names(grouping.names))
    area = float(np.clip(90 / np.sqrt(len(rows)), 3, 14))
    axes.scatter(x[rows], y[rows], area, grouping.colours(codes[rows]), alpha=0.6, lw=0, rasterized=True)
    noun = "Node" if estimate.first == estimate.last else "Mean of nodes"
    axes.set_title(f"{noun} {node_span(estimate.first, estimate.last)}", loc="right")


def _shown_estimate(tract: Evidence, measure: Measure) -> Estimate:
    if marked := tract.marked(measure):
        return marked[0].clearest
    return next(estimate for estimate in tract.whole.values() if estimate.measure == measure)


def _tick_names(names: list[str]) -> list[str]:
    """Nothing where the names would collide. The colours then tell the groups apart."""
    fits = max(map(len, names)) * len(names) <= 28
    return [label(name) if fits else "" for name in names]


def _join_visits(axes: Axes, scans: pd.DataFrame, grouping: Grouping) -> None:
    ordered = scans.sort_values(["person", "code", "predictor"])
    people, codes = ordered["person"].to_numpy(), ordered["code"].to_numpy()
    points = ordered[["predictor", "y"]].to_numpy()
    starts = np.flatnonzero((people[1:] == people[:-1]) & (codes[1:] == codes[:-1]))
    if len(starts):
        steps = list(np.stack([points[starts], points[starts + 1]], axis=1))
        colours = grouping.colours(codes[starts])
        axes.add_collection(
            LineCollection(steps, colors=colours, lw=0.4, alpha=0.3, rasterized=True, zorder=0.9)
        )


def _draw_trends(
    axes: Axes,
    x: np.ndarray,
    y: np.ndarray,
    codes: np.ndarray,
    estimate: Estimate,
    grouping: Grouping,
    term: Term,
) -> None:
    if term.levels:
        for code, look in enumerate(grouping.looks):
            own = codes == code
            if len(np.unique(x[own])) > 1:
                axes.plot(*straight_line(x[own], y[own], np.polyfit(x[own], y[own], 1)[0]), **look)
    elif estimate.contrast.name == term.predictor:
        axes.plot(*straight_line(x, y, estimate.row.difference * measure_scale(estimate.measure)), color=INK)
    else:
        axes.plot(*smooth_curve(x, y), color=INK)


def straight_line(x: np.ndarray, y: np.ndarray, slope: float) -> tuple[np.ndarray, np.ndarray]:
    """Its two ends. It passes through the means."""
    ends = np.array([x.min(), x.max()])
    return ends, y.mean() + slope * (ends - x.mean())


def smooth_curve(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A local linear regression with Gaussian weights."""
    places = np.linspace(x.min(), x.max(), 40)
    offsets = (x - places[:, None]) / (_BANDWIDTH * np.ptp(x))
    weights = np.exp(-(offsets**2) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    centre, level = (weights * offsets).sum(axis=1), weights @ y
    offsets -= centre[:, None]
    return places, level - centre * ((weights * offsets) @ y) / (weights * offsets**2).sum(axis=1)
