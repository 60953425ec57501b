"""Which figures a report has. Their number is bounded, so that its size and drawing time are too."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurosru.profiles import Measure
from neurosru.report.evidence import Evidence
from neurosru.report.figures import canvas, diagnostics, scans, strips
from neurosru.report.figures.anatomy import anatomy_figure
from neurosru.report.figures.canvas import Picture, finish, finish_pages, pages
from neurosru.report.figures.grouping import Grouping, group_scans
from neurosru.report.figures.profiles import profile_figure, small_profiles
from neurosru.report.figures.tensors import tensor_figure
from neurosru.report.quality import flagged
from neurosru.report.wording import measure_name, node_span
from neurosru.results.data import ResultData
from neurosru.text import series

SMALL_STUDY = 4
"""Up to this many tracts are all drawn in full, significant or not."""
MAX_FULL_TRACTS = 20
MAX_PROFILE_ROWS = 32
"""Of a tract and a measure each, in the whole report. Many tracts show only their clearest measures."""
MAX_MEASURES = 5
"""In one figure: the rows that fit a printed page, and the columns of the overview."""
MAX_FLAGGED = 60
MAX_FLAGGED_WITHOUT_PICTURES = 12
"""A table's scans have no images to look at, and the list of flags says most of what their figure would."""


@dataclass(frozen=True)
class TractPictures:
    """A tract that is drawn in full."""

    tract: Evidence
    measures: list[Measure]
    profiles: Picture
    anatomy: Picture | None
    tensors: Picture | None


@dataclass(frozen=True)
class Gallery:
    """The figures by their place in the page. A list holds one figure's pages, or nothing."""

    overview: list[Picture]
    full: list[TractPictures]
    other_tracts: list[Picture]
    nulls: list[Picture]
    flagged: list[Picture]
    distances: list[Picture]
    training: list[Picture]

    def pictures(self) -> Iterator[Picture]:
        for group in (
            self.overview,
            self.other_tracts,
            self.nulls,
            self.flagged,
            self.distances,
            self.training,
        ):
            yield from group
        for each in self.full:
            yield from filter(None, [each.profiles, each.anatomy, each.tensors])


def draw_gallery(data: ResultData, tracts: list[Evidence]) -> Gallery:
    """``tracts`` are in the report's order, significant ones first."""
    record, grouping = data.record, group_scans(data)
    full = _drawn_in_full(tracts)
    others = [tract for tract in tracts if tract.name not in {each.name for each in full}]
    rows = min(MAX_MEASURES, MAX_PROFILE_ROWS // len(full))
    trained = set(data.training["tract"].unique())
    brains = sum(tract.detail.anatomy is not None for tract in full)
    with canvas.style(panels=len(full) * min(rows, len(record.measures)) + 2 * brains + len(others)):
        small = [
            small_profiles(page, record.measures[0], grouping, record.term) for page in pages(others, 28)
        ]
        tests = [(tract, test) for tract in full for test in tract.tests]
        spreads = [scans.distances(page, data.qc, grouping) for page in pages(tracts, 40)]
        modelled = pages([tract for tract in full if tract.name in trained], 24)
        return Gallery(
            overview=_overview(data, tracts),
            full=[
                _in_full(data, tract, _clearest([tract], record.measures, rows), grouping) for tract in full
            ],
            other_tracts=finish_pages("other-tracts", small),
            nulls=finish_pages("null-distributions", [diagnostics.nulls(page) for page in pages(tests, 30)]),
            flagged=_flagged(data, tracts),
            distances=finish_pages("subject-distances", spreads),
            training=finish_pages(
                "training", [diagnostics.training(page, data.training) for page in modelled]
            ),
        )


def _drawn_in_full(tracts: list[Evidence]) -> list[Evidence]:
    if len(tracts) <= SMALL_STUDY:
        return tracts
    found = [tract for tract in tracts if tract.significant or tract.located]
    return found[:MAX_FULL_TRACTS] or [min(tracts, key=lambda tract: tract.headline.p)]


def _clearest(tracts: Sequence[Evidence], measures: Sequence[Measure], limit: int) -> list[Measure]:
    """Those with the clearest stretches, or else nodes, in their usual order."""
    strengths = dict.fromkeys(measures, (0.0, 0.0))
    for tract in tracts:
        for measure in measures:
            located = max((stretch.clearest.strength for stretch in tract.marked(measure)), default=0.0)
            t = [profile["t"] for (name, _), profile in tract.profiles.items() if name == measure.name]
            strengths[measure] = max(strengths[measure], (located, np.abs(np.nan_to_num(t)).max()))
    chosen = sorted(measures, key=strengths.__getitem__, reverse=True)[:limit]
    return [measure for measure in measures if measure in chosen]


def _overview(data: ResultData, tracts: list[Evidence]) -> list[Picture]:
    measures, limit = _clearest(tracts, data.record.measures, MAX_MEASURES), strips.effect_limit(tracts)
    contrast = tracts[0].lead.contrast
    return finish_pages(
        "overview", [strips.overview(page, measures, contrast, limit) for page in pages(tracts, 40)]
    )


def _in_full(data: ResultData, tract: Evidence, measures: list[Measure], grouping: Grouping) -> TractPictures:
    detail, stem = tract.detail, _file_stem(tract)
    marked = (f"{measure_name(s.clearest.measure)} at {node_span(s.first, s.last)}" for s in tract.located)
    names = series(map(measure_name, measures))
    alt = f"{names} along {tract.name}. Significant: {series(marked, 8) or 'none'}."
    profiles = finish(profile_figure(tract, measures, grouping, data.record.term), f"{stem}-profiles", alt)
    anatomy = tensors = None
    if detail.anatomy:
        alt = f"{tract.name} in three views, coloured by the effect on {measure_name(tract.lead.measure)}."
        anatomy = finish(anatomy_figure(tract, detail.anatomy, data.background), f"{stem}-anatomy", alt)
    if detail.mean_tensors is not None and data.record.oriented and data.record.term.levels:
        alt = f"The groups' mean tensors as overlaid ellipses along {tract.name}."
        tensors = finish(tensor_figure(tract, detail.mean_tensors, grouping), f"{stem}-tensors", alt)
    return TractPictures(tract, measures, profiles, anatomy, tensors)


def _file_stem(tract: Evidence) -> str:
    """Unique by the tract's number, whatever its name loses on the way to a safe one."""
    words = re.findall("[a-z0-9]+", unicodedata.normalize("NFKD", tract.name).lower())
    return f"tract-{tract.index + 1:02d}-{'-'.join(words)[:40]}".rstrip("-")


def _flagged(data: ResultData, tracts: list[Evidence]) -> list[Picture]:
    by_name = {tract.name: tract for tract in tracts if tract.detail.values}
    limit = MAX_FLAGGED if any(tract.detail.snapshots for tract in tracts) else MAX_FLAGGED_WITHOUT_PICTURES
    rows = flagged(data.qc).head(limit).itertuples()
    cases = [(by_name[row.tract], row) for row in rows if row.tract in by_name]
    drawn = [scans.flagged_scans(page, data.record.measures) for page in pages(cases, 21)]
    return finish_pages("flagged-scans", drawn)
