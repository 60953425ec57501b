import numpy as np
import pandas as pd
import pytest

from neurosru import InputError
from neurosru.design.arrays import two_group_design

FIRST = np.arange(12) < 6
AGE = np.random.default_rng(0).normal(60, 8, 12)
SEX = list("MFFMMF") * 2


def test_residuals_are_those_of_least_squares():
    blocks = np.arange(12) % 3
    design = two_group_design(FIRST, pd.DataFrame({"age": AGE * 1e6, "sex": SEX}), blocks)
    matrix = np.column_stack([AGE, np.equal(SEX, "M"), blocks[:, None] == np.arange(3)])
    y = np.random.default_rng(1).normal(size=(12, 4))
    np.testing.assert_allclose(design.residualize(y), y - matrix @ np.linalg.lstsq(matrix, y)[0], atol=1e-10)
    assert design.freedom == 12 - 5


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"blocks": FIRST}, "cannot be told apart"),
        ({"covariates": np.where(FIRST, "Siemens", "GE")}, "collinear with it"),
        ({"covariates": np.column_stack([AGE, 3 * FIRST - AGE])}, "collinear with it"),
        ({"covariates": {"age": AGE, "months": 12 * AGE}}, "'months' is constant, or collinear"),
        ({"covariates": np.ones(12)}, "constant"),
        ({"covariates": np.random.default_rng(0).normal(size=(12, 9))}, "Too few subjects"),
        ({"covariates": np.r_[AGE[:-1], np.nan]}, "missing in row 11"),
        ({"covariates": [*AGE[:-1].astype(str), "old"]}, "row 11 is 'old'"),
        ({"covariates": AGE[:5]}, "one row for each of the 12"),
        ({"blocks": [0, 1]}, "one label for each of the 12"),
        ({"pairs": np.arange(12) // 2}, "exactly one subject of each group"),
        ({"pairs": np.arange(12) % 6, "covariates": {"sex": SEX}}, "'sex' is constant, or collinear"),
    ],
)
def test_a_design_that_cannot_answer_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        two_group_design(FIRST, **options)


@pytest.mark.parametrize(
    ("first", "reason"), [(np.arange(9) < 1, "at least 2"), (np.arange(50_001) < 9, "limit")]
)
def test_sizes_are_bounded(first, reason):
    with pytest.raises(InputError, match=reason):
        two_group_design(first)
