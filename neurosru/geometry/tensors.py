"""Diffusion tensors: their six components, their scalar measures and their unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.batched import eigenvalues
from neurosru.text import listing

COMPONENTS = ("xx", "xy", "xz", "yy", "yz", "zz")
LOWER_TRIANGLE_ORDER = ("xx", "xy", "yy", "xz", "yz", "zz")
DIFFUSIVITIES = ("md", "ad", "rd")
MEASURES = ("fa", *DIFFUSIVITIES)

TISSUE_DIFFUSIVITY = 7e-4
"""In mm²/s. Units differ by factors of 1000, and no tissue is 30 times off this."""

_UNIT_GAP = 30
"""A ratio between the diffusivities of two sets of scans, with nobody between, that no tissue explains."""

_UNIT_NAMES = {-2: "m²/s", -1: "10⁻³ m²/s", 0: "mm²/s", 1: "µm²/ms", 2: "µm²/s"}


class Unit(NamedTuple):
    """A unit of diffusivity. Dividing by ``per_mm2_s`` converts from it to mm²/s."""

    name: str
    per_mm2_s: float


def _indices(order: tuple[str, ...]) -> tuple[list[int], list[int]]:
    return ["xyz".index(name[0]) for name in order], ["xyz".index(name[1]) for name in order]


def from_components(components: np.ndarray, order: tuple[str, ...] = COMPONENTS) -> np.ndarray:
    """``(..., 6)`` in the given order to symmetric ``(..., 3, 3)``."""
    rows, columns = _indices(order)
    tensors = np.empty((*components.shape[:-1], 3, 3))
    tensors[..., rows, columns] = tensors[..., columns, rows] = components
    return tensors


def to_components(tensors: np.ndarray, order: tuple[str, ...] = COMPONENTS) -> np.ndarray:
    """Symmetric ``(..., 3, 3)`` to ``(..., 6)`` in the given order."""
    rows, columns = _indices(order)
    return tensors[..., rows, columns]


def scalar_measures(tensors: np.ndarray) -> np.ndarray:
    """FA, MD, AD and RD of ``(..., 3, 3)`` tensors as ``(..., 4)``, in the tensors' unit. NaN stays NaN."""
    missing = np.isnan(tensors[..., 0, 0])
    values = eigenvalues(np.where(missing[..., None, None], 0, tensors) if missing.any() else tensors)
    values[missing] = np.nan
    return eigenvalue_measures(values)


def named_measures(tensors: np.ndarray) -> dict[str, np.ndarray]:
    """`scalar_measures`, by name."""
    return dict(zip(MEASURES, np.moveaxis(scalar_measures(tensors), -1, 0), strict=True))


def eigenvalue_measures(values: np.ndarray) -> np.ndarray:
    """FA, MD, AD and RD from ascending eigenvalues ``(..., 3)``."""
    md = values.mean(axis=-1)
    relative = values / md[..., None]
    fa = np.sqrt(1.5 * ((relative - 1) ** 2).sum(axis=-1) / (relative**2).sum(axis=-1))
    return np.stack([fa, md, values[..., 2], values[..., :2].mean(axis=-1)], axis=-1)


def diffusivity_unit(md: float) -> Unit:
    """The unit in which ``md`` is a diffusivity of tissue."""
    power = round(np.log10(md / TISSUE_DIFFUSIVITY) / 3)
    return Unit(_UNIT_NAMES.get(power, f"units of {1000.0**-power:g} mm²/s"), 1000.0**power)


def check_one_unit(
    md: np.ndarray, names: Sequence[str] | np.ndarray, source: str = "", measure: str = "Mean diffusivity"
) -> None:
    """Refuse scans whose typical diffusivities ``md``, in any unit, fall into sets that are a unit apart.

    A scan may come several times, as for several tracts. One whose ``md`` is NaN is not judged.
    """
    md = np.asarray(md, dtype=float)
    ascending = np.sort(md[md > 0])
    bounds = ascending[1:][ascending[1:] > _UNIT_GAP * ascending[:-1]]
    if not len(bounds):
        return
    sets = []
    for low, high in zip([ascending[0], *bounds], [*bounds, np.inf], strict=True):
        members = (md >= low) & (md < high)
        typical = float(np.median(md[members]))
        who = listing(dict.fromkeys(np.array(names, dtype=object)[members]), 20)
        sets.append(f"about {typical:.2g} ({diffusivity_unit(typical).name}) for {who}")
    where = f"{source}: " if source else ""
    raise InputError(f"{where}{measure} is {'; but '.join(sets)}. Convert all of them to one unit.")
