"""Which volumes of a diffusion image the tensor is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.tensors import to_components
from neurosru.images.gradients import Gradients

MAX_REFERENCE_B = 100
"""Volumes up to this b-value, in s/mm^2, are the unweighted reference."""

MIN_TISSUE_B = 450
"""Shells below this sense perfusion and free water, and are used only where there is no other."""

_SAME_SHELL = 0.06


@dataclass(frozen=True)
class Scheme:
    """Volumes with their b-values (s/mm^2) and unit, or zero, ``(n, 3)`` directions in world RAS+ axes."""

    volumes: np.ndarray
    bvals: np.ndarray
    bvecs: np.ndarray

    @property
    def is_reference(self) -> np.ndarray:
        return self.bvals <= MAX_REFERENCE_B

    @property
    def b(self) -> float:
        return float(np.median(self.bvals[~self.is_reference]))

    def subset(self, chosen: np.ndarray) -> "Scheme":
        return Scheme(self.volumes[chosen], self.bvals[chosen], self.bvecs[chosen])


@dataclass(frozen=True)
class Acquisition:
    """``shells`` holds, by rising b, each shell that determines a tensor, with the reference volumes."""

    shells: tuple[Scheme, ...]
    n_traces: int

    def shell_at(self, b: float) -> Scheme | None:
        return next((shell for shell in self.shells if same_shell(shell.b, b)), None)


def same_shell(first: float, second: float) -> bool:
    return abs(first - second) <= _SAME_SHELL * max(first, second)


def split_shells(gradients: Gradients, axes: np.ndarray, source: Path) -> Acquisition:
    """Sort a table into shells. ``axes`` takes its vectors to world axes; ``source`` names it in errors."""
    lengths = np.linalg.norm(gradients.bvecs, axis=1)
    directed = lengths > 1e-3
    bvecs = np.where(directed[:, None], gradients.bvecs / np.maximum(lengths, 1e-3)[:, None], 0) @ axes.T
    bvals = _unscaled(gradients.bvals, lengths * directed)
    table = Scheme(np.arange(len(bvals)), bvals, bvecs)
    traces = ~table.is_reference & ~directed
    weighted = ~table.is_reference & directed
    if not table.is_reference.any():
        raise InputError(
            f"{source} has no unweighted volume: its lowest b-value is {bvals.min():g}, and a tensor needs "
            f"one of at most {MAX_REFERENCE_B}. Use the series with its b = 0 volumes."
        )
    shells = [
        table.subset(table.is_reference | shell)
        for shell in _shells(bvals, weighted)
        if _independent(bvecs[shell]) == 6
    ]
    if not shells and _independent(bvecs[weighted]) == 6:
        # Schemes that sample a grid in q-space have few directions at each b-value.
        limits = np.unique(bvals[weighted])
        limit = next(each for each in limits if _independent(bvecs[weighted & (bvals <= each)]) == 6)
        shells = [table.subset(~traces & (bvals <= max(limit, 1300)))]
    if not shells:
        hint = " If the b-values are in ms/µm², multiply them by 1000." if 0 < bvals.max() < 20 else ""
        raise InputError(
            f"{source} has {_independent(bvecs[weighted])} independent directions above "
            f"b = {MAX_REFERENCE_B} in {len(bvals)} volumes (highest b-value {bvals.max():g}), but a "
            f"tensor needs 6. Use the whole diffusion series.{hint}"
        )
    return Acquisition(tuple(shells), int(traces.sum()))


def choose_shells(acquisitions: Sequence[Acquisition]) -> list[Scheme]:
    """Each subject's scheme on the lowest shell that all have or, where there is none, on its own lowest."""

    def preferred(shells: Sequence[Scheme]) -> Scheme:
        return next((shell for shell in shells if shell.b >= MIN_TISSUE_B), shells[-1])

    common = [
        shell for shell in acquisitions[0].shells if all(each.shell_at(shell.b) for each in acquisitions)
    ]
    b = preferred(common).b if common else 0
    return [each.shell_at(b) or preferred(each.shells) for each in acquisitions]


def _unscaled(bvals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Some scanners give one b-value for all shells, and shorten the vectors of the lower ones."""
    weighted = (bvals > MAX_REFERENCE_B) & (lengths > 0)
    if not weighted.any() or not same_shell(bvals[weighted].min(), bvals[weighted].max()):
        return bvals
    shortened = weighted & (lengths < 0.95) & (abs(lengths[weighted].max() - 1) < 0.01)
    return np.where(shortened, bvals * lengths**2, bvals)


def _shells(bvals: np.ndarray, weighted: np.ndarray) -> list[np.ndarray]:
    values = np.unique(bvals[weighted])
    gaps = np.diff(values) > np.maximum(60, _SAME_SHELL * values[1:])
    return [weighted & np.isin(bvals, shell) for shell in np.split(values, np.flatnonzero(gaps) + 1)]


def _independent(bvecs: np.ndarray) -> int:
    """How many of a tensor's six components these directions determine, beyond the rounding of a file."""
    products = to_components(bvecs[:, :, None] * bvecs[:, None, :])
    return int(np.linalg.matrix_rank(products, rtol=2e-3)) if len(bvecs) else 0
