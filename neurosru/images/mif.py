"""MRtrix's single-file image format, .mif and .mif.gz."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.openers import Opener

_KINDS = {"int": "i", "uint": "u", "float": "f"}


@dataclass(frozen=True)
class Header:
    """The spatial axes are in storage order, as in NIfTI, because that is what FSL's bvecs refer to.

    ``ranks`` holds each axis's place in storage, the fastest first. ``reversed_axes`` are the axes past
    the third that are stored backwards.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    ranks: list[int]
    reversed_axes: tuple[int, ...]
    datatype: str
    offset: int
    scaling: np.ndarray
    scheme: np.ndarray | None


def is_mif(path: Path) -> bool:
    return path.name.endswith((".mif", ".mif.gz"))


def is_mrtrix(path: Path) -> bool:
    """A .mif image, or a .mih header whose voxels lie in other files."""
    return is_mif(path) or path.suffix == ".mih"


def read_header(path: Path) -> Header:
    entries = defaultdict(list)
    with Opener(str(path)) as file:
        if file.read(12) != b"mrtrix image":
            raise ValueError("it does not start with 'mrtrix image'")
        for line in file:
            if line.strip() == b"END":
                break
            key, _, value = line.decode("latin-1").partition(":")
            entries[key.strip()].append(value.strip())

    def numbers(key: str) -> np.ndarray:
        return np.array([row.split(",") for row in entries[key]], dtype=float)

    affine = np.eye(4)
    affine[:3] = numbers("transform")[:3] * [*numbers("vox")[0, :3], 1]
    shape, layout = numbers("dim")[0].astype(int), entries["layout"][0].replace(" ", "").split(",")
    for axis in range(3):
        if layout[axis].startswith("-"):
            affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
            affine[:, axis] *= -1
    ranks = np.abs(np.array(layout, dtype=int))
    order = [*ranks[:3].argsort(), *range(3, len(shape))]
    return Header(
        shape=tuple(shape[order].tolist()),
        affine=affine[:, [*order[:3], 3]],
        ranks=ranks[order].tolist(),
        reversed_axes=tuple(axis for axis in range(3, len(shape)) if layout[axis].startswith("-")),
        datatype=entries["datatype"][0].lower(),
        offset=int(entries["file"][0].removeprefix(".")),
        scaling=numbers("scaling")[0] if entries["scaling"] else np.array([0.0, 1.0]),
        scheme=numbers("dw_scheme") if entries["dw_scheme"] else None,
    )


def read_voxels(path: Path) -> np.ndarray:
    """The scaled voxels, along the axes that the header's affine describes."""
    header = read_header(path)
    count = math.prod(header.shape)
    with Opener(str(path)) as file:
        file.seek(header.offset)
        content = file.read()
    flat: np.ndarray
    if header.datatype == "bit":
        flat = np.unpackbits(np.frombuffer(content, np.uint8, math.ceil(count / 8)), count=count)
    elif match := re.fullmatch(r"(u?int|float)(\d+)(le|be)?", header.datatype):
        kind, bits, order = match.groups()
        flat = np.frombuffer(content, f"{'>' if order == 'be' else '<'}{_KINDS[kind]}{int(bits) // 8}", count)
    else:
        raise ValueError(f"its voxels are {header.datatype}, not real numbers")
    stored = np.argsort(header.ranks)
    voxels = flat.reshape(np.take(header.shape, stored), order="F").transpose(np.argsort(stored))
    voxels = np.flip(voxels, header.reversed_axes)
    offset, scale = header.scaling
    return voxels if (offset, scale) == (0, 1) else voxels * np.float32(scale) + np.float32(offset)
