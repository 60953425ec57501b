"""What the headers of a profile table, and the names of its files and sheets, say was measured."""

import re

import numpy as np

from neurosru.geometry.tensors import COMPONENTS, MEASURES
from neurosru.tables.cells import header_key

Columns = dict[str, np.ndarray]
"""A long table's numbers, by the name of their measure."""

TENSOR = tuple(f"d{name}" for name in COMPONENTS)
LOWER_TRIANGLE = tuple(f"lt{index}" for index in range(6))
"""pyAFQ's six components."""

UNNAMED_MEASURE = "value"

_TENSOR_RELATED = (*TENSOR, *LOWER_TRIANGLE, *MEASURES, "cl")
_MODEL_PREFIXES = ("", "dti", "dki", "fwdti")
_WELL_KNOWN = (*MEASURES, "odi", "ndi", "icvf", "ficvf", "isovf", "fiso", "mk", "ak", "rk", "afd", "mtr")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")


def is_tensor_related(name: str) -> bool:
    return name in _TENSOR_RELATED


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def measure_names(headers: list[str]) -> dict[str, str]:
    """The measure of each header: the header in lower case, but ``fa`` for ``dti_fa`` or ``FA (mean)``.

    Only one model's columns lose their prefix, so that tensors never mix two models' measures.
    """
    names = {header: header.lower() for header in headers}
    keys = {header: header_key(_UNIT.sub("", header)) for header in headers}
    for prefix in _MODEL_PREFIXES:
        found = {name: [h for h in headers if keys[h] == prefix + name] for name in _TENSOR_RELATED}
        if plain := {alike[0]: name for name, alike in found.items() if len(alike) == 1}:
            return names | plain
    return names


def measure_in(name: str) -> str | None:
    """The one well-known measure that is a word of a file's or a column's name, if there is just one."""
    found = set(words(name)).intersection(_WELL_KNOWN)
    return found.pop() if len(found) == 1 else None
