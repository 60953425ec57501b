"""The figures' shared look, fixed layouts and SVG output.

Layouts are given in inches from the top left, since Matplotlib's automatic ones draw every figure twice.
"""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

Item = TypeVar("Item")

WIDTH = 9.6
INK, MUTED, FAINT, HIGHLIGHT = "#1c2430", "#5b6675", "#c3cad4", "#fbe9a7"
LETTER = 0.075
"""Inches that a letter takes in the widest usual font, DejaVu Sans."""
_RASTER_DPI = 110
"""Scans' lines and brains are stored as pixels, so that a report's size does not grow with the cohort."""
_FINE_PANELS = 30
"""Beyond so many panels of pixels the resolution falls, which keeps their sum at about 5 MB."""

_STYLE: dict[Any, Any] = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "neurosru",
    "image.composite_image": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.labelcolor": INK,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
}


@dataclass(frozen=True)
class Picture:
    """A finished figure."""

    file: str
    svg: bytes
    alt: str

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@contextmanager
def style(panels: int = 1) -> Iterator[None]:
    """Draw in the report's style, whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        matplotlib.rcParams["savefig.dpi"] = round(_RASTER_DPI * min(1, _FINE_PANELS / panels) ** 0.5)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # text stays text, in the viewer's fonts
        yield


class Sheet:
    """A figure with a title and a legend, so that it stands alone, above ``height`` inches to draw in."""

    def __init__(self, height: float, title: str, keys: Sequence[tuple[str, Artist]] = ()) -> None:
        columns, beside_title = _legend_columns(title, [name for name, _ in keys])
        header = 0.3 if beside_title else 0.33 + 0.19 * -(-len(keys) // columns)
        self.height = height
        self.figure = Figure(figsize=(WIDTH, height + header))
        self.text(0.03, 0.15 - header, title, weight="bold", size=10.5)
        if keys:
            legend = self.figure.legend(
                [handle for _, handle in keys],
                [""] * len(keys),
                loc="upper right",
                bbox_to_anchor=(WIDTH, height + header - (0.03 if beside_title else 0.27)),
                bbox_transform=self.figure.dpi_scale_trans,
                ncols=columns,
            )
            for text, (name, _) in zip(legend.get_texts(), keys, strict=True):
                text.set_text(name)  # a name passed to the legend is hidden if it begins with an underscore

    def box(self, left: float, top: float, width: float, height: float) -> Bbox:
        """In shares of the figure."""
        total = self.figure.get_figheight()
        return Bbox.from_bounds(
            left / WIDTH, (self.height - top - height) / total, width / WIDTH, height / total
        )

    def text(self, left: float, top: float, text: str, **look: Any) -> None:
        self.figure.text(
            left / WIDTH, (self.height - top) / self.figure.get_figheight(), text, va="center", **look
        )

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """With few ticks, and labels in fixed places."""
        axes = self.figure.add_axes(self.box(left, top, width, height).bounds)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_label_coords(0.5, -0.23 / height)
        axes.yaxis.set_label_coords(-0.46 / width, 0.5)
        return axes


def _legend_columns(title: str, names: list[str]) -> tuple[int, bool]:
    """How many columns the legend has, and whether it fits on the title's line."""
    widths = [0.55 + LETTER * len(name) for name in names]
    if not names or 1.3 * LETTER * len(title) + sum(widths) < WIDTH:
        return len(names), True
    return min(len(names), int(WIDTH / max(widths))), False


def label(text: str, limit: int = 30) -> str:
    """A user's label on one line, without what XML forbids; a long one loses its middle."""
    text = "".join(char if char.isprintable() else " " for char in text)
    tail = limit // 3
    return text if len(text) <= limit else f"{text[: limit - tail - 1]}…{text[-tail:]}"


def pages(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Even shares of at most ``size`` items, so that each figure fits a printed page."""
    number = -(-len(items) // size)
    ends = [-(-len(items) * page // number) for page in range(1, number + 1)]
    return [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def finish(figure: Figure, name: str, alt: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    # A hundredth of a point is precise enough for paths, and takes a third less room.
    svg = re.sub(rb"(?m)^L (-?\d+\.\d\d)\d* (-?\d+\.\d\d)\d* $", rb"L\1 \2", buffer.getvalue())
    return Picture(f"{name}.svg", svg, alt)


def finish_pages(name: str, drawn: Sequence[tuple[Figure, str]]) -> list[Picture]:
    """Figures with their alternative texts, numbered if there are several."""
    return [
        finish(figure, name if len(drawn) == 1 else f"{name}-{page}", alt)
        for page, (figure, alt) in enumerate(drawn, 1)
    ]
