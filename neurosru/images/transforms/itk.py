"""ANTs's affines, displacement fields and composite files, which are in LPS millimetres."""

from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from neurosru.images.grid import Grid
from neurosru.images.transforms.pointmaps import PointMap, chain, displacing
from neurosru.images.volumes import open_image, reading

_TO_RAS = np.array([-1, -1, 1], np.float32)


def affine_map(path: Path, inverse: bool = False) -> PointMap:
    from nitransforms.io.itk import ITKLinearTransform

    with reading(path, "an ANTs affine"):
        try:
            matrix = ITKLinearTransform.from_filename(path).to_ras()
        except NotImplementedError as error:
            raise ValueError(f"only one AffineTransform is read: {error}") from None
        return partial(apply_affine, np.linalg.inv(matrix) if inverse else matrix)


def field_map(path: Path) -> PointMap:
    image = open_image(path)
    return displacing(image.grid, image.read() * _TO_RAS)


def composite_map(path: Path) -> PointMap:
    from nitransforms.io.itk import ITKCompositeH5

    return chain(
        [
            displacing(Grid(entry.shape[:3], entry.affine), np.asarray(entry.dataobj))
            if isinstance(entry, nib.Nifti1Image)
            else partial(apply_affine, entry.to_ras())
            for entry in reversed(ITKCompositeH5.from_filename(path))
        ]
    )


def composite_grids(path: Path) -> list[Grid | None]:
    """The grid of each field in a composite file, or None for an affine, in the order they move points."""
    import h5py

    with reading(path, "an ANTs composite transform"), h5py.File(path) as file:
        group = file["TransformGroup"]
        entries = [group[str(number)] for number in range(len(group) - 1, 0, -1)]
        kinds = [entry["TransformType"][0].decode().partition("_")[0] for entry in entries]
        if not kinds or set(kinds) - {"AffineTransform", "DisplacementFieldTransform"}:
            raise ValueError(f"only a composite of affines and displacement fields is read, not {kinds}")
        # ITK long misspelled this entry's name, so only its ending is certain.
        fixed = [entry[name][()] for entry in entries for name in entry if name.endswith("FixedParameters")]
        return [_field_grid(each) if len(each) == 18 else None for each in fixed]


def _field_grid(fixed: np.ndarray) -> Grid:
    shape, origin, spacing, directions = np.split(fixed, [3, 6, 9])
    edges = _TO_RAS[:, None] * directions.reshape(3, 3) * spacing
    return Grid(tuple(map(int, shape)), from_matvec(edges, _TO_RAS * origin))
