"""How strongly many columns follow the tested term, under many relabellings at once.

A scorer is built from ``(scans, columns)`` residuals and called with a `Relabellings.batch`. It returns a new
``(contrasts, columns, rows)`` array. Each sum of squares is expanded into matrix products.
"""

from dataclasses import dataclass

import numpy as np

from neurosru.design.matrices import Design

_LEAST_WEIGHT = 1e-15
"""It makes t zero, and not 0/0, under a relabelling that equals a covariate."""

_NEGLIGIBLE_REFIT = 5e-4
"""A refit along an axis that moves less than this share of a sandwich variance is skipped. It spares
cohorts of thousands of clusters most of the work."""


def divided(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """``values / by``, and zero where ``by`` is."""
    return values / np.where(by > 0, by, np.inf)


def _unit_rows(residuals: np.ndarray, dtype: type) -> np.ndarray:
    """``(columns, scans)``, each of unit length or zero."""
    lengths = np.sqrt(np.einsum("sc,sc->c", residuals, residuals))
    rows: np.ndarray = np.ascontiguousarray(residuals.T, dtype)
    return rows * divided(np.ones_like(lengths), lengths).astype(dtype)[:, None]


def _above_rounding(squares: np.ndarray) -> np.ndarray:
    """Sums of squares, raised so that what a perfect fit leaves of them is still positive."""
    limits = np.finfo(squares.dtype)
    return squares * (1 + 100 * limits.eps) + np.sqrt(limits.tiny)


@dataclass(frozen=True)
class Correlation:
    """The squared correlation with each contrast's permuted regressor."""

    columns: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray, design: Design, dtype: type) -> "Correlation":
        return cls(_unit_rows(residuals, dtype), design.axes)

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        regressors = np.einsum("cq,rqs->crs", self.axes, directions).astype(self.columns.dtype)
        products = self.columns @ regressors.mT
        return np.square(products, out=products)


@dataclass(frozen=True)
class RobustT:
    """t² under permutations, with the HC2 variance. That is Welch's t for two groups, or the paired t."""

    columns: np.ndarray
    squares: np.ndarray
    axes: np.ndarray
    leverage: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray, design: Design, dtype: type) -> "RobustT":
        columns = _unit_rows(residuals, dtype)
        return cls(columns, _above_rounding(columns**2), design.axes, design.leverage)

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        directions = directions.swapaxes(0, 1).astype(self.columns.dtype)
        slopes = self.columns @ directions.mT
        unexplained = np.maximum((1 - self.leverage).astype(slopes.dtype) - (directions**2).sum(axis=0), 1e-6)
        scores = np.empty((len(self.axes), *slopes.shape[1:]), slopes.dtype)
        for axis, out in zip(self.axes.astype(slopes.dtype), scores, strict=True):
            # The variance is the weighted sum of (column - slopes @ directions)^2.
            weights = np.einsum("q,qrs->rs", axis, directions) ** 2 / unexplained + _LEAST_WEIGHT
            weighted = weights * directions
            moments = np.einsum("jrs,krs->jkr", weighted, directions)
            variances = self.squares @ weights.T
            fitted = self.columns @ (np.einsum("jkr,krs->jrs", moments, directions) - 2 * weighted).mT
            fitted *= slopes
            for term in fitted:
                variances += term
            np.square(slopes[0] if len(axis) == 1 else np.tensordot(axis, slopes, 1), out=out)
            out /= variances
        return scores


def fitted_shares(design: Design, regressor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What a cluster sandwich needs to know of the full model.

    Returns
    -------
    basis : (scans, terms) ndarray
        Orthonormal. Blocks that lie within clusters are left out, since no flip moves their means.
    overlaps : (clusters, terms) ndarray
        Each cluster's share of the regressor's product with each column of ``basis``.
    scales : (clusters,) ndarray
        They make each cluster's term unbiased under equal variances, as HC2 does for single scans.
    """
    exchange, columns = design.exchange, [design.basis, design.directions]
    if not exchange.blocks_in_clusters:
        columns.append(exchange.block_sums.T.toarray() / np.sqrt(np.bincount(exchange.blocks)))
    basis, by_cluster = np.column_stack(columns), exchange.cluster_sums
    overlaps, shares = by_cluster @ (regressor[:, None] * basis), by_cluster @ regressor**2
    return basis, overlaps, np.sqrt(divided(shares, np.maximum(shares - (overlaps**2).sum(1), 1e-6 * shares)))


@dataclass(frozen=True)
class _Sandwich:
    """One contrast of `ClusterT`. Flipped, its variance is ``total + sum((fits @ s) * (rests @ s))``."""

    terms: np.ndarray
    total: np.ndarray
    fits: list[np.ndarray]
    rests: list[np.ndarray]


@dataclass(frozen=True)
class ClusterT:
    """t² under sign flips of whole clusters' residuals, refitted, with the cluster sandwich variance."""

    sandwiches: list[_Sandwich]

    @classmethod
    def of(cls, residuals: np.ndarray, design: Design, dtype: type) -> "ClusterT":
        columns, by_cluster = _unit_rows(residuals, float).T, design.exchange.cluster_sums

        def stored(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values.T, dtype)

        sandwiches = []
        for regressor in design.regressors:
            basis, overlaps, scales = fitted_shares(design, regressor)
            terms = (by_cluster * regressor) @ columns
            scaled = scales[:, None] * terms
            left, sizes, right = np.linalg.svd(scales[:, None] * overlaps, full_matrices=False)
            fits, rests = [], []
            for k in np.flatnonzero(sizes**2 > _NEGLIGIBLE_REFIT):
                fit = (by_cluster * (sizes[k] * basis @ right[k])) @ columns
                fits.append(stored(fit))
                rests.append(stored(fit - 2 * left[:, k, None] * scaled))
            sandwiches.append(
                _Sandwich(
                    stored(terms), _above_rounding(stored((scaled**2).sum(0, keepdims=True))), fits, rests
                )
            )
        return cls(sandwiches)

    def __call__(self, signs: np.ndarray) -> np.ndarray:
        example = self.sandwiches[0].terms
        flips = signs.T.astype(example.dtype)
        scores = np.empty((len(self.sandwiches), len(example), len(signs)), example.dtype)
        for sandwich, out in zip(self.sandwiches, scores, strict=True):
            variances = np.repeat(sandwich.total, len(signs), axis=1)
            for fit, rest in zip(sandwich.fits, sandwich.rests, strict=True):
                variances += (fit @ flips) * (rest @ flips)
            np.square(sandwich.terms @ flips, out=out)
            out /= np.abs(variances, out=variances)
        return scores


def studentised(residuals: np.ndarray, design: Design, dtype: type) -> RobustT | ClusterT:
    """The t² that suits the design's relabellings."""
    return (RobustT if design.exchangeable else ClusterT).of(residuals, design, dtype)
