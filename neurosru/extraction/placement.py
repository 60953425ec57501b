"""Where each scan's nodes lie, so that a node is the same anatomy in every scan. Nothing sees a label."""

from dataclasses import dataclass

import numpy as np

from neurosru.dti.axis import TractAxis
from neurosru.dti.match import moved_coordinates
from neurosru.dti.measurement import TractMeasurement
from neurosru.dti.nodes import Nodes, even_nodes
from neurosru.dti.pose import head_turns, turned
from neurosru.dti.registration import register
from neurosru.dti.sections import Sections
from neurosru.dti.span import common_spans, covered, first_guess, template_span
from neurosru.dti.tube import kernel_sections
from neurosru.extraction.survey import TractSurvey

_POSE_NODES = 24


@dataclass(frozen=True)
class Placement:
    """One scan's nodes, their ``axis``, and the ``fault`` that keeps them from being used."""

    nodes: Nodes
    axis: TractAxis
    fault: str = ""


def place_nodes(
    survey: TractSurvey, measured: dict[str, TractMeasurement], count: int
) -> dict[str, Placement]:
    """By scan. A shared tract keeps its own weights; subjects' own tracts get the cohort's kernel."""
    scans, axes = list(measured.values()), [survey.scans[name].axis for name in measured]
    sections = [each.sections for each in scans]
    if survey.kernel is None:
        spans = np.tile(template_span(sections), (len(sections), 1))
        return dict(zip(measured, map(Placement, even_nodes(sections, spans, count), axes), strict=True))

    heads = None
    if survey.posed:
        heads = [each.head for each in scans]
        rough = even_nodes(sections, common_spans(sections, first_guess(sections, axes, heads)), _POSE_NODES)
        for k, turn in enumerate(head_turns(np.array([each.logs() for each in rough]), scans)):
            scans[k], axes[k] = turned(scans[k], axes[k], survey.kernel, turn)
        sections, heads = [each.sections for each in scans], [each.head for each in scans]
    width, tubes = survey.kernel.width, [each.tube for each in scans if each.tube]
    length = float(np.median([np.ptp(each.edges) for each in sections]))
    matches = register(tubes, first_guess(sections, axes, heads), width, length)
    weighted = [
        kernel_sections(tube, moved_coordinates(tube, match, width), width * match.scale, own)
        for tube, match, own in zip(tubes, matches, sections, strict=True)
    ]
    nodes = even_nodes(weighted, common_spans(sections, matches), count)
    return {
        name: Placement(each, axis, _shortfall(own, each.span))
        for name, own, axis, each in zip(measured, sections, axes, nodes, strict=True)
    }


def _shortfall(sections: Sections, span: np.ndarray) -> str:
    start, end = covered(sections)
    lacking = max(start - span[0], 0) + max(span[1] - end, 0)
    if lacking < sections.thickness / 4:
        return ""
    return f"lacks an end: its tract stops {lacking:.2g} mm short of the span that the others share"
