"""The combined test: a soft maximum over many features' scores, in parts. It knows no tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from neurosru.design.matrices import Design
from neurosru.stats.evening import needs_studentising
from neurosru.stats.scores import ClusterT, Correlation, RobustT, studentised

MEAN_PARTS = ("profile", "local", "orientation")
PARTS = (*MEAN_PARTS, "weights", "roughness")


@dataclass(frozen=True)
class Features:
    """``(scans, columns)`` residuals that divide one share of the test evenly.

    Each column is scored by itself or, if ``joint``, all are orthonormal and scored together. ``prior`` is
    Zellner's g: the non-centrality that they are expected to have where there is an effect.
    """

    part: str
    share: float
    columns: np.ndarray
    prior: float
    joint: bool = False


@dataclass(frozen=True)
class _Scored:
    """Features of one part that are scored in one pass."""

    scorer: Correlation | RobustT | ClusterT
    shares: np.ndarray
    priors: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, features: Sequence[Features], design: Design, dtype: type) -> "_Scored":
        counts = [each.columns.shape[1] for each in features]
        columns = np.concatenate([each.columns for each in features], axis=1, dtype=dtype)
        priors = np.repeat([each.prior for each in features], counts)
        shares = np.repeat([each.share for each in features], counts) / np.repeat(counts, counts)
        scorer = studentised if needs_studentising(design) else Correlation.of
        freedom = design.cluster_freedom + 1 if needs_studentising(design) else np.array([design.freedom])
        return cls(
            scorer(columns, design, dtype),
            (shares / np.sqrt(1 + priors) / len(design.axes)).astype(dtype),
            (priors / (1 + priors)).astype(dtype)[:, None],
            freedom.astype(dtype)[:, None, None],
        )

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """``log sum(share * BF)``, with the Bayes factor ``(1 - R² g/(1+g))^(-freedom/2) / √(1+g)``."""
        values = self.scorer(batch)
        if not isinstance(self.scorer, Correlation):
            values /= values + (self.freedom - 1)
        values *= self.priors
        np.subtract(1, values, out=values)
        np.log(values, out=values)
        values *= -self.freedom / 2
        top = values.max(axis=(0, 1))
        values -= top
        return top + np.log((self.shares @ np.exp(values, out=values)).sum(axis=0), dtype=float)


@dataclass(frozen=True)
class _Joint:
    """Orthonormal features that are scored together."""

    features: Features
    axes: np.ndarray
    freedom: int

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        columns, prior = self.features.columns, self.features.prior
        explained = ((self.axes @ np.tensordot(directions, columns, 1)) ** 2).sum(axis=-1)
        scores = (
            -(columns.shape[1] * np.log1p(prior) + self.freedom * np.log1p(-explained * prior / (1 + prior)))
            / 2
        )
        return np.logaddexp.reduce(scores, axis=1) + np.log(self.features.share / len(self.axes))


@dataclass(frozen=True)
class CombinedTest:
    """From a batch of relabellings to the score of each part that has something to test."""

    members: list[tuple[str, _Scored | _Joint]]

    @classmethod
    def of(cls, features: Sequence[Features], design: Design, dtype: type) -> "CombinedTest":
        members: list[tuple[str, _Scored | _Joint]] = []
        for part in PARTS:
            own = [each for each in features if each.part == part]
            members += [(part, _Joint(each, design.axes, design.freedom)) for each in own if each.joint]
            if single := [each for each in own if not each.joint]:
                members.append((part, _Scored.of(single, design, dtype)))
        return cls(members)

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        parts: dict[str, np.ndarray] = {}
        for part, member in self.members:
            parts[part] = np.logaddexp(parts.get(part, -np.inf), member(batch))
        return parts


def total(parts: dict[str, np.ndarray], names: Sequence[str], rows: int) -> np.ndarray:
    """The soft maximum over those of the named parts that exist; zero throughout if none does."""
    return logsumexp([parts[name] for name in names if name in parts] or [np.zeros(rows)], axis=0)
