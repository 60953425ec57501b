"""Who is tested for what in which tract. A design is refused here, before any work."""

from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.design.acquisition import allow_for
from neurosru.design.balance import balance
from neurosru.design.building import CodedDesign, build_design
from neurosru.design.matrices import Design
from neurosru.design.sample import Sample
from neurosru.design.summary import who_informs, who_is_compared
from neurosru.errors import InputError
from neurosru.files import file_hash
from neurosru.limits import check_size
from neurosru.profiles import Profiles
from neurosru.study.enrolment import Enrolment, enrol
from neurosru.study.question import Plan, Question, TractPlan
from neurosru.study.selection import chosen_measures, covers_tensors, untested_note
from neurosru.study.sides import join_sides
from neurosru.study.usable import Usable, completion_notes, qc_table, usable_scans
from neurosru.tables.matching import join
from neurosru.tables.subjects import Subjects, read_subjects
from neurosru.text import count


def make_plan(
    profiles: Profiles,
    subjects: Path | pd.DataFrame | Subjects,
    question: Question,
    *,
    keep_tensors: bool = False,
) -> Plan:
    """Join profiles to a subject table, and check that they can answer a question.

    A tract that cannot is skipped. ``keep_tensors`` keeps the tensors whichever measures are chosen.
    """
    subjects = read_subjects(subjects, group=question.group)
    scanned, names = (pd.unique(profiles.qc[column].to_numpy(object)) for column in ("subject", "tract"))
    check_size(
        len(scanned), len(names), max((len(tract.nodes) for tract in profiles.tracts.values()), default=0)
    )
    sessions = dict(profiles.scans["session"].items()) if "session" in profiles.scans else {}
    enrolment = enrol(join(subjects, scanned, sessions), question, list(names))
    side_methods: list[str] = []
    if enrolment.sides:
        profiles, side_methods = join_sides(profiles, enrolment.sides)

    measures = chosen_measures(question.measures, profiles.measures)
    has_tensors = any(tract.tensors is not None for tract in profiles.tracts.values())
    tensors = has_tensors and (keep_tensors or covers_tensors(measures, profiles.measures))
    usable = [
        usable_scans(name, profiles.tracts.get(name), enrolment, measures, tensors, question.node_range)
        for name in enrolment.tracts
    ]
    anywhere = np.any([tract.present for tract in usable], axis=0)
    if not anywhere.any():
        raise InputError(*(f"{tract.name} cannot be tested: {tract.why_empty}" for tract in usable))
    cohort = enrolment.sample.narrowed(anywhere, "no usable profile")
    coded = build_design(cohort, enrolment.affected)
    tracts, skipped = _tract_plans(usable, anywhere, coded.design)
    notes = [*enrolment.notes, *untested_note(measures, profiles.measures, has_tensors and not tensors)]
    files = [source for source in (subjects.path, question.exclude) if isinstance(source, Path)]
    return Plan(
        formula=coded.formula,
        coding=coded.coding,
        design=coded.design,
        measures=measures,
        tracts=tracts,
        skipped=skipped,
        scans=_scans(cohort, coded.design),
        balance=balance(cohort),
        qc=qc_table(profiles.qc, enrolment, usable),
        notes=(*notes, *completion_notes(usable)),
        methods=(*_methods(cohort, coded, tracts, enrolment, question), *side_methods, *enrolment.methods),
        inputs={str(path): file_hash(path) for path in files},
    )


def _tract_plans(
    usable: list[Usable], anywhere: np.ndarray, cohort: Design
) -> tuple[list[TractPlan], dict[str, str]]:
    """The tracts that can be tested, and why each of the others cannot."""
    tracts, skipped = [], {}
    for scans in usable:
        name, tract, present = scans.name, scans.tract, scans.present[anywhere]
        if tract is None:
            skipped[name] = scans.why_empty
            continue
        try:
            design = cohort if present.all() else cohort.subset(present)
        except InputError as error:
            skipped[name] = str(error)
            continue
        try:
            allowed, names = allow_for(design, tract.acquisition)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        tracts.append(TractPlan(name, tract, present, allowed, names, design if names else None))
    if not tracts:
        raise InputError(*(f"{name} cannot be tested: {reason}" for name, reason in skipped.items()))
    return tracts, skipped


def _scans(cohort: Sample, design: Design) -> pd.DataFrame:
    tested = cohort.specification.formula.tested
    predictors = [cohort.variables[factor] for factor in tested if factor.variable == design.term.predictor]
    return pd.DataFrame(
        {
            "subject": cohort.ids,
            "person": cohort.people,
            "group": cohort.groups[cohort.rows],
            "predictor": predictors[0] if predictors else np.nan,
        }
    )


def _methods(
    cohort: Sample, coded: CodedDesign, tracts: list[TractPlan], enrolment: Enrolment, question: Question
) -> list[str]:
    sided = bool(enrolment.sides)
    sizes = [len(tract.tract.nodes) for tract in tracts]
    nodes = " to ".join(map(str, dict.fromkeys([min(sizes), max(sizes)])))
    sentences = [
        f"We {who_is_compared(coded.design, cohort.people, sided=sided)} along {count(len(tracts), 'tract')} "
        f"of {nodes} nodes.",
        f"The model was {coded.formula}.",
        who_informs(cohort, enrolment.averaged[cohort.rows], sided=sided),
    ]
    if question.node_range is not None:
        sentences.append(f"Only nodes {question.node_range[0]} to {question.node_range[1]} were tested.")
    return sentences
