"""Figures that set the tracts side by side: effects, null distributions, training and subjects."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from neurosru.geometry.tensors import MEASURES
from neurosru.report.evidence import Evidence
from neurosru.report.figures import canvas
from neurosru.report.figures.canvas import (
    EFFECT_COLOURS,
    FAINT,
    GROUP_STYLES,
    INK,
    MUTED,
    WIDTH,
    Picture,
    label,
)
from neurosru.report.wording import TEST_NAMES, format_p, group_names
from neurosru.results.folder import Results
from neurosru.text import series

Item = TypeVar("Item")
ROWS_PER_FIGURE = 30
OBSERVED = "#b4236e"


def effect_limit(tracts: list[Evidence]) -> float:
    """The end of the colour scale that all figures share: wide enough that noise looks pale."""
    effects = np.concatenate([rows["effect"] for tract in tracts for rows in tract.profiles.values()])
    return float(np.clip(np.ceil(2 * np.abs(np.nan_to_num(effects)).max()) / 2, 1.5, 4))


def _pages(stem: str, items: Sequence[Item], size: int) -> Iterator[tuple[str, Sequence[Item]]]:
    """Even shares of at most ``size`` items, so that each figure fits a printed page, and their names."""
    pages = -(-len(items) // size)
    for page in range(pages):
        yield stem if pages == 1 else f"{stem}-{page + 1}", items[page * size : (page + 1) * size]


def _name_rows(axes: Axes, tracts: Sequence[Evidence]) -> None:
    axes.set_yticks(range(len(tracts)), [label(tract.name) for tract in tracts], color=INK)
    axes.tick_params(axis="y", length=0)
    for text, tract in zip(axes.get_yticklabels(), tracts, strict=True):
        text.set_fontweight("bold" if tract.differs else "normal")


def _margin(tracts: Sequence[Evidence]) -> float:
    return 0.3 + 0.072 * max(4, *(len(label(tract.name)) for tract in tracts))


def overviews(tracts: list[Evidence], groups: tuple[str, str]) -> Iterator[Picture]:
    """The standardised difference at every tract, node and measure, significant stretches boxed."""
    limit = effect_limit(tracts)
    for name, page in _pages("overview", tracts, ROWS_PER_FIGURE):
        height, left = len(page) * (0.36 if len(page) < 7 else 0.22), _margin(page)
        figure, pitch = canvas.new_figure(height + 1.15), (WIDTH - left) / 4
        for column, measure in enumerate(MEASURES):
            axes = canvas.panel(figure, left + column * pitch, 0.65, pitch - 0.22, height)
            for row, tract in enumerate(page):
                nodes, effects = tract.profiles[measure][["node", "effect"]].to_numpy(float).T
                extent = (0, 100, row + 0.42, row - 0.42)
                image = axes.imshow(
                    effects[None],
                    EFFECT_COLOURS,
                    vmin=-limit,
                    vmax=limit,
                    extent=extent,
                    aspect="auto",
                    interpolation="none",
                )
                for stretch in tract.stretches:
                    if stretch.measure == measure:
                        start, stop = (
                            (np.searchsorted(nodes, [stretch.first, stretch.last]) + [0, 1])
                            * 100
                            / len(nodes)
                        )
                        axes.bar(
                            start,
                            0.84,
                            stop - start,
                            row - 0.42,
                            align="edge",
                            fill=False,
                            ec="black",
                            lw=1.1,
                        )
            axes.set(xlim=(0, 100), ylim=(len(page) - 0.5, -0.5), xticks=[0, 50, 100], yticks=[])
            axes.set(title=measure.upper(), xlabel="Along the tract (%)")
            if len({tuple(tract.profiles[measure]["node"]) for tract in page}) == 1:
                ticks = np.unique([0, len(nodes) // 2, len(nodes) - 1])
                axes.set_xticks((ticks + 0.5) * 100 / len(nodes), [f"{node:.0f}" for node in nodes[ticks]])
                axes.set_xlabel("Node")
            axes.spines["left"].set_visible(False)
            if column == 0:
                _name_rows(axes, page)
        bar = figure.colorbar(image, canvas.panel(figure, 5.2, 0.08, 2.0, 0.1), orientation="horizontal")
        bar.set_ticks([-limit, 0, limit], labels=[f"\N{MINUS SIGN}{limit:g} SD", "0", f"+{limit:g} SD"])
        for x, side, word in ((-0.04, "right", "lower"), (1.04, "left", "higher")):
            bar.ax.text(
                x, 0.4, f"{word} in {label(groups[0], 20)}", transform=bar.ax.transAxes, ha=side, va="center"
            )
        canvas.heading(figure, "Differences along each tract")
        located = series(tract.name for tract in page if tract.stretches) or "no tract"
        alt = f"Heat maps of the difference in FA, MD, AD and RD, with significant nodes in {located}."
        yield canvas.finish(figure, name, alt)


def _grid(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """Panels with room for a title above each and an axis label below each."""
    pitch = WIDTH / columns
    figure = canvas.new_figure(0.3 + -(-count // columns) * (height + 0.8))
    places = ((i % columns * pitch + 0.62, i // columns * (height + 0.8) + 0.6) for i in range(count))
    return figure, [canvas.panel(figure, left, top, pitch - 0.75, height) for left, top in places]


def nulls(tracts: list[Evidence], results: Results) -> Iterator[Picture]:
    """A histogram of each test's statistic under relabelling, with the observed value."""
    cases = [(tract, test) for tract in tracts for test in TEST_NAMES if test in tract.tests]
    for name, page in _pages("null-distributions", cases, 21):
        figure, panels = _grid(len(page), 3, 0.85)
        for index, (axes, (tract, test)) in enumerate(zip(panels, page, strict=True)):
            null, row = results.arrays[f"null_{test}_{tract.index}"], tract.tests[test]
            counts, edges = np.histogram(null, _bins(null, row.statistic))
            axes.stairs(counts, edges, fill=True, color=FAINT)
            axes.axvline(row.statistic, color=OBSERVED)
            leftwards = row.statistic > (edges[0] + edges[-1]) / 2
            axes.annotate(
                f"p = {format_p(row.p)}",
                (row.statistic, 0.97),
                (-4 if leftwards else 4, 0),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="right" if leftwards else "left",
                va="top",
                color=OBSERVED,
            )
            axes.set(yticks=[], ylim=(0, 1.25 * counts.max()), xlabel=TEST_NAMES[test])
            axes.spines["left"].set_visible(False)
            if index % len(tract.tests) == 0:
                axes.set_title(label(tract.name, 36))
        keys = {"relabelled groups": Patch(color=FAINT), "observed": Line2D([], [], color=OBSERVED)}
        canvas.heading(figure, "Test statistics under relabelling", keys)
        names = series(dict.fromkeys(tract.name for tract, _ in page))
        yield canvas.finish(
            figure, name, f"Null distributions, with the observed statistic marked, for {names}."
        )


def _bins(null: np.ndarray, observed: float) -> np.ndarray:
    low, high = min(null.min(), observed), max(null.max(), observed)
    pad = 0.01 * (high - low) + 1e-9 * max(1.0, abs(high))
    return np.linspace(low - pad, high + pad, 61)


def training(tracts: list[Evidence], table: pd.DataFrame) -> Iterator[Picture]:
    """The pooled model's loss beside those of the two trivial predictors."""
    looks: dict[str, tuple[str, dict[str, Any]]] = {
        "loss": ("SPD-SRU", {"color": INK}),
        "previous_node": ("copy the previous node", {"color": "#009e73", "linestyle": "--"}),
        "mean": ("predict the cohort's mean", {"color": MUTED, "linestyle": ":"}),
    }
    for name, page in _pages("training", tracts, 20):
        columns = min(4, max(2, len(page)))
        figure, panels = _grid(len(page), columns, 1.05)
        for index, (axes, tract) in enumerate(zip(panels, page, strict=True)):
            rows = table[table["tract"] == tract.name]
            copy = rows["previous_node"].max() or 1.0
            shown = {column: rows[column] / copy for column in looks}
            low, high = min(1.0, shown["loss"].min()), max(1.0, shown["loss"].max())
            margin = max(high - low, 0.04)
            for column, (_, look) in looks.items():
                axes.plot(rows["step"], shown[column], **look)
            if (mean := shown["mean"].max()) > high + margin:
                axes.text(
                    1,
                    1,
                    f"↑ mean: {mean:,.1f}",
                    transform=axes.transAxes,
                    ha="right",
                    va="top",
                    color=MUTED,
                    size=8.5,
                )
            else:
                low, high = min(low, mean), max(high, mean)
            axes.set(ylim=(low - 0.15 * margin, high + 0.3 * margin), xlabel="Training step")
            axes.set_title(label(tract.name, 104 // columns), size=8 if columns > 3 else 10)
            if index % columns == 0:
                axes.set_ylabel("Relative error")
        keys = {key: Line2D([], [], **look) for key, look in looks.values()}
        canvas.heading(figure, "Predicting the next node", keys)
        yield canvas.finish(
            figure, name, "Training curves of the pooled model against two trivial predictors."
        )


def distances(tracts: list[Evidence], results: Results) -> Iterator[Picture]:
    """Each subject's distance from the cohort's mean profile, by tract and group."""
    kept = results.qc[results.qc["included"]]
    for name, page in _pages("subject-distances", tracts, ROWS_PER_FIGURE):
        height, left = len(page) * (0.45 if len(page) < 7 else 0.27), _margin(page)
        figure = canvas.new_figure(height + 0.9)
        axes = canvas.panel(figure, left, 0.4, WIDTH - left - 0.2, height)
        rows = kept["tract"].map({tract.name: row for row, tract in enumerate(page)})
        keys = canvas.group_keys(group_names(results.run), linestyle="", marker="o", markersize=4)
        for group, look, key, shift in zip(
            results.run["groups"], GROUP_STYLES, keys.values(), (-0.17, 0.17), strict=True
        ):
            own = (kept["group"] == group) & rows.notna()
            key.set_marker(marker := "o" if shift < 0 else "s")
            axes.scatter(
                kept["distance"][own],
                rows[own] + shift,
                11,
                look["color"],
                marker=marker,
                alpha=0.55,
                linewidths=0,
                rasterized=len(kept) > 3000,
            )
        axes.hlines(np.arange(len(page) - 1) + 0.5, 0, 1, FAINT, transform=axes.get_yaxis_transform(), lw=0.4)
        axes.set(ylim=(len(page) - 0.5, -0.5), xlim=(0, None), xlabel="Root mean squared Stein distance")
        _name_rows(axes, page)
        canvas.heading(figure, "Each subject's distance from the cohort", keys)
        yield canvas.finish(
            figure, name, "One dot per subject and tract, by group: its distance from the cohort."
        )
