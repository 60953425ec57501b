"""Tensor sequences in memory: what extraction and the table readers produce and the tests consume."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MAX_NODES = 2000


@dataclass(frozen=True)
class Tract:
    """The subjects that have a whole, positive definite sequence along one tract.

    Attributes
    ----------
    subjects : tuple of str
    tensors : (subjects, nodes, 3, 3) ndarray
        mm^2/s, world RAS+ axes.
    nodes : (nodes,) ndarray of int
        The nodes' numbers, as the input gave them.
    """

    subjects: tuple[str, ...]
    tensors: np.ndarray
    nodes: np.ndarray


@dataclass(frozen=True)
class Sequences:
    """A cohort's sequences.

    Attributes
    ----------
    tracts : dict
        By tract name, in the input's order.
    qc : DataFrame
        One row per subject and tract, the excluded ones too: ``subject``, ``tract``, ``included`` (bool),
        ``reason`` (empty if included), ``nodes_filled``, and whatever else the source measured.
    oriented : bool
        False where the tensors were rebuilt from scalar measures and so are diagonal.
    notes : tuple of str
        What the user should know of how they were read. No paths: the report shows these.
    """

    tracts: dict[str, Tract]
    qc: pd.DataFrame
    oriented: bool = True
    notes: tuple[str, ...] = ()
