"""Where a subject's brain lies and how large it is: a first guess at how its tracts match the others'."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from neurosru.dti.sampling import Sampling
from neurosru.errors import InputError
from neurosru.images.grid import Grid
from neurosru.images.transforms.pointmaps import PointMap, preimages, with_jacobians
from neurosru.images.transforms.registration import Transform

_TEMPLATE_BRAIN_MM = 135
"""The root of an adult brain's largest axial cross-section. Only ratios of sizes are used."""

_BINS = 8
"""To a voxel's height, so that an oblique grid's voxels are counted evenly."""


@dataclass(frozen=True)
class Head:
    """A brain's ``centre`` in a tract's world, and its ``size`` in mm.

    Where ``registered``, a transform gave both, so that they do not move with the field of view.
    """

    centre: np.ndarray
    size: float
    registered: bool


def outlined_head(brain: np.ndarray, grid: Grid) -> Head:
    """From a brain mask on ``grid``, in the subject's own world.

    The size is the root of the largest axial cross-section, which stays when slices are lost at the top or
    the neck is in view.
    """
    voxels = np.argwhere(brain) if brain.any() else np.zeros((1, 3))
    heights, voxel = voxels @ grid.affine[2, :3], float(np.linalg.norm(grid.affine[2, :3]))
    counts = np.bincount(np.rint((heights - heights.min()) / voxel * _BINS).astype(int))
    per_mm = gaussian_filter1d(counts * _BINS / voxel, _BINS, mode="constant")
    size = float(np.sqrt(per_mm.max() * grid.zooms.prod()))
    return Head(grid.to_world(voxels.mean(axis=0)), size, registered=False)


def in_tract_space(head: Head, sampling: Sampling) -> Head:
    """Moved as the tract's middle is."""
    known = np.isfinite(sampling.native_centres).all(axis=1)
    if not sampling.mass[known].any():
        return head
    shift = (sampling.centres - sampling.native_centres)[known].sum(axis=0) / sampling.mass[known].sum()
    return Head(head.centre + shift, head.size, head.registered)


def registered_head(
    voxels: np.ndarray, grid: Grid, move: PointMap, transform: Transform
) -> tuple[Head, np.ndarray]:
    """What a registration says of the ``voxels`` of a tract in the subject's own space.

    Returns
    -------
    head : Head
    jacobians : (voxels, 3, 3) ndarray
        Of the map from the template; zero where it does not reach.
    """
    points, template = grid.to_world(voxels), transform.reference
    sources = preimages(move, points, template)
    jacobians = with_jacobians(move, sources, float(grid.zooms.min()) / 2)[1]
    reached = np.isfinite(jacobians).all(axis=(1, 2))
    if reached.mean() < 0.5:
        raise InputError(
            f"{transform.paths[0]} does not reach most of the subject's tract. Check that it resamples this "
            "image into the template, or leave it out."
        )
    linear = jacobians[reached].mean(axis=0)
    middle = template.to_world(np.array(template.shape) / 2) if template else np.zeros(3)
    centre = points[reached].mean(axis=0) + linear @ (middle - sources[reached].mean(axis=0))
    size = _TEMPLATE_BRAIN_MM * float(np.cbrt(abs(np.linalg.det(linear))))
    return Head(centre, size, registered=True), np.nan_to_num(jacobians)
