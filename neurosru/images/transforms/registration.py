"""FLIRT, FNIRT, ANTs and MRtrix registrations, as maps from template points to a subject's points.

Points travel opposite to images, so the file is the one that resamples the subject into the template.
"""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from neurosru.errors import InputError
from neurosru.images.gradients import read_numbers
from neurosru.images.grid import Grid
from neurosru.images.transforms import fsl, itk
from neurosru.images.transforms.pointmaps import PointMap, chain
from neurosru.images.volumes import open_image, reading

FLIRT, FNIRT_FIELD, FNIRT_COEFFICIENTS = "FLIRT matrix", "FNIRT field", "FNIRT coefficients"
ITK_AFFINE, ITK_FIELD, ITK_COMPOSITE = "ANTs affine", "ANTs field", "ANTs composite"
MRTRIX = "MRtrix matrix"

_CUBIC, _OTHER_BASES, _TOPUP = 2007, (2008, 2009), (2016, 2017, 2018)
_ANTS_WARP = re.compile(r"(.*?)1(Inverse)?Warp\.nii(\.gz)?")
_FROM_TEMPLATE = re.compile(r"(standard|std|mni)_?(2|to)_?(diff|dwi|dti|native|acpc|str)|from-MNI", re.I)


@dataclass(frozen=True)
class Transform:
    """A registration whose header has been checked.

    Attributes
    ----------
    paths : tuple of Path
        The file, then the affine that ANTs wrote beside a warp.
    reference : Grid, optional
        The template's grid, where the file holds or needs one.
    target : Grid, optional
        The grid of an inverse warp, which moves points last and so lies in the subject's space.
    inverse : bool
        Whether the affine is inverted: as beside ANTs's inverse warp, or to try a matrix the other way.
    """

    kind: str
    paths: tuple[Path, ...] = field(repr=False)
    reference: Grid | None = None
    target: Grid | None = None
    inverse: bool = False

    @property
    def is_affine(self) -> bool:
        return self.kind in (FLIRT, ITK_AFFINE, MRTRIX)

    @property
    def lacks_reference(self) -> bool:
        return self.reference is None and self.kind in (FLIRT, FNIRT_FIELD, FNIRT_COEFFICIENTS)


def open_transform(path: Path, template: Grid | None) -> Transform:
    """Tell what ``path`` is. FSL's matrices and coefficients need the grid of their ``template``."""
    if _FROM_TEMPLATE.search(path.name) and "inv" not in path.name.lower():
        raise InputError(
            f"{path} resamples the template into the subject, by its name. Give the opposite transform, "
            "such as diff2standard_warp or from-ACPC_to-MNI…_xfm.h5: points travel opposite to images."
        )
    if path.name.endswith((".nii", ".nii.gz")):
        return _open_field(path, template)
    if path.suffix == ".h5":
        grids = itk.composite_grids(path)
        return Transform(ITK_COMPOSITE, (path,), grids[0], None if grids[0] else grids[-1])
    with reading(path, "a transform"), path.open("rb") as file:
        start = file.read(64)
    if b"\0" in start or start.startswith(b"#Insight"):
        itk.affine_map(path)
        return Transform(ITK_AFFINE, (path,))
    _matrix(path)
    if start.startswith((b"# command_history", b"# centre", b"#centre")):
        return Transform(MRTRIX, (path,))
    return Transform(FLIRT, (path,), template)


def _open_field(path: Path, template: Grid | None) -> Transform:
    with reading(path, "a warp"):
        header: Any = nib.load(path).header
    intent, shape = int(header["intent_code"]), header.get_data_shape()
    if intent in _OTHER_BASES:
        raise InputError(
            f"{path} holds quadratic or DCT coefficients (intent {intent}). Turn it into a field with "
            "fnirtfileutils --withaff."
        )
    if intent in _TOPUP or shape[3:] not in ((3,), (1, 3)):
        raise InputError(
            f"{path} (shape {shape}, intent {intent}) is no FNIRT or ANTs warp. Give the transform that "
            "resamples the subject into the template, such as diff2standard_warp."
        )
    if intent == _CUBIC:
        return Transform(FNIRT_COEFFICIENTS, (path,), fsl.spline_reference(header, template))
    if len(shape) == 4 and not header["sform_code"] and not header["qform_code"]:
        # convertwarp wrote no position before FSL 6.0.5.
        fitting = [grid for grid in (template, fsl.MNI152_2MM) if grid and grid.shape == shape[:3]]
        return Transform(FNIRT_FIELD, (path,), fitting[0] if fitting else None)
    image = open_image(path)
    if len(shape) == 4:
        if image.description.startswith("MRtrix") and not intent:
            raise InputError(f"{path} is a warp from MRtrix, which is not read. Give a FNIRT or ANTs warp.")
        return Transform(FNIRT_FIELD, (path,), image.grid)
    match = _ANTS_WARP.fullmatch(path.name)
    if match and (affine := path.with_name(f"{match[1]}0GenericAffine.mat")).is_file():
        itk.affine_map(affine)
        if match[2]:
            return Transform(ITK_FIELD, (path, affine), target=image.grid, inverse=True)
        return Transform(ITK_FIELD, (path, affine), image.grid)
    return Transform(ITK_FIELD, (path,), image.grid)


def load_transform(transform: Transform, scan: Grid) -> PointMap:
    """The map into the subject whose registered image lay on ``scan``."""
    path, kind, inverse = transform.paths[0], transform.kind, transform.inverse
    with reading(path, f"a transform ({kind})"):
        if kind == MRTRIX:
            return partial(apply_affine, _matrix(path, inverse))
        if kind == ITK_AFFINE:
            return itk.affine_map(path, inverse)
        if kind == ITK_COMPOSITE:
            return itk.composite_map(path)
        if kind == ITK_FIELD:
            steps = [itk.field_map(path), *(itk.affine_map(each, inverse) for each in transform.paths[1:])]
            return chain(steps[::-1] if inverse else steps)
        assert transform.reference is not None
        if kind == FLIRT:
            return fsl.matrix_map(_matrix(path, inverse), scan, transform.reference)
        return (fsl.field_map if kind == FNIRT_FIELD else fsl.spline_map)(path, scan, transform.reference)


def _matrix(path: Path, inverse: bool = False) -> np.ndarray:
    matrix = read_numbers(path, "a 4×4 transform")
    if not (
        matrix.shape == (4, 4)
        and np.isfinite(matrix).all()
        and np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4)
        and np.linalg.matrix_rank(matrix[:3, :3]) == 3
    ):
        raise InputError(
            f"{path} ({matrix.shape[0]}×{matrix.shape[1]} numbers) is no invertible 4×4 affine. "
            "Give the file that flirt -omat wrote."
        )
    return np.linalg.inv(matrix) if inverse else matrix
