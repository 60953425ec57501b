"""ANTs writes one registration as several files. Finding those that belong to the one a user names."""

import os
import re
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from neurosru.errors import InputError
from neurosru.images.grid import Grid
from neurosru.images.transforms import itk
from neurosru.text import series

_LINEAR = ("GenericAffine", "DerivedInitialMovingTranslation", "Translation", "Rigid", "Similarity", "Affine")
_WARP = re.compile(r"(?P<prefix>.*?)(?P<inverse>Inverse)?Warp\.nii(\.gz)?")
_STAGE = re.compile(
    rf"(?P<prefix>.*)(?P<number>[1-9])(?P<ending>(Inverse)?Warp\.nii(\.gz)?|({'|'.join(_LINEAR)})\.mat)"
)
_BARE_MM = 8
"""SyN does not move the faces of its grid. An affine that is composed with it usually moves them farther."""

_NEGLIGIBLE_VOXELS = 0.1


def is_inverse_warp(path: Path) -> bool:
    match = _WARP.fullmatch(path.name)
    return bool(match and match["inverse"])


def earlier_stages(path: Path) -> list[Path]:
    """The files beside ``path`` that ANTs's names make its earlier stages, the first stage first."""
    if match := _WARP.fullmatch(path.name):
        # Before antsRegistration, a warp and its affine had no numbers.
        unnumbered = [path.with_name(f"{match['prefix']}Affine{suffix}") for suffix in (".txt", ".mat")]
        if found := [each for each in unnumbered if each.is_file()]:
            return found[:1]
    if not (match := _STAGE.fullmatch(path.name)):
        return []
    linear = [f"{name}.mat" for name in _LINEAR]
    warp = "InverseWarp" if is_inverse_warp(path) else "Warp"

    def files(number: int, endings: list[str]) -> list[Path]:
        paths = [path.with_name(f"{match['prefix']}{number}{ending}") for ending in endings]
        return [each for each in paths if each.is_file()]

    # sub-10Affine.mat is another subject's file, not a stage of sub-11Affine.mat.
    first = files(0, [ending for ending in linear if ending != match["ending"]])
    if not first:
        return []
    later = [files(k, [*linear, f"{warp}.nii.gz", f"{warp}.nii"]) for k in range(1, int(match["number"]))]
    for number, stage in enumerate([first, *later]):
        if len(stage) != 1:
            held = series(each.name for each in stage) or "no file"
            raise InputError(
                f"{path} is stage {match['number']} of an ANTs registration, and for stage {number} its "
                f"folder holds {held}. List all its files in `transform`, in antsApplyTransforms's order."
            )
    return [stage[0] for stage in [first, *later]]


def require_whole(path: Path, grid: Grid, shifts: np.ndarray) -> None:
    """Refuse a field that was given alone, if it looks like a warp without its affine."""
    faces = np.ones(grid.shape, bool)
    faces[1:-1, 1:-1, 1:-1] = False
    points, moves = grid.to_world(np.argwhere(faces)), shifts[faces]
    size = _rms(moves)
    if size > _BARE_MM:
        return
    affines = _affines_beside(path)
    negligible = _NEGLIGIBLE_VOXELS * grid.zooms.min()
    if not affines and size < negligible and _STAGE.fullmatch(path.name):
        raise InputError(
            f"{path} is a later stage of an ANTs registration, by its number, and the affine of stage 0 "
            "is not beside it. List both in `transform`, the warp first."
        )
    both_ways = [each for matrix in affines.values() for each in (matrix, np.linalg.inv(matrix))]
    # A composed field moves the faces as its affine does, and a bare one leaves them nearer to rest.
    if affines and all(_rms(points + moves - apply_affine(m, points)) > size + negligible for m in both_ways):
        raise InputError(
            f"{path} may be a whole registration, or a warp that needs the affine beside it, "
            f"{series(each.name for each in affines)}. If it needs that, list both in `transform`, the "
            "warp first. If it is whole, give it from a folder without that file."
        )


def _affines_beside(path: Path) -> dict[Path, np.ndarray]:
    """The ITK affines in the folder whose names start most like that of ``path``."""

    def likeness(other: Path) -> int:
        return len(os.path.commonprefix([path.name, other.name]))

    others = [each for each in path.parent.iterdir() if each.suffix in (".mat", ".txt", ".tfm")]
    affines: dict[Path, np.ndarray] = {}
    for other in sorted(sorted(others), key=likeness, reverse=True):
        if affines and likeness(other) < likeness(next(iter(affines))):
            break
        try:
            if itk.is_linear_file(other):
                affines[other] = itk.read_affine(other)
        except InputError:
            continue
    return affines


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.sum(vectors**2, axis=-1))))
