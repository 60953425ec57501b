"""The finding in plain words, for the terminal and the top of the report."""

from typing import Any

from neurosru.report.evidence import Evidence, Stretch, Verdict, gather
from neurosru.report.wording import ALPHA, format_p, group_names
from neurosru.results.folder import Results
from neurosru.text import count, series


def findings(results: Results) -> list[str]:
    """A headline, a paragraph for each tract that differs, strongest first, and a word on the others."""
    tracts, groups = gather(results), group_names(results.run)
    paragraphs = [f"{tract.name}: {' '.join(describe(tract, groups))}" for tract in differing(tracts)]
    return [headline(tracts, groups), *paragraphs, *remainder(tracts, groups)]


def differing(tracts: list[Evidence]) -> list[Evidence]:
    found = [tract for tract in tracts if tract.differs]
    return sorted(found, key=lambda t: (t.verdict is not Verdict.MEAN, t.main.p_fwer, -t.main.statistic))


def headline(tracts: list[Evidence], groups: tuple[str, str]) -> str:
    found, (a, b) = differing(tracts), groups
    if not tracts:
        return f"No tract could be tested, so {a} and {b} were not compared."
    if not found:
        where = (
            tracts[0].name
            if len(tracts) == 1
            else f"{'either' if len(tracts) == 2 else 'any'} of the {len(tracts)} tracts"
        )
        test = "SPD-SRU" if "spdsru" in tracts[0].tests else "Cramér"
        return f"The {test} test did not show a difference between {a} and {b} in {where}."
    where = tracts[0].name if len(tracts) == 1 else f"{len(found)} of {len(tracts)} tracts"
    if len(found) == len(tracts) == 2:
        where = "both tracts"
    means = sum(tract.verdict is Verdict.MEAN for tract in found)
    if found[0].verdict is Verdict.CRAMER:
        return f"{a} and {b} differ in {where}, by the Cramér test of tract averages."
    if means == len(found):
        return f"Mean tensors differ between {a} and {b} in {where}."
    if means:
        return f"{a} and {b} differ in {where}; mean tensors were shown to differ in {means} of them."
    return f"{a} and {b} differ in {where}, but mean tensors were not shown to differ."


def describe(tract: Evidence, groups: tuple[str, str]) -> list[str]:
    """Sentences on a tract that differs: in what, where, in which direction and by how much."""
    p = {test: f"corrected p = {format_p(row.p_fwer)}" for test, row in tract.tests.items()}
    if tract.verdict is Verdict.CRAMER:
        sentences = [
            f"Tensors averaged along the tract differ ({p['cramer']}), in their mean or in their spread."
        ]
    elif tract.verdict is Verdict.MEAN:
        wider = (
            "" if tract.significant("spdsru") else f"; the broader test for any difference gave {p['spdsru']}"
        )
        sentences = [f"Mean tensors differ ({p['spdsru_mean']}{wider})."]
    else:
        sentences = [
            f"The groups differ ({p['spdsru']}), "
            f"but mean tensors were not shown to differ ({p['spdsru_mean']}).",
            f"The evidence {'comes' if tract.verdict is Verdict.VARIABILITY else 'may come'} from "
            "variability and along-tract dynamics, which motion or noise can cause.",
        ]
    if tract.stretches:
        located = _located(tract.stretches, groups)
        if tract.verdict in (Verdict.VARIABILITY, Verdict.UNRESOLVED):
            located[0] = f"In the separate node-wise test, {located[0]}"
        sentences += located
    elif tract.verdict in (Verdict.MEAN, Verdict.CRAMER):
        peak = tract.strongest
        sentences.append(
            "No single node is significant after correction, so the difference is not located. As a "
            f"description only, the strongest contrast is {_direction(peak)} {peak.measure.upper()} in "
            f"{groups[0]} ({_size(peak)})."
        )
    orientation = tract.parts.get("orientation")
    if orientation and orientation.p_fwer <= ALPHA and tract.verdict is Verdict.MEAN:
        sentences.append(
            f"Orientation differs over the tract as a whole (corrected p = {format_p(orientation.p_fwer)})."
        )
    return sentences


def remainder(tracts: list[Evidence], groups: tuple[str, str]) -> list[str]:
    """On the tracts in which no difference was shown, and on what the secondary tests saw there."""
    rest = [tract for tract in tracts if not tract.differs]
    if not rest:
        return []
    best = format_p(min(tract.main.p_fwer for tract in rest))
    p = f"{'smallest ' if len(rest) > 1 else ''}corrected p = {best}"
    names = (
        series(tract.name for tract in rest) if len(rest) < 3 else f"the other {count(len(rest), 'tract')}"
    )
    opening = (
        f"No difference was shown in {names} ({p})."
        if len(rest) < len(tracts)
        else f"The {p.replace('=', 'is')}."
    )
    sentences = [f"{opening} That is not evidence that the groups are alike."]
    for tract in rest:
        seen = _located(tract.stretches, groups)
        if tract.significant("cramer"):
            seen.append(f"The Cramér baseline gave corrected p = {format_p(tract.tests['cramer'].p_fwer)}.")
        if seen:
            sentences.append(f"{tract.name}, by secondary tests only: {' '.join(seen)}")
    return sentences


def _located(stretches: list[Stretch], groups: tuple[str, str]) -> list[str]:
    """A sentence for each measure and direction, the strongest first."""
    kinds: dict[tuple[str, str], list[Stretch]] = {}
    for stretch in stretches:
        kinds.setdefault((stretch.measure, _direction(stretch.peak)), []).append(stretch)
    sentences = []
    for (measure, direction), same in kinds.items():
        single = len(same) == 1 and same[0].first == same[0].last
        spans = series((stretch.span for stretch in sorted(same, key=lambda stretch: stretch.first)), 4)
        sentences.append(
            f"{measure.upper()} is {direction} in {groups[0]} at {'node' if single else 'nodes'} {spans} "
            f"({_size(same[0].peak, at=not single)})."
        )
    return sentences


def _direction(row: Any) -> str:
    return "higher" if row.difference > 0 else "lower"


def _size(row: Any, *, at: bool = True) -> str:
    share = abs(row.difference / row.mean_b) if row.mean_b else 0
    percent = f"{share:.{0 if share >= 0.02 else 1}%}, or " if share else ""
    return f"by {percent}{abs(row.effect):.1f} SD" + (f", at node {row.node}" if at else "")
