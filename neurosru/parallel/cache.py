"""Finished tasks on disk, from which a run resumes."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from neurosru.files import DAMAGED, Arrays, content_key, file_hash, read_arrays
from neurosru.version import versions

# Those that read images or compute, beyond NumPy and SciPy, which `versions` always gives.
_LIBRARIES = ("dipy", "fslpy", "h5py", "nibabel", "numba", "trx-python")


@cache
def source_hash() -> str:
    """A hash of the package's own code."""
    return content_key(*map(file_hash, sorted(Path(__file__).parents[1].rglob("*.py"))))


def cache_paths(folder: Path, keys: Sequence[str]) -> list[Path]:
    """A file for each key, so named that no result outlives the code and libraries that computed it."""
    software = content_key(source_hash(), versions(*_LIBRARIES))
    return [folder / f"{content_key(key, software)}.npz" for key in keys]


def read_cached(paths: Sequence[Path]) -> dict[int, Arrays]:
    """The results that are there and whole, by their index."""
    found = {}
    for index, path in enumerate(paths):
        try:
            found[index] = read_arrays(path)
        except DAMAGED:
            continue
    return found
