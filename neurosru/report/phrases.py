"""How each kind of term, and an estimate of it, is put into words."""

from dataclasses import dataclass
from itertools import combinations

from neurosru.design.levels import level_name
from neurosru.design.terms import Contrast, Term
from neurosru.report.evidence import Estimate
from neurosru.report.wording import measure_name, number


@dataclass(frozen=True)
class TermWords:
    """What a term is called.

    Attributes
    ----------
    claim : str
        A clause that is true where the test of means is significant.
    sought : str
        What a test does or does not show: ``a difference between A and B``.
    estimate : str
        What the tables' ``difference`` is.
    """

    title: str
    claim: str
    sought: str
    estimate: str


def term_words(term: Term) -> TermWords:
    names = [level_name(term, level) for level in term.levels]
    if len(names) == 2:
        versus, between = " versus ".join(names), f"between {' and '.join(names)}"
    else:
        versus, between = (
            f"{len(names)} groups by {term.factor}",
            f"between the {len(names)} levels of {term.factor}",
        )
    predictor = term.predictor or term.name
    match term.kind:
        case "groups":
            return TermWords(
                versus, f"Mean profiles differ {between}", f"a difference {between}", "Difference"
            )
        case "slope":
            claim, sought = f"Mean profiles vary with {term.name}", f"an association with {term.name}"
            return TermWords(f"Association with {term.name}", claim, sought, "Slope")
        case "curve":
            claim, sought = f"Mean profiles vary with {predictor}", f"an association with {predictor}"
            return TermWords(f"A curve in {predictor}", claim, sought, "Difference")
        case "slopes":
            claim = f"The change with {predictor} differs {between}"
            sought = f"a difference {between} in the change with {predictor}"
            return TermWords(f"Change with {predictor}: {versus}", claim, sought, "Difference in slope")
        case "interaction":
            sought = f"the interaction {term.name}"
            return TermWords(
                f"The interaction {term.name}", f"Mean profiles show {sought}", sought, "Interaction"
            )


def contrast_name(contrast: Contrast) -> str:
    return _with_minus(contrast.name)


def _with_minus(name: str) -> str:
    return name.replace(" - ", " \N{MINUS SIGN} ")


def direction(estimate: Estimate, term: Term) -> str:
    """A clause such as ``FA is lower in A than in B``, or ``FA falls with age``."""
    measure, contrast = measure_name(estimate.measure), estimate.contrast
    way = "higher" if estimate.positive else "lower"
    if term.kind == "slope":
        return f"{measure} {'rises' if estimate.positive else 'falls'} with {contrast.name}"
    if term.kind in ("groups", "slopes") and contrast.levels:
        a, b = (level_name(term, level) for level in contrast.levels)
        what = measure if term.kind == "groups" else f"The slope of {measure} with {term.predictor}"
        return f"{what} is {way} in {a} than in {b}"
    if term.kind == "curve":
        a, b = contrast.name.removeprefix(f"{term.predictor}: ").split(" - ")
        return f"{measure} is {way} at {term.predictor} {a} than at {b}"
    outer, *inner = contrast.name.split(" × ")
    pairs = {f"({a} - {b})": (a, b) for a, b in combinations(term.levels, 2)}
    if outer in pairs and len(inner) == 1:
        a, b = (level_name(term, level) for level in pairs[outer])
        return f"The difference in {measure} {_with_minus(inner[0])} is {way} in {a} than in {b}"
    return f"For {measure}, {contrast_name(contrast)} is {'positive' if estimate.positive else 'negative'}"


def size(estimate: Estimate, term: Term) -> str:
    """How much, in the measure's own unit or as a share of it, and in standard deviations."""
    row = estimate.row
    amount = f"{number(abs(row.difference), 2)} {estimate.measure.unit}".rstrip()
    standardised = f"{abs(row.effect):.{1 if abs(row.effect) >= 1 else 2}f} SD"
    if term.kind in ("slope", "slopes"):
        predictor = estimate.contrast.name if term.kind == "slope" else term.predictor
        return f"by {amount} per unit of {predictor}, or {standardised} per SD of it"
    # A percentage means nothing for a measure that lies about zero, such as torsion.
    if term.kind == "groups" and row.effect and row.mean_b > abs(row.difference / row.effect):
        share = abs(row.difference / row.mean_b)
        amount = f"{share:.{0 if share >= 0.02 else 1}%}"
    return f"by {amount}, or {standardised}"
