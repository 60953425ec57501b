"""report.html and figures/, drawn from a result folder alone."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from neurosru.files import write_bytes, write_text
from neurosru.report import findings, privacy, summaries, wording
from neurosru.report.cautions import IMBALANCE_SMD, OUTLIER_RATIO, cautions, outliers
from neurosru.report.evidence import Evidence, gather
from neurosru.report.figures import canvas, cohort_figures, tract_figures
from neurosru.report.figures.anatomy import anatomy
from neurosru.report.figures.canvas import Picture
from neurosru.report.methods import methods_text
from neurosru.results.folder import Results, read_results
from neurosru.text import count, series

_OUR_FIGURES = re.compile(
    r"(overview|null-distributions|training|subject-distances)(-\d+)?\.svg"
    r"|tract-\d+-[a-z0-9-]*(profiles|tensors|anatomy)\.svg"
)


def write_report(folder: Path) -> Path:
    """Draw the report of a finished run, without recomputing anything, and return its path."""
    folder = Path(folder)
    results = read_results(folder)
    tracts = gather(results)
    with canvas.style():
        pictures = _draw(results, tracts) if tracts else {}
    page = _render(results, tracts, pictures)
    files = {f"{picture.name}.svg": picture.svg for group in pictures.values() for picture in group}
    for old in (folder / "figures").glob("*.svg"):
        if old.name not in files and _OUR_FIGURES.fullmatch(old.name):
            old.unlink()
    for name, svg in files.items():
        write_bytes(folder / "figures" / name, svg)
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _draw(results: Results, tracts: list[Evidence]) -> dict[str, list[Picture]]:
    """The figures, by their place in the page."""
    groups, arrays = wording.group_names(results.run), results.arrays
    pictures = {
        "overview": list(cohort_figures.overviews(tracts, groups)),
        "nulls": list(cohort_figures.nulls(tracts, results)),
        "distances": list(cohort_figures.distances(tracts, results)),
    }
    if len(results.training):
        pictures["training"] = list(cohort_figures.training(tracts, results.training))
    limit = cohort_figures.effect_limit(tracts)
    for tract in tracts:
        k = tract.index
        pictures[f"profiles_{k}"] = [tract_figures.profiles(tract, groups)]
        pictures[f"tensors_{k}"] = [
            tract_figures.ellipses(tract, arrays[f"means_{k}"], groups, results.run["oriented"])
        ]
        if f"centres_{k}" in arrays:
            pictures[f"anatomy_{k}"] = [anatomy(tract, arrays, groups, limit)]
    return pictures


def _render(results: Results, tracts: list[Evidence], pictures: dict[str, list[Picture]]) -> str:
    run, groups = results.run, wording.group_names(results.run)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurosru.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        p=wording.format_p,
        number=wording.number,
        signed=wording.signed,
        counted=count,
        series=series,
        shareable=partial(privacy.without_folders, known=run["inputs"]),
    )
    environment.globals.update(words=wording, pictures=pictures, groups=groups)
    sentences, references = methods_text(results)
    names = privacy.short_paths(run["inputs"])
    context: dict[str, Any] = {
        "run": run,
        "settings": run["settings"],
        "tracts": tracts,
        "tests": [test for test in wording.TEST_NAMES if tracts and test in tracts[0].tests],
        "sizes": summaries.group_sizes(results),
        "headline": findings.headline(tracts, groups),
        "differing": [(tract, findings.describe(tract, groups)) for tract in findings.differing(tracts)],
        "remainder": findings.remainder(tracts, groups),
        "cautions": cautions(results),
        "balance": list(results.balance.itertuples()),
        "imbalance_smd": IMBALANCE_SMD,
        "quality": summaries.quality(results),
        "exclusions": summaries.exclusions(results),
        "outliers": list(outliers(results).itertuples()),
        "outlier_ratio": OUTLIER_RATIO,
        "methods": sentences,
        "references": references,
        "shown_settings": {
            name: privacy.shown_setting(name, value)
            for name, value in run["settings"].items()
            if value not in (None, [])
        },
        "inputs": [(names[path], digest) for path, digest in run["inputs"].items()],
    }
    return environment.get_template("report.html.jinja").render(context)
