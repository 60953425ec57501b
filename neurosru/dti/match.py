"""How one scan's tube lies in the cohort's, and one step towards a better match."""

from dataclasses import dataclass, field

import numpy as np

from neurosru.dti.mean_tube import MeanTube, Observed
from neurosru.dti.tube import KNOT_SPACING, RADIUS, Tube, spline_basis
from neurosru.geometry.batched import eigenvalues
from neurosru.geometry.tensors import from_components

_SHIFT_SD = 1.0
"""How far the middle of a map may lie from the cohort's centreline, in kernel widths."""

_SWELL_TO_KNOT = 2.0
"""A spline is smoother than its coefficients, and a tract's share of its tube swells more than the rest."""

_LEVEL_SD = 1.0
"""So wide that a tract which is more diffusive all over is never moved to where the others are, too."""

_PATCH = 2.5
"""In kernel widths. Subjects differ in patches of about this size, which each count as one observation."""

_OUTLIER_SDS = 2.0
"""A voxel this far from the mean tube counts half."""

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
        Added to the normal of the cross-sections, to turn them with the head.
    levels : (2,) ndarray
        What is added to the logs of axial and radial diffusivity all over, which says nothing of place.
    shifts : (knots, 2) ndarray
        A spline, over the whole tube, from the middle of the scan's map to the cohort's centreline.
    """

    origin: float
    scale: float
    tilt: np.ndarray = field(default_factory=lambda: np.zeros(3))
    levels: np.ndarray = field(default_factory=lambda: np.zeros(2))
    shifts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))

    @property
    def vector(self) -> np.ndarray:
        return np.concatenate([[self.origin, self.scale], self.tilt, self.levels, self.shifts.ravel()])

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> "Match":
        return cls(vector[0], vector[1], vector[2:5], vector[5:7], vector[7:].reshape(-1, 2))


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
class TubeSample:
    """The usable voxels of a tube: the logs of their axial and radial diffusivity, and shares of a patch."""

    places: _Places
    values: np.ndarray
    weights: np.ndarray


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


def sample_tube(tube: Tube, width: float) -> TubeSample:
    usable = np.flatnonzero(tube.tissue.usable)
    rows = usable
    if len(usable) > _MAX_VOXELS:
        ordered = usable[np.argsort(tube.coordinates[usable, 0], kind="stable")]
        rows = ordered[np.random.default_rng(0).permutation(len(usable))[:_MAX_VOXELS]]
    rising = np.exp(eigenvalues(from_components(tube.tissue.logs[rows])))
    values = np.log(np.stack([rising[:, 2], rising[:, :2].mean(axis=1)], axis=1))
    volume = np.pi * (RADIUS * width) ** 2 * (np.ptp(tube.coordinates[:, 0]) if len(usable) else 0)
    patches = volume / (_PATCH * width) ** 3 * len(usable) / max(len(tube.points), 1)
    weights = tube.tissue_share[rows] * patches / max(len(rows), 1)
    return TubeSample(_places(tube, width, rows), values, weights)


def observed(sample: TubeSample, match: Match) -> Observed:
    return Observed(sample.places.in_cohort(match), sample.values - match.levels, sample.weights)


def improved(
    match: Match, guess: Match, sample: TubeSample, mean: MeanTube, sds: np.ndarray, width: float
) -> tuple[Match, np.ndarray]:
    """One Gauss-Newton step, in which only landmarks pull.

    ``sds`` say how wrong the guess's origin, scale and tilt may be, and their variances are returned too.
    A scan's diffusivity also swells and ebbs along its tract, as the cohort's does. That is fitted, as a
    spline, so that it does not pass for a displacement.
    """
    voxels, basis = observed(sample, match), sample.places.basis
    to_points = mean.lattice.interpolation(voxels.points)
    residuals = voxels.values - to_points @ mean.values
    patches = voxels.weights * (to_points @ mean.full)
    weights = patches[:, None] / ((to_points @ mean.spread) ** 2 + (residuals / _OUTLIER_SDS) ** 2)
    arms = np.column_stack([np.ones(len(basis)), voxels.points[:, 0], -sample.places.levers])
    levels = np.broadcast_to(-np.eye(2), (len(basis), 2, 2))
    swell = _SWELL_TO_KNOT * basis.T @ (to_points @ mean.swell) / basis.sum(axis=0).clip(1e-30)[:, None]
    swells = (basis[:, None, :, None] * swell * np.eye(2)[:, None]).reshape(len(basis), 2, -1)

    def effects(slopes: np.ndarray) -> np.ndarray:
        """``(voxels * 2, parameters)``: how the residuals change with ``Match.vector``, then the swells."""
        at = (to_points @ slopes.reshape(-1, 6)).reshape(-1, 2, 3) / match.scale
        across = (basis[:, None, :, None] * at[:, :, None, 1:]).reshape(len(at), 2, -1)
        columns = [at[..., :1] * arms[:, None], levels, across, swells]
        return np.concatenate(columns, axis=-1).reshape(2 * len(at), -1)

    doubts = np.r_[sds, [_LEVEL_SD] * 2, [_SHIFT_SD * width] * match.shifts.size, np.ones(swell.size)]
    errors = np.r_[match.vector - guess.vector, np.zeros(swell.size)]
    pulls = effects(mean.landmarks).T * weights.ravel()
    covariance = np.linalg.inv(pulls @ effects(mean.slopes) + np.diag(doubts**-2.0))
    step = (-covariance @ (pulls @ residuals.ravel() + errors / doubts**2))[: -swell.size]
    step /= max(1, np.abs(step / doubts[: len(step)]).max() / 2)
    return Match.from_vector(match.vector + step), covariance.diagonal()[: len(sds)]
