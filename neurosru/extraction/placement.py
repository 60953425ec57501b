"""Where each scan's nodes lie, so that a node is the same anatomy in every scan. Nothing sees a label."""

from dataclasses import dataclass

import numpy as np

from neurosru.dti.match import moved_coordinates
from neurosru.dti.measurement import TractMeasurement
from neurosru.dti.nodes import Nodes, even_nodes
from neurosru.dti.registration import register
from neurosru.dti.sections import Sections
from neurosru.dti.span import common_spans, covered, first_guess, template_span
from neurosru.dti.tube import kernel_sections
from neurosru.extraction.survey import TractSurvey


@dataclass(frozen=True)
class Placement:
    """One scan's nodes, and the ``fault`` that keeps them from being used."""

    nodes: Nodes
    fault: str = ""


def place_nodes(
    survey: TractSurvey, measured: dict[str, TractMeasurement], count: int
) -> dict[str, Placement]:
    """By scan. A shared tract keeps its own weights; subjects' own tracts get the cohort's kernel."""
    sections = [each.sections for each in measured.values()]
    if survey.kernel is None:
        spans = np.tile(template_span(sections), (len(sections), 1))
        return dict(zip(measured, map(Placement, even_nodes(sections, spans, count)), strict=True))

    width = survey.kernel.width
    tubes = [each.tube for each in measured.values() if each.tube]
    heads = [each.head for each in measured.values()] if survey.posed else None
    guesses = first_guess(sections, [survey.scans[name].axis for name in measured], heads)
    matches = register(tubes, guesses, width, float(np.median([np.ptp(each.edges) for each in sections])))
    weighted = [
        kernel_sections(tube, moved_coordinates(tube, match, width), width * match.scale, own)
        for tube, match, own in zip(tubes, matches, sections, strict=True)
    ]
    nodes = even_nodes(weighted, common_spans(sections, matches), count)
    return {
        name: Placement(each, _shortfall(own, each.span))
        for name, own, each in zip(measured, sections, nodes, strict=True)
    }


def _shortfall(sections: Sections, span: np.ndarray) -> str:
    start, end = covered(sections)
    lacking = max(start - span[0], 0) + max(span[1] - end, 0)
    if lacking < sections.thickness / 4:
        return ""
    return f"lacks an end: its tract stops {lacking:.2g} mm short of the span that the others share"
