"""One tract's figure, for a notebook or a manuscript."""

from matplotlib.figure import Figure

from neurosru.errors import InputError
from neurosru.report.evidence import gather
from neurosru.report.figures import canvas
from neurosru.report.figures.grouping import group_scans
from neurosru.report.figures.profiles import profile_figure
from neurosru.results.data import ResultData
from neurosru.text import listing


def plot_tract(data: ResultData, tract: str) -> Figure:
    """The report's figure of one tract, with a row of Matplotlib axes for each measure."""
    if tract in data.record.skipped:
        raise InputError(f"{tract} was not tested: {data.record.skipped[tract]}")
    if tract not in data.tracts:
        raise InputError(f"No tract is called {tract!r}. Choose one of {listing(data.tracts)}.")
    evidence = next(each for each in gather(data) if each.name == tract)
    with canvas.style():
        return profile_figure(evidence, data.record.measures, group_scans(data), data.record.term)
