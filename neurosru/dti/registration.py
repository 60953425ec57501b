"""Registering each subject's tube of tissue to the cohort's mean tube, without any label.

Along the tract a subject has an offset and a scale. Across it, the centreline may move smoothly: a map that
was thresholded or blurred has its middle elsewhere, and the tissue around it shows by how much. Where the
tissue has no landmark, the first guess stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array

from neurosru.dti.tube import KNOT_SPACING, RADIUS, Tube, spline_basis
from neurosru.geometry.tensors import from_components

_SCHEDULE = ((2.0, 3), (1.0, 5))
"""The mean tube's resolution in kernel widths, and the rounds at it. Coarse rounds reach farther."""

_OFFSET_SD, _SCALE_SD, _SHIFT_SD = 0.05, 0.04, 1.0
"""How wrong a first guess may be: as shares of the tract's length, and across it in kernel widths."""

_TILT_SD = 0.1
"""Radians. The long axis of a curved tract turns by about this much when an end is lost."""

_PATCH = 3.0
"""In kernel widths. Subjects differ in patches of about this size, which each count as one observation."""

_MIN_SD = 0.01
"""Of a log diffusivity. Differences under this come from the voxel grids."""

_OUTLIER_SDS = 2.0
"""A voxel this far from the mean tube counts half."""

_DOUBT = 2.0
"""Standard deviations by which a slope must stand out. A lesion's edge in up to 80% of scans does not."""

_MAX_VOXELS = 2500
"""Of one tube. More would fall into the same patches."""


@dataclass(frozen=True)
class Match:
    """How one scan's tube lies in the cohort's.

    Attributes
    ----------
    origin, scale : float
        The cohort's position ``x`` lies at ``origin + scale * x`` along the scan's tract.
    tilt : (3,) ndarray
        Added to the normal of the cross-sections, which were turned by a guess at the head's pose.
    shifts : (knots, 2) ndarray
        A spline, over the whole tube, from the middle of the scan's map to the cohort's centreline.
    """

    origin: float
    scale: float
    tilt: np.ndarray = field(default_factory=lambda: np.zeros(3))
    shifts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))


@dataclass(frozen=True)
class _Places:
    """Voxels of a tube, with what moves them: ``levers`` for the tilt, and the shifts' splines."""

    coordinates: np.ndarray
    levers: np.ndarray
    basis: np.ndarray

    def moved(self, match: Match) -> np.ndarray:
        """Tilted and shifted, in the scan's own millimetres."""
        return self.coordinates + np.column_stack([self.levers @ match.tilt, -self.basis @ match.shifts])

    def in_cohort(self, match: Match) -> np.ndarray:
        return (self.moved(match) - [match.origin, 0, 0]) / match.scale


@dataclass(frozen=True)
class _Sample:
    """The usable voxels of a tube: the logs of their axial and radial diffusivity, and shares of a patch."""

    places: _Places
    values: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _Lattice:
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
class _MeanTube:
    """On a lattice: the cohort's values, their spread and slopes, and the slopes that all scans share."""

    lattice: _Lattice
    values: np.ndarray
    spread: np.ndarray
    slopes: np.ndarray
    landmarks: np.ndarray


def register(tubes: Sequence[Tube], guesses: Sequence[Match], width: float, length: float) -> list[Match]:
    """Refine ``guesses``, whose origins lie mid-tract. ``width`` is the kernel's, ``length`` the tract's."""
    samples = [_sample(tube, width) for tube in tubes]
    guesses = [
        replace(guess, shifts=np.zeros((each.places.basis.shape[1], 2)))
        for guess, each in zip(guesses, samples, strict=True)
    ]
    matches = list(guesses)
    active = [k for k, each in enumerate(samples) if len(each.values)]
    for resolution, rounds in _SCHEDULE if len(active) > 1 else ():
        for _ in range(rounds):
            mean = _mean_tube([samples[k] for k in active], [matches[k] for k in active], resolution * width)
            for k in active:
                matches[k] = _improved(matches[k], guesses[k], samples[k], mean, width, length)
    return matches


def moved_coordinates(tube: Tube, match: Match, width: float) -> np.ndarray:
    """Each voxel's position along the scan's tract, and across it from the cohort's centreline."""
    return _places(tube, width, slice(None)).moved(match)


def _places(tube: Tube, width: float, rows: np.ndarray | slice) -> _Places:
    coordinates, points = tube.coordinates.astype(float), tube.points.astype(float)
    along = coordinates[:, 0]
    if not len(along):
        return _Places(coordinates, points, np.empty((0, 1)))
    # What a tilt shares with the offset and the scale is left to them.
    straight = np.column_stack([np.ones(len(along)), along])
    levers = points - straight @ np.linalg.lstsq(straight, points)[0]
    basis = spline_basis(along[rows], along.min() - width, along.max() + width, KNOT_SPACING * width)
    return _Places(coordinates[rows], levers[rows], basis)


def _sample(tube: Tube, width: float) -> _Sample:
    usable = np.flatnonzero(tube.tissue.usable)
    rows = usable
    if len(usable) > _MAX_VOXELS:
        ordered = usable[np.argsort(tube.coordinates[usable, 0], kind="stable")]
        rows = ordered[np.random.default_rng(0).permutation(len(usable))[:_MAX_VOXELS]]
    eigenvalues = np.exp(np.linalg.eigvalsh(from_components(tube.tissue.logs[rows])))
    values = np.log(np.stack([eigenvalues[:, 2], eigenvalues[:, :2].mean(axis=1)], axis=1))
    volume = np.pi * (RADIUS * width) ** 2 * (np.ptp(tube.coordinates[:, 0]) if len(usable) else 0)
    patches = volume / (_PATCH * width) ** 3 * len(usable) / max(len(tube.points), 1)
    weights = tube.tissue_share[rows] * patches / max(len(rows), 1)
    return _Sample(_places(tube, width, rows), values, weights)


def _mean_tube(samples: list[_Sample], matches: list[Match], step: float) -> _MeanTube:
    points = [s.places.in_cohort(match) for s, match in zip(samples, matches, strict=True)]
    low = np.floor(np.min([each.min(axis=0) for each in points], axis=0) / step)
    high = np.ceil(np.max([each.max(axis=0) for each in points], axis=0) / step)
    lattice = _Lattice(low * step, step, tuple((high - low + 2).astype(int)))
    maps = [lattice.interpolation(each) for each in points]
    weights = sum(s.weights @ to_points for s, to_points in zip(samples, maps, strict=True))
    values = np.zeros((len(weights), 2))
    for blur in (0.7, 0.3, 0.3):
        sums = 0
        for s, to_points in zip(samples, maps, strict=True):
            residuals = _levelled(s.values - to_points @ values, s.weights)
            sums = sums + to_points.T @ (s.weights[:, None] * np.hstack([residuals, residuals**2]))
        values = values + lattice.average(sums[:, :2], weights, blur)
    spread = np.sqrt(lattice.average(sums[:, 2:], weights, 1.0) + _MIN_SD**2)
    slopes = lattice.slopes(values)
    landmarks = np.sign(slopes) * (np.abs(slopes) - _DOUBT * np.abs(lattice.slopes(spread))).clip(0)
    return _MeanTube(lattice, values, spread, slopes, landmarks)


def _levelled(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Without their means: a tract that is more diffusive all over lies no differently."""
    return residuals - weights @ residuals / weights.sum()


def _improved(
    match: Match, guess: Match, sample: _Sample, mean: _MeanTube, width: float, length: float
) -> Match:
    """One Gauss-Newton step, in which only the slopes that all scans share may pull."""
    points = sample.places.in_cohort(match)
    to_points = mean.lattice.interpolation(points)
    spread = to_points @ mean.spread
    residuals = _levelled(sample.values - to_points @ mean.values, sample.weights)
    weights = sample.weights[:, None] / (spread**2 + (residuals / _OUTLIER_SDS) ** 2)

    def effects(slopes: np.ndarray) -> np.ndarray:
        """``(voxels * 2, parameters)``: how the residuals change with each parameter, and with two levels."""
        at = (to_points @ slopes.reshape(-1, 6)).reshape(-1, 2, 3) / match.scale
        across = (sample.places.basis[:, None, :, None] * at[:, :, None, 1:]).reshape(len(at), 2, -1)
        levels = np.broadcast_to(np.eye(2), (len(at), 2, 2))
        columns = [
            at[..., :1],
            at[..., :1] * points[:, None, :1],
            -at[..., :1] * sample.places.levers[:, None],
            across,
            levels,
        ]
        return np.concatenate(columns, axis=-1).reshape(2 * len(at), -1)

    errors = np.r_[
        match.origin - guess.origin, match.scale - guess.scale, match.tilt, match.shifts.ravel(), 0, 0
    ]
    sds = np.r_[
        _OFFSET_SD * length, _SCALE_SD * guess.scale, [_TILT_SD] * 3, [_SHIFT_SD * width] * match.shifts.size
    ]
    prior = np.r_[sds**-2.0, 1e-6, 1e-6]
    pulls = effects(mean.landmarks).T * weights.ravel()
    step = np.linalg.solve(
        pulls @ effects(mean.slopes) + np.diag(prior), -pulls @ residuals.ravel() - prior * errors
    )
    step = step[:-2].clip(-sds, sds)
    return Match(
        match.origin + step[0],
        match.scale + step[1],
        match.tilt + step[2:5],
        match.shifts + step[5:].reshape(-1, 2),
    )
