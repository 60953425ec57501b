"""The scans that a formula is fitted to, with their typed variables, blocks and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosru.design.factors import Factor
from neurosru.design.formula import Formula
from neurosru.design.grouping import distinct_per
from neurosru.design.matrices import Exchange
from neurosru.errors import InputError
from neurosru.tables.covariates import Categories, Variable
from neurosru.text import listing


@dataclass(frozen=True)
class Specification:
    """A formula with the other columns that shape its design.

    Attributes
    ----------
    written : bool
        Whether the user wrote the formula. Otherwise it compares two levels of ``group``.
    """

    formula: Formula
    written: bool
    group: str = "group"
    compare: tuple[str, str] | None = None
    blocks: str | None = None
    clusters: str | None = None
    paired: str | None = None


@dataclass(frozen=True)
class Sample:
    """The scans that enter a design, in the subject table's order.

    Attributes
    ----------
    rows : (scans,) ndarray of int
        Theirs in the subject table.
    variables : dict
        Each factor's values. A tested factor has its reference level last.
    strata : Categories, optional
        The column given as blocks.
    groups, reasons : (table rows,) ndarray of str
        For everybody: the level of the tested term's factor, and why the scan is left out or else "". A
        reason names a column, never a covariate's value.
    """

    specification: Specification
    rows: np.ndarray
    ids: np.ndarray
    people: np.ndarray
    variables: dict[Factor, Variable]
    strata: Categories | None
    exchange: Exchange
    groups: np.ndarray
    reasons: np.ndarray

    @property
    def factor(self) -> Categories | None:
        """The first categorical factor of the tested term."""
        tested = (self.variables[factor] for factor in self.specification.formula.tested)
        return next((variable for variable in tested if isinstance(variable, Categories)), None)

    @property
    def within(self) -> bool:
        """Whether scans are compared only with others of the same person, pair or family."""
        blocked = self.exchange.blocks.any() or self.specification.paired is not None
        return bool(blocked) and self.exchange.blocks_in_clusters

    @property
    def lone_reason(self) -> str:
        """Why a scan is left out by `comparable`."""
        if self.specification.paired is not None or np.bincount(self.exchange.blocks).max() == 2:
            return "the other scan of the pair is missing"
        return "no other scan of the same block to compare it with"

    def comparable(self, present: np.ndarray) -> np.ndarray:
        """``present`` less the scans that are left with nothing to be compared with in their block."""
        if not self.within or not present.any():
            return present
        blocks = self.exchange.blocks
        unlike = self.factor.codes if self.specification.paired and self.factor else np.arange(len(blocks))
        counts = distinct_per(blocks[present], unlike[present])
        return present & np.isin(blocks, np.flatnonzero(counts > 1))

    def narrowed(self, kept: np.ndarray, reason: str) -> "Sample":
        """Without the other scans, which are left out for ``reason``. No tested level may be lost."""
        if kept.all():
            return self
        reasons = self.reasons.copy()
        reasons[self.rows[~kept]] = reason
        check_left(self.factor.levels if self.factor else (), self.groups, reasons)
        return replace(
            self,
            rows=self.rows[kept],
            ids=self.ids[kept],
            people=self.people[kept],
            variables={factor: variable[kept] for factor, variable in self.variables.items()},
            strata=None if self.strata is None else self.strata[kept],
            exchange=self.exchange.subset(kept),
            reasons=reasons,
        )


def check_left(levels: Sequence[str], groups: np.ndarray, reasons: np.ndarray) -> None:
    """Refuse a design in which everybody has a reason to be left out, or everybody in one of ``levels``."""
    sets = {f"nobody in group {level!r}": reasons[groups == level] for level in levels} or {"nobody": reasons}
    for who, theirs in sets.items():
        if all(theirs):
            raise InputError(
                f"For this design, {who} is left ({listing(dict.fromkeys(theirs))}). Supply what is missing, "
                "or leave that column out of the design."
            )
