"""The figures' shared look, fixed layouts and SVG output.

Layouts are given in inches, since Matplotlib's automatic ones draw every figure twice.
"""

import base64
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

WIDTH = 9.6
INK, MUTED, FAINT, HIGHLIGHT = "#1c2430", "#5b6675", "#c3cad4", "#fbe9a7"
GROUP_STYLES: tuple[dict[str, Any], ...] = (
    {"color": "#d55e00", "linestyle": "-"},
    {"color": "#0072b2", "linestyle": (0, (4, 1.5))},
)
"""Okabe and Ito's colour-blind-safe vermilion and blue; the dashes survive a grey print."""

EFFECT_COLOURS = "RdBu_r"

_STYLE: dict[Any, Any] = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "neurosru",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.labelcolor": INK,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Picture:
    """A finished figure. ``name`` is its file's, without the suffix."""

    name: str
    svg: bytes
    alt: str

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@contextmanager
def style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # text stays text, in the viewer's fonts
        yield


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height))


def panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes at inches from the figure's top left corner, with few ticks."""
    total = figure.get_figheight()
    axes = figure.add_axes((left / WIDTH, 1 - (top + height) / total, width / WIDTH, height / total))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_label_coords(0.5, -0.25 / height)
    axes.yaxis.set_label_coords(-0.48 / width, 0.5)
    return axes


def label(text: str, limit: int = 30) -> str:
    """A user's label on one line, without what XML forbids; a long one loses its middle."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= limit else f"{text[: limit - 11]}…{text[-10:]}"


def heading(figure: Figure, title: str, keys: dict[str, Any] | None = None) -> None:
    """A title at the top left and a legend at the top right, so that a saved figure stands alone."""
    y = 1 - 0.15 / figure.get_figheight()
    figure.text(0.005, y, title, weight="bold", size=10.5, va="center")
    if keys:
        legend = figure.legend(
            keys.values(), [""] * len(keys), loc="center right", bbox_to_anchor=(1, y), ncols=len(keys)
        )
        for text, name in zip(legend.get_texts(), keys, strict=True):
            text.set_text(name)  # a name passed to the legend is hidden if it begins with an underscore


def group_keys(groups: tuple[str, str], **look: Any) -> dict[str, Any]:
    names = [label(name, 24) for name in groups]
    return {
        name: Line2D([], [], **(line | look))
        for name, line in zip(names if names[0] != names[1] else groups, GROUP_STYLES, strict=True)
    }


def finish(figure: Figure, name: str, alt: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=100, metadata={"Date": None, "Creator": None})
    # Paths make up most of a report, and a hundredth of a point is precise enough for them.
    svg = re.sub(rb"(?m)^[LC] .*", lambda line: re.sub(rb"(\.\d\d)\d+", rb"\1", line[0]), buffer.getvalue())
    return Picture(name, svg, alt)
