"""The rows of the report's quality-control tables: aggregates and IDs, never a subject's covariates."""

from typing import Any

import pandas as pd

from neurosru.report.cautions import excluded
from neurosru.report.wording import number
from neurosru.results.folder import Results
from neurosru.text import series

_NOT_MEASURED = ("subject", "tract", "group", "included", "reason", "nodes_filled")
_HEADINGS = {
    "distance": "Distance from cohort",
    "angle_deg": "Angle to tract (°)",
    "length_mm": "Length (mm)",
}


def group_sizes(results: Results) -> list[int]:
    """How many of each group are in at least one tested tract."""
    kept = results.qc[results.qc["included"] & results.qc["tract"].isin(results.run["tracts"])]
    return [kept["subject"][kept["group"] == group].nunique() for group in results.run["groups"]]


def quality(results: Results) -> tuple[list[str], list[tuple[str, list[list[str]]]]]:
    """Headings, and for each tract a pair of cells under each: group A's and group B's."""
    qc = results.qc
    measured = [
        name
        for name in qc.select_dtypes("number").columns
        if name not in _NOT_MEASURED and qc[name].notna().any()
    ]
    headings = ["Included", "Left out", "Nodes filled"]
    headings += [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in measured]
    rows = []
    for tract in [*results.run["tracts"], *results.run["skipped"]]:
        cells = []
        for group in results.run["groups"]:
            own = qc[(qc["tract"] == tract) & (qc["group"] == group)]
            kept = own[own["included"]]
            counts = [len(kept), len(own) - len(kept), int(kept["nodes_filled"].sum())]
            cells.append([*map(str, counts), *(number(_median(kept[name])) for name in measured)])
        rows.append((tract, [list(pair) for pair in zip(*cells, strict=True)]))
    return headings, rows


def _median(values: pd.Series) -> float:
    return float(values.median()) if values.notna().any() else float("nan")


def exclusions(results: Results) -> list[dict[str, Any]]:
    """One row for each reason, set of tracts and group, with the subjects that share them."""
    everywhere = results.qc["tract"].nunique()
    cases: dict[tuple[str, str, str], list[str]] = {}
    for (subject, group, reason), rows in excluded(results).groupby(["subject", "group", "reason"]):
        tracts = "All" if len(rows) == everywhere else series(rows["tract"])
        cases.setdefault((tracts, reason, group), []).append(subject)
    return [
        {"tracts": tracts, "reason": reason, "group": group, "subjects": subjects}
        for (tracts, reason, group), subjects in sorted(
            cases.items(), key=lambda case: (case[0][0] != "All", case[0])
        )
    ]
