"""Atomic writes, files of arrays, safe file names and content hashes."""

import hashlib
import io
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from boltons.fileutils import atomic_save

Arrays = dict[str, np.ndarray]

DAMAGED = (OSError, ValueError, LookupError, EOFError, BadZipFile, zlib.error)
"""What reading a missing, cut or garbled file can raise."""

_NAME_LENGTH = 60
"""Leaves room for a prefix and a suffix within any file system's limit."""


def write_bytes(path: Path, content: bytes) -> None:
    """Replace ``path`` in one step: a kill or a full disk leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_save(str(path), overwrite_part=True) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def json_bytes(content: Mapping[Any, Any]) -> bytes:
    """A JSON file. NumPy's numbers are written as Python's."""
    return (json.dumps(content, indent=2, default=np.generic.item) + "\n").encode()


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    """An .npz file without pickles. Floats are not compressed, which would take long and gain little."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, value in arrays.items():
            array, entry = np.asarray(value), ZipInfo(f"{name}.npy")
            entry.compress_type = ZIP_STORED if array.dtype.kind == "f" else ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
    return buffer.getvalue()


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    write_bytes(path, npz_bytes(arrays))


def read_arrays(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


def safe_names(names: Iterable[str]) -> dict[str, str]:
    """For each of the user's names, one that is safe in a file name and unique even if case is ignored."""
    safe: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        stem = candidate = "-".join(re.findall("[A-Za-z0-9_]+", name[:_NAME_LENGTH])) or "unnamed"
        copies = 1
        while candidate.lower() in taken:
            copies += 1
            candidate = f"{stem}-{copies}"
        taken.add(candidate.lower())
        safe[name] = candidate
    return safe


def file_hash(path: Path) -> str:
    """SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_key(*parts: object) -> str:
    """SHA-256 of arrays (by shape, type and content) and of anything else by its ``repr``."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.shape}{part.dtype}".encode())
            digest.update(part.tobytes())
        else:
            digest.update(f"{part!r};".encode())
    return digest.hexdigest()
