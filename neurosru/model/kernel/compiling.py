"""How the kernel's functions are compiled, and kept between runs where that is possible."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

from neurosru.files import content_key, file_hash

logger = logging.getLogger(__name__)

inline = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
routine = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")

_FOLDER = Path(__file__).parent
_SOURCES = content_key(*map(file_hash, [*sorted(_FOLDER.glob("*.py")), _FOLDER.with_name("weights.py")]))


def entry_point(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function that Python calls. It runs without the interpreter's lock."""
    # Numba's cache watches only the function's own file, but is named after the function.
    function.__qualname__ += f"_{_SOURCES[:16]}"
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    uncached = njit(**options)(function)
    try:
        compiled = njit(cache=True, **options)(function)
    except RuntimeError as error:  # no folder can be written to
        logger.debug("The kernel is compiled without a cache: %s", error)
        return uncached

    def call(*arguments: Any) -> None:
        nonlocal compiled
        try:
            compiled(*arguments)
        except OSError as error:  # the disk or the quota is full
            logger.debug("The kernel is compiled without a cache: %s", error)
            compiled = uncached
            compiled(*arguments)

    return call
