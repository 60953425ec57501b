"""Format 1 read as today's types. Nothing is recomputed, so what it did not hold stays empty."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosru.design.terms import two_groups
from neurosru.files import Arrays
from neurosru.profiles import Anatomy, Profiles, Volume, describe_measures
from neurosru.results.data import Record, ResultData, TractDetail
from neurosru.results.names import tract_folders
from neurosru.results.reading import expect_rows, read_npz, read_tsv, reading

_TEXT = {"subject", "group", "tract", "test", "part", "measure", "reason", "variable", "level", "a", "b"}
_MEASURES = ("fa", "md", "ad", "rd")
_MODELS = ("pooled", "group_a", "group_b")
_TRAINING_ROWS = 41
_OUTLIER_RATIO = 2.5
"""Its report flagged a scan at this many times the tract's median distance."""


def migrated_results(folder: Path, run: dict[str, Any]) -> ResultData:
    record = _record(run)
    contrast = record.term.contrasts[0].name
    names = ("results", "parts", "nodes", "qc", "balance", "training")
    tables = {name: read_tsv(folder / f"{name}.tsv", _TEXT) for name in names}
    arrays = read_npz(folder / "arrays.npz")
    with reading(folder / "arrays.npz"):
        lengths = [arrays[f"means_{k}"].shape[1] for k in range(len(run["tracts"]))]
    _check_whole(folder, tables, run, lengths)

    results, nodes, qc = tables["results"], tables["nodes"], tables["qc"]
    tested = _tested(qc, run)
    tracts = {}
    for k, (tract, name) in enumerate(tract_folders(run["tracts"]).items()):
        models = _MODELS if tract in run["models"] else ()
        with reading(folder / "arrays.npz"):
            tracts[tract] = TractDetail(
                nodes=nodes.loc[nodes["tract"] == tract, "node"].unique(),
                nulls={test: arrays[f"null_{test}_{k}"] for test in results["test"].unique()},
                subjects=tuple(tested.loc[tested["tract"] == tract, "subject"]),
                mean_tensors=arrays[f"means_{k}"],
                models={model: read_npz(folder / "models" / name / f"{model}.npz") for model in models},
                anatomy=_anatomy(arrays, k),
            )
    n_a, n_b = (nodes["tract"].map(results.groupby("tract")[size].first()) for size in ("n_a", "n_b"))
    mean = (n_a * nodes["mean_a"] + n_b * nodes["mean_b"]) / (n_a + n_b)
    nodes = nodes.assign(contrast=contrast, mean=mean, se=np.nan, df=np.nan)
    if all(detail.anatomy for detail in tracts.values()):
        centres = np.concatenate([arrays[f"centres_{k}"] for k in range(len(tracts))])
        nodes[["x", "y", "z"]] = np.repeat(centres, len(_MEASURES), axis=0)
    shared = [name for name in nodes if name not in ("node", "x", "y", "z")]
    people = results["n"] // 2 if run["settings"]["paired"] else results["n"]
    scans = tested.drop_duplicates("subject")[["subject", "group"]].reset_index(drop=True)
    return ResultData(
        results=results.assign(people=people, allowed_for="", p_unadjusted=np.nan),
        parts=tables["parts"],
        nodes=nodes,
        stretches=nodes[shared].assign(first=0, last=0).iloc[:0],
        summary=nodes[shared].iloc[:0],
        qc=qc.assign(flag=_flags(qc)),
        balance=tables["balance"],
        training=tables["training"],
        scans=scans.assign(person=scans["subject"], predictor=np.nan),
        tracts=tracts,
        record=record,
        background=_background(arrays),
    )


def migrated_profiles(table: Profiles, folder: Path, record: dict[str, Any]) -> Profiles:
    """The profiles of a tensors.tsv, with the quality control and anatomy that were saved beside it."""
    qc, path = read_tsv(folder / "extraction" / "qc.tsv", _TEXT), folder / "extraction" / "anatomy.npz"
    arrays = read_npz(path)
    numbers = {name: record["tracts"].index(name) for name in table.tracts}
    with reading(path):
        tracts = {
            name: replace(table.tracts[name], anatomy=_anatomy(arrays, k)) for name, k in numbers.items()
        }
    if len(tracts) < len(record["tracts"]):
        qc = qc[qc["tract"].isin(tracts)].reset_index(drop=True)
    notes = (*record["notes"], *table.notes)
    return replace(table, tracts=tracts, qc=qc, notes=notes, background=_background(arrays))


def _record(run: dict[str, Any]) -> Record:
    settings = run["settings"]
    first, second = run["groups"]
    columns = [settings["group"], *settings["covariates"]]
    return Record(
        command=run["command"],
        formula=" + ".join(name if name.isidentifier() else f"`{name}`" for name in columns),
        term=two_groups(settings["group"], first, second),
        coding=(),
        exchangeable=True,
        measures=describe_measures(_MEASURES),
        oriented=run["oriented"],
        seed=run["seed"],
        settings=settings,
        versions=run["versions"],
        inputs=run["inputs"],
        skipped=run["skipped"],
        notes=tuple(run["notes"]),
        methods=tuple(run["methods"]),
    )


def _check_whole(
    folder: Path, tables: dict[str, pd.DataFrame], run: dict[str, Any], lengths: list[int]
) -> None:
    """The format recorded no row counts, but most follow from the other files."""
    modelled = len(run["models"])
    rows = {
        "results": len(lengths) + 2 * modelled,
        "nodes": len(_MEASURES) * sum(lengths),
        "training": _TRAINING_ROWS * modelled,
    }
    for name, expected in rows.items():
        with reading(folder / f"{name}.tsv"):
            expect_rows(tables[name], expected)
    with reading(folder / "qc.tsv"):
        expect_rows(_tested(tables["qc"], run), tables["results"].drop_duplicates("tract")["n"].sum())
    with reading(folder / "parts.tsv"):
        expect_rows(tables["parts"].drop_duplicates("tract"), modelled)


def _tested(qc: pd.DataFrame, run: dict[str, Any]) -> pd.DataFrame:
    """A scan counted as included in a tract that was skipped, too."""
    return qc[qc["included"] & qc["tract"].isin(run["tracts"])]


def _flags(qc: pd.DataFrame) -> np.ndarray:
    ratio = qc["distance"] / qc.groupby("tract")["distance"].transform("median")
    return np.where(ratio > _OUTLIER_RATIO, "the profile is far from the cohort's", "")


def _anatomy(arrays: Arrays, k: int) -> Anatomy | None:
    if f"centres_{k}" not in arrays:
        return None
    return Anatomy(arrays[f"centres_{k}"], arrays[f"points_{k}"], arrays[f"labels_{k}"])


def _background(arrays: Arrays) -> Volume | None:
    return Volume(arrays["background"], arrays["background_affine"]) if "background" in arrays else None
