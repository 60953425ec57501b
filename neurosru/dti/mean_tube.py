"""A cohort's mean tissue around a tract, and the landmarks in it that every subject has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, minimum_filter1d
from scipy.sparse import csr_array

_BLURS = (0.7, 0.3, 0.3)
"""In lattice steps. The first pass fills the lattice, and the others restore what averaging blurred."""

_MIN_SD = 0.03
"""Of a log diffusivity. Two scans of one head differ by more, and voxel grids alone by a third of it."""

_DOUBT = 2.0
"""Standard deviations by which a slope must stand out. A lesion's edge in up to 80% of scans does not."""

_MIN_CONTRAST = 0.15
"""In standard deviations a step. Noise alone gives slopes up to this."""

_MIN_COVER = 0.6
"""Of the typical weight of a cross-section. Where tubes end, the mean changes with who is in it."""


@dataclass(frozen=True)
class Observed:
    """One scan's voxels: ``(n, 3)`` points in the cohort's tube, ``(n, k)`` values and ``(n,)`` weights."""

    points: np.ndarray
    values: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Lattice:
    """Points ``step`` mm apart in the cohort's tube, from ``corner``."""

    corner: np.ndarray
    step: float
    shape: tuple[int, ...]

    def interpolation(self, points: np.ndarray) -> csr_array:
        """The ``(points, lattice)`` trilinear weights."""
        at = ((points - self.corner) / self.step).clip(0, np.array(self.shape) - 1 - 1e-6)
        low = at.astype(int)
        x, y, z = (np.stack([1 - share, share], axis=1) for share in (at - low).T)
        weights = x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]
        strides = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])
        columns = (low @ strides)[:, None] + strides @ np.indices((2, 2, 2)).reshape(3, 8)
        rows = np.arange(0, columns.size + 1, 8)
        return csr_array((weights.ravel(), columns.ravel(), rows), (len(points), int(np.prod(self.shape))))

    def average(self, sums: np.ndarray, weights: np.ndarray, blur: float) -> np.ndarray:
        """``(lattice, k)`` sums over their ``(lattice,)`` weights, after blurring both by ``blur`` steps."""
        stacked = np.column_stack([sums, weights]).reshape(*self.shape, -1)
        blurred = gaussian_filter(stacked, blur, mode="constant", radius=2, axes=(0, 1, 2)).reshape(
            len(sums), -1
        )
        return blurred[:, :-1] / np.maximum(blurred[:, -1:], 1e-30)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Of ``(lattice, k)`` values, as ``(lattice, k, 3)``."""
        slopes = np.gradient(values.reshape(*self.shape, -1), self.step, axis=(0, 1, 2))
        return np.stack(slopes, axis=-1).reshape(*values.shape, 3)


@dataclass(frozen=True)
class MeanTube:
    """A cohort's tissue, with a row for each point of ``lattice``.

    Attributes
    ----------
    values, spread : (lattice, k) ndarray
        The mean, and the standard deviation about it.
    slopes, landmarks : (lattice, k, 3) ndarray
        The mean's gradient, and the part of it that the scans share. The edge of a lesion is a slope in some
        scans only. Were it a landmark, the others would slide away from it.
    full : (lattice,) ndarray of bool
        Where enough tubes reach for the mean to be trusted.
    swell : (lattice, k) ndarray
        The standard deviation, between scans, of the whole cross-section's mean.
    """

    lattice: Lattice
    values: np.ndarray
    spread: np.ndarray
    slopes: np.ndarray
    landmarks: np.ndarray
    full: np.ndarray
    swell: np.ndarray


def mean_tube(scans: Sequence[Observed], step: float) -> MeanTube:
    """On a lattice of ``step`` mm."""
    low = np.floor(np.min([each.points.min(axis=0) for each in scans], axis=0) / step)
    high = np.ceil(np.max([each.points.max(axis=0) for each in scans], axis=0) / step)
    lattice = Lattice(low * step, step, tuple((high - low + 2).astype(int)))
    to_points = lattice.interpolation(np.concatenate([each.points for each in scans]))
    observed = np.concatenate([each.values for each in scans])
    weights = np.concatenate([each.weights for each in scans])[:, None]
    cover = (to_points.T @ weights)[:, 0]
    values, residuals = np.zeros((len(cover), observed.shape[1])), observed
    for blur in _BLURS:
        values = values + lattice.average(to_points.T @ (weights * residuals), cover, blur)
        residuals = observed - to_points @ values
    spread = np.sqrt(lattice.average(to_points.T @ (weights * residuals**2), cover, 1.0) + _MIN_SD**2)

    slopes = lattice.slopes(values)
    doubt = _DOUBT * np.abs(lattice.slopes(spread)) + _MIN_CONTRAST * spread[..., None] / step
    # Taken from a blurred mean, landmarks do not follow the staircase of a voxel grid.
    broad = lattice.slopes(lattice.average(values * cover[:, None], cover, 1.0))
    shared = broad * (1 - (doubt / np.maximum(np.abs(broad), doubt)) ** 2)
    sections = cover.reshape(lattice.shape[0], -1).sum(axis=1)
    full = minimum_filter1d(sections, 3, mode="constant") > _MIN_COVER * np.median(sections)
    swell = _swell(scans, residuals, lattice)
    across = len(cover) // len(full)
    return MeanTube(
        lattice, values, spread, slopes, shared, full.repeat(across), swell.repeat(across, axis=0)
    )


def _swell(scans: Sequence[Observed], residuals: np.ndarray, lattice: Lattice) -> np.ndarray:
    """``(sections, k)``, from the residuals of all the scans' voxels."""
    count = lattice.shape[0]
    squares, totals = np.zeros((count, residuals.shape[1])), np.zeros((count, 1))
    for scan, own in zip(
        scans, np.split(residuals, np.cumsum([len(each.weights) for each in scans])[:-1]), strict=True
    ):
        sections = np.rint((scan.points[:, 0] - lattice.corner[0]) / lattice.step).astype(int)
        weights = np.bincount(sections, scan.weights, count)[:, None]
        sums = np.stack([np.bincount(sections, scan.weights * column, count) for column in own.T], axis=1)
        squares += sums**2 / weights.clip(1e-30)
        totals += weights
    return np.sqrt(squares / totals.clip(1e-30))
