"""Simulated studies of any size, as the tables that users bring."""

import numpy as np

from pipelines.simulator import Cohort, Scenario, simulate

PAPER = Scenario(shift=0.05, width=0.08)
"""The paper's data are private. This has their size: 50 and 44 subjects, and 33 nodes."""

_PAIRS_AT_ONCE = 500
"""The simulator takes 64 kB for each subject of 100 nodes."""


def cohort(subjects: int, nodes: int, seed: int = 0) -> Cohort:
    """Two equal groups of full tensors, with a local effect, and age as a covariate."""
    rng, half = np.random.default_rng(seed), subjects // 2
    counts = np.diff([*range(0, half, _PAIRS_AT_ONCE), half])
    parts = [simulate(Scenario((count, count), nodes, shift=0.05, width=0.08), rng) for count in counts]
    return Cohort(
        np.concatenate([part.x for part in parts]),
        np.concatenate([part.y for part in parts]),
        {"covariates": rng.normal(60, 9, 2 * half).round(1)},
    )


def study(tracts: int, subjects: int, nodes: int) -> dict[str, Cohort]:
    return {f"Tract {number + 1}": cohort(subjects, nodes, number) for number in range(tracts)}
