"""A small synthetic imaging cohort: patients have a lesion in the left motor tract and none in the right."""

import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from neurosru.extraction.options import Inputs
from neurosru.files import write_bytes, write_text

GROUP_SIZE = 12
LESION_CENTRE = 0.4
"""As a share of the way from the tract's inferior end."""

_SEED = 0
_SHAPE = (42, 46, 42)
_VOXEL_MM = 3.0
_BRAIN_RADII_MM = (55, 61, 56)
_BOTTOM_MM, _TOP_MM = -44, 40
_TRACT_RADIUS_MM = 6.5
_SIDES = {"LM1": -1, "RM1": 1}
_DIRECTIONS, _B, _SNR = 24, 1000, 30


def write_demo_cohort(folder: Path) -> tuple[Path, Inputs]:
    """Write diffusion images, gradient tables and visit-count maps; return the manifest and the inputs."""
    folder = folder.absolute()
    rng = np.random.default_rng(_SEED)
    rows = ["subject\tgroup\tage\tdwi\tbval\tbvec"]
    for number in range(2 * GROUP_SIZE):
        subject, group = f"sub-{number + 1:02}", "patient" if number % 2 == 0 else "control"
        files = "\t".join(f"{subject}/dwi.{extension}" for extension in ("nii.gz", "bval", "bvec"))
        rows.append(f"{subject}\t{group}\t{rng.integers(52, 78)}\t{files}")
        _write_subject(folder / subject, rng, lesioned=group == "patient")
    write_text(folder / "manifest.tsv", "\n".join(rows) + "\n")
    tracts = {name: str(folder / "{subject}" / f"{name}.nii.gz") for name in _SIDES}
    return folder / "manifest.tsv", Inputs(tract=tracts)


def _write_subject(folder: Path, rng: np.random.Generator, *, lesioned: bool) -> None:
    """One head, of its own size and pose, on a radiological grid."""
    edges = np.diag([-_VOXEL_MM, _VOXEL_MM, _VOXEL_MM])
    affine = from_matvec(edges, -edges @ (np.array(_SHAPE) - 1) / 2)
    pose = Rotation.from_rotvec(rng.normal(0, 4, 3), degrees=True).as_matrix()
    world = apply_affine(affine, np.moveaxis(np.indices(_SHAPE), 0, -1))
    head = (world - rng.normal(0, 1.5, 3)) @ pose / rng.normal(1, 0.025)
    depth = 1 - np.linalg.norm(head / _BRAIN_RADII_MM, axis=-1)
    brain = depth > 0

    points = head[brain]
    ventricles = np.linalg.norm((np.abs(points - [0, 4, 10]) - [6, 0, 0]) / [4, 20, 7], axis=1) < 1
    tissue = [ventricles, depth[brain] < 0.14]
    unweighted = np.select(tissue, [1800.0, 1250.0], 1000.0)
    tensors = np.select(tissue, [3e-3, 9e-4], 7.5e-4)[:, None, None] * np.eye(3)
    for name, side in _SIDES.items():
        share, fibres, visits = _tract(points, side, rng, lesioned=lesioned and name == "LM1")
        tensors += share[:, None, None] * (fibres - tensors)
        counts = np.zeros(_SHAPE, np.int16)
        counts[brain] = visits
        _write_image(folder / f"{name}.nii.gz", counts, affine)

    bvecs = np.vstack([np.zeros((2, 3)), _hemisphere(_DIRECTIONS)])
    bvals = np.repeat([0, _B], [2, _DIRECTIONS])
    in_head = bvecs @ edges / _VOXEL_MM @ pose
    products = (in_head[:, :, None] * in_head[:, None]).reshape(-1, 9)
    clean = unweighted[:, None] * np.exp(-bvals * (tensors.reshape(-1, 9) @ products.T))
    noise = rng.standard_normal((2, *clean.shape), np.float32) * (1000 / _SNR)
    signal = np.zeros((*_SHAPE, len(bvals)), np.int16)
    signal[brain] = np.hypot(clean + noise[0], noise[1]).round()
    _write_image(folder / "dwi.nii.gz", signal, affine)
    write_text(folder / "dwi.bval", " ".join(map(str, bvals)) + "\n")
    write_text(folder / "dwi.bvec", "".join(" ".join(f"{v:.6f}" for v in row) + "\n" for row in bvecs.T))


def _tract(
    points: np.ndarray, side: int, rng: np.random.Generator, *, lesioned: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At points of the head: the tract's share of the tissue, its tensor, and its visit count."""
    length = _TOP_MM - _BOTTOM_MM
    along = (points[:, 2] - _BOTTOM_MM) / length
    centre = np.stack([side * (9 + 10 * along + 9 * along**2), -4 + 5 * np.sin(np.pi * along)], axis=1)
    tangent = np.stack(
        [side * (10 + 18 * along), 5 * np.pi * np.cos(np.pi * along), np.full_like(along, length)], axis=1
    )
    tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
    distance = np.linalg.norm(points[:, :2] - centre, axis=1) / _TRACT_RADIUS_MM

    def variation(size: float) -> np.ndarray:
        """A factor of this subject's own: part even along the tract, part local."""
        local = gaussian_filter1d(rng.standard_normal(60), 3, mode="wrap") * 3.3
        return np.exp(size * (rng.standard_normal() + np.interp(along, np.linspace(0, 1, 60), local)))

    axial = (1.35e-3 + 0.3e-3 * np.exp(-(((along - 0.3) / 0.25) ** 2))) * variation(0.025)
    radial = (0.38e-3 + 0.2e-3 * along**2) * variation(0.04)
    if lesioned:
        lesion = rng.normal(1, 0.2) * np.exp(-(((along - LESION_CENTRE) / 0.09) ** 2))
        axial, radial = axial * (1 - 0.06 * lesion), radial * (1 + 0.4 * lesion)
    minor = np.cross(tangent, [0, 1, 0])
    tensors = (
        radial[:, None, None] * (1.1 * np.eye(3) - 0.2 * minor[:, :, None] * minor[:, None])
        + (axial - 1.1 * radial)[:, None, None] * tangent[:, :, None] * tangent[:, None]
    )
    tracked = (np.abs(along - 0.5) < 0.5) & (distance < 1)
    return np.clip(4 * (1.3 - distance), 0, 1), tensors, rng.poisson(400 * np.exp(-3 * distance**2) * tracked)


def _hemisphere(count: int) -> np.ndarray:
    """Evenly spread unit vectors, on a Fibonacci spiral."""
    z = (np.arange(count) + 0.5) / count
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=1)


def _write_image(path: Path, voxels: np.ndarray, affine: np.ndarray) -> None:
    image = nib.Nifti1Image(voxels, affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    write_bytes(path, gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
