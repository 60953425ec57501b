import numpy as np
import pytest

from neurosru.stats.correction import MaxT, min_p


def step_down(values):
    """Westfall and Young's algorithm 4.1, plainly, for ``(statistics, rows)`` with the observed row first."""
    observed = values[:, 0]
    raw = np.array([np.mean(values[observed <= each].max(axis=0) >= each) for each in observed])
    return np.array([raw[observed >= each].max() for each in observed])


@pytest.mark.parametrize(
    ("statistics", "pooled"), [(1, 0), (5, 0), (63, 0), (64, 0), (300, 0), (300, 250), (5, 5)]
)
def test_max_t_in_batches_is_the_plain_algorithm(statistics, pooled):
    rng = np.random.default_rng(statistics)
    values = rng.chisquare(1, (statistics, 200)).round(1)  # with ties
    values[: statistics // 2, 0] += rng.uniform(0, 16, statistics // 2).round()
    max_t, counts = MaxT.of(values[:, 0], pooled), 0
    for batch in np.array_split(values[:, 1:], 3, axis=1):
        ranked = max_t.blank(batch.shape[1])
        for part in np.array_split(np.arange(statistics), 2):
            max_t.enter(ranked, max_t.places[part], batch[part])
        counts += max_t.counts(ranked)
    expected = step_down(values)
    expected[np.argsort(values[:, 0], kind="stable")[:pooled]] = 1
    np.testing.assert_allclose(max_t.corrected(counts, 200)[max_t.places], expected)


def test_min_p_is_holm_sidak_for_independent_tests_and_costs_nothing_for_copies():
    family = np.random.default_rng(0).uniform(size=(3, 50_000))
    family[:, 0] = [0.97, 0.99, 0.96]
    assert min_p(list(family)) == pytest.approx([1 - 0.97**2, 1 - 0.99**3, 1 - 0.97**2], abs=0.004)
    assert min_p([family[0], np.exp(family[0])])[0] == pytest.approx(np.mean(family[0] >= 0.97), abs=1e-4)
