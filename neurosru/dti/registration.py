"""Registering each subject's tube of tissue to the cohort's mean tube, without any label.

Along the tract a subject has an offset and a scale. Across it, the centreline may move smoothly: a map that
was thresholded or blurred has its middle elsewhere, and the tissue around it shows by how much. Where the
tissue has no landmark, the first guess stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neurosru.dti.mean_tube import MeanTube, Observed, mean_tube
from neurosru.dti.tube import KNOT_SPACING, RADIUS, Tube, spline_basis
from neurosru.geometry.batched import eigenvalues
from neurosru.geometry.tensors import from_components


class _Stage(NamedTuple):
    """The mean tube's ``resolution`` in kernel widths, and how wrong an offset may be, in tract lengths."""

    resolution: float
    rounds: int
    offset_sd: float


_STAGES = (_Stage(2.0, 4, 0.1), _Stage(1.0, 4, 0.025))
"""The coarse stage reaches far. The fine one sees the voxel grid, which must not draw a tract far."""

_SCALE_SD, _SHIFT_SD = 0.08, 1.0
"""How wrong a guess may be: as a share of the tract's length, and across it in kernel widths."""

_TILT_SD = 0.25
"""Radians. Heads lie up to this far turned from the usual pose."""

_LEVEL_SD = 1.0
"""So wide that a tract which is more diffusive all over is never moved to where the others are, too."""

_PATCH = 3.0
"""In kernel widths. Subjects differ in patches of about this size, which each count as one observation."""

_OUTLIER_SDS = 2.0
"""A voxel this far from the mean tube counts half."""

_MAX_AVERAGED = 200
"""Scans in the mean tube. More would not change it."""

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
class _Sample:
    """The usable voxels of a tube: the logs of their axial and radial diffusivity, and shares of a patch."""

    places: _Places
    values: np.ndarray
    weights: np.ndarray


def register(tubes: Sequence[Tube], guesses: Sequence[Match], width: float, length: float) -> list[Match]:
    """Refine ``guesses``, whose origins lie mid-tract. ``width`` is the kernel's, ``length`` the tract's."""
    samples = [_sample(tube, width) for tube in tubes]
    matches = [
        replace(guess, shifts=np.zeros((each.places.basis.shape[1], 2)))
        for guess, each in zip(guesses, samples, strict=True)
    ]
    active = [k for k, each in enumerate(samples) if len(each.values)]
    if len(active) < 2:
        return matches
    averaged = np.sort(np.random.default_rng(0).permutation(active)[:_MAX_AVERAGED])
    for stage in _STAGES:
        starts = list(matches)
        for _ in range(stage.rounds):
            mean = mean_tube([_observed(samples[k], matches[k]) for k in averaged], stage.resolution * width)
            for k in active:
                sds = _doubts(starts[k], stage.offset_sd * length, width).vector
                matches[k] = _improved(matches[k], starts[k], samples[k], mean, sds)
    return matches


def _doubts(guess: Match, offset: float, width: float) -> Match:
    """How wrong each part of a guess may be, as standard deviations."""
    return Match(
        origin=offset,
        scale=_SCALE_SD,
        tilt=np.full(3, _TILT_SD),
        levels=np.full(2, _LEVEL_SD),
        shifts=np.full_like(guess.shifts, _SHIFT_SD * width),
    )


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
    rising = np.exp(eigenvalues(from_components(tube.tissue.logs[rows])))
    values = np.log(np.stack([rising[:, 2], rising[:, :2].mean(axis=1)], axis=1))
    volume = np.pi * (RADIUS * width) ** 2 * (np.ptp(tube.coordinates[:, 0]) if len(usable) else 0)
    patches = volume / (_PATCH * width) ** 3 * len(usable) / max(len(tube.points), 1)
    weights = tube.tissue_share[rows] * patches / max(len(rows), 1)
    return _Sample(_places(tube, width, rows), values, weights)


def _observed(sample: _Sample, match: Match) -> Observed:
    return Observed(sample.places.in_cohort(match), sample.values - match.levels, sample.weights)


def _improved(match: Match, guess: Match, sample: _Sample, mean: MeanTube, sds: np.ndarray) -> Match:
    """One Gauss-Newton step, in which only landmarks pull. ``sds`` say how wrong ``guess`` may be."""
    voxels = _observed(sample, match)
    to_points = mean.lattice.interpolation(voxels.points)
    residuals = voxels.values - to_points @ mean.values
    patches = voxels.weights * (to_points @ mean.full)
    weights = patches[:, None] / ((to_points @ mean.spread) ** 2 + (residuals / _OUTLIER_SDS) ** 2)
    arms = np.column_stack([np.ones(len(patches)), voxels.points[:, 0], -sample.places.levers])

    def effects(slopes: np.ndarray) -> np.ndarray:
        """``(voxels * 2, parameters)``: how the residuals change with each of ``Match.vector``."""
        at = (to_points @ slopes.reshape(-1, 6)).reshape(-1, 2, 3) / match.scale
        along = at[..., :1] * arms[:, None]
        levels = np.broadcast_to(-np.eye(2), (len(at), 2, 2))
        across = (sample.places.basis[:, None, :, None] * at[:, :, None, 1:]).reshape(len(at), 2, -1)
        return np.concatenate([along, levels, across], axis=-1).reshape(2 * len(at), -1)

    pulls, prior = effects(mean.landmarks).T * weights.ravel(), sds**-2.0
    gradient = pulls @ residuals.ravel() + prior * (match.vector - guess.vector)
    step = np.linalg.solve(pulls @ effects(mean.slopes) + np.diag(prior), -gradient)
    return Match.from_vector(match.vector + step / max(1, np.abs(step / sds).max()))
