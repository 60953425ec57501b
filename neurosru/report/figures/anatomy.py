"""A tract's effect, drawn on the tract inside its brain."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from neurosru.files import Arrays
from neurosru.report.evidence import Evidence
from neurosru.report.figures import canvas
from neurosru.report.figures.canvas import EFFECT_COLOURS, INK, Picture, label
from neurosru.report.figures.tract_figures import file_name
from neurosru.report.wording import ALPHA

VIEWS = (("Coronal", (0, 2), "LRIS"), ("Sagittal", (1, 2), "PAIS"), ("Axial", (0, 1), "LRPA"))
"""Name, the horizontal and vertical world axes, and the letters at the left, right, bottom and top."""

_SIDE = 2.6
_NODE_MARK: dict[str, Any] = {
    "marker": "o",
    "markersize": 3.2,
    "linestyle": "",
    "color": "#ffd21f",
    "mec": INK,
    "mew": 0.5,
}


def anatomy(tract: Evidence, arrays: Arrays, groups: tuple[str, str], limit: float) -> Picture:
    """Three projections, coloured by the tract's strongest measure up to ``limit`` standard deviations."""
    centres, points, labels = (arrays[f"{name}_{tract.index}"] for name in ("centres", "points", "labels"))
    measure = tract.strongest.measure
    rows = tract.profiles[measure]
    effects, significant = np.nan_to_num(rows["effect"].to_numpy()), rows["p_fwer"].to_numpy() <= ALPHA
    colours = ScalarMappable(Normalize(-limit, limit), EFFECT_COLOURS)
    box = _box(np.concatenate([points, centres]), arrays)
    middle, half = box.mean(axis=0), np.ptp(box, axis=0).max() * 0.55

    figure = canvas.new_figure(_SIDE + 0.62)
    keys = {"significant node": Line2D([], [], **_NODE_MARK)} if significant.any() else None
    canvas.heading(figure, f"{label(tract.name, 44)}: difference in {measure.upper()}", keys)
    for column, (title, (x, y), letters) in enumerate(VIEWS):
        axes = canvas.panel(figure, 0.05 + column * (_SIDE + 0.15), 0.55, _SIDE, _SIDE)
        if "background" in arrays:
            _brain(axes, arrays, centres, x, y)
        order = np.argsort(np.abs(effects[labels]), kind="stable")  # the strongest effects stay in sight
        shade = colours.to_rgba(effects[labels][order])
        axes.scatter(points[order, x], points[order, y], 7, shade, linewidths=0, rasterized=True)
        axes.plot(centres[:, x], centres[:, y], color=INK, linewidth=0.6)
        axes.plot(centres[significant, x], centres[significant, y], **_NODE_MARK)
        if np.linalg.norm((centres[0] - centres[-1])[[x, y]]) > 0.3 * half:
            for end in (0, -1):
                _name_end(axes, centres[end, [x, y]], rows["node"].iloc[end], centres[end, x] > middle[x])
        for letter, place in zip(letters, ((0.04, 0.5), (0.96, 0.5), (0.5, 0.04), (0.5, 0.96)), strict=True):
            axes.text(*place, letter, transform=axes.transAxes, color="white", ha="center", va="center")
        axes.set(xlim=middle[x] + [-half, half], ylim=middle[y] + [-half, half], xticks=[], yticks=[])
        axes.set(facecolor="black", title=title, aspect="equal")
    bar = figure.colorbar(colours, canvas.panel(figure, 8.45, 0.75, 0.13, _SIDE - 0.4))
    bar.set_label(f"{label(groups[0], 16)} \N{MINUS SIGN} {label(groups[1], 16)} (SD)")
    bar.ax.yaxis.set_label_coords(4.6, 0.5)
    alt = (
        f"{tract.name} in coronal, sagittal and axial view, coloured by the difference in {measure.upper()}."
    )
    return canvas.finish(figure, file_name(tract, "anatomy"), alt)


def _name_end(axes: Axes, place: np.ndarray, node: int, rightwards: bool) -> None:
    axes.annotate(
        f"node {node}",
        (place[0], place[1]),
        (14 if rightwards else -14, 0),
        textcoords="offset points",
        ha="left" if rightwards else "right",
        va="center",
        color="white",
        size=8.5,
    )


def _brain_box(arrays: Arrays) -> np.ndarray:
    """The background's lowest and highest corners, in world millimetres."""
    affine, shape = arrays["background_affine"], np.array(arrays["background"].shape)
    return np.stack([np.full(3, -0.5), shape - 0.5]) * np.diag(affine)[:3] + affine[:3, 3]


def _box(points: np.ndarray, arrays: Arrays) -> np.ndarray:
    if "background" in arrays:
        points = np.concatenate([points, _brain_box(arrays)])
    return np.stack([np.nanmin(points, axis=0), np.nanmax(points, axis=0)])


def _brain(axes: Axes, arrays: Arrays, centres: np.ndarray, x: int, y: int) -> None:
    """The mean of the slices that the tract crosses."""
    image, box, depth = arrays["background"], _brain_box(arrays), 3 - x - y
    shares = (centres[:, depth] - box[0, depth]) / np.ptp(box[:, depth])
    slices = np.clip(np.nan_to_num(shares) * image.shape[depth], 0, image.shape[depth] - 1).astype(int)
    slab = image.take(slices, axis=depth).mean(axis=depth)
    extent = (box[0, x], box[1, x], box[0, y], box[1, y])
    axes.imshow(
        slab.T,
        "gray",
        vmin=0,
        vmax=1.5 * slab.max() or 1,
        origin="lower",
        extent=extent,
        interpolation="bilinear",
    )
