"""The finding in plain words, for the terminal and the top of the report."""

from dataclasses import dataclass

from neurosru.design.terms import Term
from neurosru.report.evidence import Estimate, Evidence, Stretch, gather
from neurosru.report.phrases import contrast_name, direction, size, term_words
from neurosru.report.wording import format_p, measure_name, node_span, number
from neurosru.results.data import ALPHA, ResultData
from neurosru.text import count, series

MAX_KINDS = 3
"""Sentences on where a tract differs. Four groups and four measures could fill 48; a table holds them all."""
MAX_SPANS = 3
MAX_RUNS = 2
_READING = (
    "A stretch is significant on average, not at each node, and its ends are not the edges of the effect."
)


@dataclass(frozen=True)
class Finding:
    """What was found.

    Attributes
    ----------
    significant : list of (Evidence, list of str)
        Each tract that the headline test found, with its sentences.
    remainder : str
        On the other tracts. Empty if there are none.
    secondary : list of (Evidence, list of str)
        Those of the others in which a further test found something.
    reading : str
        What a significant stretch means. Empty if there is none.
    """

    headline: str
    significant: list[tuple[Evidence, list[str]]]
    remainder: str
    secondary: list[tuple[Evidence, list[str]]]
    reading: str


def findings(data: ResultData) -> list[str]:
    """A headline, a paragraph for each significant tract, strongest first, and a word on the others."""
    finding = conclude(gather(data), data.record.term)
    paragraphs = [finding.headline]
    paragraphs += [f"{tract.name}: {' '.join(sentences)}" for tract, sentences in finding.significant]
    if finding.remainder:
        paragraphs.append(finding.remainder)
    for tract, sentences in finding.secondary:
        paragraphs.append(f"{tract.name}, by secondary tests only: {' '.join(sentences)}")
    if finding.reading:
        paragraphs.append(finding.reading)
    return paragraphs


def conclude(tracts: list[Evidence], term: Term) -> Finding:
    rest = [tract for tract in tracts if not tract.significant]
    return Finding(
        headline=_headline(tracts, term),
        significant=[(tract, _described(tract, term)) for tract in tracts if tract.significant],
        remainder=_remainder(rest, len(tracts)),
        secondary=[(tract, sentences) for tract in rest if (sentences := _secondary(tract, term))],
        reading=_READING if any(tract.stretches for tract in tracts) else "",
    )


def coordinates(tract: Evidence, stretch: Stretch) -> str:
    """The centres of a stretch's end nodes, or nothing where the anatomy is not known."""
    if tract.detail.anatomy is None:
        return ""
    centres = tract.detail.anatomy.centres[tract.positions(stretch)]
    ends = (f"({', '.join(number(round(x) + 0.0) for x in centre)})" for centre in centres[[0, -1]])
    return f"{' to '.join(dict.fromkeys(ends))} mm"


def _headline(tracts: list[Evidence], term: Term) -> str:
    words, found = term_words(term), sum(tract.significant for tract in tracts)
    baseline = tracts[0].headline.test == "cramer"
    if len(tracts) == 1:
        where = tracts[0].name
    elif found == len(tracts):
        where = "both tracts" if found == 2 else f"all {found} tracts"
    elif found:
        where = f"{found} of {len(tracts)} tracts"
    else:
        where = f"{'either' if len(tracts) == 2 else 'any'} of the {len(tracts)} tracts"
    test = _test_name(tracts[0])
    if not found:
        return f"{test} did not show {words.sought} in {where}."
    return f"{test} shows {words.sought} in {where}." if baseline else f"{words.claim} in {where}."


def _described(tract: Evidence, term: Term) -> list[str]:
    """Sentences on a significant tract: how surely, where, in which direction and by how much."""
    row = tract.headline
    p = f"corrected p = {format_p(row.p_fwer)}"
    if row.test == "cramer":
        sentences = [f"The Cramér test gave {p}, which may reflect the averages' mean or their spread."]
    else:
        sentences = [f"The test of means gave {p}."]
    if row.allowed_for:
        sentences.append(
            f"It allows for differences in acquisition ({row.allowed_for}): the raw p is {format_p(row.p)} "
            f"with that allowance and {format_p(row.p_unadjusted)} without."
        )
    sentences += _where(tract, term)
    if not tract.located:
        peak = tract.peak
        sentences.append(
            "No stretch or node is significant after correction, so the effect is not located. The strongest "
            f"node, as a description only, is {peak.first}: {direction(peak, term)}, {size(peak, term)}."
        )
    if (orientation := tract.parts.get("orientation")) and orientation.p_fwer <= ALPHA:
        sentences.append(
            "The tensors' orientation is involved, over the tract as a whole "
            f"(corrected p = {format_p(orientation.p_fwer)})."
        )
    return sentences


def _remainder(rest: list[Evidence], total: int) -> str:
    if not rest:
        return ""
    least = format_p(min(tract.headline.p_fwer for tract in rest))
    p = "smallest corrected p" if len(rest) > 1 else "corrected p"
    if len(rest) == total:
        return f"Its {p} is {least}. That is not evidence that there is no effect."
    names = series(each.name for each in rest) if len(rest) < 3 else f"the other {count(len(rest), 'tract')}"
    return (
        f"{_test_name(rest[0])} showed no effect in {names} ({p} = {least}). That is not evidence that "
        "there is none."
    )


def _test_name(tract: Evidence) -> str:
    return "The Cramér test of tract averages" if tract.headline.test == "cramer" else "The test of means"


def _secondary(tract: Evidence, term: Term) -> list[str]:
    sentences = _where(tract, term)
    broad = [
        f"{name} gave corrected p = {format_p(row.p_fwer)}"
        for test, name in (("spdsru", "the test for any difference"), ("cramer", "the Cramér baseline"))
        if (row := tract.tests.get(test)) and row.p_fwer <= ALPHA
    ]
    if broad:
        sentences.append(
            f"Unlike the test of means, {series(broad)}. That may come from variability, which motion or "
            "noise can cause, and does not show an effect in the tissue."
        )
    return sentences


def _where(tract: Evidence, term: Term) -> list[str]:
    """Stretches first, then single nodes, then the whole tract."""
    kinds, runs = _by_kind(tract.stretches), _by_kind(tract.node_runs)
    sentences = []
    for same in (kinds or runs)[:MAX_KINDS]:
        clearest = same[0].clearest
        places = _places(tract, same, averaged=bool(kinds))
        if len(same) > 1 or (clearest.first, clearest.last) != (same[0].first, same[0].last):
            places += f"; most clearly at {_nodes(clearest.first, clearest.last)}"
        sentences.append(f"{direction(clearest, term)} {places}, {_numbers(clearest, term)}.")
    if further := sum(map(len, (kinds or runs)[MAX_KINDS:])):
        sentences.append(f"Other measures or contrasts are significant in {count(further, 'more place')}.")
    if kinds and runs:
        clearest_runs = [same[0] for same in runs[:MAX_RUNS]]
        single = [
            f"{_label(run.clearest, term)} at {node_span(run.first, run.last)}" for run in clearest_runs
        ]
        others = ", among others" if len(tract.node_runs) > len(single) else ""
        sentences.append(f"Nodes that are significant by themselves: {series(single)}{others}.")
    whole = next(iter(tract.whole.values()), None)
    if whole and whole.row.p_fwer <= ALPHA:
        sentences.append(f"{direction(whole, term)} over the whole tract, {_numbers(whole, term)}.")
    return sentences


def _by_kind(stretches: list[Stretch]) -> list[list[Stretch]]:
    """Those of one measure, contrast and sign together. Both levels keep the strongest first."""
    kinds: dict[tuple[str, str, bool], list[Stretch]] = {}
    for stretch in stretches:
        kinds.setdefault(stretch.clearest.kind, []).append(stretch)
    return list(kinds.values())


def _places(tract: Evidence, same: list[Stretch], *, averaged: bool) -> str:
    if len(same) == 1 and same[0].first == same[0].last:
        places = f"at node {same[0].first}"
    else:
        places = f"{'on average over' if averaged else 'at'} nodes {_spans(same)}"
    if millimetres := coordinates(tract, same[0]):
        which = f"{node_span(same[0].first, same[0].last)} at " if len(same) > 1 else ""
        places += f" [{which}{millimetres}]"
    return places


def _spans(same: list[Stretch]) -> str:
    """The strongest few, in the tract's order, so that the one whose numbers are quoted is among them."""
    listed = sorted(same[:MAX_SPANS], key=lambda stretch: stretch.first)
    spans = [node_span(stretch.first, stretch.last) for stretch in listed]
    if len(same) > MAX_SPANS:
        spans.append(f"{len(same) - MAX_SPANS} more")
    return series(spans)


def _nodes(first: int, last: int) -> str:
    return f"{'node' if first == last else 'nodes'} {node_span(first, last)}"


def _label(estimate: Estimate, term: Term) -> str:
    name = measure_name(estimate.measure)
    return name if len(term.contrasts) == 1 else f"{name} ({contrast_name(estimate.contrast)})"


def _numbers(estimate: Estimate, term: Term) -> str:
    return f"{size(estimate, term)} (corrected p = {format_p(estimate.row.p_fwer)})"
