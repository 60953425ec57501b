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
_MAX_VECTOR_DOTS = 150
"""More take less room as pixels."""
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
        scans = scans.assign(y=y)
        _join_visits(axes, scans.iloc[rows], grouping)
        _draw_trends(axes, scans, tract, estimate, grouping, term)
    else:
        x = codes + np.random.default_rng(0).uniform(-0.22, 0.22, len(codes))
        present = np.unique(codes)
        axes.hlines(
            [y[codes == code].mean() for code in present], present - 0.35, present + 0.35, INK, lw=1.3
        )
        axes.set_xticks(range(len(grouping.names)), _tick_names(grouping.names))
    area = float(np.clip(90 / np.sqrt(len(rows)), 3, 14))
    axes.scatter(
        x[rows],
        y[rows],
        area,
        grouping.colours(codes[rows]),
        alpha=0.6,
        lw=0,
        rasterized=len(rows) > _MAX_VECTOR_DOTS,
    )
    noun = "Node" if estimate.first == estimate.last else "Mean of nodes"
    axes.set_title(f"{noun} {node_span(estimate.first, estimate.last)}", loc="right")


def _shown_estimate(tract: Evidence, measure: Measure) -> Estimate:
    if marked := tract.marked(measure):
        return marked[0].clearest
    return next(estimate for estimate in tract.whole.values() if estimate.measure == measure)


def _tick_names(names: list[str]) -> list[str]:
    """Nothing where the names would collide. The colours then tell the groups apart."""
    fits = max(map(len, names)) * len(names) <= 32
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
    axes: Axes, scans: pd.DataFrame, tract: Evidence, estimate: Estimate, grouping: Grouping, term: Term
) -> None:
    """Straight lines that show the tested slopes or, for other terms, smooth curves."""
    scale = measure_scale(estimate.measure)
    if term.kind == "slope":
        axes.plot(*straight_line(scans, estimate.row.difference * scale), color=INK)
        return
    if not term.levels:
        axes.plot(*smooth_curve(scans["predictor"].to_numpy(), scans["y"].to_numpy()), color=INK)
        return
    groups = {code: own for code, own in scans.groupby("code") if own["predictor"].nunique() > 1}
    if term.kind == "slopes":
        # The results hold only differences in slope. The lines' common tilt is that of the plain regressions.
        offsets = scale * _against_reference(tract, estimate, term)
        tilts = [np.polyfit(own["predictor"], own["y"], 1)[0] - offsets[code] for code, own in groups.items()]
        tilt = np.average(tilts, weights=[len(own) for own in groups.values()])
        lines = {code: straight_line(own, tilt + offsets[code]) for code, own in groups.items()}
    else:
        lines = {
            code: smooth_curve(own["predictor"].to_numpy(), own["y"].to_numpy())
            for code, own in groups.items()
        }
    for code, line in lines.items():
        axes.plot(*line, **grouping.looks[code])


def _against_reference(tract: Evidence, estimate: Estimate, term: Term) -> np.ndarray:
    """Each level's slope less the last level's, over the estimate's nodes."""
    offsets = np.zeros(len(term.levels))
    for contrast in term.contrasts:
        if contrast.levels and contrast.levels[1] == term.levels[-1]:
            differences = tract.profiles[estimate.measure.name, contrast.name]["difference"]
            offsets[term.levels.index(contrast.levels[0])] = differences[tract.positions(estimate)].mean()
    return offsets


def straight_line(scans: pd.DataFrame, slope: float) -> tuple[np.ndarray, np.ndarray]:
    """Its two ends. It passes through the means."""
    x, y = scans["predictor"], scans["y"]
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
