"""How a tract is cut into cross-sections: across one direction, or across its centreline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from neurosru.dti.centreline import centreline, locate
from neurosru.dti.cloud import Cloud
from neurosru.files import Arrays

_ENDS = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
_MAX_TILT = np.radians(35)
"""A tract within this of a world axis is cut across that axis, as into axial slices."""

_MAX_BEND = np.radians(60)
_MAX_BENT_SHARE = 0.1
"""A tract with more of its length bent farther than that from its direction is cut along its centreline."""


@dataclass(frozen=True)
class TractAxis:
    """``direction`` points from node 0 to the last node; ``line`` is the centreline, if one is needed."""

    direction: np.ndarray
    line: np.ndarray | None = None

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Position along the tract in mm, and the cross-section's unit normal, at ``(n, 3)`` points."""
        if self.line is None:
            return points @ self.direction, np.broadcast_to(self.direction, points.shape)
        return locate(self.line, points)[:2]

    @property
    def ends(self) -> tuple[str, str]:
        return _ENDS[np.abs(self.direction).argmax()]


def survey(cloud: Cloud) -> Arrays:
    """What ``choose_axes`` needs of one tract: its covariance, its centreline and whether it bends."""
    offsets = cloud.points - np.average(cloud.points, axis=0, weights=cloud.weights)
    covariance = (offsets.T * cloud.weights) @ offsets / cloud.weights.sum() + cloud.cell @ cloud.cell.T / 12
    line = centreline(cloud)
    return {"covariance": covariance, "line": line, "bent": np.array(_is_bent(cloud, line, covariance))}


def choose_axes(surveys: Sequence[Arrays], *, posed: bool) -> list[TractAxis]:
    """One rule for all subjects' copies of a tract.

    Where ``posed``, each copy lies as its subject's head did, and the cuts turn with it.
    """
    if np.mean([each["bent"] for each in surveys]) >= 0.5:
        chords = np.array([each["line"][-1] - each["line"][0] for each in surveys])
        direction = _forward(_long_axis(chords.T @ chords)[0])
        return [
            TractAxis(direction, each["line"] if chord @ direction >= 0 else each["line"][::-1])
            for each, chord in zip(surveys, chords, strict=True)
        ]
    shapes = [each["covariance"] / np.trace(each["covariance"]) for each in surveys]
    direction = _direction(np.mean(shapes, axis=0))
    common, elongation = _long_axis(np.mean(shapes, axis=0))
    if not posed or elongation < 1.5:
        return [TractAxis(direction)] * len(surveys)
    courses = []
    for shape in shapes:
        own = _long_axis(shape)[0]
        turn = Rotation.align_vectors([own if own @ common > 0 else -own], [common])[0]
        courses.append(TractAxis(turn.apply(direction)))
    return courses


def _long_axis(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """The unit long axis, and how many times longer it is than the next."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors[:, 2], float(np.sqrt(values[2] / max(values[1], 1e-12)))


def _forward(direction: np.ndarray) -> np.ndarray:
    """Signed to point up, forwards or to the right; an exact diagonal takes the first of these."""
    return direction * np.sign(direction[(np.abs(direction) + [0, 1e-3, 2e-3]).argmax()])


def _direction(covariance: np.ndarray) -> np.ndarray:
    axis, elongation = _long_axis(covariance)
    if elongation < 1.5:
        return np.eye(3)[(np.diag(covariance) * [1, 1.1, 1.3]).argmax()]
    if np.abs(axis).max() > np.cos(_MAX_TILT):
        return np.eye(3)[np.abs(axis).argmax()]
    return _forward(axis)


def _is_bent(cloud: Cloud, line: np.ndarray, covariance: np.ndarray) -> bool:
    direction = _direction(covariance)
    steps = np.diff(line, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    advance = steps @ direction * (1 if (line[-1] - line[0]) @ direction >= 0 else -1)
    if lengths[advance < np.cos(_MAX_BEND) * lengths].sum() <= _MAX_BENT_SHARE * lengths.sum():
        return False
    # The centreline of a blob bends too, but the blob is not long beside its width.
    spread = np.average(locate(line, cloud.points)[2] ** 2, weights=cloud.weights)
    return bool(lengths.sum() > 5.5 * np.sqrt(spread))
