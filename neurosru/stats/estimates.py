"""How much: each contrast's estimate, its sandwich error and its interval, from the values as measured."""

import numpy as np
from scipy.special import stdtrit

from neurosru.design.matrices import Design, summing
from neurosru.files import Arrays
from neurosru.stats.scores import divided, fitted_shares

_COLUMNS_AT_ONCE = 128
_ROUNDING = 1e-12


def estimate(values: np.ndarray, design: Design) -> Arrays:
    """The columns that the tables of nodes, stretches and summary share, as ``(contrasts, columns)`` arrays.

    ``difference`` is adjusted for the design. ``effect`` is that in standard deviations of the unadjusted
    ``(scans, columns)`` values within the term's groups, so it compares across designs.
    """
    starts = range(0, max(values.shape[1], 1), _COLUMNS_AT_ONCE)
    pieces = [_estimate(values[:, start : start + _COLUMNS_AT_ONCE], design) for start in starts]
    return {name: np.hstack([piece[name] for piece in pieces]) for name in pieces[0]}


def _estimate(values: np.ndarray, design: Design) -> Arrays:
    rest = design.residualize(values)
    rest *= rest.std(axis=0) > _ROUNDING * np.abs(values).max(axis=0)
    slopes = design.directions.T @ rest
    difference = design.estimators @ slopes
    errors = rest - design.directions @ slopes
    sandwich = _single_scans if design.exchangeable else _clusters
    variance, freedom = np.swapaxes([sandwich(errors, each, design) for each in design.regressors], 0, 1)
    error = np.sqrt(variance) * np.linalg.norm(design.estimators, axis=1)[:, None]
    quantile = stdtrit(freedom, 0.975)

    groups = np.zeros(design.n, int) if design.groups is None else design.groups
    means = (np.arange(groups.max() + 1)[:, None] == groups) @ values / np.bincount(groups)[:, None]
    departures = values - means[groups]
    spread = np.sqrt((departures**2).sum(axis=0) / (design.n - len(means)))
    spans = np.array([[contrast.span] for contrast in design.term.contrasts])
    effect = divided(difference * spans, spread)
    spread_freedom = max(design.exchange.n_clusters, design.n * design.exchangeable) - len(means)
    effect_error = np.sqrt(divided(error * spans, spread) ** 2 + effect**2 / (2 * spread_freedom))

    intervals = {"effect": (effect, quantile * effect_error), "difference": (difference, quantile * error)}
    for side, name in enumerate(("mean_a", "mean_b")):
        mean, margin = np.full((2, *effect.shape), np.nan)
        for row, contrast in enumerate(design.term.contrasts):
            if contrast.levels:
                level = design.term.levels.index(contrast.levels[side])
                mean[row], margin[row] = means[level], _margin(departures, groups == level, design)
        intervals[name] = mean, margin
    columns: Arrays = {}
    for name, (value, margin) in intervals.items():
        columns |= {name: value, f"{name}_low": value - margin, f"{name}_high": value + margin}
    t = divided(difference, np.maximum(error, _ROUNDING * np.abs(difference)))
    return columns | {"t": t, "se": error, "df": freedom, "mean": np.broadcast_to(values.mean(0), t.shape)}


def _single_scans(errors: np.ndarray, regressor: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """A unit regressor's HC2 variance, and Satterthwaite's degrees of freedom.

    His two groups are the scans of positive and of negative regressor, so for plain groups this is Welch's.
    """
    unexplained = np.maximum(1 - design.leverage - (design.directions**2).sum(axis=1), 1e-6)
    squares = np.stack([np.maximum(regressor, 0), np.minimum(regressor, 0)]) ** 2
    parts = squares / unexplained @ errors**2
    inverse_freedom = (squares**2 / unexplained).sum(axis=1) / squares.sum(axis=1) ** 2
    variance, most = parts.sum(axis=0), design.freedom - design.tested.shape[1]
    return variance, np.clip(divided(variance**2, inverse_freedom @ parts**2), 1, most)


def _clusters(errors: np.ndarray, regressor: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """A unit regressor's cluster sandwich variance, and degrees of freedom from the design alone."""
    by_cluster = design.exchange.cluster_sums * regressor
    variance = fitted_shares(design, regressor)[2] ** 2 @ (by_cluster @ errors) ** 2
    return variance, np.full_like(variance, 1 / ((by_cluster @ regressor) ** 2).sum() - 1)


def _margin(departures: np.ndarray, members: np.ndarray, design: Design) -> np.ndarray:
    """Half the 95% interval of these scans' mean, with each cluster among them counted once."""
    clusters = np.unique(design.exchange.clusters[members], return_inverse=True)[1]
    sums, count = summing(clusters) @ departures[members], clusters.max() + 1
    return (
        stdtrit(count - 1, 0.975) * np.sqrt((sums**2).sum(axis=0) * count / max(count - 1, 1)) / len(clusters)
    )
