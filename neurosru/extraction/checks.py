"""The faults that only a cohort's voxels show."""

from collections import defaultdict

import numpy as np

from neurosru.dti.direction import mirrored_axis
from neurosru.dti.measurement import ScanMeasurement, TractMeasurement, is_ants_or_dipy
from neurosru.extraction.options import Inputs
from neurosru.extraction.problems import ProblemLog
from neurosru.extraction.scan_files import ScanFiles
from neurosru.text import listing

MAX_OUTSIDE = 0.5
_ASKEW_DEGREES = 20
"""Real tensors lie about 4° from their own tract and 11° from a template's."""

_MAX_TRACT_ML = 500
_UNDECIDED_DEGREES = 2
_HEAD_SHIFT_MM = 6
_UNITS = {1.0: "mm²/s", 1e-3: "µm²/ms", 1e-6: "µm²/s", 1e3: "10⁻³ m²/s", 1e6: "m²/s"}


def check_measurements(
    jobs: dict[str, ScanFiles],
    results: dict[str, ScanMeasurement],
    measured: dict[str, dict[str, TractMeasurement]],
    shared: set[str],
    inputs: Inputs,
    findings: ProblemLog,
) -> None:
    """Add to ``findings``. ``measured`` is by tract, then subject; ``shared`` tracts are one file for all."""
    _check_units(jobs, results, findings)
    _check_writers(jobs, results, findings)
    misplaced = set()
    for tract, subjects in measured.items():
        for name, each in subjects.items():
            if each.outside > MAX_OUTSIDE:
                misplaced.add(name)
                findings.problem(_outside(tract, each, jobs[name]), name)
            elif _is_no_tract(each, jobs[name]):
                misplaced.add(name)
                findings.problem(
                    f"{tract} ({jobs[name].tracts[tract].file.path}) covers over {_MAX_TRACT_ML} ml of the head and does not "
                    "follow the tensors. Give the map or streamlines of one tract, or raise --threshold.",
                    name,
                )
        heads = np.array(
            [each.head.centre for name, each in subjects.items() if not jobs[name].tracts[tract].in_template]
        )
        if tract in shared and len(heads) > 1:
            shift = np.median(np.linalg.norm(heads - np.median(heads, axis=0), axis=1))
            if shift > _HEAD_SHIFT_MM:
                findings.note(
                    f"{tract} is one file for all subjects and has no transform, yet their brains lie "
                    f"about {shift:.0f} mm from the cohort's centre. Its nodes may differ in anatomy."
                )
    for name, result in results.items():
        if name not in misplaced:
            _check_direction(name, jobs[name], result.angles, inputs, findings)


def _check_units(
    jobs: dict[str, ScanFiles], results: dict[str, ScanMeasurement], findings: ProblemLog
) -> None:
    members = defaultdict(list)
    for name, result in results.items():
        if jobs[name].scan.scheme is None and np.isfinite(result.unit):
            unit = float(f"{result.unit:.0e}")
            members[_UNITS.get(unit, f"units of {unit:g} mm²/s")].append(name)
    if len(members) > 1:
        sets = "; ".join(
            f"{unit} for {listing(names, 50)} (as in {jobs[names[0]].scan.images[0].path})"
            for unit, names in members.items()
        )
        findings.problem(f"The tensor images are in different units: {sets}. Fit all subjects in one way.")
    elif members and "mm²/s" not in members:
        findings.note(f"The tensor images are in {next(iter(members))}, and were converted to mm²/s.")


def _check_writers(
    jobs: dict[str, ScanFiles], results: dict[str, ScanMeasurement], findings: ProblemLog
) -> None:
    overruled = [name for name, result in results.items() if result.overruled]
    for name in overruled:
        findings.note(
            f"the tensor image was read as --tensor-format {results[name].source}, against its header, "
            "because only so do the tensors follow the tracts.",
            name,
        )
    for name, result in results.items() if overruled else ():
        margins = result.angles[:, 1] - result.angles[:, 0]
        if is_ants_or_dipy(jobs[name].scan) and margins.sum() <= _UNDECIDED_DEGREES * len(margins):
            findings.problem(
                f"header and tracts do not say if ANTs or DIPY wrote {jobs[name].scan.images[0].path}, "
                "and the two differ by a mirrored axis. Say which with --tensor-format.",
                name,
            )


def _is_no_tract(measured: TractMeasurement, job: ScanFiles) -> bool:
    """A brain mask, an FA map or a whole tractogram."""
    millilitres = (
        (measured.voxels_used + measured.voxels_dropped) * job.scan.images[0].grid.zooms.prod() / 1000
    )
    return bool(millilitres > _MAX_TRACT_ML and _is_askew(measured.angles))


def _is_askew(angles: np.ndarray) -> bool:
    return bool(len(angles) and np.median(angles[:, 0]) > _ASKEW_DEGREES)


def _outside(tract: str, measured: TractMeasurement, job: ScanFiles) -> str:
    scan = job.scan
    if job.tracts[tract].in_template and scan.transform:
        remedy = (
            f"Check that the transform {scan.transform.paths[0]} resamples this image into the tract's "
            "template, not the reverse, and that --template is its reference image."
        )
    else:
        remedy = (
            "If the tract is in a template's space, the transform is missing: give it with --transform. "
            "Otherwise check that both files are this subject's."
        )
    brain = f"the brain mask {scan.mask.path}" if scan.mask else f"the brain in {scan.images[0].path}"
    return f"{measured.outside:.0%} of {tract} ({job.tracts[tract].file.path}) lies outside {brain}. {remedy}"


def _check_direction(
    name: str, job: ScanFiles, angles: np.ndarray, inputs: Inputs, findings: ProblemLog
) -> None:
    axis = mirrored_axis(angles)
    if axis is None:
        if _is_askew(angles):
            findings.note(
                f"the tensors point over {_ASKEW_DEGREES}° away from the tracts (angle_deg in qc.tsv). Check "
                "the gradient directions, the tract maps and the transform.",
                name,
            )
        return
    letter, means = "xyz"[axis], angles.mean(axis=0)
    evidence = (
        f"the tensors lie {means[0]:.0f}° from the tracts, and {means[axis + 1]:.0f}° with {letter} flipped"
    )
    if inputs.mirrored == "accept":
        findings.note(
            f"the tensors follow the tracts better with {letter} flipped; they are used as read.", name
        )
        return
    if job.scan.scheme is None:
        path = job.scan.images[0].path
        remedy = "Correct the bvecs and fit again, or set --tensor-format or --bvec-convention"
    else:
        path = (job.scan.images[0].path, *job.gradient_files)[-1]
        remedy = f"Negate the {letter} component of every direction, or set --bvec-convention"
    if job.scan.transform:
        remedy += "; a wrong transform can look the same"
    findings.problem(
        f"{path} has its {letter} axis mirrored: {evidence}. {remedy}. If the file is right, "
        "give --mirrored accept.",
        name,
    )
