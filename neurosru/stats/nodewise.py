"""Where and how much: FA, MD, AD and RD compared at each node."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neurosru.design.matrices import Design
from neurosru.geometry.tensors import MEASURES, scalar_measures
from neurosru.stats.filters import residuals
from neurosru.stats.welch import Welch, divided

_ROUNDING = 1e-9
_COLUMNS_AT_ONCE = 500


@dataclass(frozen=True)
class MaxT:
    """The largest ``|t|`` over ``(subjects, columns)`` residuals."""

    residuals: np.ndarray
    design: Design

    def __call__(self, regressors: np.ndarray) -> np.ndarray:
        largest = np.zeros(len(regressors))
        for start in range(0, self.residuals.shape[1], _COLUMNS_AT_ONCE):
            columns = self.residuals[:, start : start + _COLUMNS_AT_ONCE]
            slopes, variance, _ = Welch.from_residuals(columns, self.design)(regressors)
            largest = np.maximum(largest, (slopes**2 / variance).max(axis=1))
        return np.sqrt(largest)


def compare_nodes(tensors: np.ndarray, nodes: np.ndarray, design: Design) -> tuple[pd.DataFrame, MaxT]:
    """One row per node and measure with estimates, 95% intervals and t; and the statistic that corrects t.

    ``difference`` is A minus B, adjusted for the covariates and blocks. ``effect`` is that difference in
    pooled within-group standard deviations of the unadjusted measure, so it compares across designs.
    """
    measures = scalar_measures(tensors)
    units = np.r_[1, [np.median(measures[..., 1])] * 3]
    rest = (residuals(measures / units, design, _ROUNDING) * units).reshape(design.n, -1)
    measures = measures.reshape(design.n, -1)

    length = np.linalg.norm(design.regressor)
    welch = Welch.from_residuals(rest, design)
    slope, variance, freedom = (row[0] for row in welch(design.regressor[None] / length))
    scale = np.linalg.norm(rest, axis=0) / length
    difference, error, quantile = slope * scale, np.sqrt(variance) * scale, stdtrit(freedom, 0.975)

    groups = {"mean_a": measures[design.first], "mean_b": measures[~design.first]}
    within = np.sqrt(sum(len(group) * group.var(axis=0) for group in groups.values()) / (design.n - 2))
    effect = divided(difference, within)
    effect_error = np.sqrt(divided(error, within) ** 2 + effect**2 / (2 * (design.n - 2)))

    estimates = {"effect": (effect, quantile * effect_error), "difference": (difference, quantile * error)}
    for name, group in groups.items():
        margin = stdtrit(len(group) - 1, 0.975) * group.std(axis=0, ddof=1) / np.sqrt(len(group))
        estimates[name] = group.mean(axis=0), margin
    table = pd.DataFrame({"node": np.repeat(nodes, len(MEASURES)), "measure": MEASURES * len(nodes)})
    for name, (value, margin) in estimates.items():
        table[name], table[f"{name}_low"], table[f"{name}_high"] = value, value - margin, value + margin
    return table.assign(t=slope / np.sqrt(variance)), MaxT(rest, design)
