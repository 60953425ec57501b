"""Which files of a folder version 0.1.0 wrote. It kept no ledger, so its records and their content tell."""

import base64
import csv
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from neurosru.files import DAMAGED, file_hash, read_arrays
from neurosru.results.ledger import Ledger, holds
from neurosru.results.names import tract_folders

_HEADERS = {
    "results.tsv": "tract test n statistic p p_fwer n_a n_b p_low p_high p_min resamples exact",
    "parts.tsv": "tract part p p_fwer",
    "nodes.tsv": "tract node measure effect p_fwer effect_low effect_high difference difference_low "
    "difference_high mean_a mean_a_low mean_a_high mean_b mean_b_low mean_b_high t",
    "balance.tsv": "variable level a b smd",
    "training.tsv": "tract step loss previous_node mean stride",
    "subjects.tsv": "subject",
    "qc.tsv": "subject tract group included reason distance nodes_filled voxels_used voxels_dropped "
    "angle_deg share_outside length_mm",
}
_TABLES = ("results.tsv", "parts.tsv", "nodes.tsv", "qc.tsv", "balance.tsv", "training.tsv")
_MODELS = ("pooled.npz", "group_a.npz", "group_b.npz")
_EXPORTS = ("design", "contrast", "blocks", "distances", "relabellings", "fa", "md", "ad", "rd")
_FIGURES = re.compile(
    r"(overview|null-distributions|training|subject-distances)(-\d+)?\.svg"
    r"|tract-\d+-[a-z0-9-]*(profiles|tensors|anatomy)\.svg"
)
_FIGURE_MARK = re.compile(rb"</dc:format>\s*</cc:Work>.*#5b6675.*</svg>\s*\Z", re.DOTALL)
"""Its figures name no creator, draw their axes in this grey, and are whole."""


def written_files(folder: Path) -> Ledger:
    """The ledger that version 0.1.0 would have kept, less the files that have plainly been changed since."""
    ledger: Ledger = {}
    if extraction := _record(folder / "extraction" / "record.json"):
        beside = ["extraction/record.json", "extraction/qc.tsv", "extraction/anatomy.npz"]
        ledger["extraction"] = _intact(folder, beside) | {"tensors.tsv": extraction.get("tensors", "")}
        ledger["cohort"] = _demo_cohort(folder, extraction)
    if run := _record(folder / "run.json"):
        ledger["results"] = _intact(folder, _result_names(run))
        ledger["report"] = _report(folder)
    return ledger


def _record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        return record if record["format_version"] == 1 and "neurosru" in record["versions"] else {}
    except (*DAMAGED, TypeError):
        return {}


def _result_names(run: dict[str, Any]) -> list[str]:
    if run.get("command") == "extract":
        return ["qc.tsv", "run.json"]
    names = [*_TABLES, "arrays.npz", "run.json"]
    for tract, folder in tract_folders(run.get("tracts", ())).items():
        if tract in run.get("models", ()):
            names += [f"models/{folder}/{name}" for name in _MODELS]
        if run.get("settings", {}).get("export"):
            names += [f"export/{folder}/{name}.csv" for name in _EXPORTS] + [f"export/{folder}/subjects.tsv"]
    return names


def _demo_cohort(folder: Path, extraction: dict[str, Any]) -> dict[str, str]:
    """The demo's cohort, whose files were the extraction's inputs wherever the folder lay then."""
    notice = folder / "cohort" / "README.txt"
    if not (notice.is_file() and b"written by `neurosru demo`" in notice.read_bytes()):
        return {}
    inputs = {path.replace("\\", "/"): digest for path, digest in extraction.get("inputs", {}).items()}
    files = {f"cohort/{path.rpartition('/cohort/')[2]}": digest for path, digest in inputs.items()}
    files["cohort/README.txt"] = file_hash(notice)
    return {name: digest for name, digest in files.items() if holds(folder, name, digest)}


def _report(folder: Path) -> dict[str, str]:
    """The page and the figures that it embeds or, where `extract` removed the page, those that it left."""
    files = _intact(folder, ["report.html"])
    page = (folder / "report.html").read_bytes() if files else b""
    for path in folder.glob("figures/*.svg"):
        if _FIGURES.fullmatch(path.name) and path.is_file():
            svg = path.read_bytes()
            if b'base64,%s"' % base64.b64encode(svg) in page if page else _FIGURE_MARK.search(svg):
                files[f"figures/{path.name}"] = file_hash(path)
    return files


def _intact(folder: Path, names: Iterable[str]) -> dict[str, str]:
    files = {}
    for name in names:
        try:
            if _CHECKS[Path(name).suffix](folder / name):
                files[name] = file_hash(folder / name)
        except (*DAMAGED, csv.Error):
            continue
    return files


def _is_table(path: Path) -> bool:
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    known = len(header) > 0 and set(header) <= set(_HEADERS[path.name].split())
    return known and all(len(row) == len(header) for row in rows) and b"\r\n" not in path.read_bytes()


def _is_matrix(path: Path) -> bool:
    text = path.read_bytes()
    return not text.translate(None, b"0123456789.,e+-\n") and text.endswith(b"\n")


def _is_page(path: Path) -> bool:
    page = path.read_bytes()
    return b": neurosru report</title>" in page and page.endswith(b"</html>")


_CHECKS: dict[str, Callable[[Path], bool]] = {
    ".tsv": _is_table,
    ".csv": _is_matrix,
    ".html": _is_page,
    ".npz": lambda path: bool(read_arrays(path)),
    ".json": lambda path: bool(_record(path)),
}
