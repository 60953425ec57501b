"""Who enters a question's design, as far as the subject table and the exclusions say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurosru.design.formula import parse_formula, shorthand
from neurosru.design.sample import Sample, Specification
from neurosru.design.sampling import select_sample
from neurosru.design.ties import Ties
from neurosru.errors import InputError
from neurosru.study.exclusions import Exclusion, excluded_rows, exclusion_sentences, read_exclusions
from neurosru.study.question import Question
from neurosru.study.selection import check_node_range, chosen_tracts, named, side_pairs
from neurosru.study.sides import side_rows
from neurosru.tables.matching import Roster
from neurosru.tables.subjects import Subjects
from neurosru.text import count, listing

_LISTED_IDS = 50
_UNSCANNED = "not in the profile table"
_UNDESCRIBED = "not in the subject table"


@dataclass(frozen=True)
class Enrolment:
    """The roster's rows (with ``sides``, two for each), and the sample among them.

    Attributes
    ----------
    ids, reasons : (rows,) ndarray of str
        A reason says why the scan is left out of every tract, and is otherwise empty.
    tracts : list of str
        Those to test.
    sides : dict
        As in `Question`, under the input's own names.
    excluded : dict
        By tract, the reason for each row that is left out of that tract alone.
    averaged : (rows,) ndarray of bool
        Which stand for the mean of both sides.
    """

    ids: np.ndarray
    reasons: np.ndarray
    sample: Sample
    tracts: list[str]
    sides: dict[str, tuple[str, str]]
    excluded: dict[str, dict[int, str]]
    averaged: np.ndarray
    notes: list[str]
    methods: list[str]

    @property
    def ties(self) -> Ties:
        return Ties("relative", self.averaged)


def enrol(roster: Roster, question: Question, tracts: Sequence[str]) -> Enrolment:
    """``tracts`` are the input's."""
    check_node_range(question.node_range)
    specification, subjects = _specification(question), roster.subjects
    sides = _sides(question, tracts)
    chosen = chosen_tracts(question.tracts, list(sides or tracts))
    exclusions = read_exclusions(question.exclude)
    everywhere, excluded = _excluded(exclusions, subjects, tracts, sides)
    firm = np.where(roster.described | (everywhere != ""), everywhere, _UNDESCRIBED)
    given = np.where(roster.scanned | (firm != ""), firm, _UNSCANNED)
    copies = 2 if sides else 1
    averaged = np.zeros(len(given), bool)
    if sides:
        used = {column.casefold() for column in specification.formula.columns}
        subjects, averaged = side_rows(subjects, question.affected, used)
    sample = select_sample(subjects, specification, given.repeat(copies))
    reasons = np.where(firm.repeat(copies) == "", sample.reasons, firm.repeat(copies))
    return Enrolment(
        ids=subjects.ids,
        reasons=reasons,
        sample=sample,
        tracts=chosen,
        sides={name: pair for name, pair in sides.items() if name in chosen},
        excluded=excluded,
        averaged=averaged,
        notes=_unmatched(roster.subjects.ids, reasons[::copies])
        + _side_notes(question, sample, subjects, averaged),
        methods=exclusion_sentences(exclusions) + _side_methods(question, sample, averaged),
    )


def _specification(question: Question) -> Specification:
    if question.formula is not None:
        formula = parse_formula(question.formula, question.term, question.covariates)
    elif question.term is not None and question.term.casefold() != question.group.casefold():
        raise InputError(
            f"`term` is {question.term!r}, but there is no formula to take it from. Give `formula`."
        )
    else:
        formula = shorthand(question.group, question.covariates)
    tested = {column.casefold() for factor in formula.tested for column in factor.columns}
    between_sides = question.sides and tested & {"side", "relative"} and question.paired is None
    blocks = question.blocks or ("subject" if between_sides else None)
    written = question.formula is not None
    return Specification(
        formula, written, question.group, question.compare, blocks, question.clusters, question.paired
    )


def _sides(question: Question, tracts: Sequence[str]) -> dict[str, tuple[str, str]]:
    sides = {}
    for name, pair in side_pairs(question).items():
        left, right = (named(side, tracts, "`sides`", "tract") for side in pair)
        if left == right:
            raise InputError(f"`sides` gives {left!r} twice for {name}. Name the left tract, then the right.")
        sides[name] = left, right
    return sides


def _excluded(
    exclusions: Sequence[Exclusion],
    subjects: Subjects,
    tracts: Sequence[str],
    sides: Mapping[str, tuple[str, str]],
) -> tuple[np.ndarray, dict[str, dict[int, str]]]:
    """The reasons for leaving each row of ``subjects`` out of all tracts, and `Enrolment.excluded`."""
    everywhere = np.full(len(subjects.ids), "", dtype=object)
    by_tract: dict[str, dict[int, str]] = {}
    for exclusion, rows in zip(exclusions, excluded_rows(exclusions, subjects), strict=True):
        if not exclusion.tract:
            everywhere[rows] = exclusion.reason
            continue
        tract = named(exclusion.tract, [*tracts, *sides], "`exclude`", "tract")
        if not sides:
            by_tract.setdefault(tract, {}).update(dict.fromkeys(rows, exclusion.reason))
        for name, pair in sides.items():
            halves = [2 * row + k for row in rows for k, side in enumerate(pair) if tract in (side, name)]
            by_tract.setdefault(name, {}).update(dict.fromkeys(halves, exclusion.reason))
    return everywhere, by_tract


def _unmatched(ids: np.ndarray, reasons: np.ndarray) -> list[str]:
    sets = {"profile": _UNDESCRIBED, "subject": _UNSCANNED}
    return [
        f"In the {table} table but {reason}, so left out ({len(names)}): {listing(names, _LISTED_IDS)}."
        for table, reason in sets.items()
        if len(names := ids[reasons == reason])
    ]


def _side_notes(question: Question, sample: Sample, subjects: Subjects, averaged: np.ndarray) -> list[str]:
    if question.affected is None:
        return []
    used = {column.casefold() for column in sample.specification.formula.columns}
    if "relative" not in used:
        return ["`affected` had no effect, since the formula does not hold relative."]
    ipsi = sample.rows[(subjects.cells["relative"][sample.rows] == "ipsi") & ~averaged[sample.rows]]
    left, right = np.bincount(ipsi % 2, minlength=2)
    if left == right or "side" in used:
        return []
    return [
        f"The affected side is the left in {count(left, 'scan')} and the right in {right:,}, so a difference "
        "between left and right is part of that between ipsi and contra. To remove it, add side to `formula`."
    ]


def _side_methods(question: Question, sample: Sample, averaged: np.ndarray) -> list[str]:
    if question.affected is None:
        return []
    sentence = f"The side named in {question.affected} was called ipsi, and the other contra."
    if people := len(set(sample.people[averaged[sample.rows]])):
        sentence += f" The mean of both sides stood for each in {count(people, 'subject')} without a value."
    return [sentence]
