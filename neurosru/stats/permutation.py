"""The permutation engine. It takes any statistic of the group regressor, and knows no model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betaincinv

from neurosru.design.relabellings import Relabellings
from neurosru.files import Arrays
from neurosru.parallel import Executor

Statistic = Callable[[np.ndarray], np.ndarray]
"""From ``(rows, subjects)`` unit regressors to ``(rows, ...)`` values, large for a difference. Picklable."""

TIE_TOLERANCE = 1e-9
_ROWS_AT_ONCE = 250


@dataclass(frozen=True)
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
    group_sizes : (int, int)
    seed : int
    """

    statistic: float
    pvalue: float
    null_distribution: np.ndarray
    exact: bool
    pvalue_interval: tuple[float, float]
    smallest_pvalue: float
    group_sizes: tuple[int, int]
    seed: int


def permute(
    statistic: Statistic,
    relabellings: Relabellings,
    executor: Executor,
    *,
    label: str = "Relabelling",
    chunk: int = 2500,
    key: str | None = None,
) -> np.ndarray:
    """The statistic under every relabelling, the observed one first.

    The chunks do not depend on the workers, so neither does the result. With a ``key`` that identifies the
    statistic, each finished chunk is cached.
    """
    edges = [(start, min(start + chunk, len(relabellings))) for start in range(0, len(relabellings), chunk)]
    tasks = [partial(_evaluate, statistic, relabellings, *edge) for edge in edges]
    keys = [f"{key} {relabellings.key} {edge}" for edge in edges] if key else []
    return np.concatenate([result["values"] for result in executor.run(label, tasks, keys)])


def _evaluate(statistic: Statistic, relabellings: Relabellings, start: int, stop: int) -> Arrays:
    edges = range(start, stop, _ROWS_AT_ONCE)
    values = np.concatenate(
        [statistic(relabellings.regressors(k, min(k + _ROWS_AT_ONCE, stop))) for k in edges]
    )
    if not np.isfinite(values).all():
        raise FloatingPointError("The test statistic is not finite, so no p-value can be given.")
    return {"values": values}


def tail(null: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of ``null`` that is at least each of ``values``, ties within rounding included."""
    slack = TIE_TOLERANCE * np.maximum(np.abs(values), np.median(np.abs(null)))
    return (len(null) - np.searchsorted(np.sort(null), values - slack)) / len(null)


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
        seed=relabellings.seed,
    )
