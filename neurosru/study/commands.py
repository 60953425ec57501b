"""The commands `test` and `baseline`: from a table of tensors to a result folder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from neurosru.design.sample import Sample, balance, select_sample
from neurosru.errors import InputError
from neurosru.files import file_hash, write_arrays
from neurosru.parallel import Executor, Progress
from neurosru.report.page import write_report
from neurosru.results.extracted import Source, read_source, versions
from neurosru.results.folder import Results, write_results
from neurosru.results.ownership import claim, clear_results, tract_folder
from neurosru.study.analysis import analyse, tabulate
from neurosru.study.export import export
from neurosru.study.methods import describe
from neurosru.study.plan import Plan, copies, make_plan
from neurosru.study.settings import Comparison, Settings, Testing, Workers
from neurosru.tables.cells import label_key
from neurosru.tables.matching import match_subjects
from neurosru.tables.subjects import Subjects, read_subjects
from neurosru.version import FORMAT_VERSION


@dataclass(frozen=True)
class Study:
    """A comparison that has passed every check. ``inputs`` maps each table that was read to its hash."""

    command: str
    settings: Settings
    source: Source
    plan: Plan
    notes: list[str]
    inputs: dict[str, str]


def sample_of(subjects: Subjects, settings: Settings) -> Sample:
    return select_sample(subjects, **settings.model_dump(include=set(Comparison.model_fields) - {"tracts"}))


def hashes(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): file_hash(path) for path in paths}


def compare(command: str, settings: Settings, progress: Progress | None = None) -> Results:
    """Run ``test`` or ``baseline``."""
    tensors, table, out = map(settings.path, ("tensors", "subjects", "out"))
    subjects = read_subjects(table, group=settings.group)
    source = read_source(tensors, settings.tracts)
    scans, notes = match_subjects(subjects, source.sequences.qc["subject"], tensors)
    sample = _with_absentees(sample_of(subjects.subset(scans.values()), settings), subjects, scans, settings)
    plan = make_plan(source.sequences, sample, scans, settings.permutations, settings.seed)
    study = Study(command, settings, source, plan, notes, hashes([tensors, table]))
    with claim(out, [tensors, table]) as cache:
        return finish(study, settings.executor(cache, progress))


def _with_absentees(sample: Sample, subjects: Subjects, scans: dict[str, str], settings: Settings) -> Sample:
    """Add those who have no tensors to the left out, so that they are counted in their groups."""
    labels = subjects.table[subjects.column(settings.group, "--group")].drop(list(scans.values()))
    levels = {label_key(level): level for level in sample.levels}
    groups = [levels.get(label_key(label), label) for label in labels]
    absent = pd.DataFrame({"subject": labels.index, "group": groups, "reason": "not in the tensor table"})
    return replace(sample, left_out=pd.concat([sample.left_out, absent], ignore_index=True))


def finish(study: Study, executor: Executor) -> Results:
    """Test, save and report, in a folder that is already claimed."""
    settings, plan, source, out = study.settings, study.plan, study.source, study.settings.path("out")
    modelled = study.command != "baseline"
    if modelled and (short := [tract.name for tract in plan.tracts if len(tract.nodes) < 2]):
        raise InputError(f"{short} have one node, and the SPD-SRU needs a sequence. Use `neurosru baseline`.")
    outcomes = analyse(plan, settings.refit if modelled else None, executor)
    tables, arrays = tabulate(plan, outcomes)
    folders = {tract.name: tract_folder(k, tract.name) for k, tract in enumerate(plan.tracts)}
    shown = {*Comparison.model_fields, *Testing.model_fields, *Workers.model_fields}
    run = {
        "format_version": FORMAT_VERSION,
        "command": study.command,
        "settings": source.record.get("settings", {})
        | settings.model_dump(mode="json", include=shown, exclude=set() if modelled else {"refit"}),
        "seed": settings.seed,
        "versions": source.record.get("versions", {}) | versions(*["numba"] * modelled),
        "inputs": source.record.get("inputs", {}) | study.inputs,
        "groups": list(plan.sample.levels),
        "tracts": list(folders),
        "skipped": plan.skipped,
        "models": {name: f"models/{folder}" for name, folder in folders.items() if modelled},
        "oriented": source.sequences.oriented,
        "notes": [*source.sequences.notes, *study.notes, *copies(plan)],
        "methods": source.record.get("methods", [])
        + describe(plan, settings, tables, oriented=source.sequences.oriented),
    }
    results = Results(
        **tables, balance=balance(plan.sample), arrays=arrays | source.anatomy_of(list(folders)), run=run
    )
    clear_results(out)
    for outcome, folder in zip(outcomes, folders.values(), strict=True):
        for name, weights in outcome.models.items():
            write_arrays(out / "models" / folder / f"{name}.npz", weights)
        if settings.export:
            export(out / "export" / folder, outcome.tract)
    write_results(out, results)
    if executor.progress:
        executor.progress("Drawing the report", 0, 1)
    write_report(out)
    return results
