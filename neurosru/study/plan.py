"""Who is tested in which tract, under which relabellings. A design is refused here, before any work."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurosru.design.matrices import Design, make_design
from neurosru.design.relabellings import MAX_RESAMPLES, Relabellings
from neurosru.design.sample import Sample
from neurosru.errors import InputError
from neurosru.profiles import Profiles
from neurosru.stats.inputs import check_size
from neurosru.text import listing

MAX_RESAMPLES_IN_ALL = 10_000_000
"""Relabellings times tracts."""


@dataclass(frozen=True)
class TractPlan:
    """One tract's subjects, in the design's order.

    Attributes
    ----------
    own : Relabellings
        Give its p-values.
    shared : Relabellings
        Match the other tracts' row by row, for the correction. They differ from ``own`` only where that is
        an enumeration and the tracts have different subjects.
    """

    name: str
    subjects: list[str]
    tensors: np.ndarray
    nodes: np.ndarray
    own: Relabellings
    shared: Relabellings

    @property
    def design(self) -> Design:
        return self.own.design


@dataclass(frozen=True)
class Plan:
    """``sample`` holds those who are tested somewhere, and ``qc`` everybody, with why they are not."""

    sample: Sample
    tracts: list[TractPlan]
    skipped: dict[str, str]
    qc: pd.DataFrame


def design_of(sample: Sample) -> Design:
    """The design of a sample whose pairs are whole."""
    if sample.pairs is not None and not sample.subjects:
        raise InputError("No pair has both of its scans. Give --paired a column whose value two scans share.")
    covariates = {
        name: column if column.dtype == float else column.astype("category")
        for name, column in sample.covariates.items()
    }
    return make_design(sample.first, covariates or None, sample.blocks, sample.pairs)


def whole_pairs(sample: Sample, present: np.ndarray) -> np.ndarray:
    """``present`` less the scans whose partner is not."""
    if sample.pairs is None:
        return present
    return present & (pd.Series(present).groupby(sample.pairs).transform("sum").to_numpy() > 1)


def narrowed(sample: Sample, rows: np.ndarray) -> Sample:
    return replace(
        sample,
        subjects=tuple(np.array(sample.subjects, dtype=object)[rows]),
        first=sample.first[rows],
        covariates=sample.covariates[rows],
        blocks=None if sample.blocks is None else sample.blocks[rows],
        pairs=None if sample.pairs is None else sample.pairs[rows],
    )


def check_resamples(permutations: int, tracts: int) -> None:
    if permutations > MAX_RESAMPLES or permutations * tracts > MAX_RESAMPLES_IN_ALL:
        raise InputError(
            f"--permutations {permutations} for {tracts} tracts exceeds the limits of {MAX_RESAMPLES} "
            f"per tract and {MAX_RESAMPLES_IN_ALL} in all. Ask for fewer."
        )


def make_plan(
    sequences: Profiles, sample: Sample, scans: dict[str, str], permutations: int, seed: int
) -> Plan:
    """``scans`` gives the subject table's ID for each ID of ``sequences`` that it has."""
    check_resamples(permutations, len(sequences.tracts))
    rows, members = {}, {}
    for name, tract in sequences.tracts.items():
        rows[name] = {scans[subject]: row for row, subject in enumerate(tract.subjects) if subject in scans}
        members[name] = whole_pairs(sample, np.array([scan in rows[name] for scan in sample.subjects]))
        check_size(int(members[name].sum()), len(tract.nodes))
    anywhere = np.any([*members.values()], axis=0)
    cohort = narrowed(sample, anywhere)
    design = design_of(cohort)

    skipped = dict.fromkeys(sequences.qc["tract"], "no subject has a sequence along it")
    tracts = []
    for name, tract in sequences.tracts.items():
        present = members[name][anywhere]
        try:
            own = Relabellings(
                design.subset(present), permutations, seed, present, reverse=not design.first[0]
            )
        except InputError as error:
            skipped[name] = str(error)
            continue
        del skipped[name]
        subjects = [scan for scan, here in zip(cohort.subjects, present, strict=True) if here]
        tensors = tract.tensors[[rows[name][scan] for scan in subjects]]
        tracts.append(TractPlan(name, subjects, tensors, tract.nodes, own, own))
    if not tracts:
        raise InputError(*(f"{name} cannot be tested: {reason}" for name, reason in skipped.items()))
    if any(tract.subjects != tracts[0].subjects for tract in tracts):
        tracts = [replace(tract, shared=replace(tract.own, may_enumerate=False)) for tract in tracts]
    return Plan(cohort, tracts, skipped, _qc(sequences.qc, sample, scans, members))


def copies(plan: Plan) -> list[str]:
    """A note on subjects whose tensors are the same to the last bit: one scan entered twice."""
    twins: set[str] = set()
    for tract in plan.tracts:
        contents = pd.Series([tensors.tobytes() for tensors in tract.tensors], tract.subjects)
        repeated = contents[contents.duplicated(keep=False)]
        twins |= {" = ".join(ids) for ids in repeated.groupby(repeated).groups.values()}
    if not twins:
        return []
    return [
        f"Some subjects have identical tensors ({listing(sorted(twins))}). The p-values are too small if "
        "they are copies of one scan; keep one of each."
    ]


def _qc(
    qc: pd.DataFrame, sample: Sample, scans: dict[str, str], members: dict[str, np.ndarray]
) -> pd.DataFrame:
    """The source's QC under the subject table's IDs, with groups and the design's exclusions added."""
    groups = dict(zip(sample.subjects, np.where(sample.first, *sample.levels).tolist(), strict=True))
    left_out = sample.left_out.set_index("subject")
    qc = qc.assign(subject=[scans.get(subject, subject) for subject in qc["subject"]])
    everybody = sorted({*qc["subject"], *groups, *left_out.index})
    index = pd.MultiIndex.from_product([qc["tract"].unique(), everybody], names=["tract", "subject"])
    qc = qc.set_index(["tract", "subject"]).convert_dtypes().reindex(index).reset_index()
    tested = {name: set(np.array(sample.subjects, dtype=object)[rows]) for name, rows in members.items()}

    def reason(subject: str, tract: str, given: object) -> str:
        if subject not in groups:
            return str(left_out["reason"].get(subject, "not in the subject table"))
        if subject in tested.get(tract, ()):
            return ""
        return (isinstance(given, str) and given) or "the other scan of the pair is missing"

    reasons = list(map(reason, qc["subject"], qc["tract"], qc["reason"]))
    known = dict(left_out["group"]) | groups
    qc = qc.assign(
        group=[known.get(subject, "") for subject in qc["subject"]],
        included=[not text for text in reasons],
        reason=reasons,
    )
    leading = ["subject", "tract", "group", "included", "reason"]
    return qc[[*leading, *qc.columns.drop(leading)]]
