"""Profiles together with how they were made, as `extract` leaves them for `test`."""

import json
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from neurosru.errors import InputError
from neurosru.files import Arrays, file_hash, read_arrays, write_arrays, write_json
from neurosru.profiles import Profiles
from neurosru.results.folder import read_result_table
from neurosru.tables.profile_tables import read_sequences, write_sequences
from neurosru.tables.text_table import write_table
from neurosru.version import FORMAT_VERSION, __version__

_BESIDE = "extraction"
_PER_TRACT = ("centres", "points", "labels")


@dataclass(frozen=True)
class Source:
    """Profiles and, where they came from images, the extraction's pictures and record.

    ``record`` holds ``settings``, ``versions``, ``inputs``, ``methods``, ``notes`` and ``tracts``, whose
    order numbers the arrays of ``anatomy``.
    """

    sequences: Profiles
    record: dict[str, Any] = field(default_factory=dict)
    anatomy: Arrays = field(default_factory=dict)

    def anatomy_of(self, tracts: Sequence[str]) -> Arrays:
        """The anatomy, numbered by these tracts."""
        arrays = {name: array for name, array in self.anatomy.items() if name.startswith("background")}
        for k, tract in enumerate(tracts if self.anatomy else ()):
            stored = self.record["tracts"].index(tract)
            arrays |= {f"{name}_{k}": self.anatomy[f"{name}_{stored}"] for name in _PER_TRACT}
        return arrays


def versions(*packages: str) -> dict[str, str]:
    found = {name: version(name) for name in ("numpy", "scipy", "pandas", "joblib", *packages)}
    return {"neurosru": __version__, "python": platform.python_version()} | found


def check_replaceable(folder: Path) -> None:
    if (folder / "tensors.tsv").exists() and not (folder / _BESIDE).is_dir():
        raise InputError(
            f"{folder / 'tensors.tsv'} was not extracted into this folder, and would be replaced. "
            "Choose another --out."
        )


def write_source(folder: Path, source: Source) -> None:
    """Write tensors.tsv and extraction/. The record goes last and names the table that it describes."""
    (folder / _BESIDE / "record.json").unlink(missing_ok=True)
    write_table(folder / _BESIDE / "qc.tsv", source.sequences.qc)
    write_arrays(folder / _BESIDE / "anatomy.npz", source.anatomy)
    write_sequences(folder / "tensors.tsv", source.sequences)
    record = source.record | {"tensors": file_hash(folder / "tensors.tsv")}
    write_json(folder / _BESIDE / "record.json", record)


def read_source(path: Path, tracts: Sequence[str]) -> Source:
    """Any tensor table, with the record beside it if that describes this very table."""
    sequences = read_sequences(path, tracts)
    beside = path.parent / _BESIDE
    if not (beside / "record.json").is_file():
        return Source(sequences)
    record = json.loads((beside / "record.json").read_bytes())
    if record.get("format_version") != FORMAT_VERSION or record.get("tensors") != file_hash(path):
        note = "The extraction record beside the tensor table describes another table, so it was not used."
        return Source(replace(sequences, notes=(*sequences.notes, note)))
    qc = read_result_table(beside / "qc.tsv")
    qc = qc[qc["tract"].isin(sequences.tracts)] if tracts else qc
    sequences = replace(sequences, qc=qc, notes=(*record["notes"], *sequences.notes))
    return Source(sequences, record, read_arrays(beside / "anatomy.npz"))
