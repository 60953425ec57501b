"""The relabellings of a design: all of them where they are few, and otherwise a seeded draw."""

from dataclasses import dataclass
from functools import cached_property
from math import factorial, prod
from numbers import Integral

import numpy as np

from neurosru.design.matrices import Design
from neurosru.errors import InputError
from neurosru.files import content_key

MAX_RESAMPLES = 1_000_000


def as_seed(rng: int | np.random.Generator | None) -> int:
    """A seed as it is, or one drawn from a generator, so that every result can name its seed."""
    if isinstance(rng, Integral) and rng >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a non-negative integer, a numpy Generator or None, got {rng!r}."
        ) from None


def _multinomial(counts: np.ndarray) -> int:
    return factorial(counts.sum()) // prod(map(factorial, counts))


@dataclass(frozen=True)
class Relabellings:
    """Permutations of the residualised group regressor within blocks. Row 0 is the observed labelling.

    A row depends only on the seed and its number, so any worker can form any rows, and none need be stored.
    A drawn row gives each member of the cohort one random key, and hands a block's regressor values out in
    the order of its subjects' keys. Tracts that lack some subjects so get nearly the same relabelling, which
    a correction across tracts needs.

    Attributes
    ----------
    design : Design
    n_resamples, seed : int
    present : (cohort,) ndarray of bool, optional
        Which members of a larger cohort are the design's subjects.
    reverse : bool
        Hand out the largest values first. Set by the cohort's first subject, it makes the draw the same
        whichever group is called A.
    may_enumerate : bool
    """

    design: Design
    n_resamples: int
    seed: int
    present: np.ndarray | None = None
    reverse: bool = False
    may_enumerate: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.n_resamples, Integral) or not 1 <= self.n_resamples <= MAX_RESAMPLES:
            raise InputError(
                f"n_resamples must be a whole number from 1 to the limit of {MAX_RESAMPLES}, "
                f"got {self.n_resamples!r}."
            )

    @cached_property
    def _classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Per block: its subjects, sorted by their distinct regressor values, and each value's count."""
        classes = []
        for block in np.unique(self.design.blocks):
            members = np.flatnonzero(self.design.blocks == block)
            members = members[np.argsort(self.design.regressor[members], kind="stable")]
            new = np.diff(self.design.regressor[members], prepend=-np.inf) > 1e-10
            classes.append((members, np.bincount(new.cumsum() - 1)))
        return classes

    @cached_property
    def distinct(self) -> int:
        return prod(_multinomial(counts) for _, counts in self._classes)

    @property
    def exact(self) -> bool:
        """Whether the rows are all the distinct relabellings, once each."""
        return self.may_enumerate and self.distinct <= self.n_resamples

    def __len__(self) -> int:
        return self.distinct if self.exact else int(self.n_resamples) + 1

    @property
    def smallest_pvalue(self) -> float:
        """In an enumeration, swapping the groups, where possible, ties with the observed labelling."""
        values = [self.design.regressor[members] for members, _ in self._classes]
        return (2 if self.exact and all(np.allclose(v, -v[::-1]) for v in values) else 1) / len(self)

    @cached_property
    def key(self) -> str:
        """A hash of all that the rows depend on."""
        design = self.design.first, self.design.covariates, self.design.blocks
        return content_key(*design, self.seed, self.present, self.reverse, self.exact)

    def orders(self, start: int, stop: int) -> np.ndarray:
        """``(stop - start, subjects)``: whose regressor value each subject takes."""
        orders = self._enumerated(start, stop) if self.exact else self._drawn(start, stop)
        if start == 0:
            orders[0] = np.arange(self.design.n)
        return orders

    def regressors(self, start: int, stop: int) -> np.ndarray:
        """``(stop - start, subjects)``: permuted, freed again of the nuisance terms, and of unit length.

        A row that the nuisance terms explain wholly is zero.
        """
        regressor = self.design.regressor / np.linalg.norm(self.design.regressor)
        rows = self.design.residualize(regressor[self.orders(start, stop)].T).T
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.divide(rows, lengths, out=np.zeros(rows.shape), where=lengths > 1e-7)

    def _drawn(self, start: int, stop: int) -> np.ndarray:
        present = np.ones(self.design.n, bool) if self.present is None else self.present
        stream = np.random.PCG64(self.seed).advance(start * len(present))
        keys = np.random.Generator(stream).random((stop - start, len(present)))[:, present]
        takers = np.argsort(2 * self.design.blocks + (-keys if self.reverse else keys), axis=1)
        orders = np.empty_like(takers)
        np.put_along_axis(
            orders, takers, np.concatenate([members for members, _ in self._classes])[None], axis=1
        )
        return orders

    def _enumerated(self, start: int, stop: int) -> np.ndarray:
        """Row k is the k-th arrangement in lexicographic order, with one mixed-radix digit per block."""
        orders = np.empty((stop - start, self.design.n), int)
        rows, numbers = np.arange(stop - start), np.arange(start, stop)
        for members, counts in self._classes:
            numbers, rank = np.divmod(numbers, _multinomial(counts))
            left, ways = np.tile(counts, (len(rows), 1)), np.full(len(rows), _multinomial(counts))
            for position, subject in enumerate(members):
                by_class = ways[:, None] * left // (len(members) - position)
                ends = by_class.cumsum(axis=1)
                chosen = (rank[:, None] >= ends).sum(axis=1)
                ways = by_class[rows, chosen]
                rank = rank - (ends[rows, chosen] - ways)
                orders[:, subject] = members[counts.cumsum()[chosen] - left[rows, chosen]]
                left[rows, chosen] -= 1
        return orders
