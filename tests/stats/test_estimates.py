import cohorts
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from neurosru import analyse
from neurosru.design.arrays import two_group_design
from neurosru.stats.estimates import estimate


def analysed(formula, columns, seed=0, **options):
    """The rows of node 1, and the subject table with that node's values as y."""
    scans = len(next(iter(columns.values())))
    values = 9 + cohorts.noise(np.random.default_rng(seed), scans, 3)[..., 0]
    profiles, subjects = cohorts.frames({"T": values}, **columns)
    nodes = analyse(profiles, subjects, formula, n_resamples=9, **options).nodes
    return nodes[nodes["node"] == 1].set_index("contrast"), subjects.assign(y=values[:, 1])


@pytest.mark.parametrize(("sizes", "paired"), [((7, 20), False), ((9, 9), True)])
def test_t_and_intervals_are_welchs_or_the_paired_ones(sizes, paired):
    first = np.arange(sum(sizes)) < sizes[0]
    values = np.random.default_rng(0).normal(size=(sum(sizes), 200)) * (1 + first[:, None])
    design = two_group_design(first, pairs=np.arange(18) % 9 if paired else None)
    table = pd.DataFrame({name: column[0] for name, column in estimate(values, design).items()})
    a, b = values[first], values[~first]
    theirs = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)
    np.testing.assert_allclose(table["t"], theirs.statistic)
    np.testing.assert_allclose(table[["difference_low", "difference_high"]].T, theirs.confidence_interval())
    np.testing.assert_allclose(
        table[["mean_b_low", "mean_b_high"]].T, stats.ttest_1samp(b, 0).confidence_interval()
    )
    cohens_d = stats.ttest_ind(a, b).statistic * np.sqrt(1 / len(a) + 1 / len(b))
    np.testing.assert_allclose(table["effect"], cohens_d)


def test_a_slope_and_its_error_are_statsmodels():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.uniform(20, 80, 30),
        "sex": rng.choice(["F", "M"], 30),
        "site": ["a", "b", "c"] * 10,
    }
    rows, table = analysed("age + sex", columns, blocks="site")
    fit = smf.ols("y ~ age + sex + site", table).fit(cov_type="HC2")
    assert list(rows.iloc[0][["difference", "se", "t"]]) == pytest.approx(
        [fit.params["age"], fit.bse["age"], fit.tvalues["age"]]
    )
    assert rows.iloc[0]["effect"] == pytest.approx(fit.params["age"] * table["age"].std() / table["y"].std())


def test_each_pair_of_three_groups_is_statsmodels():
    columns = {
        "group": np.repeat(list("ABC"), [6, 10, 14]),
        "age": np.random.default_rng(0).normal(50, 9, 30),
    }
    rows, table = analysed("group + age", columns)
    fit = smf.ols("y ~ 0 + group + age", table).fit(cov_type="HC2")
    assert list(rows.index) == ["A - B", "A - C", "B - C"]
    for name, row in rows.iterrows():
        theirs = fit.t_test(f"group[{name[0]}] - group[{name[-1]}]")
        assert [row["difference"], row["se"]] == pytest.approx([theirs.effect.item(), theirs.sd.item()])
        assert row["mean_a"] == pytest.approx(table["y"][table["group"] == name[0]].mean())


@pytest.mark.parametrize("blocks", [None, "subject"])
def test_group_by_time_is_statsmodels_cluster_sandwich(blocks):
    person, years = np.divmod(np.arange(60), 3)
    columns = {"subject": [f"s{k:02}" for k in person], "session": years + 1, "years": years}
    rows, table = analysed(
        "group * years", columns | {"group": np.where(person < 10, "A", "B")}, blocks=blocks
    )
    options = {"groups": person, "use_correction": False}
    fit = smf.ols("y ~ group * years", table).fit(cov_type="cluster", cov_kwds=options)
    assert rows.iloc[0]["difference"] == pytest.approx(-fit.params["group[T.B]:years"])
    # With ten like people in each group, the scaling that unbiases each person's term is 10/9.
    assert rows.iloc[0]["se"] == pytest.approx(fit.bse["group[T.B]:years"] * np.sqrt(10 / 9))


def test_with_missing_visits_the_estimate_is_statsmodels_and_its_variance_unbiased():
    columns, _ = cohorts.visits(np.random.default_rng(0), (7, 12))
    rows, table = analysed("group * years", columns, blocks="subject")
    fit = smf.ols("y ~ subject + years + years:I(group == 'A')", table).fit()
    assert rows.iloc[0]["difference"] == pytest.approx(fit.params.iloc[-1])
    # Summing over the columns of the identity takes the expectation under independent unit noise.
    variances = (
        estimate(np.eye(len(table)), cohorts.design_of("group * years", columns, blocks="subject"))["se"] ** 2
    )
    assert variances.sum() == pytest.approx(fit.normalized_cov_params.iloc[-1, -1])
