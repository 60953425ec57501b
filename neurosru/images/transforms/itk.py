"""The linear and composite files of ANTs and other ITK programs, which are in LPS millimetres."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.spatial.transform import Rotation

from neurosru.errors import InputError
from neurosru.images.grid import Grid
from neurosru.images.transforms.pointmaps import PointMap, chain, displacing
from neurosru.images.volumes import reading

TO_RAS = np.array([-1, -1, 1], np.float32)

_FIELD = "DisplacementFieldTransform"
_MATRIX_TYPES = ("AffineTransform", "MatrixOffsetTransformBase", "Rigid3DTransform")
_TEXT_ENTRY = re.compile(r"^Transform:\s*(\S+)\s+Parameters:(.*)\s+FixedParameters:(.*)", re.MULTILINE)


@dataclass(frozen=True)
class _Entry:
    """One transform of a file. ``name`` is ITK's, such as Euler3DTransform_double_3_3."""

    name: str
    parameters: Any
    fixed: np.ndarray

    @property
    def type(self) -> str:
        return self.name.partition("_")[0]


def is_linear_file(path: Path) -> bool:
    """Whether the file starts as ITK's text or MATLAB files do, and not as a plain matrix."""
    with reading(path, "a transform"), path.open("rb") as file:
        start = file.read(64)
    return b"\0" in start or start.startswith((b"#Insight", b"MATLAB"))


def read_affine(path: Path) -> np.ndarray:
    """The 4×4 matrix in RAS millimetres of a binary or text file, which may hold several transforms."""
    with reading(path, "an ANTs affine"):
        entries = _text_entries(path) or _matlab_entries(path)
        matrix = np.eye(4)
        for entry in entries:
            matrix = matrix @ _matrix(entry, path)
        return matrix


def composite_map(path: Path) -> PointMap:
    with _composite_entries(path) as entries:
        return chain([_entry_map(entry, path) for entry in entries])


def composite_grids(path: Path) -> list[Grid | None]:
    """The grid of each field in an .h5 file, or None for a linear entry, in the order they move points."""
    with _composite_entries(path) as entries:
        for entry in entries:
            if entry.type != _FIELD:
                _matrix(entry, path)
        return [_field_grid(entry.fixed) if entry.type == _FIELD else None for entry in entries]


def _text_entries(path: Path) -> list[_Entry]:
    return [
        _Entry(name, np.array(parameters.split(), float), np.array(fixed.split(), float))
        for name, parameters, fixed in _TEXT_ENTRY.findall(path.read_text("latin-1"))
    ]


def _matlab_entries(path: Path) -> list[_Entry]:
    try:
        arrays = loadmat(path)
    except MatReadError as error:
        raise ValueError(error) from None
    if "fixed" not in arrays:
        raise InputError(
            f"{path} is a MATLAB file, but no transform of ITK's. For SPM's normalisation, give the "
            "deformation field (y_….nii)."
        )
    fixed = arrays.pop("fixed").ravel()
    return [_Entry(name, values.ravel(), fixed) for name, values in arrays.items() if "Transform" in name]


@contextmanager
def _composite_entries(path: Path) -> Iterator[list[_Entry]]:
    """In the order they move points, which is last to first. Parameters are read only when used."""
    import h5py

    with reading(path, "an ANTs composite transform"), h5py.File(path) as file:
        group, entries = file["TransformGroup"], []
        for number in sorted(group, key=int, reverse=True):
            # ITK long wrote "Tranform" in some of these names.
            parts = {re.sub("^Trans?form", "", name): part for name, part in group[number].items()}
            name = parts["Type"][0].decode()
            if not name.startswith("Composite"):
                entries.append(_Entry(name, parts["Parameters"], parts["FixedParameters"][()]))
        if not entries:
            raise ValueError("it holds no transform")
        yield entries


def _entry_map(entry: _Entry, path: Path) -> PointMap:
    if entry.type != _FIELD:
        return partial(apply_affine, _matrix(entry, path))
    grid = _field_grid(entry.fixed)
    shifts = entry.parameters.astype(np.float32)[()].reshape(*grid.shape[::-1], 3)
    shifts *= TO_RAS
    return displacing(grid, shifts.transpose(2, 1, 0, 3))


def _field_grid(fixed: np.ndarray) -> Grid:
    shape, origin, spacing, directions = np.split(fixed, [3, 6, 9])
    edges = TO_RAS[:, None] * directions.reshape(3, 3) * spacing
    return Grid(tuple(map(int, shape)), from_matvec(edges, TO_RAS * origin))


def _matrix(entry: _Entry, path: Path) -> np.ndarray:
    """ITK moves a point p to M(p - c) + c + t, where the fixed parameters start with the centre c."""
    linear, shift = _linear_and_shift(entry, path)
    centre = entry.fixed[:3] if len(entry.fixed) else np.zeros(3)
    matrix = from_matvec(TO_RAS[:, None] * linear * TO_RAS, TO_RAS * (centre + shift - linear @ centre))
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(linear) < 3:
        raise InputError(f"{path} holds no invertible transform. Run the registration again.")
    return matrix


def _linear_and_shift(entry: _Entry, path: Path) -> tuple[np.ndarray, np.ndarray]:
    values = np.asarray(entry.parameters, float)
    kind = entry.type if entry.name.endswith("_3_3") else None
    if kind in _MATRIX_TYPES:
        return values[:9].reshape(3, 3), values[9:]
    if kind == "TranslationTransform":
        return np.eye(3), values
    if kind == "Euler3DTransform":
        # The angles are about x, y and z. A fourth fixed parameter of 1 changes the order of turning.
        if entry.fixed[3:].any():
            return Rotation.from_euler("ZYX", values[[2, 1, 0]]).as_matrix(), values[3:]
        return Rotation.from_euler("ZXY", values[[2, 0, 1]]).as_matrix(), values[3:]
    if kind in ("VersorRigid3DTransform", "Similarity3DTransform"):
        real_part = np.sqrt(max(1 - values[:3] @ values[:3], 0))
        scale = values[6] if kind == "Similarity3DTransform" else 1
        return scale * Rotation.from_quat([*values[:3], real_part]).as_matrix(), values[3:6]
    raise InputError(
        f"{path} holds a {entry.name}, which is not read. Write it as one field with "
        "antsApplyTransforms -o [field.nii.gz,1]."
    )
