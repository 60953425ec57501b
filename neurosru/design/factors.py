"""The factors of a formula: a column, or one of a fixed list of transforms of columns.

A factor's text is parsed and then interpreted here, node by node. It is never handed to ``eval``.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from neurosru.errors import InputError
from neurosru.text import series

Reading = Literal["column", "covariate", "categories", "number", "curve"]
Compute = Callable[[Mapping[str, np.ndarray]], Any]

MAX_CURVE_COLUMNS = 10
MAX_CALL_LENGTH = 200
"""It bounds how deeply a call can be nested."""

_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "center": lambda values: values - values.mean(),
    "scale": lambda values: (values - values.mean()) / values.std(ddof=1),
}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_CURVE_OPTIONS = {"bs": {"df": 3, "degree": 3}, "poly": {"degree": 1}}
"""With their defaults. The first may also be given by position."""

_NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*[(=])")


@dataclass(frozen=True)
class Factor:
    """One factor. Two are equal if they differ only in case, spaces and backticks.

    Attributes
    ----------
    text : str
        As in the formula.
    variable : str
        What its values are called: ``site`` for ``C(site)``, ``age`` for ``bs(age)``, or ``log(age)``.
    reading : str
        ``column`` is typed by what it holds, and so is ``covariate``, which was named without a formula.
    compute : callable, optional
        For a number or a curve, its values from the numbers in ``columns``.
    curve, options
        The basis of a curve, with its arguments.
    """

    key: str
    text: str = field(compare=False)
    variable: str = field(compare=False)
    reading: Reading = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    compute: Compute | None = field(default=None, compare=False)
    curve: str = field(default="", compare=False)
    options: Mapping[str, int] = field(default_factory=dict, compare=False)


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if name.isidentifier() else f"`{name}`"


def _key(text: str) -> str:
    return re.sub(r"[\s`]", "", text).casefold()


def column_factor(name: str, reading: Reading = "column") -> Factor:
    return Factor(_key(name), quoted(name), name, reading, (name,))


def call_factor(text: str) -> Factor:
    """The factor that a call such as ``bs(age, df=3)`` stands for. Any call that is not listed is refused."""
    if len(text) > MAX_CALL_LENGTH:
        raise InputError(
            f"`formula`: {text[:30]}... is longer than the limit of {MAX_CALL_LENGTH} characters."
        )
    columns: dict[str, str] = {}

    def placeholder(match: re.Match) -> str:
        # Columns such as `class` are no Python names.
        return columns.setdefault(match[1] or match[2], f"_{len(columns)}_")

    try:
        call = ast.parse(_NAME.sub(placeholder, text).replace("^", "**").strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise _not_allowed(text) from None
    names = {stand_in: name for name, stand_in in columns.items()}
    if not (names and isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.args):
        raise _not_allowed(text)
    function, argument = call.func.id, call.args[0]
    column = names.get(argument.id) if isinstance(argument, ast.Name) else None
    if function in ("C", "factor") and column and len(call.args) == 1 and not call.keywords:
        return Factor(_key(text), text, column, "categories", (column,))
    if function not in _CURVE_OPTIONS:
        return Factor(_key(text), text, text, "number", tuple(columns), _interpreted(call, names, text))
    compute, options = _interpreted(argument, names, text), _curve_options(function, call, text)
    variable = column or re.sub(r"_\d+_", lambda match: names[match[0]], ast.unparse(argument))
    return Factor(_key(text), text, variable, "curve", tuple(columns), compute, function, options)


def _interpreted(node: ast.expr, names: dict[str, str], text: str) -> Compute:
    match node:
        case ast.Name(id=name) if name in names:
            return lambda table: table[names[name]]
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e100:
            number = np.float64(value)
            return lambda table: number
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            inner = _interpreted(operand, names, text)
            return lambda table: -inner(table)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            first, second = _interpreted(left, names, text), _interpreted(right, names, text)
            return lambda table: _OPERATORS[type(op)](first(table), second(table))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            inner = _interpreted(argument, names, text)
            return lambda table: _FUNCTIONS[name](inner(table))
    raise _not_allowed(text)


def _curve_options(curve: str, call: ast.Call, text: str) -> dict[str, int]:
    defaults = _CURVE_OPTIONS[curve]
    given = [(next(iter(defaults)), value) for value in call.args[1:]]
    given += [(str(keyword.arg), keyword.value) for keyword in call.keywords]
    options = {}
    for name, node in given:
        value = node.value if isinstance(node, ast.Constant) else None
        if name not in defaults or name in options or type(value) is not int:
            raise InputError(
                f"`formula`: in {text}, {curve} takes only whole numbers for {series(defaults)}."
            )
        options[name] = value
    degree = options.get("degree", defaults["degree"])
    if not 1 <= degree <= options.get("df", degree) <= MAX_CURVE_COLUMNS:
        raise InputError(
            f"`formula`: in {text}, degree and df must be from 1 to {MAX_CURVE_COLUMNS}, and df at least the "
            f"degree, which is {degree}."
        )
    return options


def _not_allowed(text: str) -> InputError:
    return InputError(
        f"`formula`: {text} is not allowed. A formula runs no code: it may hold column names, C(column), "
        f"bs(column, df=3), poly(column, 2), and {series(_FUNCTIONS)} of columns and their arithmetic. "
        "To order two levels, use `compare`."
    )
