"""The results of an analysis, as users hold them: to print, plot, report and save."""

import html
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from neurosru.errors import InputError
from neurosru.files import json_bytes, write_text
from neurosru.report.findings import findings
from neurosru.report.wording import TEST_NAMES, both_p, headline_test
from neurosru.results.data import ResultData
from neurosru.results.folder import read_folder, result_files, run_record
from neurosru.results.ownership import claim
from neurosru.text import count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P_CONVENTION = "Each cell is p corrected over the tracts, with the raw p in brackets."
_TRACTS_IN_REPR = 8
_REPORT_MARK = b"neurosru report</title>"


@dataclass(frozen=True, repr=False)
class Results(ResultData):
    """All that an analysis found. `analyse` and `read_results` return it.

    Attributes
    ----------
    results, parts, nodes, stretches, summary, qc, balance, training, scans : DataFrame
        The tables that `save` writes under these names.
    run : dict
        What run.json holds.

    Examples
    --------
    >>> results = neurosru.read_results("demo")
    >>> results.run["groups"]
    ['patient', 'control']
    >>> results.plot("LM1").savefig("LM1.png")
    """

    @property
    def run(self) -> dict[str, Any]:
        """What ran: ``formula``, ``groups``, ``settings``, ``versions``, ``inputs``, ``models`` and more."""
        return json.loads(json_bytes(run_record(self)))

    def save(self, folder: str | os.PathLike, *, report: bool = True) -> Path:
        """Write the folder that the commands write, and return its path.

        Earlier results there are replaced, and any other file is kept. If one is in the way, nothing is
        written and `InputError` names it.

        Parameters
        ----------
        report : bool
            Whether to draw report.html and figures/ too.
        """
        folder = Path(folder).expanduser().absolute()
        with claim(folder, {"results": (), "report": ()}, map(Path, self.record.inputs)) as update:
            update.stage("results", result_files(self))
            update.stage("report", report_files(self) if report else ())
            update.commit()
        return folder

    def report(self, path: str | os.PathLike) -> Path:
        """Write the report as one offline HTML file, and return its path. Only a report is replaced."""
        from neurosru.report.page import render

        path = Path(path).expanduser()
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the report's file, such as {path / 'report.html'}.")
        if path.is_file() and (content := path.read_bytes()) and _REPORT_MARK not in content:
            raise InputError(
                f"{path} is not a report of neurosru's, and would be replaced. Choose another name."
            )
        write_text(path, render(self).html)
        return path

    def plot(self, tract: str) -> "Figure":
        """One tract's profiles and findings, as a Matplotlib figure."""
        from neurosru.report.plot import plot_tract

        return plot_tract(self, tract)

    def __repr__(self) -> str:
        table = p_table(self)
        lines = [f"<Results: {self._heading()}>", table.head(_TRACTS_IN_REPR).to_string(index=False)]
        if len(table) > _TRACTS_IN_REPR:
            lines.append(f"... and {count(len(table) - _TRACTS_IN_REPR, 'more tract')}")
        return "\n".join([*lines, P_CONVENTION])

    def _repr_html_(self) -> str:
        heading, *sentences = map(html.escape, [self._heading(), *findings(self)])
        paragraphs = "".join(f"<p>{sentence}</p>" for sentence in sentences)
        table = p_table(self).to_html(index=False, border=0)
        return f"<div><p><b>{heading}</b></p>{paragraphs}{table}<p>{P_CONVENTION}</p></div>"

    def _heading(self) -> str:
        record = self.record
        return (
            f"{record.term.name} in ~ {record.formula}; "
            f"{count(len(self.scans), 'scan')}, {count(len(self.tracts), 'tract')}"
        )


def p_table(data: ResultData) -> pd.DataFrame:
    """A row of text for each tract, with its tests side by side and the clearest finding first."""
    results = data.results
    leading = results[results["test"] == headline_test(results)].sort_values(["p_fwer", "p"], kind="stable")
    order = pd.unique(pd.concat([leading["tract"], results["tract"]]))
    by_tract = dict(iter(results.groupby("tract")))
    rows = []
    for tract in order:
        tests = {row.test: row for row in by_tract[tract].itertuples()}
        first = next(iter(tests.values()))
        size = str(first.n) if pd.isna(first.n_a) else f"{first.n_a:.0f}+{first.n_b:.0f}"
        cells = {
            name: both_p(tests[test].p_fwer, tests[test].p)
            for test, name in TEST_NAMES.items()
            if test in tests
        }
        rows.append({"Tract": tract, "Scans": size, **cells})
    return pd.DataFrame(rows).fillna("")


def read_results(folder: str | os.PathLike) -> Results:
    """Read the folder of a finished analysis, whichever version of neurosru wrote it.

    Examples
    --------
    >>> neurosru.read_results("demo").results.columns[:3].tolist()
    ['tract', 'test', 'n']
    """
    return Results(**vars(read_folder(Path(folder).expanduser().absolute())))


def report_patterns() -> list[str]:
    """Glob patterns for the names that `report_files` may give."""
    from neurosru.report.page import FIGURE_PATTERNS

    return ["report.html", *(f"figures/{pattern}" for pattern in FIGURE_PATTERNS)]


def report_files(data: ResultData) -> list[tuple[str, bytes]]:
    from neurosru.report.page import render

    report = render(data)
    figures = [(f"figures/{name}", content) for name, content in report.figures.items()]
    return [*figures, ("report.html", report.html.encode())]
