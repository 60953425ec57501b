"""Opening the file that a tract's pattern names for one subject."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from neurosru.dti.tract_files import TractFile
from neurosru.errors import InputError
from neurosru.extraction import layouts
from neurosru.images.grid import Grid
from neurosru.images.streamlines import is_streamline_file, is_tck, open_streamlines
from neurosru.images.volumes import open_image, stem

_CHOICE = re.compile(r"(?P<pattern>.+):(?P<choice>weights|\s*\d+(\s*,\s*\d+)*)")
_TRACKERS_MAPS = ("fdt_paths", "density", "sum_density", "densityNorm")


@dataclass(frozen=True)
class TractHeader:
    """``own`` says that each subject has its own file; ``mni`` that its header points to MNI space."""

    file: TractFile
    grid: Grid | None
    mni: bool = False
    own: bool = False


KnownTracts = dict[tuple[Path, str], TractHeader]
"""The files already opened, by path and what was chosen in them."""


def open_tract(
    finder: layouts.Finder, pattern: str, threshold: float | None, known: KnownTracts
) -> TractHeader:
    """``pattern`` may end in an atlas's labels, as ``:3,4``, or in ``:weights``."""
    match = _CHOICE.fullmatch(pattern)
    pattern, choice = (match["pattern"], match["choice"]) if match else (pattern, "")
    own = "{subject}" in pattern or "{session}" in pattern
    try:
        path = finder.option("tract", pattern)
    except layouts.SeveralFiles:
        raise
    except InputError:
        # With no streamline accepted, the tracker may have written nothing else.
        for path in finder.candidates(pattern):
            if layouts.waytotal_beside(path) == 0 and not layouts.later_output(path):
                return TractHeader(TractFile(path, waytotal=0), None, own=own)
        raise
    if (path, choice) not in known:
        opened = (
            _open_bundle(path, choice) if is_streamline_file(path) else _open_map(path, choice, threshold)
        )
        known[path, choice] = replace(opened, mni=opened.mni or bool(opened.grid and opened.grid.is_mni_box))
    return replace(known[path, choice], own=own)


def _open_bundle(path: Path, choice: str) -> TractHeader:
    if choice:
        raise InputError(f"{path} holds streamlines, which have no labels. Leave off :{choice}.")
    grid = open_streamlines(path)
    return TractHeader(TractFile(path, positioned=bool(grid) or is_tck(path)), grid)


def _open_map(path: Path, choice: str, threshold: float | None) -> TractHeader:
    image = open_image(path)
    image.require_one_volume("a tract map")
    if choice not in ("", "weights"):
        file = TractFile(path, labels=tuple(int(label) for label in choice.split(",")))
    else:
        is_weights = choice == "weights" or stem(path) in _TRACKERS_MAPS
        file = TractFile(path, _waytotal(path, threshold), threshold, is_weights=is_weights)
    return TractHeader(file, image.grid, image.mni)


def _waytotal(path: Path, threshold: float | None) -> float | None:
    waytotal = layouts.waytotal_beside(path)
    if waytotal is None or not (other := layouts.later_output(path)):
        return waytotal
    if threshold:
        raise InputError(
            f"`threshold` is a share of waytotal, but the waytotal beside {path} is that of {other}, by "
            "probtrackx.log. Track each tract into a folder of its own, or leave `threshold` out."
        )
    return None
