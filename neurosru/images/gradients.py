"""Gradient tables: FSL's bval and bvec, and MRtrix's four-column table."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurosru.errors import InputError
from neurosru.images.grid import Convention
from neurosru.images.volumes import reading

MAX_TEXT_BYTES = 2**20
"""Room for a table of over ten thousand volumes."""

MAX_B = 100_000
"""s/mm^2. Above any scanner's, and far below a b-value in s/m^2."""

_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?(e[-+]?\d+)?|nan", re.IGNORECASE)


@dataclass(frozen=True)
class Gradients:
    """A table as it was written.

    Attributes
    ----------
    bvals : (volumes,) ndarray
        s/mm^2.
    bvecs : (volumes, 3) ndarray
        Of any length; zero where the file has none.
    convention : {"fsl", "world"}
        The axes that a file of this layout uses.
    """

    bvals: np.ndarray
    bvecs: np.ndarray
    convention: Convention


def read_numbers(path: Path, kind: str) -> np.ndarray:
    """The 2-D array in a small text file, whose numbers are parted by blanks, commas or semicolons."""
    with reading(path, kind):
        if (size := path.stat().st_size) > MAX_TEXT_BYTES:
            raise InputError(f"{path} has {size:,} bytes, too many for {kind}. Check the path.")
        text = path.read_text("utf-8-sig").replace(";", " ")
        comma = "." if all(map(_WITH_DECIMAL_COMMA.fullmatch, text.split())) else " "
        numbers = np.loadtxt(text.replace(",", comma).splitlines(), ndmin=2)
    if not numbers.size:
        raise InputError(f"{path} is empty, but should be {kind}. Copy it again.")
    return numbers


def read_gradients(bval: Path | None, bvec: Path) -> Gradients:
    """Read 3×N or N×3 directions with their b-values, or a table of rows x y z b, which needs no ``bval``."""
    table = read_numbers(bvec, "a table of gradient directions")
    if table.shape[1] in (4, 5) and len(table) > 3:
        # TractoR's .dirs is FSL's bvec with the b-values appended.
        return from_scheme(table, bvec, "fsl" if bvec.suffix == ".dirs" else "world")
    if 3 not in table.shape:
        raise InputError(
            f"{bvec} holds {table.shape[0]}×{table.shape[1]} numbers, but directions are 3×N or N×3. "
            "Check that bval and bvec are not swapped."
        )
    if bval is None:
        raise InputError(f"No b-values were found for {bvec}. Give them in a bval column or with `bval`.")
    bvals = read_numbers(bval, "a list of b-values")
    if 1 not in bvals.shape:
        raise InputError(
            f"{bval} holds {bvals.shape[0]}×{bvals.shape[1]} numbers, but b-values are one row or column. "
            "Check that bval and bvec are not swapped."
        )
    bvecs = table.T if len(table) == 3 else table
    if bvals.size != len(bvecs):
        raise InputError(
            f"{bval} has {bvals.size} b-values, but {bvec} has {len(bvecs)} directions. "
            "Use the pair that was written with the image."
        )
    return from_scheme(np.column_stack([bvecs, bvals.ravel()]), bval, "fsl")


def from_scheme(scheme: np.ndarray, source: Path, convention: Convention = "world") -> Gradients:
    """The table whose rows are x, y, z and b. Like MRtrix, it ignores any further columns."""
    if scheme.shape[1] < 4:
        raise InputError(
            f"{source} has {scheme.shape[1]} numbers for each volume, but x, y, z and b are four. Give the "
            "table with `bval` and `bvec`."
        )
    bvals, bvecs = scheme[:, 3], scheme[:, :3]
    bad = np.flatnonzero(~np.isfinite(bvals) | (bvals < 0) | (bvals > MAX_B))
    if len(bad):
        raise InputError(
            f"{source} gives volume {bad[0] + 1} the b-value {bvals[bad[0]]:g}. Give b-values in s/mm²."
        )
    return Gradients(bvals, np.where(np.isfinite(bvecs).all(axis=1, keepdims=True), bvecs, 0), convention)
