"""Tensors from the columns of a tractometry table, and their unit."""

from collections.abc import Iterable

import numpy as np

from neurosru.geometry.tensors import COMPONENTS, LOWER_TRIANGLE_ORDER, eigenvalue_measures, from_components
from neurosru.tables.subjects import find_column

Columns = dict[str, np.ndarray]

TENSOR = tuple(f"d{name}" for name in COMPONENTS)
LOWER_TRIANGLE = tuple(f"lt{index}" for index in range(6))

UNITS = {-2: "m²/s", 0: "mm²/s", 1: "µm²/ms", 2: "µm²/s"}
"""By the power of 1000 that separates them from mm²/s."""

TYPICAL_MD = 8e-4


def value_columns(headers: Iterable[str]) -> dict[str, str]:
    """Our name and the table's header of each column that tensors can be built from; empty if too few."""
    headers = list(headers)
    for prefix in ("", "dti_", "dki_", "fwdti_"):  # one model's measures are never mixed with another's
        names = (*TENSOR, *LOWER_TRIANGLE, "fa", "md", "ad", "rd", "cl")
        found = {name: header for name in names if (header := find_column(headers, [prefix + name]))}
        for complete in (TENSOR, LOWER_TRIANGLE):
            if found.keys() >= set(complete):
                return {name: found[name] for name in complete}
        if found.keys() >= {"ad", "rd"} or found.keys() >= {"fa", "md"}:
            return {name: found[name] for name in names[-5:] if name in found}
    return {}


def stack_tensors(columns: Columns) -> np.ndarray:
    """``(rows, 3, 3)`` from six component columns."""
    if TENSOR[0] in columns:
        return from_components(np.stack([columns[name] for name in TENSOR], axis=-1))
    return from_components(
        np.stack([columns[name] for name in LOWER_TRIANGLE], axis=-1), LOWER_TRIANGLE_ORDER
    )


def rebuild_eigenvalues(columns: Columns) -> tuple[np.ndarray, str]:
    """Ascending eigenvalues ``(rows, 3)``, NaN where not all are positive, and a note on their origin.

    One formula serves the whole table, so that it cannot differ between groups: the most faithful one that
    loses next to no rows.
    """
    if LOWER_TRIANGLE[0] in columns:
        tensors = stack_tensors(columns)
        finite = np.isfinite(tensors).all(axis=(1, 2), keepdims=True)
        return _positive(np.linalg.eigvalsh(np.where(finite, tensors, 0))), (
            "pyAFQ's lt0 to lt5 are in each image's voxel axes, which the table does not record, so only "
            "their eigenvalues are used and orientation is not tested. If all images are stored with the "
            "same axes, rename these columns dxx, dxy, dyy, dxz, dyz, dzz to test it."
        )
    options = {}
    with np.errstate(all="ignore"):
        if columns.keys() >= {"ad", "rd"}:
            ad, rd, trace = columns["ad"], columns["rd"], 3 * columns.get("md", np.nan)
            ad, rd = np.where(np.isnan(ad), trace - 2 * rd, ad), np.where(np.isnan(rd), (trace - ad) / 2, rd)
            rd = np.where(rd <= ad, rd, np.nan)
            cylinders = _positive(np.stack([rd, rd, ad], axis=-1))
            if "cl" in columns:
                middle = ad - (ad + 2 * rd) * columns["cl"]
                full = _positive(np.sort(np.stack([2 * rd - middle, middle, ad], axis=-1)))
                # Westin's linearity has two definitions; under the other one this formula spoils FA.
                if "fa" not in columns or _fa_error(full, columns) <= _fa_error(cylinders, columns) + 0.005:
                    options["AD, RD and linearity (cl)"] = full
            options["AD and RD, as cylinders"] = cylinders
        if columns.keys() >= {"fa", "md"}:
            fa, md = np.where(columns["fa"] >= 0, columns["fa"], np.nan), columns["md"]
            a = fa / np.sqrt(3 - 2 * fa**2)
            options["FA and MD, as cylinders"] = _positive(md[:, None] * (1 + a[:, None] * [-1, -1, 2]))
    usable = {source: np.isfinite(values[:, 0]).sum() for source, values in options.items()}
    source = next(source for source in options if usable[source] >= 0.99 * max(usable.values()))
    note = f"The table holds scalar measures, so tensors were rebuilt from {source}. They have no orientation"
    if (
        "fa" in columns
        and not source.startswith("FA")
        and np.isfinite(error := _fa_error(options[source], columns))
    ):
        note += f", and their FA differs from the table's by a median of {error:.3f}"
    return options[source], note + "."


def _positive(values: np.ndarray) -> np.ndarray:
    good = np.isfinite(values).all(axis=-1) & (values[:, 0] > 1e-12 * np.abs(values[:, 2]))
    return np.where(good[:, None], values, np.nan)


def _fa_error(values: np.ndarray, columns: Columns) -> float:
    errors = np.abs(eigenvalue_measures(values)[:, 0] - columns["fa"])
    errors = errors[np.isfinite(errors)]
    return float(np.median(errors)) if errors.size else np.inf


def unit_powers(md: np.ndarray) -> np.ndarray:
    """The key in `UNITS` of typical mean diffusivities: tissue is never 30 times off `TYPICAL_MD`."""
    return np.rint(np.log10(md / TYPICAL_MD) / 3).astype(int)
