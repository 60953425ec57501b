"""Extraction from one image of the paper's size, beside the time to read it.

``python -m pipelines.benchmark_extraction``. It needs Linux, which tells a process's peak memory.
"""

import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from neurosru.extraction.cohort import extract

SHAPE = (112, 112, 60)
DIRECTIONS = 64
_SIDES = {"LM1": -22, "RM1": 22}
_REPEATS = 5


def measure() -> dict[str, float]:
    """The best of five ``read_seconds`` and ``extraction_seconds``, and the extraction's ``peak_mb``.

    Reading is nibabel's quickest: the int16 voxels, unconverted. Extraction is all of ``extract`` for one
    subject and two tracts, with no cache. Each runs in a new process; imports are not timed.
    """
    with tempfile.TemporaryDirectory() as name:
        _write_subject(Path(name))
        results = []
        for task in (_read, _extract):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                results.append(pool.submit(_timed, task, Path(name)).result())
    (reading, _), (extraction, peak) = results
    return {"read_seconds": reading, "extraction_seconds": extraction, "peak_mb": peak}


def _write_subject(folder: Path) -> None:
    """A noisy head with two upright tracts of about 3,000 voxels each, as SMATT's M1 tracts have."""
    rng = np.random.default_rng(0)
    affine = from_matvec(np.diag([-2.0, 2, 2]), [111.3, -111.3, -59.3])
    points = apply_affine(affine, np.moveaxis(np.indices(SHAPE), 0, -1))
    brain = np.linalg.norm(points / [70, 88, 64], axis=-1) < 1
    fibres = np.zeros(SHAPE, bool)
    for name, x in _SIDES.items():
        tract = brain & (np.linalg.norm(points[..., :2] - [x, 0], axis=-1) < 8)
        nib.save(nib.Nifti1Image(tract.astype(np.uint8), affine), folder / f"{name}.nii.gz")
        fibres |= tract
    bvals, bvecs = np.repeat([0, 1000], [1, DIRECTIONS]), rng.standard_normal((DIRECTIONS + 1, 3))
    bvecs /= np.linalg.norm(bvecs, axis=1, keepdims=True)
    signal = np.empty((*SHAPE, len(bvals)), np.int16, order="F")
    for volume, (b, z) in enumerate(zip(bvals, bvecs[:, 2], strict=True)):
        clean = 1000 * brain * np.exp(-b * np.where(fibres, 4e-4 + 12e-4 * z**2, 8e-4))
        noise = 30 * rng.standard_normal((2, *SHAPE), np.float32)
        signal[..., volume] = np.hypot(clean + noise[0], noise[1])
    nib.save(nib.Nifti1Image(signal, affine), folder / "dwi.nii.gz")
    np.savetxt(folder / "dwi.bval", bvals)
    np.savetxt(folder / "dwi.bvec", bvecs)
    (folder / "manifest.tsv").write_text("subject\tdwi\none\tdwi.nii.gz\n")


def _read(folder: Path) -> object:
    return np.asarray(nib.Nifti1Image.from_filename(folder / "dwi.nii.gz").dataobj)


def _extract(folder: Path) -> object:
    return extract(folder / "manifest.tsv", {name: folder / f"{name}.nii.gz" for name in _SIDES})


def _timed(task: Callable[[Path], object], folder: Path) -> tuple[float, float]:
    """CPU seconds, which other work on the machine changes least, and this process's peak MB."""
    seconds = []
    for _ in range(_REPEATS):
        start = time.process_time()
        task(folder)
        seconds.append(time.process_time() - start)
    # getrusage would count the parent's memory too.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return min(seconds), int(kilobytes) * 1024 / 1e6


if __name__ == "__main__":
    for label, value in measure().items():
        print(f"{label}\t{value:.2f}")
