"""What a sample of the whole brain's tissue says of a diffusion image: its runs and its noise."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import chdtri

from neurosru.dti.fit import N_COEFFICIENTS, fitted_signal
from neurosru.dti.scheme import Scheme
from neurosru.errors import InputError

_TISSUE_VOXELS = 1000
"""A median over this many is known to about 1%."""

_TISSUE_SHARE = 0.4
"""Of the brightest weighted signal. Air and CSF are both darker than this; grey and white matter are not."""

_BRIGHTEST = 0.99
"""The quantile that stands for the brightest tissue. Spikes and fat lie above it."""

_RUN_STEP = 0.03
"""Neighbouring references of one run seldom differ in brightness by this share, drift included."""

_FAULTY_STEP = 0.1
"""Motion can darken one reference by less than this, and the fit averages it with the others."""

_UNEVENNESS_ERROR = 0.005
"""The volumes of a sound scan are about this much brighter or darker than their tensors predict."""

_SAME_REFERENCE_B = 20
"""s/mm^2. References this close in b differ in brightness by half of ``_RUN_STEP`` at most."""


@dataclass(frozen=True)
class Runs:
    """The acquisitions that were joined into one image, each with a gain of its own.

    Attributes
    ----------
    numbers : (volumes,) ndarray of int
        The run of each of a scheme's volumes.
    references : (volumes,) ndarray of bool
        The volumes that show their run's gain.
    used : (volumes,) ndarray of bool
        False for a run without weighted volumes, which says nothing of the tensor.
    """

    numbers: np.ndarray
    references: np.ndarray
    used: np.ndarray

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def levelled(self, signal: np.ndarray) -> np.ndarray:
        """The used volumes of ``(voxels, volumes)`` signal, each run divided by its own references."""
        if self.count == 1:
            return signal
        members = self.references[:, None] & (self.numbers[:, None] == np.arange(self.count))
        levels = signal @ (members / members.sum(axis=0))
        return (signal / np.where(levels > 0, levels, np.nan)[:, self.numbers])[:, self.used]


def tissue_sample(signal: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Rows of ``(voxels, volumes)`` signal that are tissue. The voxels cover the field of view evenly."""
    signal = np.nan_to_num(signal.astype(float), posinf=0, neginf=0)
    weighted = signal[:, ~scheme.is_reference].mean(axis=1)
    bright = weighted > _TISSUE_SHARE * np.quantile(weighted, _BRIGHTEST)
    tissue = signal[bright & (signal[:, scheme.is_reference] > 0).all(axis=1)]
    return tissue[:: len(tissue) // _TISSUE_VOXELS + 1]


def find_runs(tissue: np.ndarray, scheme: Scheme, source: Path) -> Runs:
    """A run begins where the references step in brightness, and the weighted volumes with them.

    ``source`` names the image in errors.
    """
    references = scheme.bvals <= scheme.bvals.min() + _SAME_REFERENCE_B
    places = np.flatnonzero(references)
    steps = np.median(np.diff(np.log(tissue[:, places]), axis=1), axis=0) if len(tissue) else 0 * places[1:]
    run_of_reference = np.concatenate([[0], np.cumsum(np.abs(steps) > _RUN_STEP)])
    # Runs open with their references if the image does, and otherwise close with them.
    opening = scheme.volumes[places[0]] == 0
    own = np.cumsum(references) - (1 if opening else references)
    numbers = run_of_reference[own.clip(0, len(places) - 1)]
    runs = Runs(numbers, references, np.isin(numbers, numbers[~scheme.is_reference]))
    if runs.count == 1:
        return runs
    unevenness = _unevenness(runs.levelled(tissue), scheme.subset(runs.used))
    if unevenness < min(_unevenness(tissue, scheme) + _UNEVENNESS_ERROR, _RUN_STEP):
        return runs
    largest = np.abs(steps).argmax()
    if abs(steps[largest]) < _FAULTY_STEP:
        return Runs(np.zeros_like(numbers), references, np.ones_like(references))
    first, second = scheme.volumes[places[largest : largest + 2]] + 1
    raise InputError(
        f"{source}: the unweighted volume {second} is {np.exp(steps[largest]):.2f} times as bright as "
        f"volume {first}, and the weighted volumes do not step with them. If runs were joined, scale them "
        "to one brightness or put each run's unweighted volumes at its start. If a volume is faulty, "
        "remove it."
    )


def relative_noise(tissue: np.ndarray, scheme: Scheme) -> float:
    """The fit's residual standard deviation over the unweighted signal, in the median voxel of tissue.

    A lesion changes its own voxels' signal, but not the median of the brain's. NaN where a fit leaves no
    residuals.
    """
    freedom = len(scheme.bvals) - N_COEFFICIENTS
    squares = ((tissue - fitted_signal(tissue, scheme)) ** 2).sum(axis=1)
    relative = squares / tissue[:, scheme.is_reference].mean(axis=1) ** 2
    if freedom < 1 or np.isnan(relative).all():
        return np.nan
    # Dividing by the median of chi-squared, not its mean, keeps the number of volumes out of the result.
    return float(np.sqrt(np.nanmedian(relative) / chdtri(freedom, 0.5)))


def _unevenness(tissue: np.ndarray, scheme: Scheme) -> float:
    """By what share whole weighted volumes are brighter or darker than their tensors predict."""
    ratios = (tissue / fitted_signal(tissue, scheme))[:, ~scheme.is_reference]
    ratios = ratios[np.isfinite(ratios).all(axis=1)]
    return float(np.median(ratios, axis=0).std()) if len(ratios) else 0.0
