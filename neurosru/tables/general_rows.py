"""A person's row without a session, beside their rows with one, as REDCap's long exports have."""

import numpy as np
import pandas as pd


def merge_general_rows(
    cells: dict[str, np.ndarray], ids: list[str]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Write each such row into the blanks of the person's others. One that contradicts them stays as it is.

    ``ids`` names each row's person. Returns the columns, and which of their rows are still needed.
    """
    general = cells["session"] == "" if "session" in cells else np.zeros(len(ids), bool)
    if general.all() or not general.any():
        return cells, np.ones(len(ids), bool)
    people = pd.factorize(np.array(ids, dtype=object))[0]
    sources = np.zeros(people.max() + 1, int)
    sources[people[general]] = np.flatnonzero(general)
    shared = {header: column[sources[people]] for header, column in cells.items() if header != "subject"}
    contradicts = np.zeros(len(ids), bool)
    for header, value in shared.items():
        contradicts |= (value != "") & (cells[header] != "") & (value != cells[header])
    agreed = (np.bincount(people, general) == 1) & (np.bincount(people, contradicts) == 0)
    merged = (agreed & (np.bincount(people) > 1))[people]
    filled = {
        header: np.where(merged & (value != ""), value, cells[header]) for header, value in shared.items()
    }
    return cells | filled, ~(merged & general)
