"""One tract's profiles and QC rows, from its scans' cross-sections."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from neurosru.dti.nodes import node_centres, node_logs, node_metrics, window_share
from neurosru.extraction.measuring import Measurements
from neurosru.extraction.metrics import metric_names
from neurosru.extraction.placement import place_nodes
from neurosru.extraction.preflight import Cohort
from neurosru.extraction.survey import TractSurvey
from neurosru.geometry.gaps import fill_gaps, gap_fault
from neurosru.geometry.spd import expm
from neurosru.geometry.tensors import MEASURES, scalar_measures
from neurosru.profiles import Tract


@dataclass(frozen=True)
class TractNodes:
    """One tract of a cohort. The dicts hold its included scans.

    Attributes
    ----------
    qc : DataFrame
        A row for every scan of the cohort.
    bounds : dict
        The ``(nodes + 1,)`` positions along the scan's tract at which its nodes start and end.
    centres : dict
        The nodes' ``(nodes, 3)`` centres, in the world of the scan's tract.
    """

    tract: Tract
    qc: pd.DataFrame
    bounds: dict[str, np.ndarray] = field(default_factory=dict)
    centres: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class _QcRow:
    subject: str
    tract: str
    included: bool = False
    reason: str = ""
    nodes_filled: int = 0
    voxels_used: int = 0
    voxels_dropped: int = 0
    angle_deg: float = np.nan
    share_outside: float = np.nan
    length_mm: float = np.nan


def cut_nodes(tract: str, cohort: Cohort, survey: TractSurvey, measurements: Measurements) -> TractNodes:
    """A span that is much shorter than the tract is noted in the cohort's log."""
    nodes, measured = cohort.inputs.nodes_of(tract), measurements.tracts[tract]
    acquisition = measurements.acquisition
    if not survey.shared:
        acquisition = acquisition.assign(map_kind=pd.Series(survey.kinds, dtype=object))
    rows = {name: _QcRow(name, tract, reason=survey.empty.get(name, "not read")) for name in cohort.scans}
    if not measured:
        return TractNodes(Tract((), np.empty((0, nodes, 3, 3)), np.arange(nodes)), _table(rows, acquisition))
    placements = place_nodes(survey, measured)
    sections = [each.sections for each in placements.values()]
    spans = np.array([each.span for each in placements.values()])
    window = window_share(sections, spans, nodes)
    tensors, metrics, bounds, centres = [], [], {}, {}
    for (name, each), span in zip(measured.items(), spans, strict=True):
        logs = node_logs(placements[name].sections, span, nodes, window)
        missing = np.isnan(logs[:, 0, 0])
        sequence = expm(np.nan_to_num(logs))
        fault = placements[name].fault or gap_fault(missing)
        rows[name] = replace(
            rows[name],
            included=not fault,
            reason=fault,
            nodes_filled=0 if fault else int(missing.sum()),
            voxels_used=each.voxels_used,
            voxels_dropped=each.voxels_dropped,
            angle_deg=round(each.agreement.angle, 1),
            share_outside=round(each.outside, 3),
            length_mm=round(float(np.ptp(span)), 1),
        )
        if not fault:
            tensors.append(fill_gaps(sequence, missing))
            metrics.append(node_metrics(placements[name].sections, span, nodes, window))
            bounds[name] = np.linspace(span[0], span[1], nodes + 1)
            centres[name] = node_centres(placements[name].sections, span, nodes, window)
    share = np.median(np.ptp(spans, axis=1) / [np.ptp(each.edges) for each in sections])
    if share < 0.9:
        cohort.log.note(
            f"The nodes of {tract} span {share:.0%} of its typical length: the part that the subjects' maps "
            "and images have in common."
        )
    stacked = np.reshape(tensors, (-1, nodes, 3, 3))
    values = dict(zip(MEASURES, np.moveaxis(scalar_measures(stacked), -1, 0), strict=True))
    if metrics:
        values |= zip(metric_names(cohort.inputs), np.moveaxis(metrics, -1, 0), strict=False)
    included = acquisition.loc[list(bounds)].reset_index(drop=True)
    snapshots = np.array([measured[name].snapshot for name in bounds])
    profiles = Tract(tuple(bounds), stacked, np.arange(nodes), values, included, snapshots=snapshots)
    return TractNodes(profiles, _table(rows, acquisition), bounds, centres)


def _table(rows: dict[str, _QcRow], acquisition: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([asdict(row) for row in rows.values()]).join(acquisition, on="subject")
