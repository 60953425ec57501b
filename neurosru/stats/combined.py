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


def _raised(values: np.ndarray, exponent: int) -> np.ndarray:
    """``values ** exponent`` by repeated squaring, which is several times quicker than NumPy's power."""
    result = values
    for bit in f"{exponent:b}"[1:]:
        result = np.square(result, out=None if result is values else result)
        if bit == "1":
            result *= values
    return result


@dataclass(frozen=True)
class _Separate:
    """A part's columns that are each scored by themselves.

    A column's Bayes factor is ``(1 - R² g / (1 + g)) ** -(freedom // 2) / sqrt(1 + g)``.
    """

    scorer: Correlation | RobustT | ClusterT
    shares: np.ndarray
    shrinkage: np.ndarray
    freedom: float

    @classmethod
    def of(cls, features: Sequence[Features], design: Design, nodes: int, dtype: type) -> "_Separate":
        counts = [each.columns.shape[1] for each in features]
        columns: np.ndarray = np.hstack([each.columns for each in features], dtype=dtype)
        priors = np.repeat([each.prior for each in features], counts)
        shares = np.repeat([each.share for each in features], counts) / np.repeat(counts, counts)
        by_t = needs_studentising(design, nodes)
        return cls(
            (studentised if by_t else Correlation.of)(columns, design, dtype),
            (shares / np.sqrt(1 + priors) / len(design.axes)).astype(dtype),
            (priors / (1 + priors)).astype(dtype)[:, None],
            float(design.cluster_freedom.min() + 1 if by_t else design.freedom),
        )

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """``log sum(share * Bayes factor)`` for each row."""
        values, exponent = self.scorer(batch), int(self.freedom // 2)
        if not isinstance(self.scorer, Correlation):
            values /= values + (self.freedom - 1)
        values *= self.shrinkage
        unexplained = np.subtract(1, values, out=values)
        least = unexplained.min(axis=(0, 1))
        relative = _raised(np.divide(least, unexplained, out=values), exponent)
        return np.log((self.shares @ relative).sum(axis=0), dtype=float) - exponent * np.log(
            least, dtype=float
        )


@dataclass(frozen=True)
class _Joint:
    """A part's sets of orthonormal columns, each scored as a whole.

    Attributes
    ----------
    sets : (columns, sets) ndarray
        One where a column is in a set.
    """

    columns: np.ndarray
    sets: np.ndarray
    shares: np.ndarray
    priors: np.ndarray
    axes: np.ndarray
    freedom: int

    @classmethod
    def of(cls, features: Sequence[Features], design: Design) -> "_Joint":
        sets = np.eye(len(features)).repeat([each.columns.shape[1] for each in features], axis=0)
        shares, priors = np.array([(each.share / len(design.axes), each.prior) for each in features]).T
        columns = np.hstack([each.columns for each in features])
        return cls(columns, sets, shares, priors, design.axes, design.freedom)

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        products = np.einsum("cq,rqs->crs", self.axes, directions) @ self.columns
        fit = -self.freedom * np.log(1 - products**2 @ self.sets * (self.priors / (1 + self.priors)))
        scores = (fit - self.sets.sum(axis=0) * np.log1p(self.priors)) / 2
        top = scores.max(axis=(0, 2))
        return top + np.log((np.exp(scores - top[:, None]) @ self.shares).sum(axis=0))


@dataclass(frozen=True)
class CombinedTest:
    """From a batch of relabellings to the score of each part that has something to test."""

    members: list[tuple[str, _Separate | _Joint]]

    @classmethod
    def of(cls, features: Sequence[Features], design: Design, nodes: int, dtype: type) -> "CombinedTest":
        members: list[tuple[str, _Separate | _Joint]] = []
        for part in PARTS:
            own = [each for each in features if each.part == part]
            if joint := [each for each in own if each.joint]:
                members.append((part, _Joint.of(joint, design)))
            if single := [each for each in own if not each.joint]:
                members.append((part, _Separate.of(single, design, nodes, dtype)))
        return cls(members)

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        parts: dict[str, np.ndarray] = {}
        for part, member in self.members:
            parts[part] = np.logaddexp(parts.get(part, -np.inf), member(batch))
        return parts


def total(parts: dict[str, np.ndarray], names: Sequence[str], rows: int) -> np.ndarray:
    """The soft maximum over those of the named parts that exist; zero throughout if none does."""
    return logsumexp([parts[name] for name in names if name in parts] or [np.zeros(rows)], axis=0)
