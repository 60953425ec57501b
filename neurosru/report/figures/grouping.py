"""How figures sort scans into groups, colour them, and thin out a large cohort."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from neurosru.design.levels import level_name
from neurosru.report.evidence import Evidence
from neurosru.report.figures.canvas import label
from neurosru.report.wording import number
from neurosru.results.data import ResultData

_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430", "#b8a900")
"""Okabe and Ito's, which are safe for colour-blind readers, with the yellow darkened."""
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1, 1)))
"""These survive a grey print."""


@dataclass(frozen=True)
class Grouping:
    """The levels of the term's factor or, without one, thirds of its predictor.

    Attributes
    ----------
    scans : DataFrame
        Indexed by scan ID: ``code`` (its index in ``names``), ``person`` and ``predictor``.
    """

    names: list[str]
    scans: pd.DataFrame

    @property
    def looks(self) -> list[dict[str, Any]]:
        styles = zip(self.names, cycle(_COLOURS), cycle(_DASHES))
        return [{"color": colour, "linestyle": dashes} for _, colour, dashes in styles]

    def colours(self, codes: np.ndarray) -> list[str]:
        return [_COLOURS[code % len(_COLOURS)] for code in codes]

    def keys(self, **look: Any) -> list[tuple[str, Artist]]:
        lines = (Line2D([], [], **(own | look)) for own in self.looks)
        return [(label(name, 24), line) for name, line in zip(self.names, lines, strict=True)]

    def of(self, tract: Evidence) -> pd.DataFrame:
        """The rows of a tract's scans, in the order of its values."""
        return self.scans.loc[list(tract.detail.subjects)]


def group_scans(data: ResultData) -> Grouping:
    term, scans = data.record.term, data.scans.set_index("subject")
    if term.levels:
        names = [level_name(term, level) for level in term.levels]
        codes = pd.Index(term.levels).get_indexer(scans["group"])
    elif term.predictor:
        names, codes = _thirds(scans["predictor"].to_numpy(), term.predictor)
    else:
        names, codes = ["all scans"], np.zeros(len(scans), int)
    return Grouping(names, scans[["person", "predictor"]].assign(code=codes))


def _thirds(values: np.ndarray, name: str) -> tuple[list[str], np.ndarray]:
    """Fewer than three where values are tied."""
    thirds = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)
    codes = np.unique(thirds, return_inverse=True)[1]
    ranges = (values[codes == code] for code in range(codes.max() + 1))
    ends = (dict.fromkeys([number(own.min()), number(own.max())]) for own in ranges)
    return [f"{label(name, 12)} {' to '.join(each)}" for each in ends], codes


def sample(codes: np.ndarray, limit: int) -> np.ndarray:
    """All rows or, beyond ``limit``, a random choice of that many in which each group has a like part."""
    order = np.random.default_rng(0).permutation(len(codes))  # also keeps one group from covering the others
    turn = pd.Series(codes[order]).groupby(codes[order]).cumcount().to_numpy()
    return order[np.sort(np.argsort(turn, kind="stable")[:limit])]


def thin_lines(nodes: np.ndarray, values: np.ndarray, colours: list[str]) -> LineCollection:
    """One for each row of ``values``, the paler the more there are."""
    points = np.stack([np.broadcast_to(nodes, values.shape), values], axis=-1)
    alpha = float(np.clip(1.7 / np.sqrt(len(values)), 0.08, 0.4))
    return LineCollection(
        list(points), colors=colours, linewidths=0.5, alpha=alpha, rasterized=True, zorder=0.5
    )
