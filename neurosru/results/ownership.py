"""Writing to a folder: one run at a time, all files or none, and never over a file that is not ours.

New files are written to ``.neurosru/staged``. Renaming that to ``.neurosru/ready`` commits them. They then
move into place, the ledger last, and whoever finds ``ready`` after a kill finishes the move.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from neurosru.errors import InputError
from neurosru.files import json_bytes, write_bytes
from neurosru.results.format1.files import written_files
from neurosru.results.ledger import LEDGER, Ledger, Part, hashes, holds, read_ledger
from neurosru.text import listing

logger = logging.getLogger(__name__)

WORK = ".neurosru"
"""Holds the lock, files on their way in, and the finished pieces of work from which a run resumes."""

Files = Iterable[tuple[str, bytes | Iterable[bytes]]]
"""Names within a folder, each with its content, whole or in pieces."""

Intent = Mapping[Part, Sequence[str]]
"""The parts that a run will replace, with glob patterns for the names that it may write."""

_ELSEWHERE = "or use another folder (`out`)"


class Update:
    """Changes to a claimed folder. None shows before `commit`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cache = folder / WORK / "cache"
        self.ledger = _ledger_of(folder)
        self._staged = folder / WORK / "staged"
        self._parts: Ledger = {}

    def stage(self, part: Part, files: Files = ()) -> dict[str, str]:
        """Add files to the content that will replace all of ``part``, and give its hashes so far."""
        written = self._parts.setdefault(part, {})
        for name, content in files:
            written[name] = _write(self._staged / name, content)
        return written

    def commit(self) -> None:
        new = self.ledger | self._parts
        _refuse_foreign(self.folder, hashes(self._parts), self.ledger, new)
        _write(self._staged / LEDGER, json_bytes(new))
        if self.ledger and not (self.folder / LEDGER).exists():
            # The files that tell what version 0.1.0 wrote are about to be replaced.
            write_bytes(self.folder / LEDGER, json_bytes(self.ledger))
        self._staged.rename(self.folder / WORK / "ready")
        _move_in(self.folder)
        self.ledger, self._parts = new, {}


@contextmanager
def claim(folder: Path, intent: Intent | None = None, inputs: Iterable[Path] = ()) -> Iterator[Update]:
    """Lock ``folder``, once it is clear that the run would replace no input and nothing of the user's."""
    finish_interrupted(folder)
    if intent:
        _refuse_clashes(folder, intent, inputs)
    with _locked(folder):
        shutil.rmtree(folder / WORK / "staged", ignore_errors=True)
        try:
            yield Update(folder)
        finally:
            shutil.rmtree(folder / WORK / "staged", ignore_errors=True)


def finish_interrupted(folder: Path) -> None:
    """Move in the rest of an update that was committed, and then killed."""
    ready = folder / WORK / "ready"
    if not ready.exists():
        return
    with _locked(folder):
        new = read_ledger(ready) or {}
        waiting = [name for name in hashes(new) if (ready / name).exists()]
        _refuse_foreign(folder, waiting, _ledger_of(folder), new)
        _move_in(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        (folder / WORK).mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / WORK / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{folder} is locked: another run is writing to it. Wait for that run, {_ELSEWHERE}."
        ) from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{folder} cannot be used as a folder ({error}). Choose another `out`.") from None
    with held:
        yield


def _ledger_of(folder: Path) -> Ledger:
    return read_ledger(folder) or written_files(folder)


def _refuse_clashes(folder: Path, intent: Intent, inputs: Iterable[Path]) -> None:
    ledger = _ledger_of(folder)
    patterns = [pattern for part in intent for pattern in intent[part]]
    names = {path.relative_to(folder).as_posix() for pattern in patterns for path in folder.glob(pattern)}
    doomed = {(folder / name).resolve() for name in names.union(*(ledger.get(part, ()) for part in intent))}
    for path in inputs:
        if path.resolve() in doomed:
            raise InputError(f"{path} is an input, and the results would replace it. Copy it, {_ELSEWHERE}.")
    # A pattern stands for itself too, so that a file or link in the place of its folder is found.
    _refuse_foreign(folder, sorted({*names, *patterns}), ledger, {})


def _refuse_foreign(folder: Path, names: Iterable[str], old: Ledger, new: Ledger) -> None:
    """Refuse to write ``names`` where anything but our own unchanged files is in the way."""
    before, after = hashes(old), hashes(new)
    obstacles = dict.fromkeys(
        obstacle for name in names if (obstacle := _obstacle(folder, name, before.get(name), after.get(name)))
    )
    problems = []
    if changed := [name for name in obstacles if name in before]:
        problems.append(
            f"In {folder}, {listing(changed)} changed after neurosru wrote there, and would be replaced. "
            f"Move or delete what changed, {_ELSEWHERE}."
        )
    if foreign := [name for name in obstacles if name not in before]:
        problems.append(
            f"{folder} already holds {listing(foreign)}, which neurosru did not write (according to "
            f"{LEDGER}) and which would be replaced. Move what is yours, {_ELSEWHERE}."
        )
    if problems:
        raise InputError(*problems)


def _obstacle(folder: Path, name: str, *digests: str | None) -> str | None:
    for parent in PurePosixPath(name).parents[:-1]:
        if (folder / parent).is_symlink() or (folder / parent).is_file():
            return str(parent)
    return name if os.path.lexists(folder / name) and not holds(folder, name, *digests) else None


def _write(path: Path, content: bytes | Iterable[bytes]) -> str:
    """Write through to the disk, and return the SHA-256."""
    digest = hashlib.sha256()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for piece in [content] if isinstance(content, bytes) else content:
            digest.update(piece)
            file.write(piece)
        file.flush()
        os.fsync(file.fileno())
    return digest.hexdigest()


def _move_in(folder: Path) -> None:
    """Carry out a committed update. It can be repeated after a kill at any point."""
    ready = folder / WORK / "ready"
    if (ledger := read_ledger(ready)) is not None:
        old, new = hashes(read_ledger(folder) or {}), hashes(ledger)
        for name in sorted(old.keys() - new.keys()):
            _remove(folder, name, old[name])
        for name in [*new, LEDGER]:
            if (ready / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (ready / name).replace(folder / name)
    shutil.rmtree(ready, ignore_errors=True)


def _remove(folder: Path, name: str, digest: str) -> None:
    """Delete a file that is no longer current, and the folders that this empties."""
    if holds(folder, name, digest):
        (folder / name).unlink()
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                (folder / parent).rmdir()
    elif os.path.lexists(folder / name):
        logger.warning("%s is from an earlier run. It was changed since, so it is kept.", folder / name)
