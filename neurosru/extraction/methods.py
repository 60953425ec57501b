"""The sentences of the report's methods that say how the sequences were made."""

from collections import defaultdict

from neurosru.extraction.measuring import Measurements
from neurosru.extraction.nodes import TractNodes
from neurosru.extraction.options import Inputs
from neurosru.extraction.preflight import Cohort
from neurosru.extraction.survey import TractSurvey
from neurosru.text import listing

_WRITERS = {"fsl": "FSL dtifit", "mrtrix": "MRtrix", "ants": "ANTs", "dipy": "DIPY"}


def describe(
    cohort: Cohort, surveys: dict[str, TractSurvey], measurements: Measurements, nodes: dict[str, TractNodes]
) -> tuple[str, ...]:
    """``surveys`` and ``nodes`` are by tract."""
    jobs, inputs = cohort.scans, cohort.inputs
    sentences = []
    if shells := sorted({job.scan.scheme.description for job in jobs.values() if job.scan.scheme}):
        sentences.append(
            "Diffusion tensors were fitted in the tracts' voxels by weighted least squares (DIPY; "
            "Garyfallidis et al., 2014), from the "
            f"unweighted volumes and {' or '.join(shells)}, "
            "and expressed in world RAS+ axes."
        )
    if writers := sorted(
        {_WRITERS[each.source] for each in measurements.scans.values() if each.source != "dwi"}
    ):
        axes = "axes" if inputs.bvec_convention == "auto" else f"{inputs.bvec_convention} axes"
        sentences.append(
            f"Fitted tensors were read in the component order of {' and '.join(writers)}, and turned from "
            f"their {axes} into world RAS+ axes."
        )
    if kinds := {job.scan.transform.kind for job in jobs.values() if job.scan.transform}:
        sentences.append(
            "Tensors were turned into the template's frame by preservation of principal direction, through "
            f"each subject's registration ({listing(sorted(kinds))})."
        )
    if any(each.in_template for job in jobs.values() for each in job.tracts.values()):
        sentences.append("Tracts in the template were carried into each subject by the same registration.")
    tracts = defaultdict(list)
    for name, each in nodes.items():
        tracts[_ordering(surveys[name], each, inputs)].append(name)
    sentences += [f"{listing(names, len(names))}: {text}" for text, names in tracts.items()]
    sentences.append(
        "A node's tensor is the log-Euclidean mean of its voxels, weighted by their share of the tract. "
        "Thin ends were cut off, and voxels outside the brain, without signal or not positive definite were "
        "left out."
    )
    return tuple(sentences)


def _ordering(survey: TractSurvey, nodes: TractNodes, inputs: Inputs) -> str:
    axis = next(iter(survey.scans.values())).axis
    source = "streamlines" if set(survey.kinds.values()) == {"streamlines"} else "map"
    if source == "map" and inputs.threshold is not None:
        source = f"map, thresholded at {inputs.threshold:g},"
    across = "long axis" if axis.line is None else "centreline"
    first, last = axis.ends
    return (
        f"{len(nodes.tract.nodes)} nodes were cut from the tract's {source} in equal steps along its "
        f"{across}, from the {first} to the {last} end."
    )
