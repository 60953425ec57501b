"""A mask, a visit-count map or a bundle of streamlines as one thing: weighted cells in world space."""

from dataclasses import dataclass, field, replace

import numpy as np

MAX_CELLS = 1_000_000
"""A litre of 1 mm voxels, which is twice a brain's white matter."""

_CUBE_OFFSET = 0.2371
"""No simple fraction, so that no cell of a regular grid lies on a cube's face, where rounding decides."""


@dataclass(frozen=True)
class Cloud:
    """Equal cells that make up a tract.

    Attributes
    ----------
    points : (n, 3) ndarray
        The cells' centres in world millimetres.
    weights : (n,) ndarray
        Positive, of any scale.
    cell : (3, 3) ndarray
        The columns are a cell's edges.
    order : (n,) ndarray
        For streamlines, the mean distance along them; empty for a map.
    """

    points: np.ndarray
    weights: np.ndarray
    cell: np.ndarray
    order: np.ndarray = field(default_factory=lambda: np.empty(0))

    def subset(self, chosen: np.ndarray) -> "Cloud":
        order = self.order[chosen] if len(self.order) else self.order
        return Cloud(self.points[chosen], self.weights[chosen], self.cell, order)

    def divided(self, parts: np.ndarray) -> "Cloud":
        """With each cell cut into ``parts`` along its three edges."""
        offsets = ((np.indices(parts.tolist()).reshape(3, -1).T + 0.5) / parts - 0.5) @ self.cell.T
        cloud = self.subset(np.repeat(np.arange(len(self.points)), len(offsets)))
        points = cloud.points + np.tile(offsets, (len(self.points), 1))
        return replace(cloud, points=points, cell=self.cell / parts)

    def pooled(self, size: float) -> "Cloud":
        """With the cells of each cube of ``size`` mm merged at their centre of mass."""
        cubes = np.floor((self.points - self.points.min(axis=0)) / size + _CUBE_OFFSET).astype(np.int64)
        _, cube = np.unique(np.ravel_multi_index(tuple(cubes.T), cubes.max(axis=0) + 1), return_inverse=True)
        weights = np.bincount(cube, self.weights)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(cube, self.weights * values) / weights

        order = mean(self.order) if len(self.order) else self.order
        return Cloud(
            np.stack([mean(axis) for axis in self.points.T], axis=1), weights, size * np.eye(3), order
        )


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float | list[float]) -> np.ndarray:
    return np.quantile(values, share, weights=weights, method="inverted_cdf")
