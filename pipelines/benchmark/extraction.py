"""Extraction from one image of the paper's size, beside the time to read its files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.streamlines import Tractogram

import neurosru
from pipelines.benchmark.timing import Setting, in_new_process, table, timed

_DIRECTIONS = 64
_SIDES = {"LM1": -22, "RM1": 22}
_BRAIN_MM = np.array([70, 88, 64])
_RADIUS_MM = 8
"""This gives tracts of about 3,000 voxels, as SMATT's M1 tracts have."""
_STREAMLINE_POINTS = 200


@dataclass(frozen=True)
class Route:
    """One way to give the tracts: the end of their files' names, and any transform."""

    suffix: str
    transform: str | None = None

    def tracts(self, folder: Path) -> dict[str, Path]:
        return {name: folder / f"{name}{self.suffix}" for name in _SIDES}


_ROUTES = {
    "Masks": Route(".nii.gz"),
    "Masks, through an ANTs warp": Route(".nii.gz", "composed.nii.gz"),
    "Streamlines": Route(".tck"),
}


def section(setting: Setting) -> str:
    shape, voxel_mm, streamlines = setting.size(((112, 112, 60), 2.0, 20_000), ((40, 40, 32), 4.0, 200))
    _write_subject(setting.scratch, shape, voxel_mm, streamlines)
    rows, repeats = [], setting.size(3, 1)
    for name, route in _ROUTES.items():
        cost = in_new_process(partial(_prepare, setting.scratch, route), repeats)
        reading = timed(partial(_read, setting.scratch, route), repeats)
        rows.append((name, cost.cpu_seconds, reading.cpu_seconds, cost.peak_mb))
    size = "×".join(map(str, (*shape, _DIRECTIONS + 1)))
    return f"""Two tracts from one subject's {size} .nii.gz, on one core and with no cache, beside
nibabel only reading the same files. A tract has {streamlines:,} streamlines of {_STREAMLINE_POINTS} points.

{table(["Tracts", "`extract`, CPU seconds", "nibabel, CPU seconds", "Peak MB of `extract`"], rows)}
"""


def _prepare(folder: Path, route: Route) -> Callable[[], object]:
    extract = partial(neurosru.extract, folder / "manifest.tsv", route.tracts(folder))
    if route.transform:
        return partial(extract, transform=folder / route.transform, tract_space="template")
    return extract


def _read(folder: Path, route: Route) -> None:
    """nibabel's quickest: the voxels as they are stored."""
    paths = [folder / "dwi.nii.gz", *route.tracts(folder).values()]
    for path in [*paths, folder / route.transform] if route.transform else paths:
        if path.suffix == ".tck":
            nib.streamlines.load(path)
        else:
            np.asarray(nib.Nifti1Image.from_filename(path).dataobj)


def _write_subject(folder: Path, shape: tuple[int, ...], voxel_mm: float, streamlines: int) -> None:
    """A noisy head with two upright tracts."""
    rng, axes = np.random.default_rng(0), np.diag([-voxel_mm, voxel_mm, voxel_mm])
    affine = from_matvec(axes, axes @ (1 - np.array(shape)) / 2)
    points = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    brain, fibres = np.linalg.norm(points / _BRAIN_MM, axis=-1) < 1, np.zeros(shape, bool)
    for name, x in _SIDES.items():
        tract = brain & (np.linalg.norm(points[..., :2] - [x, 0], axis=-1) < _RADIUS_MM)
        nib.save(nib.Nifti1Image(tract.astype(np.uint8), affine), folder / f"{name}.nii.gz")
        fibres |= tract
        lines = np.empty((streamlines, _STREAMLINE_POINTS, 3), np.float32)
        lines[..., :2] = rng.normal([x, 0], _RADIUS_MM / 3, (streamlines, 1, 2))
        lines[..., 2] = np.linspace(-0.8, 0.8, _STREAMLINE_POINTS) * _BRAIN_MM[2]
        nib.streamlines.save(Tractogram(lines, affine_to_rasmm=np.eye(4)), folder / f"{name}.tck")

    warp = nib.Nifti1Image(np.sin(points[..., None, ::-1] / 20).astype(np.float32), affine)
    warp.header.set_intent("vector")
    nib.save(warp, folder / "composed.nii.gz")

    bvals, bvecs = np.repeat([0, 1000], [1, _DIRECTIONS]), rng.standard_normal((_DIRECTIONS + 1, 3))
    bvecs /= np.linalg.norm(bvecs, axis=1, keepdims=True)
    signal = np.empty((*shape, len(bvals)), np.int16, order="F")
    for volume, (b, z) in enumerate(zip(bvals, bvecs[:, 2], strict=True)):
        clean = 1000 * brain * np.exp(-b * np.where(fibres, 4e-4 + 12e-4 * z**2, 8e-4))
        noise = 30 * rng.standard_normal((2, *shape), np.float32)
        signal[..., volume] = np.hypot(clean + noise[0], noise[1])
    nib.save(nib.Nifti1Image(signal, affine), folder / "dwi.nii.gz")
    np.savetxt(folder / "dwi.bval", bvals)
    np.savetxt(folder / "dwi.bvec", bvecs)
    (folder / "manifest.tsv").write_text("subject\tdwi\none\tdwi.nii.gz\n")
