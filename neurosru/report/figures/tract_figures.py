"""One tract's profiles and mean tensors."""

import re
import unicodedata

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from neurosru.geometry.tensors import MEASURES
from neurosru.report.evidence import Evidence
from neurosru.report.figures import canvas
from neurosru.report.figures.canvas import GROUP_STYLES, HIGHLIGHT, INK, MUTED, Picture, label
from neurosru.report.wording import DIFFUSIVITY_UNIT, SCALES
from neurosru.text import series

GLYPHS = 17
AXIS_NAMES = ("right", "anterior", "superior")


def file_name(tract: Evidence, kind: str) -> str:
    """Unique by the tract's number, whatever its name loses on the way to a safe one."""
    words = re.findall("[a-z0-9]+", unicodedata.normalize("NFKD", tract.name).lower())
    return "-".join(filter(None, [f"tract-{tract.index + 1:02d}", "-".join(words)[:40].strip("-"), kind]))


def profiles(tract: Evidence, groups: tuple[str, str]) -> Picture:
    """Each measure by group, above the adjusted difference, with significant stretches shaded."""
    figure = canvas.new_figure(3.75)
    keys = canvas.group_keys(groups) | ({"significant": Patch(color=HIGHLIGHT)} if tract.stretches else {})
    canvas.heading(figure, label(tract.name, 44), keys)
    for column, measure in enumerate(MEASURES):
        rows = tract.profiles[measure]
        nodes, left = rows["node"].to_numpy(), 0.68 + 2.35 * column
        upper, lower = (
            canvas.panel(figure, left, top, 1.78, height) for top, height in ((0.58, 1.6), (2.33, 0.95))
        )
        curves = [(upper, "mean_a", GROUP_STYLES[0]), (upper, "mean_b", GROUP_STYLES[1])]
        for axes, name, look in [*curves, (lower, "difference", {"color": INK, "linewidth": 1.1})]:
            middle, low, high = (
                rows[name + end].to_numpy() * SCALES[measure] for end in ("", "_low", "_high")
            )
            axes.fill_between(nodes, low, high, color=look["color"], alpha=0.18, linewidth=0)
            axes.plot(nodes, middle, marker="o" if len(nodes) == 1 else "", **look)
        lower.axhline(0, color=MUTED, linewidth=0.6)
        for axes in (upper, lower):
            axes.set_xlim(nodes[0] - 0.5, nodes[-1] + 0.5)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
            for stretch in tract.stretches:
                if stretch.measure == measure:
                    axes.axvspan(
                        stretch.first - 0.5, stretch.last + 0.5, color=HIGHLIGHT, linewidth=0, zorder=0
                    )
        upper.set_xticks([])
        upper.set_title("FA" if measure == "fa" else f"{measure.upper()} ({DIFFUSIVITY_UNIT})")
        lower.set_xlabel("Node")
        if column == 0:
            upper.set_ylabel("Group mean")
            short = len(groups[0] + groups[1]) <= 14
            lower.set_ylabel(
                f"{label(groups[0])} \N{MINUS SIGN} {label(groups[1])}" if short else "Difference"
            )
    marked = series(f"{s.measure.upper()} at {s.span}" for s in tract.stretches) or "none"
    alt = f"FA, MD, AD and RD along {tract.name} by group, and the difference. Significant: {marked}."
    return canvas.finish(figure, file_name(tract, "profiles"), alt)


def shadows(means: np.ndarray, oriented: bool) -> tuple[np.ndarray, tuple[str, str]]:
    """Ellipses for ``(..., 3, 3)`` tensors, and the names of the horizontal and vertical directions.

    Each ``(..., 2, 2)`` matrix maps the unit circle to the shadow of the ellipsoid whose semi-axes are the
    eigenvalues, on the anatomical plane that shows most of the principal directions.
    """
    values, vectors = np.linalg.eigh(means)
    if not oriented:
        return np.stack([values[..., :2].mean(axis=-1), values[..., 2]], axis=-1)[..., None] * np.eye(2), (
            "RD",
            "AD",
        )
    hidden = (vectors[..., 2] ** 2).reshape(-1, 3).sum(axis=0).argmin()
    plane = [axis for axis in range(3) if axis != hidden]
    return np.linalg.cholesky((means @ means)[..., plane, :][..., plane]), (
        AXIS_NAMES[plane[0]],
        AXIS_NAMES[plane[1]],
    )


def ellipses(tract: Evidence, means: np.ndarray, groups: tuple[str, str], oriented: bool) -> Picture:
    """The groups' mean tensors, overlaid at evenly spaced nodes and at one scale."""
    nodes = tract.profiles["fa"]["node"].to_numpy()
    chosen = np.unique(np.linspace(0, len(nodes) - 1, GLYPHS).round().astype(int))
    factors, (across, up) = shadows(means[:, chosen] * 1e3, oriented)
    angles = np.linspace(0, 2 * np.pi, 49)
    outlines = factors @ np.stack([np.cos(angles), np.sin(angles)])
    width, height = 8.3, 1.15
    pitch = width / len(chosen)
    reach = np.abs(outlines).max(axis=(0, 1, 3))
    scale = min(0.47 * pitch / reach[0], 0.47 * height / reach[1])

    figure = canvas.new_figure(1.95)
    canvas.heading(figure, f"{label(tract.name, 34)}: mean tensors", canvas.group_keys(groups))
    axes = canvas.panel(figure, 1.22, 0.35, width, height)
    centres = (np.arange(len(chosen)) + 0.5) * pitch
    for outline, look in zip(outlines * scale, GROUP_STYLES, strict=True):
        x, y = (np.pad(c, ((0, 0), (0, 1)), constant_values=np.nan) for c in outline.transpose(1, 0, 2))
        axes.plot((x + centres[:, None]).ravel(), y.ravel(), linewidth=1.1, **look)
    axes.set(xlim=(0, width), ylim=(-height / 2, height / 2), yticks=[], xlabel="Node")
    axes.set_xticks(centres, map(str, nodes[chosen]))
    axes.spines["left"].set_visible(False)
    left, bottom, arm = -1.1, -0.3, 0.35
    axes.plot([left, left, left + arm], [bottom + arm, bottom, bottom], color=MUTED, lw=0.8, clip_on=False)
    for dx, dy, head, name in ((0, arm, "^", up), (arm, 0, ">", across)):
        axes.plot(left + dx, bottom + dy, head, color=MUTED, markersize=3.5, clip_on=False)
        axes.text(left + dx + 0.08, bottom + dy, name, color=MUTED, size=9, va="center")
    alt = f"Mean tensors of both groups as overlaid ellipses at {len(chosen)} nodes of {tract.name}."
    return canvas.finish(figure, file_name(tract, "tensors"), alt)
