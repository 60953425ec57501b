"""One tract's design, relabellings and data as plain CSV files, for PALM or R."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.files import write_bytes
from neurosru.geometry.alignment import align
from neurosru.geometry.tensors import MEASURES, scalar_measures
from neurosru.stats.cramer import Cramer
from neurosru.study.plan import TractPlan
from neurosru.tables.text_table import write_table

_ROWS_AT_ONCE = 1000


def export(folder: Path, tract: TractPlan) -> None:
    design, relabellings = tract.design, tract.own
    _, blocks = np.unique(design.blocks, return_inverse=True)
    matrix = np.column_stack([design.first, blocks[:, None] == np.arange(blocks.max() + 1)]).astype(float)
    for column in design.covariates.T:
        wider = np.column_stack([matrix, column])
        # A tract may lack every subject of some category.
        matrix = wider if np.linalg.matrix_rank(wider) == wider.shape[1] else matrix
    starts = range(0, len(relabellings), _ROWS_AT_ONCE)
    files = {
        "design": [matrix],
        "contrast": [np.eye(1, matrix.shape[1])],
        "blocks": [blocks + 1],
        "distances": [Cramer.from_sequences(align(tract.tensors), design).distances],
        "relabellings": (
            relabellings.orders(k, min(k + _ROWS_AT_ONCE, len(relabellings))) + 1 for k in starts
        ),
    } | {name: [values.T] for name, values in zip(MEASURES, scalar_measures(tract.tensors).T, strict=True)}
    for name, pieces in files.items():
        text = io.BytesIO()
        for piece in pieces:
            np.savetxt(text, piece, fmt="%.17g", delimiter=",")
        write_bytes(folder / f"{name}.csv", text.getvalue())
    write_table(folder / "subjects.tsv", pd.DataFrame({"subject": tract.subjects}))
