"""The faults that only a cohort's voxels show."""

import numpy as np

from neurosru.dti.direction import Agreement, pooled
from neurosru.dti.measurement import ScanMeasurement, TractMeasurement, is_ants_or_dipy
from neurosru.dti.misfit import mirror_loss
from neurosru.extraction import causes, evidence
from neurosru.extraction.options import Inputs
from neurosru.extraction.problems import ProblemLog
from neurosru.extraction.scan_files import ScanFiles
from neurosru.geometry.tensors import check_one_unit, diffusivity_unit

MAX_OUTSIDE = 0.5
"""A template's tract may run out of a tight field of view, but not by half."""

_MAX_TRACT_ML = 500
"""All of a brain's white matter."""

_FOLLOWING_DEGREES = 20
"""Real tensors lie closer than this to a tract. To the long axis of a brain they do not."""

_UNDECIDED_DEGREES = 2
"""The noise of a tract's mean angle. A mirrored axis that changes it less cannot be told."""

_HEAD_SPREAD_MM = 6
"""Registered brains' centres lie within 3 mm or so of each other, as their masks and fields of view vary."""


def check_measurements(
    jobs: dict[str, ScanFiles],
    results: dict[str, ScanMeasurement],
    measured: dict[str, dict[str, TractMeasurement]],
    shared: set[str],
    inputs: Inputs,
    findings: ProblemLog,
) -> None:
    """Add to ``findings``. ``measured`` is by tract, then subject; ``shared`` tracts are one file for all."""
    _check_units(results, findings)
    _check_writers(jobs, results, findings)
    accept = inputs.mirrored == "accept"
    _check_scans(jobs, measured, findings, accept)
    for tract, scans in measured.items():
        if tract not in shared or inputs.tract_space == "native":
            continue
        if cause := _unregistered(tract, scans, jobs):
            evidence.record(cause, findings, accept=accept)


def _check_scans(
    jobs: dict[str, ScanFiles],
    measured: dict[str, dict[str, TractMeasurement]],
    findings: ProblemLog,
    accept: bool,
) -> None:
    """Each scan is told one thing: that its tracts lie outside it, or why its tensors do not follow them."""
    agreements: dict[str, dict[str, Agreement]] = {name: {} for name in jobs}
    for tract, scans in measured.items():
        for name, each in scans.items():
            agreements[name][tract] = each.agreement
    found, sound = evidence.find_causes(jobs, agreements), {}
    for name, tracts in agreements.items():
        faults = [fault for tract in tracts if (fault := _fault(tract, measured[tract][name], jobs[name]))]
        cause = found.get(name)
        if cause and (not faults or (cause.moves_tracts and not accept)):
            evidence.record(cause, findings, name, accept=accept)
        elif faults:
            findings.add_problems(faults, name)
        else:
            sound[name] = tracts
    for cause in evidence.find_astray_tracts(jobs, sound).values():
        evidence.record(cause, findings, accept=accept)


def _check_units(results: dict[str, ScanMeasurement], findings: ProblemLog) -> None:
    typical = {name: each.diffusivity for name, each in results.items() if each.diffusivity > 0}
    with findings.about():
        check_one_unit(np.array([*typical.values()]), [*typical], "The tensor images")
        for unit in {diffusivity_unit(each) for each in typical.values()}:
            if unit.per_mm2_s != 1:
                findings.note(f"The tensor images are in {unit.name}, and were converted to mm²/s.")


def _check_writers(
    jobs: dict[str, ScanFiles], results: dict[str, ScanMeasurement], findings: ProblemLog
) -> None:
    overruled = [name for name, result in results.items() if result.overruled]
    for name in overruled:
        findings.note(
            f'the tensor image was read as `tensor_format="{results[name].source}"`, against its header, '
            "because only so do the tensors follow the tracts.",
            name,
        )
    for name, result in results.items() if overruled else ():
        if not (result.tracts and is_ants_or_dipy(jobs[name].scan)):
            continue
        if mirror_loss(pooled([each.agreement for each in result.tracts])) <= _UNDECIDED_DEGREES:
            findings.problem(
                f"header and tracts do not say if ANTs or DIPY wrote {jobs[name].scan.images[0].path}, "
                "and the two differ by a mirrored axis. Say which with `tensor_format`.",
                name,
            )


def _fault(tract: str, measured: TractMeasurement, job: ScanFiles) -> str | None:
    """A tract outside the brain, or a brain mask, an FA map or a whole tractogram given as one."""
    if measured.outside > MAX_OUTSIDE:
        return _outside(tract, measured, job)
    voxel_ml = job.scan.images[0].grid.zooms.prod() / 1000
    is_large = (measured.voxels_used + measured.voxels_dropped) * voxel_ml > _MAX_TRACT_ML
    if is_large and not measured.agreement.angle < _FOLLOWING_DEGREES:
        return (
            f"{tract} ({job.tracts[tract].file.path}) covers over {_MAX_TRACT_ML} ml of the head and does "
            "not follow the tensors. Give the map or streamlines of one tract, or raise `threshold`."
        )
    return None


def _unregistered(
    tract: str, scans: dict[str, TractMeasurement], jobs: dict[str, ScanFiles]
) -> causes.Cause | None:
    """One file that is read where it lies, in heads that lie apart."""
    names = [name for name in scans if not jobs[name].tracts[tract].in_template]
    if len(names) < 2:
        return None
    centres = np.array([scans[name].head.centre for name in names])
    spread = float(np.median(np.linalg.norm(centres - np.median(centres, axis=0), axis=1)))
    if spread <= _HEAD_SPREAD_MM:
        return None
    return causes.unregistered(tract, jobs[names[0]].tracts[tract].file.path, spread)


def _outside(tract: str, measured: TractMeasurement, job: ScanFiles) -> str:
    scan = job.scan
    if job.tracts[tract].in_template and scan.transform:
        remedy = (
            f"Check that the transform {scan.transform.paths[0]} resamples this image into the tract's "
            "template, not the reverse, and that `template` is its reference image."
        )
    else:
        remedy = (
            "If the tract is in a template's space, the transform is missing: give it with `transform`. "
            "Otherwise check that both files are this subject's."
        )
    brain = f"the brain mask {scan.mask.path}" if scan.mask else f"the brain in {scan.images[0].path}"
    return f"{measured.outside:.0%} of {tract} ({job.tracts[tract].file.path}) lies outside {brain}. {remedy}"
