"""The work on one subject: from its images to sums of log tensors over thin cross-sections.

Sums of logs add up, so nodes of any number and extent are cut from them later, without the images.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosru.dti.axis import TractAxis
from neurosru.dti.cloud import Cloud, TractFile, load_cloud
from neurosru.dti.direction import clearly_closer, mirrored_axis, tangent_angles
from neurosru.dti.sampling import Sampling, sample
from neurosru.dti.voxels import Scan, Voxels, read_voxels
from neurosru.errors import InputError
from neurosru.files import Arrays
from neurosru.geometry.tensors import to_components
from neurosru.images.grid import Grid
from neurosru.images.transforms.pointmaps import PointMap, preimages, with_jacobians
from neurosru.images.transforms.registration import Transform, load_transform

MIN_EIGENVALUE = 1e-6
"""mm^2/s. Far below any tissue, and far above the 1e-9 to which DIPY raises a negative eigenvalue."""

MAX_EIGENVALUE = 0.05
"""mm^2/s. Over ten times free water's: a failed fit."""

_BRAIN_MM = 115
_SUSPECT_DEGREES = 15
"""Real tensors lie about 11° from a well registered template tract."""


@dataclass(frozen=True)
class ScanTract:
    """One subject's tract. ``cloud`` saves reading a file that the cohort shares."""

    file: TractFile
    course: TractAxis
    in_template: bool
    cloud: Cloud | None = None


def measure_scan(scan: Scan, cuts: Sequence[ScanTract]) -> Arrays:
    """Read a subject's images once, for all its tracts; again only to diagnose a transform that fits badly.

    Returns
    -------
    dict
        ``source``, ``unit``, ``overruled`` (whether the tracts, not the header, told the source), ``angles``
        of all tracts together, and for the k-th cut ``k/head`` (the brain's centre and size in mm),
        ``k/registered`` (whether a transform gave those) and ``k/name`` for each that ``_sections`` gives.
    """
    result = _measure(scan, cuts)
    moved = [k for k, cut in enumerate(cuts) if cut.in_template]
    if not (moved and scan.transform and scan.transform.is_affine):
        return result
    # Nothing in a matrix says which way it goes.
    angles = np.concatenate([result[f"{k}/angles"][:, 0] for k in moved])
    inside = min(result[f"{k}/inside"].sum() / result[f"{k}/mass"].sum() for k in moved)
    if inside < 0.8 or (len(angles) and angles.mean() > _SUSPECT_DEGREES):
        inverted = replace(scan, transform=replace(scan.transform, inverse=True))
        tried = _measure(inverted, [cuts[k] for k in moved])["angles"][:, 0]
        if len(tried) >= len(angles) and clearly_closer(tried, angles):
            raise InputError(
                f"{scan.transform.paths[0]} goes the wrong way: with its inverse, the tensors follow the "
                f"tracts to {tried.mean():.0f}°. Give the transform that resamples the subject into the "
                "template (FSL's convert_xfm -inverse makes it)."
            )
    return result


def _measure(scan: Scan, cuts: Sequence[ScanTract]) -> Arrays:
    grid = scan.images[0].grid
    move = load_transform(scan.transform, grid) if scan.transform and cuts else None
    samplings, registered = [], {}
    for k, cut in enumerate(cuts):
        sampling = sample(
            cut.cloud or load_cloud(cut.file, grid), cut.course, grid, move if cut.in_template else None
        )
        if move and scan.transform and not cut.in_template and len(sampling.voxels):
            jacobians, registered[k] = _registered(sampling.voxels, grid, move, scan.transform)
            sampling = replace(sampling, jacobians=jacobians)
        samplings.append(sampling)
    voxels = read_voxels(scan, np.concatenate([np.empty((0, 3), int), *(each.voxels for each in samplings)]))
    result = _measured(samplings, voxels)
    overruled = is_ants_or_dipy(scan) and mirrored_axis(result["angles"]) == 0
    if overruled:
        axes = voxels.axes * [-1, 1, 1]
        flip, source = axes @ voxels.axes.T, "dipy" if voxels.source == "ants" else "ants"
        voxels = replace(voxels, tensors=flip @ voxels.tensors @ flip, axes=axes, source=source)
        result = _measured(samplings, voxels)
    head = _centre_and_size(voxels.brain, grid)
    for k, sampling in enumerate(samplings):
        result[f"{k}/head"] = registered.get(k, _in_tract_space(head, sampling))
        result[f"{k}/registered"] = np.array(k in registered)
    facts = {"source": voxels.source, "unit": voxels.unit, "overruled": overruled}
    return result | {name: np.array(value) for name, value in facts.items()}


def is_ants_or_dipy(scan: Scan) -> bool:
    """The two write nearly the same header, but differ in the first axis of a right-handed grid."""
    image = scan.images[0]
    undeclared = scan.tensor_format == "auto" and scan.axes is None
    return bool(undeclared and len(image.shape) == 5 and np.linalg.det(image.grid.affine) > 0)


def _registered(
    voxels: np.ndarray, grid: Grid, move: PointMap, transform: Transform
) -> tuple[np.ndarray, np.ndarray]:
    """What a registration says of a tract in the subject's own space.

    Returns
    -------
    jacobians : (voxels, 3, 3) ndarray
        Of the map from the template; zero where it does not reach.
    head : (4,) ndarray
        The brain's centre and size, which unlike the image's own do not move with the field of view.
    """
    points, template = grid.to_world(voxels), transform.reference
    sources = preimages(move, points, template)
    jacobians = with_jacobians(move, sources, float(grid.zooms.min()) / 2)[1]
    reached = np.isfinite(jacobians).all(axis=(1, 2))
    if reached.mean() < 0.5:
        raise InputError(
            f"{transform.paths[0]} does not reach most of the subject's tract. Check that it resamples this "
            "image into the template, or leave it out."
        )
    linear = jacobians[reached].mean(axis=0)
    middle = template.to_world(np.array(template.shape) / 2) if template else np.zeros(3)
    centre = points[reached].mean(axis=0) + linear @ (middle - sources[reached].mean(axis=0))
    return np.nan_to_num(jacobians), np.append(centre, _BRAIN_MM * np.cbrt(abs(np.linalg.det(linear))))


def _centre_and_size(brain: np.ndarray, grid: Grid) -> np.ndarray:
    count = max(np.count_nonzero(brain), 1)
    centre = [
        brain.sum(axis=others) @ np.arange(size) / count
        for size, others in zip(grid.shape, ((1, 2), (0, 2), (0, 1)), strict=True)
    ]
    return np.append(grid.to_world(np.array(centre)), np.cbrt(count * grid.zooms.prod()))


def _in_tract_space(head: np.ndarray, sampling: Sampling) -> np.ndarray:
    """A brain's centre and size, moved as the tract's middle is."""
    known = np.isfinite(sampling.native_centres).all(axis=1)
    if not sampling.mass[known].any():
        return head
    shift = (sampling.centres - sampling.native_centres)[known].sum(axis=0) / sampling.mass[known].sum()
    return head + [*shift, 0]


def _measured(samplings: list[Sampling], voxels: Voxels) -> Arrays:
    result: Arrays = {}
    start = 0
    for k, sampling in enumerate(samplings):
        tensors = voxels.tensors[start : start + len(sampling.voxels)]
        start += len(tensors)
        sections = _sections(sampling, tensors, voxels.brain[tuple(sampling.voxels.T)], voxels.axes)
        result |= {f"{k}/{name}": values for name, values in sections.items()}
    angles = [result[f"{k}/angles"] for k in range(len(samplings))]
    return result | {"angles": np.concatenate([np.empty((0, 4)), *angles])}


def _sections(sampling: Sampling, tensors: np.ndarray, inside: np.ndarray, axes: np.ndarray) -> Arrays:
    """Per section the ``mass``, its parts ``inside`` the brain and ``usable``, and the sum of ``logs``."""
    measured = inside & np.isfinite(tensors).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(measured[:, None, None], tensors, 0))
    good = (values[:, 0] > MIN_EIGENVALUE) & (values[:, 2] < MAX_EIGENVALUE)
    if sampling.jacobians is not None:
        good &= np.abs(np.linalg.det(sampling.jacobians)) > 1e-6
    weights, logs, vectors = sampling.weights[:, good], np.log(values[good]), vectors[good]

    def summed(frames: np.ndarray) -> np.ndarray:
        return weights @ to_components((frames * logs[:, None]) @ frames.mT)

    usable, native = weights.sum(axis=1), summed(vectors)
    jacobians = sampling.jacobians
    return {
        "edges": sampling.edges,
        "thickness": np.array(sampling.thickness),
        "mass": sampling.mass,
        "inside": sampling.weights @ inside.astype(float),
        "usable": usable,
        "centres": sampling.centres,
        "logs": native if jacobians is None else summed(_reoriented(vectors, jacobians[good])),
        "voxels": np.array([np.count_nonzero(good), np.count_nonzero(~good)]),
        "angles": tangent_angles(sampling, native, usable, axes),
    }


def _reoriented(vectors: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """Eigenvectors (by rising eigenvalue) in the template, by preservation of principal direction."""
    return np.linalg.qr(np.linalg.solve(jacobians, vectors[..., ::-1])).Q[..., ::-1]
