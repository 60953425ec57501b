"""Nested dataclasses as the arrays of one .npz file, without pickles.

The array ``contents`` holds JSON, in which each array is replaced by a reference to its numbered entry.
"""

import json
from dataclasses import fields, is_dataclass
from functools import cache
from types import GenericAlias
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import ConfigDict, TypeAdapter

from neurosru.files import Arrays

Packed = TypeVar("Packed")


def pack(value: object) -> Arrays:
    arrays: Arrays = {}

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[str(len(arrays))] = item
            return {"$array": len(arrays) - 1}
        if isinstance(item, pd.DataFrame):
            return {"$frame": [_column(item.index), *(_column(item[name]) for name in item)]}
        if is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in fields(item)}
        return item.item()

    contents = json.dumps(value, default=plain).encode()
    return {"contents": np.frombuffer(contents, np.uint8), **arrays}


def unpack(arrays: Arrays, kind: type[Packed]) -> Packed:
    """The value that `pack` was given. A ValueError or LookupError says that it is not of this ``kind``."""

    def restored(item: dict[str, Any]) -> Any:
        if isinstance(item.get("$array"), int):
            return arrays[str(item["$array"])]
        if isinstance(item.get("$frame"), list):
            index, *columns = (
                pd.Series(cells, dtype=dtype, name=name) for name, dtype, cells in item["$frame"]
            )
            frame = pd.DataFrame({column.name: column for column in columns}, index=index.index)
            return frame.set_axis(pd.Index(index))
        return item

    return typed(json.loads(arrays["contents"].tobytes(), object_hook=restored), kind)


def typed(plain: Any, kind: type[Packed]) -> Packed:
    """Dicts and lists as the dataclasses and tuples that ``kind`` declares."""
    # A dataclass cannot be given a configuration directly, but a list of them can.
    return _adapter(GenericAlias(list, kind)).validate_python([plain])[0]


@cache
def _adapter(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))


def _column(cells: pd.Series | pd.Index) -> list:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return [cells.name, str(cells.dtype), cells.to_numpy()]
    return [cells.name, str(cells.dtype), cells.to_numpy(object, na_value=None).tolist()]
