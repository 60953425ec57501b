"""The groups' mean tensors along one tract, as ellipses."""

import numpy as np
from matplotlib.figure import Figure

from neurosru.report.evidence import Evidence
from neurosru.report.figures.canvas import MUTED, Sheet, label
from neurosru.report.figures.cells import Cell
from neurosru.report.figures.grouping import Grouping

GLYPHS = 17
AXIS_NAMES = ("right", "anterior", "superior")


def shadows(means: np.ndarray) -> tuple[np.ndarray, tuple[str, str]]:
    """Ellipses for ``(..., 3, 3)`` tensors, and the names of the horizontal and vertical directions.

    Each ``(..., 2, 2)`` matrix maps the unit circle to the shadow of the ellipsoid whose semi-axes are the
    eigenvalues, on the anatomical plane that shows most of the principal directions.
    """
    principal = np.linalg.eigh(means)[1][..., 2]
    hidden = (principal**2).reshape(-1, 3).sum(axis=0).argmin()
    plane = [axis for axis in range(3) if axis != hidden]
    factors = np.linalg.cholesky((means @ means)[..., plane, :][..., plane])
    return factors, (AXIS_NAMES[plane[0]], AXIS_NAMES[plane[1]])


def tensor_figure(tract: Evidence, means: np.ndarray, grouping: Grouping) -> Figure:
    """``(levels, nodes, 3, 3)`` mean tensors, overlaid at evenly spaced nodes and at one scale."""
    nodes = tract.detail.nodes
    chosen = np.unique(np.linspace(0, len(nodes) - 1, GLYPHS).round().astype(int))
    factors, (across, up) = shadows(means[:, chosen] * 1e3)
    angles = np.linspace(0, 2 * np.pi, 49)
    outlines = factors @ np.stack([np.cos(angles), np.sin(angles)])
    left, width, height = 1.22, 8.3, 1.1
    pitch = width / len(chosen)
    reach = np.abs(outlines).max(axis=(0, 1, 3))
    scale = min(0.47 * pitch / reach[0], 0.47 * height / reach[1])

    sheet = Sheet(height + 0.28, f"{label(tract.name, 34)}: mean tensors", grouping.keys())
    cell = Cell(sheet, (left, 0.02, width, height), (0, width), (-height / 2, height / 2))
    centres = (np.arange(len(chosen)) + 0.5) * pitch
    for outline, look in zip(outlines * scale, grouping.looks, strict=True):
        x, y = (np.pad(c, ((0, 0), (0, 1)), constant_values=np.nan) for c in outline.transpose(1, 0, 2))
        cell.line((x + centres[:, None]).ravel(), y.ravel(), linewidth=1.1, **look)
    for centre, text in [(-0.3, "Node"), *zip(centres, nodes[chosen], strict=True)]:
        sheet.text(left + centre, height + 0.14, str(text), ha="center", color=MUTED, size=8)
    sheet.text(0.1, 0.45, f"↑ {up}", color=MUTED)
    sheet.text(0.1, 0.7, f"→ {across}", color=MUTED)
    return sheet.figure
