"""A formula's terms, and which one of them is tested. formulaic parses it; nothing evaluates it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

from neurosru.design.factors import Factor, call_factor, column_factor
from neurosru.errors import InputError
from neurosru.text import listing

Product = tuple[Factor, ...]
"""One term: a factor, or an interaction of several."""

MAX_LENGTH = 1000
MAX_TERMS = 100
MAX_ORDER = 4
"""Factors in one interaction."""


@dataclass(frozen=True)
class Formula:
    """The tested term and the others, among which are all the lower terms of every interaction."""

    tested: Product
    others: tuple[Product, ...]

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in (self.tested, *self.others) for factor in term))

    @property
    def columns(self) -> tuple[str, ...]:
        """As the user spelled them, those of the tested term first."""
        return tuple(dict.fromkeys(column for factor in self.factors for column in factor.columns))


def spelled(term: Product) -> str:
    return ":".join(factor.text for factor in term)


def shorthand(group: str, covariates: Iterable[str] = ()) -> Formula:
    """The formula that compares the categories of one column, adjusted for some others."""
    return Formula((column_factor(group, "categories"),), _covariates(covariates))


def parse_formula(text: str, term: str | None = None, covariates: Iterable[str] = ()) -> Formula:
    """Read the right-hand side of a formula, with any further ``covariates``.

    ``term`` is the one to test. By default it is the first as written, and ``a:b`` for ``a*b``.
    """
    written, tested = _parsed(text, "formula")
    terms: dict[frozenset[Factor], Product] = {}
    lower = [part for product in written for k in range(1, len(product)) for part in combinations(product, k)]
    for product in (*written, *lower, *_covariates(covariates)):
        terms.setdefault(frozenset(product), product)
    if term is not None:
        tested = _chosen(term, list(terms.values()))
    others = [product for factors, product in terms.items() if factors != frozenset(tested)]
    formula = Formula(tested, tuple(sorted(others, key=len)))
    _check_lone_slope(formula)
    return formula


def _covariates(names: Iterable[str]) -> tuple[Product, ...]:
    return tuple(dict.fromkeys((column_factor(name, "covariate"),) for name in names))


def _chosen(text: str, terms: list[Product]) -> Product:
    """The term that ``text`` spells, or else the only one in its columns: ``age`` for ``bs(age, df=3)``."""

    def variables(term: Product) -> list[list[str]]:
        return sorted([column.casefold() for column in factor.columns] for factor in term)

    unquoted = [term for term in terms if spelled(term).replace("`", "") == text]
    if len(unquoted) == 1:
        return unquoted[0]
    written, asked = _parsed(text, "term")
    exact = [term for term in terms if set(term) == set(asked)]
    plain = all(factor.reading == "column" for factor in asked)
    found = exact or [term for term in terms if plain and variables(term) == variables(asked)]
    if len(found) != 1 or not all(set(term) <= set(asked) for term in written):
        raise InputError(
            f"`term` is {text!r}, which is not one term of the formula. Name one of "
            f"{listing(map(spelled, terms), 20)}."
        )
    return found[0]


def _check_lone_slope(formula: Formula) -> None:
    """Beside ``I(age**2)``, the coefficient of ``age`` is the slope at birth, which nobody means to test."""
    for tested in formula.tested:
        columns = [column.casefold() for column in tested.columns]
        for other in formula.factors:
            same = [column.casefold() for column in other.columns] == columns
            if same and tested.reading == "column" and other.reading in ("number", "curve"):
                raise InputError(
                    f"`formula`: {tested.text} has no one slope beside {other.text}. To test its curve, "
                    f"write poly({tested.text}, 2) or bs({tested.text}, df=3) in place of both."
                )


def _parsed(text: str, option: str) -> tuple[tuple[Product, ...], Product]:
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(
            f"`{option}` must be text of at most {MAX_LENGTH} characters, such as 'group + age'."
        )
    return _terms(text.strip().removeprefix("~"), option)


@lru_cache(maxsize=64)
def _terms(text: str, option: str) -> tuple[tuple[Product, ...], Product]:
    """The terms as written, and the highest one of the first summand."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.algos import tokenize, tokens_to_ast

    try:
        tokens = list(tokenize(text))
        _check_tokens(tokens, text, option)
        tree = tokens_to_ast(tokens, DefaultOperatorResolver())
    except FormulaicError as error:
        reason = str(error).splitlines()[0].replace("`", "'")
        raise InputError(
            f"`{option}` {text!r} cannot be read: {reason} Put backticks around a column name that holds "
            "spaces or signs."
        ) from None
    operators = sum(token.kind.value == "operator" for token in tokens)
    if operators > MAX_TERMS or _size(tree) > MAX_TERMS:
        raise InputError(f"`{option}` expands to more than {MAX_TERMS} terms, which is the limit. Drop some.")
    summands = [terms for terms in map(_products, _summands(tree)) if terms]
    if not summands:
        raise InputError(f"`{option}` {text!r} names no column. Write one such as 'group + age'.")
    written = tuple(term for terms in summands for term in terms)
    if max(map(len, written)) > MAX_ORDER:
        raise InputError(f"`{option}` {text!r} has an interaction of over {MAX_ORDER} factors. Drop some.")
    return written, max(summands[0], key=len)


def _check_tokens(tokens: list[Any], text: str, option: str) -> None:
    hints = {
        "~": "Write only the right-hand side: the measures are chosen with `measures`.",
        "|": "A person's scans are always one cluster, so no random effect is needed; see `clusters`.",
    }
    for token in tokens:
        allowed = {"operator": ("+", ":", "*"), "value": ("1",)}.get(token.kind.value)
        if allowed and token.token not in allowed:
            hint = hints.get(
                token.token,
                "Join terms with +, : and *, put arithmetic inside I(...), and put backticks around a column "
                "name that holds signs. The intercept is always there.",
            )
            raise InputError(f"`{option}` {text!r} holds {token.token!r}, which is not allowed. {hint}")


def _size(node: Any) -> int:
    """The most terms that a node of the syntax tree can expand to, found without expanding it."""
    if not hasattr(node, "args"):
        return 1
    sizes = [_size(argument) for argument in node.args]
    both = sizes[0] * sizes[-1]
    return {"+": sum(sizes), ":": both, "*": sum(sizes) + both}[node.operator.symbol]


def _summands(node: Any) -> list[Any]:
    if hasattr(node, "args") and node.operator.symbol == "+":
        return [summand for argument in node.args for summand in _summands(argument)]
    return [] if node is None else [node]


def _products(node: Any) -> list[Product]:
    products = []
    for term in node.to_terms():
        factors = [
            column_factor(factor.expr) if factor.eval_method.value == "lookup" else call_factor(factor.expr)
            for factor in term.factors
            if factor.eval_method.value != "literal"
        ]
        if factors:
            products.append(tuple(dict.fromkeys(factors)))
    return products
