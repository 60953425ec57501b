"""The commands that start from images: `check`, `extract`, `run` and `demo`."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.datasets.demo import write_demo_cohort
from neurosru.design.sample import Sample, balance
from neurosru.errors import InputError
from neurosru.extraction.cohort import extract_cohort, inspect_cohort
from neurosru.extraction.preflight import open_cohort
from neurosru.files import file_hash, write_json, write_text
from neurosru.parallel import Executor, Progress
from neurosru.results.extracted import Source, check_replaceable, read_source, versions, write_source
from neurosru.results.folder import Results, read_results
from neurosru.results.ownership import claim, clear_results
from neurosru.study.commands import Study, finish, hashes, sample_of
from neurosru.study.plan import check_resamples, design_of, make_plan, narrowed, whole_pairs
from neurosru.study.settings import Settings
from neurosru.tables.subjects import Subjects, read_subjects
from neurosru.tables.text_table import write_table
from neurosru.version import FORMAT_VERSION

logger = logging.getLogger(__name__)

_DEMO_NOTICE = (
    "A synthetic cohort, written by `neurosru demo`. Patients have a lesion in LM1 and none in RM1.\n"
)


@dataclass(frozen=True)
class Checked:
    """What `check` found. ``sample`` and ``balance`` are None where the groups could not be read."""

    problems: list[str]
    notes: list[str]
    sample: Sample | None
    balance: pd.DataFrame | None


def _design_problems(subjects: Subjects, settings: Settings) -> tuple[Sample | None, list[str]]:
    sample = None
    try:
        sample = sample_of(subjects, settings)
        design_of(narrowed(sample, whole_pairs(sample, np.ones(len(sample.subjects), bool))))
        check_resamples(settings.permutations, len(settings.tracts or settings.tract))
    except InputError as error:
        return sample, list(error.problems)
    return sample, []


def _chosen(
    subjects: Subjects, sample: Sample | None, settings: Settings
) -> tuple[Subjects, dict[str, list]]:
    """The rows that the comparison needs, and the columns that may separate their acquisitions."""
    if sample is None:
        return subjects, {}
    separators = {str(name): list(column) for name, column in sample.covariates.items()}
    if sample.blocks is not None:
        separators[str(settings.blocks)] = list(sample.blocks)
    return subjects.subset(sample.subjects), separators


def check(settings: Settings, progress: Progress | None = None) -> Checked:
    """Every problem of the table, the design, the headers and the voxels. Nothing is written."""
    subjects = read_subjects(settings.path("manifest"), group=settings.group)
    sample, problems = _design_problems(subjects, settings)
    chosen, separators = _chosen(subjects, sample, settings)
    executor = settings.executor(None, progress)
    faults, notes = inspect_cohort(open_cohort(chosen, settings.inputs, separators), executor)
    if sample is None:
        return Checked(problems + faults, notes, None, None)
    notes += [f"{row.subject} will be left out: {row.reason}." for row in sample.left_out.itertuples()]
    return Checked(problems + faults, notes, sample, balance(sample))


def _extract(
    subjects: Subjects, separators: dict[str, list], settings: Settings, executor: Executor
) -> Source:
    out, inputs = settings.path("out"), settings.inputs
    found = extract_cohort(open_cohort(subjects, inputs, separators), executor)
    record = {
        "format_version": FORMAT_VERSION,
        "command": "extract",
        "settings": inputs.model_dump(mode="json"),
        "versions": versions("nibabel", "dipy"),
        "inputs": hashes([subjects.path]) | found.provenance.inputs,
        "tracts": list(found.tracts),
        "notes": list(found.notes),
        "methods": list(found.provenance.methods),
    }
    anatomy = {"background": found.background.voxels, "background_affine": found.background.affine}
    for k, tract in enumerate(found.tracts.values()):
        anatomy |= {f"{name}_{k}": getattr(tract.anatomy, name) for name in ("centres", "points", "labels")}
    source = Source(found, record, anatomy)
    write_source(out, source)
    return source


def extract_only(settings: Settings, progress: Progress | None = None) -> Source:
    manifest, out = settings.path("manifest"), settings.path("out")
    subjects = read_subjects(manifest, group=settings.group)
    if problems := open_cohort(subjects, settings.inputs).problems:
        raise InputError(*problems)
    check_replaceable(out)
    with claim(out, [manifest]) as cache:
        source = _extract(subjects, {}, settings, settings.executor(cache, progress))
        with suppress(InputError):  # there are no earlier results
            if file_hash(out / "tensors.tsv") in read_results(out).run["inputs"].values():
                return source
            logger.info("The results in %s were of other tensors, and have been removed.", out)
        clear_results(out)
        write_table(out / "qc.tsv", source.sequences.qc)
        write_json(out / "run.json", source.record)
    return source


def _checked(settings: Settings) -> tuple[Sample, Subjects, dict[str, list]]:
    subjects = read_subjects(settings.path("manifest"), group=settings.group)
    sample, problems = _design_problems(subjects, settings)
    chosen, separators = _chosen(subjects, sample, settings)
    problems += open_cohort(chosen, settings.inputs, separators).problems
    if problems or sample is None:
        raise InputError(*problems)
    return sample, chosen, separators


def _run(
    settings: Settings, checked: tuple[Sample, Subjects, dict[str, list]], executor: Executor
) -> Results:
    sample, subjects, separators = checked
    out = settings.path("out")
    _extract(subjects, separators, settings, executor)
    # Reading the saved table back makes `run` the same analysis as `extract` and `test`.
    source = read_source(out / "tensors.tsv", ())
    scans = {scan: scan for scan in sample.subjects}
    plan = make_plan(source.sequences, sample, scans, settings.permutations, settings.seed)
    return finish(Study("run", settings, source, plan, [], hashes([out / "tensors.tsv"])), executor)


def run(settings: Settings, progress: Progress | None = None) -> Results:
    out, checked = settings.path("out"), _checked(settings)
    check_replaceable(out)
    with claim(out, [settings.path("manifest")]) as cache:
        return _run(settings, checked, settings.executor(cache, progress))


def demo(settings: Settings, progress: Progress | None = None) -> Results:
    """Generate a cohort in ``out/cohort``, and analyse it as `run` would."""
    out = settings.path("out")
    notice: Path = out / "cohort" / "README.txt"
    if notice.parent.exists() and not (notice.is_file() and notice.read_bytes() == _DEMO_NOTICE.encode()):
        raise InputError(
            f"{notice.parent} is not the demo's cohort, and would be replaced. Choose another --out."
        )
    check_replaceable(out)
    with claim(out) as cache:
        logger.info("Generating a synthetic cohort in %s", notice.parent)
        write_text(notice, _DEMO_NOTICE)
        manifest, inputs = write_demo_cohort(notice.parent)
        settings = settings.model_copy(
            update={"manifest": manifest, "tract": inputs.tract, "covariates": ("age",)}
        )
        return _run(settings, _checked(settings), settings.executor(cache, progress))
