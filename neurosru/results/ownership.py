"""The output folder: one run at a time, and never over a file that is not ours."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from neurosru.errors import InputError
from neurosru.results.folder import TABLES
from neurosru.text import listing

WORK = ".neurosru"
"""Holds the lock and the finished pieces of work from which a run resumes."""

_RESULTS = ("run.json", "report.html", "arrays.npz", *(f"{name}.tsv" for name in TABLES))
_PER_TRACT = ("models/[0-9]*/pooled.npz", "models/[0-9]*/group_[ab].npz", "export/[0-9]*/*.[ct]sv")


@contextmanager
def claim(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Lock ``folder`` for this run, and give the path of its cache."""
    present = [folder / name for name in _RESULTS if (folder / name).exists()]
    if clash := [path for path in inputs if path.exists() and any(map(path.samefile, present))]:
        raise InputError(f"{clash[0]} is an input, and the results would replace it. Choose another --out.")
    if present and not (folder / WORK).exists() and not _has_our_record(folder):
        raise InputError(
            f"{folder} already holds {listing(path.name for path in present)}, which neurosru did not write "
            "and would replace. Choose another --out."
        )
    try:
        (folder / WORK).mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / WORK / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{folder} is locked: another run is writing to it. Wait for that run, or choose another --out."
        ) from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{folder} cannot be used as a folder ({error}). Choose another --out.") from None
    with held:
        yield folder / WORK / "cache"


def _has_our_record(folder: Path) -> bool:
    return (folder / "run.json").is_file() and b'"neurosru"' in (folder / "run.json").read_bytes()


def clear_results(folder: Path) -> None:
    """Remove an earlier analysis, once its replacement is ready, so that no file of it passes as new."""
    for name in _RESULTS:
        (folder / name).unlink(missing_ok=True)
    for path in [path for pattern in _PER_TRACT for path in folder.glob(pattern)]:
        path.unlink()
        with suppress(OSError):
            path.parent.rmdir()
            path.parent.parent.rmdir()


def tract_folder(index: int, name: str) -> str:
    """A file name for any tract name."""
    return "-".join([f"{index + 1:02}", *re.findall("[A-Za-z0-9]+", name[:60])])
