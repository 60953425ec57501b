import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neurosru.geometry.batched import eigensystems, eigenvalues, inverse, map_eigenvalues, pivots
from neurosru.geometry.sampling import evenly_ranked
from neurosru.geometry.spd import congruence, is_spd

COUNT = 7000  # more than one block


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize(
    "values", [(1, 2, 3), (1, 1, 1), (1, 1, 3), (1, 3, 3), (1, 1 + 1e-9, 1 + 2e-9), (1e-6, 1e-6, 1)]
)
def test_eigenvalues_and_functions_hold_where_eigenvalues_repeat(values, unit):
    turns, values = Rotation.random(COUNT, 0).as_matrix(), np.array(values, float)
    x = unit * congruence(turns, np.diag(values))
    np.testing.assert_allclose(eigenvalues(x) / unit, np.tile(values, (COUNT, 1)), rtol=0, atol=2e-14)
    logs = map_eigenvalues(x, lambda found: np.log(found / unit))
    np.testing.assert_allclose(
        logs, congruence(turns, np.diag(np.log(values))), rtol=0, atol=2e-14 / values[0]
    )
    np.testing.assert_array_equal(logs, logs.mT)
    found, vectors = eigensystems(x)
    np.testing.assert_allclose(x / unit @ vectors, vectors * found[:, None] / unit, rtol=0, atol=2e-14)


@pytest.mark.parametrize("n", [1, 2, 3, 6, 12])
def test_results_equal_lapacks(n):
    factors = np.random.default_rng(n).normal(size=(20, 30, n, 2 * n + 2))
    x = factors @ factors.mT
    np.testing.assert_allclose(pivots(x), np.linalg.cholesky(x).diagonal(0, -2, -1) ** 2, rtol=1e-11)
    np.testing.assert_allclose(inverse(x), np.linalg.inv(x), atol=1e-11)
    indefinite = x - n * np.eye(n)
    np.testing.assert_allclose(eigenvalues(indefinite), np.linalg.eigvalsh(indefinite), atol=1e-12)
    np.testing.assert_array_equal(is_spd(indefinite), np.linalg.eigvalsh(indefinite)[..., 0] > 0)


def test_a_ranked_choice_spans_the_values_in_any_order():
    values = np.random.default_rng(0).permutation(100)
    assert values[evenly_ranked(values, 5)].tolist() == [10, 30, 50, 70, 90]
    assert values[evenly_ranked(values, 500)].tolist() == list(range(100))
