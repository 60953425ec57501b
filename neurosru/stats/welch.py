"""A t statistic that allows unequal variances, for many columns and relabellings at once."""

from dataclasses import dataclass

import numpy as np

from neurosru.design.matrices import Design

_TINY = 1e-12


@dataclass(frozen=True)
class Welch:
    """Regression of columns on a group regressor, with HC2 variances and Satterthwaite's degrees of freedom.

    For two plain groups that is Welch's test, and for pairs the paired t test. With covariates, the two
    "groups" of Satterthwaite's formula are the subjects of positive and of negative regressor.

    Attributes
    ----------
    columns : (subjects, columns) ndarray
        Free of the nuisance terms, and of unit length or zero.
    leverage : (subjects,) ndarray
    freedom : int
        Both of the nuisance terms alone.
    """

    columns: np.ndarray
    leverage: np.ndarray
    freedom: int

    @classmethod
    def from_residuals(cls, residuals: np.ndarray, design: Design) -> "Welch":
        return cls(divided(residuals, np.linalg.norm(residuals, axis=0)), design.leverage, design.freedom)

    def __call__(self, regressors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Slopes, their variances and degrees of freedom ``(rows, columns)``, for unit regressors."""
        slopes = regressors @ self.columns
        squares = self.columns**2
        unexplained = np.maximum(1 - self.leverage - regressors**2, 1e-6)
        variance, spread = np.zeros((2, *slopes.shape))
        for side in (np.maximum(regressors, 0), np.minimum(regressors, 0)):
            weights = side**2 / unexplained
            fourth = (weights * side**2).sum(axis=1, keepdims=True)
            # The weighted sum of (column - slope * regressor)^2, expanded into matrix products.
            part = slopes * fourth
            part -= (2 * weights * side) @ self.columns
            part *= slopes
            part += weights @ squares
            np.maximum(part, _TINY, out=part)
            variance += part
            part *= part
            part *= (fourth + _TINY) / ((side**2).sum(axis=1, keepdims=True) ** 2 + _TINY)
            spread += part
        return slopes, variance, np.clip(variance**2 / spread, 1, self.freedom - 1)


def divided(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """``values / by``, and zero where ``by`` is."""
    return values / np.where(by > 0, by, np.inf)
