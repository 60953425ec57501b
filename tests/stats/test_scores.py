import cohorts
import numpy as np
import pytest
import statsmodels.api as sm

from neurosru.design.relabellings import Relabellings
from neurosru.stats.combined import CombinedTest
from neurosru.stats.estimates import estimate
from neurosru.stats.features import measure_features
from neurosru.stats.permutation import tail
from neurosru.stats.scores import studentised
from neurosru.stats.stretches import StretchTests, innermost, stretch_bounds


@pytest.mark.parametrize("groups", ["AB", "ABC"])
def test_permuted_t_is_that_of_a_fresh_fit(groups):
    rng = np.random.default_rng(0)
    design = cohorts.design_of(
        "group + age", {"group": rng.choice(list(groups), 24), "age": rng.normal(size=24)}
    )
    values, batch = design.residualize(rng.normal(size=(24, 1))), Relabellings.of(design, 9, 0).batch(0, 4)
    ours = studentised(values, design, np.float64)(batch)
    for row, directions in enumerate(batch):
        fit = sm.OLS(values, np.column_stack([directions.T, np.ones(24), design.nuisance])).fit(
            cov_type="HC2"
        )
        theirs = fit.t_test(np.pad(design.axes, [(0, 0), (0, 2)])).tvalue
        np.testing.assert_allclose(ours[:, 0, row], np.ravel(theirs) ** 2)


@pytest.mark.parametrize("blocks", [None, "subject", "site"])
def test_flipped_t_is_that_of_a_fresh_fit(blocks):
    rng = np.random.default_rng(0)
    columns, person = cohorts.visits(rng, (7, 10))
    design = cohorts.design_of(
        "group * years", columns | {"site": np.array(["a", "b"])[person % 2]}, blocks=blocks
    )
    values, signs = (
        design.residualize(rng.normal(size=(design.n, 3))),
        Relabellings.of(design, 9, 0).batch(0, 4),
    )
    ours = studentised(values, design, np.float64)(signs)
    for row, each in enumerate(signs):
        fresh = estimate(each[design.exchange.clusters, None] * values, design)["t"]
        np.testing.assert_allclose(ours[..., row], fresh**2, rtol=2e-3)


def test_stretches_have_every_length_and_reach_both_ends():
    assert stretch_bounds(6).tolist() == [
        *([k, k + 1] for k in range(6)),
        *([k, k + 2] for k in range(5)),
        *([0, 4], [2, 6], [0, 6]),
    ]
    assert innermost(np.array([[0, 4], [2, 4], [3, 7], [0, 8]])).tolist() == [False, True, True, False]


def null_pvalues(design, values, seed):
    """Of the test of means, and of the strongest node and stretch."""
    batch = Relabellings.of(design, 39, seed).batch(0, 40)
    features = measure_features(values, design)
    nodes, stretches, _ = StretchTests.of(values, design, np.float64)(batch)
    means = CombinedTest.of(features, design, values.shape[1], np.float64)(batch)["profile"]
    return [tail(each, each[0]) for each in (means, nodes.max(axis=(0, 1, 2)), stretches.max(axis=(0, 1, 2)))]


@pytest.mark.parametrize("sizes", [(6, 24), (3, 15), (10, 20), (8, 8), (8, 8, 8), (60, 240)], ids=str)
def test_a_more_variable_group_with_equal_means_is_no_finding(sizes):
    rng, group = np.random.default_rng(0), np.repeat(list("ABC")[: len(sizes)], sizes)
    design, scale = cohorts.design_of("group", {"group": group}), 1 + (group == "A")[:, None, None]
    cohorts.assert_calibrated(
        [null_pvalues(design, scale * cohorts.noise(rng, len(group), 8, 2), seed) for seed in range(800)]
    )


def test_a_skewed_score_that_raises_the_spread_is_no_finding():
    rng = np.random.default_rng(0)
    score = rng.lognormal(0, 0.8, 30)
    design, scale = cohorts.design_of("score", {"score": score}), np.sqrt(score)[:, None, None]
    cohorts.assert_calibrated(
        [null_pvalues(design, scale * cohorts.noise(rng, 30), seed) for seed in range(800)]
    )


@pytest.mark.parametrize(("formula", "blocks"), [("group + years", None), ("group * years", "subject")])
def test_peoples_own_levels_and_slopes_are_no_finding(formula, blocks):
    rng = np.random.default_rng(0)
    columns, person = cohorts.visits(rng, (9, 15))
    design, years = cohorts.design_of(formula, columns, blocks=blocks), columns["years"][:, None, None]

    def values():
        level, slope = (cohorts.noise(rng, 24, 8)[person] for _ in range(2))
        return level + years * (0.2 + 0.3 * slope) + 0.4 * cohorts.noise(rng, len(person), 8)

    cohorts.assert_calibrated([null_pvalues(design, values(), seed) for seed in range(800)])


@pytest.mark.parametrize("sizes", [(42, 58), (140, 160), (450, 550)], ids=str)
def test_skewed_values_with_equal_means_and_unequal_spread_are_no_finding(sizes):
    rng, group = np.random.default_rng(0), np.repeat(["A", "B"], sizes)
    design, scale = cohorts.design_of("group", {"group": group}), 1 + (group == "A")[:, None, None]
    pvalues = []
    for seed in range(1500 if len(group) < 200 else 500):
        skewed = rng.gamma(2, size=(len(group), 12, 1)) - 2 + cohorts.noise(rng, len(group)) / 2
        pvalues.append(null_pvalues(design, scale * skewed, seed))
    cohorts.assert_calibrated(pvalues)
