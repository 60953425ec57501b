"""FLIRT's and FNIRT's files. They relate scaled voxel coordinates, which depend on both images' headers."""

from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import map_coordinates

from neurosru.images.grid import Grid
from neurosru.images.transforms.pointmaps import PointMap, as_shifts, holds_positions, interpolate

MNI152_2MM = Grid((91, 109, 91), from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72]))


def matrix_map(matrix: np.ndarray, scan: Grid, template: Grid) -> PointMap:
    from fsl.transform.flirt import fromFlirt

    to_template = fromFlirt(matrix, _header(scan), _header(template), "world", "world")
    return partial(apply_affine, np.linalg.inv(to_template))


def field_map(path: Path, scan: Grid, template: Grid) -> PointMap:
    """fslpy's own transform takes the nearest voxel, so the field is interpolated here."""
    reference = _header(template)
    scaled, to_scan = reference.getAffine("world", "fsl"), _header(scan).getAffine("fsl", "world")
    warp: Any = nib.load(path)
    values, from_voxels = warp.get_fdata(dtype=np.float32), reference.getAffine("voxel", "fsl")
    shifts = as_shifts(values, from_voxels) if holds_positions(values, from_voxels) else values
    return lambda points: apply_affine(
        to_scan, apply_affine(scaled, points) + interpolate(template, shifts, points)
    )


def spline_map(path: Path, scan: Grid, template: Grid) -> PointMap:
    """``template`` has the field of view of FNIRT's reference, at any resolution."""
    from fsl.transform.fnirt import readFnirt

    source, reference = _header(scan), _header(template)
    scaled, to_scan = reference.getAffine("world", "fsl"), source.getAffine("fsl", "world")
    spline = readFnirt(str(path), source, reference)
    coefficients = np.asarray(spline.data, dtype=float)
    # The knots follow FSL's coordinates, which run against the voxels of a right-handed grid.
    to_knots = spline.refToFieldMat @ np.diag([*1 / template.zooms, 1]) @ scaled

    def move(points: np.ndarray) -> np.ndarray:
        # The first knot lies one spacing before the first voxel.
        knots = apply_affine(to_knots, points).T + 1
        shifts = [
            map_coordinates(coefficients[..., axis], knots, mode="grid-constant", prefilter=False)
            for axis in range(3)
        ]
        moved = apply_affine(spline.refToSrcMat @ scaled, points) + np.stack(shifts, axis=-1)
        inside = template.contains(template.to_voxels(points))
        return np.where(inside[:, None], apply_affine(to_scan, moved), np.nan)

    return move


def spline_reference(header: Any, template: Grid | None) -> Grid | None:
    """FNIRT records its reference's shape and voxel size, but not its position."""
    zooms = np.array([header[f"intent_p{axis}"] for axis in "123"])
    extent = zooms * [header[f"qoffset_{axis}"] for axis in "xyz"]
    for grid in (template, MNI152_2MM if template is None or template.is_mni_box else None):
        # Voxel sizes are float32, so the extents agree only to a part of a voxel.
        if grid is not None and np.allclose(grid.zooms * grid.shape, extent, atol=zooms.max() / 4):
            return grid
    return None


def _header(grid: Grid) -> Any:
    from fsl.data.image import Nifti

    return Nifti(nib.Nifti1Image(np.broadcast_to(np.uint8(0), grid.shape), grid.affine).header)
