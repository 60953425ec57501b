"""Tensor images as dtifit, MRtrix, ANTs and DIPY write them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.tensors import COMPONENTS, LOWER_TRIANGLE_ORDER, from_components, to_components
from neurosru.images.grid import Convention
from neurosru.images.volumes import Image, open_image

_MRTRIX = ("xx", "yy", "zz", "xy", "xz", "yz")
_ORDERS = {"fsl": COMPONENTS, "mrtrix": _MRTRIX, "dipy": LOWER_TRIANGLE_ORDER, "ants": LOWER_TRIANGLE_ORDER}
_CONVENTIONS: dict[str, Convention] = {"fsl": "fsl", "mrtrix": "world", "dipy": "fsl", "ants": "voxel"}
_SYMMETRIC_MATRIX = 1005
"""NIfTI's intent code."""

_FSL_DESCRIPTION = re.compile(r"FSL|\d+\.\d+")
"""FSL's programs sign an image with their name or, in later releases, with a version number alone."""

_EIGEN_NAME = re.compile(r"(.*)[LV][123](\.nii(?:\.gz)?)")
_SAMPLE = 20_000
"""Voxels. Enough to know a share to 1%."""

_NEARLY_AS_DEFINITE = 0.8
"""A wrong order leaves under a quarter as many voxels positive definite as the right one, in a brain."""


@dataclass(frozen=True)
class TensorVolume:
    """Tensors in the file's own unit and axes.

    Attributes
    ----------
    components : (x, y, z, 6) ndarray
    order : tuple of str
    format : str
        One of fsl, mrtrix, ants and dipy.
    """

    components: np.ndarray
    order: tuple[str, ...]
    format: str

    @property
    def convention(self) -> Convention:
        return _CONVENTIONS[self.format]


def open_tensors(path: Path) -> tuple[Image, ...]:
    """The header of a six-component image, or of dtifit's L1, L2, L3, V1, V2 and V3 given any one."""
    image = open_image(path)
    images = (image,)
    if image.n_volumes != 6:
        match = _EIGEN_NAME.fullmatch(path.name)
        if not match:
            raise InputError(
                f"{path} has {image.n_volumes} volume(s), but a tensor image has 6. Give the tensor file, "
                "or dtifit's L1 image; a diffusion image belongs under dwi."
            )
        return _open_eigensystem([path.with_name(f"{match[1]}{k}{n}{match[2]}") for k in "LV" for n in "123"])
    image.require_orthogonal()
    return images


def _open_eigensystem(paths: list[Path]) -> tuple[Image, ...]:
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(
            f"{paths[0].parent} lacks {', '.join(missing)}. A tensor needs all of dtifit's L1-3 and V1-3."
        )
    images = tuple(map(open_image, paths))
    for image, volumes in zip(images, (1, 1, 1, 3, 3, 3), strict=True):
        grid = images[0].grid
        if image.n_volumes != volumes or not image.grid.coincides(grid):
            raise InputError(
                f"{image.path} has the shape {image.shape}, but should have {volumes} volume(s) on the grid "
                f"of {paths[0].name} ({grid.size}). Use the files of one dtifit run."
            )
    images[0].require_orthogonal()
    return images


def read_tensors(images: tuple[Image, ...], declared: str = "auto") -> TensorVolume:
    """Read what ``open_tensors`` opened.

    The component order must be one that both the header (or ``declared``) and the share of positive
    definite voxels support.
    """
    if len(images) == 6:
        components = np.zeros((*images[0].grid.shape, 6), np.float32)
        rows, columns = to_components(np.indices((3, 3)))
        for values, vectors in zip(images[:3], images[3:], strict=True):
            vector = vectors.read()
            components += values.read() * vector[..., rows] * vector[..., columns]
        return TensorVolume(components, COMPONENTS, "fsl" if declared == "auto" else declared)

    image = images[0]
    components = image.read()
    formats = [declared] if declared != "auto" else _supported_formats(image)
    candidates = [(name, _ORDERS[name]) for name in formats]
    if declared == "dipy" and image.intent != _SYMMETRIC_MATRIX:
        candidates.insert(0, ("dipy", COMPONENTS))
    shares = _definite_shares(components)
    best = max(shares, key=shares.__getitem__)
    for name, order in candidates:
        if shares[order] >= _NEARLY_AS_DEFINITE * shares[best]:
            return TensorVolume(components, order, name)
    name, order = candidates[0]
    fitting = " or ".join(f'`tensor_format="{each}"`' for each in _ORDERS if _ORDERS[each] == best)
    raise InputError(
        f"{image.path}: in {name}'s component order ({' '.join(order)}), which "
        f"{'its header suggests' if declared == 'auto' else '`tensor_format` sets'}, {shares[order]:.0%} "
        f"of its voxels are positive definite; in the order {' '.join(best)}, {shares[best]:.0%} are. Give "
        f"the file as it was first written, or {fitting} if it has that program's axes too."
    )


def stated_format(images: tuple[Image, ...], declared: str) -> str | None:
    """The format of what ``open_tensors`` opened, if it is known without reading the voxels."""
    if declared != "auto":
        return declared
    formats = ["fsl"] if len(images) == 6 else _supported_formats(images[0])
    return formats[0] if len(formats) == 1 else None


def _supported_formats(image: Image) -> list[str]:
    """The formats that the header allows, the likeliest first."""
    if image.intent == _SYMMETRIC_MATRIX or len(image.shape) == 5:
        # DIPY records the matrix size and ITK does not.
        return ["dipy" if image.intent_parameter == 3 else "ants"]
    if image.description.startswith("MRtrix"):
        return ["mrtrix"]
    return ["fsl"] if _FSL_DESCRIPTION.match(image.description) else ["fsl", "mrtrix", "dipy"]


def _definite_shares(components: np.ndarray) -> dict[tuple[str, ...], float]:
    """For each known order, the share of the image's non-zero voxels that are positive definite."""
    voxels = components[components.any(axis=-1) & np.isfinite(components).all(axis=-1)]
    sample = voxels[:: len(voxels) // _SAMPLE + 1]
    return {
        order: np.count_nonzero(np.linalg.eigvalsh(from_components(sample, order))[:, 0] > 0)
        / max(len(sample), 1)
        for order in (COMPONENTS, _MRTRIX, LOWER_TRIANGLE_ORDER)
    }
