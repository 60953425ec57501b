"""Who enters a question's design, as far as the subject table and the exclusions say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurosru.design.affected import RELATIVE, Affected
from neurosru.design.formula import parse_formula, shorthand
from neurosru.design.sample import Sample, Specification
from neurosru.design.sampling import select_sample
from neurosru.errors import InputError
from neurosru.study.exclusions import Exclusion, excluded_rows, exclusion_sentences, read_exclusions
from neurosru.study.question import Question
from neurosru.study.selection import chosen_tracts, named
from neurosru.study.side_rows import side_rows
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
    affected : Affected, optional
        Where the formula holds ``relative``.
    """

    ids: np.ndarray
    reasons: np.ndarray
    sample: Sample
    tracts: list[str]
    sides: dict[str, tuple[str, str]]
    excluded: dict[str, dict[int, str]]
    affected: Affected | None
    notes: list[str]
    methods: list[str]

    @property
    def averaged(self) -> np.ndarray:
        """Which rows stand for the mean of both sides."""
        return self.affected.averaged if self.affected else np.zeros(len(self.ids), bool)


def enrol(roster: Roster, question: Question, tracts: Sequence[str]) -> Enrolment:
    """``tracts`` are the input's."""
    specification, subjects = _specification(question), roster.subjects
    sides = _sides(question, tracts)
    chosen = chosen_tracts(question.tracts, list(sides or tracts))
    exclusions = read_exclusions(question.exclude)
    everywhere, excluded = _excluded(exclusions, subjects, tracts, sides)
    firm = np.where(roster.described | (everywhere != ""), everywhere, _UNDESCRIBED)
    given = np.where(roster.scanned | (firm != ""), firm, _UNSCANNED)
    copies = 2 if sides else 1
    affected = None
    if sides:
        used = {column.casefold() for column in specification.formula.columns}
        subjects, affected = side_rows(subjects, question.affected, used, given == "")
    sample = select_sample(subjects, specification, given.repeat(copies))
    reasons = np.where(firm.repeat(copies) == "", sample.reasons, firm.repeat(copies))
    notes = _unmatched(roster.subjects.ids, reasons[::copies])
    if question.affected is not None and affected is None:
        notes.append(f"`affected` had no effect, since the formula does not hold {RELATIVE}.")
    return Enrolment(
        ids=subjects.ids,
        reasons=reasons,
        sample=sample,
        tracts=chosen,
        sides={name: pair for name, pair in sides.items() if name in chosen},
        excluded=excluded,
        affected=affected,
        notes=notes,
        methods=exclusion_sentences(exclusions) + _side_methods(question.affected, sample, affected),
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
    between_sides = question.sides and tested & {"side", RELATIVE} and question.paired is None
    blocks = question.blocks or ("subject" if between_sides else None)
    written = question.formula is not None
    return Specification(
        formula, written, question.group, question.compare, blocks, question.clusters, question.paired
    )


def _sides(question: Question, tracts: Sequence[str]) -> dict[str, tuple[str, str]]:
    sides = {}
    for name, pair in question.sides.items():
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


def _side_methods(column: str | None, sample: Sample, affected: Affected | None) -> list[str]:
    if affected is None:
        return []
    sentences = [f"The side named in {column} was called ipsi, and the other contra."]
    if people := len(set(sample.people[affected.lacking[sample.rows]])):
        who = f"{count(people, 'subject')} without a value"
        sentences.append(
            f"The mean of both sides stood for each in {who}."
            if affected.averaged.any()
            else f"Nearly all were affected on one side, so the {who} kept their two sides, to show how left "
            "and right differ by nature."
        )
    return sentences
