"""Two groups with their covariates, blocks and pairs, checked and reduced to linear algebra."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neurosru.errors import InputError

MAX_SUBJECTS = 5000
_RANK_TOLERANCE = 1e-7
_MIN_FREEDOM = 3


@dataclass(frozen=True)
class Design:
    """Who is compared with whom, after removing what.

    Attributes
    ----------
    first : (subjects,) ndarray of bool
        Membership of group A. Differences are A minus B.
    covariates : (subjects, columns) ndarray
        Numeric columns and indicators of categories.
    blocks : (subjects,) ndarray of int
        Labels are exchanged only within a block.
    """

    first: np.ndarray
    covariates: np.ndarray
    blocks: np.ndarray

    @property
    def n(self) -> int:
        return len(self.first)

    @property
    def sizes(self) -> tuple[int, int]:
        return int(self.first.sum()), int((~self.first).sum())

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal columns that span the intercept, the blocks and the covariates."""
        indicators = self.blocks[:, None] == np.unique(self.blocks)
        basis = indicators / np.sqrt(indicators.sum(axis=0))
        for column in self.covariates.T:
            basis = _extended(basis, column)
        return basis

    @property
    def freedom(self) -> int:
        """Subjects less the rank of the nuisance terms."""
        return self.n - self.basis.shape[1]

    @cached_property
    def leverage(self) -> np.ndarray:
        return (self.basis**2).sum(axis=1)

    @cached_property
    def regressor(self) -> np.ndarray:
        """The group indicator without the nuisance terms."""
        return self.residualize(self.first.astype(float))

    def residualize(self, values: np.ndarray) -> np.ndarray:
        """Regress the nuisance terms out of ``(subjects, ...)`` values."""
        flat = values.reshape(self.n, -1)
        return (flat - self.basis @ (self.basis.T @ flat)).reshape(values.shape)

    def subset(self, rows: np.ndarray) -> "Design":
        """The design on some of its subjects, refused if they cannot answer the question."""
        return Design(self.first[rows], self.covariates[rows], self.blocks[rows]).checked()

    def checked(self) -> "Design":
        if min(self.sizes) < 2:
            raise InputError(
                "Too few subjects: each group needs at least 2, and they have {} and {}.".format(*self.sizes)
            )
        if not np.isin(self.blocks[self.first], self.blocks[~self.first]).any():
            raise InputError(
                "No block holds subjects of both groups, so group and block (site) cannot be told apart. "
                "The comparison needs both groups within at least one block."
            )
        if self.freedom < _MIN_FREEDOM:
            raise InputError(
                f"Too few subjects: {self.n} subjects and {self.n - self.freedom} nuisance terms leave "
                f"fewer than {_MIN_FREEDOM} degrees of freedom. Add subjects or drop covariates."
            )
        if np.linalg.norm(self.regressor) < _RANK_TOLERANCE:
            raise InputError(
                "The covariates and blocks together determine the group (they are collinear with it), "
                "so their effects cannot be told apart. Drop the covariate that encodes the group."
            )
        # A subject whom the design fits exactly has no residual to judge the comparison by.
        share = self.regressor**2 / (self.regressor @ self.regressor)
        if ((share > _RANK_TOLERANCE) & (self.leverage + share > 1 - _RANK_TOLERANCE)).any():
            raise InputError(
                "Too few subjects: given the covariates and blocks, the groups overlap in only one subject, "
                "so group can hardly be told apart from them. Add subjects or drop a term."
            )
        return self


def _extended(basis: np.ndarray, column: np.ndarray) -> np.ndarray:
    """``basis`` with what ``column`` adds to it, if anything."""
    centred = column - column.mean()
    rest = centred - basis @ (basis.T @ centred)
    rest -= basis @ (basis.T @ rest)
    size = np.linalg.norm(rest)
    new = size > _RANK_TOLERANCE * np.linalg.norm(centred) + 1e-13 * np.linalg.norm(column)
    return np.column_stack([basis, rest / size]) if new else basis


def make_design(
    first: np.ndarray, covariates: Any = None, blocks: ArrayLike | None = None, pairs: ArrayLike | None = None
) -> Design:
    """Check a design, or refuse it with the reason.

    Parameters
    ----------
    first : (subjects,) ndarray of bool
    covariates : array_like, dict or DataFrame, optional
        One row per subject. Columns of text or of pandas' categorical type are categories.
    blocks, pairs : (subjects,) array_like, optional
        Labels. A pair is a block with one subject of each group; beside pairs, blocks are regressed out.
    """
    n = len(first)
    if n > MAX_SUBJECTS:
        raise InputError(f"{n} subjects exceed the limit of {MAX_SUBJECTS}. Analyse a subset.")
    codes = np.zeros(n, int) if blocks is None else _codes(blocks, n, "blocks")
    columns = np.empty((n, 0))
    if pairs is not None:
        columns, codes = (
            (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float),
            _codes(pairs, n, "pairs"),
        )
        broken = (np.bincount(codes) != 2) | (np.bincount(codes, first) != 1)
        if broken.any():
            labels = pd.unique(np.ravel(pairs)[broken[codes]]).tolist()
            raise InputError(
                f"Each pair needs exactly one subject of each group, and {labels} do not have that."
            )
    design = Design(first, columns, codes).checked()
    for name, term in _terms(covariates, n).items():
        wider = Design(first, np.column_stack([design.covariates, term]), codes)
        if wider.freedom == design.freedom:
            raise InputError(
                f"Covariate {name!r} is constant, or collinear with the blocks, pairs or earlier "
                "covariates, so it adjusts for nothing new. Leave it out."
            )
        try:
            design = wider.checked()
        except InputError as error:
            raise InputError(f"With covariate {name!r}: {error}") from None
    return design


def _codes(labels: ArrayLike, n: int, name: str) -> np.ndarray:
    values = np.asarray(labels, dtype=object)
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} needs one label for each of the {n} subjects, x's then y's; got shape {values.shape}."
        )
    codes = pd.factorize(values.ravel())[0]
    if codes.min() < 0:
        raise InputError(f"{name} is missing in row {codes.argmin()}. Fill it in or leave that subject out.")
    return codes


def _terms(covariates: Any, n: int) -> dict[Any, np.ndarray]:
    """Each covariate's columns in the design matrix."""
    if covariates is None:
        return {}
    try:
        table = pd.DataFrame(covariates)
    except (TypeError, ValueError) as error:
        raise InputError(f"covariates must be a table with one row per subject: {error}") from None
    if len(table) != n:
        raise InputError(
            f"covariates needs one row for each of the {n} subjects, x's then y's; got shape {table.shape}."
        )
    if table.columns.has_duplicates:
        raise InputError(f"covariates repeats a column name: {list(table.columns)}. Give each its own.")
    terms = {}
    for name, column in table.items():
        codes = _codes(column, n, f"Covariate {name!r}")
        numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
        if isinstance(column.dtype, pd.CategoricalDtype) or np.isnan(numbers).all():
            terms[name] = (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float)
        elif np.isfinite(numbers).all():
            terms[name] = numbers[:, None]
        else:
            row = int(np.argmin(np.isfinite(numbers)))
            raise InputError(
                f"Covariate {name!r} holds numbers, but row {row} is {column.iloc[row]!r}. Correct it, "
                "or leave that subject out."
            )
    return terms
