"""Maps between two worlds' points: joining, differentiating and inverting them."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import map_coordinates

from neurosru.images.grid import Grid

PointMap = Callable[[np.ndarray], np.ndarray]
"""From ``(n, 3)`` template to subject world RAS+ millimetres; NaN where the transform is undefined."""

_SAMPLES = 41
"""Points along each axis from which a warp's affine part is fitted: one every 5 mm of a template."""

_ANY_HEAD = Grid((_SAMPLES,) * 3, from_matvec(15.0 * np.eye(3), [-300, -300, -300]))
"""A cube of 600 mm, which holds any template's brain wherever its origin lies."""

_INVERSION_STEPS = 40
"""Each step about halves the error. Where a warp shrinks tissue fivefold, 40 still leave only 1.5% of it."""

_INVERSION_MM = 0.5
"""A preimage this close has the same Jacobian, since warps are smooth over several millimetres."""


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


def holds_positions(values: np.ndarray, from_voxels: np.ndarray) -> bool:
    """Whether an ``(x, y, z, 3)`` field holds positions, not displacements. FNIRT's header does not say.

    The mean gradient of positions is nearly a rotation. That of displacements is, once the identity is added.
    """
    slopes = [
        np.nanmean(np.moveaxis(values, axis, 0)[-1] - np.moveaxis(values, axis, 0)[0], axis=(0, 1))
        / max(size - 1, 1)
        for axis, size in enumerate(values.shape[:3])
    ]
    gradient = np.nan_to_num(np.stack(slopes, axis=-1)) @ np.linalg.inv(from_voxels[:3, :3])
    stretches = np.linalg.svd([gradient, gradient + np.eye(3)], compute_uv=False)
    strain_as_positions, strain_as_shifts = np.abs(np.log(stretches + 1e-9)).sum(axis=-1)
    return bool(strain_as_positions < strain_as_shifts)


def as_shifts(positions: np.ndarray, from_voxels: np.ndarray) -> np.ndarray:
    """An ``(x, y, z, 3)`` field of positions, less each voxel's own."""
    return positions - apply_affine(from_voxels, np.moveaxis(np.indices(positions.shape[:3]), 0, -1))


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
    axes = [np.unique(np.linspace(0, size - 1, _SAMPLES).round()) for size in domain.shape]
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
