"""Small panels for figures that hold dozens. One costs a quarter of Matplotlib's axes with their ticks."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, BboxTransform, TransformedBbox

from neurosru.report.figures.canvas import INK, LETTER, MUTED, WIDTH, Sheet, label
from neurosru.report.wording import number

Limits = tuple[float, float]


class Cell:
    """A rectangle of a sheet, in inches, that shows the data between the limits ``x`` and ``y``."""

    def __init__(self, sheet: Sheet, place: tuple[float, float, float, float], x: Limits, y: Limits) -> None:
        self.sheet, self.x, self.y = sheet, _widened(x), _widened(y)
        self.left, self.top, self.width, self.height = place
        self.box = TransformedBbox(sheet.box(*place), sheet.figure.transFigure)
        self.transform = BboxTransform(Bbox(np.transpose([self.x, self.y])), self.box)

    def add(self, artist: Artist) -> None:
        artist.set_transform(self.transform)
        artist.set_clip_box(self.box)
        self.sheet.figure.add_artist(artist)

    def line(self, x: Any, y: Any, **look: Any) -> None:
        self.add(Line2D(x, y, **look))

    def title(self, text: str, **look: Any) -> None:
        limit = int((self.width + 0.3) / (0.9 * LETTER))
        self.sheet.text(self.left - 0.3, self.top - 0.12, label(text, limit), size=8, color=INK, **look)

    def scales(self, *, y: bool = True) -> None:
        """The bottom edge and, if asked, the left one, with their limits at their ends."""
        (x0, x1), (y0, y1), bottom = self.x, self.y, self.top + self.height
        edge = Line2D([x0, x0, x1], [y1 if y else y0, y0, y0], color=MUTED, lw=0.6, transform=self.transform)
        self.sheet.figure.add_artist(edge)
        ends = [(self.left, bottom + 0.1, x0, "left"), (self.left + self.width, bottom + 0.1, x1, "right")]
        if y:
            ends += [
                (self.left - 0.04, bottom - 0.04, y0, "right"),
                (self.left - 0.04, self.top + 0.05, y1, "right"),
            ]
        for left, top, value, side in ends:
            self.sheet.text(left, top, number(value), size=7, color=MUTED, ha=side)


def _widened(limits: Limits) -> Limits:
    low, high = map(float, limits)
    return (low, high) if high > low else (low - 0.5, low + 0.5)


def grid(count: int, columns: int, height: float) -> tuple[float, list[tuple[float, float, float, float]]]:
    """The height of a sheet of cells, and each one's place, with room for a title and the scales."""
    across, down = WIDTH / columns, height + 0.5
    places = [
        (i % columns * across + 0.45, i // columns * down + 0.25, across - 0.55, height) for i in range(count)
    ]
    return -(-count // columns) * down, places
