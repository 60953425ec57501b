"""Where each scan's nodes lie, so that a node is the same anatomy in every scan. Nothing sees a label."""

from dataclasses import dataclass

import numpy as np

from neurosru.dti.measurement import TractMeasurement
from neurosru.dti.registration import moved_coordinates, register
from neurosru.dti.sections import Sections
from neurosru.dti.span import common_spans, covered, first_guess, template_span
from neurosru.dti.tube import kernel_sections
from neurosru.extraction.survey import TractSurvey


@dataclass(frozen=True)
class Placement:
    """One scan's cross-sections, the ``span`` of them that its nodes cover, or the ``fault`` with them."""

    sections: Sections
    span: np.ndarray
    fault: str = ""


def place_nodes(survey: TractSurvey, measured: dict[str, TractMeasurement]) -> dict[str, Placement]:
    """By scan. A shared tract keeps its own weights; subjects' own tracts get the cohort's kernel."""
    sections = [each.sections for each in measured.values()]
    if survey.kernel is None:
        span = template_span(sections)
        return {name: Placement(each.sections, span) for name, each in measured.items()}

    width = survey.kernel.width
    tubes = [each.tube for each in measured.values() if each.tube]
    heads = [each.head for each in measured.values()] if survey.posed else None
    guesses = first_guess(sections, [survey.scans[name].axis for name in measured], heads)
    matches = register(tubes, guesses, width, float(np.median([np.ptp(each.edges) for each in sections])))
    spans = common_spans(sections, matches)
    return {
        name: Placement(
            kernel_sections(tube, moved_coordinates(tube, match, width), width * match.scale, own),
            span,
            _shortfall(own, span),
        )
        for name, own, tube, match, span in zip(measured, sections, tubes, matches, spans, strict=True)
    }


def _shortfall(sections: Sections, span: np.ndarray) -> str:
    start, end = covered(sections)
    lacking = max(start - span[0], 0) + max(span[1] - end, 0)
    if lacking < sections.thickness / 4:
        return ""
    return f"lacks an end: its tract stops {lacking:.2g} mm short of the span that the others share"
