from collections import Counter
from math import comb

import numpy as np
import pytest
from scipy import stats

from neurosru import InputError
from neurosru.design.matrices import make_design
from neurosru.design.relabellings import Relabellings
from neurosru.parallel import Executor
from neurosru.stats.correction import min_p
from neurosru.stats.permutation import permute, summarize


def run(values, design, n_resamples=999, **options):
    relabellings = Relabellings(design, n_resamples, 0)
    return summarize(permute(lambda u: np.abs(u @ values), relabellings, Executor(), **options), relabellings)


@pytest.mark.parametrize(("sizes", "paired"), [((4, 6), False), ((5, 5), False), ((7, 7), True)])
def test_small_designs_are_enumerated_as_scipy_does(sizes, paired):
    values = np.random.default_rng(0).integers(5, size=sum(sizes)) * 0.1  # with ties
    first = np.arange(sum(sizes)) < sizes[0]
    ours = run(values, make_design(first, pairs=np.arange(14) % 7 if paired else None))
    theirs = stats.permutation_test(
        (values[first], values[~first]),
        lambda x, y: abs(x.mean() - y.mean()).round(9),
        permutation_type="samples" if paired else "independent",
        alternative="greater",
    )
    count = 2**7 if paired else comb(10, sizes[0])
    assert ours.exact and len(ours.null_distribution) == count
    assert ours.pvalue == pytest.approx(theirs.pvalue)
    assert ours.smallest_pvalue == (2 if sizes[0] == sizes[1] else 1) / count


def test_p_is_never_zero_and_has_a_clopper_pearson_interval():
    first = np.arange(40) < 20
    assert run(first * 1.0, make_design(first)).pvalue == 1 / 1000
    result = run(np.random.default_rng(0).normal(size=40), make_design(first))
    larger = int((result.null_distribution >= result.statistic).sum())
    assert result.pvalue == (larger + 1) / 1000
    assert result.pvalue_interval == pytest.approx(tuple(stats.binomtest(larger, 999).proportion_ci()))


def test_a_nan_statistic_is_an_error():
    with pytest.raises(FloatingPointError):
        run(np.full(8, np.nan), make_design(np.arange(8) < 4))


def test_chunks_do_not_change_the_draw():
    values, design = np.random.default_rng(0).normal(size=30), make_design(np.arange(30) < 11)
    np.testing.assert_allclose(
        run(values, design, chunk=7).null_distribution, run(values, design).null_distribution
    )


def test_draws_are_uniform_and_stay_within_blocks():
    blocks, first = np.array([0, 1, 0, 1, 0, 1, 0]), np.arange(7) < 3
    orders = Relabellings(make_design(first, blocks=blocks), 9000, 0, may_enumerate=False).orders(1, 9001)
    assert (blocks[orders] == blocks).all()
    counts = Counter(map(tuple, first[orders]))
    assert len(counts) == 6 * 3
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_tract_that_lacks_subjects_gets_nearly_the_same_labels():
    design, present = make_design(np.arange(40) % 2 == 0), np.arange(40) >= 4
    whole = Relabellings(design, 200, 0).regressors(1, 201)
    part = Relabellings(design.subset(present), 200, 0, present).regressors(1, 201)
    assert (np.sign(whole[:, present]) == np.sign(part)).mean() > 0.95


def test_min_p_is_sidak_for_independent_tests_and_costs_nothing_for_copies():
    family = np.random.default_rng(0).uniform(size=(5, 20_000))
    family[0, 0] = 0.98
    assert min_p(family)[0] == pytest.approx(1 - 0.98**5, abs=0.01)
    assert min_p([family[0], np.exp(family[0])])[0] == np.mean(family[0] >= 0.98)


@pytest.mark.parametrize("n_resamples", [0, 2.5, 10**7])
def test_bad_counts_are_refused(n_resamples):
    with pytest.raises(InputError, match="n_resamples"):
        Relabellings(make_design(np.arange(8) < 4), n_resamples, 0)
