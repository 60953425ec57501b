"""Maps between two worlds' points: joining, differentiating and inverting them."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from nibabel.affines import from_matvec
from scipy.ndimage import map_coordinates

from neurosru.images.grid import Grid

PointMap = Callable[[np.ndarray], np.ndarray]
"""From ``(n, 3)`` template to subject world RAS+ millimetres; NaN where the transform is undefined."""

_ANY_HEAD = Grid((41, 41, 41), from_matvec(15.0 * np.eye(3), [-300, -300, -300]))
_INVERSION_STEPS = 40
_INVERSION_MM = 0.5


def chain(steps: list[PointMap]) -> PointMap:
    """The first step is applied first."""
    return lambda points: reduce(lambda moved, step: step(moved), steps, points)


def interpolate(grid: Grid, vectors: np.ndarray, points: np.ndarray) -> np.ndarray:
    """An ``(x, y, z, 3)`` field at ``(n, 3)`` world points, trilinearly; NaN outside ``grid``."""
    voxels = grid.to_voxels(points)
    inside = grid.contains(voxels)
    values = np.full(points.shape, np.nan)
    for axis in range(3):
        values[inside, axis] = map_coordinates(vectors[..., axis], voxels[inside].T, float, 1, "nearest")
    return values


def displacing(grid: Grid, shifts: np.ndarray) -> PointMap:
    return lambda points: points + interpolate(grid, shifts, points)


def with_jacobians(move: PointMap, points: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Moved ``(n, 3)`` points and the map's ``(n, 3, 3)`` Jacobians, by differences over ``step`` mm."""
    moved = move(points)
    columns = []
    for offset in step * np.eye(3):
        ahead, behind = move(points + offset) - moved, moved - move(points - offset)
        columns.append(
            (np.where(np.isnan(ahead), behind, ahead) + np.where(np.isnan(behind), ahead, behind)) / 2
        )
    return moved, np.stack(columns, axis=-1) / step


def preimages(move: PointMap, targets: np.ndarray, domain: Grid | None) -> np.ndarray:
    """The points that ``move``, defined on ``domain``, takes to ``(n, 3)`` targets; NaN where none is."""
    domain = domain or _ANY_HEAD
    axes = [np.unique(np.linspace(0, size - 1, 41).round()) for size in domain.shape]
    sources = domain.to_world(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3))
    moved = move(sources)
    known = np.isfinite(moved).all(axis=1)
    inverse = np.linalg.lstsq(np.column_stack([moved[known], np.ones(known.sum())]), sources[known])[0]
    points = targets @ inverse[:3] + inverse[3]
    for _ in range(_INVERSION_STEPS):
        # Half steps converge wherever the warp stretches under four times as much as its affine part.
        points += 0.5 * (targets - move(points)) @ inverse[:3]
    reached = np.linalg.norm(move(points) - targets, axis=1) < _INVERSION_MM
    return np.where(reached[:, None], points, np.nan)
