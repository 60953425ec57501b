"""Profiles along a tract: one tract in full, or many side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from neurosru.design.terms import Contrast, Term
from neurosru.profiles import Measure
from neurosru.report.evidence import Evidence
from neurosru.report.figures import cells, strips
from neurosru.report.figures.canvas import HIGHLIGHT, INK, MUTED, Sheet, label
from neurosru.report.figures.grouping import Grouping, sample, thin_lines
from neurosru.report.figures.scatter import draw_scatter
from neurosru.report.phrases import contrast_name, term_words
from neurosru.report.wording import measure_heading, measure_scale, number
from neurosru.text import series

MAX_LINES = 400
"""Scans drawn in a panel. More would only make a blot."""
MAX_SMALL_LINES = 100
MAX_CONTRASTS = 10
"""Strips in a panel: every pair of five groups."""
_NAME_LETTERS = 27


@dataclass(frozen=True)
class GroupMean:
    """One group's unadjusted mean at each node, and its 95% interval where the results hold one."""

    code: int
    mean: np.ndarray
    interval: tuple[np.ndarray, np.ndarray] | None = None


def group_means(tract: Evidence, measure: Measure, codes: np.ndarray, term: Term) -> Iterator[GroupMean]:
    """In the unit of the figures. ``codes`` are the groups of the tract's scans."""
    scale = measure_scale(measure)
    if term.kind != "groups":
        for code in np.unique(codes):
            yield GroupMean(code, tract.detail.values[measure.name][codes == code].mean(axis=0) * scale)
        return
    for code, level in enumerate(term.levels):
        contrast = next(each for each in term.contrasts if each.levels and level in each.levels)
        column = "mean_a" if contrast.levels and level == contrast.levels[0] else "mean_b"
        profile = tract.profiles[measure.name, contrast.name]
        mean, low, high = (profile[column + end] * scale for end in ("", "_low", "_high"))
        yield GroupMean(code, mean, (low, high))


def profile_figure(tract: Evidence, measures: Sequence[Measure], grouping: Grouping, term: Term) -> Figure:
    """A row for each measure: profiles, the tested estimate, and each scan's mean over a stretch."""
    scans, several = grouping.of(tract), len(term.contrasts) > 1
    height = 2.1 if len(measures) == 1 else 1.25
    pitch = height + 0.27
    keys, limit = grouping.keys(), strips.effect_limit([tract])
    if any(tract.marked(measure) for measure in measures):
        keys.append(("significant", Patch(color=HIGHLIGHT)))
    sheet = Sheet(len(measures) * pitch + 0.47, f"{label(tract.name, 44)}: profiles", keys)
    for row, measure in enumerate(measures):
        top = 0.27 + row * pitch
        left = sheet.axes(0.68, top, 2.45 if several else 2.7, height)
        middle = sheet.axes(4.75, top, 2.15, height) if several else sheet.axes(4.05, top, 2.7, height)
        x_labels = {left: "Node", middle: "Node"}
        _draw_profiles(left, tract, measure, scans["code"].to_numpy(), grouping, term)
        if several:
            _draw_contrasts(middle, tract, measure, term.contrasts, limit)
        else:
            _draw_estimate(middle, tract, measure, term.contrasts[0])
        if tract.detail.values:
            right = sheet.axes(7.42, top, 2.1, height)
            draw_scatter(right, tract, measure, scans, grouping, term)
            x_labels[right] = label(term.predictor or "", 24)
        if row == 0:
            left.set_title("Scans and their means" if tract.detail.values else "Group means")
            middle.set_title(_estimate_title(term, limit))
        for axes, text in x_labels.items():
            if row == len(measures) - 1:
                axes.set_xlabel(text)
            else:
                axes.set_xticks([])
    return sheet.figure


def _estimate_title(term: Term, limit: float) -> str:
    if len(term.contrasts) > 1:
        return f"Blue {number(-limit)} to red +{number(limit)} SD"
    estimate = term_words(term).estimate
    return label(f"{estimate} ({contrast_name(term.contrasts[0])})", 42)


def _along(axes: Axes, tract: Evidence, measure: Measure) -> None:
    """Nodes on the horizontal axis, with what is significant shaded."""
    nodes = tract.detail.nodes
    axes.set_xlim(nodes[0] - 0.5, nodes[-1] + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if spans := [(each.first - 0.5, each.last - each.first + 1) for each in tract.marked(measure)]:
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color=HIGHLIGHT, lw=0, zorder=0)


def _draw_profiles(
    axes: Axes, tract: Evidence, measure: Measure, codes: np.ndarray, grouping: Grouping, term: Term
) -> None:
    nodes = tract.detail.nodes
    for group in group_means(tract, measure, codes, term):
        look = grouping.looks[group.code]
        axes.plot(nodes, group.mean, marker="o" if len(nodes) == 1 else "", **look)
        if group.interval:
            axes.fill_between(nodes, *group.interval, color=look["color"], alpha=0.25, linewidth=0)
    if tract.detail.values:
        rows = sample(codes, MAX_LINES)
        values = tract.detail.values[measure.name][rows] * measure_scale(measure)
        axes.add_collection(thin_lines(nodes, values, grouping.colours(codes[rows])), autolim=False)
        # One wild scan leaves the panel, and does not flatten the others. Its flag shows it whole.
        axes.update_datalim([(nodes[0], value) for value in np.quantile(values, [0.002, 0.998])])
    _along(axes, tract, measure)
    axes.set_ylabel(label(measure_heading(measure), 22))


def _draw_estimate(axes: Axes, tract: Evidence, measure: Measure, contrast: Contrast) -> None:
    nodes, profile = tract.detail.nodes, tract.profiles[measure.name, contrast.name]
    middle, low, high = (
        profile[f"difference{end}"] * measure_scale(measure) for end in ("", "_low", "_high")
    )
    axes.fill_between(nodes, low, high, color=INK, alpha=0.18, linewidth=0)
    axes.plot(nodes, middle, color=INK, linewidth=1.1, marker="o" if len(nodes) == 1 else "")
    axes.axhline(0, color=MUTED, linewidth=0.6)
    _along(axes, tract, measure)


def _draw_contrasts(
    axes: Axes, tract: Evidence, measure: Measure, contrasts: Sequence[Contrast], limit: float
) -> None:
    clearest = sorted(contrasts, key=lambda each: tract.profiles[measure.name, each.name]["p_fwer"].min())
    shown = [contrast for contrast in contrasts if contrast in clearest[:MAX_CONTRASTS]]
    strips.draw_strips(axes, [(tract, contrast) for contrast in shown], measure, limit)
    strips.name_rows(axes, [_short_name(contrast) for contrast in shown], size=7.5)


def _short_name(contrast: Contrast) -> str:
    """A long one keeps some of each level."""
    name = contrast_name(contrast)
    if contrast.levels and len(name) > _NAME_LETTERS:
        return " \N{MINUS SIGN} ".join(label(level, _NAME_LETTERS // 2 - 1) for level in contrast.levels)
    return label(name, _NAME_LETTERS)


def small_profiles(
    tracts: Sequence[Evidence], measure: Measure, grouping: Grouping, term: Term
) -> tuple[Figure, str]:
    """One measure of many tracts, each over its full range, and the figure's alternative text."""
    height, places = cells.grid(len(tracts), 4, 0.95)
    sheet = Sheet(height, f"{label(measure_heading(measure))} by node", grouping.keys())
    for tract, place in zip(tracts, places, strict=True):
        nodes, codes = tract.detail.nodes, grouping.of(tract)["code"].to_numpy()
        means = list(group_means(tract, measure, codes, term))
        rows = sample(codes, MAX_SMALL_LINES)
        if tract.detail.values:
            values = tract.detail.values[measure.name][rows] * measure_scale(measure)
        else:
            values = np.array([group.mean for group in means])
        cell = cells.Cell(sheet, place, (nodes[0], nodes[-1]), (values.min(), values.max()))
        if tract.detail.values:
            cell.add(thin_lines(nodes, values, grouping.colours(codes[rows])))
        for group in means:
            cell.line(nodes, group.mean, linewidth=1.1, **grouping.looks[group.code])
        cell.title(tract.name)
        cell.scales()
    return sheet.figure, f"Profiles of {measure_heading(measure)} in {series(each.name for each in tracts)}."
