"""What the saved numbers show for each tract. Every claim rests on a family-wise corrected p."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from neurosru.report.wording import ALPHA, VARIABILITY_PARTS
from neurosru.results.folder import Results


class Verdict(Enum):
    """The value is the label in the report."""

    MEAN = "Mean tensors differ"
    VARIABILITY = "Variability differs"
    UNRESOLVED = "Differs, kind unclear"
    CRAMER = "Tract averages differ"
    NONE = "No difference shown"


@dataclass(frozen=True)
class Stretch:
    """Neighbouring nodes at which one measure differs in one direction. ``peak`` is the row of largest t."""

    measure: str
    first: int
    last: int
    peak: Any

    @property
    def span(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}\N{EN DASH}{self.last}"


@dataclass(frozen=True)
class Evidence:
    """One tract's rows of the saved tables. ``index`` is its place in ``run["tracts"]``."""

    index: int
    name: str
    tests: dict[str, Any]
    parts: dict[str, Any]
    profiles: dict[str, pd.DataFrame]
    stretches: list[Stretch]

    @property
    def main(self) -> Any:
        """The row of the test that asks whether the groups differ at all."""
        return self.tests.get("spdsru") or self.tests["cramer"]

    def significant(self, test: str) -> bool:
        return test in self.tests and self.tests[test].p_fwer <= ALPHA

    @property
    def verdict(self) -> Verdict:
        if "spdsru" not in self.tests:
            return Verdict.CRAMER if self.significant("cramer") else Verdict.NONE
        if self.significant("spdsru_mean"):
            return Verdict.MEAN
        if not self.significant("spdsru"):
            return Verdict.NONE
        strongest = min(
            self.parts, key=lambda part: (self.parts[part].p, part in VARIABILITY_PARTS), default=""
        )
        return Verdict.VARIABILITY if strongest in VARIABILITY_PARTS else Verdict.UNRESOLVED

    @property
    def differs(self) -> bool:
        return self.verdict is not Verdict.NONE

    @property
    def strongest(self) -> Any:
        """The node and measure of largest t, significant or not."""
        return _peak(pd.concat(self.profiles.values()))


def gather(results: Results) -> list[Evidence]:
    """The evidence of each tested tract, in the run's order."""
    found = []
    for index, name in enumerate(results.run["tracts"]):
        tests, parts, nodes = (
            table[table["tract"] == name] if len(table) else table
            for table in (results.results, results.parts, results.nodes)
        )
        profiles = {str(measure): rows.sort_values("node") for measure, rows in nodes.groupby("measure")}
        stretches = [stretch for profile in profiles.values() for stretch in _stretches(profile)]
        found.append(
            Evidence(
                index=index,
                name=name,
                tests={row.test: row for row in tests.itertuples()},
                parts={row.part: row for row in parts.itertuples()},
                profiles=profiles,
                stretches=sorted(stretches, key=lambda stretch: -abs(stretch.peak.t)),
            )
        )
    return found


def _peak(rows: pd.DataFrame) -> Any:
    return next(rows.iloc[[np.nan_to_num(rows["t"].abs()).argmax()]].itertuples())


def _stretches(profile: pd.DataFrame) -> list[Stretch]:
    signs = np.where(profile["p_fwer"] <= ALPHA, np.sign(profile["difference"]), 0)
    edges = np.flatnonzero(np.diff(signs, prepend=0, append=0))
    pieces = [profile.iloc[start:stop] for start, stop in zip(edges, edges[1:], strict=False) if signs[start]]
    return [
        Stretch(rows["measure"].iloc[0], rows["node"].iloc[0], rows["node"].iloc[-1], _peak(rows))
        for rows in pieces
    ]
