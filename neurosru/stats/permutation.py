"""The permutation engine. It takes any statistic of a batch of relabellings, and knows no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betaincinv

from neurosru.design.relabellings import Relabellings
from neurosru.files import Arrays
from neurosru.parallel import Executor

Statistic = Callable[[np.ndarray], Arrays]
"""From a `Relabellings.batch` to named ``(rows,)`` values, large for an effect. Picklable."""

TIE_TOLERANCE = 1e-5
"""Relative. Scores in single precision that should tie differ by less."""

ROWS_AT_ONCE = 256
"""Few enough that a tract's scores stay in the processor's cache."""
ROWS_PER_TASK = 5 * ROWS_AT_ONCE


@dataclass(frozen=True, repr=False)
class PermutationResult:
    """The outcome of a permutation test.

    Attributes
    ----------
    statistic, pvalue : float
    null_distribution : ndarray
        The statistic under each drawn relabelling or, if ``exact``, under every distinct one.
    exact : bool
        Whether the relabellings were enumerated.
    pvalue_interval : (float, float)
        95% Clopper-Pearson interval of the p that endless relabellings would give.
    smallest_pvalue : float
        The least that these relabellings could have given.
    group_sizes : tuple of int
    seed : int
    """

    statistic: float
    pvalue: float
    null_distribution: np.ndarray
    exact: bool
    pvalue_interval: tuple[float, float]
    smallest_pvalue: float
    group_sizes: tuple[int, ...]
    seed: int

    def __repr__(self) -> str:
        numbers = (f"{name}={value:.4g}" for name, value in vars(self).items() if isinstance(value, float))
        return (
            f"{type(self).__name__}({', '.join(numbers)}, group_sizes={self.group_sizes}, exact={self.exact})"
        )


def spans(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    """Even pieces of a range, none longer than ``size``. They do not depend on the workers."""
    edges = np.linspace(start, stop, 1 + -((start - stop) // size)).astype(int).tolist()
    return list(zip(edges[:-1], edges[1:], strict=True))


def permute(
    statistic: Statistic,
    relabellings: Relabellings,
    executor: Executor,
    *,
    label: str = "Relabelling",
    chunk: int = ROWS_PER_TASK,
    key: str | None = None,
) -> dict[str, np.ndarray]:
    """Each of the statistic's values under every relabelling, the observed one first.

    With a ``key`` that identifies the statistic, each finished chunk is cached.
    """
    pieces = spans(0, len(relabellings), chunk)
    tasks = [partial(_evaluate, statistic, relabellings, *piece) for piece in pieces]
    keys = [f"{key} {relabellings.key} {piece}" for piece in pieces] if key else []
    return joined(executor.run(label, tasks, keys, sizes=[b - a for a, b in pieces], threads=not key))


def _evaluate(statistic: Statistic, relabellings: Relabellings, start: int, stop: int) -> Arrays:
    return joined([statistic(relabellings.batch(*piece)) for piece in spans(start, stop, ROWS_AT_ONCE)])


def joined(pieces: Sequence[Arrays]) -> Arrays:
    """A statistic's values for successive batches, end to end."""
    values = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if not all(np.isfinite(each).all() for each in values.values()):
        raise FloatingPointError("The test statistic is not finite, so no p-value can be given.")
    return values


def tail(null: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of ``null`` that is at least each of ``values``, ties within rounding included."""
    slack = TIE_TOLERANCE * np.maximum(np.abs(values), np.median(np.abs(null)))
    return (len(null) - np.searchsorted(np.sort(null), values - slack)) / len(null)


def own_tails(values: np.ndarray) -> np.ndarray:
    """Each value's `tail` among them all. Searching in order is several times quicker."""
    order, tails = np.argsort(values), np.empty(len(values))
    tails[order] = tail(values[order], values[order])
    return tails


def summarize(values: np.ndarray, relabellings: Relabellings) -> PermutationResult:
    """The test's result from one statistic's values, the observed one first."""
    pvalue = float(tail(values, values[0]))
    drawn, larger = len(values) - 1, round(pvalue * len(values)) - 1
    low = betaincinv(larger, drawn - larger + 1, 0.025) if larger else 0.0
    high = betaincinv(larger + 1, drawn - larger, 0.975) if larger < drawn else 1.0
    exact = relabellings.exact
    return PermutationResult(
        statistic=float(values[0]),
        pvalue=pvalue,
        null_distribution=values if exact else values[1:],
        exact=exact,
        pvalue_interval=(pvalue, pvalue) if exact else (float(low), float(high)),
        smallest_pvalue=relabellings.smallest_pvalue,
        group_sizes=relabellings.design.sizes,
        seed=relabellings.lottery.seed,
    )
