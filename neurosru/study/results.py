"""The results of an analysis, as users hold them."""

from dataclasses import dataclass

from neurosru.results.data import ResultData


@dataclass(frozen=True, repr=False)
class Results(ResultData):
    """All that an analysis found."""
