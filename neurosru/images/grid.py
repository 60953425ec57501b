"""Voxel grids and the axes that diffusion tools attach to them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from nibabel.affines import apply_affine

Convention = Literal["fsl", "voxel", "world"]

_HEADER_ROUNDING_MM = 1e-3
"""Two programs' copies of one affine differ by less than this."""

_MNI_BOXES = (
    ((-90.5, -126.5, -72.5), (90.5, 90.5, 108.5)),  # FSL's MNI152, SPM's templates
    ((-96.5, -132.5, -78.5), (96.5, 96.5, 114.5)),  # ICBM 2009c
    ((-98.5, -134.5, -72.5), (98.5, 98.5, 116.5)),  # ICBM 2009a and b
    ((-78.5, -112.5, -70.5), (78.5, 76.5, 85.5)),  # SPM's default bounding box
)
_MNI_BOX_MM = 1.6
"""The boxes are those of 1 mm voxels. With 4 mm voxels about the same centres, a face moves 1.5 mm."""

_SAME_MM = 0.02
"""Two programs' copies of one grid differ by less, having rounded its affine or quaternion to float32."""

_SAME_VIEW_VOXELS = 0.6
"""Resampling keeps either the outer faces or the outer centres, which are half a voxel apart."""


@dataclass(frozen=True, eq=False)
class Grid:
    """``shape`` voxels whose centres ``affine`` takes to world RAS+ millimetres.

    ``itk_affine`` is the header's qform, where ITK takes that in place of the sform in ``affine``.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    itk_affine: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"Grid({self.shape}, {self.affine.tolist()}, {self.for_itk.affine.tolist()})"

    @property
    def for_itk(self) -> "Grid":
        """The same voxels, where ANTs and other ITK programs take them to lie."""
        return self if self.itk_affine is None else Grid(self.shape, self.itk_affine)

    @property
    def to_itk(self) -> np.ndarray:
        """From this grid's world to ITK's, both in RAS+ millimetres."""
        return np.eye(4) if self.itk_affine is None else self.itk_affine @ np.linalg.inv(self.affine)

    @property
    def zooms(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def size(self) -> str:
        """The shape, for a message."""
        return "×".join(map(str, self.shape))

    def to_world(self, voxels: np.ndarray) -> np.ndarray:
        return apply_affine(self.affine, voxels)

    def to_voxels(self, points: np.ndarray) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.affine), points)

    def contains(self, voxels: np.ndarray) -> np.ndarray:
        """Which of the ``(..., 3)`` voxel coordinates lie in the field of view. NaN does not."""
        return ((voxels >= -0.5) & (voxels < np.array(self.shape) - 0.5)).all(axis=-1)

    def nearest(self, volume: np.ndarray, points: np.ndarray) -> np.ndarray:
        """``volume`` at the voxels that hold ``(..., 3)`` world points; zero outside the grid."""
        # The nudge settles points on a face between voxels alike in every storage order.
        voxels = self.to_voxels(points + 1e-3 * self.zooms.min())
        inside = self.contains(voxels)
        values = np.zeros(inside.shape, volume.dtype)
        values[inside] = volume[tuple(np.rint(voxels[inside]).astype(int).T)]
        return values

    def coincides(self, other: "Grid") -> bool:
        """Whether both grids are the same voxels, in the same storage order."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=_HEADER_ROUNDING_MM)

    def same_voxels(self, other: "Grid") -> bool:
        """Whether both grids are the same voxels, in any storage order."""
        return sorted(self.shape) == sorted(other.shape) and np.allclose(
            self._box(), other._box(), atol=_SAME_MM
        )

    def same_view(self, other: "Grid") -> bool:
        """Whether both grids have one field of view, at any resolution."""
        return np.allclose(self._box(), other._box(), atol=_SAME_VIEW_VOXELS * max(*self.zooms, *other.zooms))

    def same_lattice(self, other: "Grid") -> bool:
        """Whether one grid could be a crop of the other, in any storage order."""
        steps = np.linalg.solve(other.affine, self.affine)
        return np.allclose(steps, np.rint(steps), atol=1e-3) and np.allclose(np.abs(steps[:3, :3]).sum(0), 1)

    def axes(self, convention: Convention) -> np.ndarray:
        """The orthogonal matrix that takes vectors given in ``convention`` to world RAS+ axes.

        FSL's vectors follow the voxel axes, except that the first is negated in a right-handed grid.
        """
        if convention == "world":
            return np.eye(3)
        left, _, right = np.linalg.svd(self.affine[:3, :3] / self.zooms)
        axes = left @ right
        return axes * [-1, 1, 1] if convention == "fsl" and np.linalg.det(axes) > 0 else axes

    @property
    def shear(self) -> float:
        """The largest cosine between two voxel axes."""
        directions = self.affine[:3, :3] / self.zooms
        return float(np.abs(directions.T @ directions - np.eye(3)).max())

    @property
    def is_mni_box(self) -> bool:
        """Whether this is the field of view of a common MNI template, at any resolution."""
        return any(np.allclose(self._box(), box, atol=_MNI_BOX_MM) for box in _MNI_BOXES)

    @property
    def is_on_template_lattice(self) -> bool:
        """Whether voxel centres lie on whole or half millimetres, as a template's do and a scan's do not."""
        halves = 2 * self.affine
        return bool(np.allclose(halves, np.rint(halves), atol=1e-3))

    def _box(self) -> np.ndarray:
        corners = self.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * self.shape - 0.5)
        return np.stack([corners.min(axis=0), corners.max(axis=0)])
