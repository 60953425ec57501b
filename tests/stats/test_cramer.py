import numpy as np
import pytest
from scipy import stats

from neurosru import cramer_test, frechet_mean, stein_distance
from neurosru.design.matrices import make_design
from neurosru.geometry.spd import congruence, expm, symmetrize
from neurosru.stats.cramer import Cramer


def spd(rng, *shape, n=3):
    return expm(symmetrize(rng.normal(0, 0.2, (*shape, n, n))))


def formula(x, y):
    xy, xx, yy = (stein_distance(a[:, None], b).mean() for a, b in ((x, y), (x, x), (y, y)))
    return len(x) * len(y) / (len(x) + len(y)) * (2 * xy - xx - yy) / 2


def test_the_statistic_is_rs_on_its_example():
    points = np.array([0, 1, 2, 4, 7.0])
    regressor = make_design(np.arange(5) < 2).regressor
    value = Cramer(np.abs(points[:, None] - points))(regressor[None] / np.linalg.norm(regressor))
    assert value == pytest.approx(5.933333 / 2)  # energy::eqdist.e


def test_the_statistic_is_scipys_energy_distance_where_stein_is_euclidean():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 1e-4, 9), rng.normal(1e-4, 1e-4, 12)
    # Between close multiples of the 2x2 identity, the Stein distance is half the log ratio.
    ours = cramer_test(*(np.exp(logs)[:, None, None] * np.eye(2) for logs in (x, y)), n_resamples=9)
    assert ours.statistic == pytest.approx(9 * 12 / 21 * stats.energy_distance(x / 2, y / 2) ** 2 / 2)


@pytest.mark.parametrize("n", [2, 5])
def test_statistic_and_exact_p_follow_the_formula_on_frechet_means(n):
    sequences = spd(np.random.default_rng(n), 9, 6, n=n)
    means = frechet_mean(sequences)
    ours = cramer_test(sequences[:4], sequences[4:])
    theirs = stats.permutation_test(
        (np.arange(4), np.arange(4, 9)), lambda i, j: formula(means[i], means[j]), alternative="greater"
    )
    assert (ours.statistic, ours.pvalue) == pytest.approx((theirs.statistic, theirs.pvalue))


def test_p_is_the_same_in_any_unit_and_frame():
    rng = np.random.default_rng(0)
    x, age, factor = spd(rng, 30), rng.normal(size=30), 1e-3 * rng.normal(size=(3, 3))
    before, after = (cramer_test(z[:14], z[14:], covariates=age, rng=0) for z in (x, congruence(factor, x)))
    assert before.pvalue == after.pvalue


def test_a_confounder_fools_the_plain_test_and_not_the_adjusted_one():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(200):
        age = rng.normal(size=30) + 1.5 * (np.arange(30) < 15)
        x = spd(rng, 30) * np.exp(0.3 * age)[:, None, None]
        tests = (cramer_test(x[:15], x[15:], covariates=z, n_resamples=99, rng=rng) for z in (None, age))
        rejected.append([test.pvalue <= 0.05 for test in tests])
    plain, adjusted = np.mean(rejected, axis=0)
    assert plain > 0.8 and adjusted < 0.1


def test_identical_subjects_give_p_of_one():
    x = np.tile(spd(np.random.default_rng(0), 5), (20, 1, 1, 1))
    assert cramer_test(x[:10], x[10:], covariates=np.arange(20) % 7, n_resamples=99).pvalue == 1
