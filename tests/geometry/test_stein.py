import numpy as np
import pytest
import torch
from scipy import integrate, linalg, optimize, stats

from neurosru import InputError, align, frechet_mean, stein_distance
from neurosru.geometry.spd import congruence, expm, symmetrize
from neurosru.geometry.stein import pairwise_distances, two_point_mean
from neurosru.model.centring import anchored, centred_logs


def spd(rng, *shape, n=3, spread=0.5):
    return expm(symmetrize(rng.normal(0, spread, (*shape, n, n))))


def squared(a, b):
    return np.log(linalg.det((a + b) / 2)) - np.log(linalg.det(a) * linalg.det(b)) / 2


def minimiser(matrices, weights):
    n = matrices.shape[-1]

    def matrix(entries):
        return linalg.expm(symmetrize(entries.reshape(n, n)))

    def loss(entries):
        return weights @ squared(matrices, matrix(entries))

    return matrix(optimize.minimize(loss, np.zeros(n * n), jac="3-point", tol=1e-11).x)


@pytest.mark.parametrize("n", [1, 2, 3, 7])
def test_distance_is_the_formula_and_an_invariant_metric(n):
    rng = np.random.default_rng(n)
    a, b, c = spd(rng, 3, 50, n=n)
    d = stein_distance(a, b)
    np.testing.assert_allclose(d**2, squared(a, b), atol=1e-12)
    np.testing.assert_allclose(stein_distance(b, a), d)
    np.testing.assert_allclose(stein_distance(np.linalg.inv(a), np.linalg.inv(b)), d)
    factor = 1e-5 * rng.normal(size=(n, n))
    np.testing.assert_allclose(stein_distance(congruence(factor, a), congruence(factor, b)), d, rtol=1e-6)
    assert (d <= stein_distance(a, c) + stein_distance(c, b) + 1e-12).all()
    np.testing.assert_allclose(pairwise_distances(a), stein_distance(a[:, None], a), atol=1e-12)


def test_distance_keeps_its_digits_for_close_matrices():
    a = spd(np.random.default_rng(0))
    assert stein_distance(a, a * (1 + 1e-9)) == pytest.approx(1e-9 * np.sqrt(3 / 8), rel=1e-5)


@pytest.mark.parametrize("n", [2, 3, 7, 14])
@pytest.mark.parametrize("gap", [1e-7, 1e-3, 0.01, 0.03, 1])
def test_many_distances_match_generalised_eigenvalues_in_any_unit(n, gap):
    rng = np.random.default_rng(n)
    factor, logs = 1e-40 * np.linalg.cholesky(spd(rng, 200, n=n)), gap * rng.normal(size=(200, n))
    a, b = congruence(factor, np.eye(n)), congruence(factor, np.exp(logs)[:, None] * np.eye(n))
    expected = np.sqrt(np.log1p(2 * np.sinh(logs / 4) ** 2).sum(axis=1))
    np.testing.assert_allclose(stein_distance(a, b), expected, rtol=1e-8, atol=1e-13)


def test_distances_broadcast_over_more_than_one_block():
    rng = np.random.default_rng(0)
    a, b = spd(rng, 130), spd(rng, 90)
    np.testing.assert_allclose(stein_distance(a[:, None], b) ** 2, squared(a[:, None], b), atol=1e-12)
    np.testing.assert_allclose(pairwise_distances(a) ** 2, squared(a[:, None], a), atol=1e-12)
    assert stein_distance(a[:0], a[:0]).shape == stein_distance(a[:0], b[0]).shape == (0,)
    with pytest.raises(InputError, match="must broadcast"):
        stein_distance(a, b)


def test_distance_is_the_angle_between_normalised_gaussian_densities():
    a, b = spd(np.random.default_rng(0), 2, n=2)
    axis = np.linspace(-12, 12, 301)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    f, g = (stats.multivariate_normal(cov=each).pdf(grid) for each in (a, b))

    def inner(f, g):
        return integrate.trapezoid(integrate.trapezoid(f * g, axis), axis)

    assert -np.log(inner(f, g) ** 2 / inner(f, f) / inner(g, g)) == pytest.approx(stein_distance(a, b) ** 2)


@pytest.mark.parametrize(("n", "weight"), [(2, 0.01), (3, 0.3), (3, 0.5), (4, 0.99)])
def test_two_point_mean_matches_a_numerical_minimiser(n, weight):
    pair = spd(np.random.default_rng(n), 2, n=n)
    expected = minimiser(pair, np.array([1 - weight, weight]))
    np.testing.assert_allclose(two_point_mean(*pair, weight), expected, atol=1e-6)


@pytest.mark.parametrize("spread", [0.1, 1.5])
def test_frechet_mean_matches_a_numerical_minimiser_in_any_unit(spread):
    rng = np.random.default_rng(0)
    x, weights = spd(rng, 6, spread=spread), rng.uniform(size=6)
    expected = minimiser(x, weights)
    np.testing.assert_allclose(frechet_mean(x, weights), expected, atol=1e-5)
    np.testing.assert_allclose(
        frechet_mean([x * 1e-9, x[::-1]], [weights, weights[::-1]])[0] * 1e9, expected, atol=1e-5
    )


@pytest.mark.parametrize("shape", [(300, 40), (2, 9000)])
def test_many_means_solve_the_fixed_point_equation(shape):
    x = spd(np.random.default_rng(0), *shape)
    mean = frechet_mean(x)
    np.testing.assert_allclose(
        np.linalg.inv(np.linalg.inv((x + mean[:, None]) / 2).mean(1)), mean, atol=1e-10
    )


def test_the_mean_of_nearly_singular_matrices_is_that_of_their_whitened_copies():
    rng = np.random.default_rng(0)
    x, factor = spd(rng, 30), stats.ortho_group.rvs(3, random_state=rng) * [1, 1, 1e-5]
    assert stein_distance(frechet_mean(congruence(factor, x)), congruence(factor, frechet_mean(x))) < 1e-4


def test_the_mean_of_far_matrices_is_right_or_refused():
    np.testing.assert_allclose(frechet_mean([np.eye(3), 1e12 * np.eye(3)]), 1e6 * np.eye(3), rtol=1e-8)
    with pytest.raises(InputError, match="orders of magnitude"):
        frechet_mean([np.eye(3), 1e40 * np.eye(3)])


def test_the_recursive_estimator_is_close_and_its_variance_falls_with_k():
    x = spd(np.random.default_rng(0), 100, 64, spread=0.2)
    errors = [
        np.mean(stein_distance(frechet_mean(x[:, :k], method="recursive"), np.eye(3)) ** 2)
        for k in (4, 16, 64)
    ]
    np.testing.assert_allclose(np.divide(errors[:-1], errors[1:]), 4, rtol=0.25)
    gap = stein_distance(frechet_mean(x, method="recursive"), frechet_mean(x))
    assert 0 < gap.max() < 0.01 * stein_distance(x, np.eye(3)).mean()


@pytest.mark.parametrize("method", ["converged", "recursive"])
def test_zero_weights_leave_matrices_out(method):
    x = spd(np.random.default_rng(0), 4)
    np.testing.assert_allclose(frechet_mean(x, [0, 0, 2, 0], method=method), x[2])


@pytest.mark.parametrize(
    ("matrix", "fault"),
    [
        (np.diag([1, 1, -1]), "not positive definite"),
        (np.diag([1, 1, 0]), "not positive definite"),
        (np.diag([1, 1, np.nan]), "not finite"),
        (np.diag([1, 1, np.inf]), "not finite"),
        (np.array([[1, np.inf, 0], [0, 1, 0], [0, 0, 1]]), "not finite"),
        (np.diag([1, 1, 1e-17]), "not positive definite"),
        (np.outer([1, 0.3, 0.7], [1, 0.3, 0.7]) + np.diag([0, 0, 1]), "not positive definite"),
        (np.triu(np.ones((3, 3))), "not symmetric"),
    ],
)
@pytest.mark.parametrize("count", [2, 9000])
@pytest.mark.filterwarnings("error")
def test_a_bad_matrix_is_named(matrix, fault, count):
    good = np.tile(np.eye(3), (count, 1, 1))
    bad = np.concatenate([good[1:], [matrix]])
    for name, call in (("x", lambda: frechet_mean(bad)), ("b", lambda: stein_distance(good, bad))):
        with pytest.raises(InputError, match=rf"{name}\[{count - 1}\] is {fault}"):
            call()


FUNCTIONS = [frechet_mean, align, centred_logs, anchored, lambda x: stein_distance(x, np.eye(3))]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("wrap", [lambda x: x, list], ids=["whole", "listed"])
def test_masked_arrays_are_refused_and_tensors_that_need_gradients_are_read(function, wrap):
    x = spd(np.random.default_rng(0), 4, 5)
    np.testing.assert_array_equal(function(wrap(torch.tensor(x, requires_grad=True))), function(x))
    with pytest.raises(InputError, match="masked array"):
        function(wrap(np.ma.masked_greater(x, 2)))


@pytest.mark.parametrize("function", [*FUNCTIONS, lambda x: frechet_mean(x[:, :1], method="recursive")])
def test_the_input_is_neither_changed_nor_handed_back(function):
    x = spd(np.random.default_rng(0), 30, 10)
    x.flags.writeable = False
    assert not np.shares_memory(function(x), x)


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, 1, 1], [1, np.nan], np.ma.masked_less([1, 2], 2)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        frechet_mean([np.eye(2)] * 2, weights)
